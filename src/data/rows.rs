//! Training rows, whether they are in memory or arrive in chunks.

use std::ops::ControlFlow::{Break, Continue};
use std::ops::RangeInclusive;

use ndarray::Array2;

use super::{Chunks, Columns, Joiner, Table, Visitor};
use crate::error::{check_columns, check_rows, check_shape};
use crate::random::Key;
use crate::{Error, Result};

/// Rows that medians and quantiles are estimated from.
pub(super) const SAMPLE_ROWS: usize = 1024;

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

    /// The number of columns, which for chunks is that of the first.
    pub fn columns(&mut self) -> Result<usize> {
        let mut columns = None;
        self.read_recut(None, &|_| 1..=usize::MAX, &mut |x| {
            columns = Some(x.columns());
            Ok(Break(()))
        })?;
        columns.ok_or(Error::TooFewRows { what: "the training data", needed: 1, found: 0 })
    }

    /// The numbers of rows and columns.
    pub fn shape(&mut self) -> Result<(usize, usize)> {
        let mut columns = 0;
        let rows = self.read_recut(None, &|_| 1..=usize::MAX, &mut |x| {
            columns = x.columns();
            Ok(Continue(()))
        })?;
        check_rows("the data", 1, rows).map(|()| (rows, columns))
    }

    /// Refuses a cell outside `low..=high`, give or take the rounding of `f32`.
    pub fn check_bounds(&mut self, columns: &Columns, low: f64, high: f64) -> Result<()> {
        let slack = 1e-6 * (high - low);
        self.read(columns.len(), &mut |x| {
            let outside = x.find(|_, j, cell| {
                (cell < low - slack || cell > high + slack) && !columns[j].is_gap(cell)
            });
            let Some((row, column)) = outside else { return Ok(Continue(())) };
            Err(columns.name_in(Error::OutOfBounds {
                value: x.get(row, column),
                row,
                column,
                low,
                high,
            }))
        })
    }

    /// Gives `work` a table, a uniform sample of the rows as their numbers in it, and the count of all rows.
    pub fn with_sample<T>(
        &mut self,
        columns: usize,
        work: impl FnOnce(Table<'_>, &[u32], usize) -> T,
    ) -> Result<T> {
        let pick = |x: Table<'_>, total: usize| {
            work(
                x,
                &Vec::from_iter(
                    Key(0).spread(SAMPLE_ROWS, total.min(x.rows())).iter().map(|&row| row as u32),
                ),
                total,
            )
        };
        if let Self::Table(x) = *self {
            return self.read(columns, &mut |_| Ok(Break(()))).map(|()| pick(x, x.rows()));
        }
        let (mut reservoir, mut seen) = (Array2::zeros((SAMPLE_ROWS, columns)), 0);
        self.read(columns, &mut |chunk| {
            for row in 0..chunk.rows() {
                let place = if seen < SAMPLE_ROWS {
                    seen
                } else {
                    Key(0).child(seen as u64).below(seen + 1)
                };
                if place < SAMPLE_ROWS {
                    (0..columns)
                        .for_each(|column| reservoir[[place, column]] = chunk.get(row, column));
                }
                seen += 1;
            }
            Ok(Continue(()))
        })?;
        Ok(pick(Table::F64(reservoir.view()), seen))
    }

    /// Visits all rows in their own pieces, each of which must have `columns` columns.
    pub fn read(&mut self, columns: usize, visit: &mut Visitor<'_>) -> Result<()> {
        self.read_recut(Some(columns), &|_| 1..=usize::MAX, visit).map(drop)
    }

    /// Visits only the rows with these rising `numbers`, and returns the count of all rows.
    pub fn read_some(&mut self, numbers: &[usize], visit: &mut Visitor<'_>) -> Result<usize> {
        match self {
            Self::Table(x) => x.read_some(numbers, visit),
            Self::Chunks(chunks) => chunks.read_some(numbers, visit),
        }
    }

    /// Visits a table whole, or chunks recut to `sizes` rows, and returns how many rows that was.
    /// A bad cell that `visit` names is renumbered from its piece to the source.
    pub fn read_recut(
        &mut self,
        mut columns: Option<usize>,
        sizes: &dyn Fn(Table<'_>) -> RangeInclusive<usize>,
        visit: &mut Visitor<'_>,
    ) -> Result<usize> {
        let mut check = |chunk: Table<'_>| {
            crate::kernels::interrupt::check();
            chunk.check_size()?;
            check_shape("columns", *columns.get_or_insert(chunk.columns()), chunk.columns())?;
            check_columns(chunk.columns())
        };
        let chunks = match self {
            Self::Table(x) => return check(*x).and_then(|()| visit(*x)).map(|_| x.rows()),
            Self::Chunks(chunks) => chunks,
        };
        let (mut joiner, mut rows_before) = (Joiner::default(), 0);
        let mut visit = |piece: Table<'_>| {
            let flow = visit(piece).map_err(|error| error.after_rows(rows_before));
            rows_before += piece.rows();
            flow
        };
        // An error is kept from `chunks`, which may renumber those of a source of its own.
        let mut outcome = Ok(Continue(()));
        chunks.read(&mut |chunk| {
            outcome = check(chunk).and_then(|()| joiner.push(chunk, sizes(chunk), &mut visit));
            Ok(*outcome.as_ref().unwrap_or(&Break(())))
        })?;
        outcome.and_then(|_| joiner.finish(&mut visit)).map(|()| rows_before)
    }
}
