//! One dense layer.

use std::fmt;

use ndarray::{ArcArray2, Array1, Array2, ArrayRef1, ArrayRef2, ArrayView1, ArrayView2, Axis};
use ndarray_rand::RandomExt;
use rand::SeedableRng;
use rand_distr::Uniform;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::data::{Scaler, Table};
use crate::error::check_shape;
use crate::random::Key;
use crate::{Activation, Error, Float, Result};

/// The most weights, biases included, that a list of widths may ask for. Training this many takes
/// over 6 GB, with the decoders and Adam's state.
pub const MAX_WEIGHTS: usize = 1 << 28;

/// `outputs = activation(inputs · weights + bias)`, in scaled units.
#[derive(Clone, PartialEq)]
pub struct Layer {
    weights: ArcArray2<f32>,
    bias: Array1<f32>,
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
        Ok(Self::from_weights(weights, activation).with_bias(bias))
    }

    /// A layer with a bias of 0.
    pub(crate) fn from_weights(weights: Array2<f32>, activation: Activation) -> Self {
        Self { bias: Array1::zeros(weights.ncols()), weights: weights.into(), activation }
    }

    pub(crate) fn zeros(inputs: usize, outputs: usize, activation: Activation) -> Self {
        Self::from_weights(Array2::zeros((inputs, outputs)), activation)
    }

    /// A layer with these weights transposed, and a bias of 0.
    pub(crate) fn transposed(&self, activation: Activation) -> Self {
        Self {
            weights: self.weights.clone().reversed_axes(),
            bias: Array1::zeros(self.inputs()),
            activation,
        }
    }

    /// Glorot and Bengio's uniform initialisation.
    pub(crate) fn random(inputs: usize, outputs: usize, activation: Activation, key: Key) -> Self {
        let bound = (6.0 / (inputs + outputs) as f32).sqrt();
        let uniform = Uniform::new_inclusive(-bound, bound).expect("the bound is finite");
        let mut generator = Xoshiro256PlusPlus::seed_from_u64(key.0);
        Self::from_weights(
            Array2::random_using((inputs, outputs), uniform, &mut generator),
            activation,
        )
    }

    pub(crate) fn with_bias(mut self, bias: impl IntoIterator<Item = f32>) -> Self {
        self.bias.iter_mut().zip(bias).for_each(|(cell, value)| *cell = value);
        self
    }

    /// The layer that computes, on rows scaled by `new`, what this one does on rows scaled by `old`.
    fn rescaled(&self, old: &Scaler, new: &Scaler) -> Self {
        let inputs = (0..old.len())
            .map(|j| old.encoding.as_ref().map_or(j, |encoding| encoding.span(j).start));
        let (old, new) = (old.affine(), new.affine());
        let (mut weights, mut bias) = (self.weights(), self.bias().mapv(f64::from));
        for (i, input) in inputs.enumerate() {
            let mut row = weights.row_mut(input);
            bias.scaled_add((new.centre[i] - old.centre[i]) * old.factor[i], &row.mapv(f64::from));
            row *= (new.spread[i] * old.factor[i]) as f32;
        }
        Self::from_weights(weights, self.activation).with_bias(bias.mapv(|b| b as f32))
    }

    /// This first layer, for rows scaled by `new` instead of `old`. It computes what it did, so an input
    /// that was always 0 starts without weights.
    pub(crate) fn carried_over(&self, old: &Scaler, new: &Scaler) -> Self {
        let mut kept = vec![1.0; self.inputs()];
        old.inputs_woken_by(new).into_iter().for_each(|input| kept[input] = 0.0);
        if old.rule == new.rule { self.clone() } else { self.rescaled(old, new) }
            .with_inputs_scaled(&kept)
    }

    /// This layer with each input's weights multiplied by its entry in `factors`.
    pub(crate) fn with_inputs_scaled(mut self, factors: &[f32]) -> Self {
        self.weights *= &ArrayView1::from(factors).insert_axis(Axis(1));
        self
    }

    /// This layer with only some of its `outputs`.
    pub(crate) fn only_outputs(&self, outputs: &[usize]) -> Self {
        let weight = |(input, own): (usize, usize)| self.weights[[input, outputs[own]]];
        Self::from_weights(
            Array2::from_shape_fn((self.inputs(), outputs.len()), weight),
            self.activation,
        )
        .with_bias(outputs.iter().map(|&output| self.bias[output]))
    }

    pub(crate) fn is_finite(&self) -> bool {
        // Without an early exit, this is vectorised.
        self.weights.fold(self.bias.iter().all(|b| b.is_finite()), |all, w| all & w.is_finite())
    }

    /// The weights themselves, `inputs × outputs`, in any layout.
    pub(crate) fn matrix(&self) -> ArrayView2<'_, f32> {
        self.weights.view()
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.weights.nrows()
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.weights.ncols()
    }

    /// A copy of the weights, `inputs × outputs`.
    pub fn weights(&self) -> Array2<f32> {
        self.weights.as_standard_layout().into_owned()
    }

    /// The bias of each output.
    pub fn bias(&self) -> ArrayView1<'_, f32> {
        self.bias.view()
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

impl fmt::Debug for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Layer({} → {}, {:?})", self.inputs(), self.outputs(), self.activation)
    }
}

fn narrow(values: Table<'_>, what: &'static str) -> Result<Array2<f32>> {
    values.refuse(what, |_, _, value| !(value as f32).is_finite())?;
    Ok(Array2::from_shape_fn((values.rows(), values.columns()), |(i, j)| values.get(i, j) as f32))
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
