//! The parts of a fit, as histories, callbacks and errors name them.

use std::fmt;

/// Which part of a fit is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The autoencoder of this layer, counted from 1. A lone autoencoder is layer 1.
    Layer(usize),
    /// Backpropagation through a whole network.
    Whole,
    /// A trial of some settings on held-out rows, counted from 1. Only callbacks see these.
    Trial(usize),
    /// What a detector or an imputer fits besides its network, such as a Gaussian. Each step counts as an
    /// epoch, and repeats the network's error so far. Only callbacks see these.
    ClosedForms,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Layer(layer) => write!(f, "layer {layer}"),
            Self::Trial(trial) => write!(f, "trial {trial}"),
            Self::ClosedForms => f.write_str("statistics"),
            Self::Whole => f.write_str("all layers"),
        }
    }
}
