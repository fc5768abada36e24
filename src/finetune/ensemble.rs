//! Fine-tuning a stack from `auto`. The networks of cross-validation are kept, and are averaged. With
//! few labels, ridge regressions on the inputs and on each fixed layer join them. Held-out error then
//! says how much each of these candidates counts.

use ndarray::{Array2, Axis, s};

use super::folds::{Folds, PARTS};
use super::mix::Mix;
use super::ridge::Ridge;
use super::search;
use super::settings::{Gap, Settings};
use super::task::Task;
use super::trial::{Trial, Trials};
use crate::kernels::threads;
use crate::model::Network;
use crate::random::Stream;
use crate::{History, Layer, Result, Stage, Stop};

/// Up to this many labelled rows, ridge regressions are quick and can do better than networks.
const RIDGE_ROWS: usize = 300;
/// Up to this many, a second set of networks, trained under noise, is worth its time.
const NOISY_ROWS: usize = 1000;
/// ReLU layers need less than the rate for tanh.
const RATE: f64 = 3e-3;

/// Networks that share a weight in the mix, and their calibrated scores for the held-out rows.
struct Candidate {
    members: Vec<Vec<Layer>>,
    scores: Array2<f32>,
    settings: Option<Settings>,
}

impl Candidate {
    fn new(
        task: &Task<'_>,
        members: Vec<Vec<Layer>>,
        scores: &Array2<f32>,
        calibration: &Mix,
    ) -> Self {
        let members = members
            .into_iter()
            .map(|layers| task.calibrated(layers, calibration.weights[0]))
            .collect();
        Self { members, scores: calibration.scores(task, &[scores]), settings: None }
    }
}

pub(super) fn train(task: &Task<'_>, stack: &[Layer]) -> Result<Network> {
    let (training, rows) = (task.training(), task.rows.len());
    let Some(folds) = Folds::new(task, PARTS).filter(|_| !training.skips_training()) else {
        return search::train(task, stack)
            .map(|trained| task.network(vec![(trained.layers, 1.0)], trained.history));
    };
    let key = training.key().stream(Stream::Members);
    let start = |number: usize| task.with_output(stack, key.child(number as u64));
    let trials = Trials { task, folds: &folds, training: training.clone(), start: &start };

    let (gap, mut gated) = (Gap::measure(task)?, Settings::gated(rows));
    gated.defaults.rate = RATE;
    let noisy = Some(Settings::noisy(rows, gap).gentle(rows)).filter(|_| rows <= NOISY_ROWS);
    let pooled = task.options.pool.map(|pool| Settings::pooled(rows, pool.rows(), gap).halved());

    let stages = (0..).map(|number| if number == 0 { Stage::Whole } else { Stage::Trial(number) });
    let entries = Vec::from_iter([Some(gated), noisy, pooled].into_iter().flatten().zip(stages));
    let trials = trials.run_each(&entries)?;
    let mut history = trials[0].history.clone();
    if trials.iter().any(Trial::was_stopped) {
        history.stop = Stop::Callback;
    }
    let candidate = |trial: Trial| Candidate {
        settings: Some(trial.settings),
        ..Candidate::new(task, trial.members, &trial.scores, &trial.mix)
    };
    let mut candidates =
        Vec::from_iter(trials.into_iter().filter(|trial| !trial.is_misled).map(candidate));
    if rows <= RIDGE_ROWS && !task.is_validated() {
        // On the columns, on all inputs, and on each layer.
        let features = |number: usize| match number.checked_sub(1) {
            None => ridge(task, &folds, &[], task.scaler.rebuilt()),
            Some(depth) => ridge(task, &folds, &stack[..depth], usize::MAX),
        };
        for candidate in threads::map_on(training.thread_limit(), stack.len() + 2, features) {
            candidates.push(candidate?);
        }
    }
    Ok(combine(task, &folds, candidates, history))
}

/// The network that mixes the `candidates`.
fn combine(
    task: &Task<'_>,
    folds: &Folds,
    candidates: Vec<Candidate>,
    mut history: History,
) -> Network {
    let mix = Mix::fit(
        task,
        folds,
        &Vec::from_iter(candidates.iter().map(|candidate| &candidate.scores)),
        10,
    );
    let used = || {
        candidates
            .iter()
            .zip(&mix.weights)
            .filter(|(_, weight)| **weight > 0.0)
            .filter_map(|(candidate, _)| candidate.settings)
    };
    history.held_out = Some(mix.held_out(
        task,
        folds,
        used().map(|settings| task.allow(settings).noise).fold(0.0, f64::max),
    ));
    history.used_pool = task.options.pool.map(|_| used().any(|settings| settings.pool.is_some()));

    // The weights' sum is a last calibration, so that what is left of them sums to 1.
    let total: f32 = mix.weights.iter().sum();
    let mut chains = Vec::new();
    for (Candidate { members, .. }, weight) in candidates.into_iter().zip(mix.weights) {
        let share = if total > 0.0 { weight / total } else { f32::from(chains.is_empty()) }
            / members.len() as f32;
        chains.extend(
            members
                .into_iter()
                .filter(|_| share > 0.0)
                .map(|layers| (task.calibrated(layers, total), share)),
        );
    }
    task.network(chains, history)
}

/// Ridge regression on the first `width` outputs of some fixed `layers`, at the penalty that does best.
fn ridge(task: &Task<'_>, folds: &Folds, layers: &[Layer], width: usize) -> Result<Candidate> {
    let mut features = task.features(layers, &task.rows)?;
    let width = width.min(features.ncols());
    features.slice_mut(s![.., width..]).fill(0.0);
    let ridge = Ridge::new(features);

    let y = task.ridge_targets(&task.rows);
    let weights = Vec::from_iter(task.rows.iter().map(|&row| task.answers.weight(row)));
    let held = folds.each.iter().flat_map(|fold| &fold.held);
    let held = Vec::from_iter(held.map(|row| task.rows.partition_point(|other| other < row)));
    let fit = |power: i32| {
        let (layer, left_out) = ridge.fit(y.view(), &weights, 4_f64.powi(power));
        let scores = left_out.select(Axis(0), &held) + &task.prior;
        (Mix::fit(task, folds, &[&scores], 6), layer, scores)
    };
    let (mix, layer, scores) = (-4..=2)
        .map(fit)
        .min_by(|a, b| a.0.error.total_cmp(&b.0.error))
        .expect("there are penalties");
    let bias = &layer.bias() + &task.prior;
    Ok(Candidate::new(task, vec![[layers, &[layer.with_bias(bias)]].concat()], &scores, &mix))
}
