//! A fitted regressor.

use std::fmt;

use ndarray::{Array2, ArrayRef2};

use crate::backend::{Compiled, network_accessors};
use crate::data::{Scaler, Table};
use crate::model::{Readout, summary, weight_count};
use crate::{Float, Layer, Result};

/// A network that predicts numbers, in the units of the targets that it was trained on.
///
/// Every method refuses rows of the wrong width, and names any cell that is infinite, too large, or
/// NaN where missing cells were not allowed.
#[derive(Clone, Debug, PartialEq)]
pub struct Regressor {
    pub(crate) network: Compiled,
    pub(crate) output: Scaler,
}

impl Regressor {
    /// The predictions for the rows of `x`, `n × targets`, in the targets' units.
    pub fn predict<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.network.pipeline().table(Table::of(x), Readout::Restored(&self.output))
    }

    /// Writes one row's predictions into `out`, one for each target,
    /// [without allocating](crate#one-row-at-a-time).
    pub fn predict_row<T: Float>(&self, row: &[T], out: &mut [T]) -> Result<()> {
        self.network.pipeline().row(row, out, Readout::Restored(&self.output))
    }

    /// The layers. The last is linear, and gives the targets in scaled units.
    pub fn layers(&self) -> &[Layer] {
        &self.network.layers
    }

    /// The number of weights, biases included.
    pub fn weight_count(&self) -> usize {
        weight_count(&self.network.layers)
    }

    network_accessors!();
}

impl fmt::Display for Regressor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        summary::network(f, "Regressor", &self.network, self.weight_count())?;
        summary::columns(f, "clipped targets", &self.output.findings.clipped)
    }
}
