//! Layers, dense and local.

use super::graph::{Graph, Value};
use super::proto::Attribute;
use crate::{Activation, Layer, Local, Pooling};

/// A layer whose weights are in the graph, and can be applied any number of times.
pub(super) struct Placed {
    weights: Value,
    bias: Value,
    layer: Layer,
}

impl Graph {
    pub fn place(&mut self, layers: &[Layer]) -> Vec<Placed> {
        let place = |layer: &Layer| Placed {
            weights: match layer.local() {
                Some(_) => self.array(&layer.filters()),
                None => self.array(&layer.weights()),
            },
            bias: self.array(&layer.bias()),
            layer: layer.clone(),
        };
        layers.iter().map(place).collect()
    }

    pub fn forward(&mut self, layers: &[Placed], mut rows: Value) -> Value {
        let (local, dense) =
            layers.split_at(layers.partition_point(|own| own.layer.local().is_some()));
        if let Some(first) = local.first() {
            // ONNX's images have their channels first.
            let [height, width, channels] = first.layer.input_shape().map(|side| side as i64);
            let shape = self.list(&[-1, height, width, channels]);
            let images = self.apply("Reshape", &[rows, shape]);
            let images =
                self.apply_all("Transpose", &[images], vec![Attribute::list("perm", [0, 3, 1, 2])]);
            let maps = local.iter().fold(images, |images, layer| self.convolve(layer, images));
            let maps =
                self.apply_all("Transpose", &[maps], vec![Attribute::list("perm", [0, 2, 3, 1])]);
            rows = self.apply("Flatten", &[maps]);
        }
        dense.iter().fold(rows, |inputs, Placed { weights, bias, layer }| {
            let sums = self.apply("Gemm", &[inputs, *weights, *bias]);
            let outputs = self.activate(layer.activation, sums);
            layer.winners.map_or(outputs, |k| self.keep_largest(outputs, k))
        })
    }

    /// Adds layers that are applied only once.
    pub fn layers(&mut self, layers: &[Layer], inputs: Value) -> Value {
        let layers = self.place(layers);
        self.forward(&layers, inputs)
    }

    fn convolve(&mut self, Placed { weights, bias, layer }: &Placed, images: Value) -> Value {
        let Local { patch, stride, padding: [top, left], pooling, pool, pool_stride, .. } =
            layer.as_local().local;
        let window = |size: [usize; 2], stride: [usize; 2]| {
            vec![Attribute::list("kernel_shape", size), Attribute::list("strides", stride)]
        };
        let attributes =
            [window(patch, stride), vec![Attribute::list("pads", [top, left, top, left])]];
        let sums = self.apply_all("Conv", &[images, *weights, *bias], attributes.concat());
        let maps = self.activate(layer.activation, sums);
        match pooling {
            _ if [pool, pool_stride] == [[1; 2]; 2] => maps,
            Pooling::Max => self.apply_all("MaxPool", &[maps], window(pool, pool_stride)),
            Pooling::Mean => self.apply_all("AveragePool", &[maps], window(pool, pool_stride)),
        }
    }

    fn activate(&mut self, activation: Activation, sums: Value) -> Value {
        match activation {
            Activation::Tanh => self.apply("Tanh", &[sums]),
            Activation::Logistic => self.apply("Sigmoid", &[sums]),
            Activation::Relu => self.apply("Relu", &[sums]),
            Activation::Linear => sums,
        }
    }

    fn keep_largest(&mut self, outputs: Value, k: usize) -> Value {
        let count = self.list(&[k as i64]);
        let largest = self.apply("TopK", &[outputs, count]);
        let least = self.slice(largest, k - 1..k);
        let loses = self.apply("Less", &[outputs, least]);
        self.zero_where(Some(loses), outputs)
    }
}
