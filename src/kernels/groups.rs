//! A softmax over each of some runs of columns.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::simd::{lanes, load, splat, vectorized};
use super::{LINE, ViewMut, math};

/// Replaces each of the `groups` of every row by its softmax.
pub(crate) fn softmax(mut cells: ViewMut<'_>, groups: &[Range<usize>]) {
    vectorized!(LINE, simd => for row in 0..cells.rows() {
        let row = cells.row_mut(row);
        for group in groups {
            let scores = &mut row[group.clone()];
            let highest = splat(simd, scores.iter().copied().fold(f32::NEG_INFINITY, f32::max));
            for scores in scores.chunks_mut(lanes(simd)) {
                let padded: [f32; LINE] = std::array::from_fn(|i| scores.get(i).copied().unwrap_or(0.0));
                let powers = math::exp(simd, load(simd, &padded) - highest);
                scores.iter_mut().zip(powers.as_slice()).for_each(|(score, power)| *score = *power);
            }
            let share = scores.iter().sum::<f32>().recip();
            scores.iter_mut().for_each(|power| *power *= share);
        }
    });
}
