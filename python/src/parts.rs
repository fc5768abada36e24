//! What travels between the parts of a table that lies on several machines.

use layerwise::ndarray::Ix1;
use numpy::IntoPyArray;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arrays::{Aligned, Matrix, with_view};
use crate::errors::OrRaise;
use crate::models::Object;

#[pyclass(frozen, module = "layerwise._core")]
pub struct Moments(pub layerwise::PcaMoments);

#[pymethods]
impl Moments {
    #[new]
    fn new(numbers: Aligned<'_, f64, Ix1>) -> PyResult<Self> {
        layerwise::PcaMoments::from_slice(&numbers.as_array().to_vec()).map(Self).or_raise()
    }

    #[staticmethod]
    fn of(py: Python<'_>, x: Matrix<'_>, threads: Option<usize>) -> PyResult<Self> {
        let pca = layerwise::Pca::new(1).threads(threads.unwrap_or(usize::MAX));
        with_view!(x, x => py.detach(|| pca.moments(&x))).map(Self).or_raise()
    }

    fn merge(&self, py: Python<'_>, other: &Self) -> PyResult<Self> {
        py.detach(|| self.0.clone().merge(&other.0)).map(Self).or_raise()
    }

    #[getter]
    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn __getnewargs__(&self, py: Python<'_>) -> PyResult<Object> {
        (self.0.to_vec().into_pyarray(py),).into_py_any(py)
    }
}

#[pyclass(frozen, module = "layerwise._core")]
pub struct Relay(pub layerwise::Relay);

#[pymethods]
impl Relay {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        layerwise::Relay::from_bytes(bytes).map(Self).or_raise()
    }

    #[staticmethod]
    fn over(rows: Vec<usize>) -> PyResult<Self> {
        layerwise::Relay::new(&rows).map(Self).or_raise()
    }

    #[getter]
    fn next_part(&self) -> usize {
        self.0.next_part()
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>,) {
        (PyBytes::new(py, &self.0.to_bytes()),)
    }
}
