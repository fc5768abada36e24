//! A shard's gradients, and the optimiser's step against them.

use super::Shard;
use super::weights::{Scratch, Weights, panels};
use crate::kernels::sums::{self, Parts};
use crate::kernels::update::Update;
use crate::kernels::{Buffer, Left, Merge, Right, View, ViewMut, multiply};

/// Weights or biases, and what it takes to train them. All of that is laid out like them.
pub(super) struct Trainee {
    pub weights: Weights,
    moments: Buffer,
    /// One for each of the shard's leaves of a batch, or none if gradients are not stored.
    gradients: Vec<Buffer>,
}

impl Trainee {
    /// With `moments` floats of state for each weight.
    pub fn new(weights: Weights, moments: usize, gradients: usize) -> Self {
        let len = weights.cells.len();
        let gradients = (0..gradients).map(|_| Buffer::zeros(len)).collect();
        Self { weights, moments: Buffer::zeros(moments * len), gradients }
    }

    /// Adds the gradient `left · right` to that of a `leaf`, or if none is stored, applies it.
    #[inline]
    fn learn(
        &mut self,
        left: Left<'_>,
        right: View<'_>,
        leaf: usize,
        update: &Update,
        scratch: &mut Scratch,
    ) {
        let shape = self.weights.shape;
        for columns in panels(0..shape.columns) {
            let right =
                Right::prepare(right.select_columns(columns.clone()), &left, &mut scratch.right);
            let start = update.rule.moments() * shape.locate(columns.start).0;
            let (cells, merge) = match self.gradients.get_mut(leaf) {
                Some(gradient) => (gradient, Merge::Add),
                None => {
                    (&mut self.weights.cells, Merge::Descend(update, &mut self.moments[start..]))
                }
            };
            multiply(shape.view_mut(cells, columns), left, right, &[], merge, &mut scratch.ahead);
        }
    }

    fn clear_gradients(&mut self) {
        self.gradients.iter_mut().for_each(|gradient| gradient.fill(0.0));
    }
}

/// The terms of a sum, from `start` on in each of the `buffers`.
fn terms(buffers: &[Buffer], start: usize) -> Parts<'_> {
    Parts::new(buffers.iter().map(|buffer| &buffer[start..]))
}

/// Biases are not penalised.
fn for_bias(update: &Update) -> Update {
    Update { penalties: None, ..*update }
}

impl Shard<'_> {
    /// Computes a layer's gradient on a slab of the shard's own `leaf`, and stores or applies it.
    pub fn learn(&mut self, layer: usize, rows: usize, leaf: usize, update: &Update) {
        let (plan, (earlier, parts)) = (self.plan, self.parts.split_at_mut(layer));
        let (inputs, deltas) = (&self.levels[layer].values, &self.levels[layer + 1].deltas);
        let part = &mut parts[0];
        part.bias.learn(
            Left::ones(rows),
            deltas.top(rows),
            leaf,
            &for_bias(update),
            &mut self.scratch,
        );

        // The gradient is inputsᵀ · deltas. A tied decoder adds its transpose to the encoder's.
        let (inputs, deltas) = match (part.gathered.rows(), plan.is_cut_by_inputs(layer)) {
            (0, _) => (inputs, deltas),
            (_, true) => (inputs, &part.gathered),
            (_, false) => (&part.gathered, deltas),
        };
        let (left, right, trainee) = match earlier {
            [encoder] if plan.tied => (deltas, inputs, &mut encoder.block),
            _ => (inputs, deltas, &mut part.block),
        };
        if trainee.weights.shape.len() > 0 {
            let left = Left::prepare_transposed(
                left.top(rows),
                plan.layers[layer].is_mixed,
                &mut self.paired,
            );
            trainee.learn(left, right.top(rows), leaf, update, &mut self.scratch);
        }
    }

    /// Sums this shard's stored gradients into `outbox`, one after another.
    pub fn send_gradients(&mut self, mut outbox: &mut [f32]) {
        for trainee in self.parts[self.plan.frozen..]
            .iter_mut()
            .flat_map(|part| [&mut part.block, &mut part.bias])
        {
            let len = trainee.weights.cells.len();
            let cells = outbox.split_off_mut(..len).expect("the plan made room");
            sums::tree_sum(ViewMut::new(cells, 1, len, len), &terms(&trainee.gradients, 0), None);
            trainee.clear_gradients();
        }
    }

    /// Applies the stored gradients, or those in `inboxes` if shards own rows.
    pub fn descend(&mut self, inboxes: &[Buffer], update_of: impl Fn(usize) -> Update) {
        let mut start = 0;
        for (layer, part) in self.parts.iter_mut().enumerate().skip(self.plan.frozen) {
            let update = update_of(layer);
            for (trainee, update) in
                [(&mut part.block, update), (&mut part.bias, for_bias(&update))]
            {
                let Trainee { weights: Weights { cells, .. }, moments, gradients } = trainee;
                if self.plan.deals_rows() {
                    update.apply(cells, moments, &terms(inboxes, start));
                    start += cells.len();
                } else {
                    update.apply(cells, moments, &terms(gradients, 0));
                    trainee.clear_gradients();
                }
            }
        }
    }
}
