//! Labelled rows, and the problem of learning them under some [`Settings`].

use ndarray::{Array1, Array2, Axis};

use super::settings::Settings;
use super::{FineTuner, labels};
use crate::backend::Compiled;
use crate::data::{Answers, Rows, Scaler, Survey, Table, Truth};
use crate::model::{Architecture, Member, Network, Readout};
use crate::objective::{Consistency, Objective, Shift, Target};
use crate::random::{Key, Stream};
use crate::training::{Dataset, Problem};
use crate::{Activation, History, Layer, Result, Stage, Training};

pub(super) struct Task<'a> {
    pub x: Table<'a>,
    pub answers: Answers<'a>,
    pub validation: Option<(Table<'a>, Answers<'a>)>,
    /// The rows whose weight is not 0.
    pub rows: Vec<u32>,
    pub scaler: Scaler,
    survey: Survey,
    target: Target,
    pub outputs: usize,
    /// The best scores that ignore the row: the logarithms of the classes' shares, or the targets' means.
    pub prior: Array1<f32>,
    baseline: f64,
    pub is_resumed: bool,
    pub options: &'a FineTuner<'a>,
}

impl<'a> Task<'a> {
    pub fn new<'b: 'a>(
        options: &'a FineTuner<'a>,
        x: Table<'a>,
        data: Dataset<'b>,
        target: Target,
        outputs: usize,
        is_resumed: bool,
    ) -> Self {
        let Dataset { scaler, survey, answers, validation, .. } = data;
        let rows = Vec::from_iter((0..x.rows() as u32).filter(|&row| answers.weight(row) > 0.0));
        let (prior, baseline) = match (&target, answers.truth) {
            (&Target::Label { classes }, Truth::Labels(indices)) => {
                let shares = labels::shares(indices, answers.weights, classes);
                let entropy = shares
                    .iter()
                    .filter(|&&share| share > 0.0)
                    .map(|share| -share * share.ln())
                    .sum();
                (
                    shares
                        .iter()
                        .map(|share| share.max(0.5 / rows.len() as f64).ln() as f32)
                        .collect(),
                    entropy,
                )
            }
            (Target::Values(units), Truth::Values(values)) => {
                let (mut sums, mut counts, mut squares) =
                    (Array1::<f64>::zeros(outputs), Array1::<f64>::zeros(outputs), 0.0);
                for rows in rows.chunks(1024) {
                    for ((place, j), &value) in units
                        .scaled(values, rows)
                        .indexed_iter()
                        .filter(|(_, value)| !value.is_nan())
                    {
                        let (weight, value) =
                            (f64::from(answers.weight(rows[place])), f64::from(value));
                        (sums[j], counts[j], squares) = (
                            sums[j] + weight * value,
                            counts[j] + weight,
                            squares + weight * value * value,
                        );
                    }
                }
                let means = &sums / (counts + f64::MIN_POSITIVE);
                (
                    means.mapv(|mean| mean as f32),
                    (squares - means.dot(&sums)).max(0.0) / rows.len() as f64,
                )
            }
            _ => unreachable!("the answers suit the target"),
        };
        Self {
            x,
            answers,
            validation,
            rows,
            scaler,
            survey,
            target,
            outputs,
            prior,
            baseline,
            is_resumed,
            options,
        }
    }

    pub fn training(&self) -> &Training {
        &self.options.setup.training
    }

    /// Whether the caller chose the rows to validate on.
    pub fn is_validated(&self) -> bool {
        self.validation.is_some() || self.training().hold_out.is_some()
    }

    /// The shape of the rows, if the first layer is local.
    pub fn image(&self) -> Option<[usize; 3]> {
        self.options.start.network().layers[0].geometry.map(|geometry| geometry.image)
    }

    pub fn is_classification(&self) -> bool {
        matches!(self.target, Target::Label { .. })
    }

