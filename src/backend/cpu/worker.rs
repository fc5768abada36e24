//! One thread's state, and what it does for each operation of a step.

use std::ops::Range;
use std::sync::Arc;

use super::adversarial::Adversary;
use super::batch::{Destination, Loader, MicroBatch, Slice};
use super::level::Dropout;
use super::program::Op;
use super::shard::Shard;
use crate::Activation;
use crate::backend::gates::Gates;
use crate::backend::{Descent, Progress, Run};
use crate::kernels::team::Messages;
use crate::kernels::update::{Penalties, Rule, Update};
use crate::kernels::{Buffer, Matrix, classes, loss, padded, sums};
use crate::objective::{Regularisers, Target};
use crate::random::{Key, Stream};

/// What all workers do.
pub(super) struct Job<'a> {
    pub loader: Loader<'a>,
    pub descent: Descent,
}

impl Job<'_> {
    #[inline]
    pub fn rule(&self) -> Rule {
        let (momentum, beta2) =
            (self.descent.optimizer.momentum as f32, self.descent.optimizer.beta2);
        beta2.map_or(Rule::Sgd { momentum }, |beta2| Rule::Adam {
            beta1: momentum,
            beta2: beta2 as f32,
        })
    }

    /// Counts a step in `Σ βⁱ` of each of Adam's moments, and returns what makes up for those `totals`.
    #[inline]
    pub fn bias_correction(&self, totals: &mut [f64; 2]) -> f64 {
        let optimizer = self.descent.optimizer;
        let Some(beta2) = optimizer.beta2 else { return 1.0 };
        *totals = [totals[0] * optimizer.momentum + 1.0, totals[1] * beta2 + 1.0];
        totals[1].sqrt() / totals[0]
    }

    /// What a step does to a layer.
    #[inline]
    pub fn update(&self, layer: usize, progress: f64, bias_correction: f64) -> Update {
        let (rate, Regularisers { decay, elimination, .. }) =
            (self.descent.rate(layer, progress), self.loader.objective.regularisers);
        let penalties = Penalties {
            decay,
            elimination,
            shrinkage: (rate * self.descent.decoupled_decay) as f32,
        };
        let penalties = (penalties != Penalties::default()).then_some(penalties);
        Update { rule: self.rule(), rate: (rate * bias_correction) as f32, penalties }
    }
}

/// A run, or a part of one that starts after its `first` rows.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    pub run: Run<'a>,
    pub first: usize,
    /// `None` to evaluate.
    pub progress: Option<Progress>,
}

pub(super) struct Worker<'a> {
    pub shard: Shard,
    pub adversary: Option<Adversary>,
    pub gates: Option<Gates>,
    pub step: Step,
    job: Arc<Job<'a>>,
    targets: Matrix,
    /// How much each target counts, if they differ.
    weights: Buffer,
    /// `Σ βⁱ` over the steps so far, for each of Adam's moments.
    totals: [f64; 2],
    /// The errors so far, by own leaf and column, so that their sum does not depend on the shards.
    errors: Vec<f64>,
    /// The inputs with their NaN cells, while those are being refilled.
    holes: Buffer,
    /// For the kernels on classes.
    scratch: [Buffer; 2],
    /// For loading.
    room: [Buffer; 3],
}

/// Where a worker stands in a step.
#[derive(Default)]
pub(super) struct Step {
    key: Key,
    progress: f64,
    bias_correction: f64,
    /// The step's part of the run's rows.
    batch: Range<usize>,
    /// The rows in the network: any unlabelled ones, then the micro-batch's once that is loaded.
    pub rows: usize,
    unlabelled: usize,
    /// The shard's own leaf that the micro-batch belongs to.
    leaf: usize,
    /// The forward passes that are still to be passed over.
    skips: usize,
    dropout: Dropout,
}

impl<'a> Worker<'a> {
    pub fn new(shard: Shard, job: &Arc<Job<'a>>) -> Self {
        let (outputs, cut) =
            (&shard.levels[shard.plan.layers.len()].values, shard.plan.micro_batches);
        let objective = &job.loader.objective;
        let targets = match objective.target {
            Target::Label { classes } => Matrix::zeros(cut.rows, classes, padded(classes)),
            _ => outputs.clone(),
        };
        Self {
            adversary: objective
                .consistency
                .as_ref()
                .map(|term| Adversary::new(term, &shard, &targets)),
            gates: job.descent.gating.map(|gating| Gates::new(gating, &objective.scaler)),
            weights: Buffer::empty(),
            room: Default::default(),
            step: Step::default(),
            job: Arc::clone(job),
            totals: [0.0; 2],
            errors: vec![0.0; cut.deal.each * targets.stride()],
            holes: Buffer::empty(),
            scratch: Default::default(),
            shard,
            targets,
        }
    }

