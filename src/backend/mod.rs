//! What does the arithmetic. `reference` is the specification, in plain `ndarray`, and `cpu` is the
//! fast engine that the tests hold to it.

mod cpu;
mod device;
mod gates;
#[cfg(feature = "gpu")]
mod gpu;
mod optimizer;
#[cfg(test)]
mod reference;
#[cfg(test)]
mod tests;

pub(crate) use cpu::{Compiled, Formula, Pipeline, check_memory, network_accessors};
pub use device::Device;
pub(crate) use gates::Gating;
pub(crate) use optimizer::Descent;
pub use optimizer::{Optimizer, Schedule};

use crate::Result;
use crate::data::{Answers, Table};
use crate::model::{Architecture, Layer};
use crate::objective::{Objective, Teacher};
use crate::random::Key;

/// A network in training, with its optimiser's state.
pub(crate) trait Backend: Send {
    /// Takes a step for each batch of a run, and returns the sum of the rows' errors.
    fn train(&mut self, run: Run<'_>, progress: Progress) -> Result<f64>;

    /// The sum of the rows' errors, without dropout and without a step.
    fn evaluate(&mut self, run: Run<'_>) -> Result<f64>;

    fn layers(&self) -> Result<Vec<Layer>>;

    /// Replaces the weights by others of the same shapes. The optimiser's state stays.
    fn set_layers(&mut self, layers: &[Layer]);

    /// The state of the objective's consistency term, if it has one.
    fn teacher(&self) -> Option<&Teacher>;

    /// The name of the GPU that it runs on, if it does.
    fn adapter(&self) -> Option<String> {
        None
    }
}

/// A run of batches: some `rows` of `x`, in order. Batch number `i` draws from `key.child(i)`.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub x: Table<'a>,
    pub rows: &'a [u32],
    pub answers: Answers<'a>,
    /// The same rows' numbers among the answers, since `x` may be a partial copy.
    pub numbers: &'a [u32],
    pub key: Key,
    /// Whether a later run whose `x` is at the same address has the same cells and answers, so that a
    /// back end may keep a copy. A window of chunks does not last.
    #[cfg_attr(not(feature = "gpu"), expect(dead_code, reason = "the processor needs no copy"))]
    pub is_lasting: bool,
}

impl<'a> Run<'a> {
    pub fn new(x: Table<'a>, answers: Answers<'a>, rows: &'a [u32], key: Key) -> Self {
        Self { x, rows, answers, numbers: rows, key, is_lasting: false }
    }

    /// The rows at these `places` in it.
    pub fn part(self, places: std::ops::Range<usize>) -> Self {
        Self { rows: &self.rows[places.clone()], numbers: &self.numbers[places], ..self }
    }
}

/// The share of the schedule that is done at the start of a run, and what each row adds to it.
#[derive(Clone, Copy)]
pub(crate) struct Progress {
    pub start: f64,
    pub per_row: f64,
}

impl Progress {
    /// The share that is done in the middle of the batch that has these `rows` of the run.
    #[inline]
    pub fn at(self, rows: std::ops::Range<usize>) -> f64 {
        self.start + self.per_row * (rows.start + rows.end) as f64 / 2.0
    }
}

/// The arithmetic of training. Fitted models always compute in `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// `f32` throughout.
    #[default]
    Single,
    /// 16-bit products with `f32` sums and weights, which is faster on wide layers. It applies where
    /// the processor has AVX-512 BF16 and a layer's widths and the batch are all at least 24, and on
    /// a GPU with cooperative `f16` matrices. Elsewhere it is the same as `Single`.
    Mixed,
}

/// What a back end may use, and how much work it will get at a time.
#[derive(Clone, Copy)]
pub(crate) struct Resources {
    pub device: Device,
    pub threads: usize,
    pub precision: Precision,
    /// About the steps in a run.
    pub steps: usize,
}

/// The back end that trains `architecture` on `objective`.
pub(crate) fn open<'a>(
    architecture: Architecture,
    objective: Objective<'a>,
    descent: Descent,
    resources: Resources,
) -> Result<Box<dyn Backend + 'a>> {
    #[cfg(test)]
    if tests::ON_REFERENCE.get() {
        return Ok(Box::new(reference::Reference::new(architecture, objective, descent)));
    }
    if resources.device == Device::Gpu {
        #[cfg(feature = "gpu")]
        return Ok(Box::new(gpu::Engine::new(architecture, objective, descent, resources)?));
        #[cfg(not(feature = "gpu"))]
        return Err(crate::Error::Gpu(crate::GpuFault::NotBuilt));
    }
    let is_plain = architecture.layers.iter().all(Layer::is_plain);
    if !is_plain || objective.code.has_penalty() {
        return Ok(Box::new(cpu::leaves::Engine::new(
            architecture,
            objective,
            descent,
            resources,
        )?));
    }
    Ok(Box::new(cpu::Engine::new(architecture, objective, descent, resources)))
}
