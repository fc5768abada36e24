//! The stack that [`Pretrainer::images`](crate::Pretrainer::images) trains. Each layer is still one
//! d–h–d autoencoder, whose rows are patches, and whose encoder is then applied at every place.

use ndarray::{Array2, ArrayView2, Axis, Slice};

use super::frame::Frame;
use super::greedy::{LayerConfig, Pretrained};
use super::patches::Patches;
use crate::autoencoder::reconstruction::Output;
use crate::data::{Rows, Table};
use crate::model::Geometry;
use crate::random::Stream;
use crate::training::{Dataset, Defaults, Trained};
use crate::{Activation, Layer, Local, Noise, Result, Sparsity, Stage};

pub(super) const DEFAULTS: Defaults = Defaults { batch_size: 256, steps: 450, ..Defaults::PLAIN };
/// The dense layer that follows the chosen local ones.
pub(super) const DENSE_WIDTH: usize = 256;
/// The units of the first local layer, of any in the middle, and of the last.
const UNITS: [usize; 3] = [32, 64, 128];

/// The noise and sparsity of a local layer, or of a dense one. That sees a whole image, which can be
/// told through far more noise than a patch.
pub(super) fn demands(is_local: bool) -> (Noise, Sparsity) {
    match is_local {
        true => (Noise::Gaussian(1.0), Sparsity::Lifetime(16)),
        false => (Noise::Gaussian(3.0), Sparsity::Lifetime(4)),
    }
}

/// The local layers for images of this `shape`: at least two. Each shrinks the longer sides, until the last
/// can pool in three overlapping parts along each, and so says roughly where its patterns are.
pub(super) fn layers_for([height, width, _]: [usize; 3]) -> Vec<Local> {
    // A signal has one side to do the work of an image's two.
    let (wide, narrow, shrink, short) =
        if height.min(width) == 1 { (9, 7, 4, 80) } else { (5, 3, 2, 20) };
    let (mut layers, mut sides) = (Vec::new(), [height, width]);
    loop {
        let is_first = layers.is_empty();
        let patch = sides.map(|side| side.min(if is_first && side >= 12 { wide } else { narrow }));
        // A side of less than four patches cannot spare its edges.
        let padding =
            [0, 1].map(|axis| usize::from(sides[axis] < 4 * patch[axis]) * (patch[axis] - 1) / 2);
        let places = [0, 1].map(|axis| sides[axis] + 2 * padding[axis] - patch[axis] + 1);
        let local = |units: usize| Local::new(units, patch).padding(padding);
        if !is_first && sides.iter().all(|&side| side <= short) {
            let stride = places.map(|places| ((places - 1) / 3).max(1));
            let pool = [0, 1].map(|axis| places[axis].saturating_sub(2 * stride[axis]).max(1));
            layers.push(local(UNITS[2]).max_pool(pool, stride));
            return layers;
        }
        let pool = places.map(|places| if places >= 6 * shrink { shrink } else { 1 });
        layers.push(local(UNITS[usize::from(!is_first)]).max_pool(pool, pool));
        sides = [0, 1].map(|axis| places[axis] / pool[axis]);
    }
}

/// Trains one layer for each of the `configs`. The first have these `geometries`, and the rest are dense.
pub(super) fn pretrain(
    data: &mut Dataset<'_>,
    configs: &[LayerConfig],
    geometries: &[Geometry],
) -> Result<Pretrained> {
    let mut stack = Pretrained::default();
    for (index, config) in configs.iter().enumerate() {
        let (stage, geometry) = (Stage::Layer(index + 1), geometries.get(index).copied());
        let inputs = stack.encoders.last().map_or(data.scaler.len(), Layer::outputs);
        let key = config.training.stage_key(stage).stream(Stream::Patches);
        let Patches { training: mut patches, validation } = Patches::sample(
            data,
            &stack.encoders,
            geometry.unwrap_or(Geometry::whole(inputs, config.width)),
            (&config.training, key),
        )?;
        let stride = patches.nrows().div_ceil(2048) as isize;
        let some = patches.slice_axis(Axis(0), Slice::new(0, None, stride)).to_owned();

        let learns = !stack.was_stopped() && !config.training.skips_training();
        let frame = Frame::fit(&mut patches, learns && index == 0);
        let validation = validation.map(|patches| frame.apply(patches));
        let validation = validation.as_ref().map(|patches| Table::of(patches));
        let mut rows = Dataset::unscaled(
            Rows::Table(Table::of(&patches)),
            patches.ncols(),
            validation,
            data.threads,
        )?;
        let mut training = config.training.clone();
        training.hold_out = None;
        let own = LayerConfig {
            start: config.start.as_ref().map(|layer| frame.unfold(layer)),
            training,
            ..config.clone()
        };
        let output = Output::like(&rows, Activation::Linear);
        let Trained { layers, history } =
            own.autoencode(stage, &mut rows, &output, stack.was_stopped())?;

        let encoder = levelled(frame.fold_into(&layers[0]), some.view());
        let encoder = geometry.into_iter().fold(encoder, Layer::placed);
        stack.encoders.push(config.start.clone().filter(|_| !learns).unwrap_or(encoder));
        stack.history.push(history);
    }
    Ok(stack)
}

/// A ReLU `encoder` whose units have weights of one length, and a mean square output of 1 on some
/// `patches`. A decoder can make up for any scale, so training leaves each unit's to chance.
fn levelled(encoder: Layer, patches: ArrayView2<'_, f32>) -> Layer {
    if encoder.activation != Activation::Relu || encoder.winners.is_some() {
        return encoder;
    }
    let lengths = encoder.weights().pow2().sum_axis(Axis(0)).sqrt() + 1e-20;
    let sums: Array2<f32> = (patches.dot(&encoder.matrix()) + encoder.bias()) / &lengths;
    let square = sums.mapv_into(|sum| sum.max(0.0)).pow2().mean().unwrap_or(0.0);
    let divisors = lengths * if square.is_normal() { square.sqrt() } else { 1.0 };
    encoder.with_weights(encoder.weights() / &divisors).with_bias(&encoder.bias() / &divisors)
}
