//! A network: what every model is made of, and the ways to read its outputs.

use super::{History, Layer};
use crate::data::{Ranges, Scaler};

/// Scaling, then layers, and the record of their training.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Network {
    pub scaler: Scaler,
    pub layers: Vec<Layer>,
    pub history: Vec<History>,
}

impl Network {
    /// Layers that take their rows as they are, and that nobody has trained.
    pub fn unscaled(layers: Vec<Layer>) -> Self {
        Self { scaler: Scaler::identity(layers[0].inputs()), layers, history: Vec::new() }
    }

    pub fn last_layer(&self) -> &Layer {
        self.layers.last().expect("a network has a layer")
    }

    pub fn outputs(&self) -> usize {
        self.last_layer().outputs()
    }
}

/// Layers in training, and which of their weights are free.
pub(crate) struct Architecture {
    pub layers: Vec<Layer>,
    /// Whether the second of two layers uses the first one's weights, transposed.
    pub tied: bool,
    /// How many of the first layers stay as they are.
    pub frozen: usize,
}

impl Architecture {
    /// Every weight is free.
    pub fn new(layers: Vec<Layer>) -> Self {
        Self { layers, tied: false, frozen: 0 }
    }
}

/// What is made of a row `x` and the last layer's outputs `y`.
#[derive(Clone, Copy)]
pub(crate) enum Readout<'a> {
    /// `y` itself.
    Outputs,
    /// `softmax(y)`. A single output is the second class's score, against 0 for the first.
    Probabilities,
    /// `y` in the caller's units.
    Restored(&'a Scaler),
    /// `(restored − x)²` for each cell, in the caller's units or in `scaled` ones. A gap's is 0.
    CellErrors { scaler: &'a Scaler, scaled: bool },
    /// The sum of those.
    Error { scaler: &'a Scaler, scaled: bool },
}

/// A row's gaps start at 0. They are replaced by the outputs for them, and the layers run again,
/// `count` times.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Refills {
    pub count: usize,
    /// What keeps a guess from running away.
    pub ranges: Ranges,
}
