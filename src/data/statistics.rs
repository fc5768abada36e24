//! Column statistics, for networks and PCA alike: taken a block at a time, and merged.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use ndarray::azip;

use super::blocks::{Block, LANES, store, vector, vector_starts};
use crate::kernels::{View, vectorized};
use crate::{Float, Result};

/// Beyond this, a block's sum could overflow.
const LARGEST_CELL: f64 = 1e300;

/// Rows observed together, so that the running values are loaded and stored less often.
const GROUP: usize = 8;

/// What is known about the columns after some rows.
///
/// A mean is `origin + offset`. The origin is a cell of the column, so distances from it lose
/// nothing however far from zero the column lies.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    pub rows: usize,
    pub origin: Vec<f64>,
    pub offset: Vec<f64>,
    pub low: Vec<f64>,
    pub high: Vec<f64>,
    /// The cells that are not missing, and their variance. Both are empty unless [`Self::of_scaled`].
    pub present: Vec<f64>,
    pub variance: Vec<f64>,
}

impl Statistics {
    /// Summarises a block of at least one row, and refuses its first bad cell.
    pub fn of<T: Float>(block: &Block<'_, T>, first_row: usize) -> Result<Self> {
        let (shape @ (rows, _), row) = (block.dim(), |i| block.row(i));
        let origin: Vec<f64> = row(0).iter().map(|cell| cell.widen()).collect();
        let [mut offset, low, high] = vectorized!(0, simd => scan(simd, shape, row, &origin));
        offset.iter_mut().for_each(|sum| *sum /= rows as f64);

        let usable = |value: &f64| value.abs() <= LARGEST_CELL;
        if !offset.iter().chain(&low).chain(&high).all(usable) {
            let checked = block.table().check_within("the data", LARGEST_CELL);
            checked.map_err(|error| error.after_rows(first_row))?;
        }
        Ok(Self { rows, origin, offset, low, high, ..Self::default() })
    }

    /// Summarises scaled cells, which are safe to square, and among which NaN marks a gap. The rows'
    /// padding makes up a whole vector of columns, so ignore any beyond the real ones.
    pub fn of_scaled(cells: View<'_>) -> Self {
        let shape @ (rows, columns) = (cells.rows(), cells.columns().next_multiple_of(LANES));
        let row = |i| cells.padded_row(i);
        let start = |&cell: &f32| if cell.is_nan() { 0.0 } else { cell.into() };
        let origin: Vec<f64> = row(0)[..columns].iter().map(start).collect();
        let [mut offset, low, high, mut variance, present] =
            vectorized!(0, simd => scan(simd, shape, row, &origin));
        for ((offset, variance), count) in offset.iter_mut().zip(&mut variance).zip(&present) {
            *offset /= count.max(1.0);
            *variance = (*variance / count.max(1.0) - *offset * *offset).max(0.0);
        }
        Self { rows, origin, offset, low, high, present, variance }
    }

    /// Takes in more rows, and returns how far their means lay from the old ones.
    pub fn merge(&mut self, other: Self) -> Vec<f64> {
        if self.rows == 0 {
            *self = other;
            return Vec::new();
        }
        self.rows += other.rows;
        // One short loop for each statistic, which the compiler vectorises.
        let mut gaps = other.origin;
        azip!((gap in &mut gaps, origin in &self.origin, ours in &self.offset, theirs in &other.offset)
            *gap = (*gap - origin) + (theirs - ours));
        azip!((low in &mut self.low, &other in &other.low) *low = low.min(other));
        azip!((high in &mut self.high, &other in &other.high) *high = high.max(other));
        if self.present.is_empty() {
            let weight = other.rows as f64 / self.rows as f64;
            azip!((offset in &mut self.offset, gap in &gaps) *offset += weight * gap);
            return gaps;
        }
        azip!((count in &mut self.present, offset in &mut self.offset, ours in &mut self.variance,
            more in &other.present, theirs in &other.variance, gap in &gaps) {
            *count += more;
            let weight = more / count.max(1.0);
            *offset += weight * gap;
            *ours = (1.0 - weight) * (*ours + weight * gap * gap) + weight * theirs;
        });
        gaps
    }

