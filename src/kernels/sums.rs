//! Copies and sums of matrices.

use fearless_simd::prelude::*;

use super::Number;
use super::simd::{lanes, load, map, map_with, numbers, splat, store, vectorized};
use super::{Buffer, View, ViewMut};

/// `out = source`, padding included.
pub(crate) fn copy(mut out: ViewMut<'_>, source: View<'_>) {
    assert!(out.rows() == source.rows() && out.columns() == source.columns());
    vectorized!(out.stride(), simd => for row in 0..source.rows() {
        // Adding 0 keeps short rows from each becoming a call to `memcpy`.
        let (out, source) = (out.padded_row_mut(row), source.padded_row(row));
        map_with(simd, out, source, #[inline(always)] |_, cells| cells + 0.0);
    });
}

/// Replaces NaN by 0 in whole rows.
pub(crate) fn zero_missing(mut cells: ViewMut<'_>) {
    vectorized!(cells.stride(), simd => {
        map(simd, cells.flat_mut(), #[inline(always)] |x| x.is_nan().select(splat(simd, 0.0), x));
    });
}

/// Copies `cells` into `holes`, which then shows where they were NaN, and zeroes those cells.
pub(crate) fn set_aside_missing(cells: ViewMut<'_>, holes: &mut Buffer) {
    copy(holes.shaped(cells.rows(), cells.columns(), cells.stride()), cells.view());
    zero_missing(cells);
}

/// Whether every cell of `cells` is finite.
pub(crate) fn all_finite(cells: View<'_>) -> bool {
    vectorized!(cells.stride(), simd => (0..cells.columns()).step_by(lanes(simd)).all(
        #[inline(always)]
        |column| {
            let mut poison = splat(simd, 0.0).to_bits();
            for vector in cells.down(simd, column) {
                poison |= (vector * 0.0).to_bits();
            }
            let is_real = numbers(simd).simd_lt((cells.columns() - column) as u32);
            (is_real & (poison << 1).simd_gt(0)).all_false()
        },
    ))
}

/// The sum of a power of two of `values`, in an order that the compiler can vectorise.
#[inline(always)]
pub(super) fn sum<P: Number, const N: usize>(mut values: [P; N]) -> P {
    for half in (0..N.ilog2()).rev().map(|power| 1 << power) {
        for i in 0..half {
            values[i] += values[i + half];
        }
    }
    values[0]
}

/// Gives `write` each row's number and length. The squares are summed in `f64`, since `f32` could
/// not hold those of very small or large cells.
pub(crate) fn lengths(cells: View<'_>, mut write: impl FnMut(usize, f32)) {
    vectorized!(cells.stride(), simd => for row in 0..cells.rows() {
        let mut sum = splat(simd, 0.0).widen().0;
        for (index, vector) in cells.padded_row(row).chunks_exact(lanes(simd)).enumerate() {
            let is_real = numbers(simd).simd_lt(cells.columns().saturating_sub(index * lanes(simd)) as u32);
            let (first, second) = is_real.select(load(simd, vector), splat(simd, 0.0)).widen();
            sum += first.mul_add(first, second * second);
        }
        write(row, sum.reduce_sum().sqrt() as f32);
    });
}

/// Sets each row of `out` to that of `base`, plus `scale(row)` times that of `steps`.
pub(crate) fn step_rows(
    mut out: ViewMut<'_>,
    base: View<'_>,
    steps: View<'_>,
    scale: impl Fn(usize) -> f32,
) {
    copy(out.view_mut(), base);
    vectorized!(out.stride(), simd => for row in 0..out.rows() {
        let scale = scale(row);
        map_with(simd, out.padded_row_mut(row), steps.padded_row(row), #[inline(always)] |base, step| step.mul_add(scale, base));
    });
}

/// Sets whole rows of `out` to those of `rows`, with each NaN replaced by that cell of `guesses`,
/// kept between its column's entries in the padded `low` and `high`. Columns beyond those of `guesses`
/// must have no NaN, and may be left as they are.
pub(crate) fn fill_missing(
    mut out: ViewMut<'_>,
    rows: View<'_>,
    guesses: View<'_>,
    [low, high]: [&[f32]; 2],
) {
    assert!([rows, guesses].iter().all(|other| other.rows() == out.rows()));
    let width = out.padded_width().min(guesses.padded_width());
    vectorized!(out.stride().min(guesses.stride()), simd => for column in (0..width).step_by(lanes(simd)) {
        let (low, high) = (load(simd, &low[column..]), load(simd, &high[column..]));
        let pairs = rows.down(simd, column).zip(guesses.down(simd, column));
        for (out, (cells, guess)) in out.down_mut(simd, column).zip(pairs) {
            store(simd, cells.is_nan().select(guess.max(low).min(high), cells), out);
        }
    });
}

/// Multiplies each row of `cells` by the row `factors`.
pub(crate) fn scale_columns(mut cells: ViewMut<'_>, factors: &[f32]) {
    vectorized!(cells.stride(), _simd => for row in 0..cells.rows() {
        cells.row_mut(row).iter_mut().zip(factors).for_each(|(cell, factor)| *cell *= factor);
    });
}

/// Writes the sum over the rows of `a ⊙ b` into the padded row `sums`.
pub(crate) fn column_products(sums: &mut [f32], a: View<'_>, b: View<'_>) {
    vectorized!(a.stride(), simd => for column in (0..a.padded_width()).step_by(lanes(simd)) {
        let mut sum = splat(simd, 0.0);
        for (a, b) in a.down(simd, column).zip(b.down(simd, column)) {
            sum = a.mul_add(b, sum);
        }
        store(simd, sum, &mut sums[column..]);
    });
}

/// Adds the products `a ⊙ b` to each row of `sums`, a vector at a time from the left, so that it
/// makes no difference in how many pieces the columns come. [`lane_totals`] ends the sum.
pub(crate) fn add_products(mut sums: ViewMut<'_>, a: View<'_>, b: View<'_>) {
    vectorized!(a.stride(), simd => for column in (0..a.columns()).step_by(lanes(simd)) {
        let is_real = numbers(simd).simd_lt((a.columns() - column) as u32);
        for (sum, (a, b)) in sums.down_mut(simd, 0).zip(a.down(simd, column).zip(b.down(simd, column))) {
            store(simd, load(simd, sum) + is_real.select(a * b, splat(simd, 0.0)), sum);
        }
    });
}

/// Writes the sum of each row of `LINE` cells into `totals`.
pub(crate) fn lane_totals(totals: &mut [f32], sums: View<'_>) {
    vectorized!(sums.stride(), simd => for (total, sum) in totals.iter_mut().zip(sums.down(simd, 0)) {
        *total = sum.reduce_sum();
    });
}
