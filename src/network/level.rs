//! A shard's units of one level, and what happens to them on the way in and back.

use std::ops::Range;

use super::{Pass, Plan};
use crate::kernels::Matrix;
use crate::kernels::noise::{self, Draw, Key};

/// Which hidden units sit out a step.
#[derive(Clone, Copy, Default)]
pub(crate) struct Dropout {
    pub probability: f32,
    pub key: Key,
}

/// A shard's units of one level, for each row of a slab.
pub(crate) struct Level {
    pub units: Range<usize>,
    pub values: Matrix,
    pub deltas: Matrix,
}

impl Level {
    pub(super) fn new(plan: &Plan, shard: usize, level: usize) -> Self {
        let split = &plan.levels[level];
        let units = split.units_of(shard);
        let matrix = || Matrix::zeros(plan.slabs.rows, units.len(), split.stride(units.len()));
        Self { values: matrix(), deltas: matrix(), units }
    }

    /// What a pass carries.
    pub(super) fn signal(&self, pass: Pass) -> &Matrix {
        if pass == Pass::Forward { &self.values } else { &self.deltas }
    }

    /// Takes the sums that have just arrived through the activation and dropout, either way.
    pub(super) fn activate(
        &mut self,
        plan: &Plan,
        level: usize,
        pass: Pass,
        rows: usize,
        dropout: Dropout,
    ) {
        let Some(layer) = level.checked_sub(1) else { return };
        let (activation, mut values) = (plan.layers[layer].activation, self.values.top_mut(rows));
        let signal = if pass == Pass::Forward {
            activation.apply(values.view_mut());
            values
        } else {
            activation.chain(self.deltas.top_mut(rows), values.view(), 1.0 - dropout.probability);
            self.deltas.top_mut(rows)
        };
        if dropout.probability > 0.0 && level < plan.layers.len() {
            let key = dropout.key.child(level as u64);
            noise::draw(signal, self.units.start, key, Draw::Mask(dropout.probability));
        }
    }
}
