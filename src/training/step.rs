//! A step as a list of operations, which every thread performs on its own shard.

use super::optimizer::Clock;
use super::options::Settings;
use super::pool::{PoolOp, PoolState};
use super::{Batch, Job, Loaded, Loss, Slice, Task};
use crate::Activation;
use crate::data::Table;
use crate::kernels::noise::Key;
use crate::kernels::team::{Mail, Team};
use crate::kernels::update::{Rule, Update};
use crate::kernels::{Buffer, Matrix, loss, padded, sums};
use crate::network::{Dropout, Layer, Pass, Plan, Shard};

#[derive(Clone, Copy, Debug)]
pub(super) enum Op {
    Load,
    Send(Pass, usize),
    Receive(Pass, usize),
    /// Notes which inputs are NaN and zeroes them, and draws how many refills to skip.
    Blank {
        most: usize,
    },
    /// Replaces those inputs by the outputs.
    Refill,
    Loss,
    Update(usize),
    Pool(PoolOp),
}

/// The operations of a step, in segments with a barrier between each two.
pub(super) struct Program {
    segments: Vec<Vec<Op>>,
}

impl Program {
    fn new(plan: &Plan, job: &Job<'_>, is_training: bool) -> Self {
        let has_pool = is_training && job.pool.is_some();
        let mut program = Self { segments: vec![Vec::new()] };
        if has_pool {
            program.perturb_pool(plan);
        }
        program.push(Op::Load);
        if let Some(refills) = job.refills {
            program.push(Op::Blank { most: refills.count });
            for _ in 0..refills.count {
                program.forward(plan);
                program.push(Op::Refill);
            }
        }
        program.forward(plan);
        program.push(Op::Loss);
        if has_pool {
            program.push(Op::Pool(PoolOp::Review));
        }
        for layer in (plan.frozen..plan.layers.len()).rev().filter(|_| is_training) {
            if layer > plan.frozen {
                program.cross(plan, Pass::Backward, layer);
            } else if plan.layers[layer].cut_by_inputs {
                program.cross(plan, Pass::Last, layer);
            }
            program.push(Op::Update(layer));
        }
        program
    }

    pub fn push(&mut self, op: Op) {
        self.segments.last_mut().expect("there is always a segment").push(op);
    }

    pub fn barrier(&mut self) {
        self.segments.push(Vec::new());
    }

    pub fn forward(&mut self, plan: &Plan) {
        (0..plan.layers.len()).for_each(|layer| self.cross(plan, Pass::Forward, layer));
    }

    pub fn cross(&mut self, plan: &Plan, pass: Pass, layer: usize) {
        if !plan.layers[layer].is_local {
            self.push(Op::Send(pass, layer));
            self.barrier();
        }
        self.push(Op::Receive(pass, layer));
    }
}

/// A run of batches: the unit of work that the training loop hands to the threads.
pub(super) struct Run<'a> {
    pub task: &'a dyn Task,
    pub x: Table<'a>,
    pub rows: &'a [u32],
    pub key: Key,
    /// How much of the stage is done at the start, and how much each row adds; `None` to evaluate.
    pub progress: Option<(f64, f64)>,
}

/// A network in training.
pub(super) struct Engine<'a> {
    plan: &'a Plan,
    team: Team<Worker<'a>>,
    batch_size: usize,
    training: Program,
    evaluation: Program,
}

impl<'a> Engine<'a> {
    pub fn new(plan: &'a Plan, layers: &[Layer], settings: &'a Settings, job: &'a Job<'a>) -> Self {
        let shard = |index: usize| Shard::new(plan, index, layers, settings.optimizer.moments());
        Self {
            plan,
            team: Team::new((0..plan.shards).map(|index| Worker::new(shard(index), settings, job))),
            batch_size: settings.batch_size,
            training: Program::new(plan, job, true),
            evaluation: Program::new(plan, job, false),
        }
    }

