//! A pre-trained stack of layers.

use std::fmt;

use ndarray::{Array2, ArrayRef2};

use crate::data::{Scaler, Table};
use crate::error::check_option;
use crate::network::{Pipeline, check_chain, weight_count};
use crate::{Float, History, Layer, Result, summary};

/// Layers that turn rows into features, and that a [`FineTuner`](crate::FineTuner) can start from.
///
/// Every method refuses rows of the wrong width, and names any cell that is infinite, too large, or
/// NaN where missing cells were not allowed.
#[derive(Clone, Debug, PartialEq)]
pub struct Stack {
    pub(crate) input: Scaler,
    pub(crate) layers: Vec<Layer>,
    pub(crate) history: Vec<History>,
}

impl Stack {
    /// A stack with given weights and no scaling.
    ///
    /// # Errors
    /// If there are no layers, or one's inputs are not the outputs of the one before.
    pub fn from_layers(layers: &[Layer]) -> Result<Self> {
        check_chain(layers)?;
        Ok(Self {
            input: Scaler::identity(layers[0].inputs()),
            layers: layers.to_vec(),
            history: Vec::new(),
        })
    }

    /// The last layer's outputs for the rows of `x`: `n ×` the last width.
    pub fn encode<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.encode_to(self.layers.len(), x)
    }

    /// The outputs of the first `depth` layers, `n ×` that layer's width. Depth 0 gives the scaled rows.
    ///
    /// # Errors
    /// Also if the stack has fewer layers than `depth`.
    pub fn encode_to<T: Float>(&self, depth: usize, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        check_option(
            depth <= self.layers.len(),
            "the depth",
            depth as f64,
            "at most the number of layers",
        )?;
        Pipeline::new(&self.input, &self.layers[..depth]).encode(Table::of(x))
    }

    /// Writes one row's features into `code`, which is as long as the last width,
    /// [without allocating](crate#one-row-at-a-time).
    pub fn encode_row<T: Float>(&self, row: &[T], code: &mut [T]) -> Result<()> {
        Pipeline::new(&self.input, &self.layers).encode_row(row, code)
    }

    /// The layers, from the input up.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The number of weights kept, biases included.
    pub fn weight_count(&self) -> usize {
        weight_count(&self.layers)
    }

    /// Each layer's errors by epoch, beside the error of predicting the mean, and why it stopped.
    pub fn history(&self) -> &[History] {
        &self.history
    }
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        summary::network(f, "Stack", &self.input, &self.layers, self.weight_count(), &self.history)
    }
}
