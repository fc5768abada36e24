//! The deep autoencoder of Hinton and Salakhutdinov (2006): pre-train, unroll, fine-tune.

use ndarray::ArrayRef2;

use crate::autoencoder::reconstruction::{self, Output};
use crate::backend::check_memory;
use crate::data::{Rows, Scaler, Table};
use crate::error::check_option;
use crate::model::{Architecture, Network, check_widths};
use crate::pretrain::greedy::{LayerConfig, Pretrained, pretrain};
use crate::training::{Defaults, Setup, setup_options, validation_option};
use crate::{Activation, AutoencoderModel, Chunks, Error, Float, Noise, Result, Stage, Training};

/// Learns a short, non-linear code. Each layer is pre-trained as an autoencoder; the encoders and
/// decoders are then chained, and the whole is fine-tuned on reconstruction. It needs no labels.
///
/// ```
/// use layerwise::{DeepAutoencoder, ndarray::Array2};
///
/// // A curve in six dimensions has a code of one number.
/// let x = Array2::from_shape_fn((200, 6), |(row, column)| (row as f32 / 100.0).powi(column as i32 + 1));
/// let model = DeepAutoencoder::new(&[6, 16, 1]).fit(&x)?;
/// assert_eq!(model.encode(&x)?.dim(), (200, 1));
/// # Ok::<(), layerwise::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DeepAutoencoder {
    widths: Vec<usize>,
    activation: Activation,
    code_activation: Activation,
    bounds: Option<(f64, f64)>,
    noise: Option<Noise>,
    pretraining: Training,
    setup: Setup,
}

impl DeepAutoencoder {
    /// `widths` runs from the number of columns to the width of the code. The decoder mirrors it.
    pub fn new(widths: &[usize]) -> Self {
        Self {
            widths: widths.to_vec(),
            activation: Activation::Tanh,
            code_activation: Activation::Linear,
            bounds: None,
            noise: None,
            pretraining: Training::new(),
            setup: Setup::default(),
        }
    }

    /// The activation of the hidden layers other than the code. The default is tanh.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// The activation of the code. The default is linear.
    pub fn code_activation(self, code_activation: Activation) -> Self {
        Self { code_activation, ..self }
    }

    /// Declares that every cell lies in `low..=high`, as pixels do. The output is then logistic,
    /// stretched over that range, and is trained on cross-entropy. The default output is linear.
    pub fn bounded(self, low: f64, high: f64) -> Self {
        Self { bounds: Some((low, high)), ..self }
    }

    /// Corrupts the input of every stage. By default only fine-tuning has noise: Gaussian, of deviation
    /// 0.035 √columns and at most 0.3. `Noise::Gaussian(0.0)` turns that off.
    pub fn noise(self, noise: Noise) -> Self {
        Self { noise: Some(noise), ..self }
    }

    /// Options for pre-training alone. Those left unset come from [`training`](Self::training),
    /// which thus applies to every stage. With `epochs(0)` there is no pre-training.
    pub fn pretraining(self, pretraining: Training) -> Self {
        Self { pretraining, ..self }
    }

    setup_options!(and missing cells);
    validation_option!();
    crate::training::relay_method!(AutoencoderModel);

    /// Trains on the rows of `x`, which has the first width's number of columns.
    ///
    /// # Errors
    /// If an option, a width or a cell is invalid, `x` has the wrong shape, or training diverges.
    pub fn fit<T: Float>(&self, x: &ArrayRef2<T>) -> Result<AutoencoderModel> {
        self.train(Rows::Table(Table::of(x)))
    }

    /// Like [`fit`](Self::fit), for more rows than memory holds.
    ///
    /// # Errors
    /// As for `fit`, or if the source fails or changes between readings.
    pub fn fit_chunks(&self, mut chunks: impl Chunks) -> Result<AutoencoderModel> {
        self.train(Rows::Chunks(&mut chunks))
    }

    fn train(&self, rows: Rows<'_>) -> Result<AutoencoderModel> {
        self.check()?;
        let (columns, training) = (self.widths[0], &self.setup.training);
        let mut data = self.setup.prepare(rows.reborrow(), columns, None)?;
        let output = match self.bounds {
            Some(_) if data.scaler.encoding.is_some() => {
                return Err(Error::Conflict("a category has no bounds"));
            }
            Some((low, high)) => {
                let bounded =
                    Scaler::uniform(columns, low, high - low).with_columns(data.scaler.columns());
                Output::scaled_by(&mut data, bounded, Activation::Logistic)?
            }
            None => Output::like(&data, Activation::Linear),
        };

        let count = data.survey.rows;
        let configs: Vec<LayerConfig> =
            (1..self.widths.len()).map(|layer| self.config(layer, count)).collect();
        let pretrained = pretrain(&mut data, &configs, Some(&output))?;
        let was_stopped = pretrained.was_stopped();
        let Pretrained { encoders: mut layers, decoders, mut history } = pretrained;
        layers.extend(decoders.into_iter().rev());

        if !was_stopped {
            let noise = [self.noise.unwrap_or(default_noise(columns))];
            let mut problem = reconstruction::problem(
                Stage::Whole,
                Architecture::new(layers),
                &noise,
                (&mut data, &output),
            )?;
            problem.defaults = fine_tuning(count);
            let trained = problem.solve(&mut data, training)?;
            layers = trained.layers;
            history.push(trained.history);
        }
        let network = Network::new(data.scaler, layers, history);
        Ok(AutoencoderModel::new(network, configs.len(), false, output.scaler))
    }

    fn check(&self) -> Result<()> {
        check_widths(&self.widths)?;
        check_memory(self.widths.windows(2).map(|pair| 2 * pair[0] * pair[1]).sum())?;
        self.setup.check(&self.pretraining)?;
        self.noise.map_or(Ok(()), Noise::check)?;
        let range = self.bounds.map_or(1.0, |(low, high)| high - low);
        check_option(
            range.is_normal() && range > 0.0,
            "the upper bound less the lower",
            range,
            "positive and finite",
        )
    }

    fn config(&self, layer: usize, rows: usize) -> LayerConfig {
        let defaults = reconstruction::defaults(rows);
        LayerConfig {
            code: Default::default(),
            width: self.widths[layer],
            activation: if layer + 1 == self.widths.len() {
                self.code_activation
            } else {
                self.activation
            },
            tied: false,
            noise: self.noise.unwrap_or(Noise::Gaussian(0.0)),
            training: self.pretraining.or(&self.setup.training),
            defaults: Defaults { steps: defaults.steps / 2, ..defaults },
            start: None,
        }
    }
}

/// A deep network soon memorises its rows. Many columns average noise out, and so can bear more.
fn default_noise(columns: usize) -> Noise {
    Noise::Gaussian((0.035 * (columns as f64).sqrt()).min(0.3))
}

/// The defaults for the unrolled network.
fn fine_tuning(rows: usize) -> Defaults {
    let layer = reconstruction::defaults(rows);
    Defaults { steps: 3 * layer.steps, rate: 3e-3, decoupled_decay: 0.3, ..layer }
}
