//! Which columns a row's score comes from, and what they should have been.

use ndarray::{Array2, ArrayRef2, ArrayView1, ArrayViewMut1, s};

use super::OutlierModel;
use super::views::Views;
use crate::backend::{Formula, Pipeline};
use crate::data::Table;
use crate::masked::Row;
use crate::model::Readout;
use crate::{Float, Result};

/// One column's part in a row's score.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Blame<T> {
    /// The column's number. [`OutlierModel::columns`] has its name.
    pub column: usize,
    /// The row's value there.
    pub observed: T,
    /// What the other columns imply there, in the same units, with the row's worst column hidden.
    pub expected: T,
    /// What the column adds to the row's score.
    pub score: T,
}

impl OutlierModel {
    /// For each row, up to `columns` columns that add most to its score, the worst first. Missing
    /// cells are never blamed.
    pub fn blame<T: Float>(&self, x: &ArrayRef2<T>, columns: usize) -> Result<Vec<Vec<Blame<T>>>> {
        let (pipeline, scaler) = (self.network.pipeline(), self.scaler());
        let scores: Array2<T> = match &self.views {
            Some(views) => self.cell_scores(views, x)?,
            None => pipeline.table(Table::of(x), Readout::CellErrors { scaler, scaled: true })?,
        };
        let worst_first = |row: usize| {
            let is_known = |&j: &usize| !scaler.columns()[j].is_gap(x[[row, j]].widen());
            let mut order = Vec::from_iter((0..scaler.len()).filter(is_known));
            order.sort_by(|&a, &b| scores[[row, b]].widen().total_cmp(&scores[[row, a]].widen()));
            order[..columns.min(order.len())].to_vec()
        };
        let blamed = Vec::from_iter((0..x.nrows()).map(worst_first));
        let expected: Array2<T> = match &self.views {
            Some(views) => self.expected(views, x, &blamed)?,
            None => pipeline.table(Table::of(x), Readout::Restored(scaler))?,
        };
        let blame = |at @ [_, column]: [usize; 2]| Blame {
            column,
            observed: x[at],
            expected: expected[at],
            score: scores[at],
        };
        let of_row =
            |(row, columns): (usize, Vec<_>)| columns.iter().map(|&j| blame([row, j])).collect();
        Ok(blamed.into_iter().enumerate().map(of_row).collect())
    }

    /// Each row's score, divided among its columns by the cell view, which points best at one column,
    /// unless another view finds the row twice as strange.
    fn cell_scores<T: Float>(&self, views: &Views, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        let (formula, width) = (Formula::new(&views.explanation(&self.network)), self.inputs());
        let found: Array2<f64> =
            self.network.pipeline().formula(&formula).table(Table::of(x), Readout::Outputs)?;
        let mut scores = Array2::zeros(x.dim());
        let divide = |(mut scores, found): (ArrayViewMut1<'_, T>, ArrayView1<'_, f64>)| {
            let (a, b, c) = (found[0], found[1], found[2]);
            let view = if 2.0 * a >= b.max(c) { 0 } else { 1 + usize::from(c > b) };
            let parts = found.slice(s![3 + view * width..]).slice_move(s![..width]);
            let parts = parts.mapv(|part| part.max(1e-30));
            let factor = a.max(b).max(c) / parts.sum();
            scores.zip_mut_with(&parts, |score, part| *score = T::narrow(part * factor));
        };
        scores.outer_iter_mut().zip(found.outer_iter()).for_each(divide);
        Ok(scores)
    }

    /// What each cell should be, once the first of the row's `blamed` columns can no longer mislead.
    fn expected<T: Float>(
        &self,
        views: &Views,
        x: &ArrayRef2<T>,
        blamed: &[Vec<usize>],
    ) -> Result<Array2<T>> {
        let (mut x, mut scaler) = (x.to_owned(), self.scaler().clone());
        for (mut row, blamed) in x.outer_iter_mut().zip(blamed) {
            blamed.first().into_iter().for_each(|&worst| row[worst] = T::nan());
        }
        scaler.allow_missing = true;
        let formula = Formula::new(&views.cells.expected(self.layers(), &Row::new(&scaler, true)));
        let pipeline = Pipeline::scaling(&scaler).formula(&formula).threads(self.network.threads);
        pipeline.table(Table::of(&x), Readout::Restored(&scaler))
    }
}
