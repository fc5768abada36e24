//! What can be wrong with a model file.

use std::fmt::Display;

/// Why a file does not give the model that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents its fields")]
pub enum FileFault {
    /// It cannot be parsed, or its checksum is wrong.
    #[error("it is cut short, altered or not a model file ({0})")]
    Damaged(String),

    /// It was written by another program.
    #[error("it is a safetensors file, but not a layerwise model")]
    Foreign,

    /// It was written by a later version of this crate.
    #[error("its format {found} is newer than format {supported}; upgrade layerwise")]
    NewerFormat { found: u64, supported: u64 },

    /// It holds another type of model.
    #[error("it holds a model of type {found}, not {expected}")]
    WrongModel { expected: &'static str, found: String },

    /// It is intact, but its shapes or values make no model.
    #[error("it is not a valid model: {0}")]
    Invalid(String),
}

impl FileFault {
    pub(crate) fn damaged(cause: impl Display) -> Self {
        Self::Damaged(cause.to_string())
    }

    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self::Invalid(cause.to_string())
    }
}

/// Refuses a file, with this `complaint`, unless a condition `holds`.
pub(crate) fn require(holds: bool, complaint: impl Display) -> Result<(), FileFault> {
    if holds { Ok(()) } else { Err(FileFault::invalid(complaint)) }
}
