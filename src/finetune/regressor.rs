//! A fitted regressor.

use std::fmt;

use ndarray::{Array2, ArrayRef2};

use crate::data::Scaler;
use crate::network::{Pipeline, weight_count};
use crate::{Float, History, Layer, Result, summary};

/// A network that predicts numbers, in the units of the targets that it was trained on.
///
/// Every method refuses rows of the wrong width, and names any cell that is infinite, too large, or
/// NaN where missing cells were not allowed.
#[derive(Clone, Debug, PartialEq)]
pub struct Regressor {
    pub(crate) input: Scaler,
    pub(crate) layers: Vec<Layer>,
    pub(crate) output: Scaler,
    pub(crate) history: Vec<History>,
}

impl Regressor {
    /// The predictions for the rows of `x`, `n × targets`, in the targets' units.
    pub fn predict<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.pipeline()
            .table(x, self.output.columns(), &|out, y, _| self.output.restore(T::cells(out), y))
    }

    /// Writes one row's predictions into `out`, one for each target,
    /// [without allocating](crate#one-row-at-a-time).
    pub fn predict_row<T: Float>(&self, row: &[T], out: &mut [T]) -> Result<()> {
        self.pipeline().row(row, out, self.output.columns(), &|out, y, _| {
            self.output.restore(T::cells(out), y)
        })
    }

    /// The layers. The last is linear, and gives the targets in scaled units.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The number of weights, biases included.
    pub fn weight_count(&self) -> usize {
        weight_count(&self.layers)
    }

    /// The record of fine-tuning.
    pub fn history(&self) -> &[History] {
        &self.history
    }

    fn pipeline(&self) -> Pipeline<'_> {
        Pipeline::new(&self.input, &self.layers)
    }
}

impl fmt::Display for Regressor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        summary::network(
            f,
            "Regressor",
            &self.input,
            &self.layers,
            self.weight_count(),
            &self.history,
        )?;
        summary::columns(f, "clipped target", &self.output.findings.clipped)
    }
}
