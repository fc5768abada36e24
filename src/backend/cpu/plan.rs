//! How a network's training is divided among threads.
//!
//! Moving data between cores costs far more than arithmetic, so a plan moves whichever is smaller.
//! A *level* is the units between two layers. For an autoencoder on two threads:
//!
//! ```text
//! tensor parallel: shards own weights                 data parallel: shards own rows
//!
//!          level 0     level 1     level 2
//! shard 0  x₀ ─ W₀ ─┐          ┌─ V₀ ─ y₀             shard 0  rows₀ ─ W ─ h ─ V ─ y ─ ∇₀ ─┐
//!                   ├─ sum ─ h ┤                                                  all-reduce ├─ step
//! shard 1  x₁ ─ W₁ ─┘          └─ V₁ ─ y₁             shard 1  rows₁ ─ W ─ h ─ V ─ y ─ ∇₁ ─┘
//!          split     replicated     split
//! ```
//!
//! Usually only the narrow level's values cross, as on the left. Where a batch outweighs the
//! network, only gradients cross, as on the right.

use super::split::{MicroBatches, Split};
use crate::Activation;
use crate::kernels::{LINE, caches, padded};
use crate::model::{Architecture, Layer, weight_count, widths};

/// In smaller products, rounding the operands costs more than it saves.
pub(super) fn suits_bf16(inputs: usize, outputs: usize) -> bool {
    inputs.min(outputs) >= 24
}

/// The work that is to be divided.
#[derive(Clone, Copy)]
pub(super) struct Workload {
    /// The most rows in a step.
    pub batch: usize,
    /// Whether some of those are unlabelled. All are then in the network at once, and deltas go
    /// back to the inputs.
    pub is_adversarial: bool,
    /// Whether the loss needs whole rows of outputs, as a softmax does.
    pub whole_output: bool,
    /// Whether every shard needs whole rows of inputs, to encode or to gate them.
    pub whole_input: bool,
    /// Whether the inputs have gates, which learn from the whole batch's gradient of the first layer.
    pub is_gated: bool,
    /// The layer whose units are competed for, and the rows that do that together: 1 if none do.
    pub rivals: (usize, usize),
    /// The steps between two wakings of the threads.
    pub steps: usize,
    pub mixed: bool,
}

/// Values cross a layer forwards, and deltas backwards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Pass {
    Forward,
    Backward,
    /// Only brings a layer the deltas that its gradient needs.
    DeltasOnly,
}

/// What shards exchange in one pass through a layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Collective {
    /// Nothing, since each has the whole source level.
    None,
    /// Their units of the source level.
    AllGather,
    /// What their units of the source level add to the destination.
    ReduceScatter,
}

/// The way that one pass takes through one layer.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub from: usize,
    pub to: usize,
    pub collective: Collective,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct LayerPlan {
    pub activation: Activation,
    /// Whether its products use `bf16`.
    pub is_mixed: bool,
    /// The rows that compete for each of its units.
    pub rivals: usize,
}

#[derive(Clone)]
pub(super) struct Plan {
    pub levels: Vec<Split>,
    pub layers: Vec<LayerPlan>,
    pub micro_batches: MicroBatches,
    pub tied: bool,
    pub frozen: usize,
    pub is_gated: bool,
    pub shards: usize,
}

