//! Choosing among the plans, which all give the same bits.

use super::plan::{Collective, Pass, Plan, Route, Workload};
use super::split::{Deal, MAX_LEAVES};
use crate::kernels::LINE;
use crate::model::Architecture;

// Rough costs in cycles. They lean toward cores on different dies.
const WAKING: f64 = 300_000.0;
const BARRIER: f64 = 2_000.0;
// These are for a cache line of floats, of which a multiply-add takes 1.
const SENDING: f64 = 25.0;
const ACTIVATION: f64 = 25.0;
const UPDATE: f64 = 16.0;

impl Plan {
    /// The plan for up to `threads` threads that should finish soonest.
    pub fn fastest(network: &Architecture, work: Workload, threads: usize) -> Self {
        #[cfg(test)]
        if let Some(choice) = super::tests::FORCED.get() {
            return choice.plan(network, work);
        }
        let alone = Self::new(network, work, 1);
        let plans = (2..=threads.min(MAX_LEAVES)).flat_map(|shards| {
            [
                Self::new(network, work, shards).with_levels_replicated(work),
                alone.data_parallel(shards),
            ]
        });
        plans.fold(alone.clone(), |best, plan| best.or_faster(plan, work))
    }

    /// This plan of one shard with its rows dealt to up to `shards`.
    pub(super) fn data_parallel(&self, shards: usize) -> Self {
        let mut plan = self.clone();
        plan.micro_batches.deal = Deal::new(self.micro_batches.deal.leaves, shards);
        Self { shards: plan.micro_batches.deal.owners, ..plan }
    }

    /// Replicates each level for which that saves time, the narrowest first.
    fn with_levels_replicated(self, work: Workload) -> Self {
        let mut order: Vec<usize> = (0..self.levels.len()).collect();
        order.sort_by_key(|&level| self.levels[level].width);
        order.into_iter().fold(self, |plan, level| match plan.replicating(level, work) {
            Some(other) => plan.or_faster(other, work),
            None => plan,
        })
    }

    /// This plan with one more level replicated, unless shards would then share a sum that has no tree.
    pub(super) fn replicating(&self, level: usize, work: Workload) -> Option<Self> {
        let (mut plan, ends) = (self.clone(), [0, self.layers.len()]);
        // An autoencoder's inputs are its targets, so its two ends are always split alike.
        let [first, last] = ends.map(|end| (self.levels[end].width, self.levels[end].deal.leaves));
        let levels = if first == last && ends.contains(&level) { &ends[..] } else { &[level] };
        for &level in levels {
            plan.levels[level].deal = Deal::new(self.levels[level].deal.leaves, 1);
        }

        let backward =
            |layer| if work.is_adversarial { Pass::Backward } else { plan.backward(layer) };
        let mut routes = (0..self.layers.len())
            .flat_map(|layer| [Pass::Forward, backward(layer)].map(|pass| plan.route(pass, layer)));
        routes
            .all(|route| {
                route.collective != Collective::ReduceScatter || plan.has_tree(route.from, route.to)
            })
            .then_some(plan)
    }

    fn or_faster(self, other: Self, work: Workload) -> Self {
        if other.cycles(work) < self.cycles(work) { other } else { self }
    }

    /// What one step takes.
    fn cycles(&self, work: Workload) -> f64 {
        let micro_batches = self.micro_batches.own_count() as f64;
        let rows = micro_batches * self.micro_batches.rows as f64;
        let lines = |level: usize| self.levels[level].width.div_ceil(LINE) as f64;
        let own_lines = |level: usize| {
            let split = &self.levels[level];
            let own = (0..split.deal.owners).map(|shard| split.units_of(shard).len());
            own.fold(0, usize::max).div_ceil(LINE) as f64
        };
        let others =
            |deal: Deal| (1..deal.owners).flat_map(|shard| deal.subtrees_of(shard)).count();
        let exchange = |Route { from, to, collective }: Route| match collective {
            Collective::None => 0.0,
            Collective::AllGather => micro_batches * BARRIER + rows * lines(from) * SENDING,
            Collective::ReduceScatter => {
                micro_batches * BARRIER
                    + rows * own_lines(to) * others(self.levels[from].deal) as f64 * SENDING
            }
        };
        let layer = |layer: usize| {
            let cut = if self.is_cut_by_inputs(layer) { layer } else { layer + 1 };
            let weights =
                self.levels[layer].width as f64 * lines(layer + 1) * own_lines(cut) / lines(cut);
            let forward = weights * rows + exchange(self.route(Pass::Forward, layer));
            if layer < self.frozen {
                return forward;
            }
            let products = if layer > self.frozen { 2.0 } else { 1.0 };
            let update = UPDATE + others(self.micro_batches.deal) as f64 * SENDING;
            forward
                + weights * (products * rows + update)
                + exchange(self.route(self.backward(layer), layer))
        };
        (0..self.layers.len()).map(layer).sum::<f64>()
            + rows * (0..self.levels.len()).map(own_lines).sum::<f64>() * ACTIVATION
            + if self.is_data_parallel() { BARRIER } else { 0.0 }
            + if self.shards > 1 { WAKING / work.steps as f64 } else { 0.0 }
    }
}
