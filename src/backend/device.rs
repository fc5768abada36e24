//! Where the arithmetic is done.

use crate::{Error, GpuFault, Result};

/// Where a network is trained, or a model applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The processor.
    #[default]
    Cpu,
    /// The most capable graphics adapter, or a software one if there is no other. It needs the
    /// feature `gpu`. What cannot run there is an [`Error::Gpu`](crate::Error::Gpu).
    Gpu,
}

impl Device {
    /// The adapter's name, or for the processor its [`instruction_set`](crate::instruction_set).
    ///
    /// # Errors
    /// If the device cannot be used. So this is the way to ask whether there is a GPU.
    pub fn name(self) -> Result<String> {
        match self {
            Self::Cpu => Ok(crate::instruction_set().to_string()),
            Self::Gpu => Err(Error::Gpu(GpuFault::NotBuilt)),
        }
    }
}
