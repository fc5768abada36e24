//! The crate's behaviour, through its public API.

mod architecture;
#[cfg(feature = "arrow")]
mod arrow;
mod chunks;
mod columns;
mod conformance;
mod digits;
#[cfg(all(feature = "files", feature = "onnx", feature = "pca"))]
mod exports;
mod few_labels;
#[cfg(all(feature = "files", feature = "pca"))]
mod files;
mod fine_tuning;
mod gpu;
mod gradients;
mod images;
mod imputer;
mod interrupt;
mod lecture;
mod memory;
mod options;
mod ordinary_data;
mod outliers;
#[cfg(feature = "pca")]
mod pca;
#[cfg(feature = "plot")]
mod plot;
mod refusals;
mod relay;
mod selection;
mod sparse;
mod support;
mod threads;
#[cfg(all(feature = "files", feature = "pca"))]
mod zoo;
