//! The fitted models.

use std::path::PathBuf;

use layerwise::ndarray::Array2;
use layerwise::{Error, FileFault, History, Layer, Stop};
use numpy::{IntoPyArray, PyArray1, PyArray2, ToPyArray};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arrays::{Matrix, compute, with_view};
use crate::columns::Columns;
use crate::errors::OrRaise;

/// A Python object of any type.
pub type Object = Py<PyAny>;

/// Wraps the crate's model of the same name. The listed `method`s take an array and return one.
macro_rules! model {
    ($name:ident: $($method:ident),*; $($own:tt)*) => {
        #[pyclass(frozen, module = "layerwise._core")]
        pub struct $name(pub layerwise::$name);

        impl From<layerwise::$name> for Model {
            fn from(model: layerwise::$name) -> Self {
                Self::$name($name(model))
            }
        }

        #[pymethods]
        impl $name {
            $(fn $method(&self, py: Python<'_>, x: Matrix<'_>) -> PyResult<Object> {
                compute!(py, x => self.0.$method(&x))
            })*

            #[getter]
            fn inputs(&self) -> usize {
                self.0.inputs()
            }

            fn with_threads(&self, threads: Option<usize>) -> Self {
                Self(self.0.clone().with_threads(threads.unwrap_or(usize::MAX)))
            }

            fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
                py.detach(|| self.0.save(path)).or_raise()
            }

            fn export_onnx(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
                py.detach(|| self.0.export_onnx(path)).or_raise()
            }

            fn __reduce__(&self, py: Python<'_>) -> PyResult<Object> {
                let bytes = PyBytes::new(py, &py.detach(|| self.0.to_bytes()));
                (py.import("layerwise._core")?.getattr("from_bytes")?, (bytes,)).into_py_any(py)
            }

            fn __str__(&self) -> String {
                self.0.to_string()
            }

            $($own)*
        }
    };
}

/// Like [`model`], for one that has columns and a history.
macro_rules! network {
    ($name:ident: $($method:ident),*; $($own:tt)*) => {
        model! { $name: $($method),*;
            #[getter]
            fn columns(&self) -> Columns {
                Columns(self.0.columns().clone())
            }

            #[getter]
            fn history(&self) -> Vec<Record> {
                self.0.history().iter().map(Record::of).collect()
            }

            $($own)*
        }
    };
}

network! { Stack: encode;
    #[getter]
    fn outputs(&self) -> usize {
        self.0.layers().last().map_or(0, Layer::outputs)
    }
}

network! { AutoencoderModel: encode, decode, reconstruct, errors;
    #[getter]
    fn outputs(&self) -> usize {
        self.0.decoder()[0].inputs()
    }

    fn to_stack(&self) -> Stack {
        Stack(self.0.to_stack())
    }
}

network! { Classifier: predict, probabilities;
    #[getter]
    fn classes(&self) -> &[usize] {
        self.0.classes()
    }

    #[getter]
    fn class_names(&self) -> &[String] {
        self.0.class_names()
    }
}

network! { Regressor: predict;
    #[getter]
    fn targets(&self) -> Columns {
        Columns(self.0.targets().clone())
    }
}

network! { OutlierModel: scores, p_values;
    #[getter]
    fn threshold(&self) -> PyResult<f64> {
        self.0.threshold().or_raise()
    }

    #[getter]
    fn false_alarm_rate(&self) -> f64 {
        self.0.false_alarm_rate()
    }

    fn with_false_alarm_rate(&self, rate: f64) -> PyResult<Self> {
        self.0.with_false_alarm_rate(rate).map(Self).or_raise()
    }

    fn recalibrate(&self, py: Python<'_>, x: Matrix<'_>) -> PyResult<Self> {
        with_view!(x, x => py.detach(|| self.0.recalibrate(&x))).map(Self).or_raise()
    }

    /// Each column's part of each row's score.
    fn contributions(&self, py: Python<'_>, x: Matrix<'_>) -> PyResult<Object> {
        compute!(py, x => self.0.blame(&x, x.ncols()).map(|rows| {
            let mut parts = Array2::zeros(x.dim());
            for (i, row) in rows.iter().enumerate() {
                row.iter().for_each(|blame| parts[[i, blame.column]] = blame.score);
            }
            parts
        }))
    }
}

