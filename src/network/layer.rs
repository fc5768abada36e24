//! One dense layer.

use std::fmt;

use ndarray::{Array2, ArrayRef1, ArrayRef2, ArrayView1, ArrayView2, Axis};
use ndarray_rand::RandomExt;
use rand::SeedableRng;
use rand_distr::Uniform;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::weights::{Shape, Weights, panels};
use crate::data::{Scaler, Table};
use crate::error::check_shape;
use crate::kernels::noise::Key;
use crate::kernels::{Buffer, padded, sums};
use crate::{Activation, Error, Float, Result};

/// The most weights, biases included, that a list of widths may ask for. Training this many takes
/// over 6 GB, with the decoders and Adam's state.
pub const MAX_WEIGHTS: usize = 1 << 28;

/// `outputs = activation(inputs · weights + bias)`, in scaled units.
#[derive(Clone)]
pub struct Layer {
    pub(super) weights: Weights,
    pub(super) bias: Buffer,
    pub(crate) activation: Activation,
}

impl Layer {
    /// A layer with the given `inputs × outputs` weights and a bias for each output.
    ///
    /// # Errors
    /// If the shapes disagree or are empty, or a value is not finite in `f32`.
    pub fn new<T: Float>(
        weights: &ArrayRef2<T>,
        bias: &ArrayRef1<T>,
        activation: Activation,
    ) -> Result<Self> {
        check_widths(&[weights.nrows(), weights.ncols()])?;
        check_shape("biases", weights.ncols(), bias.len())?;
        let weights = narrow(Table::of(weights), "the weights")?;
        let bias = narrow(T::table(bias.view().insert_axis(Axis(0))), "the bias")?;
        Ok(Self::from_weights(weights.view(), activation).with_bias(bias))
    }

    /// A layer with a bias of 0.
    pub(crate) fn from_weights(values: ArrayView2<'_, f32>, activation: Activation) -> Self {
        let (inputs, outputs) = values.dim();
        let mut layer = Self::zeros(inputs, outputs, activation);
        layer.weights.assign(values);
        layer
    }

    pub(crate) fn zeros(inputs: usize, outputs: usize, activation: Activation) -> Self {
        let weights =
            Weights::zeros(Shape { rows: inputs, columns: outputs, padded_width: padded(outputs) });
        Self { weights, bias: Buffer::zeros(outputs), activation }
    }

    /// A layer with these weights transposed, and a bias of 0.
    pub(crate) fn transposed(&self, activation: Activation) -> Self {
        let mut layer = Self::zeros(self.outputs(), self.inputs(), activation);
        layer.weights.assign_transposed(&self.weights);
        layer
    }

    /// Glorot and Bengio's uniform initialisation.
    pub(crate) fn random(inputs: usize, outputs: usize, activation: Activation, key: Key) -> Self {
        let bound = (6.0 / (inputs + outputs) as f32).sqrt();
        let uniform = Uniform::new_inclusive(-bound, bound).expect("the bound is finite");
        let mut generator = Xoshiro256PlusPlus::seed_from_u64(key.0);
        Self::from_weights(
            Array2::random_using((inputs, outputs), uniform, &mut generator).view(),
            activation,
        )
    }

    pub(crate) fn with_bias(mut self, bias: impl IntoIterator<Item = f32>) -> Self {
        self.bias.iter_mut().zip(bias).for_each(|(cell, value)| *cell = value);
        self
    }

    /// The layer that computes, on rows scaled by `new`, what this one does on rows scaled by `old`.
    pub(crate) fn rescaled(&self, old: &Scaler, new: &Scaler) -> Self {
        let (old, new) = (old.affine(), new.affine());
        let (mut weights, mut bias) = (self.weights(), self.bias().mapv(f64::from));
        for (i, mut row) in weights.rows_mut().into_iter().enumerate() {
            bias.scaled_add((new.centre[i] - old.centre[i]) * old.factor[i], &row.mapv(f64::from));
            row *= (new.spread[i] * old.factor[i]) as f32;
        }
        Self::from_weights(weights.view(), self.activation).with_bias(bias.mapv(|b| b as f32))
    }

    pub(crate) fn is_finite(&self) -> bool {
        panels(0..self.outputs()).all(|columns| sums::all_finite(self.weights.view(columns)))
            && self.bias().iter().all(|bias| bias.is_finite())
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.weights.shape.rows
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.weights.shape.columns
    }

    /// A copy of the weights, `inputs × outputs`.
    pub fn weights(&self) -> Array2<f32> {
        self.weights.to_array()
    }

    /// The bias of each output.
    pub fn bias(&self) -> ArrayView1<'_, f32> {
        ArrayView1::from(&self.bias[..self.outputs()])
    }

    /// The function applied to the weighted sums.
    pub fn activation(&self) -> Activation {
        self.activation
    }

    /// The number of weights, biases included.
    pub fn weight_count(&self) -> usize {
        (self.inputs() + 1) * self.outputs()
    }
}

impl PartialEq for Layer {
    fn eq(&self, other: &Self) -> bool {
        self.activation == other.activation
            && self.bias() == other.bias()
            && self.weights() == other.weights()
    }
}

impl fmt::Debug for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Layer({} → {}, {:?})", self.inputs(), self.outputs(), self.activation)
    }
}

fn narrow(values: Table<'_>, what: &'static str) -> Result<Array2<f32>> {
    let shape = (values.rows(), values.columns());
    let narrowed = Array2::from_shape_fn(shape, |(row, column)| values.get(row, column) as f32);
    match narrowed.indexed_iter().find(|(_, value)| !value.is_finite()) {
        Some(((row, column), _)) => {
            Err(Error::bad_cell(what, values.get(row, column), row, column))
        }
        None => Ok(narrowed),
    }
}

/// Refuses widths that make no network, or too large a one.
pub(crate) fn check_widths(widths: &[usize]) -> Result<()> {
    if widths.len() < 2 || widths.contains(&0) {
        return Err(Error::InvalidWidths { widths: widths.to_vec() });
    }
    let counts = widths.windows(2).map(|pair| pair[0].saturating_add(1).saturating_mul(pair[1]));
    if counts.fold(0, usize::saturating_add) > MAX_WEIGHTS {
        return Err(Error::TooManyWeights { widths: widths.to_vec(), limit: MAX_WEIGHTS });
    }
    Ok(())
}

/// Refuses layers that do not follow one another.
pub(crate) fn check_chain(layers: &[Layer]) -> Result<()> {
    if layers.is_empty() {
        return Err(Error::InvalidWidths { widths: Vec::new() });
    }
    layers
        .windows(2)
        .try_for_each(|pair| check_shape("layer inputs", pair[0].outputs(), pair[1].inputs()))
}

/// The input's width, then each layer's.
pub(crate) fn widths(layers: &[Layer]) -> Vec<usize> {
    layers.first().map(Layer::inputs).into_iter().chain(layers.iter().map(Layer::outputs)).collect()
}

pub(crate) fn weight_count(layers: &[Layer]) -> usize {
    layers.iter().map(Layer::weight_count).sum()
}
