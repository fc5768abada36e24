//! The engine for local layers and for codes with a penalty or a top k. It is data parallel: a
//! batch is cut into leaves, any thread takes a leaf through the whole network, and the leaves'
//! gradients are added as one balanced tree. The leaves do not depend on the threads, so no bit does.

mod leaf;
mod network;
mod pass;

use std::ops::Range;

use ndarray::Array2;

use self::leaf::Leaf;
use self::network::Network;
use super::batch::Loader;
use super::worker::Job;
use crate::backend::{Backend, Descent, Precision, Progress, Resources, Run};
use crate::kernels::{memory, threads};
use crate::model::{Architecture, weight_count};
use crate::objective::{Objective, Teacher};
use crate::random::Key;
use crate::{Layer, Result};

/// A leaf has a gradient of its own, so it should use each weight about this many times.
const USES: usize = 64;
const MOST_LEAVES: usize = 16;
/// Multiply-adds in a forward pass that make it worth waking a thread.
const THREAD_WORK: usize = 1 << 20;

pub(in crate::backend) struct Engine<'a> {
    job: Job<'a>,
    network: Network,
    leaves: Vec<Leaf>,
    /// The labelled rows of each leaf, but for the last ones of a short batch.
    leaf_rows: usize,
    teacher: Option<Teacher>,
    threads: usize,
    /// `Σ βⁱ` over the steps so far, for each of Adam's moments.
    totals: [f64; 2],
}

/// What the leaves of one step share.
#[derive(Clone, Copy)]
struct Step<'a> {
    job: &'a Job<'a>,
    network: &'a Network,
    key: Key,
    /// `None` to evaluate.
    progress: Option<f64>,
}

impl Backend for Engine<'_> {
    fn train(&mut self, run: Run<'_>, progress: Progress) -> Result<f64> {
        Ok(self.perform(run, Some(progress)))
    }

    fn evaluate(&mut self, run: Run<'_>) -> Result<f64> {
        Ok(self.perform(run, None))
    }

    fn layers(&self) -> Result<Vec<Layer>> {
        Ok(self.network.layers())
    }

    fn set_layers(&mut self, layers: &[Layer]) {
        self.network.set_layers(layers);
    }

    fn teacher(&self) -> Option<&Teacher> {
        self.teacher.as_ref()
    }
}

impl<'a> Engine<'a> {
    pub fn new(
        architecture: Architecture,
        objective: Objective<'a>,
        descent: Descent,
        resources: Resources,
    ) -> Result<Self> {
        let unlabelled = objective.consistency.as_ref().map_or(0, |term| term.batch_size());
        let work = (descent.batch_size + unlabelled)
            .saturating_mul(architecture.layers.iter().map(Layer::work).sum());
        let (weights, rivals) = (weight_count(&architecture.layers), objective.code.rivals());
        let groups = descent.batch_size.div_ceil(rivals);
        let count =
            1 << (work / USES / weights).clamp(1, groups.max(unlabelled).min(MOST_LEAVES)).ilog2();
        let leaf_rows = groups.div_ceil(count).saturating_mul(rivals).min(descent.batch_size);

        let mixed = resources.precision == Precision::Mixed;
        let job = Job { loader: Loader::new(objective), descent };
        let network = Network::new(architecture, job.rule().moments(), mixed);
        let floats = weights + leaf_rows.max(unlabelled.div_ceil(count)) * network.floats_of_row();
        memory::check_room(floats.saturating_mul(count * size_of::<f32>()))?;
        Ok(Self {
            leaves: (0..count).map(|_| Leaf::new(&network)).collect(),
            leaf_rows,
            teacher: job.loader.objective.consistency.as_ref().map(Teacher::new),
            threads: resources.threads.min(work.div_ceil(THREAD_WORK)),
            totals: [0.0; 2],
            network,
            job,
        })
    }

    /// Trains, or without `progress` evaluates. Returns the sum of the rows' errors.
    fn perform(&mut self, run: Run<'_>, progress: Option<Progress>) -> f64 {
        let size = self.job.descent.batch_size;
        let step = |number: usize| {
            let rows = number * size..run.rows.len().min((number + 1) * size);
            let batch = Run { key: run.key.child(number as u64), ..run.part(rows.clone()) };
            self.step(batch, progress.map(|progress| progress.at(rows)))
        };
        (0..run.rows.len().div_ceil(size)).map(step).sum()
    }

    fn step(&mut self, batch: Run<'_>, progress: Option<f64>) -> f64 {
        let step = Step { job: &self.job, network: &self.network, key: batch.key, progress };
        let (objective, leaves) = (&self.job.loader.objective, &mut self.leaves[..]);
        let each = |leaves: &mut [Leaf], work: &(dyn Fn(usize, &mut Leaf) + Sync)| {
            threads::for_each(self.threads, leaves.iter_mut().enumerate(), |(number, leaf)| {
                work(number, leaf)
            });
        };
        let own = |number: usize| share(number, self.leaf_rows, batch.rows.len());

        let mut means = Vec::new();
        if objective.code.needs_means() && progress.is_some() {
            each(leaves, &|number, leaf| leaf.sum_code(step, batch, own(number)));
            let mean = |unit: usize| {
                leaves.iter().map(|leaf| leaf.code_sums[unit]).sum::<f32>()
                    / batch.rows.len() as f32
            };
            means.extend((0..leaves[0].code_sums.len()).map(mean));
        }
        let term = objective.consistency.as_ref().zip(self.teacher.as_mut().zip(progress));
        if let Some((term, (teacher, progress))) = term {
            let (drawn, count) = (term.draw(batch.key), leaves.len());
            let places = |number: usize| share(number, drawn.len().div_ceil(count), drawn.len());
            each(leaves, &|number, leaf| leaf.guess(step, term, &drawn[places(number)]));
            let guesses = joined(leaves);
            let mut taught = Array2::zeros(guesses.dim());
            teacher.set_targets(taught.view_mut(), guesses.view(), progress);
            let lesson = (term, &*teacher, taught.view());
            each(leaves, &|number, leaf| {
                leaf.learn_labelled(step, batch, own(number), drawn.len(), &means);
                leaf.learn_unlabelled(step, lesson, places(number));
            });
            teacher.review(guesses.view(), joined(leaves).view(), progress);
        } else {
            each(leaves, &|number, leaf| leaf.learn_labelled(step, batch, own(number), 0, &means));
        }
        if let Some(progress) = progress {
            let correction = self.job.bias_correction(&mut self.totals);
            let update = |layer: usize| self.job.update(layer, progress, correction);
            let gradients = Vec::from_iter(leaves.iter().map(|leaf| &leaf.pass.gradients[..]));
            self.network.descend(&gradients, update, self.threads);
        }
        leaves.iter().map(|leaf| leaf.error).sum()
    }
}

/// The part with this `number`, when a `total` of rows is cut into parts of some `size`.
fn share(number: usize, size: usize, total: usize) -> Range<usize> {
    total.min(number * size)..total.min((number + 1) * size)
}

/// What the leaves last predicted for the unlabelled rows.
fn joined(leaves: &[Leaf]) -> Array2<f32> {
    let parts = Vec::from_iter(leaves.iter().map(|leaf| leaf.predictions.view()));
    ndarray::concatenate(ndarray::Axis(0), &parts).expect("the widths agree")
}
