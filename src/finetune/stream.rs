//! Carrying a fine-tuned model on through fresh windows of a source. An ensemble's members, or one network
//! under several settings, train side by side, so that they share each reading. Rows that are in no window
//! choose among them, say when to stop, and calibrate.

use ndarray::Array2;

use super::folds::Folds;
use super::mix::Mix;
use super::settings::{Gap, Settings};
use super::strata::{Drawn, Source};
use super::task::Task;
use super::{FineTuner, Start, labels};
use crate::data::{Answers, Given, Rows, Survey, Table, Truth};
use crate::kernels::threads;
use crate::model::Network;
use crate::objective::Target;
use crate::random::Key;
use crate::training::{Dataset, Fit, readings};
use crate::{Epoch, History, Layer, Result, Stage, Stop};

/// One network gets a second run, of this many times the steps, and more while each lowers the error by a
/// share `WORTH_MORE`.
const LONGER: usize = 3;
const WORTH_MORE: f64 = 0.2;
const MOST_RUNS: usize = 4;
/// An error below this share of the baseline is not worth another run.
const NEGLIGIBLE: f64 = 0.002;

/// How labels become places among the classes, and what each class counts. Targets need neither.
#[derive(Default)]
pub(super) struct Marking {
    pub classes: Vec<usize>,
    pub by_class: Option<Vec<f64>>,
}

/// Each row's place among the classes, if there are any, and its weight.
type Marks = (Vec<u32>, Vec<f32>);

impl Marking {
    pub fn mark(&self, rows: &Drawn) -> Result<Marks> {
        self.weigh(rows.given(), labels::row_weights(&rows.weights, rows.weights.len())?)
    }

    fn weigh(&self, given: Given<'_>, mut weights: Vec<f32>) -> Result<Marks> {
        let Given::Labels(given) = given else { return Ok((Vec::new(), weights)) };
        let indices = labels::indices(given, &self.classes, "the labels")?;
        if let Some(by_class) = &self.by_class {
            let rows = weights.iter_mut().zip(&indices);
            rows.for_each(|(weight, &class)| *weight *= by_class[class as usize] as f32);
        }
        Ok((indices, weights))
    }
}

fn answers<'a>(given: Given<'a>, (indices, weights): &'a Marks) -> Answers<'a> {
    let truth = match given {
        Given::Labels(_) => Truth::Labels(indices),
        Given::Targets(targets) => Truth::Values(targets),
    };
    Answers { truth, weights: Some(weights) }
}

pub(super) struct Stream<'a, 'b> {
    pub source: &'a mut Source<'b>,
    pub key: Key,
    /// The number of the `window`.
    pub turn: usize,
    pub window: &'a mut Drawn,
    pub marking: Marking,
}

/// A model, and how it does on the held-out rows.
struct Checkpoint {
    chains: Vec<(Vec<Layer>, f32)>,
    mix: Mix,
    /// How it was trained, unless it is the model that came in.
    run: Option<(Settings, History)>,
}

/// The held-out rows, and the task whose rows they are.
struct Judge<'a> {
    task: &'a Task<'a>,
    folds: Folds,
}

impl Judge<'_> {
    fn measure(&self, chains: Vec<(Vec<Layer>, f32)>) -> Result<Checkpoint> {
        let (task, mut scores) = (self.task, Array2::zeros(self.folds.truth.dim()));
        for (layers, weight) in &chains {
            let own = self.folds.each[0].scores(task, layers, task.training().thread_limit())?;
            scores.scaled_add(*weight, &own);
        }
        // A resumed model is not calibrated, as in memory.
        let mix = Mix::fit(task, &self.folds, &[&scores], if task.is_resumed { 0 } else { 4 });
        Ok(Checkpoint { chains, mix, run: None })
    }
}

