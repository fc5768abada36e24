//! Walking over a matrix in groups of rows, and in runs of adjacent columns.

use std::ops::Range;

use super::LINE;

/// Rows that a kernel takes through one column of vectors after another.
pub(super) const GROUP: usize = 32;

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
pub(super) fn runs<const N: usize>(width: usize) -> impl Iterator<Item = usize> {
    assert!(width >= N);
    (0..width.div_ceil(N)).map(move |index| (index * N).min(width - N))
}

#[inline(always)]
pub(super) fn run<T: Copy, const N: usize>(values: &[T], at: usize) -> [T; N] {
    *values[at..].first_chunk().expect("the run is inside the row")
}
