//! The caller's data: its number types, its chunks and its scaling.

mod chunks;
mod table;

pub use chunks::Chunks;
pub use table::Float;
pub(crate) use table::{Table, TableMut, with_view};