    /// Those of all `parts` together.
    pub fn merged(parts: Vec<Self>) -> Self {
        let mut all = Self::default();
        parts.into_iter().filter(|part| part.rows > 0).for_each(|part| drop(all.merge(part)));
        all
    }

    pub fn columns(&self) -> Range<usize> {
        0..self.origin.len()
    }

    pub fn mean(&self, column: usize) -> f64 {
        self.origin[column] + self.offset[column]
    }

    /// The distance between a column's extremes.
    pub fn range(&self, column: usize) -> f64 {
        self.high[column] - self.low[column]
    }

    /// A column's largest distance from zero.
    pub fn magnitude(&self, column: usize) -> f64 {
        self.high[column].max(-self.low[column])
    }
}

/// Each column's sum of distances from `origin`, which NaN spoils, and its lowest and highest cell.
/// With an `N` of 5, NaN is left out instead, and the sum of squares and the count follow.
#[inline(always)]
fn scan<'a, S: Simd, T: Float, const N: usize>(
    simd: S,
    (rows, columns): (usize, usize),
    row: impl Fn(usize) -> &'a [T],
    origin: &[f64],
) -> [Vec<f64>; N] {
    let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
    let mut start = [zero; N];
    (start[1], start[2]) = (one * f64::INFINITY, one * f64::NEG_INFINITY);
    let mut running = Vec::with_capacity(vector_starts(columns).count());
    for at in vector_starts(columns) {
        running.push((at, vector(simd, origin, at), start));
    }

    for first in (0..rows).step_by(GROUP) {
        // Padding with row 0 changes nothing but a count.
        let mut group = [row(0); GROUP];
        for (cells, index) in group.iter_mut().zip(first..rows) {
            *cells = row(index);
        }
        for (at, origin, values) in &mut running {
            let mut held = *values;
            for cells in &group[..if N == 3 { GROUP } else { GROUP.min(rows - first) }] {
                let x = vector(simd, &cells[..columns], *at);
                match &mut held[..] {
                    [sum, low, high] => {
                        (*sum, *low, *high) = (*sum + (x - *origin), low.min(x), high.max(x));
                    }
                    [sum, low, high, squares, count] => {
                        let distance = x.is_nan().select(zero, x - *origin);
                        (*sum, *squares) = (*sum + distance, distance.mul_add(distance, *squares));
                        (*low, *high) =
                            (x.simd_lt(*low).select(x, *low), x.simd_gt(*high).select(x, *high));
                        *count += x.is_nan().select(zero, one);
                    }
                    _ => unreachable!("`N` is 3 or 5"),
                }
            }
            *values = held;
        }
    }

    let mut results = [(); N].map(|()| vec![0.0; columns]);
    for (at, _, values) in running {
        for (result, value) in results.iter_mut().zip(values) {
            store(value, result, at);
        }
    }
    results
}

#[test]
fn merged_blocks_leave_out_gaps() {
    let nan = f32::NAN;
    let mut all = Statistics::default();
    for rows in [&[[nan, 1.0], [nan, 3.0]][..], &[[nan, 5.0], [2.0, nan], [4.0, 7.0]]] {
        let padded = Vec::from_iter(rows.iter().flat_map(|row| row.repeat(LANES / 2)));
        all.merge(Statistics::of_scaled(View::new(&padded, rows.len(), 2, LANES)));
    }
    let column = |j| [all.mean(j), all.present[j], all.variance[j], all.low[j], all.high[j]];
    assert_eq!([0, 1].map(column), [[3.0, 2.0, 1.0, 2.0, 4.0], [4.0, 4.0, 5.0, 1.0, 7.0]]);
}
