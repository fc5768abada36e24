//! The stack that [`Pretrainer::auto`](crate::Pretrainer::auto) chooses. It is still trained a layer at
//! a time, but each layer sees the noisy row through the fixed layers below it, and rebuilds the clean
//! row itself. What a later layer has lost of the row thus counts against it.

use super::greedy::{LayerConfig, Pretrained};
use crate::autoencoder::reconstruction::{self, Output, random_encoder};
use crate::model::Architecture;
use crate::random::knob;
use crate::training::{Dataset, Defaults, Trained, steps_for};
use crate::{Activation, History, Noise, Result, Stage, Stop};

pub(super) fn widths() -> Vec<usize> {
    vec![knob("H", 128.0) as usize; knob("DEPTH", 2.0) as usize]
}

pub(super) fn noise() -> Noise {
    if knob("PMASK", 0.0) > 0.0 {
        Noise::Masking(knob("PMASK", 0.0))
    } else {
        Noise::Swap(knob("PSWAP", 0.4))
    }
}

pub(super) fn defaults(rows: usize) -> Defaults {
    Defaults {
        batch_size: knob("PB", 64.0) as usize,
        steps: steps_for(knob("PSTEPS", 1000.0) as usize, rows),
        rate: knob("PRATE", 5e-3),
        decoupled_decay: 0.5,
        dropout: knob("PDROP", 0.0),
        ..Defaults::PLAIN
    }
}

pub(super) fn pretrain(data: &mut Dataset<'_>, configs: &[LayerConfig]) -> Result<Pretrained> {
    let (mut stack, output) = (Pretrained::default(), Output::like(data, Activation::Linear));
    for (frozen, config) in configs.iter().enumerate() {
        let stage = Stage::Layer(frozen + 1);
        let inputs = stack.encoders.last().map_or(data.scaler.width(), |below| below.outputs());
        let random = || {
            random_encoder(
                inputs,
                config.width,
                config.activation,
                config.training.stage_key(stage),
            )
        };
        let encoder = config.start.clone().unwrap_or_else(random);
        if stack.was_stopped() {
            stack.encoders.push(encoder);
            stack
                .history
                .push(History { stop: Stop::Callback, ..History::new(stage, output.baseline()) });
            continue;
        }
        let decoder = output.blank_decoder(&encoder);
        let architecture = Architecture {
            frozen,
            ..Architecture::new([stack.encoders, vec![encoder, decoder]].concat())
        };
        let mut problem =
            reconstruction::problem(stage, architecture, config.noise.as_slice(), (data, &output))?;
        (problem.defaults, problem.objective.emphasis) =
            (config.defaults, knob("EMPH", 3.0) as f32);
        let Trained { mut layers, history } = problem.solve(data, &config.training)?;
        layers.pop();
        stack.encoders = layers;
        stack.history.push(history);
    }
    Ok(stack)
}
