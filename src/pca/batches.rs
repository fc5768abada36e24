//! Reading data in batches that are worth sharing between threads.

use std::ops::ControlFlow::Continue;

use crate::Result;
use crate::data::{Rows, Statistics, Table, Visitor};
use crate::error::check_shape;

/// The widest chunks whose covariance is formed. Its size also bounds the rows that are held.
pub const WIDEST_COVARIANCE: usize = 4096;

/// The fewest rows in any batch but the last.
///
/// Up to [`WIDEST_COVARIANCE`] this is at least `columns`, so a full batch proves the data tall.
pub fn batch_rows(columns: usize) -> usize {
    if columns <= WIDEST_COVARIANCE {
        ((1 << 17) / columns).max(2048).max(columns)
    } else {
        WIDEST_COVARIANCE.pow(2).div_ceil(columns)
    }
}

/// Reads the rows once, and counts them. Large chunks are visited where they lie, and small ones
/// joined first.
pub fn read_batches(
    rows: &mut Rows<'_>,
    columns: Option<usize>,
    visit: &mut Visitor<'_>,
) -> Result<usize> {
    let sizes = |chunk: Table<'_>| batch_rows(chunk.columns())..=usize::MAX;
    rows.read_recut(columns, &sizes, visit)
}

/// Visits every row once more, and refuses a shape other than that of the `first` reading. Only that
/// one checks every cell, so `visit` returns whether what it computed from a batch is finite.
pub fn read_again(
    data: &mut Rows<'_>,
    first: &Statistics,
    visit: &mut dyn FnMut(Table<'_>) -> Result<bool>,
) -> Result<()> {
    let rows = read_batches(data, Some(first.origin.len()), &mut |batch| {
        if visit(batch)? { Ok(Continue(())) } else { Err(batch.blame("the data")) }
    })?;
    check_shape("rows on reading again", first.rows, rows)
}
