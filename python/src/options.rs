//! An estimator's parameters, as the crate's options. The crate checks their ranges.

use std::ops::ControlFlow;

use layerwise::{
    Activation, Device, Epoch, Local, Noise, Optimizer, Precision, Scaling, Schedule, Sparsity,
    Training,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::columns::Columns;

/// The rate of an optimiser that is named without one.
const RATE: f64 = 1e-3;

/// What a parameter can hold.
pub trait Parameter: Sized {
    /// That in words.
    fn expected() -> String;
    fn read(value: &Bound<'_, PyAny>) -> Option<Self>;
}

macro_rules! plain {
    ($($type:ty: $expected:literal,)*) => {$(
        impl Parameter for $type {
            fn expected() -> String {
                $expected.into()
            }
            fn read(value: &Bound<'_, PyAny>) -> Option<Self> {
                value.extract().ok()
            }
        }
    )*};
}
plain! {
    bool: "True or False",
    f64: "a number",
    u64: "a whole number that is not negative",
    usize: "a whole number that is not negative",
    (f64, f64): "a pair of numbers",
    Vec<usize>: "a sequence of whole numbers",
    Vec<String>: "a sequence of strings",
    Vec<(usize, f64)>: "a number for each class",
}

macro_rules! named {
    ($($type:ty { $($name:literal => $value:expr),* })*) => {$(
        impl Parameter for $type {
            fn expected() -> String {
                format!("one of {:?}", [$($name),*])
            }
            fn read(value: &Bound<'_, PyAny>) -> Option<Self> {
                match value.extract::<&str>().ok()? {
                    $($name => Some($value),)*
                    _ => None,
                }
            }
        }
    )*};
}
named! {
    Activation {
        "tanh" => Self::Tanh, "relu" => Self::Relu, "logistic" => Self::Logistic,
        "identity" => Self::Linear
    }
    Device { "cpu" => Self::Cpu, "gpu" => Self::Gpu }
    fn(f64) -> Noise {
        "gaussian" => Noise::Gaussian, "masking" => Noise::Masking,
        "salt_and_pepper" => Noise::SaltAndPepper, "swap" => Noise::Swap
    }
    Optimizer { "adam" => Self::adam(RATE), "sgd" => Self::sgd(RATE) }
    Precision { "single" => Self::Single, "mixed" => Self::Mixed }
    Scaling { "robust" => Self::Robust, "standard" => Self::Standard, "none" => Self::None }
    Schedule { "constant" => Self::Constant, "linear" => Self::Linear, "cosine" => Self::Cosine }
}

impl Parameter for Noise {
    fn expected() -> String {
        format!("a pair of {} and a number", <fn(f64) -> Self>::expected())
    }
    fn read(value: &Bound<'_, PyAny>) -> Option<Self> {
        let [kind, strength]: [Bound<'_, PyAny>; 2] = value.extract().ok()?;
        Some(<fn(f64) -> Self>::read(&kind)?(f64::read(&strength)?))
    }
}

impl Parameter for Sparsity {
    fn expected() -> String {
        r#"("l1", weight), ("kl", target, weight), ("top_k", units), ("lifetime", rows) or ("none",)"#.into()
    }
    fn read(value: &Bound<'_, PyAny>) -> Option<Self> {
        let parts: Vec<Bound<'_, PyAny>> = value.extract().ok()?;
        let (kind, rest) = parts.split_first()?;
        Some(match (kind.extract().ok()?, rest) {
            ("none", []) => Self::None,
            ("l1", [weight]) => Self::L1(f64::read(weight)?),
            ("kl", [target, weight]) => {
                Self::Kl { target: f64::read(target)?, weight: f64::read(weight)? }
            }
            ("top_k", [units]) => Self::TopK(usize::read(units)?),
            ("lifetime", [rows]) => Self::Lifetime(usize::read(rows)?),
            _ => return None,
        })
    }
}

/// The shape of an image.
impl Parameter for [usize; 3] {
    fn expected() -> String {
        "(height, width, channels) or (height, width)".into()
    }
    fn read(value: &Bound<'_, PyAny>) -> Option<Self> {
        value
            .extract()
            .ok()
            .or_else(|| value.extract().ok().map(|[height, width]: [usize; 2]| [height, width, 1]))
    }
}

/// Python's `Local`.
#[derive(FromPyObject)]
struct LocalLayer {
    units: usize,
    patch: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    pool: [usize; 2],
    pool_stride: Option<[usize; 2]>,
    pooling: String,
}

impl Parameter for Vec<Local> {
    fn expected() -> String {
        r#"a sequence of `Local`, with pairs for sizes, and "max" or "mean" pooling"#.into()
    }
    fn read(value: &Bound<'_, PyAny>) -> Option<Self> {
        let local = |own: LocalLayer| {
            let local = Local::new(own.units, own.patch).stride(own.stride).padding(own.padding);
            let stride = own.pool_stride.unwrap_or(own.pool);
            match own.pooling.as_str() {
                "max" => Some(local.max_pool(own.pool, stride)),
                "mean" => Some(local.mean_pool(own.pool, stride)),
                _ => None,
            }
        };
        value.extract::<Vec<LocalLayer>>().ok()?.into_iter().map(local).collect()
    }
}

impl Parameter for layerwise::Columns {
    fn expected() -> String {
        "columns".into()
    }
    fn read(value: &Bound<'_, PyAny>) -> Option<Self> {
        Some(value.cast::<Columns>().ok()?.get().0.clone())
    }
}

/// Parameters by name. One that is absent or `None` is left to the crate.
#[derive(FromPyObject)]
pub struct Options<'py>(Bound<'py, PyDict>);

impl<'py> Options<'py> {
    pub fn object(&self, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(self.0.get_item(name)?.filter(|value| !value.is_none()))
    }

    pub fn get<T: Parameter>(&self, name: &str) -> PyResult<Option<T>> {
        let Some(value) = self.object(name)? else { return Ok(None) };
        let refusal = || format!("{name} is {value:?}, but must be {}", T::expected());
        T::read(&value).map(Some).ok_or_else(|| PyValueError::new_err(refusal()))
    }

    pub fn training(&self) -> PyResult<Training> {
        let mut training = set!(Training::new(), self;
            epochs, batch_size, learning_rate, schedule, weight_decay, weight_elimination, dropout,
            hold_out, patience, seed, threads, precision, device);
        match (self.get::<Optimizer>("optimizer")?, self.get("momentum")?) {
            (Some(optimizer), momentum) => {
                training = training.optimizer(momentum.map_or(optimizer, |m| optimizer.momentum(m)))
            }
            (None, Some(_)) => return Err(PyValueError::new_err("momentum needs an optimizer")),
            (None, None) => {}
        }
        if self.object("verbose")?.map_or(Ok(false), |verbose| verbose.is_truthy())? {
            training = training.progress_bar();
        }
        let Some(callback) = self.object("callback")?.map(Bound::unbind) else {
            return Ok(training);
        };
        Ok(training.callback(
            move |&Epoch { stage, epoch, epochs, error, validation_error, .. }| {
                let report = (stage.to_string(), epoch, epochs, error, validation_error);
                // An exception has already been raised in the thread that waits for the fit.
                match Python::attach(|py| callback.call1(py, report)?.is_truthy(py)) {
                    Ok(false) => ControlFlow::Continue(()),
                    _ => ControlFlow::Break(()),
                }
            },
        ))
    }
}

/// Calls each of a configuration's `setter`s for which there is an option of that name.
macro_rules! set {
    ($configuration:expr, $options:expr; $($setter:ident),*) => {{
        let mut configuration = $configuration;
        $(if let Some(value) = $options.get(stringify!($setter))? {
            configuration = configuration.$setter(value);
        })*
        configuration
    }};
}
pub(crate) use set;

/// Like [`set`], and sets what every network has.
macro_rules! set_network {
    ($configuration:expr, $options:expr; $($setter:ident),*) => {{
        let network = $crate::options::set!($configuration, $options; scaling $(, $setter)*);
        match $options.get("columns")? {
            Some(columns) => network.columns(&columns),
            None => network,
        }
        .training($options.training()?)
    }};
}
pub(crate) use set_network;
