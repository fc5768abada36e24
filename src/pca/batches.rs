//! Reading data in batches that are worth sharing between threads.

use std::ops::ControlFlow::{Break, Continue};

use crate::data::{Joiner, Table, Visitor};
use crate::error::{check_columns, check_shape};
use crate::{Chunks, Result};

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

/// Data that a solver can read again and again.
pub enum Source<'a, 'b> {
    Memory(Table<'a>),
    /// `rows` is known after the first reading.
    Chunks {
        chunks: &'b mut dyn Chunks,
        rows: Option<usize>,
        columns: usize,
    },
}

impl Source<'_, '_> {
    /// Visits every row once, and refuses a reading whose shape has changed.
    pub fn read(&mut self, visit: &mut dyn FnMut(Table<'_>) -> Result<()>) -> Result<()> {
        match self {
            Self::Memory(table) => visit(*table),
            Self::Chunks { chunks, rows, columns } => {
                let mut found = 0;
                read_batches(*chunks, &mut |batch| {
                    check_shape("columns on reading again", *columns, batch.columns())?;
                    found += batch.rows();
                    visit(batch).map(Continue)
                })?;
                check_shape("rows on reading again", *rows.get_or_insert(found), found)
            }
        }
    }
}

/// Reads the chunks once. Large ones are visited where they lie, and small ones joined first.
pub fn read_batches(chunks: &mut dyn Chunks, visit: &mut Visitor<'_>) -> Result<()> {
    let mut rows_before = 0;
    let mut visit = |batch: Table<'_>| {
        let flow = visit(batch).map_err(|error| error.after_rows(rows_before));
        rows_before += batch.rows();
        flow
    };

    let mut joiner = Joiner::default();
    // An error is kept from `chunks`, which would count its row from the chunk and not the batch.
    let mut outcome = Ok(Continue(()));
    let mut columns = None;
    chunks.read(&mut |chunk| {
        let found = chunk.columns();
        check_shape("columns in every chunk", *columns.get_or_insert(found), found)?;
        outcome = check_columns(found)
            .and_then(|()| joiner.push(chunk, batch_rows(found)..=usize::MAX, &mut visit));
        Ok(*outcome.as_ref().unwrap_or(&Break(())))
    })?;
    if outcome?.is_continue() { joiner.finish(&mut visit) } else { Ok(()) }
}
