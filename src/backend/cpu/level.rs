//! A shard's units of one level, and what happens to them on the way in and back.

use std::ops::Range;

use super::plan::{LayerPlan, Pass, Plan};
use crate::kernels::noise::{self, Draw};
use crate::kernels::{Matrix, winners};
use crate::random::Key;

/// Which hidden units sit out a step.
#[derive(Clone, Copy, Default)]
pub(super) struct Dropout {
    pub probability: f32,
    pub key: Key,
    /// The micro-batch's place in its batch.
    pub first_row: u64,
}

/// A shard's units of one level, for each row of a micro-batch.
pub(super) struct Level {
    pub units: Range<usize>,
    pub values: Matrix,
    pub deltas: Matrix,
}

impl Level {
    pub(super) fn new(plan: &Plan, shard: usize, level: usize) -> Self {
        let split = &plan.levels[level];
        let units = split.units_of(shard);
        let matrix =
            || Matrix::zeros(plan.micro_batches.rows, units.len(), split.stride(units.len()));
        Self { values: matrix(), deltas: matrix(), units }
    }

    /// What a pass carries.
    pub(super) fn signal(&self, pass: Pass) -> &Matrix {
        if pass == Pass::Forward { &self.values } else { &self.deltas }
    }

    /// Takes the sums that have just arrived through the activation, any competition and dropout, either way.
    pub(super) fn activate(
        &mut self,
        plan: &Plan,
        level: usize,
        pass: Pass,
        rows: usize,
        dropout: Dropout,
    ) {
        let Some(layer) = level.checked_sub(1) else { return };
        let (LayerPlan { activation, rivals, .. }, mut values) =
            (plan.layers[layer], self.values.top_mut(rows));
        let signal = if pass == Pass::Forward {
            activation.apply(values.view_mut());
            if rivals > 1 {
                winners::keep_in_columns(values.view_mut(), rivals);
            }
            values
        } else {
            activation.chain(self.deltas.top_mut(rows), values.view(), 1.0 - dropout.probability);
            if rivals > 1 {
                winners::silence_losers(self.deltas.top_mut(rows), values.view());
            }
            self.deltas.top_mut(rows)
        };
        if dropout.probability > 0.0 && level < plan.layers.len() {
            let key = dropout.key.child(level as u64).skip(dropout.first_row);
            noise::draw(signal, self.units.start, key, Draw::Mask(dropout.probability));
        }
    }
}
