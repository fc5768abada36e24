//! Training rows, whether they are in memory or arrive in chunks.

use std::ops::ControlFlow;

use ndarray::{Array2, ArrayView2, s};

use super::table::Sealed;
use super::{Chunks, Float, Table, Visitor, with_view};
use crate::error::check_shape;
use crate::{Error, Result};

/// How much of a chunked source is held, and shuffled, at a time.
const WINDOW_BYTES: usize = 16 << 20;

pub(crate) enum Rows<'a> {
    Table(Table<'a>),
    Chunks(&'a mut dyn Chunks),
}

impl<'a> Rows<'a> {
    /// The same rows, borrowed for less long.
    pub fn reborrow<'b>(self) -> Rows<'b>
    where
        'a: 'b,
    {
        match self {
            Self::Table(table) => Rows::Table(table),
            Self::Chunks(chunks) => Rows::Chunks(chunks),
        }
    }

    /// Refuses a cell outside `low..=high`, give or take the rounding of `f32`.
    pub fn check_bounds(&mut self, columns: usize, low: f64, high: f64) -> Result<()> {
        let slack = 1e-6 * (high - low);
        self.read(columns, &mut |chunk| {
            let is_outside = |value: f64| value < low - slack || value > high + slack;
            let outside = with_view!(chunk, view => view.rows().into_iter().enumerate().find_map(|(row, cells)| {
                Some((row, cells.iter().position(|cell| is_outside(cell.widen()))?))
            }));
            match outside {
                Some((row, column)) => Err(Error::OutOfBounds { value: chunk.get(row, column), row, column, low, high }),
                None => Ok(ControlFlow::Continue(())),
            }
        })
    }

    /// Visits all rows in their own pieces, each of which must have `columns` columns.
    pub fn read(&mut self, columns: usize, visit: &mut Visitor<'_>) -> Result<()> {
        let mut checked = |table: Table<'_>| {
            check_shape("columns", columns, table.columns())?;
            visit(table)
        };
        match self {
            Self::Table(table) => checked(*table).map(drop),
            Self::Chunks(chunks) => chunks.read(&mut checked),
        }
    }

    /// Visits all rows in pieces that are worth shuffling, however the source cuts them.
    pub fn read_windows(
        &mut self,
        columns: usize,
        windows: &mut Windows,
        visit: &mut dyn FnMut(Table<'_>) -> Result<()>,
    ) -> Result<()> {
        if let Self::Table(table) = self {
            return visit(*table);
        }
        self.read(columns, &mut |chunk| {
            match chunk {
                Table::F32(chunk) => windows.single.push(chunk, visit)?,
                Table::F64(chunk) => windows.double.push(chunk, visit)?,
            }
            Ok(ControlFlow::Continue(()))
        })?;
        windows.single.flush(visit)?;
        windows.double.flush(visit)
    }
}

/// Some rows of a table, copied out a few at a time.
pub(crate) struct Selection<'a> {
    pub x: Table<'a>,
    pub rows: &'a [usize],
}

impl Chunks for Selection<'_> {
    fn read(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        for rows in self.rows.chunks(1024) {
            if visit(self.x.copy_rows(rows).table())?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

/// Room for a window of either number type. Only the one in use is allocated.
#[derive(Default)]
pub(crate) struct Windows {
    single: Window<f32>,
    double: Window<f64>,
}

#[derive(Default)]
struct Window<T> {
    rows: Array2<T>,
    filled: usize,
}

impl<T: Float> Window<T> {
    fn push(
        &mut self,
        mut chunk: ArrayView2<'_, T>,
        visit: &mut dyn FnMut(Table<'_>) -> Result<()>,
    ) -> Result<()> {
        if self.rows.is_empty() {
            let rows =
                (WINDOW_BYTES / size_of::<T>() / chunk.ncols()).next_multiple_of(256).max(256);
            self.rows = Array2::zeros((rows, chunk.ncols()));
        }
        while chunk.nrows() > 0 {
            let count = chunk.nrows().min(self.rows.nrows() - self.filled);
            let mut room = self.rows.slice_mut(s![self.filled..self.filled + count, ..]);
            room.assign(&chunk.slice(s![..count, ..]));
            chunk.slice_collapse(s![count.., ..]);
            self.filled += count;
            if self.filled == self.rows.nrows() {
                self.flush(visit)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, visit: &mut dyn FnMut(Table<'_>) -> Result<()>) -> Result<()> {
        match std::mem::take(&mut self.filled) {
            0 => Ok(()),
            filled => visit(T::table(self.rows.slice(s![..filled, ..]))),
        }
    }
}
