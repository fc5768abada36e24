//! Weights in training: their gradients, and the optimiser's step against those.

use std::ops::Range;

use super::split::Deal;
use super::weights::{Scratch, Weights, panels};
use crate::kernels::tree::{self, Terms};
use crate::kernels::update::Update;
use crate::kernels::{Buffer, LINE, Left, Merge, Right, View, ViewMut, caches, multiply, sums};

/// Columns of a gradient that pay for packing its left side. Copying the right side costs half as much.
const WIDE: usize = 192;

/// Weights or biases, and what it takes to train them. All of that is laid out like them.
pub(super) struct Parameters {
    pub weights: Weights,
    moments: Buffer,
    /// One for each of the shard's leaves of a batch, or none if gradients are not stored.
    gradients: Vec<Buffer>,
    /// How many of those this step has begun.
    begun: usize,
}

impl Parameters {
    /// With `moments` floats of state for each weight.
    pub fn new(weights: Weights, moments: usize, gradients: usize) -> Self {
        let len = weights.cells.len();
        let gradients = (0..gradients).map(|_| Buffer::zeros(len)).collect();
        Self { weights, moments: Buffer::zeros(moments * len), gradients, begun: 0 }
    }

    /// Adds the gradient `left · right` to that of a `leaf`, or if none is stored, applies it. Leaves
    /// come in rising order.
    #[inline]
    pub fn learn(
        &mut self,
        left: Left<'_>,
        right: View<'_>,
        leaf: usize,
        update: &Update,
        scratch: &mut Scratch,
    ) {
        let (shape, is_begun) = (self.weights.shape, leaf < self.begun);
        self.begun = leaf + 1;
        // Unpacked, each row of the batch takes about three lines of L1 while a tile is computed.
        let is_deep = 3 * LINE * right.rows() > caches().l1;
        let left =
            if is_deep && shape.columns >= WIDE { left.packed(&mut scratch.panel) } else { left };
        for columns in panels(0..shape.columns) {
            let right = right.select_columns(columns.clone());
            let right = match is_deep && shape.rows >= WIDE / 2 {
                true => Right::packed(right, &left, &mut scratch.right),
                false => Right::prepare(right, &left, &mut scratch.right),
            };
            let start = update.rule.moments() * shape.locate(columns.start).0;
            let (cells, merge) = match self.gradients.get_mut(leaf) {
                Some(gradient) => (gradient, if is_begun { Merge::Add } else { Merge::Replace }),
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

    /// Writes each row's `Σ weight × gradient` over some `columns`, for a batch of one leaf.
    pub fn row_products(&self, totals: &mut [f32], columns: Range<usize>, scratch: &mut Scratch) {
        let shape = self.weights.shape;
        let mut lanes = scratch.panel.dense(shape.rows, LINE);
        lanes.flat_mut().fill(0.0);
        for columns in panels(columns) {
            let gradient = shape.view(&self.gradients[0], columns.clone());
            sums::add_products(lanes.view_mut(), self.weights.view(columns), gradient);
        }
        sums::lane_totals(totals, lanes.view());
    }

    /// Writes the gradient of each subtree that a `shard` has in a `deal`, one after another.
    pub fn send(&mut self, outbox: &mut [f32], deal: &Deal, shard: usize) {
        let (len, first) = (self.weights.cells.len(), deal.leaves_of(shard).start);
        self.end_step();
        for (place, leaves) in deal.subtrees_of(shard).enumerate() {
            let gradients = &self.gradients[leaves.start - first..leaves.end - first];
            tree::sum(
                ViewMut::new(&mut outbox[place * len..], 1, len, len),
                &terms(gradients),
                None,
            );
        }
    }

    /// Applies the sum of the `received` gradients, or else of any stored ones.
    pub fn descend(&mut self, update: &Update, received: Option<&Terms<'_>>) {
        if let Some(gradients) = received {
            update.apply(&mut self.weights.cells, &mut self.moments, gradients);
        } else if !self.gradients.is_empty() {
            self.end_step();
            update.apply(&mut self.weights.cells, &mut self.moments, &terms(&self.gradients));
        }
    }

    /// A short batch leaves its last leaves without rows.
    fn end_step(&mut self) {
        let begun = std::mem::take(&mut self.begun);
        self.gradients[begun..].iter_mut().for_each(|gradient| gradient.fill(0.0));
    }
}

fn terms(leaves: &[Buffer]) -> Terms<'_> {
    Terms::leaves(leaves.iter().map(|leaf| &leaf[..]))
}
