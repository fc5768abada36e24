//! The d–h–d autoencoder: `code = tanh(x·W + b)` and `g(x) = code·V + c`, trained so that `g(x) ≈ x`.

mod model;
pub(crate) mod reconstruction;

use ndarray::ArrayRef2;

pub use self::model::AutoencoderModel;
use self::reconstruction::{Output, check_size};
use crate::data::{Rows, Table};
use crate::model::{Architecture, Network};
use crate::training::{Setup, Trained, setup_options, validation_option};
use crate::{Activation, Chunks, Error, Float, Noise, Result, Stage};

/// Learns a code of `hidden` numbers from which a row of `inputs` numbers can be rebuilt.
///
/// ```
/// use layerwise::{Autoencoder, ndarray::Array2};
///
/// let x = Array2::from_shape_fn((100, 2), |(row, column)| (row * (column + 1)) as f64);
/// let model = Autoencoder::new(2, 1).fit(&x)?;
/// assert_eq!(model.encode(&x)?.dim(), (100, 1));
/// assert!(model.errors(&x)?.mean().unwrap() < 10.0); // predicting the mean gives 4,166
/// # Ok::<(), layerwise::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Autoencoder {
    inputs: usize,
    hidden: usize,
    activation: Activation,
    tied: bool,
    start: Option<AutoencoderModel>,
    setup: Setup,
}

impl Autoencoder {
    /// An `inputs`–`hidden`–`inputs` network. `hidden` is usually the smaller, but need not be.
    pub fn new(inputs: usize, hidden: usize) -> Self {
        Self {
            inputs,
            hidden,
            activation: Activation::Tanh,
            tied: false,
            start: None,
            setup: Setup::default(),
        }
    }

    /// Continues from `model`, shallow or deep, with its weights, scaling, activations and tying.
    /// The defaults are this type's, at a quarter of the rate. For noise, wrap it in
    /// [`Denoising`](crate::Denoising).
    pub fn resume(model: &AutoencoderModel) -> Self {
        let first = &model.network.layers[0];
        let fresh = Self::new(model.inputs(), first.outputs())
            .activation(first.activation())
            .tied(model.tied);
        Self { start: Some(model.clone()), ..fresh }
    }

    /// Whether the decoder's weights are the encoder's, transposed. The default is no.
    pub fn tied(self, tied: bool) -> Self {
        Self { tied, ..self }
    }

    /// The activation of the code. The default is tanh.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    setup_options!(and missing cells);
    validation_option!();

    /// Trains on the rows of `x`, which is `n × inputs`.
    ///
    /// # Errors
    /// If an option, a width or a cell is invalid, `x` has the wrong shape, or training diverges.
    pub fn fit<T: Float>(&self, x: &ArrayRef2<T>) -> Result<AutoencoderModel> {
        self.train(Rows::Table(Table::of(x)), None)
    }

    /// Like [`fit`](Self::fit), for more rows than memory holds.
    ///
    /// # Errors
    /// As for `fit`, or if the source fails or changes between readings.
    pub fn fit_chunks(&self, mut chunks: impl Chunks) -> Result<AutoencoderModel> {
        self.train(Rows::Chunks(&mut chunks), None)
    }

    pub(crate) fn train(&self, rows: Rows<'_>, noise: Option<Noise>) -> Result<AutoencoderModel> {
        check_size(&[self.inputs, self.hidden])?;
        noise.map_or(Ok(()), Noise::check)?;
        let earlier = self.start.as_ref().map(AutoencoderModel::scaler);
        self.setup.keep_scaling(earlier)?;
        let mut data = self.setup.prepare(rows.reborrow(), self.inputs, earlier)?;

        let (output, layers, code_depth) = match &self.start {
            None => {
                let (output, key) = (
                    Output::like(&data, Activation::Linear),
                    self.setup.training.stage_key(Stage::Layer(1)),
                );
                let layers = output.random_layers(self.hidden, self.activation, key);
                (output, layers, 1)
            }
            Some(model)
                if self.tied && !model.tied || self.activation != model.encoder()[0].activation =>
            {
                return Err(Error::Conflict(
                    "a resumed model cannot become tied or change its activation",
                ));
            }
            Some(model) => {
                let mut layers = model.network.layers.clone();
                layers[0] = layers[0].carried_over(model.scaler(), &data.scaler);
                (model.output_for(&mut data)?, layers, model.code_depth)
            }
        };
        let stage = if layers.len() > 2 { Stage::Whole } else { Stage::Layer(1) };
        let architecture = Architecture { tied: self.tied, ..Architecture::new(layers) };
        let mut problem =
            reconstruction::problem(stage, architecture, noise.as_slice(), (&mut data, &output))?;
        if self.start.is_some() {
            problem.defaults = problem.defaults.gentler();
        }
        let Trained { layers, history } = problem.solve(&mut data, &self.setup.training)?;
        let network = Network::new(data.scaler, layers, vec![history]);
        Ok(AutoencoderModel::new(network, code_depth, self.tied, output.scaler))
    }
}
