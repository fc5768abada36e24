//! Layer-wise pre-training: one autoencoder a layer, of which only the encoder is kept.

mod auto;
mod codes;
pub(crate) mod greedy;

use std::collections::BTreeMap;

use ndarray::ArrayRef2;

use self::greedy::{LayerConfig, Pretrained, pretrain};
use crate::autoencoder::reconstruction::{check_size, defaults};
use crate::data::{Rows, Table};
use crate::error::{check_columns, check_option};
use crate::model::Network;
use crate::training::{Dataset, Defaults, Setup, setup_options, steps_for, validation_option};
use crate::{Activation, Chunks, Error, Float, Layer, Noise, Result, Stack, Training};

// Without noise, a layer as wide as its input learns worse features than a random one.
const FIRST_NOISE: Noise = Noise::Swap(0.5);
const LATER_NOISE: Noise = Noise::Swap(0.2);

/// Trains a stack of layers without labels, one at a time, each as an autoencoder of the clean
/// outputs of those before it.
///
/// ```
/// use layerwise::{Noise, Pretrainer, ndarray::Array2};
///
/// let x = Array2::from_shape_fn((300, 20), |(row, column)| (row as f32 / (column + 1) as f32).cos());
/// let stack = Pretrainer::new(&[20, 10, 3]).noise(Noise::Masking(0.2)).fit(&x)?;
/// assert_eq!(stack.encode(&x)?.dim(), (300, 3));
/// assert_eq!(stack.weight_count(), 21 * 10 + 11 * 3);
/// # Ok::<(), layerwise::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Pretrainer {
    /// The number of columns, unless the data decides it.
    inputs: Option<usize>,
    /// The number of units in each layer.
    widths: Vec<usize>,
    is_auto: bool,
    activation: Option<Activation>,
    all_layers: LayerOptions,
    by_layer: BTreeMap<usize, LayerOptions>,
    start: Option<Stack>,
    setup: Setup,
}

#[derive(Clone, Debug, Default)]
struct LayerOptions {
    noise: Option<Noise>,
    tied: Option<bool>,
    training: Training,
}

impl Pretrainer {
    /// `widths` holds the number of columns, then each layer's number of units.
    pub fn new(widths: &[usize]) -> Self {
        let (all_layers, by_layer, setup) = Default::default();
        let (inputs, widths) = (widths.first().copied(), widths.iter().skip(1).copied().collect());
        Self {
            inputs,
            widths,
            is_auto: false,
            activation: None,
            all_layers,
            by_layer,
            start: None,
            setup,
        }
    }

    /// Needs no widths, and fits the encoding to the data. This is the way to start on a table.
    ///
    /// Each number also enters as eight ramps between its quantiles, and a column with gaps has a flag
    /// for them. Two ReLU layers of 128 learn in turn to undo swap noise. A [`FineTuner`](crate::FineTuner) makes an
    /// ensemble of such a stack.
    ///
    /// ```
    /// use layerwise::{FineTuner, Pretrainer, ndarray::Array2};
    ///
    /// let x = Array2::from_shape_fn((200, 3), |(row, column)| (row * (column + 1) % 17) as f32);
    /// let labels = x.column(0).mapv(|cell| usize::from(cell > 8.0));
    /// let classifier = FineTuner::new(&Pretrainer::auto().fit(&x)?).classify(&x, &labels)?;
    /// assert_eq!(classifier.predict(&x)?, labels);
    /// # Ok::<(), layerwise::Error>(())
    /// ```
    pub fn auto() -> Self {
        Self { widths: auto::WIDTHS.to_vec(), is_auto: true, ..Self::new(&[]) }
    }

    /// Continues from `stack`'s weights, with its scaling and activations. A stack does not
    /// record its noise and tying, so set those again.
    pub fn resume(stack: &Stack) -> Self {
        let (inputs, widths) =
            (Some(stack.inputs()), stack.layers().iter().map(Layer::outputs).collect());
        Self {
            inputs,
            widths,
            is_auto: stack.is_auto,
            start: Some(stack.clone()),
            ..Self::new(&[])
        }
    }

    /// The activation of every layer. The default is tanh, and for [`auto`](Self::auto) ReLU.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    /// The noise that every layer's autoencoder learns to undo. The default is [`Noise::Swap`]: 0.5 in the
    /// first layer and 0.2 in later ones, or 0.4 for [`auto`](Self::auto). `Noise::Gaussian(0.0)` gives plain
    /// autoencoders.
    pub fn noise(mut self, noise: Noise) -> Self {
        self.all_layers.noise = Some(noise);
        self
    }

    /// Whether every layer's decoder is its encoder, transposed. The default is no.
    pub fn tied(mut self, tied: bool) -> Self {
        self.all_layers.tied = Some(tied);
        self
    }

    /// The noise of one layer, counted from 1.
    pub fn layer_noise(mut self, layer: usize, noise: Noise) -> Self {
        self.by_layer.entry(layer).or_default().noise = Some(noise);
        self
    }

