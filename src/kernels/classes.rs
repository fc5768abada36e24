//! From a classifier's scores to classes, probabilities and errors.
//!
//! A single score is the second class's, against 0 for the first.

use fearless_simd::prelude::*;

use super::simd::{Vector, lanes, load, map, numbers, splat, store, vectorized};
use super::{View, ViewMut, math, padded};

/// One row's scores, a vector at a time.
#[derive(Clone, Copy)]
struct Scores<'a, S> {
    simd: S,
    padded: &'a [f32],
    columns: usize,
}

impl<'a, S: Simd> Scores<'a, S> {
    #[inline(always)]
    fn of(simd: S, scores: &'a View<'_>, row: usize) -> Self {
        Self { simd, padded: scores.padded_row(row), columns: scores.columns() }
    }

    /// The first class of each vector.
    #[inline(always)]
    fn starts(self) -> impl Iterator<Item = usize> {
        (0..self.columns.div_ceil(lanes(self.simd))).map(move |index| index * lanes(self.simd))
    }

    /// `values` for the classes from `start` on, with `filler` past the last.
    #[inline(always)]
    fn trim(self, values: Vector<S>, start: usize, filler: f32) -> Vector<S> {
        let left = (self.columns.max(2) - start) as u32;
        numbers(self.simd).simd_lt(left).select(values, splat(self.simd, filler))
    }

    #[inline(always)]
    fn at(self, start: usize, filler: f32) -> Vector<S> {
        let Self { simd, padded, columns } = self;
        let scores = match columns {
            1 => numbers(simd).simd_eq(0).select(splat(simd, 0.0), splat(simd, padded[0])),
            _ => load(simd, &padded[start..]),
        };
        self.trim(scores, start, filler)
    }

    #[inline(always)]
    fn highest(self) -> f32 {
        let mut best = self.at(0, f32::NEG_INFINITY);
        for start in self.starts().skip(1) {
            best = best.max(self.at(start, f32::NEG_INFINITY));
        }
        best.reduce_max()
    }

    /// The sum of a padded row with a value for each class.
    #[inline(always)]
    fn total(self, values: &[f32]) -> f32 {
        let mut sum = self.trim(load(self.simd, values), 0, 0.0);
        for start in self.starts().skip(1) {
            sum += self.trim(load(self.simd, &values[start..]), start, 0.0);
        }
        sum.reduce_sum()
    }
}

/// Writes each row's class with the highest score; the first, in a tie.
pub(crate) fn best(classes: &mut [usize], scores: View<'_>) {
    vectorized!(padded(scores.columns()), simd => for (row, class) in classes.iter_mut().enumerate() {
        let scores = Scores::of(simd, &scores, row);
        let highest = scores.highest();
        *class = usize::MAX;
        for start in scores.starts() {
            let found = scores.at(start, f32::NAN).simd_eq(highest).to_bitmask();
            let first = if found == 0 { usize::MAX } else { start + found.trailing_zeros() as usize };
            *class = first.min(*class);
        }
        // NaN scores have no highest.
        *class = (scores.columns.max(2) - 1).min(*class);
    });
}

/// Writes whole rows of class probabilities: the softmax of `scores`.
pub(crate) fn softmax(mut probabilities: ViewMut<'_>, scores: View<'_>) {
    vectorized!(probabilities.stride(), simd => {
        for row in 0..scores.rows() {
            let (scores, out) = (Scores::of(simd, &scores, row), probabilities.padded_row_mut(row));
            let highest = scores.highest();
            for start in scores.starts() {
                store(simd, scores.at(start, 0.0) - highest, &mut out[start..]);
            }
        }
        map(simd, probabilities.flat_mut(), #[inline(always)] |x| math::exp(simd, x));
        for row in 0..scores.rows() {
            let out = probabilities.padded_row_mut(row);
            let total = Scores::of(simd, &scores, row).total(out);
            map(simd, out, #[inline(always)] |power| power / total);
        }
    });
}

/// The cross-entropy, summed over the rows. A row of `targets` is a distribution over the classes,
/// times the row's weight.
pub(crate) fn cross_entropy(scores: View<'_>, probabilities: View<'_>, targets: View<'_>) -> f64 {
    vectorized!(targets.stride(), simd => {
        // Through the scores, since a small probability may have rounded to nothing: a class's loss
        // is the best class's, plus the distance of its score below the highest.
        let mut total = 0.0;
        for first in (0..scores.rows()).step_by(lanes(simd)) {
            let (mut losses, mut weights, mut best) = (splat(simd, 0.0), splat(simd, 0.0), splat(simd, 1.0));
            for (lane, row) in (first..scores.rows().min(first + lanes(simd))).enumerate() {
                let (scores, targets) = (Scores::of(simd, &scores, row), targets.padded_row(row));
                let highest = scores.highest();
                for start in scores.starts() {
                    let terms = load(simd, &targets[start..]) * (scores.at(start, 0.0) - highest);
                    losses -= scores.trim(terms, start, 0.0);
                }
                (weights[lane], best[lane]) = (scores.total(targets), Scores::of(simd, &probabilities, row).highest());
            }
            total += f64::from((losses - weights * math::ln(simd, best)).reduce_sum());
        }
        total
    })
}

/// Writes `scale ×` the derivative of [`cross_entropy`] with respect to the scores.
pub(crate) fn deltas(
    mut deltas: ViewMut<'_>,
    probabilities: View<'_>,
    targets: View<'_>,
    scale: f32,
) {
    vectorized!(targets.stride(), simd => for row in 0..deltas.rows() {
        let (probabilities, targets) = (Scores::of(simd, &probabilities, row), targets.padded_row(row));
        let (weight, is_single) = (probabilities.total(targets), deltas.columns() == 1);
        for start in probabilities.starts() {
            let delta = (probabilities.at(start, 0.0) * weight - load(simd, &targets[start..])) * scale;
            let delta = if is_single { splat(simd, delta[1]) } else { delta };
            store(simd, delta, &mut deltas.padded_row_mut(row)[start..]);
        }
    });
}
