//! Encoded rows in memory, which the closed forms are fitted to.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::Row;
use crate::Result;
use crate::backend::{Formula, Pipeline};
use crate::data::{Scaler, Table};
use crate::model::{Readout, Term};

pub(crate) struct Sample<'a> {
    scaler: &'a Scaler,
    inputs: Array2<f32>,
    has_gaps: bool,
}

impl<'a> Sample<'a> {
    /// More rows than this would change the closed forms little, and cost memory.
    pub const ENOUGH: usize = 50_000;

    /// These `rows` of `x`, for a `scaler` that flags every column's gaps.
    pub fn new(scaler: &'a Scaler, x: Table<'_>, rows: &[usize]) -> Result<Self> {
        let encoder = Pipeline::scaling(scaler).threads(1);
        Ok(Self::of(scaler, encoder.table(x.copy_rows(rows).table(), Readout::Outputs)?))
    }

    fn of(scaler: &'a Scaler, inputs: Array2<f32>) -> Self {
        let flags = inputs.slice(s![.., scaler.width() - scaler.len()..]);
        let has_gaps = flags.rows().into_iter().any(|flags| flags.sum() > 0.0);
        Self { scaler, inputs, has_gaps }
    }

    /// The rows that `holds` is true of, by their numbers.
    pub fn filter(&self, holds: impl Fn(usize) -> bool) -> Self {
        let rows = Vec::from_iter((0..self.len()).filter(|&row| holds(row)));
        let mut inputs = Array2::zeros((rows.len(), self.inputs.ncols()));
        for (mut out, row) in inputs.outer_iter_mut().zip(rows) {
            out.assign(&self.inputs.row(row));
        }
        Self::of(self.scaler, inputs)
    }

    pub fn len(&self) -> usize {
        self.inputs.nrows()
    }

    pub fn row(&self) -> Row<'a> {
        Row::new(self.scaler, self.has_gaps)
    }

    /// [`Row::features`] of each row.
    pub fn features(&self) -> ArrayView2<'_, f32> {
        self.inputs.slice(s![.., ..self.scaler.width() - self.scaler.len()])
    }

    /// [`Row::gaps`] of each row.
    pub fn gaps(&self) -> ArrayView2<'_, f32> {
        self.inputs.slice(s![.., self.scaler.width() - self.scaler.len()..])
    }

    /// For each feature, the share of rows that know it, which counts at least one.
    pub fn known_shares(&self) -> Array1<f32> {
        let (gaps, rows) = (self.gaps().sum_axis(Axis(0)), self.len() as f32);
        self.row().sources.iter().map(|&column| (rows - gaps[column]).max(1.0) / rows).collect()
    }

    /// Each feature's mean, without its gaps.
    pub fn means(&self) -> Array1<f32> {
        self.features().sum_axis(Axis(0)) / self.known_shares() / self.len() as f32
    }

    /// The value of a `term` for each row.
    pub fn compute(&self, term: &Term) -> Result<Array2<f32>> {
        compute(term, &self.inputs)
    }
}

/// The value of a `term` for each row of `inputs`.
pub(crate) fn compute(term: &Term, inputs: &Array2<f32>) -> Result<Array2<f32>> {
    let (identity, formula) = (Scaler::identity(inputs.ncols()), Formula::new(term));
    Pipeline::scaling(&identity)
        .formula(&formula)
        .threads(1)
        .table(Table::of(inputs), Readout::Outputs)
}
