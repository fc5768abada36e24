//! A fitted imputer.

use std::fmt;

use ndarray::{Array2, ArrayRef2, ArrayView1, ArrayViewMut1};

use super::Filling;
use super::mix::Mix;
use crate::backend::{Compiled, Formula, network_accessors};
use crate::data::Table;
use crate::masked::Row;
use crate::model::{Network, Readout, Term, summary, weight_count};
use crate::{ColumnKind, Float, Layer, Result};

/// Fills the missing cells of rows.
#[derive(Clone, Debug, PartialEq)]
pub struct ImputerModel {
    pub(crate) network: Compiled,
    pub(crate) filling: Filling,
    /// An imputer from a file of format 1 has none, and takes the network's guesses as they are.
    pub(crate) mix: Option<Mix>,
}

impl ImputerModel {
    pub(crate) fn new(network: Network, filling: Filling, mix: Option<Mix>) -> Self {
        let guesses = Self::guesses(&network, &filling, mix.as_ref());
        // No guess is used in a row without gaps.
        let unused = Term::inputs(network.scaler.width()).pick(0..guesses.width());
        let formula = Formula::new(&guesses).or_without_gaps(&unused, &network.scaler);
        Self { network: Compiled::with_formula(network, Some(formula)), filling, mix }
    }

    /// Each number in scaled units, and each level's probability.
    pub(crate) fn guesses(network: &Network, filling: &Filling, mix: Option<&Mix>) -> Term {
        let row = Row::new(&network.scaler, true);
        let guesses = filling.guesses(&network.layers, &row);
        let guesses = mix.iter().fold(guesses, |guesses, mix| mix.guesses(guesses, &row));
        let knows_anything = row.gaps.complement().sum().min(1.0);
        guesses * knows_anything + &row.shares()
    }

    /// A copy of `x` with every gap filled by its best guess: a category's likeliest level, or a number
    /// within its column's range in the training rows, which is whole in an integer column. A column that
    /// under a quarter of those rows knew may go a quarter of its range further. Other cells are
    /// unchanged. A row with no value at all gets each column's typical value.
    ///
    /// # Errors
    /// If `x` has the wrong width, or a cell is infinite, too large or not a level.
    pub fn impute<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        let guesses =
            self.network.pipeline().table(Table::of(x), Readout::Restored(self.scaler()))?;
        Ok(self.filled(guesses, x))
    }

    /// Writes one row with its gaps filled into `out`, [without allocating](crate#one-row-at-a-time).
    ///
    /// # Errors
    /// As for [`impute`](Self::impute), or if `out` has another length.
    pub fn impute_row<T: Float>(&self, row: &[T], out: &mut [T]) -> Result<()> {
        self.network.pipeline().row(row, out, Readout::Restored(self.scaler()))?;
        self.fill(out.into(), row.into());
        Ok(())
    }

    /// The layers of the network that predicts hidden cells. Its inputs are the encoded columns, and
    /// then a flag for each that is hidden.
    pub fn layers(&self) -> &[Layer] {
        &self.network.layers
    }

    network_accessors!();

    /// `x`, with these `guesses` in its gaps.
    pub(super) fn filled<T: Float>(&self, mut guesses: Array2<T>, x: &ArrayRef2<T>) -> Array2<T> {
        guesses
            .outer_iter_mut()
            .zip(x.outer_iter())
            .for_each(|(guesses, row)| self.fill(guesses, row));
        guesses
    }

    /// Turns `guesses` into the `row`, with those in its gaps.
    fn fill<T: Float>(&self, mut guesses: ArrayViewMut1<'_, T>, row: ArrayView1<'_, T>) {
        let (columns, Filling { low, high, .. }) = (self.columns(), &self.filling);
        for (j, (guess, &cell)) in guesses.iter_mut().zip(row).enumerate() {
            let value = guess.widen().max(low[j]).min(high[j]);
            let is_whole = columns[j].kind() == ColumnKind::Integer;
            let value = if is_whole { value.round_ties_even() } else { value };
            *guess = if columns[j].is_gap(cell.widen()) { T::narrow(value) } else { cell };
        }
    }
}

impl fmt::Display for ImputerModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        summary::network(f, "Imputer", &self.network, weight_count(self.layers()))
    }
}
