//! A fitted scaling: the way from the caller's units to a network's, and back.

use super::{Cells, Table, with_view};
use crate::kernels::affine::{Affine, Pick};
use crate::kernels::restore::Units;
use crate::kernels::{Buffer, View, ViewMut, sums};
use crate::{Result, Scaling};

/// The columns that fitting found worth a mention.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Findings {
    pub constant: Vec<usize>,
    pub clipped: Vec<usize>,
    pub missing: Vec<usize>,
}

/// A model's fitted scaling: each column becomes `(clip(x, low, high) − centre) / spread`.
#[derive(Clone, Debug, PartialEq)]
pub struct Scaler {
    pub(crate) rule: Scaling,
    /// Whether NaN marks a missing cell, instead of being an error.
    pub(crate) allow_missing: bool,
    pub(crate) findings: Findings,
    double: Affine<f64>,
    /// The same in `f32`, which is faster, if rounding to it does no harm.
    single: Option<Affine<f32>>,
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

    pub(crate) fn with_spreads(&self, spreads: Vec<f64>) -> Self {
        self.edited(|rule| rule.spread = spreads)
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
    fn edited(&self, edit: impl FnOnce(&mut Affine<f64>)) -> Self {
        let mut rule = self.double.clone();
        edit(&mut rule);
        let Self { double, single, .. } = Self::new(rule.low, rule.high, rule.centre, rule.spread);
        Self { double, single, ..self.clone() }
    }

    pub(crate) fn columns(&self) -> usize {
        self.double.centre.len()
    }

    pub(crate) fn affine(&self) -> &Affine<f64> {
        &self.double
    }

    /// Fills `out` with the picked rows of `x`, scaled, from `first_column` on. A cell that is not
    /// finite becomes NaN.
    pub(crate) fn gather(
        &self,
        out: ViewMut<'_>,
        x: Table<'_>,
        rows: Pick<'_>,
        first_column: usize,
    ) {
        match (x, &self.single) {
            (Table::F32(x), Some(single)) => single.gather(out, x, rows, first_column),
            _ => with_view!(x, x => self.double.gather(out, x, rows, first_column)),
        }
    }

    /// Fills `out` with all of `x`, scaled. NaN remains only in missing cells, if those are allowed.
    pub(crate) fn scale(
        &self,
        mut out: ViewMut<'_>,
        x: Table<'_>,
        what: &'static str,
    ) -> Result<()> {
        self.gather(out.view_mut(), x, Pick::All, 0);
        if sums::all_finite(out.view()) {
            return Ok(());
        }
        if self.allow_missing {
            let missing =
                with_view!(x, x => x.fold(0, |count, cell| count + usize::from(cell.is_nan())));
            let count = |row| out.row(row).iter().filter(|cell| !cell.is_finite()).count();
            if missing == (0..out.rows()).map(count).sum::<usize>() {
                return Ok(());
            }
        }
        x.refuse(what, |row, column, cell| {
            !(out.row(row)[column].is_finite() || self.allow_missing && cell.is_nan())
        })
    }

    /// Refuses the first cell of `x` that cannot be scaled.
    pub(crate) fn check(&self, x: Table<'_>, what: &'static str) -> Result<()> {
        let mut row = Buffer::empty();
        (0..x.rows()).try_for_each(|i| {
            self.scale(row.dense(1, x.columns()), x.select_rows(i..i + 1), what)
                .map_err(|error| error.after_rows(i))
        })
    }

    /// Writes `scaled` in the caller's units.
    pub(crate) fn restore(&self, out: Cells<'_>, scaled: View<'_>) {
        match (out, &self.single) {
            (Cells::F32(out), Some(single)) => single.restore(out, scaled),
            (Cells::F32(out), None) => self.double.restore(out, scaled),
            (Cells::F64(out), _) => self.double.restore(out, scaled),
        }
    }

    /// Writes how far `scaled`, once restored, is from the caller's rows: by cell, or by row if `out`
    /// is one column.
    pub(crate) fn squared_errors(
        &self,
        out: Cells<'_>,
        scaled: View<'_>,
        x: Table<'_>,
        units: Units,
    ) {
        match (out, x, &self.single) {
            (Cells::F32(out), Table::F32(x), Some(single)) => {
                single.squared_errors(out, scaled, x, units)
            }
            (Cells::F32(out), Table::F32(x), None) => {
                self.double.squared_errors(out, scaled, x, units)
            }
            (Cells::F64(out), Table::F64(x), _) => {
                self.double.squared_errors(out, scaled, x, units)
            }
            _ => unreachable!("results have the data's number type"),
        }
    }
}
