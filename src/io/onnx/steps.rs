//! The steps that models share, each the twin of one in `Scaler` or `Pipeline`.

use super::graph::{Element, Graph, Type, Value};
use crate::data::Scaler;
use crate::kernels::restore::Units;
use crate::{Activation, Layer};

/// A network's input.
#[derive(Clone, Copy)]
pub(super) struct Input {
    /// In the caller's units, as `f64`.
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
    /// Declares the input, then clips and scales it.
    pub fn scaled_input(&mut self, scaler: &Scaler) -> Input {
        let (x, affine) = (self.input(scaler.columns()), scaler.affine());
        let missing = scaler.allow_missing.then(|| self.apply("IsNaN", &[x]));
        let clipped = self.clamp(x, &affine.low, &affine.high);
        let centred = self.by_column("Sub", clipped, &affine.centre);
        let scaled = self.by_column("Mul", centred, &affine.factor);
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

    /// A network's `outputs` in the caller's units, as `f64`.
    pub fn restore(&mut self, scaler: &Scaler, outputs: Value) -> Value {
        let stretched = self.stretch(scaler, outputs);
        self.by_column("Add", stretched, &scaler.affine().centre)
    }

    /// Each row's squared distance from a network's `outputs`, without its missing cells.
    pub fn errors(&mut self, scaler: &Scaler, outputs: Value, rows: Input, units: Units) -> Value {
        let stretched = self.stretch(scaler, outputs);
        let centred = self.by_column("Sub", rows.x, &scaler.affine().centre);
        let mut residuals = self.apply("Sub", &[stretched, centred]);
        if units == Units::Scaled {
            residuals = self.by_column("Mul", residuals, &scaler.affine().factor);
        }
        let residuals = self.zero_where(rows.missing, residuals);
        let errors = self.sums_of_squares(residuals);
        let largest = if self.cells == Type::Float { f32::MAX.into() } else { f64::MAX };
        self.by_column("Min", errors, &[largest])
    }

    pub fn sums_of_squares(&mut self, rows: Value) -> Value {
        let (squares, axes) = (self.apply("Mul", &[rows, rows]), self.list(&[1_i64]));
        self.apply_with("ReduceSum", &[squares, axes], &[("keepdims", 0)])
    }

    pub fn clamp<T: Element>(&mut self, rows: Value, low: &[T], high: &[T]) -> Value {
        let raised = self.by_column("Max", rows, low);
        self.by_column("Min", raised, high)
    }

    fn stretch(&mut self, scaler: &Scaler, outputs: Value) -> Value {
        let outputs = self.cast(outputs, Type::Double);
        self.by_column("Mul", outputs, &scaler.affine().spread)
    }

    fn zero_where(&mut self, missing: Option<Value>, rows: Value) -> Value {
        let Some(missing) = missing else { return rows };
        let zero = self.list(&[0.0_f64]);
        self.apply("Where", &[missing, zero, rows])
    }
}
