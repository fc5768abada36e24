//! The right side of a product, packed so that a tile reads it in order.

use std::cell::Cell;

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};

use super::tile::{Place, Tile, native};
use super::{DEPTH, Real, Sums, TILE_ROWS, VECTORS};
use crate::kernels::simd::{lanes, vectorized};

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "it is read as numbers")] [u8; 64]);

const fn per_line<P>() -> usize {
    size_of::<Line>() / size_of::<P>()
}

/// The right side of products, in panels as wide as a tile, each padded with zeros to whole vectors.
#[derive(Clone, Default)]
pub(crate) struct Panels<P> {
    lines: Vec<Line>,
    depth: usize,
    columns: usize,
    /// The numbers in a vector.
    lanes: usize,
    number: std::marker::PhantomData<P>,
}

impl<P: Real> Panels<P> {
    #[cfg(any(test, feature = "pca"))]
    pub fn of(right: ArrayView2<'_, P>) -> Self {
        let mut panels = Self::default();
        panels.pack(right);
        panels
    }

    /// `out = left · self`.
    #[cfg(any(test, feature = "pca"))]
    pub fn multiply(&self, out: ArrayViewMut2<'_, P>, left: ArrayView2<'_, P>) {
        self.run(out, (left, 0), Sums::Replace, None);
    }

    /// Lends `work` this thread's room.
    pub(super) fn with_room(work: impl FnOnce(&mut Self)) {
        thread_local!(static ROOM: Cell<Vec<Line>> = const { Cell::new(Vec::new()) });

        let mut panels = Self { lines: ROOM.take(), ..Self::default() };
        work(&mut panels);
        ROOM.set(panels.lines);
    }

    pub(super) fn pack(&mut self, right: ArrayView2<'_, P>) {
        /// The terms that are copied together, which lie in one cache line of a transposed matrix.
        const RUN: usize = 16;

        (self.depth, self.columns) = right.dim();
        let lines = self.depth * self.columns.div_ceil(per_line::<P>());
        self.lines.resize(lines.max(self.lines.len()), Line([0; 64]));
        let (cells, depth, columns) =
            (self.lines.as_mut_ptr().cast::<P>(), self.depth, self.columns);
        let (start, [down, across]) = (right.as_ptr(), [0, 1].map(|axis| right.strides()[axis]));
        vectorized!(0, simd => {
            let len = native::<P, _>(simd);
            self.lanes = len;
            for terms in (0..depth).step_by(RUN).map(|first| first..depth.min(first + RUN)) {
                for first in (0..columns).step_by(VECTORS * len) {
                    let own = (columns - first).min(VECTORS * len);
                    let (width, whole) = (own.next_multiple_of(len), if across == 1 && own >= len { own } else { 0 });
                    let from = |term: usize, column: usize| start.wrapping_offset(term as isize * down + (first + column) as isize * across);
                    let to = |term: usize, column: usize| cells.wrapping_add(first * depth + term * width + column);
                    // SAFETY: `from` names cells of `right`, and `to` cells of a panel, for which there is room.
                    unsafe {
                        for term in terms.clone() {
                            if own < width {
                                to(term, width - len).write_bytes(0, len);
                            }
                            // The last vector may overlap the one before.
                            for column in (0..whole).step_by(len).map(|column| column.min(whole - len)) {
                                to(term, column).copy_from_nonoverlapping(from(term, column), len);
                            }
                        }
                        for column in whole..own {
                            for term in terms.clone() {
                                *to(term, column) = *from(term, column);
                            }
                        }
                    }
                }
            }
        });
    }

    /// The panel that starts at the column `first`.
    pub(super) fn panel(&self, first: usize) -> ArrayView2<'_, P> {
        // SAFETY: any bytes are valid numbers, and a line is aligned for them.
        let cells = unsafe { &self.lines.align_to::<P>().1[first * self.depth..] };
        let columns = (self.columns - first).min(VECTORS * self.lanes);
        let shape = (self.depth, columns).strides((columns.next_multiple_of(self.lanes), 1));
        ArrayView2::from_shape(shape, cells).expect("the panel is there")
    }

    /// Merges into `out` the product of `left` and the panels from the column `start` on. With a `diagonal`,
    /// row `i` is only needed up to column `diagonal + i`.
    pub(super) fn run(
        &self,
        mut out: ArrayViewMut2<'_, P>,
        (left, start): (ArrayView2<'_, P>, usize),
        sums: Sums,
        diagonal: Option<usize>,
    ) {
        let (width, diagonal) = (out.ncols(), diagonal.unwrap_or(out.ncols()));
        assert!(left.dim() == (out.nrows(), self.depth) && start + width <= self.columns);
        assert!(start.is_multiple_of(VECTORS * self.lanes));
        assert!(width <= 1 || out.nrows() == 0 || out.strides()[1] == 1);
        let ([down, across], out_stride) =
            ([0, 1].map(|axis| left.strides()[axis]), out.strides()[0]);
        // Terms that lie far apart would evict each other from the cache, so a tile's are copied together.
        let is_copied = down == 1 && across > 64 && self.depth <= DEPTH;
        let mut copy = std::mem::MaybeUninit::<[P; TILE_ROWS * DEPTH]>::uninit();
        let (rows, out, copy) = (left.nrows(), out.as_mut_ptr(), copy.as_mut_ptr().cast::<P>());
        vectorized!(0, simd => {
            let len = native::<P, _>(simd);
            assert!(len == self.lanes);
            let most = if lanes(simd) == 16 || cfg!(target_arch = "aarch64") { TILE_ROWS } else { TILE_ROWS / 2 };
            for row in (0..rows).step_by(most) {
                let height = most.min(rows - row);
                let columns = width.min(diagonal + row + height);
                let mut tile = Tile {
                    left: left.as_ptr().wrapping_offset(row as isize * down),
                    // Rows past the end repeat the last one.
                    offsets: std::array::from_fn(|r| r.min(height - 1) as isize * down),
                    step: across,
                    depth: self.depth,
                    height,
                    out_stride,
                    sums,
                };
                if is_copied && height == most {
                    for term in 0..self.depth {
                        // SAFETY: these are `most` contiguous cells of a column of `left`, and there is room.
                        unsafe { copy.add(term * most).copy_from_nonoverlapping(tile.left.offset(term as isize * across), most) };
                    }
                    (tile.left, tile.step) = (copy, most as isize);
                }
                for first in (0..columns).step_by(VECTORS * len) {
                    let place = Place {
                        right: self.lines.as_ptr().cast::<P>().wrapping_add((start + first) * self.depth),
                        stride: (self.columns - start - first).min(VECTORS * len).next_multiple_of(len),
                        out: out.wrapping_offset(row as isize * out_stride + first as isize),
                        columns: (columns - first).min(VECTORS * len),
                    };
                    // SAFETY: the tile lies inside `left` and `out`, and its panel has that many vectors.
                    unsafe {
                        match (height, most) {
                            (1, _) => tile.cover::<_, 1>(simd, place),
                            (_, TILE_ROWS) => tile.cover::<_, TILE_ROWS>(simd, place),
                            _ => tile.cover::<_, { TILE_ROWS / 2 }>(simd, place),
                        }
                    }
                }
            }
        });
    }
}