network! { ImputerModel: impute;
    fn draws(&self, py: Python<'_>, x: Matrix<'_>, count: usize, seed: u64) -> PyResult<Object> {
        with_view!(x, x => {
            let draws = py.detach(|| self.0.draws(&x, count, seed)).or_raise()?;
            Vec::from_iter(draws.into_iter().map(|draw| draw.into_pyarray(py))).into_py_any(py)
        })
    }
}

model! { PcaModel: encode, decode, reconstruct, errors;
    #[getter]
    fn outputs(&self) -> usize {
        self.0.components().nrows()
    }

    #[getter]
    fn components<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        self.0.components().to_pyarray(py)
    }

    #[getter]
    fn explained_variance<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.0.explained_variance().to_pyarray(py)
    }

    #[getter]
    fn explained_variance_ratio<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.0.explained_variance_ratio().to_pyarray(py)
    }

    #[getter]
    fn mean<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.0.mean().to_pyarray(py)
    }

    #[getter]
    fn scale<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.0.scale().to_pyarray(py)
    }

    #[getter]
    fn rows(&self) -> usize {
        self.0.rows()
    }

    #[getter]
    fn is_whitened(&self) -> bool {
        self.0.is_whitened()
    }

    #[getter]
    fn is_standardized(&self) -> bool {
        self.0.is_standardized()
    }
}

#[derive(IntoPyObject)]
#[expect(clippy::large_enum_variant, reason = "it is only passed to Python")]
pub enum Model {
    Stack(Stack),
    AutoencoderModel(AutoencoderModel),
    Classifier(Classifier),
    Regressor(Regressor),
    OutlierModel(OutlierModel),
    ImputerModel(ImputerModel),
    PcaModel(PcaModel),
}

macro_rules! readers {
    ($($name:ident),*) => {
        /// Reads whichever type of model a file holds.
        #[pyfunction]
        pub fn load(py: Python<'_>, path: PathBuf) -> PyResult<Model> {
            py.detach(|| first_right(&[$(&|| Ok(layerwise::$name::load(&path)?.into())),*]))
        }

        #[pyfunction]
        pub fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Model> {
            py.detach(|| first_right(&[$(&|| Ok(layerwise::$name::from_bytes(bytes)?.into())),*]))
        }
    };
}
readers!(Classifier, Regressor, Stack, AutoencoderModel, OutlierModel, ImputerModel, PcaModel);

/// What the first of some `readers` gives that is for the right type of model, or else the last.
fn first_right(readers: &[&dyn Fn() -> layerwise::Result<Model>]) -> PyResult<Model> {
    let (last, others) = readers.split_last().expect("there are readers");
    let is_right = |outcome: &layerwise::Result<Model>| {
        !matches!(outcome, Err(Error::ModelFile { fault: FileFault::WrongModel { .. }, .. }))
    };
    others.iter().map(|read| read()).find(is_right).unwrap_or_else(last).or_raise()
}

/// A stage's [`History`], as a dictionary.
#[derive(IntoPyObject)]
struct Record {
    stage: String,
    errors: Vec<f64>,
    validation_errors: Vec<f64>,
    baseline: f64,
    kept_epoch: usize,
    stop: &'static str,
    held_out_error: Option<f64>,
    used_unlabelled: Option<bool>,
}

impl Record {
    fn of(history: &History) -> Self {
        Self {
            stage: history.stage.to_string(),
            errors: history.errors.clone(),
            validation_errors: history.validation_errors.clone(),
            baseline: history.baseline,
            kept_epoch: history.kept_epoch,
            stop: match history.stop {
                Stop::Plateau => "plateau",
                Stop::EarlyStopping => "early stopping",
                Stop::Callback => "callback",
                _ => "completed",
            },
            held_out_error: history.held_out.map(|held_out| held_out.error),
            used_unlabelled: history.used_pool,
        }
    }
}
