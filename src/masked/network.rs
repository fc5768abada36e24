//! A network that predicts the cells that are hidden from it.

use crate::autoencoder::reconstruction::{Output, check_size, random_encoder};
use crate::data::encoding::Ramps;
use crate::data::{Encoding, Scaler};
use crate::model::{Architecture, Refills};
use crate::objective::{Objective, Target};
use crate::random::{Key, Stream};
use crate::training::{Dataset, Defaults, Problem};
use crate::{Activation, Layer, Result, Stage};

/// The `scaler` with these `ramps` and a flag for every column, which tells a gap from a middling value.
pub(crate) fn with_gap_flags(mut scaler: Scaler, ramps: Vec<Ramps>) -> Scaler {
    let levels = scaler.encoding.take().map_or(vec![None; scaler.len()], |own| own.levels);
    scaler.encoding = Encoding::new(levels, ramps, (0..scaler.len()).collect());
    scaler
}

/// The problem of predicting hidden cells through ReLU layers of these `widths`. Each row hides a
/// random share of its cells, up to `most`.
pub(crate) fn problem(
    data: &mut Dataset<'_>,
    (stage, key): (Stage, Key),
    widths: &[usize],
    (most, refills): (f32, Refills),
    defaults: Defaults,
) -> Result<Problem<'static>> {
    let (output, widths) =
        (Output::like(data, Activation::Linear), [&[data.scaler.width()], widths].concat());
    check_size(&widths)?;
    let encoder = |(layer, ends): (u64, &[usize])| {
        random_encoder(ends[0], ends[1], Activation::Relu, key.child(layer))
    };
    let mut layers = Vec::from_iter((0..).zip(widths.windows(2)).map(encoder));
    let blank = output.blank_decoder(&layers[layers.len() - 1]);
    let decoder = Layer::random(
        blank.inputs(),
        blank.outputs(),
        Activation::Linear,
        key.stream(Stream::Weights),
    );
    layers.push(decoder.with_bias(blank.bias().to_vec()));
    let (corruption, target) = (data.corruption(&[])?, Target::HiddenCells { most, refills });
    Ok(Problem {
        stage,
        architecture: Architecture::new(layers),
        objective: Objective::new(&data.scaler, corruption, target),
        baseline: output.baseline() * f64::from(most) / 2.0,
        defaults,
    })
}
