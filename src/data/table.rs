//! Arrays of either number type. Public methods erase the type here, so that the heavy code is
//! compiled once, in this crate.

use ndarray::{ArrayView2, ArrayViewMut2, NdFloat};

/// The number types that data can have: `f32` and `f64`.
pub trait Float: NdFloat + Sealed {}
impl Float for f32 {}
impl Float for f64 {}

/// The private half of [`Float`].
pub trait Sealed: Sized {
    fn table(view: ArrayView2<'_, Self>) -> Table<'_>;
    fn table_mut(view: ArrayViewMut2<'_, Self>) -> TableMut<'_>;
    fn widen(self) -> f64;
    fn narrow(value: f64) -> Self;
}

macro_rules! seal {
    ($float:ty, $variant:ident) => {
        impl Sealed for $float {
            fn table(view: ArrayView2<'_, Self>) -> Table<'_> {
                Table::$variant(view)
            }
            fn table_mut(view: ArrayViewMut2<'_, Self>) -> TableMut<'_> {
                TableMut::$variant(view)
            }
            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn narrow(value: f64) -> Self {
                value as Self
            }
        }
    };
}
seal!(f32, F32);
seal!(f64, F64);

/// Borrowed rows in any layout.
#[derive(Clone, Copy, Debug)]
pub enum Table<'a> {
    F32(ArrayView2<'a, f32>),
    F64(ArrayView2<'a, f64>),
}

/// Rows to write results into.
#[derive(Debug)]
pub enum TableMut<'a> {
    F32(ArrayViewMut2<'a, f32>),
    F64(ArrayViewMut2<'a, f64>),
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

impl Table<'_> {
    pub fn rows(&self) -> usize {
        with_view!(self, view => view.nrows())
    }

    pub fn columns(&self) -> usize {
        with_view!(self, view => view.ncols())
    }
}
