//! The greedy loop. For ℓ = 1…L, train a d–h–d autoencoder on the clean outputs of the ℓ − 1 layers
//! that are already fixed, and keep its encoder as layer ℓ.
//!
//! `objective/mod.rs` says what each autoencoder minimises, and `backend/reference.rs` how a step
//! lowers that.

use super::codes::Codes;
use crate::autoencoder::reconstruction::{self, Output};
use crate::model::Architecture;
use crate::objective::Code;
use crate::training::{Dataset, Defaults, Trained};
use crate::{Activation, History, Layer, Noise, Result, Stage, Stop, Training};

/// How one layer is pre-trained.
#[derive(Clone)]
pub(crate) struct LayerConfig {
    pub width: usize,
    pub activation: Activation,
    pub tied: bool,
    pub noise: Noise,
    pub code: Code,
    pub training: Training,
    pub defaults: Defaults,
    /// The encoder to continue from, instead of a random one.
    pub start: Option<Layer>,
}

#[derive(Default)]
pub(crate) struct Pretrained {
    pub encoders: Vec<Layer>,
    /// In the order of their encoders. Empty unless they were asked for.
    pub decoders: Vec<Layer>,
    pub history: Vec<History>,
}

/// Trains one layer for each of the `configs`. Decoders are linear and are dropped, unless they are to
/// be `unrolled` into a deep autoencoder with that output.
pub(crate) fn pretrain(
    data: &mut Dataset<'_>,
    configs: &[LayerConfig],
    unrolled: Option<&Output>,
) -> Result<Pretrained> {
    let (mut stack, mut codes) = (Pretrained::default(), Codes::of(data));
    for (number, config) in (1..).zip(configs) {
        // The rows, as the layers so far see them.
        let Trained { layers, history } =
            codes.after(&stack.encoders, &config.training, |rows| {
                let output = match (unrolled, stack.encoders.last()) {
                    (None, _) => Output::like(rows, Activation::Linear),
                    (Some(output), None) => output.clone(),
                    // An unrolled decoder ends in the activation of the layer that it rebuilds.
                    (Some(_), Some(below)) => Output::like(rows, below.activation),
                };
                config.autoencode(Stage::Layer(number), rows, &output, stack.was_stopped())
            })?;
        let [encoder, decoder] = layers.try_into().expect("an autoencoder has two layers");
        stack.encoders.push(encoder);
        stack.decoders.extend(unrolled.map(|_| decoder));
        stack.history.push(history);
    }
    Ok(stack)
}

impl LayerConfig {
    /// Trains this layer and a decoder to give back `rows`, unless a callback has stopped the fit.
    pub(super) fn autoencode(
        &self,
        stage: Stage,
        rows: &mut Dataset<'_>,
        output: &Output,
        is_stopped: bool,
    ) -> Result<Trained> {
        let layers = match &self.start {
            None => {
                output.random_layers(self.width, self.activation, self.training.stage_key(stage))
            }
            Some(encoder) if self.tied => vec![encoder.clone(), output.tied_decoder(encoder)],
            Some(encoder) => vec![encoder.clone(), output.blank_decoder(encoder)],
        };
        let architecture = Architecture { tied: self.tied, ..Architecture::new(layers) };
        let mut problem =
            reconstruction::problem(stage, architecture, &[self.noise], (rows, output))?;
        problem.defaults = self.defaults;
        if is_stopped {
            Ok(problem.unreached())
        } else {
            reconstruction::solve(problem, self.code, rows, &self.training)
        }
    }
}

impl Pretrained {
    pub fn was_stopped(&self) -> bool {
        self.history.last().is_some_and(|stage| stage.stop == Stop::Callback)
    }
}
