//! The steps that models share, each the twin of one in `Scaler` or `Pipeline`.

use ndarray::aview1;

use super::graph::{Graph, Type, Value};
use crate::data::Scaler;
use crate::kernels::Number;
use crate::kernels::restore::Units;
use crate::{Activation, Layer};

/// A network's input.
#[derive(Clone, Copy)]
pub(super) struct Input {
    /// In the caller's units.
    pub x: Value,
    /// As the first layer takes them.
    pub scaled: Value,
    /// Which cells are missing, if any may be.
    pub missing: Option<Value>,
}

/// A layer whose weights are in the graph, and can be applied any number of times.
pub(super) struct Dense {
    weights: Value,
    bias: Value,
    activation: Activation,
}

impl Graph {
    /// The type to compute in, for columns with these centres and spreads. Some runtimes have no
    /// `float64`, so it is the caller's type unless a column is beyond the range of `float32`.
    pub fn precision(&self, centres: &[f64], spreads: &[f64]) -> Type {
        let fits = centres.iter().all(|centre| centre.abs() < 1e30)
            && spreads.iter().all(|&spread| spread == 0.0 || (1e-30..1e30).contains(&spread));
        if fits { self.cells } else { Type::Double }
    }

    fn precision_for(&self, scaler: &Scaler) -> Type {
        self.precision(&scaler.affine().centre, &scaler.affine().spread)
    }

    /// Declares the input, then clips and scales it.
    pub fn scaled_input(&mut self, scaler: &Scaler) -> Input {
        let (x, affine) = (self.input(scaler.len(), self.precision_for(scaler)), scaler.affine());
        // tract has no `IsNaN` for `float64`.
        let missing = scaler.allow_missing.then(|| {
            let present = self.apply("Equal", &[x, x]);
            self.apply("Not", &[present])
        });
        // The bounds are centred too, so that rounding them does not depend on the column's offset.
        let [low, high] = [&affine.low, &affine.high]
            .map(|bounds| Vec::from_iter(bounds.iter().zip(&affine.centre).map(|(b, c)| b - c)));
        let centred = self.subtract_centre(x, &affine.centre);
        let clipped = self.clamp(centred, &low, &high);
        let scaled = self.by_column("Mul", clipped, &affine.factor);
        let scaled = self.zero_where(missing, scaled);
        Input { x, scaled: self.cast(scaled, Type::Float), missing }
    }

    pub fn dense(&mut self, layers: &[Layer]) -> Vec<Dense> {
        let dense = |layer: &Layer| Dense {
            weights: self.array(&layer.weights()),
            bias: self.array(&layer.bias()),
            activation: layer.activation,
        };
        layers.iter().map(dense).collect()
    }

    pub fn forward(&mut self, layers: &[Dense], inputs: Value) -> Value {
        layers.iter().fold(inputs, |inputs, layer| {
            let sums = self.apply("Gemm", &[inputs, layer.weights, layer.bias]);
            match layer.activation {
                Activation::Tanh => self.apply("Tanh", &[sums]),
                Activation::Logistic => self.apply("Sigmoid", &[sums]),
                Activation::Relu => self.apply("Relu", &[sums]),
                Activation::Linear => sums,
            }
        })
    }

    /// Adds layers that are applied only once.
    pub fn layers(&mut self, layers: &[Layer], inputs: Value) -> Value {
        let layers = self.dense(layers);
        self.forward(&layers, inputs)
    }

    /// A network's `outputs` in the caller's units.
    pub fn restore(&mut self, scaler: &Scaler, outputs: Value) -> Value {
        let stretched = self.stretch(scaler, outputs);
        self.add_centre(stretched, &scaler.affine().centre)
    }

    /// Each row's squared distance from a network's `outputs`, without its missing cells.
    pub fn errors(&mut self, scaler: &Scaler, outputs: Value, rows: Input, units: Units) -> Value {
        let stretched = self.stretch(scaler, outputs);
        let x = self.cast(rows.x, stretched.cells);
        let centred = self.subtract_centre(x, &scaler.affine().centre);
        let mut residuals = self.apply("Sub", &[stretched, centred]);
        if units == Units::Scaled {
            residuals = self.by_column("Mul", residuals, &scaler.affine().factor);
        }
        let residuals = self.zero_where(rows.missing, residuals);
        let errors = self.sums_of_squares(residuals);
        let largest = if self.cells == Type::Float { f32::MAX.into() } else { f64::MAX };
        self.by_column("Min", errors, &[largest])
    }

    pub fn subtract_centre(&mut self, rows: Value, centre: &[f64]) -> Value {
        terms(centre, rows.cells).iter().fold(rows, |rows, term| self.by_column("Sub", rows, term))
    }

    pub fn add_centre(&mut self, rows: Value, centre: &[f64]) -> Value {
        terms(centre, rows.cells).iter().rfold(rows, |rows, term| self.by_column("Add", rows, term))
    }

    pub fn sums_of_squares(&mut self, rows: Value) -> Value {
        let (squares, axes) = (self.apply("Mul", &[rows, rows]), self.list(&[1_i64]));
        self.apply_with("ReduceSum", &[squares, axes], &[("keepdims", 0)])
    }

    pub fn clamp<T: Number>(&mut self, rows: Value, low: &[T], high: &[T]) -> Value {
        let raised = self.by_column("Max", rows, low);
        self.by_column("Min", raised, high)
    }

    fn stretch(&mut self, scaler: &Scaler, outputs: Value) -> Value {
        let outputs = self.cast(outputs, self.precision_for(scaler));
        self.by_column("Mul", outputs, &scaler.affine().spread)
    }

    fn zero_where(&mut self, missing: Option<Value>, rows: Value) -> Value {
        let Some(missing) = missing else { return rows };
        let zero = self.reals(&aview1(&[0.0]), rows);
        self.apply("Where", &[missing, zero, rows])
    }
}

/// `values` as a sum of terms of this type, the largest first. One `float32` would misplace a column
/// that lies far from 0, so a second holds what rounding took from the first.
fn terms(values: &[f64], cells: Type) -> Vec<Vec<f64>> {
    let rest = values.iter().map(|&value| value - f64::from(value as f32)).collect();
    if cells == Type::Double { vec![values.into()] } else { vec![values.into(), rest] }
}
