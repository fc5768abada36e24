//! A network: what every model is made of, and the ways to read its outputs.

use super::{History, Layer};
use crate::data::{Ranges, Scaler};

/// Scaling, then layers, and the record of their training.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Network {
    pub scaler: Scaler,
    pub layers: Vec<Layer>,
    /// How an ensemble's layers divide into chains, each from the inputs to the outputs. It is empty if
    /// they are one chain.
    pub members: Vec<Member>,
    pub history: Vec<History>,
}

/// An ensemble's outputs are the sum of its members', each times its weight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Member {
    pub depth: usize,
    pub weight: f32,
}

impl Network {
    pub fn new(mut scaler: Scaler, layers: Vec<Layer>, history: Vec<History>) -> Self {
        if let Some(geometry) = layers.first().and_then(|first| first.geometry) {
            scaler.channels = Some(geometry.channels());
        }
        Self { scaler, layers, members: Vec::new(), history }
    }

    /// Each chain of layers, and its weight.
    pub fn chains(&self) -> Vec<(&[Layer], f32)> {
        let mut rest = &self.layers[..];
        let chains = Vec::from_iter(
            self.members
                .iter()
                .filter_map(|member| Some((rest.split_off(..member.depth)?, member.weight))),
        );
        if chains.is_empty() { vec![(rest, 1.0)] } else { chains }
    }

    /// Layers that take their rows as they are, and that nobody has trained.
    pub fn unscaled(layers: Vec<Layer>) -> Self {
        Self::new(Scaler::identity(layers[0].inputs()), layers, Vec::new())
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

impl Refills {
    pub fn none() -> Self {
        Self { count: 0, ranges: Ranges::new([].into_iter()) }
    }
}
