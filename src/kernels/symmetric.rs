//! The inner loops of the symmetric eigenproblem, in `f64`.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::simd::vectorized;

/// The side of the squares on a matrix's diagonal, which are held whole, and what its rows are padded to.
pub(crate) const SQUARE: usize = 8;
/// The eigenvectors that are worked on together.
pub(crate) const STRIP: usize = 32;

/// One cell of each vector in a strip.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Cells(pub [f64; STRIP]);

/// `A ← A − v·wᵀ − w·vᵀ`, and then `p = A·u`, in one pass over the lower triangle. The vectors have whole
/// squares' lengths, and a row of `a` has `stride` cells.
#[allow(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
pub(crate) fn update_and_multiply(
    (a, stride): (&mut [f64], usize),
    [v, w, u]: [&[f64]; 3],
    p: &mut [f64],
) {
    const ROWS: usize = 4;

    p.fill(0.0);
    vectorized!(0, simd => for first in (0..p.len()).step_by(ROWS) {
        let end = (first + 1).next_multiple_of(SQUARE);
        let mut rows = a[first * stride..].chunks_exact_mut(stride);
        let rows: [_; ROWS] = std::array::from_fn(|_| rows.next().expect("it is padded")[..end].as_chunks_mut::<SQUARE>().0);
        let [own_v, own_w, own_u]: [[f64; ROWS]; 3] = [v, w, u].map(|all| std::array::from_fn(|r| all[first + r]));
        let [v, w, u] = [v, w, u].map(|all| all[..end].as_chunks::<SQUARE>().0);
        let (mut sums, sides) = ([f64x8::splat(simd, 0.0); ROWS], p[..end].as_chunks_mut::<SQUARE>().0);
        for at in 0..end / SQUARE {
            let (v, w, u) = (f64x8::from_slice(simd, &v[at]), f64x8::from_slice(simd, &w[at]), f64x8::from_slice(simd, &u[at]));
            let mut side = f64x8::from_slice(simd, &sides[at]);
            for r in 0..ROWS {
                let cells = v.mul_add(-own_w[r], w.mul_add(-own_v[r], f64x8::from_slice(simd, &rows[r][at])));
                cells.store_slice(&mut rows[r][at]);
                (sums[r], side) = (cells.mul_add(u, sums[r]), cells.mul_add(own_u[r], side));
            }
            // A cell left of the diagonal's square stands for its mirror image too.
            if at + 1 < end / SQUARE {
                side.store_slice(&mut sides[at]);
            }
        }
        for r in 0..ROWS {
            p[first + r] += sums[r].reduce_sum();
        }
    });
}

/// For each `[c, s]` in turn, and the next pair of cells: `(a, b) ← (c·a + s·b, c·b − s·a)`.
pub(crate) fn rotate(strip: &mut [Cells], rotations: &[[f64; 2]]) {
    let strip = &mut strip[..=rotations.len()];
    vectorized!(0, simd => {
        let mut carried = load(simd, &strip[0]);
        for (i, &[c, s]) in rotations.iter().enumerate() {
            let (next, mut done) = (load(simd, &strip[i + 1]), carried);
            for ((a, b), done) in carried.iter_mut().zip(next).zip(&mut done) {
                (*done, *a) = (a.mul_add(c, b * s), a.mul_add(-s, b * c));
            }
            store(done, &mut strip[i]);
        }
        store(carried, &mut strip[rotations.len()]);
    });
}

/// `y ← y − v·(v·y)` for each vector `y` of a strip.
pub(crate) fn reflect(strip: &mut [Cells], v: &[f64]) {
    vectorized!(0, simd => {
        let mut sums = [f64x8::splat(simd, 0.0); STRIP / 8];
        for (cells, &v) in strip.iter().zip(v) {
            for (sum, y) in sums.iter_mut().zip(load(simd, cells)) {
                *sum = y.mul_add(v, *sum);
            }
        }
        for (cells, &v) in strip.iter_mut().zip(v) {
            let mut ys = load(simd, cells);
            for (y, sum) in ys.iter_mut().zip(sums) {
                *y = sum.mul_add(-v, *y);
            }
            store(ys, cells);
        }
    });
}

#[inline(always)]
fn load<S: Simd>(simd: S, cells: &Cells) -> [f64x8<S>; STRIP / 8] {
    let mut vectors = [f64x8::splat(simd, 0.0); STRIP / 8];
    for (vector, cells) in vectors.iter_mut().zip(cells.0.as_chunks::<8>().0) {
        *vector = f64x8::from_slice(simd, cells);
    }
    vectors
}

#[inline(always)]
fn store<S: Simd>(vectors: [f64x8<S>; STRIP / 8], cells: &mut Cells) {
    for (vector, cells) in vectors.iter().zip(cells.0.as_chunks_mut::<8>().0) {
        vector.store_slice(cells);
    }
}