    /// The tying of one layer, counted from 1.
    pub fn layer_tied(mut self, layer: usize, tied: bool) -> Self {
        self.by_layer.entry(layer).or_default().tied = Some(tied);
        self
    }

    /// Options for one layer, counted from 1. Those left unset come from [`training`](Self::training).
    pub fn layer_training(mut self, layer: usize, training: Training) -> Self {
        self.by_layer.entry(layer).or_default().training = training;
        self
    }

    setup_options!(and missing cells);
    validation_option!();

    /// Pre-trains on the rows of `x`, which has the first width's number of columns.
    ///
    /// # Errors
    /// If an option, a width or a cell is invalid, `x` has the wrong shape, or training diverges.
    pub fn fit<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Stack> {
        self.train(Rows::Table(Table::of(x)), &Training::new())
    }

    /// Like [`fit`](Self::fit), for more rows than memory holds.
    ///
    /// # Errors
    /// As for `fit`, or if the source fails or changes between readings.
    pub fn fit_chunks(&self, mut chunks: impl Chunks) -> Result<Stack> {
        self.train(Rows::Chunks(&mut chunks), &Training::new())
    }

    /// The stack that [`fit`](Self::fit) starts from: scaled for `x`, with random weights unless
    /// it is resumed. Fine-tune it as the control, to see what pre-training gains.
    ///
    /// # Errors
    /// As for `fit`.
    pub fn untrained<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Stack> {
        self.train(Rows::Table(Table::of(x)), &Training::new().epochs(0))
    }

    fn train(&self, mut rows: Rows<'_>, overrides: &Training) -> Result<Stack> {
        let columns = match self.inputs {
            None if self.is_auto => {
                rows.columns().and_then(|columns| check_columns(columns).map(|()| columns))?
            }
            inputs => inputs.unwrap_or(0),
        };
        self.check(columns)?;
        let earlier = self.start.as_ref().map(Stack::scaler);
        self.setup.keep_scaling(earlier)?;
        let mut data = self.setup.prepare(rows.reborrow(), columns, earlier)?;
        if self.is_auto && earlier.is_none() {
            data.scaler.enrich(&mut data.rows)?;
        }
        let configs = Vec::from_iter(
            (1..=self.widths.len()).map(|layer| self.config(layer, &data, overrides)),
        );
        let Pretrained { encoders, history, .. } = if self.is_auto {
            auto::pretrain(&mut data, &configs)?
        } else {
            pretrain(&mut data, &configs, None)?
        };
        Ok(Stack {
            is_auto: self.is_auto,
            ..Stack::new(Network::new(data.scaler, encoders, history))
        })
    }

    fn check(&self, columns: usize) -> Result<()> {
        check_size(&Vec::from_iter(
            self.inputs.or(self.is_auto.then_some(columns)).into_iter().chain(self.widths.clone()),
        ))?;
        if self.start.is_some() && self.activation.is_some() {
            return Err(Error::Conflict("a resumed stack keeps its activations"));
        }
        for (&layer, options) in self.by_layer.iter().chain([(&1, &self.all_layers)]) {
            let exists = (1..=self.widths.len()).contains(&layer);
            check_option(exists, "the layer", layer as f64, "from 1 to the number of layers")?;
            if self.is_auto && options.tied == Some(true) {
                return Err(Error::Conflict(
                    "the layers of `auto` rebuild the row, so they cannot be tied",
                ));
            }
            options.noise.map_or(Ok(()), Noise::check)?;
            self.setup.check(&options.training)?;
        }
        Ok(())
    }

    fn config(&self, layer: usize, data: &Dataset<'_>, overrides: &Training) -> LayerConfig {
        let (own, rows) = (self.by_layer.get(&layer).unwrap_or(&self.all_layers), data.survey.rows);
        let (activation, noise) = match (self.is_auto, layer) {
            (true, _) => (Activation::Relu, auto::NOISE),
            (false, 1) => (Activation::Tanh, FIRST_NOISE),
            (false, _) => (Activation::Tanh, LATER_NOISE),
        };
        let noise = own.noise.or(self.all_layers.noise).unwrap_or(noise);
        let defaults = match noise {
            _ if self.is_auto => auto::defaults(rows),
            // Undoing swaps is harder than copying, and takes larger weights. A few rows would
            // only be memorised in the extra steps.
            Noise::Swap(_) => {
                let steps = steps_for(rows.saturating_mul(6).clamp(1800, 3600), rows);
                Defaults { rate: 0.015, steps, ..defaults(rows) }
            }
            _ => defaults(rows),
        };
        let start = self.start.as_ref().map(|stack| match layer {
            1 => stack.layers()[0].carried_over(stack.scaler(), &data.scaler),
            _ => stack.layers()[layer - 1].clone(),
        });
        LayerConfig {
            width: self.widths[layer - 1],
            activation: self.activation.unwrap_or(activation),
            tied: own.tied.or(self.all_layers.tied).unwrap_or(false),
            noise,
            training: overrides.or(&own.training).or(&self.setup.training),
            defaults: if start.is_some() { defaults.gentler() } else { defaults },
            start,
        }
    }
}