impl Stream<'_, '_> {
    /// Trains the `first` network further. It is judged on the caller's `validation` rows, or else on those
    /// `held` out.
    pub fn carry_on(
        mut self,
        options: &FineTuner<'_>,
        first: &Network,
        target: Target,
        (held, validation): (&Drawn, Option<(Table<'_>, Given<'_>)>),
    ) -> Result<Network> {
        let (x, marks, threads) =
            (held.x.table(), self.marking.mark(held)?, options.setup.training.thread_limit());
        let own = validation.map(|(x, given)| self.marking.weigh(given, vec![1.0; x.rows()]));
        let own = own.transpose()?;
        let data = Dataset {
            survey: Survey::take(&mut Rows::Table(x), &first.scaler, "the training data", threads)?,
            rows: Rows::Table(x),
            scaler: first.scaler.clone(),
            answers: answers(held.given(), &marks),
            validation: validation.zip(own.as_ref()).map(|((x, y), own)| (x, answers(y, own))),
            threads,
        };
        let (chains, is_resumed) = (first.chains(), !matches!(options.start, Start::Stack(_)));
        let task = &Task::new(options, x, data, target, first.outputs(), is_resumed);
        let judged = validation.map_or(x, |(x, _)| x).rows() as u32;
        let judge = Judge { task, folds: Folds::in_sample(task, (0..judged).collect()) };

        let chains =
            Vec::from_iter(chains.iter().map(|(layers, weight)| (layers.to_vec(), *weight)));
        let (mut best, mut candidates) = (judge.measure(chains)?, self.candidates(task, first)?);
        let mut history = first.history[0].clone();
        for number in
            0..if first.members.is_empty() && task.image().is_none() { MOST_RUNS } else { 1 }
        {
            let before = best.mix.error;
            (best, history.stop) = self.run(&judge, best, &candidates)?;
            let Some((settings, run)) = best.run.take() else { break };
            let held_out = Some(best.mix.held_out(task, &judge.folds, settings.noise));
            history = History {
                held_out,
                used_pool: history.used_pool,
                shifts: history.shifts,
                stop: history.stop,
                ..run
            };
            if history.stop != Stop::Completed
                || !task.training().chooses_its_budget()
                || best.mix.error < NEGLIGIBLE * history.baseline
                || number > 0 && best.mix.error > (1.0 - WORTH_MORE) * before
            {
                break;
            }
            candidates = vec![settings.with_steps(LONGER * settings.defaults.steps)];
        }
        let calibrated = |(layers, weight)| (task.calibrated(layers, best.mix.weights[0]), weight);
        Ok(task.network(best.chains.into_iter().map(calibrated).collect(), history))
    }

    /// The readings in a run. One serves every network, so there can be more than in a stage.
    fn readings(&self) -> usize {
        let (window, rows) = self.source.sizes();
        2 * readings(rows.div_ceil(window))
    }

    /// The settings that suit the rows that a run sees, of the kind that the `first` network chose.
    fn candidates(&self, task: &Task<'_>, first: &Network) -> Result<Vec<Settings>> {
        let ((window, rows), history) = (self.source.sizes(), &first.history[0]);
        let rows = rows.min(window.saturating_mul(self.readings()));
        let pool = task.options.pool.filter(|_| task.is_classification());
        if let Some(image) = task.image() {
            let mut own = Settings::images(rows, image);
            own.shift = own.shift.map(|pixels| pixels.min(history.shifts.unwrap_or(0)));
            if let (Some(pool), Some(true)) = (pool, history.used_pool) {
                own = own.with_images_of(pool.rows(), Gap::measure(task)?);
            }
            return Ok(vec![task.allow(own)]);
        }
        let chosen = match (pool, history.used_pool, history.held_out) {
            (Some(pool), Some(true), _) => Settings::pooled(rows, pool.rows(), Gap::measure(task)?),
            (.., Some(held_out)) if held_out.noise > 0.0 => {
                Settings::noisy(rows, Gap::measure(task)?)
            }
            _ => Settings::gated(rows),
        };
        let mut candidates = vec![task.allow(chosen)];
        if first.members.is_empty() && chosen.pool.is_none() && task.training().chooses_its_budget()
        {
            candidates.push(task.allow(Settings::free(rows)));
        }
        Ok(candidates)
    }

