//! The register-tiled matrix product.

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;

use super::simd::{Vector, lanes, load, splat, store, vectorized};
use super::{Ahead, Left, Right, ViewMut};

/// The most runs that one product's depth can be cut into.
const MAX_RUNS: usize = 16;

/// Terms between two rounds of prefetching.
const STRETCH: usize = 32;

/// What is added to a product, after its sums are complete.
#[derive(Clone, Copy)]
pub(crate) enum Addend<'a> {
    Nothing,
    /// The same padded row for every row: a bias.
    Row(&'a [f32]),
    /// What the output held before.
    Output,
}

/// `out = left · right + addend`.
///
/// `cuts` lists the depths, in rising order, at which one run of terms ends and the next begins.
/// Each run is summed by itself and the runs are then added as a balanced tree. Threads that each
/// compute a subtree therefore reproduce one thread's bits.
#[inline(always)]
pub(crate) fn multiply(
    mut out: ViewMut<'_>,
    left: Left<'_>,
    Right(right): Right<'_>,
    cuts: &[usize],
    addend: Addend<'_>,
    ahead: &mut Ahead,
) {
    assert!(out.rows() == left.rows && left.depth == right.rows() && left.depth > 0);
    assert!(out.columns() == right.columns() && out.lanes() <= right.lanes());
    assert!((cuts.len() + 1).is_power_of_two() && cuts.len() < MAX_RUNS);
    if out.rows() == 0 {
        return;
    }
    let last_left = (left.rows - 1) * left.row_step + (left.depth - 1) * left.depth_step;
    assert!(last_left < left.cells.len());

    let (out_stride, out_lanes, columns) = (out.stride(), out.lanes(), out.columns());
    let out = out.flat_mut().as_mut_ptr();
    let addend = match addend {
        Addend::Nothing => None,
        Addend::Row(row) => Some((row[..out_lanes].as_ptr(), 0)),
        Addend::Output => Some((out.cast_const(), out_stride)),
    };
    let (right_stride, right) = (right.stride(), right.flat().as_ptr());
    let row_offsets = std::array::from_fn(|row| row * left.row_step);
    let product =
        Product { left, row_offsets, cuts, right, right_stride, out, out_stride, columns, addend };

    dispatch(&product, ahead);
}

#[inline(never)]
fn dispatch(product: &Product<'_>, ahead: &mut Ahead) {
    #[cfg(target_arch = "x86_64")]
    if let Some(bf16) = super::bf16::Bf16::when(product.left.paired) {
        return bf16.run(product, ahead);
    }
    vectorized!(product.out_stride, simd => product.run(simd, Fused, ahead));
}

/// The instruction at the heart of a product.
pub(super) trait MultiplyAdd<S: Simd>: Copy {
    fn apply(self, left: Vector<S>, right: Vector<S>, sum: Vector<S>) -> Vector<S>;
}

#[derive(Clone, Copy)]
struct Fused;

impl<S: Simd> MultiplyAdd<S> for Fused {
    #[inline(always)]
    fn apply(self, left: Vector<S>, right: Vector<S>, sum: Vector<S>) -> Vector<S> {
        left.mul_add(right, sum)
    }
}

/// A product whose bounds `multiply` has checked.
pub(super) struct Product<'a> {
    left: Left<'a>,
    /// Computed beforehand, or the compiler finds each row from the last, in one slow chain.
    row_offsets: [usize; 8],
    cuts: &'a [usize],
    right: *const f32,
    right_stride: usize,
    out: *mut f32,
    out_stride: usize,
    columns: usize,
    addend: Option<(*const f32, usize)>,
}

