//! Fine-tuning: backpropagation through every layer of a stack, with labels.

mod chunks;
mod classifier;
mod ensemble;
mod fit;
mod folds;
mod images;
mod labels;
mod mix;
mod refit;
mod regressor;
mod resume;
mod ridge;
mod search;
mod settings;
mod side_by_side;
mod strata;
mod stream;
mod task;
mod trial;

use ndarray::{ArrayRef1, ArrayRef2};

pub use self::classifier::Classifier;
pub use self::labels::ClassWeights;
pub use self::regressor::Regressor;
use crate::data::{Given as Validation, Table};
use crate::training::Setup;
use crate::{Columns, Float, Noise, Result, Scaling, Stack, Training};

/// Trains a pre-trained [`Stack`] into a [`Classifier`] or a [`Regressor`].
///
/// If the stack's last width is the number of outputs needed (1 or 2 for two classes, `k` for `k`
/// classes, or the number of targets), that layer becomes the output: its weights are kept, and the
/// task's own output replaces its activation. Otherwise a new layer is added. A stack from
/// [`Pretrainer::auto`](crate::Pretrainer::auto) becomes an ensemble instead.
///
/// Held-out rows choose the noise, the regularisation and when to stop, and calibrate the result. The
/// model's [`History`](crate::History) has their error.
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
    shifts: Option<usize>,
    class_weights: Option<ClassWeights>,
    row_weights: Option<Vec<f64>>,
    class_names: Option<Vec<String>>,
    target_names: Option<Vec<String>>,
    pool: Option<Table<'a>>,
    validation: Option<Validation<'a>>,
    setup: Setup,
}

#[derive(Clone, Copy, Debug)]
enum Start<'a> {
    Stack(&'a Stack),
    Classifier(&'a Classifier),
    Regressor(&'a Regressor),
}

impl<'a> FineTuner<'a> {
    /// Starts from `stack`'s weights and scaling. The stack itself is not changed.
    pub fn new(stack: &'a Stack) -> Self {
        Self::starting_from(Start::Stack(stack))
    }

    /// Continues training a classifier, on new rows of any of its classes. It keeps what it knows of classes
    /// that those lack, unless they contradict it.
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
            shifts: None,
            class_weights: None,
            row_weights: None,
            class_names: None,
            target_names: None,
            pool: None,
            validation: None,
            setup: Setup::default(),
        }
    }

    /// Leaves the first `layers` layers as they are. At least the output layer must be trained.
    pub fn freeze(self, layers: usize) -> Self {
        Self { frozen: layers, ..self }
    }

    /// Corrupts the labelled rows in training. By default held-out rows choose between no noise and
    /// some. `Noise::Gaussian(0.0)` is none.
    pub fn noise(self, noise: Noise) -> Self {
        Self { noise: Some(noise), ..self }
    }

    /// For a stack of local layers: moves each training image by up to this many `pixels` along each
    /// side that is longer than 1, afresh in every batch. By default held-out rows choose between small
    /// shifts and none. 0 is none.
    pub fn shifts(self, pixels: usize) -> Self {
        Self { shifts: Some(pixels), ..self }
    }

    /// Weighs each row's error by its class. By default all rows count alike.
    pub fn class_weights(self, weights: ClassWeights) -> Self {
        Self { class_weights: Some(weights), ..self }
    }

    /// Weighs each labelled row's error, in training and when it is held out. Weights are finite and
    /// at least 0, and only their ratios matter. They multiply any class weights.
    pub fn row_weights<T: Float>(self, weights: &ArrayRef1<T>) -> Self {
        Self { row_weights: Some(weights.iter().map(|weight| weight.widen()).collect()), ..self }
    }

    /// Names a classifier's classes: the label `i` is called `names[i]`. The model keeps the names.
    pub fn class_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { class_names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Names each of a regressor's targets. The model keeps the names.
    pub fn target_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { target_names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Refuses to train unless these are the stack's columns. It inherits those without being told.
    pub fn columns(mut self, columns: &Columns) -> Self {
        self.setup.columns = Some(columns.clone());
        self
    }

    /// Learns from the unlabelled rows of `pool` too, unless held-out rows do better without them. This
    /// helps most when labels are few.
    ///
    /// For a classifier, a row that is perturbed in the worst direction should keep its prediction. The
    /// pool is also refused if it shows no gaps between the classes. A regressor pre-trains further on it.
    pub fn unlabelled<T: Float>(self, pool: &'a ArrayRef2<T>) -> Self {
        Self { pool: Some(Table::of(pool)), ..self }
    }

    /// Measures a classifier on these rows, and returns the weights that did best. One network is measured
    /// after every epoch, and an ensemble's members about 16 times in a run.
    pub fn validation<T: Float>(mut self, x: &ArrayRef2<T>, labels: &'a ArrayRef1<usize>) -> Self {
        self.setup.validation = Some(Table::of(x).to_owned());
        Self { validation: Some(Validation::Labels(labels.view())), ..self }
    }

    /// Like [`validation`](Self::validation), for a regressor.
    pub fn validation_targets<T: Float, U: Float>(
        mut self,
        x: &ArrayRef2<T>,
        targets: &'a ArrayRef2<U>,
    ) -> Self {
        self.setup.validation = Some(Table::of(x).to_owned());
        Self { validation: Some(Validation::Targets(Table::of(targets))), ..self }
    }

    /// Sets the options that all trainers share.
    pub fn training(mut self, training: Training) -> Self {
        self.setup.training = training;
        self
    }

    /// Sets how rows and regression targets are scaled. By default rows keep the stack's scaling,
    /// and targets get [`Scaling::Robust`]. A rule other than the stack's is fitted to the labelled
    /// rows, and the first layer is converted to it. A resumed model, and a stack from
    /// [`Pretrainer::auto`](crate::Pretrainer::auto), refuse another rule.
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

    /// Trains a regressor on the rows of `x` and a row of `targets` for each: `n × 1` for one
    /// target.
    ///
    /// # Errors
    /// If an option or a cell is invalid, the shapes disagree, the stack ends in one unit and there
    /// are several targets, an option for classifiers is set, a resumed or frozen model is given unlabelled rows, or training diverges.
    pub fn regress<T: Float, U: Float>(
        &self,
        x: &ArrayRef2<T>,
        targets: &ArrayRef2<U>,
    ) -> Result<Regressor> {
        self.train_regressor(Table::of(x), Table::of(targets))
    }
}
