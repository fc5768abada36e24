//! Winner-take-all: cells that lose become 0. Those that tie with a winner win too.

use fearless_simd::prelude::*;

use super::runs::groups;
use super::simd::{lanes, load, map_with, splat, store, vectorized};
use super::{Buffer, View, ViewMut};

/// Keeps the `k` largest cells of each row.
pub(crate) fn keep_in_rows(mut cells: ViewMut<'_>, k: usize, scratch: &mut Buffer) {
    let mut sorted = scratch.dense(1, cells.columns());
    for row in 0..cells.rows() {
        let (row, sorted) = (cells.row_mut(row), sorted.row_mut(0));
        sorted.copy_from_slice(row);
        let least = *sorted.select_nth_unstable_by(row.len() - k, f32::total_cmp).1;
        row.iter_mut().for_each(|cell| *cell = if *cell < least { 0.0 } else { *cell });
    }
}

/// Keeps each column's largest cell in every group of this many `rivals`.
pub(crate) fn keep_in_columns(mut cells: ViewMut<'_>, rivals: usize) {
    vectorized!(cells.stride(), simd => for rows in groups(cells.rows(), rivals) {
        let mut group = cells.rows_mut(rows);
        for column in (0..group.padded_width()).step_by(lanes(simd)) {
            let mut largest = splat(simd, f32::MIN);
            for cells in group.view().down(simd, column) {
                largest = largest.max(cells);
            }
            for cells in group.down_mut(simd, column) {
                let own = load(simd, cells);
                store(simd, own.simd_lt(largest).select(splat(simd, 0.0), own), cells);
            }
        }
    });
}

/// Zeroes the `deltas` of the `outputs` that lost.
pub(crate) fn silence_losers(mut deltas: ViewMut<'_>, outputs: View<'_>) {
    vectorized!(deltas.stride(), simd => map_with(
        simd,
        deltas.flat_mut(),
        outputs.flat(),
        #[inline(always)] |delta, output| output.simd_eq(0.0).select(splat(simd, 0.0), delta),
    ));
}
