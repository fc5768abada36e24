//! From a fine-tuner's options and the labelled rows to a trained model.

use ndarray::ArrayView1;

use super::defaults::{self, Gap};
use super::labels::{self, Labels};
use super::targets::{Supervised, Targets};
use super::{Answers, Classifier, FineTuner, Regressor, Start};
use crate::data::{Check, Rows, Scaler, Table};
use crate::error::{check_columns, check_option, check_shape};
use crate::network::{Architecture, check_widths, widths};
use crate::training::{Corruption, Inputs, Job, Pool, Recipe, Trained};
use crate::{Activation, Error, Layer, Noise, Result, Stage};

impl<'a> Start<'a> {
    fn scaler(self) -> &'a Scaler {
        match self {
            Self::Stack(stack) => &stack.input,
            Self::Classifier(classifier) => &classifier.input,
            Self::Regressor(regressor) => &regressor.input,
        }
    }

    fn layers(self) -> &'a [Layer] {
        match self {
            Self::Stack(stack) => &stack.layers,
            Self::Classifier(classifier) => &classifier.layers,
            Self::Regressor(regressor) => &regressor.layers,
        }
    }
}

impl FineTuner<'_> {
    pub(super) fn train_classifier(
        &self,
        x: Table<'_>,
        given: ArrayView1<'_, usize>,
    ) -> Result<Classifier> {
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
        let last_width = self.start.layers().last().map(Layer::outputs);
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
        let goal = Goal {
            outputs,
            targets: Targets::Labels(labels),
            validation,
            pool,
            recipe,
            noise: gap.noise(self.pool.is_some()),
        };
        let trained = self.train(&mut inputs, goal)?;
        if trained.pool_misleads {
            return Self { pool: None, ..self.clone() }.train_classifier(x, given);
        }
        Ok(Classifier {
            input: inputs.scaler,
            layers: trained.layers,
            classes,
            history: vec![trained.history],
        })
    }

    pub(super) fn train_regressor(&self, x: Table<'_>, targets: Table<'_>) -> Result<Regressor> {
        if self.pool.is_some() || self.class_weights.is_some() {
            return Err(Error::Conflict("unlabelled rows and class weights are for classifiers"));
        }
        let mut inputs = self.prepare(x)?;
        check_shape("rows of targets", x.rows(), targets.rows())?;
        check_columns(targets.columns())?;
        let output = self.target_scaler(targets, &inputs)?;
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
        let goal = Goal {
            outputs: targets.columns(),
            targets: Targets::values(targets, &output, "the targets")?,
            validation,
            pool: None,
            recipe: defaults::for_targets(x.rows()),
            noise: Vec::new(),
        };
        let trained = self.train(&mut inputs, goal)?;
        Ok(Regressor {
            input: inputs.scaler,
            layers: trained.layers,
            output,
            history: vec![trained.history],
        })
    }

    fn target_scaler(&self, targets: Table<'_>, inputs: &Inputs<'_>) -> Result<Scaler> {
        let allow_missing = inputs.scaler.allow_missing;
        let check = Check { allow_missing, what: "the targets", threads: inputs.threads };
        match self.start {
            Start::Stack(_) => self.setup.scaling.unwrap_or_default().fit_targets(targets, check),
            Start::Regressor(Regressor { output, .. }) => {
                // New targets may have drifted past the old bounds. A column may have none.
                check_shape("columns", output.columns(), targets.columns())?;
                let mut output = match output.rule.fit_targets(targets, check) {
                    Err(Error::EmptyColumn { .. }) => output.clone(),
                    new => output.widened_to(&new?),
                };
                output.allow_missing = allow_missing;
                Ok(output)
            }
            Start::Classifier(_) => Err(Error::Conflict("a resumed classifier cannot regress")),
        }
    }

    fn prepare<'b>(&'b self, x: Table<'b>) -> Result<Inputs<'b>> {
        self.noise.map_or(Ok(()), Noise::check)?;
        let scaler = self.start.scaler();
        self.setup.keep_scaling(Some(scaler).filter(|_| !matches!(self.start, Start::Stack(_))))?;
        self.setup.prepare(Rows::Table(x), scaler.columns(), Some(scaler))
    }

    /// The earlier layers, for rows scaled by `scaler`, ending in `outputs` linear units.
    fn network(&self, scaler: &Scaler, outputs: usize) -> Result<Vec<Layer>> {
        let (earlier, mut layers) = (self.start.scaler(), self.start.layers().to_vec());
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
                check_widths(&[&widths[..], &[outputs]].concat())?;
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

    fn train(&self, inputs: &mut Inputs<'_>, goal: Goal<'_>) -> Result<Trained> {
        let Goal { outputs, targets, validation, pool, recipe, noise } = goal;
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
struct Goal<'a> {
    outputs: usize,
    targets: Targets<'a>,
    validation: Option<Targets<'a>>,
    pool: Option<Pool<'a>>,
    recipe: Recipe,
    /// The noise unless the caller chose one.
    noise: Vec<Noise>,
}
