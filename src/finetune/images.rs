//! Fine-tuning a stack of local layers. Its output starts as a ridge regression on the pre-trained
//! features, so that backpropagation has only to improve on those. Images cost far more than a table's
//! rows, so trials choose less: whether to shift them, when to stop, and whether to use the pool.

use ndarray::Axis;

use super::folds::{Folds, PARTS};
use super::refit::{finish, refit, tempered, with_pool};
use super::ridge::Ridge;
use super::settings::{Gap, Settings};
use super::task::Task;
use super::trial::{Trial, Trials};
use crate::data::Table;
use crate::random::Key;
use crate::training::{Trained, Training};
use crate::{Activation, Layer, Result, Stage, Stop};

/// Folds are added until they hold out this many rows together, up to half of them.
const ENOUGH_HELD_OUT: usize = 150;
/// The most rows that the output's start is fitted to.
const RIDGE_ROWS: usize = 1000;
/// The most steps and rows of the two trials that judge shifts.
const BRIEF_STEPS: usize = 300;
const BRIEF_ROWS: usize = 2000;
/// Shifts pay late in a run, so a brief one refuses them only for this much more error.
const SHIFTS_HARM: f64 = 1.3;

pub(super) fn train(task: &Task<'_>, stack: &[Layer], image: [usize; 3]) -> Result<Trained> {
    let (training, rows) = (task.training(), task.rows.len());
    let (start, mut settings) =
        (with_output(task, stack, &task.rows)?, task.allow(Settings::images(rows, image)));
    let earlier = &task.options.start.network().history;
    if !earlier.is_empty() && earlier.iter().all(|stage| stage.kept_epoch == 0) {
        settings = settings.at_full_rate();
    }
    let count = if task.is_validated() {
        1
    } else {
        (PARTS * ENOUGH_HELD_OUT).div_ceil(rows).min(PARTS / 2)
    };
    let has_choices = !training.skips_training()
        && (training.chooses_its_budget() || task.options.shifts.is_none());
    let Some(folds) = Folds::new(task, count).filter(|_| has_choices) else {
        // Without held-out rows, nothing shows that a classifier's or a regressor's answers stay as they are.
        let trained =
            without_trials(task, &start, task.allow(Settings { shift: [0; 2], ..settings }))?;
        let is_tempered =
            task.is_classification() && has_choices && trained.history.used_pool != Some(true);
        return if is_tempered { tempered(task, trained) } else { Ok(trained) };
    };
    let starts = folds.each.iter().map(|fold| with_output(task, stack, &fold.training));
    let starts: Vec<Vec<Layer>> = starts.collect::<Result<_>>()?;
    let trials = Trials {
        task,
        folds: &folds,
        training: training.clone(),
        start: &|fold| starts[fold].clone(),
    };

    let mut best = None;
    if task.options.shifts.is_none() && settings.shift != [0; 2] {
        let brief = judge_shifts(&trials, settings, count)?;
        settings.shift = brief.settings.shift;
        best = Some(brief).filter(|brief| brief.settings == settings || brief.was_stopped());
    }
    if !training.chooses_its_budget() {
        return without_trials(task, &start, settings);
    }
    let best = best.map_or_else(|| trials.run(settings, Stage::Trial(3)), Ok)?;
    let pooled = pooled(task, settings)?;
    if let Some(pooled) = pooled.filter(|_| !best.was_stopped()) {
        let trial = Trial {
            settings: pooled,
            ..trials.run(pooled.with_steps(pooled.defaults.steps / 3), Stage::Trial(4))?
        };
        // The few held-out rows may all be easy, so the pool has the benefit of one row's luck.
        let helps =
            !trial.is_misled && trial.mix.error < best.mix.error + 1.0 / folds.rows() as f64;
        if (trial.was_stopped() || helps)
            && let Some(trained) = finish(task, &start, &trial, &folds)?
        {
            return Ok(with_pool(trained, true));
        }
    }
    let trained = finish(task, &start, &best, &folds)?.expect("there is no pool");
    Ok(if pooled.is_some() { with_pool(trained, false) } else { trained })
}

