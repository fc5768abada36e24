//! Training a network to give back its input. Every kind of autoencoder is trained here.

use super::units::Units;
use crate::backend::check_memory;
use crate::data::encoding::Levels;
use crate::data::{Scaler, Summary, Survey};
use crate::model::{Architecture, check_widths};
use crate::objective::{Code, Objective, Target};
use crate::random::{Key, Stream};
use crate::training::{Dataset, Defaults, Problem, Trained, steps_for};
use crate::{Activation, Layer, Noise, Result, Stage, Training};

/// The form in which a network gives back its rows.
#[derive(Clone)]
pub(crate) struct Output {
    pub activation: Activation,
    pub scaler: Scaler,
    pub survey: Survey,
}

impl Output {
    /// In the same units as the input.
    pub fn like(data: &Dataset<'_>, activation: Activation) -> Self {
        Self { activation, scaler: data.scaler.clone(), survey: data.survey.clone() }
    }

    /// In units of its own. A logistic output reaches only 0 to 1, so every cell must lie there.
    pub fn scaled_by(
        data: &mut Dataset<'_>,
        mut scaler: Scaler,
        activation: Activation,
    ) -> Result<Self> {
        scaler.allow_missing = data.scaler.allow_missing;
        if activation == Activation::Logistic {
            let (low, spread) = (scaler.affine().centre[0], scaler.affine().spread[0]);
            data.rows.check_bounds(scaler.columns(), low, low + spread)?;
        }
        let survey = Survey::take(&mut data.rows, &scaler, "the training data", data.threads)?;
        Ok(Self { activation, scaler, survey })
    }

    /// The error of predicting the mean.
    pub fn baseline(&self) -> f64 {
        self.survey.baseline(&self.scaler)
    }

    /// The biases with which a decoder starts out predicting the mean.
    fn biases(&self) -> Vec<f32> {
        let of_number = |column: &Summary| match self.activation {
            Activation::Tanh => column.mean.clamp(-0.99, 0.99).atanh(),
            Activation::Logistic => 2.0 * (2.0 * column.mean - 1.0).clamp(-0.99, 0.99).atanh(),
            Activation::Linear | Activation::Relu => column.mean,
        } as f32;
        let of_column = |(j, column): (usize, &Summary)| match self
            .scaler
            .encoding
            .as_ref()
            .and_then(|encoding| encoding.levels.get(j)?.as_ref())
        {
            Some(Levels { shares, .. }) => shares.iter().map(|share| (share + 1e-4).ln()).collect(),
            None => vec![of_number(column)],
        };
        self.survey.columns.iter().enumerate().flat_map(of_column).collect()
    }

    /// A decoder with the `encoder`'s weights, transposed.
    pub fn tied_decoder(&self, encoder: &Layer) -> Layer {
        encoder.transposed(self.activation).with_bias(self.biases())
    }

    /// A decoder of zeros, which leaves the `encoder` alone until it has learned something itself.
    pub fn blank_decoder(&self, encoder: &Layer) -> Layer {
        Layer::zeros(encoder.outputs(), self.scaler.rebuilt(), self.activation)
            .with_bias(self.biases())
    }

    /// The initial layers of a d–h–d autoencoder, from a stage's `key`. They start out tied, whether
    /// they stay so or not.
    pub fn random_layers(&self, hidden: usize, activation: Activation, key: Key) -> Vec<Layer> {
        let encoder = random_encoder(self.scaler.width(), hidden, activation, key);
        let decoder = self.tied_decoder(&encoder);
        vec![encoder, decoder]
    }
}

/// A hidden layer's initial weights, from a stage's `key`.
pub(crate) fn random_encoder(
    inputs: usize,
    hidden: usize,
    activation: Activation,
    key: Key,
) -> Layer {
    let encoder = Layer::random(inputs, hidden, activation, key.stream(Stream::Weights));
    // Without biases these networks are odd functions, and are slow to learn an even one.
    let bound = f32::from(matches!(activation, Activation::Tanh | Activation::Logistic));
    encoder.with_bias(
        (0..hidden).map(|unit| bound * (2.0 * key.stream(Stream::Biases).uniform(unit) - 1.0)),
    )
}

/// The problem of giving back the rows of `data` in the form of `output`, from rows with `noise`.
pub(crate) fn problem(
    stage: Stage,
    architecture: Architecture,
    noise: &[Noise],
    (data, output): (&mut Dataset<'_>, &Output),
) -> Result<Problem<'static>> {
    let (corruption, target) = (data.corruption(noise)?, Target::Row(output.scaler.clone()));
    Ok(Problem {
        stage,
        architecture,
        objective: Objective::new(&data.scaler, corruption, target),
        baseline: output.baseline(),
        defaults: defaults(data.survey.rows),
    })
}

/// Solves such a `problem` with demands on its `code`. If there are any, it counts the dead units too.
pub(crate) fn solve(
    mut problem: Problem<'_>,
    code: Code,
    data: &mut Dataset<'_>,
    training: &Training,
) -> Result<Trained> {
    let encoder = &mut problem.architecture.layers[code.layer];
    (encoder.winners, problem.objective.code) = (code.winners().or(encoder.winners), code);
    // A batch that has fewer rows than compete would make the code less sparse than was asked for.
    problem.defaults.batch_size = problem.defaults.batch_size.max(code.rivals());
    let mut trained = problem.solve(data, training)?;
    if code.asks_anything() {
        trained.history.dead_units =
            Some(Units::observe(data, &trained.layers[..=code.layer])?.dead());
    }
    Ok(trained)
}

/// The defaults for a d–h–d autoencoder.
pub(crate) fn defaults(rows: usize) -> Defaults {
    Defaults {
        batch_size: (rows / 8).clamp(16, 128),
        steps: steps_for(1800, rows),
        ends_on_plateau: true,
        ..Defaults::PLAIN
    }
}

/// Refuses `widths` that make no network, or whose layers and decoders there is no memory to train.
pub(crate) fn check_size(widths: &[usize]) -> Result<()> {
    check_widths(widths)?;
    check_memory(widths.windows(2).map(|pair| 2 * pair[0] * pair[1]).max().unwrap_or(0))
}
