//! Where the arithmetic is done.

use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use ndarray::ArrayView2;

use crate::model::Member;
use crate::{Layer, Result};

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
            #[cfg(feature = "gpu")]
            Self::Gpu => super::gpu::Gpu::shared().map(|gpu| gpu.name.clone()),
            #[cfg(not(feature = "gpu"))]
            Self::Gpu => Err(crate::Error::Gpu(crate::GpuFault::NotBuilt)),
        }
    }

    /// What applies finished `layers` there, unless that is the processor.
    #[cfg_attr(not(feature = "gpu"), expect(unused_variables))]
    pub(super) fn accelerator(self, layers: &[Layer]) -> Result<Option<Arc<dyn Accelerator>>> {
        match self {
            Self::Cpu => Ok(None),
            #[cfg(feature = "gpu")]
            Self::Gpu => Ok(Some(Arc::new(super::gpu::Resident::new(layers)?))),
            #[cfg(not(feature = "gpu"))]
            Self::Gpu => Err(crate::Error::Gpu(crate::GpuFault::NotBuilt)),
        }
    }
}

/// A finished network's layers on another device.
pub(super) trait Accelerator: Send + Sync + RefUnwindSafe {
    /// Takes rows through some of the `layers`, which are one chain unless there are `members`.
    fn apply(&self, layers: Range<usize>, members: &[Member], bulk: Bulk<'_>) -> Result<()>;
}

/// Writes the rows with these numbers, each at the start of its equal share of some zeros.
pub(super) type Fill<'a> = dyn Fn(Range<usize>, &mut [f32]) -> Result<()> + Sync + 'a;
/// Gets the outputs of some rows, and the number of the first.
type Take<'a> = dyn FnMut(usize, ArrayView2<'_, f32>) -> Result<()> + 'a;

/// Where rows come from, and where their outputs go.
#[cfg_attr(not(feature = "gpu"), expect(dead_code, reason = "nothing accelerates"))]
pub(super) struct Bulk<'a> {
    pub rows: usize,
    pub threads: usize,
    pub is_mixed: bool,
    pub fill: &'a Fill<'a>,
    pub take: &'a mut Take<'a>,
}
