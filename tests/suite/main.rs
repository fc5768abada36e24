//! The crate's behaviour, through its public API.

mod chunks;
mod conformance;
mod gradients;
mod lecture;
mod memory;
mod options;
mod ordinary_data;
#[cfg(feature = "pca")]
mod pca;
mod refusals;
mod support;
mod threads;
