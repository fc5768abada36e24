//! Beyond its column's knee k, a scaled cell is compressed: `|z|` becomes `k + ln(1 + |z| − k)`.
//! The slope is 1 at the knee, no two values become one, and a million ends up near 18.

use fearless_simd::prelude::*;

use super::runs::{GROUP, groups};
use super::simd::{Vector, lanes, load, splat, store, vectorized};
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
    for rows in groups(cells.rows(), GROUP / 2) {
        let mut cells = cells.rows_mut(rows);
        for column in (0..cells.padded_width()).step_by(lanes(simd)) {
            let (knee, mut is_any) = (load(simd, &knees[column..]), splat(simd, 0.0).is_nan());
            for z in cells.view().down(simd, column) {
                is_any |= z.abs().simd_gt(knee);
            }
            if is_any.all_false() {
                continue;
            }
            for cells in cells.down_mut(simd, column) {
                let z = load(simd, cells);
                let is_beyond = z.abs().simd_gt(knee);
                if is_beyond.any_true() {
                    store(
                        simd,
                        is_beyond.select((knee + curve(z.abs() - knee)).copysign(z), z),
                        cells,
                    );
                }
            }
        }
    }
}