    /// Trains `best` through one schedule under each of the `candidates`, and returns the best checkpoint.
    fn run(
        &mut self,
        judge: &Judge<'_>,
        mut best: Checkpoint,
        candidates: &[Settings],
    ) -> Result<(Checkpoint, Stop)> {
        let (task, training, (window, rows)) =
            (judge.task, judge.task.training(), self.source.sizes());
        // The caller's epochs are of all rows, and the default ones of a window.
        let defaults = candidates[0].defaults;
        let (epochs, passes) = match training.epochs {
            Some(epochs) => (epochs, (rows as f64 / window as f64).round().max(1.0) as usize),
            None => ((defaults.steps * defaults.batch_size).div_ceil(window), 1),
        };
        let (all_passes, weights) = (
            epochs.saturating_mul(passes),
            Vec::from_iter(best.chains.iter().map(|chain| chain.1)),
        );
        // Passes over one window teach less than fresh rows do, so it may read up to two rows for each trained on.
        let readings = self
            .readings()
            .max(all_passes / rows.div_ceil(2 * window))
            .max(training.epochs.unwrap_or(0))
            .min(all_passes);
        let (limit, mut fits) = (training.thread_limit(), Vec::new());
        for settings in candidates {
            for (number, (layers, _)) in best.chains.iter().enumerate() {
                let threads = (limit / (candidates.len() * weights.len())).max(1);
                let options = training.member(self.turn * weights.len() + number, threads);
                let problem = task.problem(layers.clone(), settings)?;
                fits.push(Fit::new(problem, window, &options.epochs(all_passes))?);
            }
        }

        // With given epochs and no validation, only the end counts.
        let is_judged = training.chooses_its_budget() || task.is_validated();
        let mut histories = vec![fits[0].history().clone(); candidates.len()];
        let (mut marks, mut winner, mut last_gain) = (Marks::default(), None, 0);
        let mut stop = Stop::Completed;
        for epoch in 1..=epochs {
            for pass in (epoch - 1) * passes..epoch * passes {
                if pass as u128 * readings as u128 % (all_passes as u128) < readings as u128 {
                    self.turn += 1;
                    self.source.draw((self.key, self.turn), self.window, None)?;
                    marks = self.marking.mark(self.window)?;
                    fits.iter_mut().for_each(Fit::expect_new_rows);
                }
                let drawn = &*self.window;
                threads::try_for_each(limit.min(fits.len()), fits.iter_mut(), |fit| {
                    let mut data = task.data().part(Rows::Table(drawn.x.table()), window);
                    data.answers = answers(drawn.given(), &marks);
                    fit.advance(&mut data)
                })?;
            }
            let mut report = (f64::INFINITY, 0.0);
            for (number, fits) in fits.chunks(weights.len()).enumerate() {
                let chains =
                    fits.iter().zip(&weights).map(|(fit, &weight)| Ok((fit.layers()?, weight)));
                let reached = judge.measure(chains.collect::<Result<_>>()?)?;
                let errors =
                    fits.iter().flat_map(|fit| &fit.history().errors[(epoch - 1) * passes..]);
                let error = errors.sum::<f64>() / (fits.len() * passes) as f64;
                histories[number].errors.push(error);
                histories[number]
                    .validation_errors
                    .extend(task.is_validated().then_some(reached.mix.error));
                if reached.mix.error < report.0 {
                    report = (reached.mix.error, error);
                }
                let is_better = reached.mix.error < best.mix.error;
                if is_better {
                    last_gain = epoch;
                }
                if is_better || !is_judged {
                    (best, winner, histories[number].kept_epoch) = (reached, Some(number), epoch);
                }
            }
            let is_stale = training.patience.is_some_and(|patience| epoch - last_gain >= patience);
            let (epochs, validation_error) =
                (if is_stale { epoch } else { epochs }, Some(report.0));
            let report =
                Epoch { stage: Stage::Whole, epoch, epochs, error: report.1, validation_error };
            stop = match training.report(&report) {
                flow if flow.is_break() => Stop::Callback,
                _ if is_stale => Stop::EarlyStopping,
                _ => continue,
            };
            break;
        }
        best.run = winner.map(|number| (candidates[number], histories.swap_remove(number)));
        Ok((best, stop))
    }
}
