//! Model files, ONNX, Arrow, plots and the progress bar. They read finished models.

#[cfg(feature = "arrow")]
mod arrow;
#[cfg(any(feature = "files", feature = "onnx"))]
mod disk;
#[cfg(feature = "files")]
mod files;
#[cfg(feature = "onnx")]
mod onnx;
#[cfg(feature = "plot")]
pub mod plot;
#[cfg(feature = "progress")]
mod progress;
