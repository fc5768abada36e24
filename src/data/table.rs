//! Arrays of either number type. Public methods erase the type here, so that the heavy code is
//! compiled once, in this crate.

use std::ops::Range;

use ndarray::{ArcArray2, Array2, ArrayBase, ArrayRef2, ArrayView2, Axis, Ix2, NdFloat, ViewRepr};

use crate::error::check_option;
use crate::kernels::{Number, View, restore};
use crate::{Error, Result};

/// The number types that data can have: `f32` and `f64`.
pub trait Float: NdFloat + Sealed {}
impl Float for f32 {}
impl Float for f64 {}

/// The private half of [`Float`].
pub trait Sealed: Number {
    fn table(view: ArrayView2<'_, Self>) -> Table<'_>;
    fn cells(cells: &mut [Self]) -> Cells<'_>;
}

macro_rules! seal {
    ($float:ty, $variant:ident) => {
        impl Sealed for $float {
            fn table(view: ArrayView2<'_, Self>) -> Table<'_> {
                Table::$variant(view)
            }
            fn cells(cells: &mut [Self]) -> Cells<'_> {
                Cells::$variant(cells)
            }
        }
    };
}
seal!(f32, F32);
seal!(f64, F64);

/// An `ArrayView` spelt out in full, which unlike that alias lets its lifetime shrink.
pub type Borrowed<'a, T, D> = ArrayBase<ViewRepr<&'a T>, D, T>;

/// Borrowed rows in any layout.
#[derive(Clone, Copy, Debug)]
pub enum Table<'a> {
    F32(Borrowed<'a, f32, Ix2>),
    F64(Borrowed<'a, f64, Ix2>),
}

/// Room for results, row after row.
#[derive(Debug)]
pub enum Cells<'a> {
    F32(&'a mut [f32]),
    F64(&'a mut [f64]),
}

/// Evaluates an expression with the typed view inside a [`Table`].
macro_rules! with_view {
    ($table:expr, $view:pat => $body:expr) => {
        match $table {
            $crate::data::Table::F32($view) => $body,
            $crate::data::Table::F64($view) => $body,
        }
    };
}
pub(crate) use with_view;

impl<'a> Table<'a> {
    pub fn of<T: Float>(x: &'a ArrayRef2<T>) -> Self {
        T::table(x.view())
    }

    pub fn empty() -> Self {
        Self::F32(ArrayView2::from(&[[0.0; 0]; 0]))
    }

    pub fn rows(&self) -> usize {
        with_view!(self, view => view.nrows())
    }

    pub fn columns(&self) -> usize {
        with_view!(self, view => view.ncols())
    }

    /// Refuses more rows than `u32` can number. A broadcast view can have them without the memory,
    /// and one pass over it would seem never to end.
    pub fn check_size(self) -> Result<Self> {
        let fits = u32::try_from(self.rows()).is_ok();
        check_option(fits, "the number of rows in memory", self.rows() as f64, "below 2³²")?;
        Ok(self)
    }

    pub fn is_single(&self) -> bool {
        matches!(self, Self::F32(_))
    }

    pub fn get(&self, row: usize, column: usize) -> f64 {
        with_view!(self, view => view[[row, column]].widen())
    }

    /// The first cell, row by row, for which `holds(row, column, value)`.
    pub fn find(self, holds: impl Fn(usize, usize, f64) -> bool) -> Option<(usize, usize)> {
        with_view!(self, view => view.rows().into_iter().enumerate().find_map(|(i, row)| {
            Some((i, row.iter().enumerate().position(|(j, cell)| holds(i, j, cell.widen()))?))
        }))
    }

    /// Names the first cell for which `is_bad(row, column, value)`, if there is one.
    pub fn refuse(
        self,
        what: &'static str,
        is_bad: impl Fn(usize, usize, f64) -> bool,
    ) -> Result<()> {
        let name = |(row, column)| Error::bad_cell(what, self.get(row, column), row, column);
        self.find(is_bad).map(name).map_or(Ok(()), Err)
    }

    /// Names the first cell that is NaN, or further from 0 than `largest`.
    pub fn check_within(self, what: &'static str, largest: f64) -> Result<()> {
        self.refuse(what, |_, _, cell| cell.is_nan() || cell.abs() > largest)
    }

    /// Names the cell that spoilt a result: the first that is not finite, or else the largest.
    pub fn blame(self, what: &'static str) -> Error {
        self.check_within(what, f64::MAX).err().unwrap_or_else(|| self.blame_largest(what))
    }

    /// Names the largest cell, passing over any that is missing.
    pub fn blame_largest(self, what: &'static str) -> Error {
        let largest = with_view!(self, x => x.fold(0.0, |most, cell| cell.widen().abs().max(most)));
        let (row, column) = self.find(|_, _, cell| cell.abs() == largest).unwrap_or_default();
        Error::TooLarge { what, value: self.get(row, column), row, column }
    }

    pub fn select_rows(self, rows: Range<usize>) -> Self {
        with_view!(self, view => Sealed::table(view.slice_axis_move(Axis(0), rows.into())))
    }

    pub fn copy_rows(self, rows: &[usize]) -> OwnedTable {
        fn copy<T: Float>(x: ArrayView2<'_, T>, rows: &[usize]) -> ArcArray2<T> {
            let mut copy = Array2::zeros((rows.len(), x.ncols()));
            copy.rows_mut()
                .into_iter()
                .zip(rows)
                .for_each(|(mut out, &row)| out.assign(&x.row(row)));
            copy.into_shared()
        }
        match self {
            Self::F32(view) => OwnedTable::F32(copy(view, rows)),
            Self::F64(view) => OwnedTable::F64(copy(view, rows)),
        }
    }

    /// A copy. One with too many rows is refused when it is read, so it needs no cells.
    pub fn to_owned(self) -> OwnedTable {
        match self {
            _ if self.check_size().is_err() => OwnedTable::F32(ArcArray2::zeros((self.rows(), 0))),
            Self::F32(view) => OwnedTable::F32(view.to_shared()),
            Self::F64(view) => OwnedTable::F64(view.to_shared()),
        }
    }
}

impl Cells<'_> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::F32(out) => out.len(),
            Self::F64(out) => out.len(),
        }
    }

    /// Writes one cell. What is too large for its type becomes that type's largest value.
    pub(crate) fn set(&mut self, place: usize, value: f64) {
        match self {
            Self::F32(out) => out[place] = (value as f32).min(f32::MAX),
            Self::F64(out) => out[place] = value.min(f64::MAX),
        }
    }

    pub(crate) fn assign(self, values: View<'_>) {
        match self {
            Self::F32(out) => restore::unpad(out, values),
            Self::F64(out) => restore::unpad(out, values),
        }
    }
}

/// Rows that a configuration keeps. Cloning shares them.
#[derive(Clone, Debug)]
pub enum OwnedTable {
    F32(ArcArray2<f32>),
    F64(ArcArray2<f64>),
}

impl OwnedTable {
    /// Makes a cell a gap.
    pub(crate) fn hide(&mut self, row: usize, column: usize) {
        match self {
            Self::F32(array) => array[[row, column]] = f32::NAN,
            Self::F64(array) => array[[row, column]] = f64::NAN,
        }
    }

    pub fn table(&self) -> Table<'_> {
        match self {
            Self::F32(array) => Table::F32(array.view()),
            Self::F64(array) => Table::F64(array.view()),
        }
    }
}
