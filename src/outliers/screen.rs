//! Setting rows aside. They neither train nor calibrate, since either would blind the detector.

use ndarray::{Array1, Axis};

use super::cells::Cells;
use super::{floors, quantile};
use crate::Result;
use crate::backend::{Formula, Pipeline};
use crate::data::{Scaler, Table};
use crate::masked::{Row, Sample, Steps, thinned};
use crate::model::{Readout, Term};

/// Without a contamination, at most this share is set aside: those over `WILD` times as far out as the rest.
pub(super) const MOST_WILD: f64 = 0.02;
const WILD: f32 = 10.0;
/// With one, a row is spared within this many times the others' `q80 − q50` of their median.
const FENCE: f32 = 8.0;

/// Gaussians that are fitted, one after another.
pub(super) const FITS: usize = 2;

/// The numbers of the rows of `x` that count as normal. Without `steps`, only plain distances decide.
pub(super) fn normal_rows(
    x: Table<'_>,
    scaler: &Scaler,
    contamination: f64,
    (threads, steps): (usize, Option<&Steps<'_>>),
) -> Result<Vec<usize>> {
    let share = contamination.max(MOST_WILD);
    let distances =
        distances_from_the_bulk(x, scaler, (1.0 - 2.0 * share).max(0.5), (threads, steps))?;
    let point = |share: f64| quantile(distances.view(), share);
    let mut limit = WILD * point(1.0 - MOST_WILD).max(1.0);
    if contamination > 0.0 {
        let [q50, q80, top] = [0.5, 0.8, 1.0].map(|part| point(part * (1.0 - contamination)));
        limit = limit.min(top.max(q50 + FENCE * (q80 - q50)));
    }
    Ok((0..x.rows()).filter(|&row| distances[row] <= limit).collect())
}

/// Twice, as in the minimum covariance determinant: fits a Gaussian to the `bulk` share of rows that are
/// nearest, and measures all rows against it, both plainly and cell by cell.
fn distances_from_the_bulk(
    x: Table<'_>,
    scaler: &Scaler,
    bulk: f64,
    (threads, steps): (usize, Option<&Steps<'_>>),
) -> Result<Array1<f32>> {
    let compute = |term: &Term| {
        let formula = Formula::new(term);
        Pipeline::scaling(scaler)
            .formula(&formula)
            .threads(threads)
            .table::<f32>(x, Readout::Outputs)
    };
    let norm = |surprises: Term| surprises.min(1e12).squared().sum().sqrt();
    let row = Row::new(scaler, !scaler.findings.missing.is_empty());
    let mut distances = compute(&norm(row.features.squared()))?.remove_axis(Axis(1));
    for _ in 0..if steps.is_some() { FITS } else { 0 } {
        let limit = quantile(distances.view(), bulk);
        let nearest = Vec::from_iter((0..x.rows()).filter(|&row| distances[row] <= limit));
        let sample = Sample::new(scaler, x, &thinned(&nearest, Sample::enough(scaler)))?;
        let sample = sample.on_threads(threads).watched(steps);
        let cells = Cells::fit(&sample, &(floors(&sample, 0.0) + 1e-3))?;
        let plain = row.where_known(&row.features - &cells.linear.mean).squared().sum();
        let by_cell =
            norm(row.where_known(cells.linear_residuals(&row)).squared() / &cells.variance);
        let both = compute(&Term::join([plain, by_cell]))?;
        let usual = both.select(Axis(0), &nearest).sum_axis(Axis(0)) / nearest.len() as f32 + 1e-6;
        distances = (both / usual).sum_axis(Axis(1));
    }
    Ok(distances)
}
