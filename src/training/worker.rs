//! One thread's state, and what it does for each operation of a step.

use std::ops::Range;

use super::engine::Run;
use super::optimizer::Clock;
use super::options::Settings;
use super::pool::PoolState;
use super::program::Op;
use super::{Batch, Job, Loaded, Loss, Slice};
use crate::Activation;
use crate::kernels::noise::Key;
use crate::kernels::team::Mail;
use crate::kernels::{Buffer, Matrix, classes, loss, padded, sums};
use crate::network::{Dropout, Shard};

// The streams of random numbers below a step's key. Each later slab has the first two anew.
const DROPOUT: u64 = 0;
const NOISE: u64 = 1;
pub(super) const POOL: u64 = 2;
const SKIPS: u64 = 3;
const SECOND_SLAB: u64 = 4;

pub(super) struct Worker<'a> {
    pub shard: Shard<'a>,
    pub targets: Matrix,
    pub pool: Option<PoolState<'a>>,
    pub step: Step,
    settings: &'a Settings,
    job: &'a Job<'a>,
    clock: Clock,
    /// The errors so far, by own leaf and column, so that their sum does not depend on the shards.
    errors: Vec<f64>,
    /// The inputs with their NaN cells, while those are being refilled.
    holes: Buffer,
    /// For the kernels on classes.
    pub scratch: [Buffer; 2],
}

/// Where a worker stands in a step.
#[derive(Default)]
pub(super) struct Step {
    pub key: Key,
    pub progress: f64,
    /// The step's part of the run's rows.
    batch: Range<usize>,
    /// The rows in the network: any from the pool, then the slab's once that is loaded.
    pub rows: usize,
    pub pooled: usize,
    /// The shard's own leaf that the slab belongs to.
    leaf: usize,
    loaded: Loaded,
    /// The forward passes that are still to be passed over.
    skips: usize,
    dropout: Dropout,
    rate: f64,
}

impl<'a> Worker<'a> {
    pub fn new(shard: Shard<'a>, settings: &'a Settings, job: &'a Job<'a>) -> Self {
        let (outputs, slabs) = (&shard.levels[shard.plan.layers.len()].values, shard.plan.slabs);
        let targets = match job.loss {
            Loss::CrossEntropy { classes } => Matrix::zeros(slabs.rows, classes, padded(classes)),
            Loss::Squared => outputs.clone(),
        };
        Self {
            pool: job.pool.as_ref().map(|pool| PoolState::new(pool, &shard, &targets)),
            step: Step::default(),
            clock: Clock::new(settings.optimizer),
            errors: vec![0.0; slabs.own_leaves() * targets.stride()],
            holes: Buffer::empty(),
            scratch: Default::default(),
            shard,
            targets,
            settings,
            job,
        }
    }

    /// Each own column's sum of errors, in the shard's own `leaf` of the batches.
    pub fn errors(&self, leaf: usize) -> &[f64] {
        &self.errors[leaf * self.targets.stride()..][..self.targets.columns()]
    }

    pub fn forget_errors(&mut self) {
        self.errors.fill(0.0);
    }

    pub fn begin(&mut self, run: &Run<'_>, number: usize) {
        let size = self.settings.batch_size;
        let batch = number * size..run.rows.len().min((number + 1) * size);
        self.step = Step {
            key: run.key.child((run.first / size + number) as u64),
            batch,
            ..Step::default()
        };
        if let Some((start, per_row)) = run.progress {
            let step = &mut self.step;
            step.progress =
                start + per_row * (2 * run.first + step.batch.start + step.batch.end) as f64 / 2.0;
            step.rate = self.clock.tick() * self.settings.schedule.factor(step.progress);
        }
    }

