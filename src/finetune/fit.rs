//! From a fine-tuner's options and the labelled rows to a [`Task`], and from that to a model.

use ndarray::ArrayView1;

use super::task::Task;
use super::{
    Classifier, FineTuner, Regressor, Start, Validation, ensemble, labels, resume, search,
};
use crate::backend::{Compiled, check_memory};
use crate::data::{Answers, Check, Rows, Scaler, Survey, Table, Truth, with_view};
use crate::error::{check_columns, check_option, check_shape};
use crate::model::{Geometry, Network, check_widths, weight_count, widths};
use crate::objective::Target;
use crate::training::Dataset;
use crate::{Activation, Column, Columns, Error, History, Layer, Noise, Pretrainer, Result, Stop};

impl<'a> Start<'a> {
    pub(super) fn network(self) -> &'a Network {
        match self {
            Self::Stack(stack) => &stack.network,
            Self::Classifier(classifier) => &classifier.network,
            Self::Regressor(regressor) => &regressor.network,
        }
    }
}

/// The rows whose weight is not 0, unless that is all of them.
fn counted_rows(weights: Option<&[f32]>) -> Option<Vec<usize>> {
    let weights = weights.filter(|weights| weights.contains(&0.0))?;
    Some((0..weights.len()).filter(|&row| weights[row] > 0.0).collect())
}

