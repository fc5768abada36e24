//! A fitted autoencoder, shallow or deep.

use std::fmt;

use ndarray::{Array1, Array2, ArrayRef2};

use super::reconstruction::Output;
use crate::data::{Scaler, Table};
use crate::error::check_shape;
use crate::kernels::restore::Units;
use crate::network::{Pipeline, check_chain, weight_count};
use crate::training::Inputs;
use crate::{Activation, Float, History, Layer, Result, summary};

/// An encoder from `d` columns to a code of `h`, and a decoder back.
///
/// Rows go in and come out in the caller's units. Every method refuses rows of the wrong width, and
/// names any cell that is infinite, too large, or NaN where missing cells were not allowed.
#[derive(Clone, Debug, PartialEq)]
pub struct AutoencoderModel {
    pub(crate) input: Scaler,
    /// The encoder's layers, then the decoder's.
    pub(crate) layers: Vec<Layer>,
    /// How many of them are the encoder's.
    pub(crate) code_depth: usize,
    pub(crate) tied: bool,
    pub(crate) output: Scaler,
    pub(crate) history: Vec<History>,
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
    /// If either list is empty, or the layers do not lead from `d` columns back to `d`.
    pub fn from_layers(encoder: &[Layer], decoder: &[Layer]) -> Result<Self> {
        let layers = [encoder, decoder].concat();
        [encoder, decoder, &layers].into_iter().try_for_each(check_chain)?;
        let scaler = Scaler::identity(encoder[0].inputs());
        check_shape("decoder outputs", scaler.columns(), decoder[decoder.len() - 1].outputs())?;
        Ok(Self {
            input: scaler.clone(),
            layers,
            code_depth: encoder.len(),
            tied: false,
            output: scaler,
            history: Vec::new(),
        })
    }

    /// The codes of the rows of `x`: `n × d` to `n × h`.
    pub fn encode<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        Pipeline::new(&self.input, self.encoder()).encode(Table::of(x))
    }

    /// The rows that `codes` stand for: `n × h` to `n × d`.
    pub fn decode<T: Float>(&self, codes: &ArrayRef2<T>) -> Result<Array2<T>> {
        let unscaled = Scaler::identity(self.decoder()[0].inputs());
        Pipeline::new(&unscaled, self.decoder())
            .table(codes, self.columns(), &|out, y, _| self.output.restore(T::cells(out), y))
    }

    /// Each row encoded and decoded again: `n × d`.
    pub fn reconstruct<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.pipeline().table(x, self.columns(), &|out, y, _| self.output.restore(T::cells(out), y))
    }

    /// Each row's squared distance from its reconstruction.
    pub fn errors<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array1<T>> {
        self.pipeline().column(x, &|out, y, room| {
            self.output.squared_errors(T::cells(out), y, room.x, Units::Original)
        })
    }

    /// Each column's part of each row's error: `n × d`. A missing cell's part is 0.
    pub fn column_errors<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.pipeline().table(x, self.columns(), &|out, y, room| {
            self.output.squared_errors(T::cells(out), y, room.x, Units::Original)
        })
    }

    /// Writes one row's code into `code`, [without allocating](crate#one-row-at-a-time).
    pub fn encode_row<T: Float>(&self, row: &[T], code: &mut [T]) -> Result<()> {
        Pipeline::new(&self.input, self.encoder()).encode_row(row, code)
    }

    /// Writes one row's reconstruction into `out`, [without allocating](crate#one-row-at-a-time).
    pub fn reconstruct_row<T: Float>(&self, row: &[T], out: &mut [T]) -> Result<()> {
        self.pipeline()
            .row(row, out, self.columns(), &|out, y, _| self.output.restore(T::cells(out), y))
    }

    /// The layers from a scaled row to its code.
    pub fn encoder(&self) -> &[Layer] {
        &self.layers[..self.code_depth]
    }

    /// The layers from a code to a scaled row.
    pub fn decoder(&self) -> &[Layer] {
        &self.layers[self.code_depth..]
    }

    /// Whether the decoder's weights are the encoder's, transposed.
    pub fn is_tied(&self) -> bool {
        self.tied
    }

    /// The number of weights, biases included. Tied weights count once.
    pub fn weight_count(&self) -> usize {
        weight_count(&self.layers)
            - if self.tied { self.columns() * self.layers[0].outputs() } else { 0 }
    }

    /// The record of each stage of the fit that made this model.
    pub fn history(&self) -> &[History] {
        &self.history
    }

    pub(crate) fn columns(&self) -> usize {
        self.input.columns()
    }

    fn pipeline(&self) -> Pipeline<'_> {
        Pipeline::new(&self.input, &self.layers)
    }

    /// This model's output, for further training on `inputs`.
    pub(super) fn output_for(&self, inputs: &mut Inputs<'_>) -> Result<Output> {
        let activation = self.layers.last().map_or(Activation::Linear, Layer::activation);
        if self.output.affine() == self.input.affine() && activation == Activation::Linear {
            return Ok(Output::like(inputs, activation));
        }
        Output::scaled_by(inputs, self.output.clone(), activation)
    }
}

impl fmt::Display for AutoencoderModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.tied { "Tied autoencoder" } else { "Autoencoder" };
        summary::network(f, name, &self.input, &self.layers, self.weight_count(), &self.history)
    }
}
