//! A network in training, and the threads that take it through a run of batches.

use super::options::Settings;
use super::program::{Op, Program};
use super::worker::Worker;
use super::{Job, Task};
use crate::data::{Staging, Table};
use crate::kernels::noise::Key;
use crate::kernels::team::{Mail, Routine, Team};
use crate::kernels::threads;
use crate::network::{Layer, Plan, Shard};

/// A run of batches: the unit of work that the training loop hands to the threads.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub task: &'a dyn Task,
    pub x: Table<'a>,
    pub rows: &'a [u32],
    /// The same rows' numbers in the caller's table, of which `x` may be a partial copy.
    pub numbers: &'a [u32],
    /// How many rows came before, if this is part of a longer run.
    pub first: usize,
    pub key: Key,
    /// How much of the stage is done at the start, and how much each row adds; `None` to evaluate.
    pub progress: Option<(f64, f64)>,
}

impl<'a> Run<'a> {
    pub fn evaluation(task: &'a dyn Task, x: Table<'a>, rows: &'a [u32], key: Key) -> Self {
        Self { task, x, rows, numbers: rows, first: 0, key, progress: None }
    }
}

pub(super) struct Engine<'a> {
    plan: &'a Plan,
    team: Team<Worker<'a>>,
    batch_size: usize,
    training: Program,
    evaluation: Program,
    staging: Staging,
    threads: usize,
}

impl<'a> Engine<'a> {
    pub fn new(plan: &'a Plan, layers: &[Layer], settings: &'a Settings, job: &'a Job<'a>) -> Self {
        let workers = threads::map(plan.shards, |index| {
            Worker::new(
                Shard::new(plan, index, layers, settings.optimizer.rule().moments()),
                settings,
                job,
            )
        });
        let [training, evaluation] = [true, false].map(|trains| Program::new(plan, job, trains));
        let longest_message = training.segments.iter().map(|segment| segment.message).max();
        Self {
            plan,
            team: Team::new(workers, longest_message.unwrap_or(0)),
            batch_size: settings.batch_size,
            training,
            evaluation,
            staging: Staging::default(),
            threads: settings.threads,
        }
    }

    /// Trains or evaluates, and returns the sum of the rows' errors.
    pub fn run(&mut self, run: &Run<'_>) -> f64 {
        let program = if run.progress.is_some() { &self.training } else { &self.evaluation };
        self.team.members_mut().for_each(Worker::forget_errors);
        let mut perform = |run: Run<'_>| {
            let steps = Steps { program, run, count: run.rows.len().div_ceil(self.batch_size) };
            self.team.run(steps.count * steps.barriers() + 1, &steps);
        };
        if let Some(size) = Staging::rows_for(run.x, self.batch_size) {
            for (first, numbers) in (0..).step_by(size).zip(run.rows.chunks(size)) {
                let (x, rows) = self.staging.load(run.x, numbers, self.threads);
                perform(Run { x, rows, numbers, first, ..*run });
            }
        } else {
            perform(*run);
        }

        self.total_error()
    }

    /// Summed by leaf of the batches and then by column, however the shards divide those.
    fn total_error(&self) -> f64 {
        let (slabs, output) = (self.plan.slabs, self.plan.levels[self.plan.layers.len()]);
        let workers: Vec<&Worker<'_>> = self.team.members().collect();
        let errors_of = |leaf: usize| {
            let owners = &workers[leaf / slabs.own_leaves()..][..output.owners];
            owners.iter().flat_map(move |worker| worker.errors(leaf % slabs.own_leaves()))
        };
        (0..slabs.leaves).flat_map(errors_of).sum()
    }

    /// Whether there is a pool, and it has shown no gaps between the classes.
    pub fn is_misled_by_pool(&self, progress: f64) -> bool {
        let mut pools = self.team.members().flat_map(|worker| &worker.pool);
        pools.any(|pool| pool.teacher.found_no_gaps(progress))
    }

    pub fn layers(&self) -> Vec<Layer> {
        let shards: Vec<&Shard<'_>> = self.team.members().map(|worker| &worker.shard).collect();
        Shard::assemble(self.plan, &shards)
    }
}

/// A program repeated for each batch. A step's last segment shares a phase with the next's first.
struct Steps<'a> {
    program: &'a Program,
    run: Run<'a>,
    count: usize,
}

impl Steps<'_> {
    fn barriers(&self) -> usize {
        self.program.segments.len() - 1
    }

    fn perform(&self, segment: usize, step: usize, worker: &mut Worker<'_>, mail: &mut Mail<'_>) {
        if segment == 0 {
            worker.begin(&self.run, step);
        }
        self.program.segments[segment]
            .ops
            .iter()
            .for_each(|&op| worker.perform(op, &self.run, mail));
    }
}

impl Routine<Worker<'_>> for Steps<'_> {
    fn exchange(&self, phase: usize, worker: &mut Worker<'_>, mut mail: Mail<'_>) {
        let Some(step) = phase.checked_div(self.barriers()) else {
            return (0..self.count).for_each(|step| self.perform(0, step, worker, &mut mail));
        };
        let segment = phase % self.barriers();
        worker.shard.expect_to_send(&mail.outbox[..self.program.segments[segment].message]);
        if step > 0 && segment == 0 {
            self.perform(self.barriers(), step - 1, worker, &mut mail);
        }
        if step < self.count {
            self.perform(segment, step, worker, &mut mail);
        }
    }

    fn meanwhile(&self, phase: usize, worker: &mut Worker<'_>, coming: &[*const f32]) {
        if phase == self.count * self.barriers() {
            return;
        }
        let segment = &self.program.segments[phase % self.barriers()];
        if let (Some(&Op::Send(pass, layer)), [_, ..]) =
            (segment.ops.last(), &segment.meanwhile[..])
        {
            worker.shard.expect_mail(pass, layer, worker.step.rows, coming);
        }
        let mut no_mail = Mail { outbox: &mut [], inboxes: &[] };
        segment.meanwhile.iter().for_each(|&op| worker.perform(op, &self.run, &mut no_mail));
    }
}
