//! The caller's data: its number types, its chunks and its scaling.

mod answers;
#[cfg_attr(not(feature = "pca"), allow(dead_code, reason = "only PCA uses all of it"))]
pub(crate) mod blocks;
mod channels;
mod chunks;
mod columns;
pub(crate) mod encoding;
mod extents;
pub(crate) mod findings;
mod joiner;
mod labelled;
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
mod window;

pub(crate) use answers::{Answers, Truth};
pub use chunks::Chunks;
pub(crate) use chunks::Visitor;
pub use columns::{Column, ColumnKind, Columns};
pub(crate) use encoding::Encoding;
pub(crate) use findings::Findings;
use joiner::Joiner;
pub use labelled::LabelledChunks;
pub(crate) use labelled::{Given, Labelled, LabelledVisitor};
pub(crate) use ranges::Ranges;
pub(crate) use rows::Rows;
pub use scaler::Scaler;
pub(crate) use scaling::Check;
pub use scaling::Scaling;
pub(crate) use staging::Staging;
pub(crate) use statistics::Statistics;
pub(crate) use survey::{Summary, Survey};
pub use table::Float;
pub(crate) use table::{Borrowed, Cells, OwnedTable, Table, with_view};
pub use window::sample_rows;
pub(crate) use window::{Picker, Window};
