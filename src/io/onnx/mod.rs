//! Exporting models to ONNX. `docs/files.md` lists each graph's outputs.
//!
//! `proto` is the wire format, `graph` adds nodes, `steps`, `encoding` and `names` are the pieces
//! that models share, and `models` puts them together. As in this crate, layers are `f32`; all else
//! has the caller's type, unless `f32` cannot hold it.

mod encoding;
mod graph;
mod imputer;
mod layers;
mod models;
mod names;
mod outliers;
mod proto;
mod steps;
mod term;

use std::path::Path;

use graph::{Graph, Type};

use super::disk;
use crate::{Float, Result};

/// A type of model that has a graph.
trait Exported {
    /// Adds everything from the graph's input to its outputs.
    fn build(&self, graph: &mut Graph) -> Result<()>;
}

fn encode<T: Float>(model: &dyn Exported, name: &str) -> Result<Vec<u8>> {
    let cells = if size_of::<T>() == size_of::<f32>() { Type::Float } else { Type::Double };
    let mut graph = Graph::new(name, cells);
    model.build(&mut graph)?;
    graph.into_bytes()
}

macro_rules! onnx_methods {
    ($($model:ident: $outputs:literal,)*) => {$(
        impl crate::$model {
            /// Writes an ONNX graph, atomically. Its input `x` is any number of `f32` rows in the
            /// caller's units, and it gives
            #[doc = $outputs]
            ///
            /// # Errors
            /// Those of [`to_onnx`](Self::to_onnx), or if the file cannot be written.
            pub fn export_onnx(&self, path: impl AsRef<Path>) -> Result<()> {
                disk::write(path.as_ref(), &self.to_onnx::<f32>()?)
            }

            /// The graph of [`export_onnx`](Self::export_onnx), for rows and results of type `T`.
            ///
            /// # Errors
            /// If the graph passes ONNX's limit of 2 GiB, or a class label does not fit in `i64`.
            pub fn to_onnx<T: Float>(&self) -> Result<Vec<u8>> {
                encode::<T>(self, stringify!($model))
            }
        }
    )*};
}
onnx_methods! {
    Stack: "`codes`.",
    AutoencoderModel: "`codes`, `reconstruction` and `errors`.",
    Classifier: "`labels` and `probabilities`.",
    Regressor: "`predictions`.",
    OutlierModel: "`scores`, and `flags` if the model has a [`threshold`](Self::threshold).",
    ImputerModel: "`imputed`.",
}
#[cfg(feature = "pca")]
onnx_methods! {
    PcaModel: "`codes`, `reconstruction` and `errors`.",
}
