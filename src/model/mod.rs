//! Layers and networks as plain values, in a layout that belongs to no back end.

mod history;
mod layer;
mod local;
mod network;
pub(crate) mod summary;
mod term;

pub use history::{Epoch, HeldOut, History, Stop};
pub use layer::{Layer, MAX_WEIGHTS};
pub(crate) use layer::{check_chain, check_widths, weight_count, widths};
pub(crate) use local::{Geometry, Sides, cells_of};
pub use local::{Local, Pooling};
pub(crate) use network::{Architecture, Member, Network, Readout, Refills};
pub(crate) use term::{Node, Operation, Term};
