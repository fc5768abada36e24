//! Fine-tuning one network. Trials on held-out rows choose its settings, when to stop and whether to
//! use the pool. It is then trained that way on all rows, and calibrated as the winning trial was.

use super::folds::{Folds, PARTS};
use super::images;
use super::refit::{calibrated, finish, refit, tempered, with_pool};
use super::settings::{Gap, Settings};
use super::task::Task;
use super::trial::{Trial, Trials};
use crate::training::{Defaults, Trained};
use crate::{History, Layer, Result, Stage, Stop, Training};

/// Folds are added until they hold out this many rows together.
const ENOUGH_HELD_OUT: usize = 1000;
/// A longer run has this many times the steps. There is another if it lowered the error by a share
/// `WORTH_MORE`, up to `LONGER_RUNS` of them.
const LONGER: usize = 3;
const WORTH_MORE: f64 = 0.25;
const LONGER_RUNS: usize = 3;
/// An error below this share of the baseline is not worth a longer run.
const NEGLIGIBLE: f64 = 0.002;
/// The most rows that a trial trains on when the caller has fixed the epochs.
const BRIEF_ROWS: usize = 5000;

pub(super) fn train(task: &Task<'_>, start: &[Layer]) -> Result<Trained> {
    if let Some(image) = task.image() {
        return images::train(task, start, image);
    }
    let (training, rows, gap) = (task.training(), task.rows.len(), Gap::measure(task)?);
    let start = task.with_output(start, training.stage_key(Stage::Whole));
    let mut noisy = Settings::noisy(rows, gap);
    if training.chooses_its_budget() {
        noisy = noisy.gentle(rows);
    }
    let pooled = task.options.pool.map(|pool| Settings::pooled(rows, pool.rows(), gap));
    let is_fixed =
        training.skips_training() || !training.chooses_its_budget() && task.options.noise.is_some();
    let folds = Folds::new(
        task,
        if task.is_validated() { 1 } else { (PARTS * ENOUGH_HELD_OUT).div_ceil(rows).min(PARTS) },
    );

    // Without held-out rows or a free budget to judge the pool by, only its own guard can refuse it.
    let judges_pool = folds.is_some() && training.chooses_its_budget();
    if let Some(trained) = pooled
        .filter(|_| !judges_pool)
        .map(|pooled| refit(task, &start, &pooled, None))
        .transpose()?
        .flatten()
    {
        return Ok(with_pool(trained, true));
    }
    let mut candidates = [Settings::gated(rows), noisy, Settings::free(rows)];
    if noisy.is_heavy() {
        candidates.swap(0, 1);
    }
    let search = Search { task, start: &start, candidates };
    let trained = match folds.filter(|_| !is_fixed) {
        Some(folds) if training.chooses_its_budget() => return search.thoroughly(&folds, pooled),
        Some(folds) => search.briefly(folds)?,
        None if task.is_resumed && training.chooses_its_budget() && !task.is_validated() => {
            let trained = search.thoroughly(&Folds::in_sample(task, task.rows.clone()), None)?;
            Trained { history: History { held_out: None, ..trained.history }, ..trained }
        }
        None => {
            let settings = if task.is_classification() { noisy } else { Settings::free(rows) };
            let plain =
                Settings { defaults: Defaults { gating: None, ..settings.defaults }, ..settings };
            let trained = refit(task, &start, &plain, None)?.expect("there is no pool");
            if task.is_classification() && !is_fixed { tempered(task, trained)? } else { trained }
        }
    };
    Ok(if pooled.is_some() { with_pool(trained, false) } else { trained })
}

struct Search<'a> {
    task: &'a Task<'a>,
    start: &'a [Layer],
    /// The likeliest first.
    candidates: [Settings; 3],
}

