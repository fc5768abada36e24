//! The loop over epochs: shuffling, validation, stopping and reporting.

use super::engine::{Engine, Run};
use super::feed::Feed;
use super::pace::Pace;
use super::{Epoch, History, Inputs, Loss, Order, Pool, Recipe, Stage, Stop, Task, Training};
use crate::data::{OwnedTable, Table};
use crate::error::check_rows;
use crate::kernels::noise::Key;
use crate::network::{Architecture, Layer, Plan, Refills, Workload};
use crate::{Error, Result};

/// An error this many times both the sample's first and the baseline is taken for divergence.
const DIVERGED: f64 = 1e3;

/// One stage of training.
pub(crate) struct Job<'a> {
    pub stage: Stage,
    pub network: Architecture,
    pub loss: Loss,
    pub task: &'a dyn Task,
    /// The task for the caller's own validation rows.
    pub validation_task: &'a dyn Task,
    pub pool: Option<Pool<'a>>,
    /// How NaN inputs are refilled. A training step makes a random number of those passes.
    pub refills: Option<Refills<'a>>,
    /// The error of predicting the mean.
    pub baseline: f64,
    pub recipe: Recipe,
    pub key: Key,
}

pub(crate) struct Trained {
    pub layers: Vec<Layer>,
    pub history: History,
    /// Whether it was given up because the unlabelled rows showed no gaps between the classes.
    pub pool_misleads: bool,
}

impl Job<'_> {
    pub fn train(mut self, inputs: &mut Inputs<'_>, training: &Training) -> Result<Trained> {
        let total = inputs.survey.rows;
        let kept = total - (total as f64 * training.hold_out.unwrap_or(0.0)) as usize;
        let fan_ins: Vec<usize> = self.network.layers.iter().map(Layer::inputs).collect();
        let settings = training.settle(&self.recipe, kept, &fan_ins);
        let mut history = History::new(self.stage, self.baseline, Stop::Completed);
        if settings.epochs == 0 {
            return Ok(Trained { layers: self.network.layers, history, pool_misleads: false });
        }
        let work = Workload {
            batch: settings.batch_size + self.pool.as_ref().map_or(0, Pool::batch_size),
            has_pool: self.pool.is_some(),
            steps: kept.div_ceil(settings.batch_size),
            mixed: settings.is_mixed,
        };
        let plan = Plan::fastest(&self.network, work, settings.threads);
        let initial = std::mem::take(&mut self.network.layers);
        let engine = Engine::new(&plan, &initial, &settings, &self);
        drop(initial);

        let feed = Feed::new(total, training);
        let mut course = Course { job: &self, engine, feed, inputs, kept, sample: None };
        let (mut pace, mut best, mut pool_misleads) = (Pace::new(&settings), None, false);
        for epoch in 1.. {
            let error = course.train_epoch(epoch, &pace)?;
            let validation_error = course.validate()?;
            if !validation_error.is_none_or(f64::is_finite) {
                return Err(Error::Diverged { stage: self.stage, epoch });
            }
            history.errors.push(error);
            history.validation_errors.extend(validation_error);
            pace.observe(validation_error.unwrap_or(error));
            if validation_error.is_none() || pace.best_epoch == epoch {
                history.kept_epoch = epoch;
                best = validation_error.map(|_| course.engine.layers());
            }
            let is_stale =
                training.patience.is_some_and(|patience| epoch - pace.best_epoch >= patience);
            pool_misleads =
                training.chooses_its_budget() && course.engine.is_misled_by_pool(pace.progress);
            let epochs = if is_stale || pool_misleads { epoch } else { pace.last_epoch };
            let flow = training.report(&Epoch {
                stage: self.stage,
                epoch,
                epochs,
                error,
                validation_error,
            });
            history.stop = match epoch {
                _ if flow.is_break() => Stop::Callback,
                _ if epoch == settings.epochs => Stop::Completed,
                _ if is_stale || pool_misleads => Stop::EarlyStopping,
                _ if epoch == pace.last_epoch => Stop::Plateau,
                _ => continue,
            };
            break;
        }
        course.check_last_step(history.errors.len())?;
        let layers = best.unwrap_or_else(|| course.engine.layers());
        if !layers.iter().all(Layer::is_finite) {
            return Err(Error::Diverged { stage: self.stage, epoch: history.kept_epoch });
        }
        Ok(Trained {
            pool_misleads: pool_misleads && history.stop != Stop::Callback,
            layers,
            history,
        })
    }
}

