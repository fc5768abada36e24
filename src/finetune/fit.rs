//! From a fine-tuner's options and the labelled rows to a trained model.

use ndarray::ArrayView1;

use super::defaults::{self, Gap};
use super::labels::{self, Labels};
use super::{Classifier, FineTuner, Regressor, Start, Validation};
use crate::backend::{Compiled, check_memory};
use crate::data::{Answers, Check, Rows, Scaler, Survey, Table};
use crate::error::{check_columns, check_option, check_shape};
use crate::model::{Architecture, Network, check_widths, weight_count, widths};
use crate::objective::{Consistency, Corruption, Objective, Target};
use crate::random::Stream;
use crate::training::{Dataset, Defaults, Fit, Problem, Trained};
use crate::{Activation, Error, Layer, Noise, Result, Stage, Stop};

impl<'a> Start<'a> {
    fn network(self) -> &'a Network {
        match self {
            Self::Stack(stack) => &stack.network,
            Self::Classifier(classifier) => &classifier.network,
            Self::Regressor(regressor) => &regressor.network,
        }
    }
}

impl FineTuner<'_> {
    pub(super) fn train_classifier(
        &self,
        x: Table<'_>,
        given: ArrayView1<'_, usize>,
    ) -> Result<Classifier> {
        let (labels, validation_labels);
        let mut data = self.prepare(x)?;
        check_shape("labels", x.rows(), given.len())?;
        let classes = match self.start {
            Start::Stack(_) => labels::classes(given)?,
            Start::Classifier(classifier) => classifier.classes.clone(),
            Start::Regressor(_) => {
                return Err(Error::Conflict("a resumed regressor cannot classify"));
            }
        };
        labels = Labels::new(given, &classes, self.class_weights.as_ref())?;
        data.answers = labels.answers();
        match (self.validation, &mut data.validation) {
            (Some(Validation::Labels(given)), Some((x, answers))) => {
                check_shape("validation labels", x.rows(), given.len())?;
                validation_labels = labels.weighted_alike(given, &classes)?;
                *answers = validation_labels.answers();
            }
            (Some(_), _) => {
                return Err(Error::Conflict("a classifier is validated on labels, not targets"));
            }
            _ => {}
        }
        let gap = Gap::measure(x, &labels, &data.scaler)?;
        let defaults = match self.pool {
            Some(pool) => defaults::for_pool(x.rows(), pool.rows()),
            None => defaults::for_labels(x.rows(), gap),
        };
        let is_binary = classes.len() == 2 && self.start.network().outputs() == 1;
        let goal =
            (Target::Label { classes: classes.len() }, if is_binary { 1 } else { classes.len() });
        let mut problem =
            self.problem(&data, goal, labels.baseline(), defaults, gap.noise(self.pool.is_some()))?;
        if let Some(x) = self.pool {
            Survey::take(&mut Rows::Table(x), &data.scaler, "the unlabelled rows", data.threads)?;
            let shares = labels.shares().iter().map(|&share| share as f32).collect();
            problem.objective.consistency =
                Some(Consistency { x, strength: gap.strength(), shares });
        }

        let mut fit = Fit::new(problem, x.rows(), &self.setup.training);
        while !fit.is_finished() {
            fit.advance(&mut data)?;
            let is_misled =
                fit.teacher().is_some_and(|teacher| teacher.found_no_gaps(fit.progress()));
            if is_misled && fit.history().stop != Stop::Callback {
                return Self { pool: None, ..self.clone() }.train_classifier(x, given);
            }
        }
        Ok(Classifier { network: compile(data.scaler, fit.finish()?), classes })
    }

    pub(super) fn train_regressor(&self, x: Table<'_>, targets: Table<'_>) -> Result<Regressor> {
        if self.pool.is_some() || self.class_weights.is_some() {
            return Err(Error::Conflict("unlabelled rows and class weights are for classifiers"));
        }
        let mut data = self.prepare(x)?;
        check_shape("rows of targets", x.rows(), targets.rows())?;
        check_columns(targets.columns())?;
        let output = self.target_scaler(targets, &data)?;
        let survey = |values, what| Survey::take(&mut Rows::Table(values), &output, what, 1);
        data.answers = Answers::Values(targets);
        match (self.validation, &mut data.validation) {
            (Some(Validation::Targets(given)), Some((x, answers))) => {
                check_shape("rows of validation targets", x.rows(), given.rows())?;
                *answers =
                    survey(given, "the validation targets").map(|_| Answers::Values(given))?;
            }
            (Some(_), _) => {
                return Err(Error::Conflict("a regressor is validated on targets, not labels"));
            }
            _ => {}
        }
        let (goal, baseline) = (
            (Target::Values(output.clone()), targets.columns()),
            survey(targets, "the targets")?.baseline(),
        );
        let problem =
            self.problem(&data, goal, baseline, defaults::for_targets(x.rows()), Vec::new())?;
        let trained = problem.solve(&mut data, &self.setup.training)?;
        Ok(Regressor { network: compile(data.scaler, trained), output })
    }

    fn target_scaler(&self, targets: Table<'_>, data: &Dataset<'_>) -> Result<Scaler> {
        let allow_missing = data.scaler.allow_missing;
        let check = Check { allow_missing, what: "the targets", threads: data.threads };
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

    fn prepare<'b>(&'b self, x: Table<'b>) -> Result<Dataset<'b>> {
        self.noise.map_or(Ok(()), Noise::check)?;
        let scaler = &self.start.network().scaler;
        self.setup.keep_scaling(Some(scaler).filter(|_| !matches!(self.start, Start::Stack(_))))?;
        self.setup.prepare(Rows::Table(x), scaler.columns(), Some(scaler))
    }

    /// The earlier layers, for rows scaled by `scaler`, ending in `outputs` linear units.
    fn layers(&self, scaler: &Scaler, outputs: usize) -> Result<Vec<Layer>> {
        let (earlier, mut layers) =
            (&self.start.network().scaler, self.start.network().layers.clone());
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
                let key = self.setup.training.stage_key(Stage::Whole).stream(Stream::Weights);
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

    /// The problem of giving `target` from this many `outputs`, under `noise` unless the caller chose one.
    fn problem(
        &self,
        data: &Dataset<'_>,
        (target, outputs): (Target, usize),
        baseline: f64,
        defaults: Defaults,
        noise: Vec<Noise>,
    ) -> Result<Problem<'_>> {
        let layers = self.layers(&data.scaler, outputs)?;
        check_memory(weight_count(&layers))?;
        let corruption = Corruption::new(&self.noise.map_or(noise, |own| vec![own]), &data.survey);
        Ok(Problem {
            stage: Stage::Whole,
            architecture: Architecture { frozen: self.frozen, ..Architecture::new(layers) },
            objective: Objective::new(&data.scaler, corruption, target),
            baseline,
            defaults: if matches!(self.start, Start::Stack(_)) {
                defaults
            } else {
                defaults.gentler()
            },
        })
    }
}

fn compile(scaler: Scaler, Trained { layers, history }: Trained) -> Compiled {
    Compiled::new(Network { scaler, layers, history: vec![history] })
}
