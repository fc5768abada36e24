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

pub(super) const NOISE: Noise = Noise::Gaussian(0.5);
pub(super) const SPARSITY: Sparsity = Sparsity::Lifetime(16);
pub(super) const DEFAULTS: Defaults = Defaults { batch_size: 256, steps: 500, ..Defaults::PLAIN };

/// The units of the first layer, of any in the middle, and of the last.
const UNITS: [usize; 3] = [32, 64, 192];

/// Layers for images of this `shape`. They shrink each side until it has about 16 places, and the last
/// then pools those in three overlapping parts, so that it knows roughly where its patterns are.
pub(super) fn layers_for(shape: [usize; 3]) -> Vec<Local> {
    // A patch of a signal has as many cells as one of an image, to within a factor of about 3.
    let is_signal = shape[0].min(shape[1]) == 1;
    let (wide, narrow, shrink) = if is_signal { (9, 7, 4) } else { (5, 3, 2) };
    let (mut layers, mut sides) = (Vec::<Local>::new(), [shape[0], shape[1]]);
    loop {
        let is_first = layers.is_empty();
        let is_last = !is_first
            && sides.iter().all(|&side| side <= 10 * shrink + 4 * usize::from(is_signal) * 10);
        let patch = sides.map(|side| if is_first && side >= 12 { wide } else { narrow }.min(side));
        // Small images cannot spare their edges.
        let spare = if is_first { 24 } else { 12 };
        let padding =
            [0, 1].map(|axis| if sides[axis] < spare { (patch[axis] - 1) / 2 } else { 0 });
        let places = [0, 1].map(|axis| sides[axis] + 2 * padding[axis] - patch[axis] + 1);
        let (stride, pool) = if is_last {
            let stride = places
                .map(|places| (places / 3).max(1).min(places.saturating_sub(1).div_ceil(3).max(1)));
            (stride, [0, 1].map(|axis| places[axis].saturating_sub(2 * stride[axis]).max(1)))
        } else {
            let pool = places.map(|places| if places >= 6 * shrink { shrink } else { 1 });
            (pool, pool)
        };
        let units = UNITS[if is_last { 2 } else { usize::from(!is_first) }];
        layers.push(Local::new(units, patch).padding(padding).max_pool(pool, stride));
        if is_last {
            return layers;
        }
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
