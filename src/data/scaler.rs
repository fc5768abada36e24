//! A fitted scaling: the way from the caller's units to a network's.

use ndarray::Array2;

use super::{Columns, Encoding, Findings, Table, with_view};
use crate::kernels::affine::{Affine, Pick};
use crate::kernels::{Buffer, Number, ViewMut, sums, tails};
use crate::{Error, Result, Scaling};

/// A model's fitted scaling. A number becomes `z = (clip(x, low, high) − centre) / spread`, and beyond
/// its column's knee `k`, `|z|` becomes `k + ln(1 + |z| − k)`. A category is not scaled.
#[derive(Clone, Debug, PartialEq)]
pub struct Scaler {
    pub(crate) rule: Scaling,
    /// Whether NaN marks a missing cell, instead of being an error.
    pub(crate) allow_missing: bool,
    pub(crate) findings: Findings,
    /// What the network's inputs are, unless they are the scaled cells.
    pub(crate) encoding: Option<Encoding>,
    /// Each column's lowest and highest scaled cell in the rows that it was fitted to, if known.
    pub(crate) seen: Vec<(f64, f64)>,
    /// For images: the number of channels, each of which is scaled as one.
    pub(crate) channels: Option<usize>,
    columns: Columns,
    /// The columns whose cells are not just numbers: categories, and those with missing codes.
    special: Vec<usize>,
    /// Padded with `f32::MAX`, or empty if nothing is compressed.
    pub(super) knees: Buffer,
    pub(super) double: Affine<f64>,
    /// The same in `f32`, which is faster, if rounding to it does no harm.
    pub(super) single: Option<Affine<f32>>,
}

impl Scaler {
    /// The rule that it was fitted by.
    pub fn rule(&self) -> Scaling {
        self.rule
    }

    /// What is subtracted from each column.
    pub fn centre(&self) -> &[f64] {
        &self.double.centre
    }

    /// What each column is then divided by. A constant column has 0, and scales to 0.
    pub fn spread(&self) -> &[f64] {
        &self.double.spread
    }

    /// The lowest and the highest value of each column that is not clipped.
    pub fn bounds(&self) -> (&[f64], &[f64]) {
        (&self.double.low, &self.double.high)
    }

    /// The scaled size beyond which each column is compressed. Empty if none is.
    pub fn knees(&self) -> &[f32] {
        &self.knees[..self.len().min(self.knees.len())]
    }

    /// Clips each column to `low..=high`, subtracts `centre` and divides by `spread`. A spread of 0
    /// marks a constant column, which scales to 0 and is restored as its centre.
    pub(crate) fn new(low: Vec<f64>, high: Vec<f64>, centre: Vec<f64>, spread: Vec<f64>) -> Self {
        let factor = spread.iter().map(|&s| if s == 0.0 { 0.0 } else { s.recip() }).collect();
        let double = Affine { low, high, centre, factor, spread };
        let fits_single = double.centre.iter().zip(&double.spread).all(|(&centre, &spread)| {
            let rounding = (f64::from(centre as f32) - centre).abs();
            (spread == 0.0 || (1e-30..1e30).contains(&spread)) && rounding <= 1e-6 * spread
        });
        let round = |values: &[f64]| values.iter().map(|&value| value as f32).collect();
        let single = fits_single.then(|| Affine {
            low: round(&double.low),
            high: round(&double.high),
            centre: round(&double.centre),
            factor: round(&double.factor),
            spread: round(&double.spread),
        });
        Self {
            rule: Scaling::None,
            allow_missing: false,
            findings: Findings::default(),
            encoding: None,
            seen: Vec::new(),
            channels: None,
            columns: Columns::unnamed(double.low.len()),
            special: Vec::new(),
            knees: Buffer::empty(),
            double,
            single,
        }
    }

    /// The same `centre` and `spread` for every column, without clipping.
    pub(crate) fn uniform(columns: usize, centre: f64, spread: f64) -> Self {
        let [low, high, centre, spread] =
            [f64::MIN, f64::MAX, centre, spread].map(|v| vec![v; columns]);
        Self::new(low, high, centre, spread)
    }

    pub(crate) fn identity(columns: usize) -> Self {
        Self::uniform(columns, 0.0, 1.0)
    }

    pub(crate) fn with_columns(self, columns: &Columns) -> Self {
        let is_special =
            |&j: &usize| columns[j].is_category() || !columns[j].missing_codes().is_empty();
        Self {
            special: (0..columns.len()).filter(is_special).collect(),
            columns: columns.clone(),
            ..self
        }
    }

    /// With a knee for each column, or none at all.
    pub(crate) fn with_knees(self, knees: &[f32]) -> Self {
        let mut padded = Buffer::zeros(knees.len());
        padded.fill(f32::MAX);
        padded[..knees.len()].copy_from_slice(knees);
        Self { knees: padded, ..self }
    }

    /// The same units, clipping only what `other` clips too.
    pub(crate) fn widened_to(&self, other: &Self) -> Self {
        self.edited(|Affine { low, high, .. }| {
            low.iter_mut().zip(&other.double.low).for_each(|(low, &other)| *low = low.min(other));
            high.iter_mut()
                .zip(&other.double.high)
                .for_each(|(high, &other)| *high = high.max(other));
        })
    }

