//! The mean and extremes of each column, merged block by block.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f64x8};

use super::blocks::{Block, store, vector, vector_starts};
use crate::kernels::level;
use crate::{Float, Result};

/// Beyond this, a block's sum could overflow.
const LARGEST_CELL: f64 = 1e300;

/// Rows observed together, so that the running values are loaded and stored less often.
const GROUP: usize = 8;

/// What is known about the columns after some rows.
///
/// A mean is `origin + offset`. The origin is a cell of the column, so distances from it lose
/// nothing however far from zero the column lies.
#[derive(Clone)]
pub struct Summary {
    pub rows: usize,
    pub origin: Vec<f64>,
    pub offset: Vec<f64>,
    low: Vec<f64>,
    high: Vec<f64>,
}

impl Summary {
    /// Summarises a block of at least one row, and refuses its first bad cell.
    pub fn of<T: Float>(block: &Block<'_, T>, first_row: usize) -> Result<Self> {
        let (rows, _) = block.dim();
        let origin: Vec<f64> = block.row(0).iter().map(|cell| cell.widen()).collect();
        let [mut offset, low, high] = dispatch!(level(), simd => scan(simd, block, &origin));
        offset.iter_mut().for_each(|sum| *sum /= rows as f64);

        let usable = |value: &f64| value.abs() <= LARGEST_CELL;
        if !offset.iter().chain(&low).chain(&high).all(usable) {
            block
                .table()
                .check_within("the data", LARGEST_CELL)
                .map_err(|e| e.after_rows(first_row))?;
        }
        Ok(Self { rows, origin, offset, low, high })
    }

    /// Takes in more rows, and returns how far their means lay from the old ones.
    pub fn merge(&mut self, other: &Self) -> Vec<f64> {
        self.rows += other.rows;
        let weight = other.rows as f64 / self.rows as f64;
        let merge_column = |j: usize| {
            let gap = (other.origin[j] - self.origin[j]) + (other.offset[j] - self.offset[j]);
            self.offset[j] += weight * gap;
            self.low[j] = self.low[j].min(other.low[j]);
            self.high[j] = self.high[j].max(other.high[j]);
            gap
        };
        other.columns().map(merge_column).collect()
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

/// Each column's sum of distances from row 0, its lowest cell and its highest. NaN spoils the sum.
#[inline(always)]
fn scan<S: Simd, T: Float>(simd: S, block: &Block<'_, T>, origin: &[f64]) -> [Vec<f64>; 3] {
    let (rows, columns) = block.dim();
    let mut running = Vec::with_capacity(vector_starts(columns).count());
    for at in vector_starts(columns) {
        let origin = vector(simd, origin, at);
        running.push((at, origin, [f64x8::splat(simd, 0.0), origin, origin]));
    }

    for first in (0..rows).step_by(GROUP) {
        // Padding with row 0 changes nothing.
        let mut group = [block.row(0); GROUP];
        for (row, index) in group.iter_mut().zip(first..rows) {
            *row = block.row(index);
        }
        for (at, origin, values) in &mut running {
            let [mut sum, mut low, mut high] = *values;
            for row in group {
                let cells = vector(simd, &row[..columns], *at);
                (sum, low, high) = (sum + (cells - *origin), low.min(cells), high.max(cells));
            }
            *values = [sum, low, high];
        }
    }

    let mut results = [(); 3].map(|()| vec![0.0; columns]);
    for (at, _, values) in running {
        for (result, value) in results.iter_mut().zip(values) {
            store(value, result, at);
        }
    }
    results
}
