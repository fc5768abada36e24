//! Walking over rows that have no padding, in runs of adjacent columns that the compiler vectorises.

use std::ops::Range;

use super::LINE;

/// The most rows in a group.
pub(super) const GROUP: usize = 32;

/// Rows that go through each run of columns together, so that its rule is loaded once for them all.
/// A cache line that two runs share must still be in L1 for the second.
#[inline(always)]
pub(super) fn groups(rows: usize, width: usize) -> impl Iterator<Item = Range<usize>> {
    let size = if width <= 8 * LINE { GROUP } else { GROUP / 4 };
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
