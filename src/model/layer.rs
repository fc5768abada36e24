//! One layer, dense or local.

use std::fmt;

use ndarray::{
    ArcArray2, Array1, Array2, Array4, ArrayRef1, ArrayRef2, ArrayView1, ArrayView2, Axis,
};
use ndarray_rand::RandomExt;
use rand::SeedableRng;
use rand_distr::Uniform;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{Geometry, Local, Sides};
use crate::data::{Scaler, Table};
use crate::error::check_shape;
use crate::random::Key;
use crate::{Activation, Error, Float, Result};

/// The most weights, biases included, that a list of widths may ask for. Training this many takes
/// over 6 GB, with the decoders and Adam's state.
pub const MAX_WEIGHTS: usize = 1 << 28;

/// `outputs = activation(inputs · weights + bias)`, in scaled units. A [`Local`] layer computes that for
/// every patch of an image, and pools the results.
#[derive(Clone, PartialEq)]
pub struct Layer {
    weights: ArcArray2<f32>,
    bias: Array1<f32>,
    pub(crate) activation: Activation,
    pub(crate) geometry: Option<Geometry>,
    /// How many of a row's largest outputs a dense layer keeps, if the others become 0.
    pub(crate) winners: Option<usize>,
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

    /// These weights as a `local` layer on images of this height, width and number of channels. There must
    /// be a row of them for each cell of a patch, in that order, and a column for each unit.
    ///
    /// ```
    /// use layerwise::{Activation, Layer, Local, Stack, ndarray::array};
    ///
    /// let rise = Layer::new(&array![[-1.0], [1.0]], &array![0.0], Activation::Relu)?;
    /// let rise = rise.on_patches([1, 5, 1], Local::new(1, [1, 2]).max_pool([1, 2], [1, 2]))?;
    /// let signal = array![[0.0, 3.0, 1.0, 2.0, 0.0]];
    /// assert_eq!(Stack::from_layers(&[rise])?.encode(&signal)?, array![[3.0, 1.0]]);
    /// # Ok::<(), layerwise::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `local` does not fit the `image`, or the weights do not have its shape.
    pub fn on_patches(self, image: [usize; 3], local: Local) -> Result<Self> {
        let geometry = Geometry::new(image, local)?;
        check_shape(
            "rows of weights, one for each cell of a patch",
            geometry.patch_cells(),
            self.fan_in(),
        )?;
        check_shape("columns of weights, one for each unit", local.units, self.units())?;
        Ok(self.placed(geometry))
    }

    /// This layer at every place of a `geometry` that its weights suit. Its units no longer compete.
    pub(crate) fn placed(self, geometry: Geometry) -> Self {
        Self { geometry: Some(geometry), winners: None, ..self }
    }

    /// A dense layer with a bias of 0.
    pub(crate) fn from_weights(weights: Array2<f32>, activation: Activation) -> Self {
        let bias = Array1::zeros(weights.ncols());
        Self { weights: weights.into(), bias, activation, geometry: None, winners: None }
    }

    /// This layer with other `weights` of the same shape.
    pub(crate) fn with_weights(&self, weights: Array2<f32>) -> Self {
        Self { weights: weights.into(), ..self.clone() }
    }

    pub(crate) fn zeros(inputs: usize, outputs: usize, activation: Activation) -> Self {
        Self::from_weights(Array2::zeros((inputs, outputs)), activation)
    }

