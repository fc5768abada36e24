//! A fitted imputer.

use std::fmt;

use ndarray::{Array2, ArrayRef2, ArrayView2};

use crate::data::{Cells, Ranges, Scaler, Table};
use crate::kernels::View;
use crate::network::{Pipeline, Refills, weight_count};
use crate::{Float, History, Layer, Result, summary};

/// How often a row goes through the network. Its gaps start at the columns' centres, and each pass
/// starts from the guesses of the one before. Saved models rely on this number.
pub(crate) const PASSES: usize = 6;

/// Fills the missing cells of rows.
#[derive(Clone, Debug, PartialEq)]
pub struct ImputerModel {
    pub(crate) input: Scaler,
    pub(crate) layers: Vec<Layer>,
    /// Each column's lowest and highest training value.
    pub(crate) low: Vec<f64>,
    pub(crate) high: Vec<f64>,
    pub(crate) history: Vec<History>,
}

impl ImputerModel {
    /// A copy of `x` with every NaN filled, within its column's range in the training rows. Other
    /// cells are unchanged. A row with no value at all gets each column's typical value.
    ///
    /// # Errors
    /// If `x` has the wrong width, or a cell is infinite or too large.
    pub fn impute<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        let ranges = scaled_ranges(&self.input, &self.low, &self.high);
        let pipeline = Pipeline::new(&self.input, &self.layers)
            .refills(Refills { count: PASSES - 1, ranges: &ranges });
        pipeline.table(x, self.low.len(), &|out, y, room| self.finish(T::cells(out), y, room.x))
    }

    /// The autoencoder's two layers.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The record of training. Its errors are those of the cells that were hidden on purpose.
    pub fn history(&self) -> &[History] {
        &self.history
    }

    fn finish(&self, out: Cells<'_>, outputs: View<'_>, x: Table<'_>) {
        match (out, x) {
            (Cells::F32(out), Table::F32(x)) => self.fill(out, outputs, x),
            (Cells::F64(out), Table::F64(x)) => self.fill(out, outputs, x),
            _ => unreachable!("results have the data's number type"),
        }
    }

    /// Writes the rows of `x`, with the network's `outputs` in their gaps.
    fn fill<T: Float>(&self, out: &mut [T], outputs: View<'_>, x: ArrayView2<'_, T>) {
        self.input.restore(T::cells(out), outputs);
        let typical = &self.input.affine().centre;
        for (guesses, row) in out.chunks_exact_mut(x.ncols()).zip(x.rows()) {
            let is_empty = row.iter().all(|cell| cell.is_nan());
            for (column, (guess, &cell)) in guesses.iter_mut().zip(row).enumerate() {
                let value = if is_empty { typical[column] } else { guess.widen() };
                let value = T::narrow(value.max(self.low[column]).min(self.high[column]));
                *guess = if cell.is_nan() { value } else { cell };
            }
        }
    }
}

/// The columns' ranges as the network sees them.
pub(crate) fn scaled_ranges(scaler: &Scaler, low: &[f64], high: &[f64]) -> Ranges {
    let rule = scaler.affine();
    let scale = |value: f64, i: usize| {
        (value.max(rule.low[i]).min(rule.high[i]) - rule.centre[i]) * rule.factor[i]
    };
    Ranges::new((0..low.len()).map(|i| (scale(low[i], i), scale(high[i], i))))
}

impl fmt::Display for ImputerModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        summary::network(
            f,
            "Imputer",
            &self.input,
            &self.layers,
            weight_count(&self.layers),
            &self.history,
        )
    }
}
