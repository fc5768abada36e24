//! What the units of a trained code do, on a sample of the training rows.

use ndarray::{Array2, Axis};

use crate::backend::Compiled;
use crate::model::{Network, Readout};
use crate::training::Dataset;
use crate::{Activation, Layer, Result};

/// A unit is dead if its range is no more than this share of the widest.
const DEAD: f32 = 1e-3;

/// The outputs of an encoder, with a row for each sampled row.
pub(crate) struct Units(Array2<f32>);

impl Units {
    pub fn observe(data: &mut Dataset<'_>, encoder: &[Layer]) -> Result<Self> {
        let network =
            Compiled::new(Network::new(data.scaler.clone(), encoder.to_vec(), Vec::new()));
        let sample = data.rows.with_sample(data.scaler.len(), |x, picked, _| {
            x.copy_rows(&Vec::from_iter(picked.iter().map(|&row| row as usize)))
        })?;
        network.pipeline().threads(data.threads).table(sample.table(), Readout::Outputs).map(Self)
    }

    /// How many give the same for every row.
    pub fn dead(&self) -> usize {
        let ranges = self.0.fold_axis(Axis(0), f32::MIN, |most, &y| most.max(y))
            - self.0.fold_axis(Axis(0), f32::MAX, |least, &y| least.min(y));
        let widest = ranges.fold(0.0, |widest: f32, &range| widest.max(range));
        ranges.iter().filter(|&&range| range <= DEAD * widest).count()
    }

    /// Their `layer`, with each ReLU unit silent for all but one row in so many `rivals`.
    pub fn thinned(&self, layer: Layer, rivals: usize) -> Layer {
        let rank = self.0.nrows().div_ceil(rivals);
        let threshold = |outputs: ndarray::ArrayView1<'_, f32>| {
            let mut outputs = outputs.to_vec();
            outputs.sort_by(|a, b| b.total_cmp(a));
            outputs
                .get(rank)
                .copied()
                .filter(|_| layer.activation == Activation::Relu)
                .unwrap_or(0.0)
        };
        let bias = &layer.bias() - self.0.map_axis(Axis(0), threshold);
        layer.with_bias(bias)
    }
}
