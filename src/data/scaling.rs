//! The rules for scaling columns, and how they are fitted.

use std::ops::ControlFlow;

use ndarray::{Array2, s};

use super::table::Sealed;
use super::{Findings, Rows, Scaler, Survey, Table, with_view};
use crate::kernels::noise::Key;
use crate::{Error, Result};

/// How a network scales its columns. The fitted scaling is part of the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scaling {
    /// A z-score that a wild cell or an almost blank column cannot spoil.
    ///
    /// Let `t` be the 95th percentile of a column's non-zero distances from its median. The column
    /// is clipped to the median ± 10`t`, centred, and divided by the larger of its standard
    /// deviation and `t`/3. One common factor then makes the mean variance 1.
    #[default]
    Robust,
    /// A plain z-score: each column gets mean 0 and variance 1.
    Standard,
    /// The data as it is: the textbook method.
    None,
}

/// Rows that medians and percentiles are estimated from.
const SAMPLE_ROWS: usize = 1024;
/// With fewer cells off the median than this, a sample says too little about a column's reach.
const ENOUGH_DISTANCES: usize = 20;
/// Where cells are clipped, in reaches from the median.
const CLIP: f64 = 10.0;

impl Scaling {
    /// Fits the rule to `rows`, checks every cell, and surveys the rows in the new units.
    pub(crate) fn fit(
        self,
        rows: &mut Rows<'_>,
        columns: usize,
        allow_missing: bool,
        what: &'static str,
        threads: usize,
    ) -> Result<(Scaler, Survey)> {
        let mut rough = match self {
            Self::None => Scaler::identity(columns),
            _ => self.rough_scaler(&extents(rows, columns)?),
        };
        rough.allow_missing = allow_missing;
        let survey = Survey::take(rows, &rough, what, threads)?;
        if let Some(&column) = survey.find(|column| column.present == 0.0).first() {
            return Err(Error::EmptyColumn { column });
        }
        let reaches_clip =
            |low: f64, high: f64| self == Self::Robust && high.max(-low) > 0.9999 * CLIP;
        let findings = Findings {
            constant: survey.find(|column| column.low == column.high),
            clipped: survey.find(|column| reaches_clip(column.low, column.high)),
            missing: survey.find(|column| column.present < 1.0),
        };
        let mut scaler =
            if self == Self::None { rough.clone() } else { self.refine(&rough, &survey) };
        (scaler.rule, scaler.allow_missing, scaler.findings) = (self, allow_missing, findings);
        let survey = survey.rescaled(&rough, &scaler);
        Ok((scaler, survey))
    }

    /// Measures from the median in reaches, which brings any finite data near 1.
    fn rough_scaler(self, extents: &[Extent]) -> Scaler {
        let clip = if self == Self::Robust { CLIP } else { f64::MAX };
        let each = |value: &dyn Fn(&Extent) -> f64| extents.iter().map(value).collect();
        Scaler::new(
            each(&|extent| (extent.median - clip * extent.reach).max(f64::MIN)),
            each(&|extent| (extent.median + clip * extent.reach).min(f64::MAX)),
            each(&|extent| extent.median),
            each(&|extent| extent.reach),
        )
    }

    /// Centres on the means and divides by the deviations that `survey` found.
    fn refine(self, rough: &Scaler, survey: &Survey) -> Scaler {
        let least: f64 = if self == Self::Robust { 1.0 / 3.0 } else { 0.0 };
        let varying = survey.columns.iter().map(|column| column.variance).filter(|&v| v > 0.0);
        let variances: Vec<f64> =
            varying.map(|variance| variance / variance.max(least * least)).collect();
        let common = match variances.len() {
            0 => 1.0,
            count => (variances.iter().sum::<f64>() / count as f64).sqrt(),
        };
        let mut rule = rough.affine().clone();
        for (i, column) in survey.columns.iter().enumerate() {
            rule.centre[i] += column.mean * rule.spread[i];
            let spread = rule.spread[i] * column.variance.sqrt().max(least) * common;
            // Too small a spread has no reciprocal, and its column is as good as constant.
            rule.spread[i] = if spread.is_normal() { spread } else { 0.0 };
        }
        Scaler::new(rule.low, rule.high, rule.centre, rule.spread)
    }
}

