//! A fitted imputer.

use std::fmt;

use ndarray::{Array2, ArrayRef2, ArrayView1, ArrayViewMut1};

use crate::backend::{Compiled, Pipeline, network_accessors};
use crate::data::{Ranges, Scaler, Table};
use crate::model::{Network, Readout, Refills, summary, weight_count};
use crate::{ColumnKind, Float, Layer, Result};

/// How often a row goes through the network. Its gaps start at the columns' centres, and each pass
/// starts from the guesses of the one before. Saved models rely on this number.
const PASSES: usize = 6;

/// Fills the missing cells of rows.
#[derive(Clone, Debug, PartialEq)]
pub struct ImputerModel {
    pub(crate) network: Compiled,
    /// Each column's lowest and highest training value.
    pub(crate) low: Vec<f64>,
    pub(crate) high: Vec<f64>,
    pub(crate) refills: Refills,
}

impl ImputerModel {
    pub(crate) fn new(network: Network, low: Vec<f64>, high: Vec<f64>) -> Self {
        let refills = refills(PASSES - 1, &network.scaler, &low, &high);
        Self { network: Compiled::new(network), low, high, refills }
    }

    /// A copy of `x` with every NaN filled, within its column's range in the training rows. Other
    /// cells are unchanged. A row with no value at all gets each column's typical value.
    ///
    /// # Errors
    /// If `x` has the wrong width, or a cell is infinite or too large.
    pub fn impute<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        let mut guesses = self.pipeline().table(Table::of(x), Readout::Restored(self.scaler()))?;
        guesses
            .rows_mut()
            .into_iter()
            .zip(x.rows())
            .for_each(|(guesses, row)| self.fill(guesses, row));
        Ok(guesses)
    }

    /// Writes one row with its gaps filled into `out`, [without allocating](crate#one-row-at-a-time).
    ///
    /// # Errors
    /// As for [`impute`](Self::impute), or if `out` has another length.
    pub fn impute_row<T: Float>(&self, row: &[T], out: &mut [T]) -> Result<()> {
        self.pipeline().row(row, out, Readout::Restored(self.scaler()))?;
        self.fill(out.into(), row.into());
        Ok(())
    }

    /// The autoencoder's two layers.
    pub fn layers(&self) -> &[Layer] {
        &self.network.layers
    }

    network_accessors!();

    fn pipeline(&self) -> Pipeline<'_> {
        self.network.pipeline().refills(&self.refills)
    }

    /// Turns the network's `guesses` into the `row`, with those in its gaps.
    fn fill<T: Float>(&self, mut guesses: ArrayViewMut1<'_, T>, row: ArrayView1<'_, T>) {
        let columns = self.columns();
        let is_empty =
            row.iter().zip(columns.iter()).all(|(cell, column)| column.is_gap(cell.widen()));
        for (j, (guess, &cell)) in guesses.iter_mut().zip(row).enumerate() {
            let value = if is_empty && !columns[j].is_category() {
                self.scaler().centre()[j]
            } else {
                guess.widen()
            };
            let value = value.max(self.low[j]).min(self.high[j]);
            let value = if columns[j].kind() == ColumnKind::Integer {
                value.round_ties_even()
            } else {
                value
            };
            *guess = if columns[j].is_gap(cell.widen()) { T::narrow(value) } else { cell };
        }
    }
}

/// `count` refills that stay between each column's `low` and `high`.
pub(super) fn refills(count: usize, scaler: &Scaler, low: &[f64], high: &[f64]) -> Refills {
    let of_column = |j: usize| match &scaler.encoding {
        Some(encoding) if encoding.levels[j].is_some() => vec![(-1.0, 1.0); encoding.span(j).len()],
        _ => vec![(scaler.scale_cell(j, low[j]), scaler.scale_cell(j, high[j]))],
    };
    Refills {
        count,
        ranges: Ranges::new(Vec::from_iter((0..low.len()).flat_map(of_column)).into_iter()),
    }
}

impl fmt::Display for ImputerModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        summary::network(f, "Imputer", &self.network, weight_count(self.layers()))
    }
}
