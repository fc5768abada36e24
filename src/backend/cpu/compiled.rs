//! A network with its layers packed for inference. Every model holds one.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::Formula;
use super::forward::Packed;
use super::inference::Pipeline;
use crate::backend::device::Accelerator;
use crate::model::Network;
use crate::{Device, Error, GpuFault, Result};

#[derive(Clone)]
pub(crate) struct Compiled {
    network: Network,
    packed: Arc<[Packed]>,
    formula: Option<Arc<Formula>>,
    accelerator: Option<Arc<dyn Accelerator>>,
    pub threads: usize,
}

impl Compiled {
    pub fn new(network: Network) -> Self {
        Self::with_formula(network, None)
    }

    /// A network whose outputs are a `formula`, if there is one, and else its last layer's.
    pub fn with_formula(network: Network, formula: Option<Formula>) -> Self {
        Self {
            accelerator: None,
            packed: network.layers.iter().filter(|_| formula.is_none()).map(Packed::new).collect(),
            formula: formula.map(Arc::new),
            network,
            threads: usize::MAX,
        }
    }

    /// The same network, taking whole tables through its layers on this `device`.
    pub fn on(self, device: Device) -> Result<Self> {
        if self.formula.is_some() && device != Device::Cpu {
            return Err(Error::Gpu(GpuFault::Unsupported("an imputer or an outlier detector")));
        }
        Ok(Self { accelerator: device.accelerator(&self.network.layers)?, ..self })
    }

    /// The scaling, then every layer or the formula.
    pub fn pipeline(&self) -> Pipeline<'_> {
        let plain = Pipeline::new(&self.network.scaler, &self.packed, &self.network.members)
            .on(self.accelerator.as_deref());
        self.formula.as_ref().map_or(plain, |formula| plain.formula(formula)).threads(self.threads)
    }
}

impl Deref for Compiled {
    type Target = Network;

    fn deref(&self) -> &Network {
        &self.network
    }
}

impl PartialEq for Compiled {
    fn eq(&self, other: &Self) -> bool {
        self.network == other.network
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.network.fmt(f)
    }
}

/// Writes the methods that every model has for its `network` field.
macro_rules! network_accessors {
    () => {
        /// The number of columns that it takes.
        pub fn inputs(&self) -> usize {
            self.network.scaler.len()
        }

        /// What those columns are. Without given ones, they are numbers with empty names.
        pub fn columns(&self) -> &$crate::Columns {
            self.network.scaler.columns()
        }

        /// The scaling that it applies to its rows.
        pub fn scaler(&self) -> &$crate::Scaler {
            &self.network.scaler
        }

        /// The record of each stage of the fit that made it.
        pub fn history(&self) -> &[$crate::History] {
            &self.network.history
        }

        /// The same model, using at most this many threads, and at least the calling one. By
        /// default it may use the current rayon pool. The limit changes no result, and is not saved.
        #[must_use]
        pub fn with_threads(mut self, threads: usize) -> Self {
            self.network.threads = threads.max(1);
            self
        }

        /// The same model, taking arrays of rows through its layers on this `device`, where results differ
        /// by rounding. Methods for one row stay on the processor. The choice is not saved.
        ///
        /// # Errors
        /// If the device cannot be used, or this is an imputer or a detector and that a GPU.
        pub fn with_device(mut self, device: $crate::Device) -> $crate::Result<Self> {
            self.network = self.network.on(device)?;
            Ok(self)
        }
    };
}
pub(crate) use network_accessors;
