//! Transposition, a square of vectors at a time.

use fearless_simd::prelude::*;

use super::simd::{Vector, lanes, splat, vectorized};
use super::{LINE, View, ViewMut};

/// `out = sourceᵀ`.
pub(crate) fn transpose(mut out: ViewMut<'_>, source: View<'_>) {
    assert!(out.rows() == source.columns() && out.columns() == source.rows());
    let ((rows, columns), strides) =
        ((source.rows(), source.columns()), [out.stride(), source.stride()]);
    let (out, source) = (out.flat_mut().as_mut_ptr(), source.flat().as_ptr());
    vectorized!(strides[0].min(strides[1]), simd => {
        let side = lanes(simd);
        for row in (0..rows).step_by(side) {
            for column in (0..columns).step_by(side) {
                // SAFETY: the square starts inside both matrices, whose rows are padded to whole
                // vectors, and `square` touches only as many rows as are left in each.
                unsafe {
                    let (out, source) = (out.add(column * strides[0] + row), source.add(row * strides[1] + column));
                    match [columns - column, rows - row].map(|left| left.min(side)) {
                        heights if heights == [side; 2] => square(simd, out, source, strides, [side; 2]),
                        heights => square(simd, out, source, strides, heights),
                    }
                }
            }
        }
    });
}

/// Transposes one square. The strides and heights are first `out`'s and then `source`'s.
///
/// # Safety
/// Each side must have a whole vector in each of that many rows.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant indices keep the square in registers")]
unsafe fn square<S: Simd>(
    simd: S,
    out: *mut f32,
    source: *const f32,
    strides: [usize; 2],
    heights: [usize; 2],
) {
    let (side, mut vectors) = (lanes(simd), [splat(simd, 0.0); LINE]);
    for i in 0..side {
        if i < heights[1] {
            // SAFETY: the caller vouches for this row.
            vectors[i] = unsafe { source.add(i * strides[1]).cast::<Vector<S>>().read_unaligned() };
        }
    }
    // A perfect shuffle moves one bit of the row's number into the column's.
    for _ in 0..side.ilog2() {
        let before = vectors;
        for i in 0..side / 2 {
            (vectors[2 * i], vectors[2 * i + 1]) = before[i].interleave(before[i + side / 2]);
        }
    }
    for i in 0..side {
        if i < heights[0] {
            // SAFETY: the caller vouches for this row.
            unsafe { out.add(i * strides[0]).cast::<Vector<S>>().write_unaligned(vectors[i]) };
        }
    }
}
