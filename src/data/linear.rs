//! Inverting small positive definite matrices.

use ndarray::{Array2, ArrayView2, Axis, s};

/// `L⁻¹` for the Cholesky factor `L` of a positive definite `matrix`, whose inverse is then `L⁻ᵀ·L⁻¹`.
/// It works by halves, so that nearly all of the work is in matrix products.
pub(crate) fn inverse_root(matrix: ArrayView2<'_, f64>) -> Array2<f64> {
    let half = matrix.nrows() / 2;
    if half == 0 {
        return matrix.mapv(|cell| cell.max(1e-300).sqrt().recip());
    }
    let (upper, lower) = matrix.split_at(Axis(0), half);
    let first = inverse_root(upper.slice(s![.., ..half]));
    let corner = lower.slice(s![.., ..half]).dot(&first.t());
    let second = inverse_root((&lower.slice(s![.., half..]) - corner.dot(&corner.t())).view());

    let mut root = Array2::zeros(matrix.dim());
    root.slice_mut(s![half.., ..half]).assign(&-second.dot(&corner).dot(&first));
    root.slice_mut(s![..half, ..half]).assign(&first);
    root.slice_mut(s![half.., half..]).assign(&second);
    root
}