impl Plan {
    /// The plan that splits every level that it can.
    pub(super) fn new(network: &Architecture, work: Workload, shards: usize) -> Self {
        let (Architecture { layers, tied, frozen }, widths) = (network, widths(&network.layers));
        let is_whole = |level: usize| {
            work.whole_output && level == layers.len() || work.whole_input && level == 0
        };
        let split = |(level, &width): (usize, &usize)| Split::new(width, is_whole(level), shards);
        let (units, weights) = (widths.iter().sum(), weight_count(layers));
        let leaves = match work.is_adversarial || work.is_gated {
            true => 1,
            false => MicroBatches::leaves(work.batch, units, weights),
        };
        let most_rows = match () {
            _ if work.is_adversarial => work.batch,
            // Two layers take turns adding to one gradient, so here the size orders a sum.
            _ if *tied => 320,
            // A level should stay in the cache, but fewer rows would not pay for reading the weights.
            _ => (caches().l2 / widths.iter().fold(1, |most, &width| width.max(most)))
                .clamp(256, 512),
        };
        let plan = |(index, layer): (usize, &Layer)| LayerPlan {
            rivals: if index == work.rivals.0 { work.rivals.1 } else { 1 },
            activation: layer.activation,
            is_mixed: work.mixed && suits_bf16(layer.inputs().min(work.batch), layer.outputs()),
        };
        Self {
            levels: widths.iter().enumerate().map(split).collect(),
            layers: layers.iter().enumerate().map(plan).collect(),
            micro_batches: MicroBatches::new(
                work.batch,
                leaves,
                most_rows,
                work.rivals.1.min(work.batch),
            ),
            tied: *tied,
            frozen: *frozen,
            is_gated: work.is_gated,
            shards,
        }
    }

    /// The layer whose weights this one uses, transposed.
    #[inline]
    pub fn tied_to(&self, layer: usize) -> Option<usize> {
        (self.tied && layer == 1).then_some(0)
    }

    /// Whether a shard holds a layer's weights for its own inputs, or else for its own outputs.
    #[inline]
    pub fn is_cut_by_inputs(&self, layer: usize) -> bool {
        let size = |level: usize| (self.levels[level].deal.owners, self.levels[level].width);
        let (inputs, outputs) = (size(layer), size(layer + 1));
        inputs > outputs || inputs == outputs && self.tied_to(layer).is_none()
    }

    #[inline(always)]
    pub fn route(&self, pass: Pass, layer: usize) -> Route {
        let is_forward = pass == Pass::Forward;
        let (from, to) = if is_forward { (layer, layer + 1) } else { (layer + 1, layer) };
        let collective = match self.is_cut_by_inputs(layer) == is_forward {
            _ if self.levels[from].is_replicated() => Collective::None,
            true if pass == Pass::DeltasOnly => Collective::None,
            true => Collective::ReduceScatter,
            false => Collective::AllGather,
        };
        Route { from, to, collective }
    }

    /// The pass that brings deltas back to a layer that is trained.
    pub fn backward(&self, layer: usize) -> Pass {
        if layer > self.frozen { Pass::Backward } else { Pass::DeltasOnly }
    }

    /// Whether a layer's gradient is added up in memory, instead of being applied as it is computed.
    pub fn stores_gradient(&self, layer: usize) -> bool {
        let MicroBatches { deal, in_leaf, .. } = self.micro_batches;
        self.tied || deal.leaves * in_leaf > 1 || self.is_gated && layer == 0
    }

    /// Whether shards own rows, and so each has the whole network.
    pub fn is_data_parallel(&self) -> bool {
        self.micro_batches.deal.owners > 1
    }

    /// Whether a sum over the level `from` is a tree of its leaves, as it must be for shards to
    /// share it. That costs a little, so only a layer's wider side has one.
    #[inline]
    pub fn has_tree(&self, from: usize, to: usize) -> bool {
        self.levels[from].deal.leaves >= self.levels[to].deal.leaves
    }

    /// The most floats that a shard sends in a pass.
    pub fn message(&self, pass: Pass, layer: usize) -> usize {
        let Route { from, to, collective } = self.route(pass, layer);
        let (source, rows) = (&self.levels[from], self.micro_batches.rows);
        if collective == Collective::ReduceScatter {
            return source.deal.most_subtrees() * rows * padded(self.levels[to].width);
        }
        rows * (0..self.shards)
            .map(|shard| padded(source.units_of(shard).len()))
            .fold(0, usize::max)
    }

    /// The floats in all gradients that a shard sends, each of which fills whole cache lines.
    pub fn gradient_message(&self) -> usize {
        let sizes = self.levels[self.frozen..]
            .windows(2)
            .flat_map(|ends| [ends[0].width, 1].map(|rows| rows * padded(ends[1].width)));
        let all: usize = sizes.map(|size| size.next_multiple_of(LINE)).sum();
        all * self.micro_batches.deal.most_subtrees()
    }
}