    /// Trains or evaluates, and returns the sum of the rows' errors.
    pub fn run(&mut self, run: &Run<'_>) -> f64 {
        let program = if run.progress.is_some() { &self.training } else { &self.evaluation };
        let (segments, steps) = (&program.segments, run.rows.len().div_ceil(self.batch_size));
        // A step's last segment shares a phase with the next step's first.
        let barriers = segments.len() - 1;
        self.team.members_mut().for_each(|worker| worker.errors.fill(0.0));
        self.team.run(steps * barriers + 1, &|phase, worker, mut mail| {
            let mut perform = |segment: usize, step: usize| {
                if segment == 0 {
                    worker.begin(run, step);
                }
                segments[segment].iter().for_each(|&op| worker.perform(op, run, &mut mail));
            };
            let Some(step) = phase.checked_div(barriers) else {
                return (0..steps).for_each(|step| perform(0, step));
            };
            if step > 0 && phase % barriers == 0 {
                perform(barriers, step - 1);
            }
            if step < steps {
                perform(phase % barriers, step);
            }
        });
        self.team.members().flat_map(|worker| &worker.errors[..worker.targets.columns()]).sum()
    }

    /// Whether there is a pool, and it has shown no gaps between the classes.
    pub fn is_misled_by_pool(&self, progress: f64) -> bool {
        self.team
            .members()
            .take(1)
            .flat_map(|first| &first.pool)
            .any(|pool| pool.teacher.found_no_gaps(progress))
    }

    pub fn layers(&self) -> Vec<Layer> {
        let shards: Vec<&Shard<'_>> = self.team.members().map(|worker| &worker.shard).collect();
        Shard::assemble(self.plan, &shards)
    }
}

/// One thread's state.
pub(super) struct Worker<'a> {
    pub shard: Shard<'a>,
    pub targets: Matrix,
    pub probabilities: Matrix,
    pub pool: Option<PoolState<'a>>,
    pub step: Step,
    settings: &'a Settings,
    job: &'a Job<'a>,
    clock: Clock,
    /// The errors so far, by column, so that their sum does not depend on the shards.
    errors: Vec<f64>,
    scratch: Buffer,
}

/// What is fixed for the length of a step.
#[derive(Clone)]
pub(super) struct Step {
    pub key: Key,
    pub progress: f64,
    /// The step's part of the run's rows.
    batch: std::ops::Range<usize>,
    /// The rows in the network: any from the pool, then the batch's once that is loaded.
    pub rows: usize,
    loaded: Loaded,
    /// The forward passes that are still to be passed over.
    skips: usize,
    dropout: Dropout,
    rule: Rule,
    rate: f64,
}

impl<'a> Worker<'a> {
    fn new(shard: Shard<'a>, settings: &'a Settings, job: &'a Job<'a>) -> Self {
        let (loss, pool) = (job.loss, job.pool.as_ref());
        let (outputs, batch) = (&shard.levels[shard.plan.layers.len()].values, shard.plan.batch);
        let (targets, probabilities) = match loss {
            Loss::CrossEntropy { classes } if outputs.columns() > 0 => (
                Matrix::zeros(batch, classes, padded(classes)),
                Matrix::zeros(batch, classes, padded(classes)),
            ),
            _ => (outputs.clone(), Matrix::zeros(0, 0, padded(0))),
        };
        let (key, rule) = (Key(0), Rule::Sgd { momentum: 0.0 });
        let dropout = Dropout { probability: 0.0, key };
        Self {
            pool: pool.map(|pool| PoolState::new(pool, &shard, &targets)),
            step: Step {
                key,
                progress: 0.0,
                batch: 0..0,
                rows: 0,
                loaded: Loaded::Both,
                skips: 0,
                dropout,
                rule,
                rate: 0.0,
            },
            clock: Clock::new(settings.optimizer),
            errors: vec![0.0; targets.stride()],
            scratch: Buffer::empty(),
            shard,
            targets,
            probabilities,
            settings,
            job,
        }
    }

    fn begin(&mut self, run: &Run<'_>, number: usize) {
        let (step, size) = (&mut self.step, self.settings.batch_size);
        step.batch = number * size..run.rows.len().min((number + 1) * size);
        step.key = run.key.child(number as u64);
        (step.rows, step.dropout.probability) = (0, 0.0);
        if let Some((start, per_row)) = run.progress {
            step.progress = start + per_row * (step.batch.start + step.batch.end) as f64 / 2.0;
            (step.rule, step.rate) = self.clock.tick();
            step.rate *= self.settings.schedule.factor(step.progress);
        }
    }