impl Search<'_> {
    /// Chooses everything.
    fn thoroughly(&self, folds: &Folds, pooled: Option<Settings>) -> Result<Trained> {
        let trials = Trials {
            task: self.task,
            folds,
            training: self.task.training().clone(),
            start: &|_| self.start.to_vec(),
        };
        let (mut best, mut count) = self.best_candidate(&trials)?;
        let mut run = |settings: Settings| {
            count += 1;
            trials.run(settings, Stage::Trial(count))
        };
        for _ in 0..LONGER_RUNS {
            // A run that was at its best well before the end needs no more steps.
            if best.was_stopped()
                || best.progress < 0.75
                || best.mix.error < NEGLIGIBLE * best.history.baseline
            {
                break;
            }
            let (longer, before) = (
                run(best.settings.with_steps(LONGER * best.settings.defaults.steps))?,
                best.mix.error,
            );
            best = better(best, longer);
            if best.mix.error > (1.0 - WORTH_MORE) * before {
                break;
            }
        }
        if let Some(pooled) = pooled.filter(|_| !best.was_stopped()) {
            let mut trial = run(pooled.halved())?;
            trial.settings = pooled;
            if (trial.was_stopped() || !trial.is_misled && trial.mix.error < best.mix.error)
                && let Some(trained) = finish(self.task, self.start, &trial, folds)?
            {
                return Ok(with_pool(trained, true));
            }
        }
        let trained = finish(self.task, self.start, &best, folds)?.expect("there is no pool");
        Ok(if pooled.is_some() { with_pool(trained, false) } else { trained })
    }

    /// Chooses only the noise and regularisation of a run whose epochs are given. So that this cannot
    /// take long, its trials have no more than the default budget, on some of the rows.
    fn briefly(&self, mut folds: Folds) -> Result<Trained> {
        let (is_thinned, given) = (folds.thin_to(BRIEF_ROWS), self.task.training());
        let defaults = Settings::gated(self.task.rows.len().min(BRIEF_ROWS)).defaults;
        let budget = (defaults.steps * defaults.batch_size).div_ceil(folds.each[0].training.len());
        let training = Training::new()
            .epochs(given.epochs.unwrap_or(budget).min(budget))
            .or(&given.member(0, given.thread_limit()));
        let (best, _) = self.best_candidate(&Trials {
            task: self.task,
            folds: &folds,
            training,
            start: &|_| self.start.to_vec(),
        })?;
        let mut trained =
            refit(self.task, self.start, &best.settings, None)?.expect("there is no pool");
        let is_like_trial =
            !is_thinned && given.epochs <= Some(budget) && trained.history.stop == Stop::Completed;
        if is_like_trial && !self.task.is_validated() {
            trained = calibrated(self.task, trained, &best, &folds);
        }
        Ok(trained)
    }

    /// The best of the candidates that differ, and how many those were.
    fn best_candidate(&self, trials: &Trials<'_>) -> Result<(Trial, usize)> {
        let mut entries: Vec<(Settings, Stage)> = Vec::new();
        for settings in self.candidates.map(|settings| self.task.allow(settings)) {
            if entries.iter().all(|entry| entry.0 != settings) {
                entries.push((settings, Stage::Trial(entries.len() + 1)));
            }
        }
        let best = trials.run_each(&entries)?.into_iter().reduce(better);
        Ok((best.expect("there is a candidate"), entries.len()))
    }
}

/// Whether an `error` on some held-out `rows` is below an `other` by more than a few rows' worth, which
/// luck could give it.
pub(super) fn is_clearly_lower(error: f64, other: f64, rows: usize) -> bool {
    error < (1.0 - 3.0 / rows as f64) * other
}

/// The `later` trial if it does clearly better. If a callback stopped it, it has stopped both.
fn better(earlier: Trial, later: Trial) -> Trial {
    let stop = later.history.stop;
    let wins = is_clearly_lower(later.mix.error, earlier.mix.error, later.scores.nrows());
    let mut best = if wins { later } else { earlier };
    if stop == Stop::Callback {
        best.history.stop = stop;
    }
    best
}
