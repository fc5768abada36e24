//! NumPy's arrays, borrowed in any layout.

use layerwise::ndarray::{ArrayView, Dimension, Ix2};
use numpy::prelude::*;
use numpy::{Element, PyArray, PyArray2, PyReadonlyArray};
use pyo3::prelude::*;

/// An array that Rust may read. One that is not aligned, as when it has come over a network, is copied.
pub struct Aligned<'py, T: Element, D: Dimension>(PyReadonlyArray<'py, T, D>);

impl<'py, T: Element, D: Dimension> FromPyObject<'_, 'py> for Aligned<'py, T, D> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array = object.cast::<PyArray<T, D>>()?;
        match array.is_aligned() && array.data().is_aligned() {
            true => Ok(Self(object.extract()?)),
            false => Ok(Self(object.call_method0("copy")?.extract()?)),
        }
    }
}

impl<T: Element, D: Dimension> Aligned<'_, T, D> {
    pub fn as_array(&self) -> ArrayView<'_, T, D> {
        self.0.as_array()
    }
}

/// A two-dimensional array of either float type.
pub enum Matrix<'py> {
    F32(Aligned<'py, f32, Ix2>),
    F64(Aligned<'py, f64, Ix2>),
}

impl<'py> FromPyObject<'_, 'py> for Matrix<'py> {
    type Error = PyErr;

    fn extract(array: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match array.is_instance_of::<PyArray2<f32>>() {
            true => Ok(Self::F32(array.extract()?)),
            false => Ok(Self::F64(array.extract()?)),
        }
    }
}

/// Evaluates an expression with a view of a [`Matrix`], in its own type.
macro_rules! with_view {
    ($matrix:expr, $view:ident => $body:expr) => {
        match &$matrix {
            $crate::arrays::Matrix::F32(array) => {
                let $view = array.as_array();
                $body
            }
            $crate::arrays::Matrix::F64(array) => {
                let $view = array.as_array();
                $body
            }
        }
    };
}
pub(crate) use with_view;

/// Computes an array from a [`Matrix`] without the GIL, and hands it to NumPy without a copy.
macro_rules! compute {
    ($py:ident, $matrix:ident => $array:expr) => {
        $crate::arrays::with_view!($matrix, $matrix => {
            let array = $crate::errors::OrRaise::or_raise($py.detach(|| $array))?;
            Ok(numpy::IntoPyArray::into_pyarray(array, $py).into_any().unbind())
        })
    };
}
pub(crate) use compute;
