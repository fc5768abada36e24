//! Row-major `f32` matrices whose rows are padded to whole vectors, so that no kernel has an edge
//! case. Kernels may write anything into the padding, and never let it reach a real cell.

use std::ops::{Deref, DerefMut, Range};
use std::slice::{from_raw_parts, from_raw_parts_mut};

use fearless_simd::Simd;
use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};

use super::simd::{Vector, lanes, load};

/// Floats in a cache line, and in the widest vector.
pub(crate) const LINE: usize = 16;

/// The floats that a row of `columns` takes.
#[inline]
pub(crate) fn padded(columns: usize) -> usize {
    if columns <= LINE / 2 { LINE / 2 } else { columns.next_multiple_of(LINE) }
}

/// A stride of an odd number of cache lines, which spreads a column over all of the cache's sets.
#[inline]
pub(crate) fn odd_lines(columns: usize) -> usize {
    (columns.div_ceil(LINE) | 1) * LINE
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(64))]
struct Line([f32; LINE]);

/// Floats aligned to a cache line.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Buffer(Vec<Line>);

impl Buffer {
    pub const fn empty() -> Self {
        Self(Vec::new())
    }

    pub fn zeros(len: usize) -> Self {
        Self(super::memory::filled(len.div_ceil(LINE), Line([0.0; LINE])))
    }

    /// The `values`, and zeros up to the end of a line.
    pub fn copied(values: impl ExactSizeIterator<Item = f32>) -> Self {
        let mut buffer = Self::zeros(values.len());
        buffer.iter_mut().zip(values).for_each(|(cell, value)| *cell = value);
        buffer
    }

    /// The buffer as a matrix of unspecified content. It grows if it must.
    #[inline]
    pub fn shaped(&mut self, rows: usize, columns: usize, stride: usize) -> ViewMut<'_> {
        if self.len() < rows * stride {
            *self = Self::zeros(rows * stride);
        }
        ViewMut::new(self, rows, columns, stride)
    }

    /// Like [`Buffer::shaped`], with no more padding than the rows need.
    #[inline]
    pub fn dense(&mut self, rows: usize, columns: usize) -> ViewMut<'_> {
        self.shaped(rows, columns, padded(columns))
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        // SAFETY: a `Line` is exactly `LINE` floats, with no padding.
        unsafe { from_raw_parts(self.0.as_ptr().cast(), self.0.len() * LINE) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        // SAFETY: as in `deref`, and the borrow is unique.
        unsafe { from_raw_parts_mut(self.0.as_mut_ptr().cast(), self.0.len() * LINE) }
    }
}

/// A matrix over any storage. Each row holds `padded_width()` floats, and starts `stride` after the last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid<Cells> {
    cells: Cells,
    rows: usize,
    columns: usize,
    stride: usize,
}

pub(crate) type Matrix = Grid<Buffer>;
pub(crate) type View<'a> = Grid<&'a [f32]>;
pub(crate) type ViewMut<'a> = Grid<&'a mut [f32]>;

impl<Cells: Deref<Target = [f32]>> Grid<Cells> {
    #[inline]
    pub fn new(cells: Cells, rows: usize, columns: usize, stride: usize) -> Self {
        let grid = Self { cells, rows, columns, stride };
        assert!(columns <= stride && (stride == LINE / 2 || stride.is_multiple_of(LINE)));
        assert!(grid.span() <= grid.cells.len());
        grid
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline]
    pub fn columns(&self) -> usize {
        self.columns
    }

    #[inline]
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// The columns and their padding.
    #[inline]
    pub fn padded_width(&self) -> usize {
        self.columns.next_multiple_of(LINE).min(self.stride)
    }

    #[inline]
    fn span(&self) -> usize {
        if self.rows == 0 { 0 } else { (self.rows - 1) * self.stride + self.padded_width() }
    }

    /// Everything from the first cell to the last row's padding.
    #[inline]
    pub fn flat(&self) -> &[f32] {
        &self.cells[..self.span()]
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.padded_row(row)[..self.columns]
    }

    #[inline]
    pub fn padded_row(&self, row: usize) -> &[f32] {
        &self.cells[row * self.stride..][..self.padded_width()]
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        Grid { cells: &self.cells, rows: self.rows, columns: self.columns, stride: self.stride }
    }

