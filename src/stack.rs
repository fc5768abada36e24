//! A pre-trained stack of layers.

use std::fmt;

use ndarray::{Array2, ArrayRef2};

use crate::backend::{Compiled, network_accessors};
use crate::data::Table;
use crate::error::check_option;
use crate::model::{Network, Readout, check_chain, summary, weight_count};
use crate::{Float, Layer, Result};

/// Layers that turn rows into features, and that a [`FineTuner`](crate::FineTuner) can start from.
///
/// Every method refuses rows of the wrong width, and names any cell that is infinite, too large, or
/// NaN where missing cells were not allowed.
#[derive(Clone, Debug, PartialEq)]
pub struct Stack {
    pub(crate) network: Compiled,
    /// Whether [`Pretrainer::auto`](crate::Pretrainer::auto) chose it, so that fine-tuning may too.
    pub(crate) is_auto: bool,
}

impl Stack {
    /// A stack with given weights and no scaling. For an autoencoder's encoder, which was trained on
    /// scaled rows, use [`to_stack`](crate::AutoencoderModel::to_stack).
    ///
    /// # Errors
    /// If there are no layers, or one's inputs are not the outputs of the one before.
    pub fn from_layers(layers: &[Layer]) -> Result<Self> {
        check_chain(layers)?;
        Ok(Self::new(Network::unscaled(layers.to_vec())))
    }

    pub(crate) fn new(network: Network) -> Self {
        Self { network: Compiled::new(network), is_auto: false }
    }

    /// The last layer's outputs for the rows of `x`: `n ×` the last width.
    pub fn encode<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.encode_to(self.network.layers.len(), x)
    }

    /// The outputs of the first `depth` layers, `n ×` that layer's width. Depth 0 gives the scaled rows.
    ///
    /// # Errors
    /// Also if the stack has fewer layers than `depth`.
    pub fn encode_to<T: Float>(&self, depth: usize, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        check_option(
            depth <= self.network.layers.len(),
            "the depth",
            depth as f64,
            "at most the number of layers",
        )?;
        self.network.pipeline().up_to(depth).table(Table::of(x), Readout::Outputs)
    }

    /// Writes one row's features into `code`, which is as long as the last width,
    /// [without allocating](crate#one-row-at-a-time).
    pub fn encode_row<T: Float>(&self, row: &[T], code: &mut [T]) -> Result<()> {
        self.network.pipeline().row(row, code, Readout::Outputs)
    }

    /// The layers, from the input up.
    pub fn layers(&self) -> &[Layer] {
        &self.network.layers
    }

    /// The number of weights kept, biases included.
    pub fn weight_count(&self) -> usize {
        weight_count(&self.network.layers)
    }

    network_accessors!();
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        summary::network(f, "Stack", &self.network, self.weight_count())
    }
}
