//! Fine-tuning a stack from `auto`.

use ndarray::{Array2, Axis};

use super::folds::Folds;
use super::mix::Mix;
use super::ridge::Ridge;
use super::search::{self, assemble, calibrated};
use super::task::{Settings, Task};
use super::trial::Trial;
use crate::backend::{Compiled, Gating};
use crate::model::{Network, Readout};
use crate::random::{Stream, knob};
use crate::training::Defaults;
use crate::{Layer, Result, Stage};

/// Networks that share a weight in the mix, and their scores for the held-out rows.
struct Candidate {
    members: Vec<Vec<Layer>>,
    scores: Array2<f32>,
}

pub(super) fn train(task: &Task<'_>, stack: &[Layer]) -> Result<Network> {
    let count = knob("K", 6.0) as usize;
    let Some(folds) = Folds::new(task, knob("PARTS", count as f64) as usize, count)
        .filter(|_| !task.training().skips_training())
    else {
        return search::train(task, vec![(stack.to_vec(), 1.0)]);
    };
    let rows = task.rows.len() as f64;
    let defaults = Defaults {
        batch_size: (knob("B", 64.0) as usize).min((rows * knob("BS", 0.34)) as usize).max(8),
        steps: (knob("STEPS", 3000.0) * (rows / 5000.0).powf(knob("POW", 0.6))).max(100.0) as usize,
        rate: knob("RATE", 3e-3),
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
    let key = task.training().key().stream(Stream::Members);
    let shrink = |layer: &Layer| {
        layer
            .clone()
            .with_inputs_scaled(&vec![knob("SHRINK", 1.0) as f32; layer.inputs()])
            .with_bias(&layer.bias() * knob("SHRINK", 1.0) as f32)
    };
    let shrunk = Vec::from_iter(stack.iter().map(shrink));
    let start = |number: usize| task.with_output(&shrunk, key.child(number as u64));
    let trial = Trial::run(task, &folds, &start, &settings, Stage::Whole)?;
    let members = trial
        .members
        .iter()
        .map(|layers| calibrated(task, layers.clone(), trial.mix.weights[0]))
        .collect();
    let mut candidates =
        vec![Candidate { members, scores: trial.mix.scores(task, &[&trial.scores]) }];
    if knob("SECOND", 0.0) > 0.0 {
        let mut settings =
            Settings { swap: knob("SWAP2", 0.0), gaussian: knob("GAUSS2", 0.0), ..settings };
        settings.defaults.gating =
            Some(Gating { rate: knob("GR2", 0.0), penalty: knob("GP2", 1e-4), decay: 0.0 })
                .filter(|g| g.rate > 0.0);
        settings.defaults.rate = knob("RATE2", settings.defaults.rate);
        let trial = Trial::run(task, &folds, &start, &settings, Stage::Whole)?;
        let members = trial
            .members
            .iter()
            .map(|layers| calibrated(task, layers.clone(), trial.mix.weights[0]))
            .collect();
        candidates.push(Candidate { members, scores: trial.mix.scores(task, &[&trial.scores]) });
    }
    if rows <= knob("RIDGE", 300.0) && task.validation.is_none() {
        for depth in (0..=stack.len()).filter(|depth| knob("HEADS", 7.0) as usize >> depth & 1 == 1)
        {
            candidates.push(head(task, &folds, &stack[..depth])?);
        }
    }
    if knob("NONET", 0.0) > 0.0 {
        candidates.remove(0);
    }
    let mix = Mix::fit(
        task,
        &folds,
        &Vec::from_iter(candidates.iter().map(|candidate| &candidate.scores)),
        10,
    );
    if knob("V", 0.0) > 0.0 {
        eprintln!(
            "mix {:.2?} {:.4} of {:.4?}",
            mix.weights,
            mix.error,
            Vec::from_iter(candidates.iter().map(|c| Mix::error_of(task, &folds, &c.scores)))
        );
    }
    let chains = candidates.into_iter().zip(&mix.weights).flat_map(
        |(Candidate { members, .. }, &weight)| {
            let share = weight / members.len() as f32;
            members.into_iter().map(move |layers| (layers, share))
        },
    );
    Ok(assemble(task, chains.collect(), trial.history))
}

/// Ridge regression on the outputs of some fixed `layers`, with the penalty that does best.
fn head(task: &Task<'_>, folds: &Folds, layers: &[Layer]) -> Result<Candidate> {
    let (network, x) = (
        Compiled::new(Network::new(task.scaler.clone(), layers.to_vec(), Vec::new())),
        task.x.copy_rows(&Vec::from_iter(task.rows.iter().map(|&row| row as usize))),
    );
    let ridge = Ridge::new(network.pipeline().threads(1).table(x.table(), Readout::Outputs)?);
    let centre = if task.is_classification() { task.prior.exp() } else { task.prior.clone() };
    let y = (task.truth(task.answers, &task.rows) - centre)
        .mapv_into(|cell| if cell.is_nan() { 0.0 } else { cell });
    // Indicators differ by 1, where the scores of sure classes differ by several.
    let y = y * if task.is_classification() {
        (knob("RT", 3.0) * (task.prior.len() as f64).ln().max(1.0)) as f32
    } else {
        1.0
    };
    let weights = Vec::from_iter(task.rows.iter().map(|&row| task.answers.weight(row)));
    let held = Vec::from_iter(
        folds
            .each
            .iter()
            .flat_map(|fold| &fold.held)
            .map(|row| task.rows.partition_point(|other| other < row)),
    );
    let fit = |power: i32| {
        let (layer, left_out) = ridge.fit(y.view(), &weights, 3_f64.powi(power));
        let scores = left_out.select(Axis(0), &held) + &task.prior;
        (Mix::fit(task, folds, &[&scores], 6), layer, scores)
    };
    let (mix, layer, scores) = (-5..=3)
        .map(fit)
        .min_by(|a, b| a.0.error.total_cmp(&b.0.error))
        .expect("there are penalties");
    let bias = &layer.bias() + &task.prior;
    let layers = [layers, &[layer.with_bias(bias)]].concat();
    Ok(Candidate {
        members: vec![calibrated(task, layers, mix.weights[0])],
        scores: mix.scores(task, &[&scores]),
    })
}
