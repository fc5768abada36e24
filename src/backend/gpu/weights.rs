//! A layer in the adapter's memory, and its three products.

use ndarray::{Array2, ArrayView2, s};

use super::code::Code;
use super::plan::Plan;
use super::product::Product;
use super::recorder::Recorder;
use super::tensor::{Extent, Tensor};
use super::{Gpu, local};
use crate::{Layer, Result};

/// A layer's weights. After their rows, which are padded to whole quads, comes the bias.
pub(super) struct Weights {
    /// The layer as it was first given.
    pub layer: Layer,
    pub tensor: Tensor,
}

impl Weights {
    pub fn upload(gpu: &Gpu, layers: &[Layer]) -> Result<Vec<Self>> {
        let upload = |layer: &Layer| {
            let tensor = gpu.matrix(layer.fan_in().next_multiple_of(4) + 1, layer.units())?;
            let weights = Self { layer: layer.clone(), tensor };
            weights.set(gpu, layer).map(|()| weights)
        };
        layers.iter().map(upload).collect()
    }

    pub fn set(&self, gpu: &Gpu, layer: &Layer) -> Result<()> {
        let mut cells = Array2::zeros((self.bias_row() + 1, self.tensor.pitch()));
        cells.slice_mut(s![..layer.fan_in(), ..layer.units()]).assign(&layer.matrix());
        cells.slice_mut(s![-1, ..layer.units()]).assign(&layer.bias());
        gpu.write(&self.tensor.buffer, 0, cells.as_slice().expect("it is new"))
    }

    /// Some layers as they are now.
    pub fn download(gpu: &Gpu, layers: &[Self]) -> Result<Vec<Layer>> {
        let tensors = Vec::from_iter(layers.iter().map(|own| (&own.tensor, own.bias_row() + 1)));
        let downloads = Recorder::new(gpu).download(&tensors)?;
        let rebuild = |Self { layer, .. }: &Self, cells: ArrayView2<'_, f32>| {
            let weights = cells.slice(s![..layer.fan_in(), ..]).to_owned();
            layer.with_weights(weights).with_bias(cells.slice(s![-1, ..]).iter().copied())
        };
        let read = layers.iter().zip(downloads);
        read.map(|(own, download)| download.read(gpu, |cells| rebuild(own, cells))).collect()
    }

    pub fn bias_row(&self) -> usize {
        self.tensor.rows.extra - 1
    }

    /// The rows of its sums, which are one for each patch of the `inputs`.
    pub fn rows(&self, inputs: &Tensor) -> Extent {
        inputs.rows.times(self.layer.as_local().patches().count())
    }

    /// The most cells that one row takes in any tensor of the forward pass.
    pub fn breadth(&self) -> usize {
        let map = self.layer.as_local().patches().count() * self.tensor.pitch();
        map.max(self.layer.inputs().next_multiple_of(4))
    }

    /// Gives `finish` the sums `x·W`. With `$output(j, sum)` it can turn them into outputs.
    pub fn apply(&self, plan: &mut Plan<'_>, inputs: &Tensor, finish: Code) -> Result<()> {
        let finish = (finish.quads("biases", &self.tensor))
            .count("bias_row", self.bias_row())
            .count("units", self.tensor.columns)
            .count("activation", self.layer.activation as usize)
            .text(
                "fn $output(j: u32, sum: vec4f) -> vec4f {
                    let y = activate($activation, sum + $biases($bias_row, j));
                    return select(vec4f(), y, within(j, $units));
                }",
            );
        let left = "fn $left(i: u32, j: u32) -> vec4f { return $inputs(i, j); }";
        plan.multiply(Product {
            rows: self.rows(inputs),
            columns: self.tensor.columns,
            depth: Extent::fixed(self.layer.fan_in()),
            sides: self.reading(inputs).text(left).quads("right", &self.tensor),
            is_deep: [false, true],
            finish,
        })
    }

    /// `δ·Wᵀ`, after the code's `$pulled(i, j, sum)`, with a row for each patch.
    pub fn pull_back(&self, plan: &mut Plan<'_>, deltas: &Tensor, pulled: Code) -> Result<Tensor> {
        let below = plan.tensor(deltas.rows, self.layer.fan_in())?;
        plan.multiply(Product {
            rows: deltas.rows,
            columns: below.columns,
            depth: Extent::fixed(deltas.columns),
            sides: Code::default().quads("left", deltas).quads("right", &self.tensor),
            is_deep: [false, false],
            finish: pulled.quads_mut("below", &below).text(
                "fn $finish(i: u32, j: u32, sum: vec4f) { $set_below(i, j, $pulled(i, j, sum)); }",
            ),
        })?;
        Ok(below)
    }

    /// The gradient of the `inputs`.
    pub fn of_inputs(&self, plan: &mut Plan<'_>, [inputs, deltas]: [&Tensor; 2]) -> Result<Tensor> {
        let plain = Code::new("fn $pulled(i: u32, j: u32, sum: vec4f) -> vec4f { return sum; }");
        let of_patches = self.pull_back(plan, deltas, plain)?;
        match self.layer.geometry {
            Some(geometry) => local::unpatch(plan, geometry, &of_patches, inputs),
            None => Ok(of_patches),
        }
    }

    /// Gives `finish` the gradient `xᵀ·δ`. A column of ones beside `x` gives the bias's as its last row.
    pub fn gradient(
        &self,
        plan: &mut Plan<'_>,
        [inputs, deltas]: [&Tensor; 2],
        finish: Code,
    ) -> Result<()> {
        let sides = self.reading(inputs).quads("right", deltas).count("ones", self.bias_row() / 4);
        let sides = sides.text(
            "fn $left(i: u32, j: u32) -> vec4f {
                if j == $ones { return vec4f(1, 0, 0, 0); }
                return $inputs(i, j);
            }",
        );
        let Tensor { rows, columns, .. } = self.tensor;
        let (depth, is_deep) = (deltas.rows, [true, true]);
        plan.multiply(Product { rows, columns, depth, sides, is_deep, finish })
    }

    /// Defines `$inputs(i, j)` as quads of what its units see.
    fn reading(&self, inputs: &Tensor) -> Code {
        match self.layer.geometry {
            Some(geometry) => local::patches(geometry, inputs),
            None => Code::default().quads("inputs", inputs),
        }
    }
}
