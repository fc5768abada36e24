//! A Python function that opens some chunks, as a source for the crate.

use layerwise::arrow_array::RecordBatch;
use layerwise::ndarray::{Array, Array1, Array2, Dimension};
use numpy::{Element, IntoPyArray, PyArray2};
use pyo3::prelude::*;
use pyo3_arrow::PyRecordBatch;

use crate::arrays::Aligned;
use crate::models::Object;
use crate::trainer::Interrupt;

/// A chunk that has been copied out of Python's memory, so that it needs no GIL.
pub trait Chunk: Sized {
    fn copy(chunk: &Bound<'_, PyAny>) -> PyResult<Self>;
}

impl<T: Element + Clone, D: Dimension> Chunk for Array<T, D> {
    fn copy(chunk: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(chunk.extract::<Aligned<'_, T, D>>()?.as_array().to_owned())
    }
}

impl Chunk for RecordBatch {
    fn copy(chunk: &Bound<'_, PyAny>) -> PyResult<Self> {
        chunk.extract().map(PyRecordBatch::into_inner)
    }
}

/// Rows, their answers and their weights.
impl<T: Element + Clone, Answers: Chunk> Chunk for (Array2<T>, Answers, Array1<f64>) {
    fn copy(chunk: &Bound<'_, PyAny>) -> PyResult<Self> {
        let [x, answers, weights]: [Bound<'_, PyAny>; 3] = chunk.extract()?;
        Ok((Chunk::copy(&x)?, Chunk::copy(&answers)?, Chunk::copy(&weights)?))
    }
}

/// Starts a reading of `source`, a function that returns an iterator.
pub fn open<C: Chunk>(source: &Py<PyAny>) -> PyResult<impl Iterator<Item = PyResult<C>> + use<C>> {
    let reading = Python::attach(|py| source.bind(py).call0()?.try_iter().map(Bound::unbind))?;
    Ok(std::iter::from_fn(move || {
        Python::attach(|py| Some(reading.bind(py).clone().next()?.and_then(|next| C::copy(&next))))
    }))
}

/// Evaluates an expression in which a type's name stands for `f32` if `single`, and else for `f64`.
macro_rules! with_float {
    ($single:expr, $float:ident => $body:expr) => {
        if $single {
            type $float = f32;
            $body
        } else {
            type $float = f64;
            $body
        }
    };
}
pub(crate) use with_float;

#[pyfunction]
pub fn sample_rows<'py>(
    py: Python<'py>,
    source: Object,
    rows: usize,
    interrupt: &Interrupt,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let sample = || layerwise::sample_rows(|| open::<Array2<f64>>(&source), rows);
    Ok(interrupt.run(py, sample)?.into_pyarray(py))
}
