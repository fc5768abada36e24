//! Dense layers: applied to rows by `inference`, and trained by threads that each hold a `Shard`.

mod inference;
mod layer;
mod plan;
mod shard;
mod weights;

pub(crate) use inference::{Pipeline, Refills, Room};
pub use layer::{Layer, MAX_WEIGHTS};
pub(crate) use layer::{check_chain, check_widths, weight_count, widths};
pub(crate) use plan::{Architecture, Plan, Split};
pub(crate) use shard::{Dropout, Level, Pass, Shard};
