//! Walking over a matrix in groups of rows, and in runs of adjacent columns.

use std::ops::Range;

use ndarray::ArrayView2;

use super::{LINE, Number};

/// Rows that a kernel takes through one column of vectors after another.
pub(crate) const GROUP: usize = 32;

/// The rows in a group if each has `width` cells and no padding. A cache line that two runs share
/// must still be in L1 for the second.
#[inline(always)]
pub(super) fn group_for(width: usize) -> usize {
    if width <= 8 * LINE { GROUP } else { GROUP / 4 }
}

#[inline(always)]
pub(super) fn groups(rows: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(size).map(move |first| first..rows.min(first + size))
}

/// Where the runs of `N` adjacent columns start. The last overlaps the one before.
#[inline(always)]
pub(crate) fn runs<const N: usize>(width: usize) -> impl Iterator<Item = usize> {
    assert!(width >= N);
    (0..width.div_ceil(N)).map(move |index| (index * N).min(width - N))
}

#[inline(always)]
pub(super) fn read_run<T: Copy, const N: usize>(values: &[T], at: usize) -> [T; N] {
    *values[at..].first_chunk().expect("the run is inside the row")
}

/// Copies some `rows` of `x` into `out`, going down a few columns at a time.
pub(crate) fn copy_rows<T: Number>(out: &mut [T], x: ArrayView2<'_, T>, rows: &[u32]) {
    assert!(
        out.len() == rows.len() * x.ncols() && rows.iter().all(|&row| (row as usize) < x.nrows())
    );
    if x.ncols() >= 8 { copy_runs::<T, 8>(out, x, rows) } else { copy_runs::<T, 1>(out, x, rows) }
}

fn copy_runs<T: Number, const N: usize>(out: &mut [T], x: ArrayView2<'_, T>, rows: &[u32]) {
    for column in runs::<N>(x.ncols()) {
        for (out, &row) in out.chunks_exact_mut(x.ncols()).zip(rows) {
            // SAFETY: `copy_rows` checked the row, and the run is inside it.
            let cells: [T; N] =
                std::array::from_fn(|i| unsafe { *x.uget([row as usize, column + i]) });
            out[column..][..N].copy_from_slice(&cells);
        }
    }
}
