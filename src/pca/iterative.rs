//! The solver for data that is large both ways. It forms no square matrix: each step reads the
//! data to multiply a few vectors by XᵀX.

use faer::{Mat, MatMut, MatRef};

use super::Keep;
use super::algebra::{Real, add, for_bands, narrowed, product};
use super::batches::read_again;
use super::eigen::Eigen;
use super::frame::Frame;
use super::lanczos::Lanczos;
use crate::data::blocks::{BLOCK, blocks};
use crate::data::{Rows, Table};
use crate::{Error, Result};

/// A tile of this size stays in a core's cache between being shifted and being multiplied.
const TILE_ROWS: usize = 128;
const TILE_COLUMNS: usize = BLOCK;

/// The vectors multiplied in a step. Spare ones speed up convergence where eigenvalues are close.
pub fn block_width(components: usize) -> usize {
    (components + 6).next_multiple_of(16)
}

/// Solves with products in `P`. A share of variance is met by doubling the components.
pub fn solve<P: Real>(data: &mut Rows<'_>, frame: &Frame, keep: Keep) -> Result<Eigen> {
    let most = frame.statistics.rows.min(frame.scale.len());
    let mut count = match keep {
        Keep::Count(count) => count,
        Keep::Share(_) => most.min(24),
    };
    loop {
        let mut eigen = leading::<P>(data, frame, count)?;
        if count == most || keep.among(&eigen.values, frame.total).is_some() {
            eigen.truncate(keep, frame.total);
            return Ok(eigen);
        }
        count = most.min(2 * count);
    }
}

fn leading<P: Real>(data: &mut Rows<'_>, frame: &Frame, count: usize) -> Result<Eigen> {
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
        threads: frame.threads,
    };
    let found = lanczos.solve(columns, &mut |vectors| {
        let mut image = Mat::zeros(columns, vectors.ncols());
        let vectors = narrowed::<P>(vectors);
        read_again(data, &frame.statistics, &mut |batch| {
            let codes = narrowed::<P>(table_product(batch, frame, vectors.as_ref()).as_ref());
            add_transposed_product(image.as_mut(), batch, frame, codes.as_ref());
            Ok(codes.is_all_finite() && image.is_all_finite())
        })?;
        Ok(image)
    })?;
    let mut eigen = found.ok_or(Error::NoConvergence { components: count, dimensions: columns })?;
    let noise = 4.0 * P::ROUNDING * eigen.values[0];
    eigen.zero_noise(|_| noise);
    Ok(eigen)
}

/// `X · vectors`, for the shifted table X.
fn table_product<P: Real>(table: Table<'_>, frame: &Frame, vectors: MatRef<'_, P>) -> Mat<f64> {
    let mut result = Mat::zeros(table.rows(), vectors.ncols());
    let transposed = vectors.transpose().to_owned();
    for_bands(result.as_mut(), TILE_ROWS, frame.threads, |rows, mut sum| {
        for columns in blocks(0..table.columns(), TILE_COLUMNS) {
            let tile: Mat<P> = frame.shift.tile(table, rows.clone(), columns.clone());
            let term = product(transposed.get(.., columns), tile.as_ref(), 1);
            add(sum.as_mut(), term.transpose());
        }
    });
    result
}

/// `sum += Xᵀ · weights`, for the shifted table X.
pub fn add_transposed_product<P: Real>(
    sum: MatMut<'_, f64>,
    table: Table<'_>,
    frame: &Frame,
    weights: MatRef<'_, P>,
) {
    for_bands(sum, TILE_COLUMNS, frame.threads, |columns, mut sum| {
        for rows in blocks(0..table.rows(), TILE_ROWS) {
            let tile: Mat<P> = frame.shift.tile(table, rows.clone(), columns.clone());
            add(sum.as_mut(), product(tile.as_ref(), weights.get(rows, ..), 1).as_ref());
        }
    });
}
