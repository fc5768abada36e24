//! Reading data in batches that are worth sharing between threads.

use std::ops::ControlFlow::{self, Break, Continue};

use ndarray::{ArrayView2, Axis};

use crate::data::Table;
use crate::error::check_shape;
use crate::{Chunks, Error, Float, Result};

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

type Visit<'a> = dyn FnMut(Table<'_>) -> Result<ControlFlow<()>> + 'a;

/// Reads the chunks once. Large ones are visited where they lie, and small ones joined first.
pub fn read_batches(chunks: &mut dyn Chunks, visit: &mut Visit<'_>) -> Result<()> {
    let mut rows_before = 0;
    let mut visit = |batch: Table<'_>| {
        let flow = visit(batch).map_err(|error| error.after_rows(rows_before));
        rows_before += batch.rows();
        flow
    };

    let (mut singles, mut doubles) = (Joiner::<f32>::default(), Joiner::<f64>::default());
    // An error is kept from `chunks`, which would count its row from the chunk and not the batch.
    let mut outcome = Ok(Continue(()));
    let mut columns = None;
    chunks.read(&mut |chunk| {
        let found = chunk.columns();
        check_shape("columns in every chunk", *columns.get_or_insert(found), found)?;
        outcome = match chunk {
            _ if found == 0 => Err(Error::NoColumns),
            Table::F32(x) => singles.push(x, &mut visit),
            Table::F64(x) => doubles.push(x, &mut visit),
        };
        Ok(*outcome.as_ref().unwrap_or(&Break(())))
    })?;
    if outcome?.is_continue() {
        // Nothing follows, so it does not matter whether these break.
        let _ = singles.flush(&mut visit)?;
        let _ = doubles.flush(&mut visit)?;
    }
    Ok(())
}

/// Holds rows until they make a batch.
#[derive(Default)]
struct Joiner<T> {
    cells: Vec<T>,
    rows: usize,
}

impl<T: Float> Joiner<T> {
    fn push(&mut self, mut x: ArrayView2<'_, T>, visit: &mut Visit<'_>) -> Result<ControlFlow<()>> {
        let wanted = batch_rows(x.ncols());
        while x.nrows() > 0 {
            if self.rows == 0 && x.nrows() >= wanted {
                return visit(T::table(x));
            }
            let (taken, rest) = x.split_at(Axis(0), x.nrows().min(wanted - self.rows));
            match taken.as_slice() {
                Some(cells) => self.cells.extend_from_slice(cells),
                None => taken.iter().for_each(|&cell| self.cells.push(cell)),
            }
            self.rows += taken.nrows();
            if self.rows == wanted && self.flush(visit)?.is_break() {
                return Ok(Break(()));
            }
            x = rest;
        }
        Ok(Continue(()))
    }

    fn flush(&mut self, visit: &mut Visit<'_>) -> Result<ControlFlow<()>> {
        if self.rows == 0 {
            return Ok(Continue(()));
        }
        let shape = (self.rows, self.cells.len() / self.rows);
        let batch = ArrayView2::from_shape(shape, &self.cells).expect("only whole rows are held");
        let flow = visit(T::table(batch));
        self.cells.clear();
        self.rows = 0;
        flow
    }
}