    /// A layer with these weights transposed, and a bias of 0.
    pub(crate) fn transposed(&self, activation: Activation) -> Self {
        Self {
            weights: self.weights.clone().reversed_axes(),
            bias: Array1::zeros(self.fan_in()),
            activation,
            geometry: None,
            winners: None,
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
        // Each column with its row of weights. The first pixel's columns stand for their channels.
        let inputs =
            match self.geometry {
                Some(geometry) => {
                    Vec::from_iter((0..self.fan_in()).map(|row| (row % geometry.channels(), row)))
                }
                None => Vec::from_iter((0..old.len()).map(|j| {
                    (j, old.encoding.as_ref().map_or(j, |encoding| encoding.span(j).start))
                })),
            };
        let (old, new) = (old.affine(), new.affine());
        let (mut weights, mut bias) = (self.weights(), self.bias().mapv(f64::from));
        for (i, input) in inputs {
            let mut row = weights.row_mut(input);
            bias.scaled_add((new.centre[i] - old.centre[i]) * old.factor[i], &row.mapv(f64::from));
            row *= (new.spread[i] * old.factor[i]) as f32;
        }
        self.with_weights(weights).with_bias(bias.mapv(|b| b as f32))
    }

    /// This first layer, for rows scaled by `new` instead of `old`. It computes what it did, so an input
    /// that was always 0 starts without weights.
    pub(crate) fn carried_over(&self, old: &Scaler, new: &Scaler) -> Self {
        let mut kept = vec![1.0; self.inputs()];
        old.inputs_woken_by(new).into_iter().for_each(|input| kept[input] = 0.0);
        if let Some(channels) = self.geometry.map(|geometry| geometry.channels()) {
            kept = kept[..channels].repeat(self.fan_in() / channels);
        }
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

    /// The inputs of one unit.
    pub(crate) fn fan_in(&self) -> usize {
        self.weights.nrows()
    }

    /// The multiply-adds for one row.
    pub(crate) fn work(&self) -> usize {
        self.weight_count() * self.geometry.map_or(1, |geometry| geometry.patches().count())
    }

    /// Whether it is dense, and keeps all of its outputs.
    pub(crate) fn is_plain(&self) -> bool {
        self.geometry.is_none() && self.winners.is_none()
    }

    /// Its own geometry, or for a dense layer that of one pixel.
    pub(crate) fn as_local(&self) -> Geometry {
        self.geometry.unwrap_or(Geometry::whole(self.fan_in(), self.units()))
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.geometry.map_or(self.fan_in(), |geometry| geometry.image.iter().product())
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.geometry.map_or(self.units(), |geometry| geometry.output_shape().iter().product())
    }

    /// The number of units. Each has one output in a dense layer, and one for each pool in a local one.
    pub fn units(&self) -> usize {
        self.weights.ncols()
    }

    /// Its patches and pools, unless it is dense.
    pub fn local(&self) -> Option<Local> {
        self.geometry.map(|geometry| geometry.local)
    }

    /// The height, width and channels of its inputs. A dense layer has `[1, 1, inputs]`.
    pub fn input_shape(&self) -> [usize; 3] {
        self.as_local().image
    }

    /// Likewise of what one unit sees.
    pub fn patch_shape(&self) -> [usize; 3] {
        self.as_local().patch_shape()
    }

    /// Likewise of its outputs.
    pub fn output_shape(&self) -> [usize; 3] {
        self.as_local().output_shape()
    }

    /// The k of [`Sparsity::TopK`](crate::Sparsity::TopK), if it keeps only a row's largest outputs.
    pub fn top_k(&self) -> Option<usize> {
        self.winners
    }

    /// A copy of the weights: a row for each input, or each cell of a patch, and a column for each unit.
    pub fn weights(&self) -> Array2<f32> {
        self.weights.as_standard_layout().into_owned()
    }

    /// A copy of the weights as units × channels × height × width, which is how PyTorch and ONNX hold a
    /// local layer's.
    pub fn filters(&self) -> Array4<f32> {
        let [height, width, channels] = self.patch_shape();
        let filters = self.weights().into_shape_with_order((height, width, channels, self.units()));
        filters
            .expect("there is a row for each cell")
            .permuted_axes([3, 2, 0, 1])
            .as_standard_layout()
            .into_owned()
    }

    /// The bias of each unit.
    pub fn bias(&self) -> ArrayView1<'_, f32> {
        self.bias.view()
    }

    /// The function applied to the weighted sums.
    pub fn activation(&self) -> Activation {
        self.activation
    }

    /// The number of weights, biases included.
    pub fn weight_count(&self) -> usize {
        (self.fan_in() + 1) * self.units()
    }
}

impl fmt::Debug for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let skipped = if self.geometry.is_some() { 0 } else { 2 };
        let [from, to] = [self.input_shape(), self.output_shape()];
        write!(
            f,
            "Layer({} → {}, {:?})",
            Sides(&from[skipped..]),
            Sides(&to[skipped..]),
            self.activation
        )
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
    layers.windows(2).try_for_each(|pair| {
        check_shape("layer inputs", pair[0].outputs(), pair[1].inputs())?;
        if pair[0].geometry.is_none() && pair[1].geometry.is_some() {
            return Err(Error::Conflict("local layers come before dense ones"));
        }
        let (given, taken) = (pair[0].output_shape(), pair[1].input_shape());
        let sides = ["lines of pixels", "pixels in a line"].into_iter().enumerate();
        sides
            .filter(|_| pair[1].geometry.is_some())
            .try_for_each(|(axis, what)| check_shape(what, given[axis], taken[axis]))
    })
}

/// The input's width, then each layer's.
pub(crate) fn widths(layers: &[Layer]) -> Vec<usize> {
    layers.first().map(Layer::inputs).into_iter().chain(layers.iter().map(Layer::outputs)).collect()
}

pub(crate) fn weight_count(layers: &[Layer]) -> usize {
    layers.iter().map(Layer::weight_count).sum()
}
