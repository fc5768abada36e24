//! The way back from a network's outputs to the caller's units.

use super::{Cells, Encoding, Scaler, Table};
use crate::kernels::restore::Units;
use crate::kernels::{Buffer, View, ViewMut, tails};

impl Scaler {
    /// Writes `outputs` in the caller's units, with its most probable level for a category.
    pub(crate) fn restore(&self, out: Cells<'_>, outputs: ViewMut<'_>, spare: &mut Buffer) {
        let cells = match &self.encoding {
            Some(encoding) => self.expand(decode(encoding, outputs.view(), spare)),
            None => self.expand(outputs),
        };
        match (out, &self.single) {
            (Cells::F32(out), Some(single)) => single.restore(out, cells),
            (Cells::F32(out), None) => self.double.restore(out, cells),
            (Cells::F64(out), _) => self.double.restore(out, cells),
        }
    }

    /// Writes how far `outputs`, once restored, are from the caller's rows: by cell, or by row if `out`
    /// is one column. A category's error is the squared distance of its probabilities from its level.
    pub(crate) fn squared_errors(
        &self,
        out: Cells<'_>,
        mut outputs: ViewMut<'_>,
        x: Table<'_>,
        units: Units,
        spare: &mut Buffer,
    ) {
        let Some(encoding) = &self.encoding else {
            return self.errors_of_cells(out, self.expand(outputs), x, units, &|_, _| None);
        };
        encoding.softmax(outputs.view_mut());
        let of_category = |row: usize, column: usize| {
            let slot = encoding.levels[column].as_ref()?.slot(x.get(row, column) as f32);
            let probabilities = outputs.row(row)[encoding.span(column)].iter().enumerate();
            Some(
                probabilities
                    .map(|(i, p)| f64::from(p - f32::from(Some(i) == slot)).powi(2))
                    .sum::<f64>()
                    + f64::from(slot.is_none()),
            )
        };
        self.errors_of_cells(
            out,
            self.expand(decode(encoding, outputs.view(), spare)),
            x,
            units,
            &of_category,
        );
    }

    fn errors_of_cells(
        &self,
        mut out: Cells<'_>,
        cells: View<'_>,
        x: Table<'_>,
        units: Units,
        of_category: &dyn Fn(usize, usize) -> Option<f64>,
    ) {
        if self.is_plain() {
            return match (out, x, &self.single) {
                (Cells::F32(out), Table::F32(x), Some(single)) => {
                    single.squared_errors(out, cells, x, units)
                }
                (Cells::F32(out), Table::F32(x), None) => {
                    self.double.squared_errors(out, cells, x, units)
                }
                (Cells::F64(out), Table::F64(x), _) => {
                    self.double.squared_errors(out, cells, x, units)
                }
                _ => unreachable!("results have the data's number type"),
            };
        }
        let of_cell = |row: usize, j: usize| {
            let (cell, rule) = (x.get(row, j), &self.double);
            let error = f64::from(cells.row(row)[j]) * rule.spread[j] + (rule.centre[j] - cell);
            let error = if units == Units::Scaled { error * rule.factor[j] } else { error };
            if self.columns()[j].is_gap(cell) {
                0.0
            } else {
                of_category(row, j).unwrap_or(error * error)
            }
        };
        let (width, is_summed) = (self.len(), out.len() == x.rows());
        for place in 0..out.len() {
            out.set(
                place,
                if is_summed {
                    (0..width).map(|j| of_cell(place, j)).sum()
                } else {
                    of_cell(place / width, place % width)
                },
            );
        }
    }

    fn expand<'a>(&self, mut cells: ViewMut<'a>) -> View<'a> {
        if !self.knees.is_empty() {
            tails::expand(cells.view_mut(), &self.knees);
        }
        cells.into_view()
    }
}

/// The scaled cells that an autoencoder's `outputs` stand for.
fn decode<'a>(encoding: &Encoding, outputs: View<'_>, room: &'a mut Buffer) -> ViewMut<'a> {
    let mut cells = room.dense(outputs.rows(), encoding.levels.len());
    for row in 0..outputs.rows() {
        for (column, (cell, levels)) in
            cells.row_mut(row).iter_mut().zip(&encoding.levels).enumerate()
        {
            let own = &outputs.row(row)[encoding.span(column)];
            *cell = levels.as_ref().map_or(own[0], |levels| levels.best(own));
        }
    }
    cells
}
