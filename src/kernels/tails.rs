//! Beyond its column's knee k, a scaled cell is compressed: `|z|` becomes `k + ln(1 + |z| − k)`.
//! The slope is 1 at the knee, no two values become one, and a million ends up near 18.

use fearless_simd::prelude::*;

use super::simd::{Vector, lanes, load, store, vectorized};
use super::{ViewMut, math};

/// Compresses whole rows. `knees` is a padded row.
pub(crate) fn compress(cells: ViewMut<'_>, knees: &[f32]) {
    vectorized!(cells.stride(), simd => bend(simd, cells, knees, #[inline(always)] |excess| math::ln(simd, excess + 1.0)));
}

/// The inverse of [`compress`].
pub(crate) fn expand(cells: ViewMut<'_>, knees: &[f32]) {
    vectorized!(cells.stride(), simd => bend(simd, cells, knees, #[inline(always)] |excess| math::exp(simd, excess) - 1.0));
}

/// Replaces how far each cell lies beyond its knee by `curve` of that.
#[inline(always)]
fn bend<S: Simd>(
    simd: S,
    mut cells: ViewMut<'_>,
    knees: &[f32],
    curve: impl Fn(Vector<S>) -> Vector<S>,
) {
    for row in 0..cells.rows() {
        for (cells, knees) in cells
            .padded_row_mut(row)
            .chunks_exact_mut(lanes(simd))
            .zip(knees.chunks_exact(lanes(simd)))
        {
            let (z, knee) = (load(simd, cells), load(simd, knees));
            let is_beyond = z.abs().simd_gt(knee);
            if is_beyond.any_true() {
                store(simd, is_beyond.select((knee + curve(z.abs() - knee)).copysign(z), z), cells);
            }
        }
    }
}
