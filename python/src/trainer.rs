//! The trainers that need no labels.

use layerwise::ndarray::{Array2, Ix2};
use layerwise::{
    Autoencoder, DeepAutoencoder, Denoising, Imputer, Local, OutlierDetector, Pca, Pretrainer,
};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::arrays::{Aligned, Matrix, with_view};
use crate::chunks::{open, with_float};
use crate::errors::OrRaise;
use crate::models::{AutoencoderModel, Model, Object, Stack};
use crate::options::{Options, set, set_network};
use crate::parts::{Moments, Relay};

#[pyclass(frozen, module = "layerwise._core")]
pub struct Interrupt(layerwise::Interrupt);

#[pymethods]
impl Interrupt {
    #[new]
    fn new() -> Self {
        Self(layerwise::Interrupt::new())
    }

    fn trigger(&self) {
        self.0.trigger();
    }
}

impl Interrupt {
    /// Runs `work` without the GIL, until this is triggered.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> layerwise::Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| self.0.run(work)).or_raise()
    }
}

enum Method {
    Pretrainer(Pretrainer),
    Autoencoder(Autoencoder),
    Denoising(Denoising),
    Deep(DeepAutoencoder),
    Pca(Pca),
    Detector(OutlierDetector),
    Imputer(Imputer),
}

/// Evaluates an expression with the configuration inside a [`Method`].
macro_rules! with_method {
    ($method:expr, $name:ident => $body:expr) => {
        with_method!($method, $name: Pretrainer, Autoencoder, Denoising, Deep, Pca, Detector, Imputer => $body,)
    };
    ($method:expr, $name:ident: $($variant:ident),* => $body:expr, $($others:tt)*) => {
        match &$method {
            $(Method::$variant($name) => $body,)*
            $($others)*
        }
    };
}

#[pyclass(frozen, module = "layerwise._core")]
pub struct Trainer(Method);

#[pymethods]
impl Trainer {
    #[staticmethod]
    fn pretrainer(options: Options<'_>, inputs: usize, start: Option<&Stack>) -> PyResult<Self> {
        let widths: Option<Vec<usize>> = options.get("hidden_layer_sizes")?;
        let mut fresh = match (options.get("image_shape")?, widths) {
            (Some(shape), Some(widths)) => Pretrainer::images(shape).dense_layers(&widths),
            (Some(shape), None) => Pretrainer::images(shape),
            (None, Some(widths)) => Pretrainer::new(&[&[inputs], &widths[..]].concat()),
            (None, None) => Pretrainer::auto(),
        };
        if let Some(layers) = options.get::<Vec<Local>>("local_layers")? {
            fresh = fresh.local_layers(layers);
        }
        let first = match start {
            Some(stack) => Pretrainer::resume(&stack.0),
            None => set!(fresh, options; activation),
        };
        Ok(Self(Method::Pretrainer(
            set_network!(first, options; allow_missing, noise, tied, sparsity, contractive),
        )))
    }

    #[staticmethod]
    fn autoencoder(
        options: Options<'_>,
        inputs: usize,
        start: Option<&AutoencoderModel>,
    ) -> PyResult<Self> {
        let code = options.get("n_components")?.unwrap_or(inputs.div_ceil(2).min(32));
        let hidden: Vec<usize> = options.get("hidden_layer_sizes")?.unwrap_or_default();
        let bounds: Option<(f64, f64)> = options.get("bounds")?;
        let shallow = match start {
            Some(model) => Autoencoder::resume(&model.0),
            None if hidden.is_empty() && bounds.is_none() => {
                set!(Autoencoder::new(inputs, code), options; activation, tied)
            }
            None if options.get("tied")? == Some(true)
                || options.object("sparsity")?.or(options.object("contractive")?).is_some() =>
            {
                return Err(PyValueError::new_err(
                    "a deep or bounded autoencoder cannot be tied, sparse or contractive",
                ));
            }
            None => {
                let deep = DeepAutoencoder::new(&[&[inputs], &hidden[..], &[code]].concat());
                let deep = set_network!(deep, options; allow_missing, activation, noise);
                let deep =
                    bounds.into_iter().fold(deep, |deep, (low, high)| deep.bounded(low, high));
                return Ok(Self(Method::Deep(deep)));
            }
        };
        let shallow = set_network!(shallow, options; allow_missing, sparsity, contractive);
        Ok(Self(match options.get("noise")? {
            Some(noise) => Method::Denoising(Denoising::new(shallow, noise)),
            None => Method::Autoencoder(shallow),
        }))
    }

    #[staticmethod]
    fn pca(options: Options<'_>, most: usize) -> PyResult<Self> {
        let pca = match options.get::<usize>("n_components") {
            Ok(count) => Pca::new(count.unwrap_or(most)),
            Err(_) => Pca::keep_variance(options.get("n_components")?.unwrap_or(1.0)),
        };
        Ok(Self(Method::Pca(set!(pca, options; whiten, standardize, threads))))
    }

    #[staticmethod]
    fn detector(options: Options<'_>) -> PyResult<Self> {
        let detector =
            OutlierDetector::new().contamination(options.get("max_contamination")?.unwrap_or(0.0));
        Ok(Self(Method::Detector(
            set_network!(detector, options; allow_missing, false_alarm_rate, hidden),
        )))
    }

    #[staticmethod]
    fn imputer(options: Options<'_>) -> PyResult<Self> {
        Ok(Self(Method::Imputer(set_network!(Imputer::new(), options; hidden))))
    }

    fn fit(&self, py: Python<'_>, x: Matrix<'_>, interrupt: &Interrupt) -> PyResult<Model> {
        with_view!(x, x => interrupt.run(py, || {
            with_method!(self.0, method => method.fit(&x).map(Model::from))
        }))
    }

    fn fit_chunks(
        &self,
        py: Python<'_>,
        source: Object,
        single: bool,
        interrupt: &Interrupt,
    ) -> PyResult<Model> {
        with_float!(single, T => interrupt.run(py, || {
            let chunks = || open::<Array2<T>>(&source);
            with_method!(self.0, method => method.fit_chunks(chunks).map(Model::from))
        }))
    }

    fn fit_moments(
        &self,
        py: Python<'_>,
        moments: &Moments,
        interrupt: &Interrupt,
    ) -> PyResult<Model> {
        let Method::Pca(pca) = &self.0 else { return Err(PyTypeError::new_err("it is no PCA")) };
        interrupt.run(py, || pca.fit_moments(&moments.0).map(Model::from))
    }

    /// The `relay` after one more leg, and the model if that was the last.
    fn fit_leg(
        &self,
        py: Python<'_>,
        relay: &Relay,
        sample: Matrix<'_>,
        part: &Bound<'_, PyAny>,
    ) -> PyResult<(Relay, Option<Model>)> {
        let mut relay = relay.0.clone();
        let model = with_view!(sample, sample => {
            let part: Aligned<'_, _, Ix2> = part.extract()?;
            let part = part.as_array();
            with_method!(self.0,
                method: Pretrainer, Autoencoder, Denoising, Deep => py
                    .detach(|| method.fit_leg(&mut relay, &sample, &part))
                    .or_raise()?
                    .map(Model::from),
                _ => return Err(PyTypeError::new_err("it cannot be relayed")),
            )
        });
        Ok((Relay(relay), model))
    }
}
