//! The options that every trainer shares, and how unset ones are filled in.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::noise::check_probability;
use super::{Epoch, Optimizer, Schedule};
use crate::Result;
use crate::error::check_option;
use crate::kernels::noise::Key;
use crate::kernels::update::{Penalties, Update};

/// The arithmetic of training. Fitted models always compute in `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// `f32` throughout.
    #[default]
    Single,
    /// `bf16` products with `f32` sums and weights, which is faster on wide layers. It applies where
    /// the processor has AVX-512 BF16 and a layer's widths and the batch are all at least 24.
    /// Elsewhere it is the same as `Single`.
    Mixed,
}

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
    epochs: Option<usize>,
    batch_size: Option<usize>,
    optimizer: Option<Optimizer>,
    schedule: Option<Schedule>,
    weight_decay: Option<f64>,
    weight_elimination: Option<f64>,
    dropout: Option<f64>,
    pub(super) hold_out: Option<f64>,
    pub(super) patience: Option<usize>,
    seed: Option<u64>,
    threads: Option<usize>,
    precision: Option<Precision>,
    callbacks: Vec<Callback>,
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
    /// [`Linear`](Schedule::Linear) schedule, in some methods with decoupled weight decay.
    pub fn optimizer(self, optimizer: Optimizer) -> Self {
        Self { optimizer: Some(optimizer), ..self }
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
    /// is 0, except for classifiers and a small table's imputer.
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

    /// The seed of the initial weights, the order of rows and all noise. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// The most threads to use, the calling one included. The default and the limit is the size of
    /// the current rayon pool. Small networks use fewer. The result does not depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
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
            schedule: self.schedule.or(other.schedule),
            weight_decay: self.weight_decay.or(other.weight_decay),
            weight_elimination: self.weight_elimination.or(other.weight_elimination),
            dropout: self.dropout.or(other.dropout),
            hold_out: self.hold_out.or(other.hold_out),
            patience: self.patience.or(other.patience),
            seed: self.seed.or(other.seed),
            threads: self.threads.or(other.threads),
            precision: self.precision.or(other.precision),
            callbacks: [&other.callbacks[..], &self.callbacks[..]].concat(),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let counts = [
            ("the batch size", self.batch_size),
            ("the thread count", self.threads),
            ("the patience", self.patience),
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
        self.optimizer.map_or(Ok(()), Optimizer::check)
    }

    pub(crate) fn key(&self) -> Key {
        Key(self.seed.unwrap_or(0))
    }

    /// Options for a trial run that compares defaults: the same seed and threads, and nothing else.
    pub(crate) fn trial(&self) -> Self {
        Self { seed: self.seed, threads: self.threads, ..Self::new() }
    }

    pub(crate) fn chooses_its_budget(&self) -> bool {
        self.epochs.is_none()
    }

    pub(crate) fn is_mixed(&self) -> bool {
        self.precision == Some(Precision::Mixed)
    }

    pub(crate) fn thread_limit(&self) -> usize {
        match self.threads {
            Some(1) => 1,
            threads => rayon::current_num_threads().min(threads.unwrap_or(usize::MAX)),
        }
    }

    pub(super) fn report(&self, epoch: &Epoch) -> ControlFlow<()> {
        let breaks =
            self.callbacks.iter().filter(|callback| (callback.0)(epoch).is_break()).count();
        if breaks > 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Fills in the unset options from `recipe`, for `rows` rows and layers with these `inputs`.
    pub(super) fn settle(&self, recipe: &Recipe, rows: usize, inputs: &[usize]) -> Settings {
        let even_batch = rows.div_ceil(rows.div_ceil(recipe.batch_size));
        let batch_size = self.batch_size.map_or(even_batch, |size| size.min(rows));
        // Smaller batches get more, and gentler, steps.
        let ratio = (batch_size as f64 / even_batch as f64).sqrt();
        let budget =
            (recipe.steps as f64 / ratio / rows.div_ceil(batch_size) as f64).ceil() as usize;
        let rate_of = |&inputs: &usize| match self.optimizer {
            Some(_) => 1.0,
            None => (256.0 / inputs.max(4) as f64).sqrt(),
        };
        let penalties = Penalties {
            decay: self.weight_decay.unwrap_or(0.0) as f32,
            elimination: self.weight_elimination.unwrap_or(0.0) as f32,
            shrinkage: if self.optimizer.is_none() { recipe.shrinkage as f32 } else { 0.0 },
        };
        Settings {
            epochs: self.epochs.unwrap_or(budget),
            ends_on_plateau: self.chooses_its_budget() && recipe.ends_on_plateau,
            batch_size,
            optimizer: self
                .optimizer
                .unwrap_or(Optimizer::quick_adam(recipe.rate * ratio.min(1.0))),
            layer_rates: inputs.iter().map(rate_of).collect(),
            schedule: self
                .schedule
                .or(self.optimizer.map(|_| Schedule::Constant))
                .unwrap_or(Schedule::Linear),
            penalties: (penalties != Penalties::default()).then_some(penalties),
            dropout: self.dropout.unwrap_or(recipe.dropout) as f32,
            is_mixed: self.is_mixed(),
            threads: self.thread_limit(),
        }
    }
}

/// A method's defaults for one stage.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Recipe {
    pub batch_size: usize,
    /// The budget, which is rounded up to whole epochs.
    pub steps: usize,
    /// Adam's highest rate for a layer of 256 inputs. It falls with the root of a layer's inputs.
    pub rate: f64,
    /// Decay apart from the gradient, as in AdamW. Like the rate, it belongs to the default optimiser.
    pub shrinkage: f64,
    pub dropout: f64,
    /// Whether a level error means that there is little left to learn.
    pub ends_on_plateau: bool,
}

/// A budget of `steps` for up to 8,000 rows, which grows with the root of any more.
pub(crate) fn steps_for(steps: usize, rows: usize) -> usize {
    (steps as f64 * (rows as f64 / 8000.0).max(1.0).sqrt()) as usize
}

impl Recipe {
    /// What a recipe has unless it says otherwise.
    pub const PLAIN: Self = Self {
        batch_size: 64,
        steps: 1000,
        rate: 5e-3,
        shrinkage: 0.0,
        dropout: 0.0,
        ends_on_plateau: false,
    };

    /// For weights that are already trained, which a full rate would throw off.
    pub fn gentler(self) -> Self {
        Self { rate: self.rate / 4.0, ..self }
    }
}

/// The options of one stage, with nothing left unset.
pub(super) struct Settings {
    pub epochs: usize,
    pub ends_on_plateau: bool,
    pub batch_size: usize,
    pub optimizer: Optimizer,
    /// What each layer's rate is multiplied by.
    pub layer_rates: Vec<f64>,
    pub schedule: Schedule,
    pub penalties: Option<Penalties>,
    pub dropout: f32,
    pub is_mixed: bool,
    pub threads: usize,
}

impl Settings {
    /// A layer's step, when the schedule is at `rate`.
    #[inline]
    pub fn update(&self, layer: usize, rate: f64) -> Update {
        let rate = (rate * self.layer_rates[layer]) as f32;
        Update { rule: self.optimizer.rule(), rate, penalties: self.penalties }
    }
}
