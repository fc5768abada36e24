//! Fine-tuning: backpropagation through every layer of a stack, with labels.

mod classifier;
mod defaults;
mod labels;
mod regressor;
mod targets;

use ndarray::{ArrayRef1, ArrayRef2, ArrayView1, Ix1};

pub use self::classifier::Classifier;
use self::defaults::Gap;
pub use self::labels::ClassWeights;
use self::labels::Labels;
pub use self::regressor::Regressor;
use self::targets::{Supervised, Targets};
use crate::data::{Borrowed, Rows, Scaler, Table};
use crate::error::{check_option, check_shape};
use crate::network::{Architecture, widths};
use crate::training::{Corruption, Inputs, Job, Pool, Recipe, Setup, Trained};
use crate::{Activation, Error, Float, Layer, Noise, Result, Scaling, Stack, Stage, Training};

/// Trains a pre-trained [`Stack`] into a [`Classifier`] or a [`Regressor`].
///
/// If the stack's last width is the number of outputs needed (1 or 2 for two classes, `k` for `k`
/// classes, or the number of targets), that layer becomes the output: its weights are kept, and the
/// task's own output replaces its activation. Otherwise a new layer is added.
///
/// ```
/// use layerwise::{FineTuner, Pretrainer, ndarray::Array2};
///
/// let x = Array2::from_shape_fn((100, 4), |(row, column)| (row * (column + 1) % 17) as f32);
/// let labels = x.column(0).mapv(|cell| if cell > 8.0 { 5 } else { 1 });
/// let stack = Pretrainer::new(&[4, 8, 1]).fit(&x)?;
/// let classifier = FineTuner::new(&stack).classify(&x, &labels)?;
/// assert_eq!(classifier.classes(), [1, 5]);
/// assert_eq!(classifier.predict(&x)?, labels);
/// # Ok::<(), layerwise::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct FineTuner<'a> {
    start: Start<'a>,
    frozen: usize,
    noise: Option<Noise>,
    class_weights: Option<ClassWeights>,
    pool: Option<Table<'a>>,
    answers: Option<Answers<'a>>,
    setup: Setup,
}

