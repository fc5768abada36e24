//! Training a network to give back its input. Every kind of autoencoder is trained here.

use crate::data::{Scaler, Survey};
use crate::kernels::noise::Key;
use crate::kernels::sums;
use crate::network::Architecture;
use crate::training::{
    Batch, Corruption, Inputs, Job, Loaded, Loss, Recipe, Slice, Task, Trained, steps_for,
};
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
    pub fn like(inputs: &Inputs<'_>, activation: Activation) -> Self {
        Self { activation, scaler: inputs.scaler.clone(), survey: inputs.survey.clone() }
    }

    /// In units of its own. A logistic output reaches only 0 to 1, so every cell must lie there.
    pub fn scaled_by(
        inputs: &mut Inputs<'_>,
        mut scaler: Scaler,
        activation: Activation,
    ) -> Result<Self> {
        scaler.allow_missing = inputs.scaler.allow_missing;
        if activation == Activation::Logistic {
            let (low, spread) = (scaler.affine().centre[0], scaler.affine().spread[0]);
            inputs.rows.check_bounds(scaler.columns(), low, low + spread)?;
        }
        let survey = Survey::take(&mut inputs.rows, &scaler, "the training data", inputs.threads)?;
        Ok(Self { activation, scaler, survey })
    }

    /// The biases with which a decoder starts out predicting the mean.
    fn biases(&self) -> impl Iterator<Item = f32> {
        self.survey.columns.iter().map(|column| match self.activation {
            Activation::Tanh => column.mean.clamp(-0.99, 0.99).atanh(),
            Activation::Logistic => 2.0 * (2.0 * column.mean - 1.0).clamp(-0.99, 0.99).atanh(),
            Activation::Linear | Activation::Relu => column.mean,
        } as f32)
    }

    /// A decoder with the `encoder`'s weights, transposed.
    pub fn tied_decoder(&self, encoder: &Layer) -> Layer {
        encoder.transposed(self.activation).with_bias(self.biases())
    }

    /// A decoder of zeros, which leaves the `encoder` alone until it has learned something itself.
    pub fn blank_decoder(&self, encoder: &Layer) -> Layer {
        Layer::zeros(encoder.outputs(), encoder.inputs(), self.activation).with_bias(self.biases())
    }

    /// The initial layers of a d–h–d autoencoder. They start out tied, whether they stay so or not.
    pub fn random_layers(&self, hidden: usize, activation: Activation, key: Key) -> Vec<Layer> {
        let mut encoder = Layer::random(self.scaler.columns(), hidden, activation, key);
        if matches!(activation, Activation::Tanh | Activation::Logistic) {
            // Without biases the network is an odd function, and is slow to learn an even one.
            encoder = encoder
                .with_bias((0..hidden as u64).map(|unit| 2.0 * key.child(unit).fraction() - 1.0));
        }
        let decoder = self.tied_decoder(&encoder);
        vec![encoder, decoder]
    }
}

/// One stage of training on reconstruction.
pub(crate) struct Reconstruction<'a> {
    pub stage: Stage,
    pub layers: Vec<Layer>,
    pub tied: bool,
    /// Applied one after another.
    pub noise: &'a [Noise],
    pub output: &'a Output,
    pub recipe: Recipe,
    pub key: Key,
}

impl Reconstruction<'_> {
    pub fn train(self, inputs: &mut Inputs<'_>, training: &Training) -> Result<Trained> {
        let (input, target) = (inputs.scaler.clone(), &self.output.scaler);
        let corruption = Corruption::new(self.noise, &inputs.survey);
        let task = Identity {
            is_alike: input.affine() == target.affine() && !input.allow_missing,
            input,
            target,
            corruption,
        };
        let job = Job {
            stage: self.stage,
            network: Architecture {
                layers: self.layers,
                tied: self.tied,
                frozen: 0,
                whole_output: false,
            },
            loss: Loss::Squared,
            task: &task,
            validation_task: &task,
            pool: None,
            refills: None,
            baseline: self.output.survey.baseline(),
            recipe: self.recipe,
            key: self.key,
        };
        job.train(inputs, training)
    }
}

/// The defaults for a d–h–d autoencoder.
pub(crate) fn recipe(rows: usize) -> Recipe {
    Recipe {
        batch_size: (rows / 8).clamp(16, 128),
        steps: steps_for(1800, rows),
        ends_on_plateau: true,
        ..Recipe::PLAIN
    }
}

/// The input is the row, corrupted if there is noise, and the target is the clean row.
struct Identity<'a> {
    input: Scaler,
    target: &'a Scaler,
    /// Whether a clean input is exactly its target.
    is_alike: bool,
    corruption: Corruption,
}

impl Task for Identity<'_> {
    fn load(&self, batch: Batch<'_>, mut inputs: Slice<'_>, mut targets: Slice<'_>) -> Loaded {
        if self.is_alike && self.corruption.is_none() {
            inputs.gather(self.target, batch.x, batch.rows);
            return Loaded::InputsAsTargets;
        }
        targets.gather(self.target, batch.x, batch.rows);
        if self.is_alike {
            sums::copy(inputs.cells.view_mut(), targets.cells.view());
        } else {
            inputs.gather_inputs(&self.input, batch.x, batch.rows);
        }
        self.corruption.apply(inputs.cells, inputs.first_column, batch.key);
        Loaded::Both
    }
}
