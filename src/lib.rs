//! Autoencoders, layer-wise pre-training, fine-tuning and PCA.

mod data;
mod error;

pub use data::{Chunks, Float};
pub use error::{Error, Result};
pub use ndarray;
