//! The solver for data that is large both ways. It forms no square matrix: each step reads the
//! data to multiply a few vectors by XᵀX.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::Keep;
use super::algebra::{Workspaces, add, for_bands, transposed};
use super::batches::read_again;
use super::eigen::Eigen;
use super::frame::Frame;
use super::lanczos::Lanczos;
use crate::data::blocks::{BLOCK, blocks};
use crate::data::{Rows, Table};
use crate::kernels::gemm::{Real, Sums, gemm};
use crate::{Error, Result};

/// A tile of this size stays in a core's cache between being shifted and being multiplied.
const TILE_ROWS: usize = 96;
const TILE_COLUMNS: usize = 768;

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
    let workspaces = Workspaces::<P>::default();
    let found = lanczos.solve(columns, &mut |vectors| {
        let (mut image, vectors) = (Array2::zeros(vectors.dim()), transposed::<P>(vectors));
        read_again(data, &frame.statistics, &mut |batch| {
            let codes = codes(vectors.view(), (batch, frame), &workspaces);
            add_weighted_rows(image.view_mut(), codes.view(), (batch, frame), &workspaces);
            Ok(codes.sum().is_finite() && image.sum().is_finite())
        })?;
        Ok(image)
    })?;
    let mut eigen = found.ok_or(Error::NoConvergence { components: count, dimensions: columns })?;
    eigen.zero_noise(&|_, largest| 4.0 * P::ROUNDING * largest);
    Ok(eigen)
}

/// `X · vectors`, for the shifted table X.
fn codes<P: Real>(
    vectors: ArrayView2<'_, P>,
    (table, frame): (Table<'_>, &Frame),
    workspaces: &Workspaces<P>,
) -> Array2<P> {
    let mut codes = Array2::zeros((table.rows(), vectors.ncols()));
    for_bands(codes.view_mut(), (Axis(0), TILE_ROWS), frame.threads, |rows, mut out| {
        let mut sum = Array2::zeros(out.dim());
        workspaces.with(|[tile, _]| {
            for columns in blocks(0..table.columns(), TILE_COLUMNS) {
                let tile = frame.shift.tile(table, rows.clone(), columns.clone(), tile);
                gemm(out.view_mut(), (tile, vectors.slice(s![columns, ..])), Sums::Replace);
                add(sum.view_mut(), out.view());
            }
            out.zip_mut_with(&sum, |out, &sum| *out = P::narrow(sum));
        });
    });
    codes
}

/// `sum += weightsᵀ · X`, for the shifted table X.
pub fn add_weighted_rows<P: Real>(
    sum: ArrayViewMut2<'_, f64>,
    weights: ArrayView2<'_, P>,
    (table, frame): (Table<'_>, &Frame),
    workspaces: &Workspaces<P>,
) {
    for_bands(sum, (Axis(1), TILE_COLUMNS), frame.threads, |columns, mut sum| {
        workspaces.with(|[tile, term]| {
            let mut term = term.matrix(sum.dim());
            for block in blocks(0..table.rows(), BLOCK) {
                for rows in blocks(block.clone(), TILE_ROWS) {
                    let sums = if rows.start == block.start { Sums::Replace } else { Sums::Add };
                    let tile = frame.shift.tile(table, rows.clone(), columns.clone(), tile);
                    gemm(
                        term.view_mut(),
                        (weights.slice(s![rows, ..]).reversed_axes(), tile),
                        sums,
                    );
                }
                add(sum.view_mut(), term.view());
            }
        });
    });
}
