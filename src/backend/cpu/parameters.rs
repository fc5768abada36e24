//! Weights in training: their gradients, and the optimiser's step against those.

use super::weights::{Scratch, Weights, panels};
use crate::kernels::sums::{self, Parts};
use crate::kernels::update::Update;
use crate::kernels::{Buffer, Left, Merge, Right, View, ViewMut, multiply};

/// Weights or biases, and what it takes to train them. All of that is laid out like them.
pub(super) struct Parameters {
    pub weights: Weights,
    moments: Buffer,
    /// One for each of the shard's leaves of a batch, or none if gradients are not stored.
    gradients: Vec<Buffer>,
}

impl Parameters {
    /// With `moments` floats of state for each weight.
    pub fn new(weights: Weights, moments: usize, gradients: usize) -> Self {
        let len = weights.cells.len();
        let gradients = (0..gradients).map(|_| Buffer::zeros(len)).collect();
        Self { weights, moments: Buffer::zeros(moments * len), gradients }
    }

    /// Adds the gradient `left · right` to that of a `leaf`, or if none is stored, applies it.
    #[inline]
    pub fn learn(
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
            multiply(
                shape.view_mut(cells, columns),
                left,
                right,
                &[],
                merge,
                &mut scratch.prefetcher,
            );
        }
    }

    /// Sums the stored gradients into the start of `outbox`, and moves past them.
    pub fn send(&mut self, outbox: &mut &mut [f32]) {
        let len = self.weights.cells.len();
        let cells = outbox.split_off_mut(..len).expect("the plan made room");
        sums::tree_sum(ViewMut::new(cells, 1, len, len), &terms(&self.gradients, 0), None);
        self.clear_gradients();
    }

    /// Applies the sum of the gradients at `start` in each of the `inboxes`, or else of its own.
    pub fn descend(&mut self, update: &Update, received: Option<(&[Buffer], usize)>) {
        let (gradients, start) = received.unwrap_or((&self.gradients, 0));
        update.apply(&mut self.weights.cells, &mut self.moments, &terms(gradients, start));
        if received.is_none() {
            self.clear_gradients();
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
