//! Fine-tuning one network.

use super::folds::Folds;
use super::task::{Settings, Task};
use super::trial::Trial;
use crate::backend::Gating;
use crate::model::{Member, Network};
use crate::random::knob;
use crate::training::{Defaults, Fit};
use crate::{History, Layer, Result, Stage};

pub(super) fn train(task: &Task<'_>, chains: Vec<(Vec<Layer>, f32)>) -> Result<Network> {
    let layers = task.with_output(&chains[0].0, task.training().stage_key(Stage::Whole));
    let rows = task.rows.len() as f64;
    let defaults = Defaults {
        batch_size: (knob("B", 64.0) as usize).min((rows * knob("BS", 0.34)) as usize).max(8),
        steps: (knob("STEPS", 3000.0) * (rows / 5000.0).powf(knob("POW", 0.6))).max(100.0) as usize,
        rate: knob("RATE", 5e-3),
        decoupled_decay: knob("WD", 0.3),
        dropout: knob("DROP", 0.15),
        gating: Some(Gating {
            rate: knob("GR", 0.02),
            penalty: knob("GP", 1e-4),
            decay: knob("GD", 0.0),
        })
        .filter(|g| g.rate > 0.0),
        ..Defaults::PLAIN
    };
    let settings = Settings {
        defaults,
        swap: knob("SWAP", 0.0),
        gaussian: knob("GAUSS", 0.0),
        masking: knob("MASK", 0.0),
        pool: None,
    };
    let folds =
        Folds::new(task, 6, ((1000.0 * 6.0 / rows).ceil() as usize).next_multiple_of(2).min(6))
            .unwrap();
    let trial = Trial::run(task, &folds, &|_| layers.clone(), &settings, Stage::Trial(1))?;
    let (mut fit, mut data) = (
        Fit::on_rows(
            task.problem(layers, &settings)?,
            task.rows.clone(),
            task.x.rows(),
            task.training(),
        ),
        task.data(),
    );
    while !fit.is_finished() && fit.progress() < trial.progress - 1e-9 {
        fit.advance(&mut data)?;
    }
    let trained = fit.finish()?;
    Ok(assemble(
        task,
        vec![(calibrated(task, trained.layers, trial.mix.weights[0]), 1.0)],
        trained.history,
    ))
}

/// `layers` with their outputs' distance from the prior multiplied by `weight`.
pub(super) fn calibrated(task: &Task<'_>, mut layers: Vec<Layer>, weight: f32) -> Vec<Layer> {
    let last = layers.pop().expect("there is an output layer");
    let (bias, factors) = (
        &last.bias() * weight + task.prior_outputs() * (1.0 - weight),
        vec![weight; last.inputs()],
    );
    layers.push(last.with_inputs_scaled(&factors).with_bias(bias));
    layers
}

/// The network whose outputs are `prior + Σ weight × (chain's outputs − prior)`.
pub(super) fn assemble(
    task: &Task<'_>,
    mut chains: Vec<(Vec<Layer>, f32)>,
    history: History,
) -> Network {
    let total: f32 = chains.iter().map(|chain| chain.1).sum();
    let mut number = 0..;
    chains.retain(|chain| number.next() == Some(0) || chain.1 > 0.0);
    let mut network = Network::new(task.scaler.clone(), Vec::new(), vec![history]);
    for (layers, weight) in chains {
        network.members.push(Member {
            depth: layers.len(),
            weight: if total > 0.0 { weight / total } else { 1.0 },
        });
        network.layers.extend(calibrated(task, layers, total));
    }
    if network.members.len() == 1 {
        network.members.clear();
    }
    network
}
