//! Autoencoders, layer-wise pre-training, fine-tuning and PCA.

mod data;
mod error;
#[cfg(feature = "pca")]
mod pca;

pub use data::{Chunks, Float};
pub use error::{Error, Result};
pub use ndarray;
#[cfg(feature = "pca")]
pub use pca::{LinearAutoencoder, Pca, PcaModel};
