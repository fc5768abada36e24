//! From a classifier's scores to classes, probabilities and errors.
//!
//! A single score is the second class's, against 0 for the first. Everything is computed in
//! `scratch`, with a row for each class, so that vectors lie across the samples.

use fearless_simd::prelude::*;

use super::simd::{Vector, lanes, load, numbers, splat, store, vectorized};
use super::{Buffer, View, ViewMut, math, transpose};

#[inline]
fn by_class<'a>(scores: View<'_>, scratch: &'a mut Buffer) -> ViewMut<'a> {
    let classes = scores.columns().max(2);
    let mut turned = scratch.dense(classes, scores.rows());
    if scores.columns() == 1 {
        turned.padded_row_mut(0).fill(0.0);
    }
    transpose(turned.rows_mut(classes - scores.columns()..classes), scores);
    turned
}

/// Writes each row's class with the highest score; the first, in a tie.
pub(crate) fn best(classes: &mut [usize], scores: View<'_>, scratch: &mut Buffer) {
    let scores = by_class(scores, scratch).into_view();
    vectorized!(scores.stride(), simd => for (index, classes) in classes.chunks_mut(lanes(simd)).enumerate() {
        let (mut highest, mut best) = (splat(simd, f32::NEG_INFINITY), splat(simd, 0.0));
        for (class, score) in scores.down(simd, index * lanes(simd)).enumerate() {
            // The class's number travels as the bits of a float.
            let (is_higher, class) = (score.simd_gt(highest), splat(simd, f32::from_bits(class as u32)));
            (highest, best) = (is_higher.select(score, highest), is_higher.select(class, best));
        }
        classes.iter_mut().zip(best.to_bits().as_slice()).for_each(|(class, &best)| *class = best as usize);
    });
}

#[inline(always)]
fn highest<S: Simd>(simd: S, scores: View<'_>, at: usize) -> Vector<S> {
    let mut highest = splat(simd, f32::NEG_INFINITY);
    for score in scores.down(simd, at) {
        highest = highest.max(score);
    }
    highest
}

/// Replaces each score of the samples from `at` on by `exp(score − highest)`, and returns the sum.
#[inline(always)]
fn exponentiate<S: Simd>(
    simd: S,
    scores: &mut ViewMut<'_>,
    at: usize,
    highest: Vector<S>,
) -> Vector<S> {
    let mut total = splat(simd, 0.0);
    for cells in scores.down_mut(simd, at) {
        let power = math::exp(simd, load(simd, cells) - highest);
        store(simd, power, cells);
        total += power;
    }
    total
}

/// Writes the class probabilities: the softmax of `scores`.
pub(crate) fn softmax(probabilities: ViewMut<'_>, scores: View<'_>, scratch: &mut Buffer) {
    let mut cells = by_class(scores, scratch);
    vectorized!(cells.stride(), simd => for at in (0..cells.columns()).step_by(lanes(simd)) {
        let highest = highest(simd, cells.view(), at);
        let total = exponentiate(simd, &mut cells, at, highest);
        for cells in cells.down_mut(simd, at) {
            store(simd, load(simd, cells) / total, cells);
        }
    });
    transpose(probabilities, cells.view());
}

/// Writes `scale ×` the derivative of the cross-entropy, and adds each row's to `sum`.
///
/// A row of `targets` is a distribution over the classes, times the row's weight.
pub(crate) fn cross_entropy(
    deltas: ViewMut<'_>,
    scores: View<'_>,
    targets: View<'_>,
    scale: f32,
    [first, second]: &mut [Buffer; 2],
    sum: &mut f64,
) {
    let (mut cells, targets) = (by_class(scores, first), by_class(targets, second).into_view());
    vectorized!(cells.stride(), simd => for at in (0..cells.columns()).step_by(lanes(simd)) {
        // The loss comes from the scores, since a probability may round to nothing.
        let (highest, zero) = (highest(simd, cells.view(), at), splat(simd, 0.0));
        let (mut weight, mut loss) = (zero, zero);
        for (score, target) in cells.view().down(simd, at).zip(targets.down(simd, at)) {
            (weight, loss) = (weight + target, target.mul_add(highest - score, loss));
        }
        let total = exponentiate(simd, &mut cells, at, highest);
        let is_real = numbers(simd).simd_lt((cells.columns() - at) as u32);
        *sum += f64::from(is_real.select(weight.mul_add(math::ln(simd, total), loss), zero).reduce_sum());

        let share = weight / total;
        for (cells, target) in cells.down_mut(simd, at).zip(targets.down(simd, at)) {
            store(simd, load(simd, cells).mul_sub(share, target) * scale, cells);
        }
    });
    let classes = cells.rows() - deltas.columns()..cells.rows();
    transpose(deltas, cells.view().select_rows(classes));
}
