//! Covariance matrices of a few hundred columns, and their inverses.

use ndarray::{Array2, ArrayView2, Axis, s};

use super::blocks::{blocks, fill_partials};
use crate::kernels::gemm::{Sums, gemm, lower_square};

/// `a · b`.
pub(crate) fn product(a: ArrayView2<'_, f64>, b: ArrayView2<'_, f64>) -> Array2<f64> {
    let mut result = Array2::zeros((a.nrows(), b.ncols()));
    gemm(result.view_mut(), (a.view(), b.view()), Sums::Replace);
    result
}

/// `rᵀ·r / n`, in `f64` because a tight relation is a small difference of its entries.
pub(crate) fn covariance(r: ArrayView2<'_, f32>, threads: usize) -> Array2<f64> {
    const ROWS: usize = 128;

    let (rows, side) = r.dim();
    let mut sums = [const { None }; 4];
    let filled = fill_partials(&mut sums, rows, 32 * ROWS, threads, |sum, rows, _| {
        let (sum, mut room) =
            (sum.get_or_insert_with(|| Array2::zeros((side, side))), Array2::zeros((ROWS, side)));
        for rows in blocks(rows, ROWS) {
            let mut block = room.slice_mut(s![..rows.len(), ..]);
            block.zip_mut_with(&r.slice(s![rows, ..]), |wide: &mut f64, &cell| *wide = cell.into());
            lower_square(sum.view_mut(), block.view(), Sums::Add, 1);
        }
        Ok(())
    });
    filled.expect("no block fails");
    let mut lower = Array2::zeros((side, side));
    sums.iter().flatten().for_each(|sum| lower.scaled_add(1.0 / rows as f64, sum));
    Array2::from_shape_fn((side, side), |(i, j)| lower[[i.max(j), i.min(j)]])
}

/// `L⁻¹` for the Cholesky factor `L` of a positive definite `matrix`, whose inverse is then `L⁻ᵀ·L⁻¹`.
/// It works by halves, so that nearly all of the work is in matrix products.
pub(crate) fn inverse_root(matrix: ArrayView2<'_, f64>) -> Array2<f64> {
    let half = matrix.nrows() / 2;
    if half == 0 {
        return matrix.mapv(|cell| cell.max(1e-300).sqrt().recip());
    }
    let (upper, lower) = matrix.split_at(Axis(0), half);
    let first = inverse_root(upper.slice(s![.., ..half]));
    let corner = product(lower.slice(s![.., ..half]), first.t());
    let second =
        inverse_root((&lower.slice(s![.., half..]) - product(corner.view(), corner.t())).view());

    let mut root = Array2::zeros(matrix.dim());
    let between = product(second.view(), corner.view());
    gemm(root.slice_mut(s![half.., ..half]), (between.view(), first.view()), Sums::Subtract);
    root.slice_mut(s![..half, ..half]).assign(&first);
    root.slice_mut(s![half.., half..]).assign(&second);
    root
}
