//! A network in training, and the threads that take it through a run of batches.

use std::sync::Arc;

use super::batch::Loader;
use super::plan::{Plan, Workload};
use super::program::Program;
use super::shard::Shard;
use super::worker::{Job, Task, Worker};
use crate::backend::gates::Gates;
use crate::backend::{Backend, Descent, Precision, Progress, Resources, Run};
use crate::data::Staging;
use crate::kernels::team::{Messages, Routine, Team};
use crate::kernels::{memory, threads};
use crate::model::Architecture;
use crate::objective::{Consistency, Objective, Target, Teacher};
use crate::{Layer, Result};

pub(in crate::backend) struct Engine<'a> {
    plan: Arc<Plan>,
    team: Team<Worker<'a>>,
    batch_size: usize,
    training: Program,
    evaluation: Program,
    staging: Staging,
    threads: usize,
}

/// Refuses to train this many `weights` if there is no memory for them. Each is held as it comes
/// in or goes out, in its shard, and as two moments.
pub(crate) fn check_memory(weights: usize) -> Result<()> {
    memory::check_room(weights.saturating_mul(4 * size_of::<f32>()))
}

impl Backend for Engine<'_> {
    fn train(&mut self, run: Run<'_>, progress: Progress) -> Result<f64> {
        Ok(self.perform(run, Some(progress)))
    }

    fn evaluate(&mut self, run: Run<'_>) -> Result<f64> {
        Ok(self.perform(run, None))
    }

    fn layers(&self) -> Result<Vec<Layer>> {
        let shards: Vec<&Shard> = self.team.members().map(|worker| &worker.shard).collect();
        let mut layers = Shard::assemble(&self.plan, &shards);
        self.team
            .members()
            .take(1)
            .flat_map(|worker| &worker.gates)
            .for_each(|gates| gates.fold_into(&mut layers));
        Ok(layers)
    }

    fn set_layers(&mut self, layers: &[Layer]) {
        self.team.members_mut().for_each(|worker| {
            worker.shard.scatter(layers);
            worker.gates.iter_mut().for_each(Gates::reopen);
        });
    }

    fn teacher(&self) -> Option<&Teacher> {
        Some(&self.team.members().next()?.adversary.as_ref()?.teacher)
    }
}

impl<'a> Engine<'a> {
    pub fn new(
        network: Architecture,
        objective: Objective<'a>,
        descent: Descent,
        resources: Resources,
    ) -> Self {
        let (batch_size, unlabelled) = (descent.batch_size, objective.consistency.as_ref());
        let work = Workload {
            batch: batch_size + unlabelled.map_or(0, Consistency::batch_size),
            is_adversarial: unlabelled.is_some(),
            whole_output: matches!(objective.target, Target::Label { .. })
                || objective.rebuilt().is_some(),
            whole_input: objective.scaler.encoding.is_some() || descent.gating.is_some(),
            is_gated: descent.gating.is_some(),
            rivals: (objective.code.layer, objective.code.rivals()),
            steps: resources.steps,
            mixed: resources.precision == Precision::Mixed,
        };
        let plan = Arc::new(Plan::fastest(&network, work, resources.threads));
        let [training, evaluation] =
            [true, false].map(|trains| Program::new(&plan, &objective, trains));
        let job = Arc::new(Job { loader: Loader::new(objective), descent });
        // Each thread touches its own memory first.
        let workers = threads::map(plan.shards, |index| {
            let mut shard = Shard::new(&plan, index, job.rule().moments());
            shard.scatter(&network.layers);
            Worker::new(shard, &job)
        });
        let team = Team::new(workers, training.longest_message);
        Self {
            plan,
            team,
            batch_size,
            training,
            evaluation,
            staging: Staging::default(),
            threads: resources.threads,
        }
    }

    /// Trains, or without `progress` evaluates. Returns the sum of the rows' errors.
    fn perform(&mut self, run: Run<'_>, progress: Option<Progress>) -> f64 {
        let program = if progress.is_some() { &self.training } else { &self.evaluation };
        self.team.members_mut().for_each(Worker::forget_errors);
        let mut perform = |run: Run<'_>, first: usize| {
            let count = run.rows.len().div_ceil(self.batch_size);
            let steps = Steps { program, task: Task { run, first, progress }, count };
            self.team.run(count * steps.barriers() + 1, &steps);
        };
        if let Some(size) = Staging::rows_for(run.x, self.batch_size) {
            for (part, (rows, numbers)) in
                run.rows.chunks(size).zip(run.numbers.chunks(size)).enumerate()
            {
                let (x, rows) = self.staging.load(run.x, rows, self.threads);
                perform(Run { x, rows, numbers, ..run }, part * size);
            }
        } else {
            perform(run, 0);
        }
        self.total_error()
    }

    /// Summed by leaf of the batches and then by column, however the shards divide those.
    fn total_error(&self) -> f64 {
        let (cut, output) =
            (self.plan.micro_batches.deal, self.plan.levels[self.plan.layers.len()]);
        let workers: Vec<&Worker<'_>> = self.team.members().collect();
        let errors_of = |leaf: usize| {
            let owners = &workers[leaf / cut.each..][..output.deal.owners];
            owners.iter().flat_map(move |worker| worker.errors(leaf % cut.each))
        };
        (0..cut.leaves).flat_map(errors_of).sum()
    }
}

/// A program repeated for each batch. A step's last segment shares a phase with the next's first.
struct Steps<'a> {
    program: &'a Program,
    task: Task<'a>,
    count: usize,
}

impl Steps<'_> {
    fn barriers(&self) -> usize {
        self.program.segments.len() - 1
    }

    fn perform(
        &self,
        segment: usize,
        step: usize,
        worker: &mut Worker<'_>,
        messages: &mut Messages<'_>,
    ) {
        if segment == 0 {
            crate::kernels::interrupt::check();
            worker.begin(&self.task, step);
        }
        self.program.segments[segment]
            .ops
            .iter()
            .for_each(|&op| worker.perform(op, &self.task, messages));
    }
}

impl Routine<Worker<'_>> for Steps<'_> {
    fn exchange(&self, phase: usize, worker: &mut Worker<'_>, mut messages: Messages<'_>) {
        let Some(step) = phase.checked_div(self.barriers()) else {
            return (0..self.count).for_each(|step| self.perform(0, step, worker, &mut messages));
        };
        let segment = phase % self.barriers();
        if step > 0 && segment == 0 {
            self.perform(self.barriers(), step - 1, worker, &mut messages);
        }
        if step < self.count {
            self.perform(segment, step, worker, &mut messages);
        }
    }

    fn meanwhile(&self, phase: usize, worker: &mut Worker<'_>) {
        if phase == self.count * self.barriers() {
            return;
        }
        let segment = &self.program.segments[phase % self.barriers()];
        let mut no_messages = Messages { outbox: &mut [], inboxes: &[] };
        segment.meanwhile.iter().for_each(|&op| worker.perform(op, &self.task, &mut no_messages));
    }
}
