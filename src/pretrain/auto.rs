//! The stack that [`Pretrainer::auto`](crate::Pretrainer::auto) trains. It is still a layer at a time,
//! but each layer sees the noisy row through the fixed layers below it, and rebuilds the clean row
//! itself. What a later layer loses of the row thus counts against it.

use super::greedy::{LayerConfig, Pretrained};
use crate::autoencoder::reconstruction::{self, Output, random_encoder};
use crate::model::Architecture;
use crate::objective::Code;
use crate::training::{Dataset, Defaults, Trained, steps_for};
use crate::{Activation, Layer, Noise, Result, Stage};

pub(super) const WIDTHS: [usize; 2] = [128, 128];
pub(super) const NOISE: Noise = Noise::Swap(0.4);
/// Copying the clean cells is easy, so the loss counts the swapped ones this many times.
const EMPHASIS: f32 = 3.0;

pub(super) fn defaults(rows: usize) -> Defaults {
    Defaults { steps: steps_for(1000, rows), decoupled_decay: 0.5, ..Defaults::PLAIN }
}

pub(super) fn pretrain(data: &mut Dataset<'_>, configs: &[LayerConfig]) -> Result<Pretrained> {
    let (mut stack, output) = (Pretrained::default(), Output::like(data, Activation::Linear));
    for (frozen, config) in configs.iter().enumerate() {
        let (stage, inputs) = (
            Stage::Layer(frozen + 1),
            stack.encoders.last().map_or(data.scaler.width(), Layer::outputs),
        );
        let random = || {
            random_encoder(
                inputs,
                config.width,
                config.activation,
                config.training.stage_key(stage),
            )
        };
        let encoder = config.start.clone().unwrap_or_else(random);
        let layers =
            [&stack.encoders[..], &[encoder.clone(), output.blank_decoder(&encoder)]].concat();

        let architecture = Architecture { frozen, ..Architecture::new(layers) };
        let mut problem =
            reconstruction::problem(stage, architecture, &[config.noise], (data, &output))?;
        problem.defaults = config.defaults;
        if let Noise::Swap(p) = config.noise {
            problem.objective.emphasis = EMPHASIS;
            problem.baseline *= 1.0 + p * f64::from(EMPHASIS - 1.0);
        }
        let Trained { mut layers, history } = if stack.was_stopped() {
            problem.unreached()
        } else {
            reconstruction::solve(
                problem,
                Code { layer: frozen, ..config.code },
                data,
                &config.training,
            )?
        };
        stack.encoders.push(layers.swap_remove(frozen));
        stack.history.push(history);
    }
    Ok(stack)
}
