//! `layerwise._core`: the crate's trainers and models, for the estimators in `../layerwise`.
//!
//! `_core.pyi` there has the signatures. Whatever computes releases the GIL.

mod arrays;
mod chunks;
mod columns;
mod errors;
mod finetune;
mod models;
mod options;
mod parts;
mod trainer;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    #[pymodule_export]
    use crate::{
        chunks::sample_rows,
        columns::Columns,
        finetune::FineTuner,
        models::{
            AutoencoderModel, Classifier, ImputerModel, OutlierModel, PcaModel, Regressor, Stack,
            from_bytes, load,
        },
        parts::{Moments, Relay},
        trainer::{Interrupt, Trainer},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
