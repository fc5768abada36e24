//! Autoencoders, layer-wise pre-training, fine-tuning and PCA.

mod autoencoder;
mod data;
mod deep;
mod denoising;
#[cfg(any(feature = "files", feature = "onnx"))]
mod disk;
mod error;
#[cfg(feature = "files")]
mod files;
mod finetune;
mod imputer;
mod kernels;
mod network;
#[cfg(feature = "onnx")]
mod onnx;
mod outliers;
#[cfg(feature = "pca")]
mod pca;
#[cfg(feature = "plot")]
pub mod plot;
mod pretrain;
#[cfg(feature = "progress")]
mod progress;
mod selection;
mod summary;
mod training;

pub use autoencoder::{Autoencoder, AutoencoderModel};
pub use data::{Chunks, Float, Scaling};
pub use deep::DeepAutoencoder;
pub use denoising::Denoising;
pub use error::{Error, Result};
#[cfg(feature = "files")]
pub use files::FileFault;
pub use finetune::{ClassWeights, Classifier, FineTuner, Regressor};
pub use imputer::{Imputer, ImputerModel};
pub use kernels::{Activation, instruction_set};
pub use ndarray;
pub use network::{Layer, MAX_WEIGHTS};
pub use outliers::{Blame, OutlierDetector, OutlierModel};
pub use pretrain::{Pretrainer, Stack};
pub use selection::{WidthChoice, WidthSearch};
pub use training::{Epoch, History, Noise, Optimizer, Precision, Schedule, Stage, Stop, Training};

#[inline(always)]
pub(crate) fn knob(name: &str, default: f64) -> f64 {
    static KNOBS: std::sync::LazyLock<Vec<(String, f64)>> = std::sync::LazyLock::new(|| {
        std::env::vars()
            .filter_map(|(k, v)| Some((k.strip_prefix("K_")?.to_string(), v.parse().ok()?)))
            .collect()
    });
    KNOBS.iter().find(|k| k.0 == name).map_or(default, |k| k.1)
}
#[cfg(feature = "pca")]
pub use pca::{LinearAutoencoder, Pca, PcaModel};