impl FineTuner<'_> {
    pub(super) fn train_classifier(
        &self,
        x: Table<'_>,
        given: ArrayView1<'_, usize>,
    ) -> Result<Classifier> {
        let (indices, mut weights, validation);
        let mut data = self.prepare(x)?;
        check_shape("labels", x.rows(), given.len())?;
        let (classes, names) = match self.start {
            _ if self.target_names.is_some() => {
                return Err(Error::Conflict("target names are for regressors"));
            }
            Start::Stack(_) => (labels::classes(given)?, Vec::new()),
            Start::Classifier(classifier) => (classifier.classes.clone(), classifier.names.clone()),
            Start::Regressor(_) => {
                return Err(Error::Conflict("a resumed regressor cannot classify"));
            }
        };
        let names = self.class_names.as_ref().map_or(Ok(names), |names| {
            let last = classes[classes.len() - 1];
            check_option(
                last < names.len(),
                "the highest label",
                last as f64,
                "below the number of class names",
            )?;
            Ok(classes.iter().map(|&label| names[label].clone()).collect())
        })?;

        indices = labels::indices(given, &classes, "the labels")?;
        weights = self.weights(x.rows())?;
        let by_class = self
            .class_weights
            .as_ref()
            .map(|rule| {
                rule.of_each(&classes, &labels::shares(&indices, weights.as_deref(), classes.len()))
            })
            .transpose()?;
        let weigh = |indices: &[u32], rows: Option<Vec<f32>>| match &by_class {
            Some(by_class) => Some(
                (indices.iter().enumerate())
                    .map(|(row, &class)| {
                        by_class[class as usize] as f32
                            * rows.as_ref().map_or(1.0, |rows| rows[row])
                    })
                    .collect(),
            ),
            None => rows,
        };
        weights = weigh(&indices, weights);
        data.answers = Answers { truth: Truth::Labels(&indices), weights: weights.as_deref() };
        match (self.validation, &mut data.validation) {
            (Some(Validation::Labels(given)), Some((x, answers))) => {
                check_shape("validation labels", x.rows(), given.len())?;
                let indices = labels::indices(given, &classes, "the validation labels")?;
                validation = (weigh(&indices, None), indices);
                *answers = Answers {
                    truth: Truth::Labels(&validation.1),
                    weights: validation.0.as_deref(),
                };
            }
            (Some(_), _) => {
                return Err(Error::Conflict("a classifier is validated on labels, not targets"));
            }
            _ => {}
        }
        let is_binary = classes.len() == 2 && self.start.network().outputs() == 1;
        let (target, outputs) =
            (Target::Label { classes: classes.len() }, if is_binary { 1 } else { classes.len() });
        Ok(Classifier { network: self.train(x, data, target, outputs)?, classes, names })
    }

    pub(super) fn train_regressor(&self, x: Table<'_>, targets: Table<'_>) -> Result<Regressor> {
        if self.class_names.is_some() || self.class_weights.is_some() {
            return Err(Error::Conflict("class weights and class names are for classifiers"));
        }
        if let Some(pool) = self.pool {
            return self.regress_with_pool(x, targets, pool);
        }
        let weights = self.weights(x.rows())?;
        let mut data = self.prepare(x)?;
        check_shape("rows of targets", x.rows(), targets.rows())?;
        check_columns(targets.columns())?;
        let mut output = self.target_scaler(targets, &data)?;
        if let Some(rows) = counted_rows(weights.as_deref()) {
            output = self.target_scaler(targets.copy_rows(&rows).table(), &data)?;
        }
        data.answers = Answers { truth: Truth::Values(targets), weights: weights.as_deref() };
        match (self.validation, &mut data.validation) {
            (Some(Validation::Targets(given)), Some((x, answers))) => {
                check_shape("rows of validation targets", x.rows(), given.rows())?;
                Survey::take(&mut Rows::Table(given), &output, "the validation targets", 1)?;
                answers.truth = Truth::Values(given);
            }
            (Some(_), _) => {
                return Err(Error::Conflict("a regressor is validated on targets, not labels"));
            }
            _ => {}
        }
        Ok(Regressor {
            network: self.train(x, data, Target::Values(output.clone()), targets.columns())?,
            output,
        })
    }

    /// A regressor uses a `pool` through more pre-training, unless held-out rows do better without.
    fn regress_with_pool(
        &self,
        x: Table<'_>,
        targets: Table<'_>,
        pool: Table<'_>,
    ) -> Result<Regressor> {
        let (Start::Stack(stack), 0) = (self.start, self.frozen) else {
            return Err(Error::Conflict(
                "a regressor pre-trains on unlabelled rows, so it cannot be resumed or frozen",
            ));
        };
        let allow_missing = self.prepare(x)?.scaler.allow_missing;
        let alone = Self { pool: None, ..self.clone() }.train_regressor(x, targets)?;
        let (mut best, mut is_used) = (alone, false);
        if best.history()[0].stop != Stop::Callback && !self.setup.training.skips_training() {
            let pretrainer = Pretrainer::resume(stack)
                .allow_missing(allow_missing)
                .training(self.setup.training.side_stage());
            let stack = with_view!(pool, pool => pretrainer.fit(&pool))?;
            if stack.history().iter().all(|stage| stage.stop != Stop::Callback) {
                let pooled = FineTuner { start: Start::Stack(&stack), pool: None, ..self.clone() }
                    .train_regressor(x, targets)?;
                let is_refused = (pooled.history()[0].held_out.zip(best.history()[0].held_out))
                    .is_some_and(|(with, without)| {
                        search::is_clearly_lower(without.error, with.error, with.rows)
                    });
                if !is_refused {
                    (best, is_used) = (pooled, true);
                }
            }
        }
        let mut network = Network::clone(&best.network);
        network.history[0].used_pool = Some(is_used);
        Ok(Regressor { network: Compiled::new(network), ..best })
    }

    fn weights(&self, rows: usize) -> Result<Option<Vec<f32>>> {
        self.row_weights.as_ref().map(|weights| labels::row_weights(weights, rows)).transpose()
    }

    fn target_scaler(&self, targets: Table<'_>, data: &Dataset<'_>) -> Result<Scaler> {
        let columns = match (&self.target_names, self.start) {
            (Some(names), _) => names.iter().map(Column::number).collect(),
            (None, Start::Regressor(regressor)) => regressor.targets().clone(),
            (None, _) => Columns::unnamed(targets.columns()),
        };
        columns.check()?;
        check_shape("targets", columns.len(), targets.columns())?;
        let check = Check {
            columns: &columns,
            allow_missing: data.scaler.allow_missing,
            what: "the targets",
            threads: data.threads,
            channels: None,
        };
        match self.start {
            Start::Stack(_) => self.setup.scaling.unwrap_or_default().fit_targets(targets, check),
            Start::Regressor(Regressor { output, .. }) => {
                check_shape("targets", output.len(), targets.columns())?;
                let (output, _) = output
                    .clone()
                    .with_columns(&columns)
                    .continued(&mut Rows::Table(targets), check)?;
                // New targets may have drifted past the old bounds. A column may have none.
                Ok(output
                    .rule
                    .fit_targets(targets, check)
                    .map_or(output.clone(), |new| output.widened_to(&new)))
            }
            Start::Classifier(_) => Err(Error::Conflict("a resumed classifier cannot regress")),
        }
    }

    fn prepare<'b>(&'b self, x: Table<'b>) -> Result<Dataset<'b>> {
        self.noise.map_or(Ok(()), Noise::check)?;
        let (scaler, first) = (&self.start.network().scaler, &self.start.network().layers[0]);
        if let Some(pixels) = self.shifts {
            let Some(Geometry { image: [height, width, _], .. }) = first.geometry else {
                return Err(Error::Conflict(
                    "only images can be shifted; use `Pretrainer::images`",
                ));
            };
            check_option(
                pixels < height.max(width),
                "the shift",
                pixels as f64,
                "less than the image's longer side",
            )?;
        }
        self.setup.keep_scaling(Some(scaler).filter(|_| !matches!(self.start, Start::Stack(_))))?;
        let data = self.setup.prepare(Rows::Table(x), scaler.len(), Some(scaler))?;
        if let Some(pool) = self.pool {
            Survey::take(
                &mut Rows::Table(pool),
                &data.scaler,
                "the unlabelled rows",
                data.threads,
            )?;
        }
        Ok(data)
    }

    fn train<'b>(
        &self,
        x: Table<'b>,
        data: Dataset<'b>,
        target: Target,
        outputs: usize,
    ) -> Result<Compiled> {
        // The share held out must be of the rows that count, or it may have none of them.
        if let Some(rows) = self.setup.training.hold_out.and(counted_rows(data.answers.weights)) {
            let (labels, values): (Vec<u32>, _);
            let x = x.copy_rows(&rows);
            let truth = match data.answers.truth {
                Truth::Labels(all) => {
                    labels = rows.iter().map(|&row| all[row]).collect();
                    Truth::Labels(&labels)
                }
                Truth::Values(all) => {
                    values = all.copy_rows(&rows);
                    Truth::Values(values.table())
                }
                _ => unreachable!("there are answers"),
            };
            let weights = Vec::from_iter(rows.iter().map(|&row| data.answers.weight(row as u32)));
            let mut rows = Rows::Table(x.table());
            let survey = Survey::take(&mut rows, &data.scaler, "the training data", data.threads)?;
            let answers = Answers { truth, weights: Some(&weights) };
            return self.train(
                x.table(),
                Dataset { rows, survey, answers, ..data },
                target,
                outputs,
            );
        }
        let (start, is_resumed) = (self.start.network(), !matches!(self.start, Start::Stack(_)));
        let chain = |(layers, weight): (&[Layer], f32)| {
            Ok((self.layers(layers, &data.scaler, outputs)?, weight))
        };
        let mut chains: Vec<(Vec<Layer>, f32)> =
            start.chains().into_iter().map(chain).collect::<Result<_>>()?;
        let task = Task::new(self, x, data, target, outputs, is_resumed);
        let network = match self.start {
            Start::Stack(stack) if stack.is_auto => ensemble::train(&task, &chains[0].0)?,
            _ => {
                // A resumed ensemble's members carry on one after another, until a callback stops one.
                let mut histories: Vec<History> = Vec::new();
                for (layers, _) in &mut chains {
                    if histories.last().is_none_or(|last| last.stop != Stop::Callback) {
                        let trained = if is_resumed {
                            resume::train(&task, layers)
                        } else {
                            search::train(&task, layers)
                        }?;
                        *layers = trained.layers;
                        histories.push(trained.history);
                    }
                }
                let stop = histories[histories.len() - 1].stop;
                task.network(chains, History { stop, ..histories.swap_remove(0) })
            }
        };
        Ok(Compiled::new(network))
    }

    /// The `earlier` layers, for rows scaled by `scaler`. The last is linear if it has the `outputs`.
    fn layers(&self, earlier: &[Layer], scaler: &Scaler, outputs: usize) -> Result<Vec<Layer>> {
        let mut layers = earlier.to_vec();
        layers[0] = layers[0].carried_over(&self.start.network().scaler, scaler);
        let (depth, mut widths) = (layers.len(), widths(&layers));
        widths[0] = scaler.len();
        match widths[depth] {
            _ if matches!(self.start, Start::Stack(stack) if stack.is_auto) => widths.push(outputs),
            _ if !layers[depth - 1].is_plain() => widths.push(outputs),
            last if last == outputs => layers[depth - 1].activation = Activation::Linear,
            1 => {
                return Err(Error::TooFewOutputs {
                    outputs,
                    suggested: [&widths[..depth], &[outputs]].concat(),
                });
            }
            _ => widths.push(outputs),
        }
        // A local layer's weights are far fewer than its inputs times its outputs.
        check_widths(
            &widths[layers
                .iter()
                .rposition(|layer| layer.geometry.is_some())
                .map_or(0, |last| last + 1)..],
        )?;
        check_memory(weight_count(&layers))?;
        let deepest = self
            .start
            .network()
            .chains()
            .iter()
            .map(|chain| chain.0.len())
            .fold(widths.len() - 1, usize::max);
        check_option(
            self.frozen < deepest,
            "the number of frozen layers",
            self.frozen as f64,
            "below the number of layers",
        )?;
        Ok(layers)
    }
}
