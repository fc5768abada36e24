//! The crate's errors as Python's ordinary exceptions.

use layerwise::Error;
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// Advice in the crate's messages, and how Python spells it.
const SPELLINGS: [(&str, &str); 2] = [
    ("`.allow_missing(true)`", "`allow_missing=True`"),
    ("`Training::learning_rate`", "`learning_rate`"),
];

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for layerwise::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

fn exception(error: Error) -> PyErr {
    let message =
        SPELLINGS.iter().fold(error.to_string(), |text, (rust, python)| text.replace(rust, python));
    match error {
        Error::Source(cause) => {
            cause.downcast::<PyErr>().map_or_else(|_| PyValueError::new_err(message), |own| *own)
        }
        Error::Io { source, .. } => std::io::Error::new(source.kind(), message).into(),
        Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
        Error::Gpu(_) => PyRuntimeError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(message),
        _ => PyValueError::new_err(message),
    }
}