    /// Each own column's sum of errors, in the shard's own `leaf` of the batches.
    pub fn errors(&self, leaf: usize) -> &[f64] {
        &self.errors[leaf * self.targets.stride()..][..self.targets.columns()]
    }

    pub fn forget_errors(&mut self) {
        self.errors.fill(0.0);
    }

    pub fn begin(&mut self, task: &Task<'_>, number: usize) {
        let size = self.job.descent.batch_size;
        let batch = number * size..task.run.rows.len().min((number + 1) * size);
        let key = task.run.key.child((task.first / size + number) as u64);
        self.step = Step { key, batch: batch.clone(), bias_correction: 1.0, ..Step::default() };
        let Some(progress) = task.progress else { return };
        self.step.progress = progress.at(task.first + batch.start..task.first + batch.end);
        self.step.bias_correction = self.job.bias_correction(&mut self.totals);
    }

    pub fn perform(&mut self, op: Op, task: &Task<'_>, messages: &mut Messages<'_>) {
        let Step { key, progress, rows, leaf, skips, dropout, .. } = self.step;
        let update_of = |layer: usize| self.job.update(layer, progress, self.step.bias_correction);
        match op {
            Op::Load(number) => self.load(task, number),
            Op::Adversarial(op) => {
                let objective = &self.job.loader.objective;
                let (adversary, term) =
                    (self.adversary.as_mut().zip(objective.consistency.as_ref()))
                        .expect("the program follows the objective");
                let network = (&mut self.shard, &mut self.targets);
                adversary.perform(
                    op,
                    (term, &objective.scaler),
                    (key, progress),
                    network,
                    messages,
                );
                (self.step.rows, self.step.unlabelled) =
                    (rows.max(term.batch_size()), term.batch_size());
            }
            Op::SendGates if self.shard.plan.levels[1].is_replicated() => {}
            Op::SendGates => self.shard.measure_inputs(messages.outbox),
            Op::DescendGates => self.descend_gates(messages.inboxes),
            Op::SendGradients => self.shard.send_gradients(messages.outbox),
            Op::Descend => self.shard.descend(messages.inboxes, update_of),
            // A short batch leaves its last micro-batches empty.
            _ if rows == 0 => {}
            Op::Blank { most } => {
                sums::set_aside_missing(self.shard.levels[0].values.top_mut(rows), &mut self.holes);
                self.step.skips =
                    task.progress.map_or(0, |_| key.stream(Stream::Refills).below(most + 1));
            }
            Op::Refill if skips > 0 => self.step.skips -= 1,
            Op::Refill => self.refill(),
            Op::Send(..) | Op::Receive(..) if skips > 0 => {}
            Op::Send(pass, layer) => self.shard.send(pass, layer, rows, messages.outbox),
            Op::Receive(pass, layer) => {
                self.shard.receive(pass, layer, rows, dropout, messages.inboxes)
            }
            Op::Loss => self.measure(task),
            Op::Learn(layer) => self.shard.learn(layer, rows, leaf, &update_of(layer)),
        }
    }

