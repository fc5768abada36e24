//! Fine-tuning, whose configuration borrows its model and its rows.

use layerwise::ClassWeights;
use layerwise::ndarray::{Array1, Array2, Ix1, Ix2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Aligned, Matrix, with_view};
use crate::chunks::{open, with_float};
use crate::models::{Classifier, Model, Object, Regressor, Stack};
use crate::options::{Options, set_network};
use crate::trainer::Interrupt;

#[derive(FromPyObject)]
enum Start {
    Stack(Py<Stack>),
    Classifier(Py<Classifier>),
    Regressor(Py<Regressor>),
}

#[derive(FromPyObject)]
enum Answers<'py> {
    Labels(Aligned<'py, usize, Ix1>),
    Targets(Aligned<'py, f64, Ix2>),
}

#[pyclass(frozen, module = "layerwise._core")]
pub struct FineTuner {
    start: Start,
    options: Py<PyDict>,
    pool: Option<Object>,
}

impl FineTuner {
    /// Gives `work` the crate's configuration.
    fn configured(
        &self,
        py: Python<'_>,
        work: impl FnOnce(layerwise::FineTuner<'_>) -> PyResult<Model>,
    ) -> PyResult<Model> {
        let options: Options<'_> = self.options.extract(py)?;
        let tuner = match &self.start {
            Start::Stack(stack) => layerwise::FineTuner::new(&stack.get().0),
            Start::Classifier(model) => layerwise::FineTuner::resume_classifier(&model.get().0),
            Start::Regressor(model) => layerwise::FineTuner::resume_regressor(&model.get().0),
        };
        let mut tuner = set_network!(tuner, options; allow_missing, freeze, noise, shifts);
        if let Some(names) = options.get::<Vec<String>>("class_names")? {
            tuner = tuner.class_names(names);
        }
        if let Some(names) = options.get::<Vec<String>>("target_names")? {
            tuner = tuner.target_names(names);
        }
        if let Some(weights) = options.get("class_weights")? {
            tuner = tuner.class_weights(ClassWeights::Given(weights));
        } else if options.get("balanced")? == Some(true) {
            tuner = tuner.class_weights(ClassWeights::Balanced);
        }
        let Some(pool) = &self.pool else { return work(tuner) };
        with_view!(pool.extract::<Matrix<'_>>(py)?, pool => work(tuner.unlabelled(&pool)))
    }
}

#[pymethods]
impl FineTuner {
    #[new]
    fn new(start: Start, options: Py<PyDict>, pool: Option<Object>) -> Self {
        Self { start, options, pool }
    }

    fn fit(
        &self,
        py: Python<'_>,
        x: Matrix<'_>,
        answers: Answers<'_>,
        weights: Option<Aligned<'_, f64, Ix1>>,
        interrupt: &Interrupt,
    ) -> PyResult<Model> {
        self.configured(py, |mut tuner| {
            if let Some(weights) = weights {
                tuner = tuner.row_weights(&weights.as_array());
            }
            with_view!(x, x => match &answers {
                Answers::Labels(labels) => {
                    let labels = labels.as_array();
                    interrupt.run(py, || tuner.classify(&x, &labels).map(Model::from))
                }
                Answers::Targets(targets) => {
                    let targets = targets.as_array();
                    interrupt.run(py, || tuner.regress(&x, &targets).map(Model::from))
                }
            })
        })
    }

    /// Each chunk is rows, their labels if it `classifies` or else their targets, and their weights.
    fn fit_chunks(
        &self,
        py: Python<'_>,
        source: Object,
        single: bool,
        classifies: bool,
        interrupt: &Interrupt,
    ) -> PyResult<Model> {
        type Labelled<T, Answers> = (Array2<T>, Answers, Array1<f64>);
        self.configured(py, |tuner| {
            with_float!(single, T => interrupt.run(py, || match classifies {
                true => tuner
                    .classify_chunks(|| open::<Labelled<T, Array1<usize>>>(&source))
                    .map(Model::from),
                false => tuner
                    .regress_chunks(|| open::<Labelled<T, Array2<f64>>>(&source))
                    .map(Model::from),
            }))
        })
    }
}