/// A column's median, and the 95th percentile of its non-zero distances from it: 0 if constant.
struct Extent {
    median: f64,
    reach: f64,
}

fn extents(rows: &mut Rows<'_>, columns: usize) -> Result<Vec<Extent>> {
    let (reservoir, sample, total): (Array2<f64>, Table<'_>, usize);
    if let Rows::Table(table) = *rows {
        crate::error::check_shape("columns", columns, table.columns())?;
        (sample, total) = (table, table.rows());
    } else {
        (reservoir, total) = draw_reservoir(rows, columns)?;
        sample = Table::F64(reservoir.view());
    }
    let picked = Key(0).spread(SAMPLE_ROWS, sample.rows());

    let (mut extents, mut sparse, mut cells) = (Vec::new(), Vec::new(), Vec::new());
    for column in 0..columns {
        cells.clear();
        cells.extend(
            picked.iter().map(|&row| sample.get(row, column)).filter(|cell| cell.is_finite()),
        );
        let median = quantile(&mut cells, 0.5);
        extents.push(Extent { median: median.unwrap_or(0.0), reach: reach(&mut cells, median) });
        if cells.len() < ENOUGH_DISTANCES && picked.len() < total {
            sparse.push((column, median, Vec::new()));
        }
    }
    if !sparse.is_empty() {
        rows.read(columns, &mut |chunk| {
            with_view!(chunk, chunk => for row in chunk.rows() {
                for (column, median, cells) in &mut sparse {
                    let cell = row[*column].widen();
                    if Some(cell) != *median && cell.is_finite() && cells.len() < SAMPLE_ROWS {
                        cells.push(cell);
                    }
                }
            });
            Ok(ControlFlow::Continue(()))
        })?;
    }
    for (column, median, mut cells) in sparse {
        let median = median.or_else(|| quantile(&mut cells, 0.5));
        extents[column] =
            Extent { median: median.unwrap_or(0.0), reach: reach(&mut cells, median) };
    }
    Ok(extents)
}

/// Turns `cells` into their non-zero distances from `median`, and returns the 95th percentile.
fn reach(cells: &mut Vec<f64>, median: Option<f64>) -> f64 {
    cells.iter_mut().for_each(|cell| *cell = (*cell - median.unwrap_or(0.0)).abs());
    cells.retain(|&distance| distance > 0.0);
    quantile(cells, 0.95).map_or(0.0, |reach| reach.clamp(1e-300, 1e306))
}

/// Rounds down to a cell, so that even in a short column the wildest one is passed over.
fn quantile(cells: &mut [f64], share: f64) -> Option<f64> {
    let index = (cells.len().checked_sub(1)? as f64 * share) as usize;
    Some(*cells.select_nth_unstable_by(index, f64::total_cmp).1)
}

/// A uniform sample of rows from one reading, and the number of rows read.
fn draw_reservoir(rows: &mut Rows<'_>, columns: usize) -> Result<(Array2<f64>, usize)> {
    let (mut reservoir, mut seen) = (Array2::zeros((SAMPLE_ROWS, columns)), 0);
    rows.read(columns, &mut |chunk| {
        for row in 0..chunk.rows() {
            let place =
                if seen < SAMPLE_ROWS { seen } else { Key(0).child(seen as u64).below(seen + 1) };
            if place < SAMPLE_ROWS {
                (0..columns).for_each(|column| reservoir[[place, column]] = chunk.get(row, column));
            }
            seen += 1;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok((reservoir.slice_move(s![..seen.min(SAMPLE_ROWS), ..]), seen))
}