impl Product<'_> {
    /// Covers the output with the largest tiles whose sums fit in the registers.
    #[inline(always)]
    pub(super) fn run<S: Simd>(&self, simd: S, op: impl MultiplyAdd<S>, ahead: &mut Ahead) {
        assert!(self.out_stride.is_multiple_of(lanes(simd)));
        let has_32_registers = lanes(simd) == 16 || cfg!(target_arch = "aarch64");
        let mut column = 0;
        while column < self.columns {
            let vectors = match (self.columns - column).div_ceil(lanes(simd)) {
                1 => self.strip::<S, 8, 1>(simd, op, column, ahead),
                _ if !has_32_registers => self.strip::<S, 6, 2>(simd, op, column, ahead),
                2 => self.strip::<S, 8, 2>(simd, op, column, ahead),
                3 => self.strip::<S, 8, 3>(simd, op, column, ahead),
                _ => self.strip::<S, 6, 4>(simd, op, column, ahead),
            };
            column += vectors * lanes(simd);
        }
    }

    /// Computes `VECTORS` vectors of every row, and returns that number.
    #[inline(always)]
    fn strip<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        op: impl MultiplyAdd<S>,
        column: usize,
        ahead: &mut Ahead,
    ) -> usize {
        let mut row = 0;
        while row < self.left.rows {
            // Two tiles of 4 keep more sums in flight than a tile of 6 and two single rows.
            row += match self.left.rows - row {
                8 if ROWS == 6 => self.tile::<S, 4, VECTORS>(simd, op, row, column, ahead),
                left if left >= ROWS => self.tile::<S, ROWS, VECTORS>(simd, op, row, column, ahead),
                4.. => self.tile::<S, 4, VECTORS>(simd, op, row, column, ahead),
                2.. => self.tile::<S, 2, VECTORS>(simd, op, row, column, ahead),
                _ => self.tile::<S, 1, VECTORS>(simd, op, row, column, ahead),
            };
        }
        VECTORS
    }

    /// Computes `ROWS × VECTORS` vectors in registers, and returns `ROWS`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        op: impl MultiplyAdd<S>,
        row: usize,
        column: usize,
        ahead: &mut Ahead,
    ) -> usize {
        let (width, left) = (lanes(simd), &self.left);
        let mut subtrees = [const { MaybeUninit::uninit() }; MAX_RUNS.ilog2() as usize];
        let mut sums: [[Vector<S>; VECTORS]; ROWS];
        let (mut run, mut depth) = (0_usize, 0);
        // SAFETY: `multiply` checked that every operand covers the output's rows, its padded
        // columns and the depth, and `run` and `strip` keep the tile inside those. A subtree is
        // read only at a level whose bit is set in `run`, and an earlier run wrote that level.
        unsafe {
            let read = {
                #[inline(always)]
                |at: *const f32| load(simd, std::slice::from_raw_parts(at, width))
            };
            let mut left_at = left.cells.as_ptr().add(row * left.row_step);
            let mut right_at = self.right.add(column);
            loop {
                let cut = self.cuts.get(run).map(|cut| cut >> usize::from(left.paired));
                let end = cut.map_or(left.depth, |cut| cut.min(left.depth));
                sums = [[splat(simd, 0.0); VECTORS]; ROWS];
                while depth < end {
                    let terms = (end - depth).min(STRETCH);
                    ahead.fetch((ROWS * VECTORS * terms / 24).min(16));
                    for _ in 0..terms {
                        let mut right = [splat(simd, 0.0); VECTORS];
                        for v in 0..VECTORS {
                            right[v] = read(right_at.add(v * width));
                        }
                        for r in 0..ROWS {
                            let cell = splat(simd, *left_at.add(self.row_offsets[r]));
                            for v in 0..VECTORS {
                                sums[r][v] = op.apply(cell, right[v], sums[r][v]);
                            }
                        }
                        left_at = left_at.wrapping_add(left.depth_step);
                        right_at = right_at.wrapping_add(self.right_stride);
                    }
                    depth += terms;
                }
                let level = run.trailing_ones() as usize;
                for subtree in &subtrees[..level] {
                    let subtree: &[[Vector<S>; VECTORS]; ROWS] = subtree.assume_init_ref();
                    for r in 0..ROWS {
                        for v in 0..VECTORS {
                            sums[r][v] += subtree[r][v];
                        }
                    }
                }
                if cut.is_none() {
                    break;
                }
                subtrees[level].write(sums);
                run += 1;
            }
            if let Some((addend, stride)) = self.addend {
                for r in 0..ROWS {
                    for v in 0..VECTORS {
                        sums[r][v] += read(addend.add((row + r) * stride + column + v * width));
                    }
                }
            }
            let (out, stride) = (self.out, self.out_stride);
            for r in 0..ROWS {
                for v in 0..VECTORS {
                    let at = out.add((row + r) * stride + column + v * width);
                    store(simd, sums[r][v], std::slice::from_raw_parts_mut(at, width));
                }
            }
        }
        ROWS
    }
}
