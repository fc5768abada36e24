//! The squared error, and its derivative with respect to the output layer's sums.

use fearless_simd::prelude::*;

use super::runs::{GROUP, groups};
use super::simd::{lanes, load, splat, store, vectorized};
use super::{View, ViewMut};

/// Turns `outputs` into `scale × (outputs − targets)`, and adds each column's squared differences to
/// the padded `totals`, both times any `weights`. A NaN target is missing, and counts for nothing.
pub(crate) fn residuals(
    mut outputs: ViewMut<'_>,
    targets: View<'_>,
    weights: Option<View<'_>>,
    scale: f32,
    totals: &mut [f64],
) {
    assert!(outputs.rows() == targets.rows() && outputs.stride() == targets.stride());
    vectorized!(outputs.stride(), simd => for rows in groups(outputs.rows(), GROUP) {
        let (mut outputs, targets) = (outputs.rows_mut(rows.clone()), targets.select_rows(rows.clone()));
        for column in (0..targets.padded_width()).step_by(lanes(simd)) {
            let zero = splat(simd, 0.0);
            let (mut squares, mut others) = (zero, zero);
            let mut weights = weights.map(|weights| weights.select_rows(rows.clone()).down(simd, column));
            for (cells, target) in outputs.down_mut(simd, column).zip(targets.down(simd, column)) {
                let residual = target.is_nan().select(zero, load(simd, cells) - target);
                let weighted = weights.as_mut().and_then(Iterator::next).map_or(residual, |weight| residual * weight);
                // Two chains hide the latency of addition.
                (squares, others) = (others, weighted.mul_add(residual, squares));
                store(simd, weighted * scale, cells);
            }
            let totals = totals[column..][..lanes(simd)].iter_mut();
            totals.zip((squares + others).as_slice()).for_each(|(total, &square)| *total += f64::from(square));
        }
    });
}
