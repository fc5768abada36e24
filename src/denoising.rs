//! The denoising autoencoder: the input is corrupted, and the clean row is the target.

use ndarray::ArrayRef2;

use crate::data::{Rows, Table};
use crate::{
    Autoencoder, AutoencoderModel, Chunks, Columns, Float, Noise, Result, Scaling, Training,
};

/// An [`Autoencoder`] that learns to undo noise, and with it the structure that makes that possible.
///
/// ```
/// use layerwise::{Autoencoder, Denoising, Noise, ndarray::Array2};
///
/// let x = Array2::from_shape_fn((200, 8), |(row, column)| (row as f32 + column as f32).sin());
/// let model = Denoising::new(Autoencoder::new(8, 16), Noise::Gaussian(0.3)).fit(&x)?;
/// assert_eq!(model.reconstruct(&x)?.dim(), (200, 8));
/// # Ok::<(), layerwise::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Denoising {
    autoencoder: Autoencoder,
    noise: Noise,
}

impl Denoising {
    /// Trains `autoencoder`, with all of its options, under `noise`. Validation rows are corrupted
    /// too, the same way in every epoch.
    pub fn new(autoencoder: Autoencoder, noise: Noise) -> Self {
        Self { autoencoder, noise }
    }

    /// Sets the autoencoder's [`training`](Autoencoder::training).
    pub fn training(self, training: Training) -> Self {
        Self { autoencoder: self.autoencoder.training(training), ..self }
    }

    /// Sets the autoencoder's [`columns`](Autoencoder::columns).
    pub fn columns(self, columns: &Columns) -> Self {
        Self { autoencoder: self.autoencoder.columns(columns), ..self }
    }

    /// Sets the autoencoder's [`scaling`](Autoencoder::scaling).
    pub fn scaling(self, scaling: Scaling) -> Self {
        Self { autoencoder: self.autoencoder.scaling(scaling), ..self }
    }

    /// Trains on the rows of `x`.
    ///
    /// # Errors
    /// As for [`Autoencoder::fit`], or if the noise is out of range.
    pub fn fit<T: Float>(&self, x: &ArrayRef2<T>) -> Result<AutoencoderModel> {
        self.autoencoder.train(Rows::Table(Table::of(x)), Some(self.noise))
    }

    /// Like [`Autoencoder::fit_leg`].
    ///
    /// # Errors
    /// As for that.
    pub fn fit_leg<T: Float>(
        &self,
        relay: &mut crate::Relay,
        sample: &ArrayRef2<T>,
        part: &ArrayRef2<T>,
    ) -> Result<Option<AutoencoderModel>> {
        relay.advance(&self.autoencoder.setup, [sample, part], |setup| {
            let mut leg = self.clone();
            leg.autoencoder.setup = setup;
            leg.fit(sample)
        })
    }

    /// Like [`fit`](Self::fit), for more rows than memory holds.
    ///
    /// # Errors
    /// As for `fit`, or if the source fails or changes between readings.
    pub fn fit_chunks(&self, mut chunks: impl Chunks) -> Result<AutoencoderModel> {
        self.autoencoder.train(Rows::Chunks(&mut chunks), Some(self.noise))
    }
}