    fn perform(&mut self, op: Op, run: &Run<'_>, mail: &mut Mail<'_>) {
        let Step { rows, skips, dropout, rule, rate, .. } = self.step;
        match op {
            Op::Load => self.load(run),
            Op::Blank { most } => {
                let mut inputs = self.shard.levels[0].values.top_mut(rows);
                sums::copy(
                    self.scratch.shaped(rows, inputs.columns(), inputs.stride()),
                    inputs.view(),
                );
                sums::zero_missing(inputs.view_mut());
                self.step.skips =
                    if run.progress.is_some() { self.step.key.child(3).below(most + 1) } else { 0 };
            }
            Op::Refill if skips > 0 => self.step.skips -= 1,
            Op::Send(..) | Op::Receive(..) if skips > 0 => {}
            Op::Refill => {
                let (input, output) = self.shard.ends();
                let ranges =
                    self.job.refills.expect("the program has refills only if the job does").ranges;
                let holes =
                    self.scratch.shaped(rows, input.values.columns(), input.values.stride());
                sums::fill_missing(
                    input.values.top_mut(rows),
                    holes.view(),
                    output.values.top(rows),
                    ranges.from(input.units.start),
                );
            }
            Op::Send(pass, layer) => self.shard.send(pass, layer, rows, mail.outbox),
            Op::Receive(pass, layer) => self.shard.receive(pass, layer, rows, dropout, mail),
            Op::Loss => self.measure(),
            Op::Update(layer) => {
                let Settings { decay, elimination, shrinkage, .. } = *self.settings;
                let rate = (rate * self.settings.layer_rates[layer]) as f32;
                self.shard.update(
                    layer,
                    rows,
                    &Update { rule, rate, decay, elimination, shrinkage },
                );
            }
            Op::Pool(op) => self.perform_on_pool(op, mail),
        }
    }

    fn load(&mut self, run: &Run<'_>) {
        let (step, is_training) = (&mut self.step, run.progress.is_some());
        let places = step.rows..step.rows + step.batch.len();
        step.rows = places.end;
        if is_training {
            step.dropout = Dropout { probability: self.settings.dropout, key: step.key.child(0) };
        }
        let batch = Batch {
            x: run.x,
            rows: &run.rows[step.batch.clone()],
            key: step.key.child(1),
            is_training,
        };
        let first_column = self.shard.levels[self.shard.plan.layers.len()].units.start;
        let targets = Slice { first_column, cells: self.targets.rows_mut(places.clone()) };
        let level = &mut self.shard.levels[0];
        let inputs =
            Slice { first_column: level.units.start, cells: level.values.rows_mut(places) };
        step.loaded = run.task.load(batch, inputs, targets, &mut self.scratch);
        let rest = &run.rows[step.batch.end..];
        self.shard.expect(run.x, &rest[..rest.len().min(step.batch.len())]);
    }

    /// Adds up the batch's errors, and starts the backward pass.
    fn measure(&mut self) {
        let (rows, last) = (self.step.rows, self.shard.plan.layers.last());
        let (input, level) = self.shard.ends();
        if level.units.is_empty() {
            return;
        }
        let targets =
            if self.step.loaded == Loaded::InputsAsTargets { &input.values } else { &self.targets };
        let (targets, per_row) = (targets.top(rows), 1.0 / self.settings.batch_size as f32);
        if self.job.loss == Loss::Squared {
            let is_linear = last.is_some_and(|layer| layer.activation == Activation::Linear);
            let scale = if is_linear { 2.0 * per_row } else { per_row };
            // In place, since the outputs are in the cache and are not needed again.
            loss::residuals(level.values.top_mut(rows), targets, scale, &mut self.errors);
            return std::mem::swap(&mut level.values, &mut level.deltas);
        }
        let outputs = level.values.top(rows);
        loss::softmax(self.probabilities.top_mut(rows), outputs);
        let pooled = rows - self.step.batch.len();
        let mut measure = |rows: std::ops::Range<usize>, scale: f32| {
            let [outputs, probabilities, targets] = [outputs, self.probabilities.view(), targets]
                .map(|all| all.select_rows(rows.clone()));
            loss::cross_entropy(level.deltas.rows_mut(rows), outputs, probabilities, targets, scale)
        };
        measure(0..pooled, 1.0 / pooled.max(1) as f32);
        self.errors[0] += measure(pooled..rows, per_row);
    }
}
