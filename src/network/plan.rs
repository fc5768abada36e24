//! How a network's training is divided among threads.
//!
//! Moving data between cores costs far more than arithmetic, so a plan moves whichever is smaller.
//! Usually shards own weights: levels of units are split, and only their values cross. Where a
//! batch outweighs the network, shards own rows instead, and only gradients cross.

use super::split::MAX_LEAVES;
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
    /// Whether those must all be in the network at once.
    pub whole_batch: bool,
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
    Last,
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
    /// The plan for up to `threads` threads that should finish soonest. All give the same bits.
    pub fn fastest(network: &Architecture, work: Workload, threads: usize) -> Self {
        let alone = Self::new(network, work, 1);
        let mut plans = vec![alone.clone()];
        for shards in (1..=threads.min(MAX_LEAVES).ilog2()).map(|power| 1 << power) {
            plans.push(Self::new(network, work, shards).with_levels_shared(work));
            if shards <= alone.slabs.leaves {
                let slabs = Slabs { owners: shards, ..alone.slabs };
                plans.push(Self { shards, slabs, ..alone.clone() });
            }
        }
        plans.into_iter().min_by_key(|plan| plan.cycles(work)).unwrap_or(alone)
    }

    /// The plan that splits every level that it can.
    fn new(network: &Architecture, work: Workload, shards: usize) -> Self {
        let (Architecture { layers, tied, frozen, .. }, widths) =
            (network, widths(&network.layers));
        let is_whole = |level: usize| network.whole_output && level == layers.len();
        let split = |(level, &width): (usize, &usize)| Split::new(width, is_whole(level), shards);
        let slabs = match work.whole_batch {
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

    /// Shares each level for which that saves time, the narrowest first.
    fn with_levels_shared(self, work: Workload) -> Self {
        let mut order: Vec<usize> = (0..self.levels.len()).collect();
        order.sort_by_key(|&level| self.levels[level].width);
        let (ends, last) = ([0, self.layers.len()], self.levels[self.layers.len()]);
        // An autoencoder's inputs are its targets, so its two ends are always split alike.
        let is_mirrored =
            (self.levels[0].width, self.levels[0].leaves) == (last.width, last.leaves);
        order.into_iter().fold(self, |plan, level| {
            let mut other = plan.clone();
            let levels = if is_mirrored && ends.contains(&level) { &ends[..] } else { &[level] };
            levels.iter().for_each(|&level| other.levels[level].owners = 1);
            std::cmp::min_by_key(plan, other, |plan| plan.cycles(work))
        })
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
            true if pass == Pass::Last => Crossing::Local,
            true => Crossing::Summed,
            false => Crossing::Gathered,
        };
        Route { from, to, crossing }
    }

    /// The pass that brings deltas back to a layer that is trained.
    pub fn backward(&self, layer: usize) -> Pass {
        if layer > self.frozen { Pass::Backward } else { Pass::Last }
    }

    /// Whether gradients are added up in memory, instead of being applied as they are computed.
    pub fn stores_gradients(&self) -> bool {
        self.tied || self.slabs.leaves * self.slabs.in_leaf > 1
    }

    /// The most floats that a shard sends at once.
    pub fn mail(&self) -> usize {
        if self.slabs.owners > 1 {
            // Weights and biases are each rounded up to whole lines.
            let size = |ends: &[Split]| (ends[0].width + 3) * padded(ends[1].width);
            return self.levels.windows(2).map(size).sum();
        }
        let routes = (0..self.layers.len())
            .flat_map(|layer| [Pass::Forward, Pass::Backward].map(|pass| self.route(pass, layer)));
        let lanes = routes.map(|Route { from, to, crossing }| match crossing {
            Crossing::Local => 0,
            Crossing::Gathered => {
                padded(self.levels[from].width.div_ceil(self.levels[from].owners)) + LINE
            }
            Crossing::Summed => padded(self.levels[to].width).max(MAX_LEAVES),
        });
        self.slabs.rows * lanes.max().unwrap_or(0)
    }

    /// A rough cost of one step. It is pessimistic about sending, as befits cores on different dies.
    fn cycles(&self, work: Workload) -> usize {
        const WAKING: usize = 300_000;
        const BARRIER: usize = 2_000;
        // These are for a cache line of floats.
        const SENDING: usize = 25;
        const ACTIVATION: usize = 25;
        const UPDATE: usize = 16;

        let (slabs, rows) = (self.slabs.own_slabs(), self.slabs.own_slabs() * self.slabs.rows);
        let lines = |level: usize| self.levels[level].width.div_ceil(LINE);
        let own_lines = |level: usize| lines(level).div_ceil(self.levels[level].owners);
        let exchange = |Route { from, to, crossing }: Route| match crossing {
            Crossing::Local => 0,
            Crossing::Gathered => slabs * BARRIER + rows * lines(from) * SENDING,
            Crossing::Summed => {
                slabs * BARRIER + rows * own_lines(to) * (self.levels[from].owners - 1) * SENDING
            }
        };
        let layer = |layer: usize| {
            let cut = self.levels[layer + usize::from(!self.is_cut_by_inputs(layer))];
            let weights = self.levels[layer].width * lines(layer + 1) / cut.owners;
            let forward = weights * rows + exchange(self.route(Pass::Forward, layer));
            if layer < self.frozen {
                return forward;
            }
            let products = 1 + usize::from(layer > self.frozen);
            let update = UPDATE + (self.slabs.owners - 1) * SENDING;
            forward
                + weights * (products * rows + update)
                + exchange(self.route(self.backward(layer), layer))
        };
        (0..self.layers.len()).map(layer).sum::<usize>()
            + rows * (0..self.levels.len()).map(own_lines).sum::<usize>() * ACTIVATION
            + if self.slabs.owners > 1 { BARRIER } else { 0 }
            + if self.shards > 1 { WAKING / work.steps.max(1) } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The busiest shard's part of the multiply-adds, over an even part.
    fn imbalance(widths: &[usize], batch: usize, threads: usize) -> f64 {
        let layer = |ends: &[usize]| Layer::zeros(ends[0], ends[1], Activation::Tanh);
        let layers: Vec<Layer> = widths.windows(2).map(layer).collect();
        let network = Architecture { layers, tied: false, frozen: 0, whole_output: false };
        let work = Workload { batch, whole_batch: false, steps: 100, mixed: false };
        let plan = Plan::fastest(&network, work, threads);
        let cells = |shard: usize, layer: usize| match plan.is_cut_by_inputs(layer) {
            true => plan.levels[layer].units_of(shard).len() * widths[layer + 1],
            false => widths[layer] * plan.levels[layer + 1].units_of(shard).len(),
        };
        let busiest =
            |layer: usize| (0..plan.shards).map(|shard| cells(shard, layer)).max().unwrap();
        let all: usize = widths.windows(2).map(|ends| ends[0] * ends[1]).sum();
        (threads * (0..widths.len() - 1).map(busiest).sum::<usize>()) as f64
            / (plan.slabs.owners * all) as f64
    }

    #[test]
    fn wide_layers_and_large_batches_divide_evenly_over_8_and_16_threads() {
        let jobs: [(&[usize], usize); 5] = [
            (&[784, 500, 784], 256),
            (&[2000, 1500, 2000], 16),
            (&[784, 1000, 500, 30, 500, 1000, 784], 128),
            (&[37, 19, 37], 4096),
            (&[300, 101, 300], 4096),
        ];
        for (widths, batch) in jobs {
            for threads in [8, 16] {
                let imbalance = imbalance(widths, batch, threads);
                assert!((1.0..1.35).contains(&imbalance), "{widths:?} on {threads}: {imbalance}");
            }
        }
    }
}
