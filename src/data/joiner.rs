//! Recutting chunks into pieces of a chosen size.

use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::RangeInclusive;

use ndarray::{ArrayView2, Axis};

use super::{Float, Table, Visitor};
use crate::Result;
use crate::kernels::memory;

/// Holds rows until they make a piece. Only the room for the number type in use is allocated.
#[derive(Default)]
pub(crate) struct Joiner {
    single: Held<f32>,
    double: Held<f64>,
}

impl Joiner {
    /// Visits as many pieces as `chunk` completes, each with a number of rows in `sizes`. One that
    /// lies wholly in the chunk is not copied.
    pub fn push(
        &mut self,
        chunk: Table<'_>,
        sizes: RangeInclusive<usize>,
        visit: &mut Visitor<'_>,
    ) -> Result<ControlFlow<()>> {
        match chunk {
            Table::F32(chunk) => self.single.push(chunk, sizes, visit),
            Table::F64(chunk) => self.double.push(chunk, sizes, visit),
        }
    }

    /// Visits the rows that are left. Nothing follows them, so a break changes nothing.
    pub fn finish(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        self.single.flush(visit).and_then(|_| self.double.flush(visit)).map(drop)
    }
}

#[derive(Default)]
struct Held<T> {
    cells: Vec<T>,
    rows: usize,
}

impl<T: Float> Held<T> {
    fn push(
        &mut self,
        mut x: ArrayView2<'_, T>,
        sizes: RangeInclusive<usize>,
        visit: &mut Visitor<'_>,
    ) -> Result<ControlFlow<()>> {
        let (fewest, most) = sizes.into_inner();
        while x.nrows() > 0 {
            let is_whole = self.rows == 0 && x.nrows() >= fewest;
            let (taken, rest) = x
                .split_at(Axis(0), x.nrows().min(if is_whole { most } else { fewest - self.rows }));
            let flow =
                if is_whole { visit(T::table(taken))? } else { self.hold(taken, fewest, visit)? };
            if flow.is_break() {
                return Ok(Break(()));
            }
            x = rest;
        }
        Ok(Continue(()))
    }

    /// Copies `x`, and visits the piece if it now has `rows` rows.
    fn hold(
        &mut self,
        x: ArrayView2<'_, T>,
        rows: usize,
        visit: &mut Visitor<'_>,
    ) -> Result<ControlFlow<()>> {
        if self.cells.capacity() == 0 {
            // Room for a much larger piece is only taken as its rows turn up.
            self.cells = memory::reserve((rows * x.ncols()).min((32 << 20) / size_of::<T>()));
        }
        match x.as_slice() {
            Some(cells) => self.cells.extend_from_slice(cells),
            None => x.iter().for_each(|&cell| self.cells.push(cell)),
        }
        self.rows += x.nrows();
        if self.rows == rows { self.flush(visit) } else { Ok(Continue(())) }
    }

    fn flush(&mut self, visit: &mut Visitor<'_>) -> Result<ControlFlow<()>> {
        if self.rows == 0 {
            return Ok(Continue(()));
        }
        let shape = (self.rows, self.cells.len() / self.rows);
        let piece = ArrayView2::from_shape(shape, &self.cells).expect("only whole rows are held");
        let flow = visit(T::table(piece));
        self.cells.clear();
        self.rows = 0;
        flow
    }
}
