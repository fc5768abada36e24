//! Why a GPU cannot be used.

/// Why work on [`Device::Gpu`](crate::Device::Gpu) failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GpuFault {
    /// The crate was built without its feature `gpu`.
    #[error("this build of layerwise lacks the feature `gpu`")]
    NotBuilt,

    /// No Vulkan, Metal or Direct3D 12 driver offers an adapter.
    #[error("no adapter was found; it takes a Vulkan, Metal or Direct3D 12 driver")]
    NoAdapter,

    /// The driver dropped the device, for this reason. The next fit opens it anew.
    #[error("the device was lost: {0}")]
    Lost(String),

    /// The adapter will not give the memory that the weights and one batch need.
    #[error("its memory is exhausted; try a smaller network or batch")]
    OutOfMemory,

    /// This option or model runs only on the processor.
    #[error("{0} runs only on `Device::Cpu`")]
    Unsupported(&'static str),

    /// The driver refused the work, with this message.
    #[error("the driver refused the work: {0}")]
    Refused(String),
}
