//! Walking over a table in blocks: in parallel, in any layout, and at full vector width.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use ndarray::{Array2, ArrayView2, Axis, CowArray, Ix2, s};

use super::Table;
use crate::kernels::{Number, copy_rows, interrupt, runs, threads};
use crate::{Float, Result};

/// The most terms that one product sums, which bounds its rounding in `f32`.
pub const BLOCK: usize = 1024;

/// The numbers in a vector.
pub const LANES: usize = 8;

/// Starts partial results of about `cells` numbers each, which threads fill separately.
///
/// Their number depends on their size and not on the threads, so that sums keep their order.
pub fn partials<S>(cells: usize, start: impl FnMut() -> S) -> Vec<S> {
    let affordable = ((1 << 22) / cells.max(1)).clamp(1, 16);
    std::iter::repeat_with(start).take(1 << affordable.ilog2()).collect()
}

/// Shares `0..length` between partial results. Visits each share in blocks of at most `block`.
///
/// Each visit is told how many of the `threads` are its own. Returns the error of the earliest
/// block that fails.
pub fn fill_partials<S: Send>(
    partials: &mut [S],
    length: usize,
    block: usize,
    threads: usize,
    visit: impl Fn(&mut S, Range<usize>, usize) -> Result<()> + Sync,
) -> Result<()> {
    let used = (length / block).next_power_of_two().min(partials.len());
    let tasks = partials.iter_mut().zip(even_parts(0..length, used));
    threads::try_for_each(used.min(threads), tasks, |(partial, share)| {
        blocks(share, block).try_for_each(|block| {
            interrupt::check();
            visit(partial, block, (threads / used).max(1))
        })
    })
}

/// Cuts a range into even blocks of at most `block`.
pub fn blocks(range: Range<usize>, block: usize) -> impl Iterator<Item = Range<usize>> {
    let count = range.len().div_ceil(block);
    even_parts(range, count)
}

fn even_parts(range: Range<usize>, count: usize) -> impl Iterator<Item = Range<usize>> {
    let edge =
        move |part: usize| range.start + range.len() / count * part + part.min(range.len() % count);
    (0..count).map(move |part| edge(part)..edge(part + 1))
}

/// A block whose rows are slices: borrowed if they already are, copied otherwise.
pub struct Block<'a, T>(CowArray<'a, T, Ix2>);

impl<'a, T: Float> Block<'a, T> {
    pub fn new(x: ArrayView2<'a, T>, rows: Range<usize>, columns: Range<usize>) -> Self {
        let block = x.slice_move(s![rows, columns]);
        if block.ncols() == 1 || block.stride_of(Axis(1)) == 1 {
            return Self(block.into());
        }
        let mut copy = Array2::zeros(block.dim());
        let rows = Vec::from_iter(0..block.nrows() as u32);
        copy_rows(copy.as_slice_mut().expect("it is new"), block, &rows);
        Self(copy.into())
    }

    pub fn table(&self) -> Table<'_> {
        Table::of(&self.0)
    }

    /// The numbers of rows and columns.
    pub fn dim(&self) -> (usize, usize) {
        self.0.dim()
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> &[T] {
        self.0.row(index).to_slice().expect("`new` made the rows contiguous")
    }
}

/// Where the vectors that cover a row start. Overlapping is quicker than a scalar tail.
#[inline(always)]
pub fn vector_starts(columns: usize) -> impl Iterator<Item = usize> {
    runs::<LANES>(columns.max(LANES))
}

/// The cells from `start` on as a vector, padded with zeros if the row is shorter than one.
#[inline(always)]
pub fn vector<S: Simd, T: Float>(simd: S, row: &[T], start: usize) -> f64x8<S> {
    let mut lanes = [0.0; LANES];
    if row.len() >= LANES {
        for (lane, cell) in lanes.iter_mut().zip(&row[start..][..LANES]) {
            *lane = cell.widen();
        }
    } else {
        for (j, lane) in lanes.iter_mut().enumerate() {
            *lane = row.get(j).map_or(0.0, |cell| cell.widen());
        }
    }
    f64x8::from_slice(simd, &lanes)
}

/// The inverse of [`vector`].
#[inline(always)]
pub fn store<S: Simd, T: Number>(vector: f64x8<S>, row: &mut [T], start: usize) {
    let lanes: [f64; LANES] = vector.into();
    if row.len() >= LANES {
        for (cell, lane) in row[start..][..LANES].iter_mut().zip(lanes) {
            *cell = T::narrow(lane);
        }
    } else {
        for (cell, lane) in row.iter_mut().zip(lanes) {
            *cell = T::narrow(lane);
        }
    }
}