    /// This scaler after an `edit` of its numbers, with those that follow from them made anew.
    pub(crate) fn edited(&self, edit: impl FnOnce(&mut Affine<f64>)) -> Self {
        let mut rule = self.double.clone();
        edit(&mut rule);
        let Self { double, single, .. } = Self::new(rule.low, rule.high, rule.centre, rule.spread);
        Self { double, single, ..self.clone() }
    }

    pub(crate) fn columns(&self) -> &Columns {
        &self.columns
    }

    /// The number of columns.
    pub(crate) fn len(&self) -> usize {
        self.double.centre.len()
    }

    /// The number of inputs that a network gets.
    pub(crate) fn width(&self) -> usize {
        self.encoding.as_ref().map_or(self.len(), Encoding::width)
    }

    /// The number of outputs that rebuild a row.
    pub(crate) fn rebuilt(&self) -> usize {
        self.encoding.as_ref().map_or(self.len(), Encoding::rebuilt)
    }

    /// Whether every column is numbers in which only NaN is a gap.
    pub(crate) fn is_plain(&self) -> bool {
        self.special.is_empty()
    }

    pub(crate) fn affine(&self) -> &Affine<f64> {
        &self.double
    }

    /// Fills `out` with the picked rows of `x`, scaled, from `first_column` on. A missing code, and a
    /// cell that is not finite, become NaN.
    pub(crate) fn gather(
        &self,
        mut out: ViewMut<'_>,
        x: Table<'_>,
        rows: Pick<'_>,
        first_column: usize,
    ) {
        match (x, &self.single) {
            (Table::F32(x), Some(single)) => single.gather(out.view_mut(), x, rows, first_column),
            _ => with_view!(x, x => self.double.gather(out.view_mut(), x, rows, first_column)),
        }
        if !self.knees.is_empty() {
            tails::compress(out.view_mut(), &self.knees[first_column..]);
        }
        let own = first_column..first_column + out.columns();
        for &j in self
            .special
            .iter()
            .filter(|&&j| own.contains(&j) && !self.columns[j].missing_codes().is_empty())
        {
            for place in 0..out.rows() {
                if self.columns[j].is_gap(x.get(rows.row(place), j)) {
                    out.row_mut(place)[j - first_column] = f32::NAN;
                }
            }
        }
    }

    /// Some `rows` of `x`, scaled, with NaN for a gap.
    pub(crate) fn scaled(&self, x: Table<'_>, rows: &[u32]) -> Array2<f32> {
        let mut cells = Buffer::empty();
        self.gather(cells.dense(rows.len(), self.len()), x, Pick::Listed(rows), 0);
        cells.dense(rows.len(), self.len()).array().to_owned()
    }

    /// Fills `out` with all of `x`, scaled. NaN remains only in missing cells, if those are allowed.
    pub(crate) fn scale(
        &self,
        mut out: ViewMut<'_>,
        x: Table<'_>,
        what: &'static str,
    ) -> Result<()> {
        self.gather(out.view_mut(), x, Pick::All, 0);
        self.check_levels(x, what, true)?;
        if sums::all_finite(out.view()) {
            return Ok(());
        }
        if self.allow_missing && self.is_plain() {
            let missing =
                with_view!(x, x => x.fold(0, |count, cell| count + usize::from(cell.is_nan())));
            let count = |row| out.row(row).iter().filter(|cell| !cell.is_finite()).count();
            if missing == (0..out.rows()).map(count).sum::<usize>() {
                return Ok(());
            }
        }
        let is_bad = |row, j: usize, cell| {
            !(out.row(row)[j].is_finite() || self.allow_missing && self.columns[j].is_gap(cell))
        };
        x.refuse(what, is_bad).map_err(|error| self.columns.name_in(error))
    }

    /// Refuses a category's cell that is neither a gap nor a level's index, nor if `unlisted` levels
    /// are allowed, the index after the last.
    pub(super) fn check_levels(
        &self,
        x: Table<'_>,
        what: &'static str,
        unlisted: bool,
    ) -> Result<()> {
        for &column in self.special.iter().filter(|&&j| self.columns[j].is_category()) {
            let levels = self.columns[column].levels().len();
            let is_level = |cell: f64| {
                f64::from(cell as u32) == cell && (cell as usize) < levels + usize::from(unlisted)
            };
            let is_bad = |cell: f64| !is_level(cell) && !self.columns[column].is_gap(cell);
            if let Some(row) =
                with_view!(x, x => x.column(column).iter().position(|cell| is_bad(cell.widen())))
            {
                let value = x.get(row, column);
                return Err(self.columns.name_in(Error::NotALevel {
                    what,
                    value,
                    row,
                    column,
                    levels,
                }));
            }
        }
        Ok(())
    }

    /// Refuses the first cell of `x` that cannot be scaled.
    pub(crate) fn check(&self, x: Table<'_>, what: &'static str) -> Result<()> {
        let mut row = Buffer::empty();
        (0..x.rows()).try_for_each(|i| {
            self.scale(row.dense(1, x.columns()), x.select_rows(i..i + 1), what)
                .map_err(|error| error.after_rows(i))
        })
    }
}