#[derive(Clone, Copy, Debug)]
enum Start<'a> {
    Stack(&'a Stack),
    Classifier(&'a Classifier),
    Regressor(&'a Regressor),
}

/// What the validation rows should give.
#[derive(Clone, Copy, Debug)]
enum Answers<'a> {
    Labels(Borrowed<'a, usize, Ix1>),
    Targets(Table<'a>),
}

impl<'a> FineTuner<'a> {
    /// Starts from `stack`'s weights and scaling. The stack itself is not changed.
    pub fn new(stack: &'a Stack) -> Self {
        Self::starting_from(Start::Stack(stack))
    }

    /// Continues training a classifier, on new rows of any of its classes.
    pub fn resume_classifier(classifier: &'a Classifier) -> Self {
        Self::starting_from(Start::Classifier(classifier))
    }

    /// Continues training a regressor, on new rows.
    pub fn resume_regressor(regressor: &'a Regressor) -> Self {
        Self::starting_from(Start::Regressor(regressor))
    }

    fn starting_from(start: Start<'a>) -> Self {
        Self {
            start,
            frozen: 0,
            noise: None,
            class_weights: None,
            pool: None,
            answers: None,
            setup: Setup::default(),
        }
    }

    /// Leaves the first `layers` layers as they are. At least the output layer must be trained.
    pub fn freeze(self, layers: usize) -> Self {
        Self { frozen: layers, ..self }
    }

    /// Corrupts the labelled rows in training. `Noise::Gaussian(0.0)` turns the default noise off.
    pub fn noise(self, noise: Noise) -> Self {
        Self { noise: Some(noise), ..self }
    }

    /// Weighs each row's error by its class. By default all rows count alike.
    pub fn class_weights(self, weights: ClassWeights) -> Self {
        Self { class_weights: Some(weights), ..self }
    }

    /// Lets a classifier learn from the unlabelled rows of `pool` too: a row that is perturbed in
    /// the worst direction should keep its prediction. This helps most when labels are few. If
    /// the pool shows no gaps between the classes, training starts again without it.
    pub fn unlabelled<T: Float>(self, pool: &'a ArrayRef2<T>) -> Self {
        Self { pool: Some(Table::of(pool)), ..self }
    }

    /// Measures a classifier on these rows after every epoch, and returns the weights that did best.
    pub fn validation<T: Float>(mut self, x: &ArrayRef2<T>, labels: &'a ArrayRef1<usize>) -> Self {
        self.setup.validation = Some(Table::of(x).to_owned());
        Self { answers: Some(Answers::Labels(labels.view())), ..self }
    }

    /// Like [`validation`](Self::validation), for a regressor.
    pub fn validation_targets<T: Float, U: Float>(
        mut self,
        x: &ArrayRef2<T>,
        targets: &'a ArrayRef2<U>,
    ) -> Self {
        self.setup.validation = Some(Table::of(x).to_owned());
        Self { answers: Some(Answers::Targets(Table::of(targets))), ..self }
    }

    /// Sets the options that all trainers share.
    pub fn training(mut self, training: Training) -> Self {
        self.setup.training = training;
        self
    }

    /// Sets how rows and regression targets are scaled. By default rows keep the stack's scaling,
    /// and targets get [`Scaling::Robust`]. A rule other than the stack's is fitted to the labelled
    /// rows, and the first layer is converted to it.
    pub fn scaling(mut self, scaling: Scaling) -> Self {
        self.setup.scaling = Some(scaling);
        self
    }

    /// Lets NaN mark a missing cell or target. The default is what the stack was trained with.
    pub fn allow_missing(mut self, allow: bool) -> Self {
        self.setup.allow_missing = Some(allow);
        self
    }

    /// Trains a classifier on the rows of `x` and one label for each, which can be any numbers.
    ///
    /// # Errors
    /// If an option or a cell is invalid, the shapes disagree, there is only one class, the stack
    /// ends in one unit and there are more than two classes, or training diverges.
    pub fn classify<T: Float>(
        &self,
        x: &ArrayRef2<T>,
        labels: &ArrayRef1<usize>,
    ) -> Result<Classifier> {
        self.train_classifier(Table::of(x), labels.view())
    }

    /// Trains a regressor on the rows of `x` and a row of `targets` for each.
    ///
    /// # Errors
    /// If an option or a cell is invalid, the shapes disagree, the stack ends in one unit and there
    /// are several targets, an option for classifiers is set, or training diverges.
    pub fn regress<T: Float, U: Float>(
        &self,
        x: &ArrayRef2<T>,
        targets: &ArrayRef2<U>,
    ) -> Result<Regressor> {
        self.train_regressor(Table::of(x), Table::of(targets))
    }

    fn train_classifier(&self, x: Table<'_>, given: ArrayView1<'_, usize>) -> Result<Classifier> {
        let mut inputs = self.prepare(x)?;
        check_shape("labels", x.rows(), given.len())?;
        let classes = match self.start {
            Start::Stack(_) => labels::classes(given)?,
            Start::Classifier(classifier) => classifier.classes.clone(),
            Start::Regressor(_) => {
                return Err(Error::Conflict("a resumed regressor cannot classify"));
            }
        };
        let labels = Labels::new(given, &classes, self.class_weights.as_ref())?;
        let validation = match (self.answers, inputs.validation) {
            (Some(Answers::Labels(answers)), Some(x)) => {
                check_shape("validation labels", x.rows(), answers.len())?;
                Some(Targets::Labels(labels.weighted_alike(answers, &classes)?))
            }
            (Some(_), _) => {
                return Err(Error::Conflict("a classifier is validated on labels, not targets"));
            }
            _ => None,
        };
        let last_width = self.earlier().1.last().map(Layer::outputs);
        let outputs = if classes.len() == 2 && last_width == Some(1) { 1 } else { classes.len() };
        let scaler = inputs.scaler.clone();
        let gap = Gap::measure(x, &labels, &scaler)?;
        let pool = self
            .pool
            .map(|pool| Pool::new(pool, &scaler, &labels.shares(), gap.strength(), inputs.threads))
            .transpose()?;
        let recipe = match &pool {
            Some(pool) => defaults::for_pool(x.rows(), pool.rows()),
            None => defaults::for_labels(x.rows(), gap),
        };
        let lesson = Lesson {
            outputs,
            targets: Targets::Labels(labels),
            validation,
            pool,
            recipe,
            noise: gap.noise(self.pool.is_some()),
        };
        let trained = self.train(&mut inputs, lesson)?;
        if trained.pool_misleads {
            return Self { pool: None, ..self.clone() }.train_classifier(x, given);
        }
        Ok(Classifier {
            scaler: inputs.scaler,
            layers: trained.layers,
            classes,
            history: vec![trained.history],
        })
    }

    fn train_regressor(&self, x: Table<'_>, targets: Table<'_>) -> Result<Regressor> {
        if self.pool.is_some() || self.class_weights.is_some() {
            return Err(Error::Conflict("unlabelled rows and class weights are for classifiers"));
        }
        let mut inputs = self.prepare(x)?;
        check_shape("rows of targets", x.rows(), targets.rows())?;
        if targets.columns() == 0 {
            return Err(Error::NoColumns);
        }
        let (mut rows, allow_missing) = (Rows::Table(targets), inputs.scaler.allow_missing);
        let mut output = match self.start {
            Start::Stack(_) => {
                self.setup
                    .scaling
                    .unwrap_or_default()
                    .fit(
                        &mut rows,
                        targets.columns(),
                        allow_missing,
                        "the targets",
                        inputs.threads,
                    )?
                    .0
            }
            Start::Regressor(regressor) => regressor.output.clone(),
            Start::Classifier(_) => {
                return Err(Error::Conflict("a resumed classifier cannot regress"));
            }
        };
        output.allow_missing = allow_missing;
        let validation = match (self.answers, inputs.validation) {
            (Some(Answers::Targets(answers)), Some(x)) => {
                check_shape("rows of validation targets", x.rows(), answers.rows())?;
                Some(Targets::values(answers, &output, "the validation targets")?)
            }
            (Some(_), _) => {
                return Err(Error::Conflict("a regressor is validated on targets, not labels"));
            }
            _ => None,
        };
        let lesson = Lesson {
            outputs: targets.columns(),
            targets: Targets::values(targets, &output, "the targets")?,
            validation,
            pool: None,
            recipe: defaults::for_targets(x.rows()),
            noise: Vec::new(),
        };
        let trained = self.train(&mut inputs, lesson)?;
        Ok(Regressor {
            input: inputs.scaler,
            layers: trained.layers,
            output,
            history: vec![trained.history],
        })
    }

    fn earlier(&self) -> (&'a Scaler, &'a [Layer]) {
        match self.start {
            Start::Stack(stack) => (&stack.scaler, &stack.layers),
            Start::Classifier(classifier) => (&classifier.scaler, &classifier.layers),
            Start::Regressor(regressor) => (&regressor.input, &regressor.layers),
        }
    }

    fn prepare<'b>(&'b self, x: Table<'b>) -> Result<Inputs<'b>> {
        self.noise.map_or(Ok(()), Noise::check)?;
        let scaler = self.earlier().0;
        self.setup.prepare(Rows::Table(x), scaler.columns(), Some(scaler))
    }

    /// The earlier layers, for rows scaled by `scaler`, ending in `outputs` linear units.
    fn network(&self, scaler: &Scaler, outputs: usize) -> Result<Vec<Layer>> {
        let (earlier, mut layers) = (self.earlier().0, self.earlier().1.to_vec());
        if scaler.rule != earlier.rule {
            layers[0] = layers[0].rescaled(earlier, scaler);
        }
        let (depth, mut widths) = (layers.len(), widths(&layers));
        match widths[depth] {
            last if last == outputs => layers[depth - 1].activation = Activation::Linear,
            1 => {
                widths[depth] = outputs;
                return Err(Error::TooFewOutputs { outputs, suggested: widths });
            }
            last => {
                crate::network::check_widths(&[&widths[..], &[outputs]].concat())?;
                let key = self.setup.training.key().child(0).child(0);
                layers.push(Layer::random(last, outputs, Activation::Linear, key));
            }
        }
        let is_valid = self.frozen < layers.len();
        check_option(
            is_valid,
            "the number of frozen layers",
            self.frozen as f64,
            "below the number of layers",
        )?;
        Ok(layers)
    }

    fn train(&self, inputs: &mut Inputs<'_>, lesson: Lesson<'_>) -> Result<Trained> {
        let Lesson { outputs, targets, validation, pool, recipe, noise } = lesson;
        let (scaler, is_classifier) =
            (inputs.scaler.clone(), matches!(targets, Targets::Labels(_)));
        let layers = self.network(&scaler, outputs)?;

        let corruption =
            Corruption::new(&self.noise.map_or(noise, |own| vec![own]), &inputs.survey);
        let task = Supervised { scaler: &scaler, corruption: &corruption, targets };
        let validation_task = validation.map(|targets| Supervised { targets, ..task });
        let job = Job {
            stage: Stage::Whole,
            network: Architecture {
                layers,
                tied: false,
                frozen: self.frozen,
                whole_output: is_classifier,
            },
            loss: task.targets.loss(),
            task: &task,
            validation_task: validation_task.as_ref().unwrap_or(&task),
            pool,
            refills: None,
            baseline: task.targets.baseline(),
            recipe: if matches!(self.start, Start::Stack(_)) { recipe } else { recipe.gentler() },
            key: self.setup.training.key().child(0).child(1),
        };
        job.train(inputs, &self.setup.training)
    }
}

/// What differs between training a classifier and a regressor.
struct Lesson<'a> {
    outputs: usize,
    targets: Targets<'a>,
    validation: Option<Targets<'a>>,
    pool: Option<Pool<'a>>,
    recipe: Recipe,
    /// The noise unless the caller chose one.
    noise: Vec<Noise>,
}
