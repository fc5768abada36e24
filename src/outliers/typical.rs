//! Choosing the rows to train on. A network would learn a cluster of outliers as normal.

use super::OutlierModel;
use crate::Result;
use crate::backend::Pipeline;
use crate::data::Table;
use crate::model::Readout;
use crate::training::Dataset;

/// Drops the rows that are far from the mean in many columns. `all` scales by z-scores.
pub(super) fn near_the_mean(all: &Dataset<'_>, x: Table<'_>, rows: &[usize]) -> Result<Vec<usize>> {
    let (pipeline, mut sizes) = (Pipeline::scaling(&all.scaler).threads(all.threads), Vec::new());
    for first in (0..x.rows()).step_by(4096) {
        let z = pipeline
            .table::<f32>(x.select_rows(first..x.rows().min(first + 4096)), Readout::Outputs)?;
        sizes.extend(z.mapv_into(f32::abs).rows().into_iter().map(|row| f64::from(row.sum())));
    }
    let size = |row: usize| sizes[row];
    Ok(at_most(rows, size, 2.25 * quantile(rows, size, 0.5)))
}

/// Drops the rows that `scout` rebuilds far worse than most. It is too small, and too briefly
/// trained, to have learned the outliers.
pub(super) fn well_rebuilt(
    scout: &OutlierModel,
    x: Table<'_>,
    rows: &[usize],
    threads: usize,
) -> Result<Vec<usize>> {
    let scores = scout.wide_scores(x, threads)?;
    let score = |row: usize| scores[row];
    // If most rows are alike, the median is about 0, and must not rule out all the others.
    let limit = (8.0 * quantile(rows, score, 0.5)).max(quantile(rows, score, 0.85));
    Ok(at_most(rows, score, limit))
}

fn quantile(rows: &[usize], value: impl Fn(usize) -> f64, share: f64) -> f64 {
    let mut values: Vec<f64> = rows.iter().map(|&row| value(row)).collect();
    *values.select_nth_unstable_by((rows.len() as f64 * share) as usize, f64::total_cmp).1
}

fn at_most(rows: &[usize], value: impl Fn(usize) -> f64, limit: f64) -> Vec<usize> {
    rows.iter().copied().filter(|&row| value(row) <= limit).collect()
}

/// `rows` in rising order, and one more for any column whose few values are all in other rows.
pub(super) fn covering_every_column(x: Table<'_>, rows: &[usize]) -> Vec<usize> {
    let mut rows = rows.to_vec();
    rows.sort_unstable();
    for column in 0..x.columns() {
        let has_value = |row: &usize| !x.get(*row, column).is_nan();
        if !rows.iter().any(has_value) {
            rows.extend((0..x.rows()).find(has_value));
        }
    }
    rows
}
