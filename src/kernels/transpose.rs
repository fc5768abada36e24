//! Transposition, a square of vectors at a time.

use fearless_simd::prelude::*;

use super::simd::{lanes, load, splat, store, vectorized};
use super::{LINE, View, ViewMut};

/// `out = sourceᵀ`.
pub(crate) fn transpose(mut out: ViewMut<'_>, source: View<'_>) {
    assert!(out.rows() == source.columns() && out.columns() == source.rows());
    vectorized!(out.stride().min(source.stride()), simd => {
        for row in (0..source.rows()).step_by(lanes(simd)) {
            for column in (0..source.columns()).step_by(lanes(simd)) {
                square(simd, &mut out, source, row, column);
            }
        }
    });
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant indices keep the square in registers")]
fn square<S: Simd>(simd: S, out: &mut ViewMut<'_>, source: View<'_>, row: usize, column: usize) {
    let side = lanes(simd);
    let cells = &source.flat()[row * source.stride() + column..];
    let mut vectors = [splat(simd, 0.0); LINE];
    for i in 0..side {
        if row + i < source.rows() {
            vectors[i] = load(simd, &cells[i * source.stride()..]);
        }
    }
    // A perfect shuffle moves one bit of the row's number into the column's.
    for _ in 0..side.ilog2() {
        let before = vectors;
        for i in 0..side / 2 {
            (vectors[2 * i], vectors[2 * i + 1]) = before[i].interleave(before[i + side / 2]);
        }
    }
    let stride = out.stride();
    let cells = &mut out.flat_mut()[column * stride + row..];
    for i in 0..side {
        if column + i < source.columns() {
            store(simd, vectors[i], &mut cells[i * stride..]);
        }
    }
}