/// A stage that is under way.
struct Course<'a, 'b> {
    job: &'a Job<'a>,
    engine: Engine<'a>,
    feed: Feed,
    inputs: &'a mut Inputs<'b>,
    /// About how many rows an epoch trains on.
    kept: usize,
    sample: Option<Sample>,
}

/// A few rows, which show what the steps have done.
struct Sample {
    x: OwnedTable,
    numbers: Vec<u32>,
    first_error: f64,
}

impl Sample {
    const ROWS: usize = 32;

    fn take(engine: &mut Engine<'_>, job: &Job<'_>, x: Table<'_>, rows: &[u32]) -> Self {
        let numbers = rows[..rows.len().min(Self::ROWS)].to_vec();
        let x = x.copy_rows(&numbers.iter().map(|&row| row as usize).collect::<Vec<_>>());
        let sample = Self { x, numbers, first_error: 0.0 };
        Self { first_error: sample.error(engine, job), ..sample }
    }

    fn error(&self, engine: &mut Engine<'_>, job: &Job<'_>) -> f64 {
        let rows: Vec<u32> = (0..self.numbers.len() as u32).collect();
        let run = Run::evaluation(job.task, self.x.table(), &rows, job.key.child(0));
        engine.run(&Run { numbers: &self.numbers, ..run }) / rows.len() as f64
    }
}

impl Course<'_, '_> {
    fn train_epoch(&mut self, epoch: usize, pace: &Pace) -> Result<f64> {
        let (job, per_row) = (self.job, pace.stride() / self.kept as f64);
        let (mut sum, mut count) = (0.0, 0);
        let source = (&mut self.inputs.rows, self.inputs.scaler.columns());
        self.feed.read(job, source, &mut |x, order, window| {
            let key = job.key.child(epoch as u64 + 1).child(window);
            order.shuffle(key.child(0));
            let run = Run::evaluation(job.task, x, order.training(), key.child(1));
            self.sample.get_or_insert_with(|| Sample::take(&mut self.engine, job, x, run.rows));
            let progress = Some((pace.progress + count as f64 * per_row, per_row));
            sum += self.engine.run(&Run { progress, ..run });
            count += run.rows.len();
        })?;
        self.check(sum / count as f64, epoch)
    }

    /// No epoch's error shows what the very last step has done.
    fn check_last_step(&mut self, epoch: usize) -> Result<()> {
        let error = self.sample.as_ref().map(|sample| sample.error(&mut self.engine, self.job));
        self.check(error.unwrap_or(0.0), epoch).map(drop)
    }

    /// Returns `error`, unless it shows that training has diverged.
    fn check(&self, error: f64, epoch: usize) -> Result<f64> {
        let first_error = self.sample.as_ref().map_or(0.0, |sample| sample.first_error);
        if error.is_finite() && error <= DIVERGED * first_error.max(self.job.baseline).max(1.0) {
            Ok(error)
        } else {
            Err(Error::Diverged { stage: self.job.stage, epoch })
        }
    }

    fn validate(&mut self) -> Result<Option<f64>> {
        let (mut sum, mut count, key) = (0.0, 0, self.job.key.child(1));
        let mut evaluate = |task: &dyn Task, x: Table<'_>, rows: &[u32], window: u64| {
            sum += self.engine.run(&Run::evaluation(task, x, rows, key.child(window)));
            count += rows.len();
        };
        match (self.inputs.validation, self.feed.hold_out) {
            (Some(x), _) => evaluate(
                self.job.validation_task,
                x,
                Order::new(x.rows(), None, None, key)?.training(),
                0,
            ),
            (None, Some(_)) => {
                let source = (&mut self.inputs.rows, self.inputs.scaler.columns());
                self.feed.read(self.job, source, &mut |x, order, window| {
                    evaluate(self.job.task, x, order.held_out(), window)
                })?;
            }
            (None, None) => return Ok(None),
        }
        check_rows("the share held out", 1, count)?;
        Ok(Some(sum / count as f64))
    }
}
