//! Errors, and their derivatives with respect to the output layer's sums.

use fearless_simd::prelude::*;

use super::simd::{lanes, load, map, splat, store, vectorized};
use super::{View, ViewMut, math};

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
    vectorized!(stride, simd => for column in (0..width).step_by(lanes(simd)) {
        let (zero, mut squares) = (splat(simd, 0.0), splat(simd, 0.0));
        let (outputs, targets) = (&mut outputs.flat_mut()[column..], &targets.flat()[column..]);
        for at in (0..outputs.len()).step_by(stride) {
            let target = load(simd, &targets[at..]);
            let residual = target.is_nan().select(zero, load(simd, &outputs[at..]) - target);
            squares += residual * residual;
            store(simd, residual * scale, &mut outputs[at..]);
        }
        let totals = totals[column..][..lanes(simd)].iter_mut();
        totals.zip(squares.as_slice()).for_each(|(total, &square)| *total += f64::from(square));
    });
}

/// A row's score for `class`. A single output is the second class's score, against 0 for the first.
#[inline(always)]
fn score(scores: &[f32], class: usize) -> f32 {
    match scores {
        [second] if class == 1 => *second,
        [_] => 0.0,
        _ => scores[class],
    }
}

#[inline(always)]
fn highest(scores: &[f32]) -> f32 {
    let first = score(scores, 0);
    scores.iter().fold(first, |best, &score| if score > best { score } else { best })
}

/// The class with the highest score; the first, in a tie.
#[inline]
pub(crate) fn best_class(scores: &[f32]) -> usize {
    let best = highest(scores);
    (0..scores.len().max(2)).position(|class| score(scores, class) == best).unwrap_or(0)
}

/// Writes whole rows of class probabilities: the softmax of `scores`.
pub(crate) fn softmax(mut probabilities: ViewMut<'_>, scores: View<'_>) {
    vectorized!(probabilities.stride(), simd => {
        for row in 0..scores.rows() {
            let (scores, best) = (scores.row(row), highest(scores.row(row)));
            for (class, cell) in probabilities.row_mut(row).iter_mut().enumerate() {
                *cell = score(scores, class) - best;
            }
        }
        map(simd, probabilities.flat_mut(), #[inline(always)] |x| math::exp(simd, x));
        for row in 0..scores.rows() {
            let row = probabilities.row_mut(row);
            let total: f32 = row.iter().sum();
            row.iter_mut().for_each(|cell| *cell /= total);
        }
    });
}

/// Writes `scale ×` the derivative of the cross-entropy, and returns its sum over the rows.
///
/// A row of `targets` is a distribution over the classes, times the row's weight.
pub(crate) fn cross_entropy(
    mut deltas: ViewMut<'_>,
    scores: View<'_>,
    probabilities: View<'_>,
    targets: View<'_>,
    scale: f32,
) -> f64 {
    let mut total = 0.0;
    for row in 0..scores.rows() {
        let (scores, probabilities) = (scores.row(row), probabilities.row(row));
        let (targets, weight) = (targets.row(row), targets.row(row).iter().sum::<f32>());
        // Through the scores, since a probability may have rounded to nothing.
        let log_total = highest(scores) - highest(probabilities).ln();
        let losses = targets.iter().enumerate().map(|(c, t)| t * (log_total - score(scores, c)));
        total += f64::from(losses.sum::<f32>());

        let pairs = probabilities.iter().zip(targets).skip(targets.len() - scores.len());
        for (delta, (probability, target)) in deltas.row_mut(row).iter_mut().zip(pairs) {
            *delta = scale * (weight * probability - target);
        }
    }
    total
}
