//! The sums of a product that are held in registers.

use fearless_simd::prelude::*;

use super::{Real, Sums, TILE_ROWS, VECTORS};

/// The numbers in a vector.
#[inline(always)]
pub(super) fn native<P: Real, S: Simd>(_: S) -> usize {
    <P::Native<S>>::LEN
}

/// Some rows of a product.
pub(super) struct Tile<P> {
    pub left: *const P,
    pub offsets: [isize; TILE_ROWS],
    pub step: isize,
    pub depth: usize,
    pub height: usize,
    pub out_stride: isize,
    pub sums: Sums,
}

/// Some columns of those.
#[derive(Clone, Copy)]
pub(super) struct Place<P> {
    pub right: *const P,
    pub stride: usize,
    pub out: *mut P,
    pub columns: usize,
}

#[allow(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
impl<P: Real> Tile<P> {
    /// # Safety
    /// The tile and its `place` must lie inside their matrices, and `height` must not exceed `ROWS`.
    #[inline(always)]
    pub unsafe fn cover<S: Simd, const ROWS: usize>(&self, simd: S, place: Place<P>) {
        let len = native::<P, S>(simd);
        let mut all = [[<P::Native<S>>::splat(simd, P::zero()); VECTORS]; ROWS];
        // SAFETY: the caller's promises are passed on.
        unsafe {
            match place.columns.div_ceil(len) {
                1 => self.accumulate::<S, ROWS, 1>(simd, place, &mut all),
                2 => self.accumulate::<S, ROWS, 2>(simd, place, &mut all),
                _ => self.accumulate::<S, ROWS, VECTORS>(simd, place, &mut all),
            }
        }
        let sign = P::narrow(if self.sums == Sums::Subtract { -1.0 } else { 1.0 });
        for (row, sums) in all[..self.height].iter().enumerate() {
            // SAFETY: the caller vouches for this row.
            let out = unsafe {
                std::slice::from_raw_parts_mut(
                    place.out.offset(row as isize * self.out_stride),
                    place.columns,
                )
            };
            let mut vectors = out.chunks_exact_mut(len);
            for (out, &sum) in vectors.by_ref().zip(sums) {
                match self.sums {
                    Sums::Replace => sum,
                    _ => sum * sign + <P::Native<S>>::from_slice(simd, out),
                }
                .store_slice(out);
            }
            let last = &sums[(place.columns / len).min(VECTORS - 1)];
            for (out, &sum) in vectors.into_remainder().iter_mut().zip(last.as_slice()) {
                *out = if self.sums == Sums::Replace { sum } else { sum * sign + *out };
            }
        }
    }

    /// Sums the first `WIDTH` vectors of each row in registers.
    ///
    /// # Safety
    /// As for [`Self::cover`].
    #[inline(always)]
    unsafe fn accumulate<S: Simd, const ROWS: usize, const WIDTH: usize>(
        &self,
        simd: S,
        place: Place<P>,
        all: &mut [[P::Native<S>; VECTORS]; ROWS],
    ) {
        let zero = <P::Native<S>>::splat(simd, P::zero());
        let (mut sums, mut left, mut right) = ([[zero; WIDTH]; ROWS], self.left, place.right);
        let offsets = std::hint::black_box(self.offsets);
        for _ in 0..self.depth {
            // SAFETY: the panel has these vectors for each term.
            let terms = unsafe { right.cast::<[P::Native<S>; WIDTH]>().read_unaligned() };
            for r in 0..ROWS {
                // SAFETY: every offset is that of a row of the tile.
                let cell = <P::Native<S>>::splat(simd, unsafe { *left.offset(offsets[r]) });
                for v in 0..WIDTH {
                    sums[r][v] = cell.mul_add(terms[v], sums[r][v]);
                }
            }
            (left, right) = (left.wrapping_offset(self.step), right.wrapping_add(place.stride));
        }
        for r in 0..ROWS {
            for v in 0..WIDTH {
                all[r][v] = sums[r][v];
            }
        }
    }
}
