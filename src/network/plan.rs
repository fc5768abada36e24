//! How a network's training is divided among threads.
//!
//! Moving data between cores costs far more than arithmetic, so a plan moves whichever is smaller.
//! Usually shards own weights: levels of units are split, and only their values cross. Where a
//! batch outweighs the network, shards own rows instead, and only gradients cross.

use super::{Layer, Slabs, Split, weight_count, widths};
use crate::Activation;
use crate::kernels::{LINE, padded};

/// In smaller products, rounding the operands costs more than it saves.
pub(super) fn suits_bf16(inputs: usize, outputs: usize) -> bool {
    inputs.min(outputs) >= 24
}

/// What is trained, and how its layers are related.
pub(crate) struct Architecture {
    pub layers: Vec<Layer>,
    /// Whether the second of two layers uses the first one's weights, transposed.
    pub tied: bool,
    /// How many of the first layers stay as they are.
    pub frozen: usize,
    /// Whether the loss needs whole rows of outputs, as a softmax does.
    pub whole_output: bool,
}

/// The work that is to be divided.
#[derive(Clone, Copy)]
pub(crate) struct Workload {
    /// The most rows in a step.
    pub batch: usize,
    /// Whether some of those are unlabelled. All are then in the network at once, and deltas go
    /// back to the inputs.
    pub has_pool: bool,
    /// The steps between two wakings of the threads.
    pub steps: usize,
    pub mixed: bool,
}

/// Values cross a layer forwards, and deltas backwards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pass {
    Forward,
    Backward,
    /// Only brings a layer the deltas that its gradient needs.
    DeltasOnly,
}

/// What shards exchange in one pass through a layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Crossing {
    /// Nothing, since each has the whole source level.
    Local,
    /// Their units of the source level.
    Gathered,
    /// What their units of the source level add to the destination.
    Summed,
}

/// The way that one pass takes through one layer.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub from: usize,
    pub to: usize,
    pub crossing: Crossing,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LayerPlan {
    pub activation: Activation,
    /// Whether its products use `bf16`.
    pub is_mixed: bool,
}

#[derive(Clone)]
pub(crate) struct Plan {
    pub levels: Vec<Split>,
    pub layers: Vec<LayerPlan>,
    pub slabs: Slabs,
    pub tied: bool,
    pub frozen: usize,
    pub shards: usize,
}

impl Plan {
    /// The plan that splits every level that it can.
    pub(super) fn new(network: &Architecture, work: Workload, shards: usize) -> Self {
        let (Architecture { layers, tied, frozen, .. }, widths) =
            (network, widths(&network.layers));
        let is_whole = |level: usize| network.whole_output && level == layers.len();
        let split = |(level, &width): (usize, &usize)| Split::new(width, is_whole(level), shards);
        let slabs = match work.has_pool {
            true => Slabs::whole(work.batch),
            false => Slabs::new(work.batch, widths.iter().sum(), weight_count(layers)),
        };
        let plan = |layer: &Layer| LayerPlan {
            activation: layer.activation,
            is_mixed: work.mixed && suits_bf16(layer.inputs().min(slabs.rows), layer.outputs()),
        };
        Self {
            levels: widths.iter().enumerate().map(split).collect(),
            layers: layers.iter().map(plan).collect(),
            slabs,
            tied: *tied,
            frozen: *frozen,
            shards,
        }
    }

    /// Whether a shard holds a layer's weights for its own inputs, or else for its own outputs.
    #[inline]
    pub fn is_cut_by_inputs(&self, layer: usize) -> bool {
        let size = |level: usize| (self.levels[level].owners, self.levels[level].width);
        if self.tied && layer == 1 { size(1) > size(2) } else { size(layer) >= size(layer + 1) }
    }

    #[inline(always)]
    pub fn route(&self, pass: Pass, layer: usize) -> Route {
        let is_forward = pass == Pass::Forward;
        let (from, to) = if is_forward { (layer, layer + 1) } else { (layer + 1, layer) };
        let crossing = match self.is_cut_by_inputs(layer) == is_forward {
            _ if self.levels[from].is_shared() => Crossing::Local,
            true if pass == Pass::DeltasOnly => Crossing::Local,
            true => Crossing::Summed,
            false => Crossing::Gathered,
        };
        Route { from, to, crossing }
    }

    /// The pass that brings deltas back to a layer that is trained.
    pub fn backward(&self, layer: usize) -> Pass {
        if layer > self.frozen { Pass::Backward } else { Pass::DeltasOnly }
    }

    /// Whether gradients are added up in memory, instead of being applied as they are computed.
    pub fn stores_gradients(&self) -> bool {
        self.tied || self.slabs.leaves * self.slabs.in_leaf > 1
    }

    /// Whether shards own rows, and so each has the whole network.
    pub fn deals_rows(&self) -> bool {
        self.slabs.owners > 1
    }

    /// Whether a sum over the level `from` is a tree of its leaves, as it must be for shards to
    /// share it. That costs a little, so only a layer's wider side has one.
    #[inline]
    pub fn has_tree(&self, from: usize, to: usize) -> bool {
        self.levels[from].leaves >= self.levels[to].leaves
    }

    /// The most floats that a shard sends in a pass.
    pub fn message(&self, pass: Pass, layer: usize) -> usize {
        let Route { from, to, crossing } = self.route(pass, layer);
        let units = match crossing {
            Crossing::Summed => Some(self.levels[to].width),
            _ => (0..self.shards).map(|shard| self.levels[from].units_of(shard).len()).max(),
        };
        self.slabs.rows * units.map_or(0, padded)
    }

    /// The floats in all gradients, each of which fills whole cache lines.
    pub fn gradient_message(&self) -> usize {
        let sizes = self.levels[self.frozen..]
            .windows(2)
            .flat_map(|ends| [ends[0].width, 1].map(|rows| rows * padded(ends[1].width)));
        sizes.map(|size| size.next_multiple_of(LINE)).sum()
    }
}
