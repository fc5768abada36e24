//! Layer-wise pre-training: one autoencoder a layer, of which only the encoder is kept.

mod auto;
mod codes;
mod frame;
pub(crate) mod greedy;
mod images;
mod patches;
mod plan;

use std::collections::BTreeMap;

use ndarray::ArrayRef2;

use crate::data::{Rows, Table};
use crate::model::cells_of;
use crate::training::{Setup, setup_options, validation_option};
use crate::{Activation, Chunks, Float, Layer, Local, Noise, Result, Sparsity, Stack, Training};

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
    /// The number of units in each dense layer.
    widths: Vec<usize>,
    kind: Kind,
    activation: Option<Activation>,
    all_layers: LayerOptions,
    by_layer: BTreeMap<usize, LayerOptions>,
    start: Option<Stack>,
    setup: Setup,
}

#[derive(Clone, Debug)]
enum Kind {
    Dense,
    Auto,
    /// The images' shape, and the layers below the dense ones.
    Images([usize; 3], Vec<Local>),
    /// Options for images were set without a shape.
    Shapeless,
}

#[derive(Clone, Debug, Default)]
struct LayerOptions {
    noise: Option<Noise>,
    sparsity: Option<Sparsity>,
    contraction: Option<f64>,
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
            kind: Kind::Dense,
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
        Self { widths: auto::WIDTHS.to_vec(), kind: Kind::Auto, ..Self::new(&[]) }
    }

    /// For rows that are images of this height, width and number of channels, with their cells in that
    /// order. A signal has a height of 1. Each channel is scaled as one.
    ///
    /// It chooses [`Local`] ReLU layers with max pooling, and a dense one of 256 units. Each is pre-trained
    /// on a sample of patches, as an autoencoder under Gaussian noise and [`Sparsity::Lifetime`]. An epoch
    /// is a pass over that sample.
    ///
    /// ```
    /// use layerwise::{Pretrainer, ndarray::Array2};
    ///
    /// let stripes = |(row, cell): (usize, usize)| ((cell / 12 * (row % 3) + cell + row) as f32).sin();
    /// let x = Array2::from_shape_fn((40, 144), stripes);
    /// let stack = Pretrainer::images([12, 12, 1]).fit(&x)?;
    /// assert_eq!(stack.layers()[1].output_shape(), [3, 3, 128]);
    /// assert_eq!(stack.encode(&x)?.dim(), (40, 256));
    /// # Ok::<(), layerwise::Error>(())
    /// ```
    pub fn images(shape: [usize; 3]) -> Self {
        let setup = Setup { channels: Some(shape[2]), ..Setup::default() };
        // A shape without layers is refused when it is fitted.
        let layers = cells_of(shape).map_or(Vec::new(), |_| images::layers_for(shape));
        Self {
            kind: Kind::Images(shape, layers),
            widths: vec![images::DENSE_WIDTH],
            setup,
            ..Self::new(&[])
        }
    }

    /// For [`images`](Self::images): these local layers, at least one, instead of the chosen ones.
    pub fn local_layers(self, layers: impl IntoIterator<Item = Local>) -> Self {
        let kind = match self.kind {
            Kind::Images(shape, _) if self.start.is_none() => {
                Kind::Images(shape, layers.into_iter().collect())
            }
            _ => Kind::Shapeless,
        };
        Self { kind, ..self }
    }

    /// For [`images`](Self::images): dense layers of these `widths`, perhaps none, after the local ones.
    /// The default is one of 256 units, whatever the local ones are.
    pub fn dense_layers(self, widths: &[usize]) -> Self {
        let is_fresh = matches!(self.kind, Kind::Images(..)) && self.start.is_none();
        Self {
            widths: widths.to_vec(),
            kind: if is_fresh { self.kind } else { Kind::Shapeless },
            ..self
        }
    }

    /// Continues from `stack`'s weights, with its scaling and activations. A stack does not
    /// record its noise, penalties and tying, so set those again.
    pub fn resume(stack: &Stack) -> Self {
        let local = Vec::from_iter(stack.layers().iter().map_while(Layer::local));
        let (inputs, widths) = (
            Some(stack.inputs()),
            stack.layers()[local.len()..].iter().map(Layer::outputs).collect(),
        );
        let kind = match local[..] {
            [] if stack.is_auto => Kind::Auto,
            [] => Kind::Dense,
            _ => Kind::Images(stack.layers()[0].input_shape(), local),
        };
        Self { inputs, widths, kind, start: Some(stack.clone()), ..Self::new(&[]) }
    }

    /// The activation of every layer. The default is tanh; ReLU for [`auto`](Self::auto) and
    /// [`images`](Self::images); or what suits a layer's [`sparsity`](Self::sparsity).
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    /// The noise that every layer's autoencoder learns to undo. The default is [`Noise::Swap`]: 0.5 in the
    /// first layer and 0.2 in later ones, or 0.4 for [`auto`](Self::auto). For [`images`](Self::images) it is
    /// `Gaussian(1.0)` in local layers and `Gaussian(3.0)` in dense ones, on patches of unit variance. `Noise::Gaussian(0.0)` is none.
    pub fn noise(mut self, noise: Noise) -> Self {
        self.all_layers.noise = Some(noise);
        self
    }

    /// Whether every layer's decoder is its encoder, transposed. The default is no.
    pub fn tied(mut self, tied: bool) -> Self {
        self.all_layers.tied = Some(tied);
        self
    }

    /// What makes every layer's code sparse in pre-training. The default is nothing, and for
    /// [`images`](Self::images) `Lifetime(16)` in local layers and `Lifetime(4)` in dense ones. Only `TopK` stays in the stack, and only in dense layers.
    pub fn sparsity(mut self, sparsity: Sparsity) -> Self {
        self.all_layers.sparsity = Some(sparsity);
        self
    }

    /// Every layer's [contractive penalty](crate::Autoencoder::contractive). The default is 0.
    pub fn contractive(mut self, lambda: f64) -> Self {
        self.all_layers.contraction = Some(lambda);
        self
    }

    /// The sparsity of one layer, counted from 1.
    pub fn layer_sparsity(mut self, layer: usize, sparsity: Sparsity) -> Self {
        self.by_layer.entry(layer).or_default().sparsity = Some(sparsity);
        self
    }

    /// The contractive penalty of one layer, counted from 1.
    pub fn layer_contractive(mut self, layer: usize, lambda: f64) -> Self {
        self.by_layer.entry(layer).or_default().contraction = Some(lambda);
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
    crate::training::relay_method!(Stack);

    /// Pre-trains on the rows of `x`, which has the first width's number of columns, or an image's cells.
    ///
    /// # Errors
    /// If an option, a width or a cell is invalid, a local layer does not fit, `x` has the wrong shape, or training diverges.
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
}
