//! Where each column lies and how far it reaches, estimated in ways that wild cells cannot spoil.

use std::ops::ControlFlow;

use ndarray::{Array2, s};

use super::{Rows, Table, with_view};
use crate::Result;
use crate::error::check_shape;
use crate::kernels::Number;
use crate::random::Key;

/// Rows that medians and percentiles are estimated from.
const SAMPLE_ROWS: usize = 1024;
/// With fewer cells off the median than this, a sample says too little about a column's reach.
const ENOUGH_DISTANCES: usize = 20;
/// Ten times this is still finite.
const LONGEST_REACH: f64 = 1e306;

/// A column's median, and the 95th percentile of its non-zero distances from it: 0 if constant.
pub(super) struct Extent {
    pub median: f64,
    pub reach: f64,
}

pub(super) fn extents(rows: &mut Rows<'_>, columns: usize) -> Result<Vec<Extent>> {
    let (reservoir, sample, total): (Array2<f64>, Table<'_>, usize);
    if let Rows::Table(table) = *rows {
        check_shape("columns", columns, table.columns())?;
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
    quantile(cells, 0.95).map_or(0.0, |reach| reach.clamp(1e-300, LONGEST_REACH))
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

/// Lengthens the reaches until each column has fewer than `rank` cells beyond `reaches` of them.
pub(super) fn stretch(
    extents: &mut [Extent],
    rows: &mut Rows<'_>,
    reaches: f64,
    rank: usize,
) -> Result<()> {
    // Each column's largest distances, falling.
    let mut farthest = vec![vec![0.0; rank]; extents.len()];
    rows.read(extents.len(), &mut |chunk| {
        with_view!(chunk, chunk => for row in chunk.rows() {
            for ((cell, extent), farthest) in row.iter().zip(&*extents).zip(&mut farthest) {
                let distance = (cell.widen() / reaches - extent.median / reaches).abs();
                if distance > farthest[rank - 1] {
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
