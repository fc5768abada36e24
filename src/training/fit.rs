//! A fit under way: epochs, validation, stopping and reporting.

use super::feed::Feed;
use super::pace::Pace;
use super::{Dataset, Defaults, Order, Training};
use crate::backend::{self, Backend, Progress, Resources, Run};
use crate::data::{Answers, OwnedTable, Table};
use crate::model::{Architecture, weight_count};
use crate::objective::Objective;
use crate::random::{Key, Stream};
use crate::{Epoch, Error, History, Layer, Result, Stage, Stop};

/// An error this many times both the sample's first and the baseline is taken for divergence.
const DIVERGED: f64 = 1e3;

/// One stage of training, as a method describes it.
pub(crate) struct Problem<'a> {
    pub stage: Stage,
    pub architecture: Architecture,
    pub objective: Objective<'a>,
    /// The error of predicting the mean.
    pub baseline: f64,
    pub defaults: Defaults,
}

pub(crate) struct Trained {
    pub layers: Vec<Layer>,
    pub history: History,
}

impl Problem<'_> {
    /// What is left of it if a callback has stopped an earlier stage.
    pub fn unreached(self) -> Trained {
        Trained {
            layers: self.architecture.layers,
            history: History { stop: Stop::Callback, ..History::new(self.stage, self.baseline) },
        }
    }

    /// Trains from start to end.
    pub fn solve(self, data: &mut Dataset<'_>, training: &Training) -> Result<Trained> {
        if training.skips_training() {
            let history = History::new(self.stage, self.baseline);
            return Ok(Trained { layers: self.architecture.layers, history });
        }
        if let Some(baton) = &training.baton {
            return baton.solve(self, data, training);
        }
        let mut fit = Fit::new(self, data.survey.rows, training)?;
        while !fit.is_finished() {
            fit.advance(data)?;
        }
        fit.finish()
    }
}

/// A stage that is under way. Between epochs its weights can be read and replaced, and it carries on
/// with the same optimiser and schedule.
pub(crate) struct Fit<'a> {
    backend: Box<dyn Backend + 'a>,
    training: Training,
    key: Key,
    feed: Feed,
    /// The rows that an epoch trains on, give or take the rounding within classes.
    rows: usize,
    epochs: usize,
    /// The epoch after which it stops early.
    limit: usize,
    pace: Pace,
    history: History,
    is_finished: bool,
    sample: Option<Sample>,
    /// The weights that did best on the validation rows.
    best: Option<Vec<Layer>>,
}

impl<'a> Fit<'a> {
    /// A fit on `total` rows, of which some may be held out.
    pub fn new(problem: Problem<'a>, total: usize, training: &Training) -> Result<Self> {
        let Problem { stage, architecture, mut objective, baseline, defaults } = problem;
        let rows = total - (total as f64 * training.hold_out.unwrap_or(0.0)) as usize;
        let (epochs, descent) = defaults.descent(training, rows, &architecture.layers);
        objective.regularisers = defaults.regularisers(training);
        // Under noise an epoch's error is too rough to show a plateau.
        let ends_on_plateau =
            training.chooses_its_budget() && defaults.ends_on_plateau && !objective.corrupts(true);
        let resources = Resources {
            device: training.chosen_device(),
            threads: training.thread_limit(),
            precision: training.precision.unwrap_or_default(),
            steps: rows.div_ceil(descent.batch_size),
        };
        let feed = Feed::new(training, weight_count(&architecture.layers), epochs);
        let backend = backend::open(architecture, objective, descent, resources)?;
        let history = History { adapter: backend.adapter(), ..History::new(stage, baseline) };
        Ok(Self {
            backend,
            training: training.clone(),
            key: training.stage_key(stage),
            feed,
            rows,
            epochs,
            limit: usize::MAX,
            pace: Pace::new(epochs, ends_on_plateau),
            history,
            is_finished: epochs == 0,
            sample: None,
            best: None,
        })
    }

