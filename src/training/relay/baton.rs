//! A relay inside a trainer's `fit`, where it takes the place of each stage's loop.

use std::sync::{Arc, Mutex};

use ndarray::Array2;

use super::{NO_VALIDATION, Relay, RelayedStage};
use crate::data::Rows;
use crate::error::check_shape;
use crate::kernels::threads::lock;
use crate::training::{Dataset, Fit, Problem, Trained};
use crate::{Error, History, Layer, Result, Training};

/// A stage has about this many legs, unless they would be shorter than so many steps. Each starts the
/// optimiser afresh.
const LEGS: usize = 32;
const FEWEST_STEPS: usize = 32;

/// What the stages of one leg share.
#[derive(Clone, Debug)]
pub(crate) struct Baton(Arc<Mutex<Lap>>);

#[derive(Debug)]
struct Lap {
    relay: Relay,
    /// The stages that the trainer has reached.
    reached: usize,
    /// Whether a stage has had the leg's rows.
    has_trained: bool,
    is_paused: bool,
}

impl Baton {
    pub fn new(relay: Relay) -> Self {
        Self(Arc::new(Mutex::new(Lap { relay, reached: 0, has_trained: false, is_paused: false })))
    }

    /// Updates the caller's `relay`, unless the `outcome` of the trainer's `fit` is an error of its own.
    pub fn hand_back<Model>(
        &self,
        outcome: Result<Model>,
        relay: &mut Relay,
    ) -> Result<Option<Model>> {
        let lap = lock(&self.0);
        let model = if lap.is_paused { None } else { Some(outcome?) };
        relay.clone_from(&lap.relay);
        Ok(model)
    }

    /// The rows in all parts, which the defaults go by.
    pub fn rows(&self) -> usize {
        lock(&self.0).relay.rows()
    }

    /// A stage's result if it is over, before or after this leg. Otherwise an error ends the trainer's `fit`.
    pub fn solve(
        &self,
        mut problem: Problem<'_>,
        data: &Dataset<'_>,
        training: &Training,
    ) -> Result<Trained> {
        if training.hold_out.is_some() || training.patience.is_some() {
            return Err(NO_VALIDATION);
        }
        let lap = &mut *lock(&self.0);
        let (total, round) = (lap.relay.rows(), lap.relay.legs_in_a_round());
        if lap.reached == lap.relay.stages.len() {
            let layers = &problem.architecture.layers;
            let (epochs, descent) = problem.defaults.descent(training, total, layers);
            let steps = epochs.saturating_mul(total.div_ceil(descent.batch_size));
            let rounds = LEGS.div_ceil(round).min(steps / FEWEST_STEPS / round).max(1);
            let errors = vec![0.0; rounds];
            lap.relay.stages.push(RelayedStage {
                weights: flatten(layers),
                epochs,
                errors,
                legs: 0,
            });
        }
        let leg = lap.relay.next_leg();
        let stage = &mut lap.relay.stages[lap.reached];
        lap.reached += 1;
        let legs = stage.errors.len() * round;
        let (mut layers, history) = (
            unflatten(&stage.weights, &problem.architecture.layers)?,
            History::new(problem.stage, problem.baseline),
        );
        if let Some((x, _)) = data.validation.filter(|_| stage.legs < legs && !lap.has_trained) {
            problem.architecture.layers = layers;
            let mut fit = Fit::new(problem, total, training)?;
            fit.narrow(stage.legs, (x.rows(), leg.passes), leg.span.clone());
            let mut rows = data.part(Rows::Table(x), x.rows());
            while !fit.is_finished() {
                fit.advance(&mut rows)?;
            }
            let trained = fit.finish()?;
            let share = (leg.span.end - leg.span.start) * stage.errors.len() as f64;
            stage.errors[leg.round] += share * trained.history.error().unwrap_or(0.0);
            (stage.weights, layers) = (flatten(&trained.layers), trained.layers);
            (stage.legs, lap.has_trained) = (stage.legs + 1, true);
        }
        lap.is_paused = stage.legs < legs;
        if lap.is_paused {
            return Err(Error::Interrupted);
        }
        let (errors, kept_epoch) = (stage.errors.clone(), stage.errors.len());
        Ok(Trained { layers, history: History { errors, kept_epoch, ..history } })
    }
}

fn flatten(layers: &[Layer]) -> Vec<f32> {
    layers
        .iter()
        .flat_map(|layer| layer.matrix().into_iter().chain(layer.bias()))
        .copied()
        .collect()
}

/// Layers that are `like` some others, but for their `weights`.
fn unflatten(mut weights: &[f32], like: &[Layer]) -> Result<Vec<Layer>> {
    check_shape("weights in this stage of the relay", flatten(like).len(), weights.len())?;
    let layer = |like: &Layer| {
        let mut take = |count| weights.split_off(..count).expect("they were counted").to_vec();
        let matrix = Array2::from_shape_vec(like.matrix().dim(), take(like.matrix().len()));
        like.with_weights(matrix.expect("they fill it")).with_bias(take(like.bias().len()))
    };
    Ok(like.iter().map(layer).collect())
}
