//! The options that every trainer shares.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::Order;
use crate::data::Answers;
use crate::error::{check_option, check_probability};
use crate::random::{Key, Stream};
use crate::{Device, Epoch, Optimizer, Precision, Result, Schedule, Stage};

type Observer = dyn Fn(&Epoch) -> ControlFlow<()> + Send + Sync;

#[derive(Clone)]
struct Callback(Arc<Observer>);

impl fmt::Debug for Callback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Callback")
    }
}

/// How a network is trained. An option left unset takes the default of the method that uses it.
///
/// ```
/// use layerwise::{Optimizer, Training};
///
/// let training = Training::new().epochs(20).batch_size(128).optimizer(Optimizer::adam(1e-3));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Training {
    pub(crate) epochs: Option<usize>,
    pub(super) batch_size: Option<usize>,
    pub(crate) optimizer: Option<Optimizer>,
    pub(super) learning_rate: Option<f64>,
    pub(super) schedule: Option<Schedule>,
    pub(super) weight_decay: Option<f64>,
    pub(super) weight_elimination: Option<f64>,
    pub(crate) dropout: Option<f64>,
    pub(crate) hold_out: Option<f64>,
    pub(crate) patience: Option<usize>,
    pub(super) window: Option<usize>,
    seed: Option<u64>,
    device: Option<Device>,
    threads: Option<usize>,
    pub(super) precision: Option<Precision>,
    callbacks: Vec<Callback>,
    /// Set during a leg of a relay.
    pub(super) baton: Option<super::relay::Baton>,
}

impl Training {
    /// Leaves every option to the method.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs exactly this many epochs in each stage, unless [`patience`](Self::patience) or a
    /// callback stops it. By default the budget follows the number of rows, and a single
    /// autoencoder's is cut short on a plateau.
    pub fn epochs(self, epochs: usize) -> Self {
        Self { epochs: Some(epochs), ..self }
    }

    /// The rows in a step: at least 1. An epoch's last batch may be smaller, and its rows count as
    /// much as any others.
    pub fn batch_size(self, rows: usize) -> Self {
        Self { batch_size: Some(rows), ..self }
    }

    /// The optimiser. The default is Adam at a rate chosen for each layer, on a
    /// [`Linear`](Schedule::Linear) schedule, in some methods with decoupled weight decay. Yours
    /// replaces all three. To change only the rate, use [`learning_rate`](Self::learning_rate).
    pub fn optimizer(self, optimizer: Optimizer) -> Self {
        Self { optimizer: Some(optimizer), ..self }
    }

    /// Changes the rate, and nothing else. For the default optimiser it is the peak rate of a layer of
    /// 256 inputs, which is 0.005 in most methods. It replaces the rate of an
    /// [`optimizer`](Self::optimizer) of your own.
    pub fn learning_rate(self, rate: f64) -> Self {
        Self { learning_rate: Some(rate), ..self }
    }

    /// How the rate changes over a stage.
    pub fn schedule(self, schedule: Schedule) -> Self {
        Self { schedule: Some(schedule), ..self }
    }

    /// Adds `λ Σ w²` to the error. Biases are not penalised.
    pub fn weight_decay(self, lambda: f64) -> Self {
        Self { weight_decay: Some(lambda), ..self }
    }

    /// Adds `λ Σ w² / (1 + w²)` to the error, which removes small weights and spares large ones.
    pub fn weight_elimination(self, lambda: f64) -> Self {
        Self { weight_elimination: Some(lambda), ..self }
    }

    /// Silences each hidden unit with this probability, afresh for each training row. The default
    /// is 0, except in fine-tuning.
    pub fn dropout(self, probability: f64) -> Self {
        Self { dropout: Some(probability), ..self }
    }

    /// Keeps this share of the rows (of each class, for a classifier) for validation, and returns
    /// the weights of the epoch that did best on them. To give your own rows instead, use the
    /// trainer's `validation`.
    pub fn hold_out(self, share: f64) -> Self {
        Self { hold_out: Some(share), ..self }
    }

    /// Stops a stage once this many epochs in a row have not lowered the validation error, or the
    /// training error if there are no validation rows. The schedule still spans all
    /// [`epochs`](Self::epochs), so with very many of those choose [`Schedule::Constant`].
    pub fn patience(self, epochs: usize) -> Self {
        Self { patience: Some(epochs), ..self }
    }

    /// The rows that a fit from chunks holds at a time. With more, it learns from more of a large source in
    /// the same number of readings. The default is 4 to 32 million cells, by the size of the network.
    pub fn window(self, rows: usize) -> Self {
        Self { window: Some(rows), ..self }
    }

