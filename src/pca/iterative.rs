//! The solver for data that is large both ways. It forms no square matrix: each step reads the
//! data to multiply a few vectors by XᵀX.

use std::ops::Range;

use faer::{Mat, MatMut, MatRef};
use rayon::prelude::*;

use super::Keep;
use super::algebra::{Real, add, narrowed, product};
use super::batches::Source;
use super::eigen::Eigen;
use super::frame::{Frame, Shift};
use super::lanczos::Lanczos;
use crate::data::blocks::{BLOCK, blocks};
use crate::data::{Table, with_view};
use crate::{Error, Result};

/// A tile of this size stays in a core's cache between being shifted and being multiplied.
const TILE_ROWS: usize = 128;
const TILE_COLUMNS: usize = BLOCK;

/// The vectors multiplied in a step. Spare ones speed up convergence where eigenvalues are close.
pub fn block_width(components: usize) -> usize {
    (components + 6).next_multiple_of(16)
}

/// Solves with products in `P`. A share of variance is met by doubling the components.
pub fn solve<P: Real>(source: &mut Source<'_>, frame: &Frame, keep: Keep) -> Result<Eigen> {
    let most = frame.statistics.rows.min(frame.scale.len());
    let mut count = match keep {
        Keep::Count(count) => count,
        Keep::Share(_) => most.min(24),
    };
    loop {
        let mut eigen = leading::<P>(source, frame, count)?;
        if count == most || keep.among(&eigen.values, frame.total).is_some() {
            eigen.truncate(keep, frame.total);
            return Ok(eigen);
        }
        count = most.min(2 * count);
    }
}

fn leading<P: Real>(source: &mut Source<'_>, frame: &Frame, count: usize) -> Result<Eigen> {
    let columns = frame.scale.len();
    let block = block_width(count);
    let lanczos = Lanczos {
        count,
        block,
        capacity: 8 * block,
        steps: 1000,
        cheap_steps: false,
        // An eigenvalue's error goes as the square of its residual.
        tolerance: if P::ROUNDING > f64::EPSILON { 1e-4 } else { 1e-10 },
        rounding: P::ROUNDING,
    };
    let found = lanczos.solve(columns, &mut |vectors| {
        let mut image = Mat::zeros(columns, vectors.ncols());
        let vectors = narrowed::<P>(vectors);
        source.read(&mut |batch| {
            let codes =
                narrowed::<P>(table_product(batch, &frame.shift, vectors.as_ref()).as_ref());
            add_transposed_product(image.as_mut(), batch, &frame.shift, codes.as_ref());
            Ok(())
        })?;
        Ok(image)
    })?;
    let mut eigen = found.ok_or(Error::NoConvergence { components: count, dimensions: columns })?;
    let noise = 4.0 * P::ROUNDING * eigen.values[0];
    eigen.zero_noise(|_| noise);
    Ok(eigen)
}

/// `X · vectors`, for the shifted table X.
fn table_product<P: Real>(table: Table<'_>, shift: &Shift, vectors: MatRef<'_, P>) -> Mat<f64> {
    let mut result = Mat::zeros(table.rows(), vectors.ncols());
    let transposed = vectors.transpose().to_owned();
    bands(result.as_mut(), TILE_ROWS).for_each(|(rows, mut sum)| {
        for columns in blocks(0..table.columns(), TILE_COLUMNS) {
            let tile: Mat<P> = with_view!(table, x => shift.tile(x, rows.clone(), columns.clone()));
            let term = product(transposed.get(.., columns), tile.as_ref());
            add(sum.as_mut(), term.transpose());
        }
    });
    result
}

/// `sum += Xᵀ · weights`, for the shifted table X.
pub fn add_transposed_product<P: Real>(
    sum: MatMut<'_, f64>,
    table: Table<'_>,
    shift: &Shift,
    weights: MatRef<'_, P>,
) {
    bands(sum, TILE_COLUMNS).for_each(|(columns, mut sum)| {
        for rows in blocks(0..table.rows(), TILE_ROWS) {
            let tile: Mat<P> = with_view!(table, x => shift.tile(x, rows.clone(), columns.clone()));
            add(sum.as_mut(), product(tile.as_ref(), weights.get(rows, ..)).as_ref());
        }
    });
}

/// Cuts a matrix into bands of rows, a task each.
fn bands(
    mut matrix: MatMut<'_, f64>,
    height: usize,
) -> impl ParallelIterator<Item = (Range<usize>, MatMut<'_, f64>)> {
    let mut bands = Vec::new();
    for rows in blocks(0..matrix.nrows(), height) {
        let (band, rest) = matrix.split_at_row_mut(rows.len());
        bands.push((rows, band));
        matrix = rest;
    }
    bands.into_par_iter()
}
