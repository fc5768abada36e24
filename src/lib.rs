//! Autoencoders, layer-wise pre-training, fine-tuning and PCA, for tables, signals and small images, without
//! a deep-learning framework.
//!
//! ```
//! use layerwise::ndarray::Array2;
//! use layerwise::{FineTuner, Pretrainer};
//!
//! // One sample in each row, in any units. Here: two kinds of wave.
//! let x = Array2::from_shape_fn((200, 32), |(i, j)| (i as f32 + (j * (1 + i % 2)) as f32).sin());
//! let labels = (0..200).map(|i| i % 2).collect::<layerwise::ndarray::Array1<usize>>();
//!
//! let stack = Pretrainer::new(&[32, 16, 6, 1]).fit(&x)?; // needs no labels
//! assert_eq!(stack.encode_to(2, &x)?.dim(), (200, 6));
//!
//! let classifier = FineTuner::new(&stack).classify(&x, &labels)?;
//! assert_eq!(classifier.predict(&x)?, labels);
//! # Ok::<(), layerwise::Error>(())
//! ```
//!
//! A configuration is a plain value with setters. Fitting it returns a separate model, which is
//! immutable, `Send` and `Sync`. Data is `f32` or `f64` in any memory layout, and results have the
//! data's type. Whatever can fail returns an [`Error`] that names the cause.
//!
//! | configuration | model | for |
//! |---|---|---|
//! | [`Pretrainer`] | [`Stack`] | features without labels |
//! | [`FineTuner`] | [`Classifier`], [`Regressor`] | predictions, even from few labels |
//! | [`Autoencoder`], [`Denoising`], [`DeepAutoencoder`] | [`AutoencoderModel`] | short codes, and cleaning |
//! | `Pca`, `LinearAutoencoder` | `PcaModel` | linear codes |
//! | [`OutlierDetector`] | [`OutlierModel`] | atypical rows |
//! | [`Imputer`] | [`ImputerModel`] | missing cells |
//!
//! For a table, start from [`Pretrainer::auto`], and describe its names and categories with [`Columns`].
//! For images and signals, start from [`Pretrainer::images`].
//! [`Training`] holds the options that all networks share. The package's `docs` folder has a guide.
//!
//! # Features
//!
//! `pca` and `files` (`save` and `load`) are on by default. `arrow` adds `Columns::from_arrow`,
//! `read_arrow` and `to_arrow`, and re-exports the Arrow crates that they use. `onnx` adds
//! `export_onnx`, `plot` adds SVG plots, and `progress` adds `Training::progress_bar`. `gpu` makes
//! [`Device::Gpu`] work.
//!
//! # One row at a time
//!
//! Methods such as [`Stack::encode_row`] take a slice and write into your buffer, with the same bits
//! as in a batch. They use work space that the thread keeps, so they allocate only the first time
//! that a thread meets so wide a model.

mod autoencoder;
mod backend;
mod data;
mod deep;
mod denoising;
mod error;
mod finetune;
mod imputer;
mod io;
mod kernels;
mod masked;
mod model;
mod objective;
mod outliers;
#[cfg(feature = "pca")]
mod pca;
mod pretrain;
mod random;
mod selection;
mod stack;
mod stage;
mod training;

pub use autoencoder::{Autoencoder, AutoencoderModel};
pub use backend::{Device, Optimizer, Precision, Schedule};
pub use data::{
    Chunks, Column, ColumnKind, Columns, Float, LabelledChunks, Scaler, Scaling, sample_rows,
};
pub use deep::DeepAutoencoder;
pub use denoising::Denoising;
#[cfg(feature = "files")]
pub use error::file_fault::FileFault;
pub use error::{ColumnFault, Error, GpuFault, Result};
pub use finetune::{ClassWeights, Classifier, FineTuner, Regressor};
pub use imputer::{Imputer, ImputerModel};
#[cfg(feature = "plot")]
pub use io::plot;
pub use kernels::{Activation, Interrupt, instruction_set};
pub use model::{Epoch, HeldOut, History, Layer, Local, MAX_WEIGHTS, Pooling, Stop};
pub use ndarray;
pub use objective::{Noise, Sparsity};
pub use outliers::{Blame, OutlierDetector, OutlierModel};
#[cfg(feature = "pca")]
pub use pca::{LinearAutoencoder, Pca, PcaModel, PcaMoments};
pub use pretrain::Pretrainer;
pub use selection::{WidthChoice, WidthSearch};
pub use stack::Stack;
pub use stage::Stage;
pub use training::{Relay, Training};
#[cfg(feature = "arrow")]
pub use {arrow_array, arrow_cast, arrow_schema};

/// Runs the examples in the manual as tests.
#[cfg(all(
    doctest,
    feature = "arrow",
    feature = "files",
    feature = "onnx",
    feature = "pca",
    feature = "plot",
    feature = "progress",
    feature = "table-example"
))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/chunks.md")]
#[doc = include_str!("../docs/images.md")]
#[doc = include_str!("../docs/tasks.md")]
#[doc = include_str!("../docs/pca.md")]
#[doc = include_str!("../docs/files.md")]
#[doc = include_str!("../docs/plots.md")]
#[doc = include_str!("../docs/gpu.md")]
struct Manual;
