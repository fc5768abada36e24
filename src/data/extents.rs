//! Where each column lies and how far it reaches, estimated in ways that wild cells cannot spoil.

use std::ops::ControlFlow;

use super::rows::SAMPLE_ROWS;
use super::{Columns, Rows, with_view};
use crate::Result;
use crate::kernels::Number;

/// With fewer cells than this, a sample says too little about them.
const ENOUGH_CELLS: usize = 20;
/// A billion times this is still finite.
const LONGEST_REACH: f64 = 1e299;

/// A column's median, and how far the bulk of its cells reach from that: 0 if it is constant.
pub(super) struct Extent {
    pub median: f64,
    pub reach: f64,
    /// A value that is repeated far from all others. It counts for neither of the two.
    pub code: Option<f64>,
}

pub(super) fn extents(rows: &mut Rows<'_>, columns: &Columns) -> Result<Vec<Extent>> {
    let (mut extents, mut sparse, mut cells) = (Vec::new(), Vec::new(), Vec::new());
    let is_value = |column: usize, cell: f64| cell.is_finite() && !columns[column].is_gap(cell);
    rows.with_sample(columns.len(), |sample, picked, total| {
        for column in 0..columns.len() {
            cells.clear();
            cells.extend(
                picked
                    .iter()
                    .map(|&row| sample.get(row as usize, column))
                    .filter(|&cell| is_value(column, cell)),
            );
            let code = take_code(&mut cells);
            let median = quantile(&mut cells, 0.5);
            extents.push(Extent {
                median: median.unwrap_or(0.0),
                reach: reach(&mut cells, median),
                code,
            });
            if cells.len() < ENOUGH_CELLS
                && picked.len() < total
                && code.is_none()
                && !columns[column].is_category()
            {
                sparse.push((column, median, Vec::new()));
            }
        }
    })?;
    if !sparse.is_empty() {
        rows.read(columns.len(), &mut |chunk| {
            with_view!(chunk, chunk => for row in chunk.rows() {
                for (column, median, cells) in &mut sparse {
                    let cell = row[*column].widen();
                    if Some(cell) != *median && is_value(*column, cell) && cells.len() < SAMPLE_ROWS {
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
            Extent { median: median.unwrap_or(0.0), reach: reach(&mut cells, median), code: None };
    }
    Ok(extents)
}

/// Removes and returns the lowest or the highest value, if it is repeated, and is further from the
/// others than twice their whole range.
fn take_code(cells: &mut Vec<f64>) -> Option<f64> {
    let ends = |skipped: f64| {
        let others = cells.iter().filter(|&&cell| cell != skipped);
        others.fold((f64::MAX, f64::MIN, 0), |(low, high, count), &cell| {
            (if cell < low { cell } else { low }, if cell > high { cell } else { high }, count + 1)
        })
    };
    let (lowest, highest, _) = ends(f64::NAN);
    let code = [lowest, highest].into_iter().find(|&code| {
        let (low, high, count) = ends(code);
        let is_far = low < high && (low - code).max(code - high) > 2.0 * (high - low);
        is_far && count >= ENOUGH_CELLS && cells.len() - count >= 3
    })?;
    cells.retain(|&cell| cell != code);
    Some(code)
}

/// Turns `cells` into their non-zero distances from `median`, and returns the 95th percentile of those,
/// or ten times their median if that is less. A long tail then does not flatten the rest.
fn reach(cells: &mut Vec<f64>, median: Option<f64>) -> f64 {
    cells.iter_mut().for_each(|cell| *cell = (*cell - median.unwrap_or(0.0)).abs());
    cells.retain(|&distance| distance > 0.0);
    let reach =
        quantile(cells, 0.95).zip(quantile(cells, 0.5)).map(|(far, usual)| far.min(10.0 * usual));
    reach.map_or(0.0, |reach| reach.clamp(1e-300, LONGEST_REACH))
}

/// Rounds down to a cell, so that even in a short column the wildest one is passed over.
fn quantile(cells: &mut [f64], share: f64) -> Option<f64> {
    let index = (cells.len().checked_sub(1)? as f64 * share) as usize;
    Some(*cells.select_nth_unstable_by(index, f64::total_cmp).1)
}

/// Lengthens the reaches until each column has fewer than `rank` cells beyond `reaches` of them.
pub(super) fn stretch(
    extents: &mut [Extent],
    (rows, columns): (&mut Rows<'_>, &Columns),
    reaches: f64,
    rank: usize,
) -> Result<()> {
    // Each column's largest distances, falling.
    let mut farthest = vec![vec![0.0; rank]; extents.len()];
    rows.read(extents.len(), &mut |chunk| {
        with_view!(chunk, chunk => for row in chunk.rows() {
            for (((cell, extent), farthest), column) in row.iter().zip(&*extents).zip(&mut farthest).zip(columns.iter()) {
                let distance = (cell.widen() / reaches - extent.median / reaches).abs();
                if distance > farthest[rank - 1] && !column.is_gap(cell.widen()) {
                    farthest.pop();
                    farthest.insert(farthest.partition_point(|&other| other > distance), distance);
                }
            }
        });
        Ok(ControlFlow::Continue(()))
    })?;
    for (extent, farthest) in extents.iter_mut().zip(farthest) {
        extent.reach = extent.reach.max(farthest[rank - 1].min(LONGEST_REACH));
    }
    Ok(())
}
