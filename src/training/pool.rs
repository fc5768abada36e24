//! Learning from unlabelled rows: a perturbed row should get the prediction of the clean row.
//!
//! The perturbation is the virtual adversarial one of Miyato et al. (2018): a step of a set length
//! in the direction that changes the prediction most.

use super::Slice;
use super::program::{Op, Program};
use super::teacher::Teacher;
use super::worker::{POOL, Worker};
use crate::Result;
use crate::data::{Rows, Scaler, Survey, Table};
use crate::kernels::noise::{self, Draw, Key};
use crate::kernels::team::Mail;
use crate::kernels::{Buffer, Matrix, classes, sums};
use crate::network::{Level, Pass, Plan, Shard, Split};

/// The unlabelled rows of each step.
const BATCH: usize = 192;
/// The length of the random nudge that finds the worst direction, as a share of the perturbation's.
const NUDGE: f32 = 0.1;

/// The most that a row is perturbed.
#[derive(Clone, Copy)]
pub(crate) struct Strength {
    /// The length of the adversarial step, in scaled units.
    pub reach: f32,
    /// The probability that a cell is masked.
    pub masking: f32,
}

/// Unlabelled rows, from which every step draws some at random.
pub(crate) struct Pool<'a> {
    x: Table<'a>,
    scaler: &'a Scaler,
    pub(super) strength: Strength,
    /// The share of each class among the labels.
    pub(super) shares: Vec<f32>,
}

impl<'a> Pool<'a> {
    pub fn new(
        x: Table<'a>,
        scaler: &'a Scaler,
        shares: &[f64],
        strength: Strength,
        threads: usize,
    ) -> Result<Self> {
        Survey::take(&mut Rows::Table(x), scaler, "the unlabelled rows", threads)?;
        let shares = shares.iter().map(|&share| share as f32).collect();
        Ok(Self { x, scaler, strength, shares })
    }

    pub fn rows(&self) -> usize {
        self.x.rows().min(u32::MAX as usize)
    }

    pub(super) fn batch_size(&self) -> usize {
        self.rows().min(BATCH)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum PoolOp {
    /// Loads clean rows.
    Draw,
    /// Makes targets of their predictions, and nudges the rows at random.
    Guess,
    /// Starts a backward pass from how the predictions have changed.
    Compare,
    /// Sends this shard's part of the length of each row's gradient.
    Measure,
    /// Moves each row along its gradient.
    Perturb,
    /// Shows the teacher what the perturbation did to the predictions.
    Review,
}

impl Program {
    pub(super) fn perturb_pool(&mut self, plan: &Plan) {
        self.push(Op::Pool(PoolOp::Draw));
        self.forward(plan);
        self.push(Op::Pool(PoolOp::Guess));
        self.forward(plan);
        self.push(Op::Pool(PoolOp::Compare));
        (0..plan.layers.len()).rev().for_each(|layer| self.cross(plan, Pass::Backward, layer));
        if !plan.levels[0].is_shared() {
            self.push(Op::Pool(PoolOp::Measure));
            self.barrier(plan.slabs.rows * plan.levels[0].leaves);
        }
        self.push(Op::Pool(PoolOp::Perturb));
    }
}

/// One thread's columns of the clean rows, and their predictions.
pub(super) struct PoolState<'a> {
    pool: &'a Pool<'a>,
    drawn: Vec<u32>,
    clean: Matrix,
    guesses: Matrix,
    pub teacher: Teacher<'a>,
}

impl<'a> PoolState<'a> {
    pub fn new(pool: &'a Pool<'a>, shard: &Shard<'_>, targets: &Matrix) -> Self {
        let like =
            |matrix: &Matrix| Matrix::zeros(pool.batch_size(), matrix.columns(), matrix.stride());
        let (clean, guesses) = (like(&shard.levels[0].values), like(targets));
        Self { pool, drawn: Vec::new(), clean, guesses, teacher: Teacher::new(pool) }
    }

    fn draw(&mut self, input: &mut Level, key: Key) {
        let rows = self.clean.rows();
        self.drawn.clear();
        self.drawn
            .extend((0..rows).map(|row| key.child(row as u64).below(self.pool.rows()) as u32));
        let mut clean = Slice { first_column: input.units.start, cells: self.clean.view_mut() };
        clean.gather_inputs(self.pool.scaler, self.pool.x, &self.drawn);
        sums::copy(input.values.top_mut(rows), self.clean.view());
    }

    /// Writes the length of each row's gradient leaf by leaf, so that their sum does not depend on
    /// the number of shards.
    fn measure(&self, input: &Level, split: &Split, shard: usize, lengths: &mut [f32]) {
        for leaf in split.leaves_of(shard) {
            let [start, end] = [leaf, leaf + 1].map(|leaf| split.start(leaf) - input.units.start);
            let gradients = input.deltas.top(self.clean.rows()).select_columns(start..end);
            sums::lengths(gradients, |row, length| lengths[row * split.leaves + leaf] = length);
        }
    }

    /// `lengths` has what each of the level's owners measured.
    fn perturb(&self, input: &mut Level, split: &Split, reach: f32, lengths: &[Buffer]) {
        let scale = |row: usize| {
            let square = |leaf: usize| {
                f64::from(lengths[split.owner_of(leaf)][row * split.leaves + leaf]).powi(2)
            };
            (f64::from(reach) / ((0..split.leaves).map(square).sum::<f64>().sqrt() + 1e-25)) as f32
        };
        let rows = self.clean.rows();
        sums::step_rows(
            input.values.top_mut(rows),
            self.clean.view(),
            input.deltas.top(rows),
            scale,
        );
    }
}

impl Worker<'_> {
    pub(super) fn perform_on_pool(&mut self, op: PoolOp, mail: &mut Mail<'_>) {
        let state = self.pool.as_mut().expect("the program has pool operations only with a pool");
        let (rows, key, progress) =
            (state.clean.rows(), self.step.key.child(POOL), self.step.progress);
        let (split, shard) = (&self.shard.plan.levels[0], self.shard.index);
        let (input, output) = self.shard.ends();
        let (scores, reach) = (output.values.top(rows), state.teacher.reach(progress));
        match op {
            PoolOp::Draw => {
                state.draw(input, key.child(0));
                (self.step.rows, self.step.pooled) = (rows, rows);
            }
            PoolOp::Guess => {
                classes::softmax(state.guesses.view_mut(), scores, &mut self.scratch[0]);
                state.teacher.set_targets(
                    self.targets.top_mut(rows),
                    state.guesses.view(),
                    progress,
                );
                let nudge = Draw::Gaussian(NUDGE * reach / (split.width as f32).sqrt());
                noise::draw(input.values.top_mut(rows), input.units.start, key.child(1), nudge);
            }
            PoolOp::Compare => {
                let (deltas, clean) = (output.deltas.top_mut(rows), state.guesses.view());
                classes::cross_entropy(deltas, scores, clean, 1.0, &mut self.scratch);
            }
            PoolOp::Measure => state.measure(input, split, shard, mail.outbox),
            PoolOp::Perturb => {
                if split.is_shared() {
                    let mut lengths = Buffer::zeros(rows * split.leaves);
                    state.measure(input, split, shard, &mut lengths);
                    state.perturb(input, split, reach, &[lengths]);
                } else {
                    state.perturb(input, split, reach, mail.inboxes);
                }
                let masking = Draw::Mask(state.teacher.masking(progress));
                noise::draw(input.values.top_mut(rows), input.units.start, key.child(2), masking);
            }
            PoolOp::Review => state.teacher.review(state.guesses.view(), scores, progress),
        }
    }
}
