//! The greedy loop: each layer is an autoencoder of the outputs of the layers before it.

use std::ops::ControlFlow;

use ndarray::Array2;

use crate::autoencoder::reconstruction::{Output, Reconstruction};
use crate::data::{Rows, Scaler, Table, Visitor};
use crate::network::Pipeline;
use crate::training::{Inputs, Recipe, Trained};
use crate::{Activation, Chunks, History, Layer, Noise, Result, Stage, Stop, Training};

/// How one layer is pre-trained.
pub(crate) struct Lesson {
    pub width: usize,
    pub activation: Activation,
    pub tied: bool,
    pub noise: Option<Noise>,
    pub training: Training,
    pub recipe: Recipe,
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

impl Pretrained {
    /// Trains one layer for each lesson. With an `output`, the decoders are kept, and are trained to
    /// chain up to it: each ends in the activation of the layer that it rebuilds.
    pub fn train(
        inputs: &mut Inputs<'_>,
        lessons: &[Lesson],
        output: Option<&Output>,
    ) -> Result<Self> {
        let mut done = Self::default();
        done.add(inputs, &lessons[0], output)?;
        let mut held: Option<Array2<f32>> = None;
        for lesson in &lessons[1..] {
            let (encoders, threads) = (done.encoders.clone(), lesson.training.thread_limit());
            let pipeline = |scaler, layers| {
                Pipeline::new(scaler, layers).threads(threads).mixed(lesson.training.is_mixed())
            };
            let (so_far, last) =
                (pipeline(&inputs.scaler, &encoders), &encoders[encoders.len() - 1..]);
            let validation: Option<Array2<f32>> =
                inputs.validation.map(|x| so_far.encode(x)).transpose()?;

            // The codes of rows in memory are held, each layer's being made from the one's before.
            let (unscaled, mut streamed) = (Scaler::identity(last[0].inputs()), None);
            let rows = match (&mut inputs.rows, held.take()) {
                (_, Some(earlier)) => Rows::Table(Table::of(
                    held.insert(pipeline(&unscaled, last).encode(Table::of(&earlier))?),
                )),
                (Rows::Table(x), None) => Rows::Table(Table::of(held.insert(so_far.encode(*x)?))),
                (rows, None) => Rows::Chunks(streamed.insert(Encoded {
                    rows,
                    columns: inputs.scaler.columns(),
                    pipeline: so_far,
                })),
            };
            let mut codes = Inputs::unscaled(
                rows,
                so_far.outputs(),
                validation.as_ref().map(|codes| Table::of(codes)),
                threads,
            )?;
            let output = output.map(|_| Output::like(&codes, last[0].activation()));
            done.add(&mut codes, lesson, output.as_ref())?;
        }
        Ok(done)
    }

    pub fn was_stopped(&self) -> bool {
        self.history.last().is_some_and(|stage| stage.stop == Stop::Callback)
    }

    fn add(
        &mut self,
        inputs: &mut Inputs<'_>,
        lesson: &Lesson,
        kept_output: Option<&Output>,
    ) -> Result<()> {
        let number = self.encoders.len() + 1;
        let (stage, key) = (Stage::Layer(number), lesson.training.key().child(number as u64));
        let linear = Output::like(inputs, Activation::Linear);
        let (output, tied) = (kept_output.unwrap_or(&linear), lesson.tied);
        let layers = match &lesson.start {
            Some(encoder) if tied => vec![encoder.clone(), output.tied_decoder(encoder)],
            Some(encoder) => vec![encoder.clone(), output.blank_decoder(encoder)],
            None => output.random_layers(lesson.width, lesson.activation, key.child(0)),
        };
        let (mut layers, history) = if self.was_stopped() {
            (layers, History::new(stage, output.survey.baseline(), Stop::Callback))
        } else {
            let (noise, recipe) = (lesson.noise.as_slice(), lesson.recipe);
            let job =
                Reconstruction { stage, layers, tied, noise, output, recipe, key: key.child(1) };
            let Trained { layers, history, .. } = job.train(inputs, &lesson.training)?;
            (layers, history)
        };
        self.decoders.extend(layers.pop().filter(|_| kept_output.is_some()));
        self.encoders.extend(layers);
        self.history.push(history);
        Ok(())
    }
}

/// The codes of chunked rows, computed anew in each reading.
struct Encoded<'a, 'b> {
    rows: &'a mut Rows<'b>,
    columns: usize,
    pipeline: Pipeline<'a>,
}

impl Chunks for Encoded<'_, '_> {
    fn read(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        self.rows.read(self.columns, &mut |chunk| {
            let at_once = ((1 << 20) / self.pipeline.outputs()).max(256);
            for first in (0..chunk.rows()).step_by(at_once) {
                let rows = chunk.select_rows(first..chunk.rows().min(first + at_once));
                let codes: Array2<f32> =
                    self.pipeline.encode(rows).map_err(|error| error.after_rows(first))?;
                if visit(Table::of(&codes))?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }
}