    /// The cells without their padding.
    pub fn array(&self) -> ArrayView2<'_, f32> {
        let shape = (self.rows, self.columns).strides((self.stride, 1));
        ArrayView2::from_shape(shape, self.flat()).expect("`new` checked the span")
    }

    /// Where a block starts. Blocks start on a cache line, so their padding is inside the matrix.
    #[inline]
    fn offset(&self, rows: &Range<usize>, columns: &Range<usize>) -> usize {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        assert!(columns.start.is_multiple_of(LINE));
        (rows.start * self.stride + columns.start).min(self.cells.len())
    }
}

impl<Cells: DerefMut<Target = [f32]>> Grid<Cells> {
    #[inline]
    pub fn flat_mut(&mut self) -> &mut [f32] {
        let span = self.span();
        &mut self.cells[..span]
    }

    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        let columns = self.columns;
        &mut self.padded_row_mut(row)[..columns]
    }

    #[inline]
    pub fn padded_row_mut(&mut self, row: usize) -> &mut [f32] {
        let lanes = self.padded_width();
        &mut self.cells[row * self.stride..][..lanes]
    }

    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        Grid { cells: &mut self.cells, rows: self.rows, columns: self.columns, stride: self.stride }
    }

    pub fn array_mut(&mut self) -> ArrayViewMut2<'_, f32> {
        let shape = (self.rows, self.columns).strides((self.stride, 1));
        ArrayViewMut2::from_shape(shape, self.flat_mut()).expect("`new` checked the span")
    }

    #[inline]
    pub fn block_mut(&mut self, rows: Range<usize>, columns: Range<usize>) -> ViewMut<'_> {
        // Kernels write into what they take for padding.
        assert!(columns.end.is_multiple_of(LINE) || columns.end == self.columns);
        let offset = self.offset(&rows, &columns);
        Grid::new(&mut self.cells[offset..], rows.len(), columns.len(), self.stride)
    }

    #[inline]
    pub fn rows_mut(&mut self, rows: Range<usize>) -> ViewMut<'_> {
        self.block_mut(rows, 0..self.columns)
    }

    #[inline]
    pub fn columns_mut(&mut self, columns: Range<usize>) -> ViewMut<'_> {
        self.block_mut(0..self.rows, columns)
    }
}

impl<'a> View<'a> {
    #[inline]
    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let offset = self.offset(&rows, &columns);
        Grid::new(&self.cells[offset..], rows.len(), columns.len(), self.stride)
    }

    #[inline]
    pub fn select_rows(self, rows: Range<usize>) -> Self {
        self.block(rows, 0..self.columns)
    }

    #[inline]
    pub fn select_columns(self, columns: Range<usize>) -> Self {
        self.block(0..self.rows, columns)
    }

    /// Each row's vector that starts at `column`.
    #[inline(always)]
    pub(super) fn down<S: Simd>(self, simd: S, column: usize) -> impl Iterator<Item = Vector<S>> {
        assert!(column + lanes(simd) <= self.padded_width());
        let first = self.cells.as_ptr().wrapping_add(column);
        (0..self.rows).map(
            #[inline(always)]
            move |row| {
                // SAFETY: `new` checked that every row has its lanes, and the vector is within those.
                load(simd, unsafe { from_raw_parts(first.add(row * self.stride), lanes(simd)) })
            },
        )
    }

    #[inline]
    pub(super) fn into_flat(self) -> &'a [f32] {
        &self.cells[..self.span()]
    }
}

impl<'a> ViewMut<'a> {
    /// Each row's cells of the vector that starts at `column`.
    #[inline(always)]
    pub(super) fn down_mut<S: Simd>(
        &mut self,
        simd: S,
        column: usize,
    ) -> impl Iterator<Item = &mut [f32]> {
        assert!(column + lanes(simd) <= self.padded_width());
        let (first, stride) = (self.cells.as_mut_ptr().wrapping_add(column), self.stride);
        (0..self.rows).map(
            #[inline(always)]
            // SAFETY: as in `down`, and no two rows overlap.
            move |row| unsafe { from_raw_parts_mut(first.add(row * stride), lanes(simd)) },
        )
    }

    #[inline]
    pub fn into_view(self) -> View<'a> {
        Grid { cells: self.cells, rows: self.rows, columns: self.columns, stride: self.stride }
    }
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize, stride: usize) -> Self {
        Self::new(Buffer::zeros(rows * stride), rows, columns, stride)
    }

    #[inline]
    pub fn top(&self, rows: usize) -> View<'_> {
        self.view().select_rows(0..rows)
    }

    #[inline]
    pub fn top_mut(&mut self, rows: usize) -> ViewMut<'_> {
        self.rows_mut(0..rows)
    }
}