    /// The seed of the initial weights, the order of rows and all noise. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// The most threads to use, the calling one included. The default and the limit is the size of
    /// the current rayon pool. Small networks use fewer. The result does not depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Where networks are trained. The default is [`Device::Cpu`]. Both draw the same noise and order
    /// of rows, so their weights differ only by rounding and what grows from it.
    pub fn device(self, device: Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// The arithmetic of training.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// Adds a function that is called after each epoch, on the thread that called `fit`.
    ///
    /// `Break` ends the whole fit, which returns a usable model. Layers that were not reached keep
    /// their initial weights, and their [`History`](crate::History) is empty.
    pub fn callback(
        mut self,
        callback: impl Fn(&Epoch) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.callbacks.push(Callback(Arc::new(callback)));
        self
    }

    /// These options, with the unset ones taken from `other`.
    pub(crate) fn or(&self, other: &Self) -> Self {
        Self {
            epochs: self.epochs.or(other.epochs),
            batch_size: self.batch_size.or(other.batch_size),
            optimizer: self.optimizer.or(other.optimizer),
            // A stage's own optimiser comes with its rate.
            learning_rate: self
                .learning_rate
                .or(other.learning_rate.filter(|_| self.optimizer.is_none())),
            schedule: self.schedule.or(other.schedule),
            weight_decay: self.weight_decay.or(other.weight_decay),
            weight_elimination: self.weight_elimination.or(other.weight_elimination),
            dropout: self.dropout.or(other.dropout),
            hold_out: self.hold_out.or(other.hold_out),
            patience: self.patience.or(other.patience),
            window: self.window.or(other.window),
            seed: self.seed.or(other.seed),
            device: self.device.or(other.device),
            threads: self.threads.or(other.threads),
            precision: self.precision.or(other.precision),
            callbacks: [&other.callbacks[..], &self.callbacks[..]].concat(),
            baton: self.baton.clone().or(other.baton.clone()),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let counts = [
            ("the batch size", self.batch_size),
            ("the thread count", self.threads),
            ("the patience", self.patience),
            ("the window", self.window),
        ];
        for (name, count) in counts {
            check_option(count != Some(0), name, 0.0, "at least 1")?;
        }
        let penalties = [
            ("the weight decay", self.weight_decay),
            ("the weight elimination", self.weight_elimination),
        ];
        for (name, lambda) in penalties.map(|(name, lambda)| (name, lambda.unwrap_or(0.0))) {
            check_option(
                lambda >= 0.0 && lambda.is_finite(),
                name,
                lambda,
                "finite and at least 0",
            )?;
        }
        if let Some(share) = self.hold_out {
            check_option(
                share > 0.0 && share < 1.0,
                "the share held out",
                share,
                "between 0 and 1",
            )?;
        }
        check_probability("the dropout", self.dropout.unwrap_or(0.0))?;
        self.learning_rate
            .map(Optimizer::sgd)
            .into_iter()
            .chain(self.optimizer)
            .try_for_each(Optimizer::check)
    }

    pub(crate) fn key(&self) -> Key {
        Key(self.seed.unwrap_or(0))
    }

    /// The key below which a stage draws its initial weights, its order of rows and its noise.
    pub(crate) fn stage_key(&self, stage: Stage) -> Key {
        let number = if let Stage::Layer(layer) = stage { layer } else { 0 };
        self.key().stream(Stream::Stages).child(number as u64)
    }

    /// Options for a trial run that compares defaults: the same seed, device and threads, and nothing else.
    pub(crate) fn trial(&self) -> Self {
        Self { seed: self.seed, device: self.device, threads: self.threads, ..Self::new() }
    }

    /// The seed, device, threads and callbacks, for a stage that the other options are not meant for.
    pub(crate) fn side_stage(&self) -> Self {
        Self { callbacks: self.callbacks.clone(), precision: self.precision, ..self.trial() }
    }

    /// Options for one of several fits that run side by side: its own seed and share of the `threads`,
    /// and no validation or callbacks of its own.
    pub(crate) fn member(&self, index: usize, threads: usize) -> Self {
        let seed = Some(self.key().stream(Stream::Members).child(index as u64).0);
        Self {
            seed,
            threads: Some(threads),
            hold_out: None,
            patience: None,
            callbacks: Vec::new(),
            ..self.clone()
        }
    }

    /// The order of a table's `rows` if some are to be held out.
    pub(crate) fn held_out(&self, rows: usize, answers: Answers<'_>) -> Option<Order> {
        self.hold_out.map(|_| self.split(0..rows, rows, answers))
    }

    pub(crate) fn has_callbacks(&self) -> bool {
        !self.callbacks.is_empty()
    }

    pub(crate) fn chooses_its_budget(&self) -> bool {
        self.epochs.is_none()
    }

    pub(crate) fn skips_training(&self) -> bool {
        self.epochs == Some(0)
    }

    pub(crate) fn chosen_device(&self) -> Device {
        self.device.unwrap_or_default()
    }

    pub(crate) fn is_mixed(&self) -> bool {
        self.precision == Some(Precision::Mixed)
    }

    pub(crate) fn thread_limit(&self) -> usize {
        crate::kernels::threads::available(self.threads.unwrap_or(usize::MAX))
    }

    pub(crate) fn report(&self, epoch: &Epoch) -> ControlFlow<()> {
        let breaks =
            self.callbacks.iter().filter(|callback| (callback.0)(epoch).is_break()).count();
        if breaks > 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
