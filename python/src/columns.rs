//! Tables, by way of Arrow's C interface.

use layerwise::arrow_array::RecordBatch;
use layerwise::ndarray::{Array2, Ix2, Zip};
use layerwise::{Column, ColumnKind, Error};
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;
use pyo3_arrow::PyRecordBatch;

use crate::arrays::{Aligned, Matrix, with_view};
use crate::chunks::open;
use crate::errors::OrRaise;
use crate::models::Object;
use crate::trainer::Interrupt;

type Cells<'py> = Bound<'py, PyArray2<f64>>;

#[pyclass(frozen, module = "layerwise._core")]
pub struct Columns(pub layerwise::Columns);

#[pymethods]
impl Columns {
    /// From what `__getnewargs__` gives: a batch without rows, whose types say all.
    #[new]
    fn new(py: Python<'_>, batch: PyRecordBatch) -> PyResult<Self> {
        Ok(Self::from_arrow(py, batch)?.0)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>,)> {
        let batch = self.0.to_arrow(&Array2::<f64>::zeros((0, self.0.len()))).or_raise()?;
        Ok((PyRecordBatch::new(batch).into_pyarrow(py)?,))
    }

    #[staticmethod]
    fn numbers(names: Vec<String>) -> Self {
        Self(names.into_iter().map(Column::number).collect())
    }

    #[staticmethod]
    fn from_arrow(py: Python<'_>, batch: PyRecordBatch) -> PyResult<(Self, Cells<'_>)> {
        let (columns, x) =
            py.detach(|| layerwise::Columns::from_arrow(batch.as_ref())).or_raise()?;
        Ok((Self(columns), x.into_pyarray(py)))
    }

    #[staticmethod]
    fn from_arrow_chunks(py: Python<'_>, source: Object, interrupt: &Interrupt) -> PyResult<Self> {
        let batches = || open::<RecordBatch>(&source).map_err(|error| Error::Source(error.into()));
        interrupt.run(py, || layerwise::Columns::from_arrow_chunks(batches()?)).map(Self)
    }

    fn read_arrow<'py>(&self, py: Python<'py>, batch: PyRecordBatch) -> PyResult<Cells<'py>> {
        Ok(py.detach(|| self.0.read_arrow(batch.as_ref())).or_raise()?.into_pyarray(py))
    }

    fn to_arrow<'py>(&self, py: Python<'py>, x: Matrix<'_>) -> PyResult<Bound<'py, PyAny>> {
        let batch = with_view!(x, x => py.detach(|| self.0.to_arrow(&x))).or_raise()?;
        PyRecordBatch::new(batch).into_pyarrow(py)
    }

    #[getter]
    fn names(&self) -> Vec<&str> {
        self.0.iter().map(Column::name).collect()
    }

    #[getter]
    fn has_categories(&self) -> bool {
        self.0.iter().any(|column| column.kind() == ColumnKind::Category)
    }

    /// Which cells of `x` are NaN or a missing code.
    fn gaps<'py>(&self, py: Python<'py>, x: Aligned<'_, f64, Ix2>) -> Bound<'py, PyArray2<bool>> {
        let is_gap = |(_, j): (usize, usize), cell: &f64| {
            cell.is_nan() || self.0[j].missing_codes().contains(cell)
        };
        Zip::indexed(x.as_array()).map_collect(is_gap).into_pyarray(py)
    }
}
