//! A method's defaults, and how they fill in the options that were left unset.

use super::Training;
use crate::backend::{Descent, Gating};
use crate::objective::Regularisers;
use crate::{Layer, Optimizer, Schedule};

/// A method's defaults for one stage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Defaults {
    pub batch_size: usize,
    /// The budget, which is rounded up to whole epochs.
    pub steps: usize,
    /// Adam's highest rate for a layer of 256 inputs. It falls with the root of a layer's inputs.
    pub rate: f64,
    /// As in AdamW. Like the rate, it belongs to the default optimiser.
    pub decoupled_decay: f64,
    /// So do gates.
    pub gating: Option<Gating>,
    pub dropout: f64,
    /// Whether a level error means that there is little left to learn.
    pub ends_on_plateau: bool,
}

/// A budget of `steps` for up to 8,000 rows, which grows with the root of any more.
pub(crate) fn steps_for(steps: usize, rows: usize) -> usize {
    (steps as f64 * (rows as f64 / 8000.0).max(1.0).sqrt()) as usize
}

impl Defaults {
    /// What a method has unless it says otherwise.
    pub const PLAIN: Self = Self {
        batch_size: 64,
        steps: 1000,
        rate: 5e-3,
        decoupled_decay: 0.0,
        gating: None,
        dropout: 0.0,
        ends_on_plateau: false,
    };

    /// For weights that are already trained, which a full rate would throw off.
    pub fn gentler(self) -> Self {
        Self { rate: self.rate / 4.0, ..self }
    }

    /// The epochs and the descent of some `layers` on this many `rows`.
    pub(super) fn descent(
        &self,
        given: &Training,
        rows: usize,
        layers: &[Layer],
    ) -> (usize, Descent) {
        let even_batch = rows.div_ceil(rows.div_ceil(self.batch_size));
        let batch_size = given.batch_size.map_or(even_batch, |size| size.min(rows));
        // Smaller batches get more, and gentler, steps.
        let ratio = (batch_size as f64 / even_batch as f64).sqrt();
        let budget = (self.steps as f64 / ratio / rows.div_ceil(batch_size) as f64).ceil() as usize;
        let descent = match given.optimizer {
            Some(mut optimizer) => {
                optimizer.rate = given.learning_rate.unwrap_or(optimizer.rate);
                let (schedule, layer_rates) =
                    (given.schedule.unwrap_or(Schedule::Constant), vec![1.0; layers.len()]);
                Descent {
                    batch_size,
                    optimizer,
                    schedule,
                    layer_rates,
                    decoupled_decay: 0.0,
                    gating: None,
                }
            }
            None => Descent {
                batch_size,
                optimizer: Optimizer::quick_adam(
                    given.learning_rate.unwrap_or(self.rate) * ratio.min(1.0),
                ),
                schedule: given.schedule.unwrap_or(Schedule::Linear),
                layer_rates: layers.iter().map(|layer| relative_rate(layer, &layers[0])).collect(),
                decoupled_decay: self.decoupled_decay,
                gating: self.gating.filter(|_| layers.iter().all(Layer::is_plain)),
            },
        };
        (given.epochs.unwrap_or(budget), descent)
    }

    pub(super) fn regularisers(&self, given: &Training) -> Regularisers {
        Regularisers {
            decay: given.weight_decay.unwrap_or(0.0) as f32,
            elimination: given.weight_elimination.unwrap_or(0.0) as f32,
            dropout: given.dropout.unwrap_or(self.dropout) as f32,
        }
    }
}

/// Adam moves every weight about as far, so a `layer`'s rate should follow the size of its weights. That
/// falls with the root of its inputs if each unit's weights have a length of about 1. Above a local `first`
/// layer they need not, because pre-training has levelled the outputs instead.
fn relative_rate(layer: &Layer, first: &Layer) -> f64 {
    let length =
        || (f64::from(layer.matrix().pow2().sum()) / layer.units() as f64).sqrt().max(0.02);
    (256.0 / layer.fan_in().max(4) as f64).sqrt() * first.local().map_or(1.0, |_| length())
}
