//! A fitted autoencoder, shallow or deep.

use std::fmt;

use ndarray::{Array1, Array2, ArrayRef2};

use super::reconstruction::Output;
use crate::backend::{Compiled, Pipeline, network_accessors};
use crate::data::{Scaler, Table};
use crate::error::check_shape;
use crate::model::{Network, Readout, check_chain, summary, weight_count};
use crate::training::Dataset;
use crate::{Activation, Error, Float, Layer, Result, Stack};

/// An encoder from `d` columns to a code of `h`, and a decoder back.
///
/// Rows go in and come out in the caller's units. Every method refuses rows of the wrong width, and
/// names any cell that is infinite, too large, or NaN where missing cells were not allowed.
#[derive(Clone, Debug, PartialEq)]
pub struct AutoencoderModel {
    /// The encoder's layers, then the decoder's.
    pub(crate) network: Compiled,
    /// How many of them are the encoder's.
    pub(crate) code_depth: usize,
    pub(crate) tied: bool,
    pub(crate) output: Scaler,
    /// What takes codes as they are.
    unscaled: Scaler,
}

impl AutoencoderModel {
    /// A model with given weights and no scaling.
    ///
    /// ```
    /// use layerwise::{Activation, AutoencoderModel, Layer, ndarray::array};
    ///
    /// let encoder = Layer::new(&array![[0.5], [0.5]], &array![0.0], Activation::Tanh)?;
    /// let decoder = Layer::new(&array![[1.657, 1.657]], &array![0.0, 0.0], Activation::Linear)?;
    /// let model = AutoencoderModel::from_layers(&[encoder], &[decoder])?;
    /// assert!((model.errors(&array![[2.0_f64, 1.0]])?[0] - 0.5).abs() < 1e-3);
    /// # Ok::<(), layerwise::Error>(())
    /// ```
    ///
    /// # Errors
    /// If either list is empty, a layer is local, or the layers do not lead from `d` columns back to `d`.
    pub fn from_layers(encoder: &[Layer], decoder: &[Layer]) -> Result<Self> {
        let layers = [encoder, decoder].concat();
        [encoder, decoder, &layers].into_iter().try_for_each(check_chain)?;
        if layers.iter().any(|layer| layer.local().is_some()) {
            return Err(Error::Conflict(
                "an autoencoder's layers are dense; local ones make a `Stack`",
            ));
        }
        let network = Network::unscaled(layers);
        check_shape("decoder outputs", network.scaler.len(), network.outputs())?;
        let output = network.scaler.clone();
        Ok(Self::new(network, encoder.len(), false, output))
    }

    pub(crate) fn new(network: Network, code_depth: usize, tied: bool, output: Scaler) -> Self {
        let unscaled = Scaler::identity(network.layers[code_depth].inputs());
        Self { network: Compiled::new(network), code_depth, tied, output, unscaled }
    }

    /// The codes of the rows of `x`: `n × d` to `n × h`.
    pub fn encode<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.encoding().table(Table::of(x), Readout::Outputs)
    }

    /// The rows that `codes` stand for: `n × h` to `n × d`.
    pub fn decode<T: Float>(&self, codes: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.decoding().table(Table::of(codes), Readout::Restored(&self.output))
    }

    /// Each row encoded and decoded again: `n × d`.
    pub fn reconstruct<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.network.pipeline().table(Table::of(x), Readout::Restored(&self.output))
    }

    /// Each row's squared distance from its reconstruction.
    pub fn errors<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array1<T>> {
        self.network
            .pipeline()
            .column(Table::of(x), Readout::Error { scaler: &self.output, scaled: false })
    }

    /// Each column's part of each row's error: `n × d`. A missing cell's part is 0.
    pub fn column_errors<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.network
            .pipeline()
            .table(Table::of(x), Readout::CellErrors { scaler: &self.output, scaled: false })
    }

    /// Writes one row's code into `code`, [without allocating](crate#one-row-at-a-time).
    pub fn encode_row<T: Float>(&self, row: &[T], code: &mut [T]) -> Result<()> {
        self.encoding().row(row, code, Readout::Outputs)
    }

    /// Writes the row that one `code` stands for into `out`, [without allocating](crate#one-row-at-a-time).
    pub fn decode_row<T: Float>(&self, code: &[T], out: &mut [T]) -> Result<()> {
        self.decoding().row(code, out, Readout::Restored(&self.output))
    }

    /// Writes one row's reconstruction into `out`, [without allocating](crate#one-row-at-a-time).
    pub fn reconstruct_row<T: Float>(&self, row: &[T], out: &mut [T]) -> Result<()> {
        self.network.pipeline().row(row, out, Readout::Restored(&self.output))
    }

    /// The error of one row, [without allocating](crate#one-row-at-a-time).
    pub fn error_row<T: Float>(&self, row: &[T]) -> Result<T> {
        self.network.pipeline().number(row, Readout::Error { scaler: &self.output, scaled: false })
    }

    /// The encoder with its scaling: a stack that gives this model's codes, and can be fine-tuned.
    pub fn to_stack(&self) -> Stack {
        Stack::new(Network { layers: self.encoder().to_vec(), ..Network::clone(&self.network) })
    }

    /// The layers from a scaled row to its code.
    pub fn encoder(&self) -> &[Layer] {
        &self.network.layers[..self.code_depth]
    }

    /// The layers from a code to a scaled row.
    pub fn decoder(&self) -> &[Layer] {
        &self.network.layers[self.code_depth..]
    }

    /// Whether the decoder's weights are the encoder's, transposed.
    pub fn is_tied(&self) -> bool {
        self.tied
    }

    /// The number of weights, biases included. Tied weights count once.
    pub fn weight_count(&self) -> usize {
        weight_count(&self.network.layers)
            - if self.tied { self.encoder()[0].matrix().len() } else { 0 }
    }

    network_accessors!();

    fn encoding(&self) -> Pipeline<'_> {
        self.network.pipeline().up_to(self.code_depth)
    }

    fn decoding(&self) -> Pipeline<'_> {
        self.network.pipeline().after(self.code_depth, &self.unscaled)
    }

    /// This model's output, for further training on `data`.
    pub(super) fn output_for(&self, data: &mut Dataset<'_>) -> Result<Output> {
        let activation = self.network.last_layer().activation;
        if self.output.affine() == self.scaler().affine() && activation == Activation::Linear {
            return Ok(Output::like(data, activation));
        }
        Output::scaled_by(data, self.output.clone(), activation)
    }
}

impl fmt::Display for AutoencoderModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.tied { "Tied autoencoder" } else { "Autoencoder" };
        summary::network(f, name, &self.network, self.weight_count())
    }
}