    /// A fit on only some `rows` of a table that has `total`.
    pub fn on_rows(
        problem: Problem<'a>,
        rows: Vec<u32>,
        total: usize,
        training: &Training,
    ) -> Result<Self> {
        let mut fit = Self::new(problem, rows.len(), training)?;
        fit.feed.restrict(rows, total);
        Ok(fit)
    }

    /// Makes it one `leg` of a relay: some `epochs` on a table of `rows`, for a `span` of the schedule.
    pub(super) fn narrow(
        &mut self,
        leg: usize,
        (rows, epochs): (usize, usize),
        span: std::ops::Range<f64>,
    ) {
        (self.rows, self.epochs, self.key) = (rows, epochs, self.key.child(leg as u64));
        self.pace = Pace::new(epochs, false);
        (self.pace.progress, self.pace.end) = (span.start, span.end);
    }

    /// Ends it once this share of the schedule is done, to the nearest epoch.
    pub fn stop_at(&mut self, progress: f64) {
        self.limit = ((self.epochs as f64 * progress).round() as usize).max(1);
    }

    /// The epochs that its schedule spans.
    pub fn epochs(&self) -> usize {
        self.epochs
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// Whether the objective has unlabelled rows, and those have shown no gaps between the classes.
    pub fn is_misled(&self) -> bool {
        self.backend.teacher().is_some_and(|teacher| teacher.found_no_gaps(self.pace.progress))
    }

    /// The share of the schedule that is done.
    pub fn progress(&self) -> f64 {
        self.pace.progress
    }

    /// The weights as they are now.
    pub fn layers(&self) -> Result<Vec<Layer>> {
        self.backend.layers()
    }

    /// The weights that would be kept if it ended now.
    pub fn kept_layers(&self) -> Result<Vec<Layer>> {
        self.best.clone().map_or_else(|| self.layers(), Ok)
    }

    /// Carries on from other weights of the same shapes.
    #[cfg_attr(not(test), expect(dead_code, reason = "no method changes weights between epochs"))]
    pub fn set_layers(&mut self, layers: &[Layer]) {
        self.backend.set_layers(layers);
    }

    /// Says that the next epoch has as many rows as before, but other ones, even if they lie in the same place.
    pub fn expect_new_rows(&mut self) {
        self.feed.expect_new_rows();
        self.sample = None;
    }

    /// Trains for one epoch, validates, reports, and decides whether that was the last. A back end may
    /// keep a copy of rows in memory, so other rows must not later take their address.
    pub fn advance(&mut self, data: &mut Dataset<'_>) -> Result<()> {
        let (stage, epoch) = (self.history.stage, self.pace.epoch + 1);
        let error = self.train(data)?;
        self.check(error, epoch)?;
        let validation_error = self.validate(data)?;
        if !validation_error.is_none_or(f64::is_finite) {
            return Err(Error::Diverged { stage, epoch });
        }
        self.history.errors.push(error);
        self.history.validation_errors.extend(validation_error);
        self.pace.observe(validation_error.unwrap_or(error));
        if validation_error.is_none() || self.pace.best_epoch == epoch {
            self.history.kept_epoch = epoch;
            self.best = validation_error.map(|_| self.layers()).transpose()?;
        }

        let is_stale =
            self.training.patience.is_some_and(|patience| epoch - self.pace.best_epoch >= patience);
        let epochs = if is_stale { epoch } else { self.pace.last_epoch.min(self.limit) };
        let flow = self.training.report(&Epoch { stage, epoch, epochs, error, validation_error });
        self.history.stop = match epoch {
            _ if flow.is_break() => Stop::Callback,
            _ if epoch == self.epochs => Stop::Completed,
            _ if is_stale || epoch == self.limit => Stop::EarlyStopping,
            _ if epoch == epochs => Stop::Plateau,
            _ => return Ok(()),
        };
        self.is_finished = true;
        // No epoch's error shows what the very last step has done.
        let error =
            self.sample.as_ref().map(|sample| sample.error(&mut *self.backend, data.answers));
        self.check(error.unwrap_or(Ok(0.0))?, epoch)
    }

    /// The weights that did best on the validation rows, or else the last.
    pub fn finish(mut self) -> Result<Trained> {
        let layers = self.best.take().map_or_else(|| self.layers(), Ok)?;
        if !layers.iter().all(Layer::is_finite) {
            return Err(Error::Diverged {
                stage: self.history.stage,
                epoch: self.history.kept_epoch,
            });
        }
        Ok(Trained { layers, history: self.history })
    }

    fn train(&mut self, data: &mut Dataset<'_>) -> Result<f64> {
        let (answers, key) =
            (data.answers, self.key.stream(Stream::Epochs).child(self.pace.epoch as u64));
        let mut progress =
            Progress { start: self.pace.progress, per_row: self.pace.stride() / self.rows as f64 };
        let is_lasting = self.feed.is_lasting(data);
        self.feed.training_error(data, &mut |x, order, window| {
            if order.training().is_empty() {
                return Ok((0.0, 0));
            }
            order.shuffle(key.child(window).stream(Stream::Shuffle));
            let run =
                Run::new(x, answers, order.training(), key.child(window).stream(Stream::Steps));
            if self.sample.is_none() {
                self.sample = Some(Sample::take(&mut *self.backend, run)?);
            }
            let errors = self.backend.train(Run { is_lasting, ..run }, progress)?;
            progress.start += run.rows.len() as f64 * progress.per_row;
            Ok((errors, run.rows.len()))
        })
    }

    /// The noise of validation is the same in every epoch.
    fn validate(&mut self, data: &mut Dataset<'_>) -> Result<Option<f64>> {
        let key = self.key.stream(Stream::Validation);
        let is_lasting = data.validation.is_some() || self.feed.is_lasting(data);
        let mut evaluate = |x: Table<'_>, answers: Answers<'_>, rows: &[u32], window: u64| {
            let run = Run { is_lasting, ..Run::new(x, answers, rows, key.child(window)) };
            Ok((self.backend.evaluate(run)?, rows.len()))
        };
        if let Some((x, answers)) = data.validation {
            let (errors, rows) =
                evaluate(x, answers, Order::new(x.rows(), |_| false).training(), 0)?;
            return Ok(Some(errors / rows as f64));
        }
        if self.training.hold_out.is_none() {
            return Ok(None);
        }
        let answers = data.answers;
        let error = self.feed.held_out_error(data, &mut |x, order, window| {
            evaluate(x, answers, order.held_out(), window)
        });
        error.map(Some)
    }

    /// Refuses an `error` that shows that training has diverged.
    fn check(&self, error: f64, epoch: usize) -> Result<()> {
        let first_error = self.sample.as_ref().map_or(0.0, |sample| sample.first_error);
        let limit = DIVERGED * first_error.max(self.history.baseline).max(1.0);
        let diverged = Error::Diverged { stage: self.history.stage, epoch };
        if error.is_finite() && error <= limit { Ok(()) } else { Err(diverged) }
    }
}

/// A copy of the first few rows that were trained on, which shows what the steps have done.
struct Sample {
    x: OwnedTable,
    numbers: Vec<u32>,
    first_error: f64,
}

impl Sample {
    fn take(backend: &mut dyn Backend, run: Run<'_>) -> Result<Self> {
        let numbers = run.rows[..run.rows.len().min(32)].to_vec();
        let x = run.x.copy_rows(&numbers.iter().map(|&row| row as usize).collect::<Vec<_>>());
        let sample = Self { x, numbers, first_error: 0.0 };
        Ok(Self { first_error: sample.error(backend, run.answers)?, ..sample })
    }

    fn error(&self, backend: &mut dyn Backend, answers: Answers<'_>) -> Result<f64> {
        let rows: Vec<u32> = (0..self.numbers.len() as u32).collect();
        let run = Run::new(self.x.table(), answers, &rows, Key::default());
        Ok(backend.evaluate(Run { numbers: &self.numbers, ..run })? / rows.len() as f64)
    }
}