/// The better of two brief trials, with the shifts of `settings` and without. Callbacks see them unless
/// the caller has fixed the epochs.
fn judge_shifts(trials: &Trials<'_>, settings: Settings, count: usize) -> Result<Trial> {
    let (task, mut training) = (trials.task, trials.training.clone());
    let mut folds = Folds::new(task, count).expect("there were folds");
    folds.thin_to(BRIEF_ROWS);
    let shifted = settings.with_steps(settings.defaults.steps.min(BRIEF_STEPS));
    if let Some(given) = training.epochs {
        let budget = (shifted.defaults.steps * shifted.defaults.batch_size)
            .div_ceil(folds.each[0].training.len());
        training = Training::new()
            .epochs(given.min(budget))
            .or(&training.member(0, training.thread_limit()));
    }
    let entries =
        [(shifted, Stage::Trial(1)), (Settings { shift: [0; 2], ..shifted }, Stage::Trial(2))];
    let both = Trials { folds: &folds, training, ..*trials }.run_each(&entries)?;
    let better = |shifted: Trial, plain: Trial| {
        let was_stopped = plain.was_stopped();
        let mut best =
            if shifted.mix.error > SHIFTS_HARM * plain.mix.error { plain } else { shifted };
        if was_stopped {
            best.history.stop = Stop::Callback;
        }
        best
    };
    Ok(both.into_iter().reduce(better).expect("there is a trial"))
}

/// One run under `settings`, with any pool that its own guard does not refuse.
fn without_trials(task: &Task<'_>, start: &[Layer], settings: Settings) -> Result<Trained> {
    let pooled = pooled(task, settings)?;
    if let Some(trained) =
        pooled.map(|pooled| refit(task, start, &pooled, None)).transpose()?.flatten()
    {
        return Ok(with_pool(trained, true));
    }
    let trained = refit(task, start, &settings, None)?.expect("there is no pool");
    Ok(if pooled.is_some() { with_pool(trained, false) } else { trained })
}

fn pooled(task: &Task<'_>, settings: Settings) -> Result<Option<Settings>> {
    let with = |pool: Table<'_>| Ok(settings.with_images_of(pool.rows(), Gap::measure(task)?));
    task.options.pool.map(with).transpose()
}

/// The `stack`, and unless it ends in the outputs, a ridge regression on its features for some `rows`.
fn with_output(task: &Task<'_>, stack: &[Layer], rows: &[u32]) -> Result<Vec<Layer>> {
    if task.is_ended_by(&stack[stack.len() - 1]) {
        return Ok(stack.to_vec());
    }
    let rows =
        Vec::from_iter(Key(0).spread(RIDGE_ROWS, rows.len()).into_iter().map(|place| rows[place]));
    let (ridge, y) = (Ridge::new(task.features(stack, &rows)?), task.ridge_targets(&rows));
    let weights = Vec::from_iter(rows.iter().map(|&row| task.answers.weight(row)));
    // Squared errors of indicators say little about which classes come out on top.
    let powers = if task.is_classification() { -1..=-1 } else { -5..=0 };
    let fit = |power: i32| {
        let (layer, left_out) = ridge.fit(y.view(), &weights, 4_f64.powi(power));
        ((left_out - &y).pow2().sum(), layer)
    };
    let (_, layer) =
        powers.map(fit).min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are penalties");
    let (bias, slopes) = (&layer.bias() + &task.prior, layer.weights());
    // A lone output is the second class's score, against 0 for the first.
    let output = match task.outputs < bias.len() {
        true => Layer::from_weights(slopes.diff(1, Axis(1)), Activation::Linear)
            .with_bias([bias[1] - bias[0]]),
        false => layer.with_bias(bias),
    };
    Ok([stack, &[output]].concat())
}