    pub fn perform(&mut self, op: Op, run: &Run<'_>, mail: &mut Mail<'_>) {
        let Step { rows, leaf, skips, dropout, rate, .. } = self.step;
        let update_of = |layer: usize| self.settings.update(layer, rate);
        match op {
            Op::Load(slab) => self.load(run, slab),
            Op::Pool(op) => self.perform_on_pool(op, mail),
            Op::SendGradients => self.shard.send_gradients(mail.outbox),
            Op::Descend => self.shard.descend(mail.inboxes, update_of),
            // A short batch leaves its last slabs empty.
            _ if rows == 0 => {}
            Op::Blank { most } => {
                sums::set_aside_missing(self.shard.levels[0].values.top_mut(rows), &mut self.holes);
                self.step.skips =
                    run.progress.map_or(0, |_| self.step.key.child(SKIPS).below(most + 1));
            }
            Op::Refill if skips > 0 => self.step.skips -= 1,
            Op::Refill => self.refill(),
            Op::Send(..) | Op::Receive(..) if skips > 0 => {}
            Op::Send(pass, layer) => self.shard.send(pass, layer, rows, mail.outbox),
            Op::Receive(pass, layer) => {
                self.shard.receive(pass, layer, rows, dropout, mail.inboxes)
            }
            Op::Loss => self.measure(),
            Op::Learn(layer) => self.shard.learn(layer, rows, leaf, &update_of(layer)),
        }
    }

    fn load(&mut self, run: &Run<'_>, slab: usize) {
        let (step, slabs, shard) = (&mut self.step, self.shard.plan.slabs, self.shard.index);
        let (number, own) = slabs.locate(shard, slab, step.batch.clone());
        let places = step.pooled..step.pooled + own.len();
        (step.rows, step.leaf) = (places.end, slab / slabs.in_leaf);
        if own.is_empty() {
            return;
        }
        let key = number
            .checked_sub(1)
            .map_or(step.key, |later| step.key.child(SECOND_SLAB + later as u64));
        let is_training = run.progress.is_some();
        if is_training {
            step.dropout = Dropout { probability: self.settings.dropout, key: key.child(DROPOUT) };
        }
        let batch = Batch {
            x: run.x,
            rows: &run.rows[own.clone()],
            numbers: &run.numbers[own],
            key: key.child(NOISE),
            is_training,
        };
        let (input, output) = self.shard.ends();
        let inputs =
            Slice { first_column: input.units.start, cells: input.values.rows_mut(places.clone()) };
        let targets =
            Slice { first_column: output.units.start, cells: self.targets.rows_mut(places) };
        step.loaded = run.task.load(batch, inputs, targets);

        let (_, next) = match slab + 1 < slabs.own_slabs() {
            true => slabs.locate(shard, slab + 1, step.batch.clone()),
            false => slabs.locate(
                shard,
                0,
                step.batch.end..run.rows.len().min(step.batch.end + step.batch.len()),
            ),
        };
        self.shard.expect_rows(run.x, &run.rows[next]);
    }

    fn refill(&mut self) {
        let (rows, (input, output)) = (self.step.rows, self.shard.ends());
        let refills = self.job.refills.expect("the program has refills only if the job does");
        let holes = self.holes.shaped(rows, input.values.columns(), input.values.stride());
        let ranges = refills.ranges.starting_at(input.units.start);
        sums::fill_missing(
            input.values.top_mut(rows),
            holes.view(),
            output.values.top(rows),
            ranges,
        );
    }

    /// Adds up the slab's errors, and starts the backward pass.
    fn measure(&mut self) {
        let Step { rows, pooled, leaf, .. } = self.step;
        let (last, (input, level)) = (self.shard.plan.layers.last(), self.shard.ends());
        if level.units.is_empty() {
            return;
        }
        let errors = &mut self.errors[leaf * self.targets.stride()..];
        let targets =
            if self.step.loaded == Loaded::InputsAsTargets { &input.values } else { &self.targets };
        let (targets, per_row) = (targets.top(rows), 1.0 / self.settings.batch_size as f32);
        if self.job.loss == Loss::Squared {
            let is_linear = last.is_some_and(|layer| layer.activation == Activation::Linear);
            let scale = if is_linear { 2.0 * per_row } else { per_row };
            // In place, since the outputs are in the cache and are not needed again.
            loss::residuals(level.values.top_mut(rows), targets, scale, errors);
            return std::mem::swap(&mut level.values, &mut level.deltas);
        }
        let mut measure = |rows: Range<usize>, scale: f32| {
            let [scores, targets] =
                [level.values.view(), targets].map(|all| all.select_rows(rows.clone()));
            classes::cross_entropy(
                level.deltas.rows_mut(rows),
                scores,
                targets,
                scale,
                &mut self.scratch,
            )
        };
        if pooled > 0 {
            measure(0..pooled, 1.0 / pooled as f32);
        }
        errors[0] += measure(pooled..rows, per_row);
    }
}
