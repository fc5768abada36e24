//! The register-tiled matrix product.

use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use fearless_simd::prelude::*;

use super::prefetch::fetch_now;
use super::simd::{Vector, lanes, load, splat, vectorized};
use super::tree::LEVELS;
use super::update::Update;
use super::{LINE, Left, Prefetcher, Right, ViewMut, caches};

/// Terms between two rounds of prefetching, with the widest vectors. Many requests to main memory
/// at once hold up the product's own loads, but each round takes instructions.
const STRETCH: usize = 32;
/// The same, while only the output is being prefetched.
const LONG_STRETCH: usize = 64;

/// What becomes of a product's sums.
pub(crate) enum Merge<'a> {
    /// They replace the output.
    Replace,
    /// They replace it, with this padded row added to each of their rows.
    Biased(&'a [f32]),
    /// They replace it, with one of these values added to each of their rows.
    Raised(&'a [f32]),
    /// They carry on from it, so a sum that is cut into several products keeps its bits.
    Add,
    /// They are its gradient, and it moves against them. The optimiser's moments go with it.
    Descend(&'a Update, &'a mut [f32]),
}

/// Merges `left · right` into `out`.
///
/// `cuts` lists the depths, in rising order, at which one leaf of terms ends and the next begins.
/// Each leaf is summed by itself and the leaves are then added as a balanced tree. Threads that each
/// compute a subtree therefore reproduce one thread's bits.
#[inline(always)]
pub(crate) fn multiply(
    mut out: ViewMut<'_>,
    left: Left<'_>,
    Right(right): Right<'_>,
    cuts: &[usize],
    merge: Merge<'_>,
    prefetcher: &mut Prefetcher,
) {
    assert!(out.rows() == left.rows && left.depth == right.rows() && left.depth > 0);
    assert!(out.columns() == right.columns() && out.padded_width() <= right.padded_width());
    assert!((cuts.len() + 1).is_power_of_two() && cuts.len() < 1 << LEVELS);
    if out.rows() == 0 {
        return;
    }
    let last_left = (left.rows - 1) * left.row_step + (left.depth - 1) * left.depth_step;
    assert!(last_left < left.cells.len());

    let (out_stride, padded, columns) = (out.stride(), out.padded_width(), out.columns());
    let (cells, out) = (out.flat().len(), out.flat_mut().as_mut_ptr());
    let raise = if let Merge::Raised(values) = merge { &values[..left.rows] } else { &[] };
    let is_continued = matches!(merge, Merge::Add);
    let (bias, descent) = match merge {
        Merge::Replace | Merge::Raised(_) | Merge::Add => (None, None),
        Merge::Biased(row) => (Some(row[..padded].as_ptr()), None),
        Merge::Descend(update, moments) => {
            (None, Some((update, moments[..update.rule.moments() * cells].as_mut_ptr())))
        }
    };
    // A shallow product would ask in bursts, which is slower than leaving it to the processor.
    let is_cold = left.depth >= LONG_STRETCH && cells > caches().l1 * 2 / 3;
    let product = Product {
        left,
        row_offsets: std::array::from_fn(|row| row * left.row_step),
        cuts,
        right: right.flat().as_ptr(),
        right_stride: right.stride(),
        out,
        out_stride,
        columns,
        is_continued,
        bias,
        raise,
        descent,
        is_cold,
        prefetches: is_cold || !prefetcher.is_idle(),
    };
    dispatch(&product, prefetcher);
}

#[inline(never)]
fn dispatch(product: &Product<'_>, prefetcher: &mut Prefetcher) {
    #[cfg(target_arch = "x86_64")]
    if let Some(bf16) = super::bf16::Bf16::when(product.left.is_paired()) {
        return bf16.run(product, prefetcher);
    }
    vectorized!(product.out_stride, simd => product.run(simd, Fused, prefetcher));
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
    is_continued: bool,
    bias: Option<*const f32>,
    raise: &'a [f32],
    descent: Option<(&'a Update, *mut f32)>,
    /// Whether each tile prefetches the next one's place in the output.
    is_cold: bool,
    prefetches: bool,
}

/// Sums that are held in registers.
type Tile<S, const ROWS: usize, const VECTORS: usize> = [[Vector<S>; VECTORS]; ROWS];

/// Adds `term(row, vector)` to each of a tile's `sums`.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
fn add<S: Simd, const ROWS: usize, const VECTORS: usize>(
    sums: &mut Tile<S, ROWS, VECTORS>,
    term: impl Fn(usize, usize) -> Vector<S>,
) {
    for r in 0..ROWS {
        for v in 0..VECTORS {
            sums[r][v] += term(r, v);
        }
    }
}

/// The first row and column of a tile, and where its sums are written, with what stride.
#[derive(Clone, Copy)]
struct Place {
    row: usize,
    column: usize,
    sums: *mut f32,
    stride: usize,
}

#[allow(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
impl Product<'_> {
    /// Covers the output with the largest tiles whose sums fit in the registers.
    #[inline(always)]
    pub(super) fn run<S: Simd>(
        &self,
        simd: S,
        op: impl MultiplyAdd<S>,
        prefetcher: &mut Prefetcher,
    ) {
        assert!(self.out_stride.is_multiple_of(lanes(simd)));
        let has_32_registers = lanes(simd) == 16 || cfg!(target_arch = "aarch64");
        let mut column = 0;
        while column < self.columns {
            column = match (self.columns - column).div_ceil(lanes(simd)) {
                1 => self.cover::<S, 8, 1>(simd, op, column, prefetcher),
                8.. if !has_32_registers && self.left.rows == 1 => {
                    self.cover::<S, 1, 8>(simd, op, column, prefetcher)
                }
                _ if !has_32_registers => self.cover::<S, 6, 2>(simd, op, column, prefetcher),
                2 => self.cover::<S, 8, 2>(simd, op, column, prefetcher),
                3 => self.cover::<S, 8, 3>(simd, op, column, prefetcher),
                _ => self.cover::<S, 6, 4>(simd, op, column, prefetcher),
            };
        }
    }

    /// Computes the columns from `first` on that tiles of this width fill, and returns their end.
    #[inline(always)]
    fn cover<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        op: impl MultiplyAdd<S>,
        first: usize,
        prefetcher: &mut Prefetcher,
    ) -> usize {
        let width = VECTORS * lanes(simd);
        let end = first + (self.columns - first).div_ceil(lanes(simd)) / VECTORS * width;
        // A gradient is applied a tile at a time, which the processor overlaps with the next tile.
        let mut gradient = MaybeUninit::<Tile<S, ROWS, VECTORS>>::uninit();
        let (mut row, mut column) = (0, first);
        while row < self.left.rows {
            let (sums, stride) = match self.descent {
                Some(_) => (gradient.as_mut_ptr().cast(), width),
                None => (self.out.wrapping_add(row * self.out_stride + column), self.out_stride),
            };
            let place = Place { row, column, sums, stride };
            // Two tiles of 4 keep more sums in flight than a tile of 6 and one of 2.
            let left = self.left.rows - row;
            let rows = match if left == 8 && ROWS == 6 { 4 } else { left } {
                left if left >= ROWS => self.tile::<S, ROWS, VECTORS>(simd, op, place, prefetcher),
                4.. => self.tile::<S, 4, VECTORS>(simd, op, place, prefetcher),
                2.. => self.tile::<S, 2, VECTORS>(simd, op, place, prefetcher),
                _ => self.tile::<S, 1, VECTORS>(simd, op, place, prefetcher),
            };
            self.descend::<S, VECTORS>(simd, place, rows);
            (row, column) =
                if column + width < end { (row, column + width) } else { (row + rows, first) };
        }
        end
    }

    /// Computes `ROWS × VECTORS` vectors in registers, and returns `ROWS`.
    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        op: impl MultiplyAdd<S>,
        place: Place,
        prefetcher: &mut Prefetcher,
    ) -> usize {
        let (Place { row, column, .. }, width, left) = (place, lanes(simd), &self.left);
        let mut subtrees = [const { MaybeUninit::uninit() }; LEVELS];
        let mut sums = [[splat(simd, 0.0); VECTORS]; ROWS];
        if self.is_continued {
            for r in 0..ROWS {
                for v in 0..VECTORS {
                    let at = place.sums.wrapping_add(r * place.stride + v * width);
                    // SAFETY: `cover` keeps the tile inside the output.
                    sums[r][v] = unsafe { at.cast::<Vector<S>>().read_unaligned() };
                }
            }
        }
        let (mut leaf, mut depth, mut fetched) = (0_usize, 0, 0);
        let mut next = [
            left.cells.as_ptr().wrapping_add(row * left.row_step),
            self.right.wrapping_add(column),
        ];
        loop {
            let cut = self.cuts.get(leaf).map(|cut| cut >> (left.terms_in_cell - 1));
            let end = cut.map_or(left.depth, |cut| cut.min(left.depth));
            while depth < end {
                let mut terms = end - depth;
                if self.prefetches {
                    let stretch = if prefetcher.is_idle() { LONG_STRETCH } else { STRETCH };
                    terms = terms.min(stretch * LINE / width);
                    prefetcher
                        .fetch((ROWS * VECTORS * width * terms).div_ceil(384).min(STRETCH / 2));
                    while self.is_cold && fetched * left.depth < (depth + terms) * ROWS {
                        self.fetch_row(row + ROWS + fetched, column, VECTORS * width);
                        fetched += 1;
                    }
                }
                // SAFETY: `next` is at the tile's term number `depth`, and `end` is within the depth.
                unsafe { self.accumulate(simd, op, &mut sums, &mut next, terms) };
                depth += terms;
            }
            let level = leaf.trailing_ones() as usize;
            for subtree in &subtrees[..level] {
                // SAFETY: this level's bit is set in `leaf`, so an earlier leaf wrote it.
                let subtree: &Tile<S, ROWS, VECTORS> = unsafe { subtree.assume_init_ref() };
                add::<S, ROWS, VECTORS>(
                    &mut sums,
                    #[inline(always)]
                    |r, v| subtree[r][v],
                );
            }
            if cut.is_none() {
                break;
            }
            subtrees[level].write(sums);
            sums = [[splat(simd, 0.0); VECTORS]; ROWS];
            leaf += 1;
        }
        self.merge(simd, sums, place);
        ROWS
    }

    /// Adds some `terms` to a tile's `sums`, and moves the `next` cells of both operands past them.
    ///
    /// # Safety
    /// From `next` on, the left operand must have `ROWS` rows of that many terms, and the right one
    /// that many rows of `VECTORS` vectors.
    #[inline(always)]
    unsafe fn accumulate<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        op: impl MultiplyAdd<S>,
        sums: &mut Tile<S, ROWS, VECTORS>,
        next: &mut [*const f32; 2],
        terms: usize,
    ) {
        for _ in 0..terms {
            let ([left_at, right_at], mut right) = (*next, [splat(simd, 0.0); VECTORS]);
            for v in 0..VECTORS {
                // SAFETY: the caller vouches for this vector.
                right[v] = load(simd, unsafe {
                    from_raw_parts(right_at.add(v * lanes(simd)), lanes(simd))
                });
            }
            for r in 0..ROWS {
                // SAFETY: the caller vouches for this cell.
                let cell = splat(simd, unsafe { *left_at.add(self.row_offsets[r]) });
                for v in 0..VECTORS {
                    sums[r][v] = op.apply(cell, right[v], sums[r][v]);
                }
            }
            *next = [
                left_at.wrapping_add(self.left.depth_step),
                right_at.wrapping_add(self.right_stride),
            ];
        }
    }

    /// Adds what the [`Merge`] asks for to a finished tile, and writes it to its `place`.
    #[inline(always)]
    fn merge<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        mut sums: Tile<S, ROWS, VECTORS>,
        place: Place,
    ) {
        let (Place { row, column, .. }, width) = (place, lanes(simd));
        if let Some(bias) = self.bias {
            add::<S, ROWS, VECTORS>(
                &mut sums,
                #[inline(always)]
                // SAFETY: `multiply` checked that the bias covers the output's padded columns.
                |_, v| load(simd, unsafe { from_raw_parts(bias.add(column + v * width), width) }),
            );
        }
        if let Some(raise) = self.raise.get(row..row + ROWS) {
            add::<S, ROWS, VECTORS>(
                &mut sums,
                #[inline(always)]
                |r, _| splat(simd, raise[r]),
            );
        }
        for r in 0..ROWS {
            for v in 0..VECTORS {
                let at = place.sums.wrapping_add(r * place.stride + v * width).cast::<Vector<S>>();
                // SAFETY: `cover` keeps the tile inside the output, or gives it room of its own.
                unsafe { at.write_unaligned(sums[r][v]) };
            }
        }
    }

    /// Prefetches some cells of the output, and their moments.
    #[inline(always)]
    fn fetch_row(&self, row: usize, column: usize, cells: usize) {
        let at = row * self.out_stride + column;
        fetch_now(self.out.wrapping_add(at), cells);
        if let Some((update, moments)) = self.descent {
            let count = update.rule.moments();
            fetch_now(moments.wrapping_add(count * at), count * cells);
        }
    }

    /// Moves a tile of the output against the gradient at `place`, if that is what was asked for.
    #[inline(always)]
    fn descend<S: Simd, const VECTORS: usize>(&self, simd: S, place: Place, rows: usize) {
        let Some((&update, moments)) = self.descent else { return };
        let (width, count, out, stride) =
            (lanes(simd), update.rule.moments(), self.out, self.out_stride);
        for r in 0..rows {
            let at = (place.row + r) * stride + place.column;
            // SAFETY: `tile` has written these sums, the tile is inside the output, and `multiply`
            // checked that there are `count` moments for each of its cells.
            let (gradients, weights, moments) = unsafe {
                (
                    place.sums.cast::<[Vector<S>; VECTORS]>().add(r).read(),
                    from_raw_parts_mut(out.add(at), VECTORS * width),
                    from_raw_parts_mut(moments.add(count * at), count * VECTORS * width),
                )
            };
            update.step(simd, weights, moments, gradients);
        }
    }
}