    /// Loads the shard's own micro-batch with this `number`.
    fn load(&mut self, task: &Task<'_>, number: usize) {
        let (step, cut, shard) = (&mut self.step, self.shard.plan.micro_batches, self.shard.index);
        let (run, own) = (task.run, cut.locate(shard, number, step.batch.clone()));
        let places = step.unlabelled..step.unlabelled + own.len();
        (step.rows, step.leaf) = (places.end, number / cut.in_leaf);
        if own.is_empty() {
            return;
        }
        let (first_row, is_training) = (own.start - step.batch.start, task.progress.is_some());
        if is_training {
            let probability = self.job.loader.objective.regularisers.dropout;
            step.dropout = Dropout {
                probability,
                key: step.key.stream(Stream::Dropout),
                first_row: first_row as u64,
            };
        }
        let rows =
            Run { rows: &run.rows[own.clone()], numbers: &run.numbers[own], key: step.key, ..run };
        let (input, output) = self.shard.ends();
        let inputs =
            Slice { first_column: input.units.start, cells: input.values.rows_mut(places.clone()) };
        let weighted_rows = if self.job.loader.has_weights(&run) { places.len() } else { 0 };
        let weights =
            self.weights.shaped(weighted_rows, self.targets.columns(), self.targets.stride());
        let targets = Slice {
            first_column: output.units.start,
            cells: self.targets.rows_mut(places.clone()),
        };
        let destination = Destination { inputs, targets, weights, room: &mut self.room };
        self.job.loader.load(MicroBatch { run: rows, first_row, is_training }, destination);
        self.gates.iter().for_each(|gates| {
            sums::scale_columns(input.values.rows_mut(places.clone()), &gates.factors)
        });

        let next = match number + 1 < cut.own_count() {
            true => cut.locate(shard, number + 1, step.batch.clone()),
            false => cut.locate(
                shard,
                0,
                step.batch.end..run.rows.len().min(step.batch.end + step.batch.len()),
            ),
        };
        self.shard.expect_rows(run.x, &run.rows[next]);
    }

    /// Adds up, leaf by leaf, what the owners of the first hidden level have measured.
    fn descend_gates(&mut self, inboxes: &[Buffer]) {
        let (inputs, deal) = (self.shard.plan.levels[0].width, self.shard.plan.levels[1].deal);
        let gates = self.gates.as_mut().expect("the program follows the descent");
        if deal.owners == 1 {
            self.shard.measure_inputs(self.scratch[0].dense(1, deal.leaves * inputs).flat_mut());
        }
        let inboxes = if deal.owners == 1 { &self.scratch } else { inboxes };
        for leaf in 0..deal.leaves {
            gates.accumulate(&inboxes[leaf / deal.each][leaf % deal.each * inputs..]);
        }
        gates.descend(self.job.descent.schedule.factor(self.step.progress));
    }

    fn refill(&mut self) {
        let (rows, (input, output)) = (self.step.rows, self.shard.ends());
        let refills =
            self.job.loader.objective.refills().expect("the program follows the objective");
        self.job
            .loader
            .objective
            .rebuilt()
            .iter()
            .for_each(|encoding| encoding.expect(output.values.top_mut(rows)));
        let holes = self.holes.shaped(rows, input.values.columns(), input.values.stride());
        let ranges = refills.ranges.starting_at(input.units.start);
        sums::fill_missing(
            input.values.top_mut(rows),
            holes.view(),
            output.values.top(rows),
            ranges,
        );
    }

    /// Adds up the micro-batch's errors, and starts the backward pass.
    fn measure(&mut self, task: &Task<'_>) {
        let Step { rows, unlabelled, leaf, .. } = self.step;
        let last = self.shard.plan.layers.last().map(|layer| layer.activation);
        let (input, level) = self.shard.ends();
        if level.units.is_empty() {
            return;
        }
        let errors = &mut self.errors[leaf * self.targets.stride()..];
        let targets =
            if self.job.loader.has_inputs_for_targets() { &input.values } else { &self.targets };
        let (targets, per_row) = (targets.top(rows), 1.0 / self.job.descent.batch_size as f32);
        if !matches!(self.job.loader.objective.target, Target::Label { .. }) {
            let scale = if last == Some(Activation::Linear) { 2.0 * per_row } else { per_row };
            self.job
                .loader
                .objective
                .rebuilt()
                .iter()
                .for_each(|encoding| encoding.softmax(level.values.top_mut(rows)));
            let weights = self.job.loader.has_weights(&task.run).then(|| {
                self.weights.shaped(rows, targets.columns(), targets.stride()).into_view()
            });
            // In place, since the outputs are in the cache and are not needed again.
            loss::residuals(level.values.top_mut(rows), targets, weights, scale, errors);
            return std::mem::swap(&mut level.values, &mut level.deltas);
        }
        let mut measure = |rows: Range<usize>, scale: f32, sum: &mut f64| {
            let [scores, targets] =
                [level.values.view(), targets].map(|all| all.select_rows(rows.clone()));
            classes::cross_entropy(
                level.deltas.rows_mut(rows),
                scores,
                targets,
                scale,
                &mut self.scratch,
                sum,
            )
        };
        if unlabelled > 0 {
            measure(0..unlabelled, 1.0 / unlabelled as f32, &mut 0.0);
        }
        measure(unlabelled..rows, per_row, &mut errors[0]);
    }
}
