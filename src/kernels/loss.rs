//! The squared error, and its derivative with respect to the output layer's sums.

use fearless_simd::prelude::*;

use super::simd::{lanes, load, splat, store, vectorized};
use super::{View, ViewMut};

/// Turns `outputs` into `scale × (outputs − targets)`, and adds each column's squared differences to
/// the padded `totals`. A NaN target is missing, and counts for nothing.
pub(crate) fn residuals(
    mut outputs: ViewMut<'_>,
    targets: View<'_>,
    scale: f32,
    totals: &mut [f64],
) {
    assert!(outputs.rows() == targets.rows() && outputs.stride() == targets.stride());
    let (stride, width) = (outputs.stride(), outputs.lanes());
    let (outputs, targets) = (outputs.flat_mut(), targets.flat());
    // A few rows at a time, so that wide ones are read in the order that they lie in.
    let at_once = 32 * stride;
    vectorized!(stride, simd => for (outputs, targets) in outputs.chunks_mut(at_once).zip(targets.chunks(at_once)) {
        for column in (0..width).step_by(lanes(simd)) {
            let zero = splat(simd, 0.0);
            let (mut squares, mut others) = (zero, zero);
            for at in (column..outputs.len()).step_by(stride) {
                let target = load(simd, &targets[at..]);
                let residual = target.is_nan().select(zero, load(simd, &outputs[at..]) - target);
                // Two chains hide the latency of addition.
                (squares, others) = (others, residual.mul_add(residual, squares));
                store(simd, residual * scale, &mut outputs[at..]);
            }
            let totals = totals[column..][..lanes(simd)].iter_mut();
            totals.zip((squares + others).as_slice()).for_each(|(total, &square)| *total += f64::from(square));
        }
    });
}
