//! How a network is divided among threads.
//!
//! Moving data between cores costs far more than arithmetic, so threads own weights, not rows. Each
//! level of units is split among the shards, and each layer is cut along its wider side. Weights and
//! their optimiser state never leave their core; only the narrower side's values do.

use std::ops::Range;

use super::{Layer, widths};
use crate::Activation;
use crate::kernels::{LINE, padded};

/// The most shards that one network is divided into.
pub(super) const MAX_SHARDS: usize = 16;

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

/// One level of units, cut into leaves. The leaves depend on the width alone, and every sum across
/// them is one fixed tree, so the number of shards cannot change a bit of the result.
#[derive(Clone, Debug)]
pub(crate) struct Split {
    pub width: usize,
    pub leaves: usize,
    /// The first shards, which own an equal number of leaves each.
    pub owners: usize,
}

impl Split {
    fn new(width: usize, is_whole: bool, shards: usize) -> Self {
        let leaves = match width {
            _ if is_whole || width < 4 * LINE => 1,
            _ => 1 << (width / (3 * LINE)).clamp(2, MAX_SHARDS).ilog2(),
        };
        Self { width, leaves, owners: leaves.min(shards) }
    }

    /// The first unit of a leaf.
    #[inline]
    pub fn start(&self, leaf: usize) -> usize {
        (((self.width.div_ceil(LINE) * leaf) >> self.leaves.ilog2()) * LINE).min(self.width)
    }

    #[inline]
    pub fn leaves_of(&self, shard: usize) -> Range<usize> {
        let each = self.leaves >> self.owners.ilog2();
        (shard * each).min(self.leaves)..((shard + 1) * each).min(self.leaves)
    }

    #[inline]
    pub fn units_of(&self, shard: usize) -> Range<usize> {
        let leaves = self.leaves_of(shard);
        self.start(leaves.start)..self.start(leaves.end)
    }

    /// The floats that a row of `units` of this level needs.
    #[inline]
    pub fn lanes(&self, units: usize) -> usize {
        units.next_multiple_of(LINE).min(padded(self.width)).max(LINE / 2)
    }

    /// The stride for such rows. A multiple of 1 KB would crowd a column into a few cache sets.
    pub fn stride(&self, units: usize) -> usize {
        let lanes = self.lanes(units);
        if lanes.is_multiple_of(256) { lanes + LINE } else { lanes }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LayerPlan {
    pub activation: Activation,
    /// Whether a shard holds the weights of its own inputs, or else of its own outputs.
    pub cut_by_inputs: bool,
    /// Whether the first shard holds the layer and both of its levels, so that nothing is sent.
    pub is_local: bool,
    /// Whether its products use `bf16`.
    pub is_mixed: bool,
}

pub(crate) struct Plan {
    pub levels: Vec<Split>,
    pub layers: Vec<LayerPlan>,
    pub tied: bool,
    pub frozen: usize,
    pub shards: usize,
    /// The most rows in a batch.
    pub batch: usize,
}

impl Plan {
    /// The plan for up to `threads` threads that should finish `steps` steps at a stretch soonest.
    pub fn fastest(
        network: &Architecture,
        batch: usize,
        steps: usize,
        mixed: bool,
        threads: usize,
    ) -> Self {
        let counts = (0..=threads.min(MAX_SHARDS).ilog2()).map(|power| 1 << power);
        let plans = counts.map(|shards| Self::new(network, batch, mixed, shards));
        plans.min_by_key(|plan| plan.cycles(steps)).expect("one shard is always possible")
    }

    fn new(network: &Architecture, batch: usize, mixed: bool, shards: usize) -> Self {
        let widths = widths(&network.layers);
        let is_whole = |level: usize| network.whole_output && level == network.layers.len();
        let split = |(level, &width): (usize, &usize)| Split::new(width, is_whole(level), shards);
        let levels: Vec<Split> = widths.iter().enumerate().map(split).collect();
        let mut layers: Vec<LayerPlan> = (network.layers.iter().zip(levels.windows(2)))
            .map(|(layer, ends)| LayerPlan {
                activation: layer.activation,
                cut_by_inputs: (ends[0].leaves, ends[0].width) >= (ends[1].leaves, ends[1].width),
                is_local: ends[0].owners == 1 && ends[1].owners == 1,
                is_mixed: mixed && suits_bf16(ends[0].width.min(batch), ends[1].width),
            })
            .collect();
        if network.tied {
            layers[1].cut_by_inputs = !layers[0].cut_by_inputs;
        }
        Self { levels, layers, tied: network.tied, frozen: network.frozen, shards, batch }
    }

    /// A rough cost of one step. It is pessimistic about sending, as befits cores on different dies.
    fn cycles(&self, steps: usize) -> usize {
        const WAKING: usize = 300_000;
        const BARRIER: usize = 2_000;
        const LINE_SENT: usize = 40;
        let layers = self.layers.iter().zip(self.levels.windows(2)).map(|(layer, ends)| {
            let (cut, other) =
                if layer.cut_by_inputs { (&ends[0], &ends[1]) } else { (&ends[1], &ends[0]) };
            let work =
                cut.width * other.width.div_ceil(LINE) * (5 * self.batch / 2 + 16) / cut.owners;
            let sending = 2
                * (BARRIER
                    + self.batch * other.width.div_ceil(LINE) * LINE_SENT / other.owners.min(2));
            work + if layer.is_local { 0 } else { sending }
        });
        layers.sum::<usize>() + if self.shards > 1 { WAKING / steps.max(1) } else { 0 }
    }
}