    /// The labelled rows, without any for validation.
    pub fn data(&self) -> Dataset<'a> {
        let (scaler, survey, threads) =
            (self.scaler.clone(), self.survey.clone(), self.training().thread_limit());
        Dataset {
            rows: Rows::Table(self.x),
            scaler,
            survey,
            answers: self.answers,
            validation: None,
            threads,
        }
    }

    /// What some `rows` of these `answers` should give: their classes' indicators, or their scaled values.
    pub fn truth(&self, answers: Answers<'_>, rows: &[u32]) -> Array2<f32> {
        match (&self.target, answers.truth) {
            (Target::Values(units), Truth::Values(values)) => units.scaled(values, rows),
            (_, Truth::Labels(classes)) => {
                Array2::from_shape_fn((rows.len(), self.prior.len()), |(place, class)| {
                    f32::from(classes[rows[place] as usize] as usize == class)
                })
            }
            _ => unreachable!("the answers suit the target"),
        }
    }

    /// A network's `outputs` with a score for each class, even if it has only the second's.
    pub fn scores(&self, outputs: Array2<f32>) -> Array2<f32> {
        if outputs.ncols() == self.prior.len() {
            outputs
        } else {
            ndarray::concatenate![Axis(1), &outputs * 0.0, outputs]
        }
    }

    /// The prior as a network's outputs.
    pub fn prior_outputs(&self) -> Array1<f32> {
        if self.outputs == self.prior.len() {
            self.prior.clone()
        } else {
            ndarray::array![self.prior[1] - self.prior[0]]
        }
    }

    /// Whether a `layer` gives the outputs.
    pub fn is_ended_by(&self, layer: &Layer) -> bool {
        layer.outputs() == self.outputs
            && layer.activation == Activation::Linear
            && layer.is_plain()
    }

    /// The outputs of some fixed `layers` for some labelled `rows`.
    pub fn features(&self, layers: &[Layer], rows: &[u32]) -> Result<Array2<f32>> {
        let network = Compiled::new(Network::new(self.scaler.clone(), layers.to_vec(), Vec::new()));
        let network = network.on(self.training().chosen_device())?;
        let x = self.x.copy_rows(&Vec::from_iter(rows.iter().map(|&row| row as usize)));
        network
            .pipeline()
            .threads(self.training().thread_limit())
            .table(x.table(), Readout::Outputs)
    }

    /// What a ridge regression should add to the prior for some labelled `rows`.
    pub fn ridge_targets(&self, rows: &[u32]) -> Array2<f32> {
        let truth = self.truth(self.answers, rows);
        // Indicators differ by 1, where the scores of a sure class and the others differ by several.
        match self.is_classification() {
            true => (truth - self.prior.exp()) * 3.0 * (self.prior.len() as f32).ln().max(1.0),
            false => (truth - &self.prior).mapv_into(|cell| if cell.is_nan() { 0.0 } else { cell }),
        }
    }

    /// The most that `settings` shift the rows by, if those are images.
    pub fn shifts(&self, settings: &Settings) -> Option<usize> {
        self.image().and(self.allow(*settings).shift.into_iter().max())
    }

    /// `layers`, and unless they end in the outputs, a new layer that starts near the prior.
    pub fn with_output(&self, layers: &[Layer], key: Key) -> Vec<Layer> {
        let (mut layers, last) = (layers.to_vec(), &layers[layers.len() - 1]);
        if !self.is_ended_by(last) {
            let random = Layer::random(
                last.outputs(),
                self.outputs,
                Activation::Linear,
                key.stream(Stream::Weights),
            );
            layers.push(
                random
                    .with_inputs_scaled(&vec![0.1; last.outputs()])
                    .with_bias(self.prior_outputs()),
            );
        }
        layers
    }

    /// What is left of `settings` beside the caller's own options.
    pub fn allow(&self, mut settings: Settings) -> Settings {
        let (options, defaults) = (self.options, &mut settings.defaults);
        defaults.dropout = self.training().dropout.unwrap_or(defaults.dropout);
        defaults.gating.take_if(|_| options.frozen > 0 || self.training().optimizer.is_some());
        if let Some((pixels, [height, width, _])) = options.shifts.zip(self.image()) {
            settings.shift = [height, width].map(|side| pixels.min(side - 1));
        }
        if options.noise.is_some() {
            settings.noise = 0.0;
        }
        settings
    }

    pub fn problem(&self, layers: Vec<Layer>, settings: &Settings) -> Result<Problem<'a>> {
        let Settings { defaults, shift, pool, .. } = self.allow(*settings);
        let corruption = self
            .data()
            .corruption(&self.options.noise.map_or(settings.noises(), |own| vec![own]))?;
        let mut objective = Objective::new(&self.scaler, corruption, self.target.clone());
        objective.shift =
            self.image().filter(|_| shift != [0; 2]).map(|image| Shift { image, most: shift });
        objective.consistency = self.options.pool.zip(pool).map(|(x, strength)| Consistency {
            x,
            strength,
            shares: self.prior.exp().to_vec(),
        });
        Ok(Problem {
            stage: Stage::Whole,
            architecture: Architecture {
                frozen: self.options.frozen.min(layers.len() - 1),
                ..Architecture::new(layers)
            },
            objective,
            baseline: self.baseline,
            defaults: if self.is_resumed { defaults.gentler() } else { defaults },
        })
    }

    /// `layers` with their outputs' distance from the prior multiplied by `factor`.
    pub fn calibrated(&self, mut layers: Vec<Layer>, factor: f32) -> Vec<Layer> {
        let last = layers.pop().expect("there is an output layer");
        let (bias, factors) = (
            &last.bias() * factor + self.prior_outputs() * (1.0 - factor),
            vec![factor; last.inputs()],
        );
        layers.push(last.with_inputs_scaled(&factors).with_bias(bias));
        layers
    }

    /// The network whose outputs are the sum of the `chains`' outputs, each times its weight.
    pub fn network(&self, chains: Vec<(Vec<Layer>, f32)>, history: History) -> Network {
        let mut network = Network::new(self.scaler.clone(), Vec::new(), vec![history]);
        if chains.len() > 1 {
            network.members = chains
                .iter()
                .map(|(layers, weight)| Member { depth: layers.len(), weight: *weight })
                .collect();
        }
        network.layers = chains.into_iter().flat_map(|(layers, _)| layers).collect();
        network
    }
}
