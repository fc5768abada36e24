//! The loop over epochs: shuffling, validation, stopping and reporting.

use std::ops::ControlFlow;

use super::engine::{Engine, Run};
use super::options::Settings;
use super::order::Order;
use super::{Epoch, History, Inputs, Loss, Pool, Recipe, Stage, Stop, Task, Training};
use crate::data::{Joiner, Rows, Table};
use crate::error::{check_rows, check_shape};
use crate::kernels::noise::Key;
use crate::network::{Architecture, Layer, Plan, Refills, Workload};
use crate::{Error, Result};

/// The rows whose error is measured before the first step and after the last.
const SAMPLE_ROWS: usize = 32;
/// An error this many times both the sample's first and the baseline is taken for divergence.
const DIVERGED: f64 = 1e3;
/// A plateau is this share of the budget without the error falling by `NOTABLE` of itself.
const PLATEAU: f64 = 0.2;
const NOTABLE: f64 = 1e-3;
/// After a plateau, the rate still has to decay. It does so this many times faster.
const HASTE: f64 = 3.0;

/// One stage of training.
pub(crate) struct Job<'a> {
    pub stage: Stage,
    pub network: Architecture,
    pub loss: Loss,
    pub task: &'a dyn Task,
    /// The task for the caller's own validation rows.
    pub validation_task: &'a dyn Task,
    pub pool: Option<Pool<'a>>,
    /// For NaN inputs. A training step has a random number of them, up to their count.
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
            whole_batch: self.pool.is_some(),
            steps: kept.div_ceil(settings.batch_size),
            mixed: settings.is_mixed,
        };
        let plan = Plan::fastest(&self.network, work, settings.threads);
        let initial = std::mem::take(&mut self.network.layers);
        let engine = Engine::new(&plan, &initial, &settings, &self);
        drop(initial);

        let feed = Feed {
            total,
            hold_out: training.hold_out,
            key: training.key().child(1).child(0),
            joiner: Joiner::default(),
            order: None,
        };
        let mut course = Course { job: &self, engine, feed, inputs, kept, first_error: None };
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

/// Where a stage stands in its schedule, and how its error has fared.
struct Pace {
    epoch: usize,
    last_epoch: usize,
    progress: f64,
    best_epoch: usize,
    best_error: f64,
    /// The last notable improvement, while a plateau is being watched for.
    notable: Option<(f64, f64)>,
}

impl Pace {
    fn new(settings: &Settings) -> Self {
        let notable = settings.ends_on_plateau.then_some((0.0, f64::INFINITY));
        Self {
            epoch: 0,
            last_epoch: settings.epochs,
            progress: 0.0,
            best_epoch: 0,
            best_error: f64::INFINITY,
            notable,
        }
    }

    /// The share of the schedule that the next epoch covers.
    fn stride(&self) -> f64 {
        (1.0 - self.progress) / (self.last_epoch - self.epoch) as f64
    }

    fn observe(&mut self, error: f64) {
        (self.progress, self.epoch) = (self.progress + self.stride(), self.epoch + 1);
        if error < self.best_error {
            (self.best_epoch, self.best_error) = (self.epoch, error);
        }
        match self.notable {
            Some((_, before)) if error < before * (1.0 - NOTABLE) => {
                self.notable = Some((self.progress, error))
            }
            Some((since, _)) if self.progress - since >= PLATEAU => {
                self.last_epoch =
                    self.epoch + ((self.last_epoch - self.epoch) as f64 / HASTE).ceil() as usize;
                self.notable = None;
            }
            _ => {}
        }
    }
}

/// Reads the rows a window at a time. Rows in memory are one window.
struct Feed {
    total: usize,
    hold_out: Option<f64>,
    /// The same in every stage, so that all stages hold out the same rows of a window.
    key: Key,
    joiner: Joiner,
    /// The order of the window that was read last, and that window's first row.
    order: Option<(usize, Order)>,
}

impl Feed {
    fn read(
        &mut self,
        job: &Job<'_>,
        (rows, columns): (&mut Rows<'_>, usize),
        visit: &mut dyn FnMut(Table<'_>, &mut Order, u64),
    ) -> Result<()> {
        let mut first = 0;
        rows.read_windows(columns, &mut self.joiner, &mut |x| {
            let order = match &mut self.order {
                Some((start, order)) if *start == first && order.len() == x.rows() => order,
                slot => {
                    let key = self.key.child(first as u64);
                    &mut slot
                        .insert((
                            first,
                            Order::new(x.rows(), self.hold_out, job.task.classes(), key)?,
                        ))
                        .1
                }
            };
            visit(x, order, first as u64);
            first += x.rows();
            Ok(ControlFlow::Continue(()))
        })?;
        check_shape("rows in this reading of the chunks", self.total, first)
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
    first_error: Option<f64>,
}

impl Course<'_, '_> {
    fn train_epoch(&mut self, epoch: usize, pace: &Pace) -> Result<f64> {
        let (task, per_row) = (self.job.task, pace.stride() / self.kept as f64);
        let (mut sum, mut count, mut afterwards) = (0.0, 0, 0.0);
        let source = (&mut self.inputs.rows, self.inputs.scaler.columns());
        self.feed.read(self.job, source, &mut |x, order, window| {
            let key = self.job.key.child(epoch as u64 + 1).child(window);
            order.shuffle(key.child(0));
            let (rows, key) = (order.training(), key.child(1));
            let sample =
                Run { task, x, rows: &rows[..rows.len().min(SAMPLE_ROWS)], key, progress: None };
            self.first_error
                .get_or_insert_with(|| self.engine.run(&sample) / sample.rows.len() as f64);
            let progress = Some((pace.progress + count as f64 * per_row, per_row));
            sum += self.engine.run(&Run { rows, progress, ..sample });
            count += rows.len();
            // No later epoch would show what the very last step has done.
            if epoch == pace.last_epoch {
                afterwards = self.engine.run(&sample) / sample.rows.len() as f64;
            }
        })?;
        let error = sum / count as f64;
        let limit = DIVERGED * self.first_error.unwrap_or(0.0).max(self.job.baseline).max(1.0);
        if error.is_finite() && error <= limit && afterwards <= limit {
            Ok(error)
        } else {
            Err(Error::Diverged { stage: self.job.stage, epoch })
        }
    }

    fn validate(&mut self) -> Result<Option<f64>> {
        let (mut sum, mut count, key) = (0.0, 0, self.job.key.child(1));
        let mut evaluate = |task: &dyn Task, x: Table<'_>, rows: &[u32], window: u64| {
            sum += self.engine.run(&Run { task, x, rows, key: key.child(window), progress: None });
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
