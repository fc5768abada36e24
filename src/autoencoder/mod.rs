//! The d–h–d autoencoder: `code = tanh(x·W + b)` and `g(x) = code·V + c`, trained so that `g(x) ≈ x`.

mod model;
pub(crate) mod reconstruction;
mod units;

use ndarray::ArrayRef2;

pub use self::model::AutoencoderModel;
use self::reconstruction::{Output, check_size};
use self::units::Units;
use crate::data::{Rows, Table};
use crate::model::{Architecture, Network};
use crate::objective::Code;
use crate::training::{Dataset, Setup, Trained, setup_options, validation_option};
use crate::{Activation, Chunks, Error, Float, Layer, Noise, Result, Sparsity, Stage, Stop};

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
    activation: Option<Activation>,
    code: Code,
    tied: bool,
    start: Option<AutoencoderModel>,
    pub(crate) setup: Setup,
}

impl Autoencoder {
    /// An `inputs`–`hidden`–`inputs` network. `hidden` is usually the smaller, but need not be.
    pub fn new(inputs: usize, hidden: usize) -> Self {
        Self {
            inputs,
            hidden,
            activation: None,
            code: Code::default(),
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

    /// The activation of the code. The default is tanh, or whatever suits its
    /// [`sparsity`](Self::sparsity): logistic for a KL penalty, and ReLU for the others.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    /// Makes the code sparse. The model's summary then counts its dead units.
    ///
    /// [`Sparsity::TopK`] stays in the model. Under [`Sparsity::Lifetime`] rows compete, and a model's
    /// rows cannot. So afterwards each ReLU unit gets the threshold that leaves it as sparse as it was, and
    /// a second stage fits the decoder to that code. Its weights cannot be tied.
    ///
    /// ```
    /// use layerwise::{Autoencoder, Sparsity, ndarray::Array2};
    ///
    /// let x = Array2::from_shape_fn((300, 8), |(row, column)| f32::from(row % 8 == column));
    /// let codes = Autoencoder::new(8, 24).sparsity(Sparsity::TopK(2)).fit(&x)?.encode(&x)?;
    /// assert!(codes.rows().into_iter().all(|code| code.iter().filter(|&&y| y > 0.0).count() <= 2));
    /// # Ok::<(), layerwise::Error>(())
    /// ```
    pub fn sparsity(self, sparsity: Sparsity) -> Self {
        Self { code: Code { sparsity, ..self.code }, ..self }
    }

    /// Adds `λ ‖∂code/∂x‖²` to each row's error, in scaled units, so that the code changes only in the
    /// directions in which the data does (Rifai et al., 2011). An untied decoder can evade it by growing.
    pub fn contractive(self, lambda: f64) -> Self {
        Self { code: Code { contraction: lambda, ..self.code }, ..self }
    }

    setup_options!(and missing cells);
    validation_option!();
    crate::training::relay_method!(AutoencoderModel);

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
        let activation = self.activation.or(self.code.sparsity.activation()).unwrap_or_default();
        let last = self.start.as_ref().and_then(|model| model.encoder().last());
        let (units, of_code) =
            last.map_or((self.hidden, activation), |last| (last.units(), last.activation));
        self.code.check(units, of_code)?;
        if self.tied && self.code.rivals() > 1 {
            return Err(Error::Conflict(
                "after lifetime sparsity the decoder is fitted anew, so it cannot be tied",
            ));
        }
        let earlier = self.start.as_ref().map(AutoencoderModel::scaler);
        self.setup.keep_scaling(earlier)?;
        let mut data = self.setup.prepare(rows.reborrow(), self.inputs, earlier)?;

        let (output, layers, code_depth) = match &self.start {
            None => {
                let (output, key) = (
                    Output::like(&data, Activation::Linear),
                    self.setup.training.stage_key(Stage::Layer(1)),
                );
                let layers = output.random_layers(self.hidden, activation, key);
                (output, layers, 1)
            }
            Some(model)
                if self.tied && !model.tied || activation != model.encoder()[0].activation =>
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
        let code = Code { layer: code_depth - 1, ..self.code };
        let Trained { mut layers, history } =
            reconstruction::solve(problem, code, &mut data, &self.setup.training)?;
        let mut history = vec![history];
        if code.rivals() > 1 && history[0].kept_epoch > 0 && history[0].stop != Stop::Callback {
            let refitted = self.without_rivals(layers, code, &mut data, &output)?;
            layers = refitted.layers;
            history.push(refitted.history);
        }
        let network = Network::new(data.scaler, layers, history);
        Ok(AutoencoderModel::new(network, code_depth, self.tied, output.scaler))
    }

    /// Replaces the competition between rows by thresholds, and fits the decoder to the result.
    fn without_rivals(
        &self,
        mut layers: Vec<Layer>,
        code: Code,
        data: &mut Dataset<'_>,
        output: &Output,
    ) -> Result<Trained> {
        let frozen = code.layer + 1;
        let units = Units::observe(data, &layers[..frozen])?;
        layers[code.layer] = units.thinned(layers[code.layer].clone(), code.rivals());
        let architecture = Architecture { frozen, ..Architecture::new(layers) };
        reconstruction::problem(Stage::Layer(frozen + 1), architecture, &[], (data, output))?
            .solve(data, &self.setup.training)
    }
}
