//! The caller's data: its number types, its chunks and its scaling.

mod answers;
#[cfg_attr(not(feature = "pca"), allow(dead_code, reason = "only PCA uses all of it"))]
pub(crate) mod blocks;
mod chunks;
mod columns;
pub(crate) mod encoding;
mod extents;
pub(crate) mod findings;
mod joiner;
pub(crate) mod linear;
mod ranges;
mod refit;
mod restore;
mod rows;
mod scaler;
mod scaling;
mod staging;
#[cfg_attr(not(feature = "pca"), allow(dead_code, reason = "only PCA uses all of it"))]
mod statistics;
mod survey;
mod table;

pub(crate) use answers::{Answers, Truth};
pub use chunks::Chunks;
pub(crate) use chunks::Visitor;
pub use columns::{Column, ColumnKind, Columns};
pub(crate) use encoding::Encoding;
pub(crate) use findings::Findings;
pub(crate) use joiner::Joiner;
pub(crate) use ranges::Ranges;
pub(crate) use rows::{Rows, Selection};
pub use scaler::Scaler;
pub(crate) use scaling::Check;
pub use scaling::Scaling;
pub(crate) use staging::Staging;
pub(crate) use statistics::Statistics;
pub(crate) use survey::{Summary, Survey};
pub use table::Float;
pub(crate) use table::{Borrowed, Cells, OwnedTable, Table, with_view};
