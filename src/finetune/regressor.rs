//! A fitted regressor.

use std::fmt;

use ndarray::{Array2, ArrayRef2};

use crate::backend::{Compiled, network_accessors};
use crate::data::findings::list;
use crate::data::{Scaler, Table};
use crate::model::{Readout, summary, weight_count};
use crate::{Columns, Float, Layer, Result};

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

    /// The targets, with the names that [`target_names`](crate::FineTuner::target_names) gave them.
    pub fn targets(&self) -> &Columns {
        self.output.columns()
    }

    /// The scaling of the targets.
    pub fn target_scaler(&self) -> &Scaler {
        &self.output
    }

    /// The chains of layers whose outputs, each times its weight, add up to the targets in scaled units.
    /// There is one, of weight 1, unless the stack came from [`Pretrainer::auto`](crate::Pretrainer::auto).
    pub fn members(&self) -> Vec<(&[Layer], f32)> {
        self.network.chains()
    }

    /// The layers of all [`members`](Self::members), one after another. A member's last is linear.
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
        let named = self.targets().iter().filter(|target| !target.name().is_empty());
        list(
            f,
            "targets",
            Vec::from_iter(named.map(|target| format!("{:?}", target.name()))).into_iter(),
        )?;
        self.output.findings.describe(f, "target ", self.targets())
    }
}
