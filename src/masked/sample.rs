//! Encoded rows in memory, which the closed forms are fitted to.

use ndarray::{ArcArray2, Array1, Array2, ArrayRef2, ArrayView2, Axis, s};

use super::{Row, Steps};
use crate::Result;
use crate::backend::{Formula, Pipeline};
use crate::data::{Scaler, Table};
use crate::model::{Readout, Term};
use crate::random::Key;

/// Cloning shares the rows.
#[derive(Clone)]
pub(crate) struct Sample<'a> {
    scaler: &'a Scaler,
    inputs: ArcArray2<f32>,
    has_gaps: bool,
    threads: usize,
    steps: Option<&'a Steps<'a>>,
}

impl<'a> Sample<'a> {
    /// More rows than this would change the closed forms little, and cost memory.
    pub fn enough(scaler: &Scaler) -> usize {
        ((1 << 25) / scaler.width()).clamp(8192, 50_000)
    }

    /// The rows that a fit makes do with once it has been stopped.
    pub fn few(scaler: &Scaler) -> usize {
        ((1 << 18) / scaler.width()).max(256)
    }

    /// These `rows` of `x`, for a `scaler` that flags every column's gaps.
    pub fn new(scaler: &'a Scaler, x: Table<'_>, rows: &[usize]) -> Result<Self> {
        Self::whole(scaler, x.copy_rows(rows).table())
    }

    /// The same for all rows.
    pub fn whole(scaler: &'a Scaler, x: Table<'_>) -> Result<Self> {
        Ok(Self::of(scaler, Pipeline::scaling(scaler).threads(1).table(x, Readout::Outputs)?))
    }

    /// Lets it compute on up to this many `threads`, instead of one.
    pub fn on_threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Lets the work on it count towards some `steps`.
    pub fn watched(self, steps: Option<&'a Steps<'a>>) -> Self {
        Self { steps, ..self }
    }

    /// Counts a step, and fails if the work should be abandoned.
    pub fn finish_step(&self) -> Result<()> {
        self.steps.map_or(Ok(()), Steps::finish_one)
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn has_gaps(&self) -> bool {
        self.has_gaps
    }

    fn of(scaler: &'a Scaler, inputs: Array2<f32>) -> Self {
        let flags = inputs.slice(s![.., scaler.width() - scaler.len()..]);
        let has_gaps = flags.rows().into_iter().any(|flags| flags.sum() > 0.0);
        Self { scaler, inputs: inputs.into_shared(), has_gaps, threads: 1, steps: None }
    }

    /// The rows that `holds` is true of, by their numbers.
    pub fn filter(&self, holds: impl Fn(usize) -> bool) -> Self {
        let rows = Vec::from_iter((0..self.len()).filter(|&row| holds(row)));
        if rows.len() == self.len() {
            return self.clone();
        }
        let mut inputs = Array2::zeros((rows.len(), self.inputs.ncols()));
        for (mut out, row) in inputs.outer_iter_mut().zip(rows) {
            out.assign(&self.inputs.row(row));
        }
        Self::of(self.scaler, inputs).on_threads(self.threads).watched(self.steps)
    }

    /// The same rows, with a gap wherever `is_hidden(row, column)`.
    pub fn hiding(&self, is_hidden: impl Fn(usize, usize) -> bool) -> Self {
        let (mut inputs, sources) = (self.inputs.to_owned(), self.row().sources);
        for (row, mut inputs) in inputs.outer_iter_mut().enumerate() {
            let (mut features, mut gaps) = inputs.view_mut().split_at(Axis(0), sources.len());
            gaps.indexed_iter_mut().for_each(|(j, gap)| *gap = gap.max(is_hidden(row, j).into()));
            features.iter_mut().zip(&sources).for_each(|(feature, &j)| *feature *= 1.0 - gaps[j]);
        }
        Self::of(self.scaler, inputs).on_threads(self.threads).watched(self.steps)
    }

    /// The same gaps, with other `features`. Those in the gaps need not be 0.
    pub fn with_features(&self, features: &Array2<f32>) -> Self {
        let mut inputs = self.inputs.clone();
        inputs.slice_mut(s![.., ..features.ncols()]).assign(features);
        Self { inputs, ..*self }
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
        compute(term, &self.inputs, self.threads)
    }

    /// The same, for a term that in a row without gaps comes to a `simple` one.
    pub fn compute_or(&self, term: &Term, simple: &Term) -> Result<Array2<f32>> {
        run(&Formula::new(term).or_without_gaps(simple, self.scaler), &self.inputs, self.threads)
    }
}

/// The value of a `term` for each row of `inputs`.
pub(crate) fn compute(term: &Term, inputs: &ArrayRef2<f32>, threads: usize) -> Result<Array2<f32>> {
    run(&Formula::new(term), inputs, threads)
}

fn run(formula: &Formula, inputs: &ArrayRef2<f32>, threads: usize) -> Result<Array2<f32>> {
    Pipeline::scaling(&Scaler::identity(inputs.ncols()))
        .formula(formula)
        .threads(threads)
        .table(Table::of(inputs), Readout::Outputs)
}

/// At most `count` of the `rows`, in order and evenly spread.
pub(crate) fn thinned(rows: &[usize], count: usize) -> Vec<usize> {
    Key(0).spread(count, rows.len()).into_iter().map(|place| rows[place]).collect()
}
