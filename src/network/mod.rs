//! Dense layers: applied to rows by `inference`, and trained by threads that each hold a `Shard`.

mod forward;
mod inference;
mod layer;
mod learning;
mod level;
mod plan;
mod planner;
mod shard;
mod split;
#[cfg(test)]
mod tests;
mod weights;

pub(crate) use inference::{Pipeline, Refills, Room};
pub use layer::{Layer, MAX_WEIGHTS};
pub(crate) use layer::{check_chain, check_widths, weight_count, widths};
pub(crate) use level::{Dropout, Level};
pub(crate) use plan::{Architecture, Crossing, Pass, Plan, Route, Workload};
pub(crate) use shard::Shard;
pub(crate) use split::{Slabs, Split};
