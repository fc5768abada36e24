//! The mean and extremes of each column, merged block by block.

use std::ops::Range;

use super::blocks::{Rows, vectorized};
use crate::{Error, Float, Result};

/// Beyond this, a block's sum could overflow.
const LARGEST_CELL: f64 = 1e300;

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
    pub fn of<T: Float>(block: &Rows<'_, T>, first_row: usize) -> Result<Self> {
        let (rows, columns) = block.dim();
        let origin: Vec<f64> = block.row(0).iter().map(|cell| cell.widen()).collect();
        let (mut offset, mut low, mut high) = (vec![0.0; columns], origin.clone(), origin.clone());
        vectorized(
            #[inline(always)]
            || {
                for row in block.iter() {
                    observe(row, &origin, &mut offset, &mut low, &mut high);
                }
            },
        );
        offset.iter_mut().for_each(|sum| *sum /= rows as f64);

        let usable = |value: &f64| value.abs() <= LARGEST_CELL;
        if !offset.iter().chain(&low).chain(&high).all(usable) {
            for (row, cells) in (first_row..).zip(block.iter()) {
                if let Some(column) = cells.iter().position(|cell| !usable(&cell.widen())) {
                    return Err(Error::bad_cell("the data", cells[column].widen(), row, column));
                }
            }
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

#[inline(always)]
fn observe<T: Float>(
    row: &[T],
    origin: &[f64],
    sum: &mut [f64],
    low: &mut [f64],
    high: &mut [f64],
) {
    for ((((cell, origin), sum), low), high) in row.iter().zip(origin).zip(sum).zip(low).zip(high) {
        let cell = cell.widen();
        *sum += cell - origin;
        // Unlike `min` and `max`, these are one instruction each. The sum catches NaN.
        *low = if cell < *low { cell } else { *low };
        *high = if cell > *high { cell } else { *high };
    }
}
