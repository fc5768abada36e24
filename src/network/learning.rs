//! A shard's gradients, and the optimiser's step against them.

use super::weights::{Scratch, panels};
use super::{Plan, Shard};
use crate::kernels::sums::Parts;
use crate::kernels::update::Update;
use crate::kernels::{Buffer, Left, Merge, Right, ViewMut, multiply, sums};

/// What it takes to train some weights or biases. All of it is laid out like them.
pub(super) struct Learner {
    moments: Buffer,
    /// One for each of the shard's leaves of a batch, or none if gradients are not stored.
    gradients: Vec<Buffer>,
}

impl Learner {
    pub fn new(len: usize, moments: usize, gradients: usize) -> Self {
        let gradients = (0..gradients).map(|_| Buffer::zeros(len)).collect();
        Self { moments: Buffer::zeros(moments * len), gradients }
    }

    /// Gives `consume` the stored gradients and the moments, and then clears the gradients.
    #[inline]
    fn drain(&mut self, consume: impl FnOnce(&[&[f32]], &mut [f32])) {
        match &self.gradients[..] {
            [only] => consume(&[only], &mut self.moments),
            all => {
                consume(&Parts::new(all.iter().map(|gradient| &gradient[..])), &mut self.moments)
            }
        }
        self.gradients.iter_mut().for_each(|gradient| gradient.fill(0.0));
    }
}

/// Biases are not penalised.
fn for_bias(update: &Update) -> Update {
    Update { penalties: None, ..*update }
}

impl Shard<'_> {
    /// Computes a layer's gradient on a slab. It is added to that of the shard's own `leaf`, or if
    /// the plan stores no gradients, applied at once.
    pub fn learn(&mut self, layer: usize, rows: usize, leaf: usize, update: &Update) {
        let (plan, output): (&Plan, _) = (self.plan, &self.levels[layer + 1]);
        let part = &mut self.parts[layer];
        if !output.units.is_empty() {
            let learner = &mut part.learners[1];
            sums::add_columns(&mut learner.gradients[leaf], output.deltas.top(rows));
            if !plan.stores_gradients() {
                learner.drain(|all, moments| for_bias(update).apply(&mut part.bias, moments, all));
            }
        }

        // The gradient is inputsᵀ · deltas. A tied decoder adds its transpose to the encoder's.
        let (earlier, parts) = self.parts.split_at_mut(layer);
        let part = &mut parts[0];
        let (mut inputs, mut deltas) = (&self.levels[layer].values, &output.deltas);
        if part.gathered.rows() > 0 {
            *(if plan.is_cut_by_inputs(layer) { &mut deltas } else { &mut inputs }) =
                &part.gathered;
        }
        let (left, right, weights, [learner, _]) = match earlier {
            [encoder] if plan.tied => (deltas, inputs, &mut encoder.weights, &mut encoder.learners),
            _ => (inputs, deltas, &mut part.weights, &mut part.learners),
        };
        let (shape, Scratch { right: packed, ahead, .. }) = (weights.shape, &mut self.scratch);
        if shape.len() == 0 {
            return;
        }
        let is_mixed = plan.layers[layer].is_mixed;
        let left = Left::prepare_transposed(left.top(rows), is_mixed, &mut self.paired);
        for columns in panels(0..shape.columns) {
            let right =
                Right::prepare(right.top(rows).select_columns(columns.clone()), &left, packed);
            let start = update.rule.moments() * shape.locate(columns.start).0;
            let (cells, merge) = match learner.gradients.get_mut(leaf) {
                Some(gradient) => (gradient, Merge::Add),
                None => (&mut weights.cells, Merge::Descend(update, &mut learner.moments[start..])),
            };
            multiply(shape.view_mut(cells, columns), left, right, &[], merge, ahead);
        }
    }

    /// Sums this shard's stored gradients into `outbox`, one after another.
    pub fn send_gradients(&mut self, mut outbox: &mut [f32]) {
        for learner in self.parts.iter_mut().flat_map(|part| &mut part.learners) {
            let len = learner.gradients[0].len();
            let cells = outbox.split_off_mut(..len).expect("the plan made room");
            learner.drain(|all, _| {
                sums::tree_sum(ViewMut::new(cells, len.min(1), len, len), all, None)
            });
        }
    }

    /// Applies the stored gradients, or those in `inboxes` if shards own rows.
    pub fn descend(&mut self, inboxes: &[Buffer], update_of: impl Fn(usize) -> Update) {
        let mut start = 0;
        for (layer, part) in self.parts.iter_mut().enumerate().skip(self.plan.frozen) {
            let update = update_of(layer);
            let trained = [(&mut part.weights.cells, update), (&mut part.bias, for_bias(&update))];
            for ((cells, update), learner) in trained.into_iter().zip(&mut part.learners) {
                if self.plan.slabs.owners == 1 {
                    learner.drain(|all, moments| update.apply(cells, moments, all));
                } else {
                    let sent = Parts::new(inboxes.iter().map(|inbox| &inbox[start..]));
                    update.apply(cells, &mut learner.moments, &sent);
                    start += cells.len();
                }
            }
        }
    }
}
