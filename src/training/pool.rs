//! Learning from unlabelled rows: a perturbed row should get the prediction of the clean row.
//!
//! The perturbation is the virtual adversarial one of Miyato et al. (2018): a step of fixed length in
//! the direction that changes the prediction most.

use super::Slice;
use super::step::{Op, Program, Worker};
use crate::data::{Scaler, Table};
use crate::kernels::noise::{self, Draw};
use crate::kernels::team::Mail;
use crate::kernels::{Matrix, loss, padded, sums};
use crate::knob;
use crate::network::{Pass, Plan, Shard};

/// Unlabelled rows, of which every step draws `batch_size` at random.
pub(crate) struct Pool<'a> {
    pub x: Table<'a>,
    pub scaler: &'a Scaler,
    pub batch_size: usize,
    /// The length of the perturbation, in scaled units.
    pub reach: f32,
    /// The share of each class among the labels.
    pub shares: Vec<f32>,
}

impl<'a> Pool<'a> {
    pub fn new(
        x: Table<'a>,
        scaler: &'a Scaler,
        shares: &[f64],
        gap: f64,
        threads: usize,
    ) -> crate::Result<Self> {
        crate::data::Survey::take(
            &mut crate::data::Rows::Table(x),
            scaler,
            "the unlabelled rows",
            threads,
        )?;
        let shares = shares.iter().map(|&share| share as f32).collect();
        Ok(Self {
            x,
            scaler,
            batch_size: knob("pbatch", 128.) as usize,
            reach: (knob("reach", 0.25) * gap) as f32,
            shares,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum PoolOp {
    /// Loads clean rows.
    Draw,
    /// Takes their predictions as targets, and nudges the rows at random.
    Guess,
    /// Starts a backward pass from how the predictions have changed.
    Compare,
    /// Sends this shard's part of the length of each row's gradient.
    Measure,
    /// Moves each row along its gradient.
    Perturb,
    Adapt,
}

impl Program {
    pub(super) fn perturb_pool(&mut self, plan: &Plan) {
        self.push(Op::Pool(PoolOp::Draw));
        self.forward(plan);
        self.push(Op::Pool(PoolOp::Guess));
        self.forward(plan);
        self.push(Op::Pool(PoolOp::Compare));
        (0..plan.layers.len()).rev().for_each(|layer| self.cross(plan, Pass::Backward, layer));
        self.push(Op::Pool(PoolOp::Measure));
        if plan.shards > 1 {
            self.barrier();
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
    seen: Vec<f32>,
    boost: Vec<f32>,
    k: [f32; 9],
    reach: f32,
    steps: usize,
    next: f32,
}

impl<'a> PoolState<'a> {
    pub fn new(pool: &'a Pool<'a>, shard: &Shard<'_>, targets: &Matrix) -> Self {
        let like =
            |matrix: &Matrix| Matrix::zeros(pool.batch_size, matrix.columns(), matrix.stride());
        let k = [
            knob("xi", 0.1),
            knob("sharp", 1.25),
            knob("pw", 1.0),
            knob("ramp", 0.33),
            knob("align", 0.0),
            knob("pmask", 0.0),
            knob("pg", 0.0),
            knob("fgsm", 0.0),
            knob("flip", 0.0),
        ]
        .map(|v| v as f32);
        Self {
            pool,
            drawn: Vec::new(),
            clean: like(&shard.levels[0].values),
            guesses: like(targets),
            seen: pool.shares.clone(),
            boost: vec![0.0; pool.shares.len()],
            k,
            reach: pool.reach,
            steps: 0,
            next: pool.reach,
        }
    }
}

impl Worker<'_> {
    pub(super) fn perform_on_pool(&mut self, op: PoolOp, mail: &mut Mail<'_>) {
        let state = self.pool.as_mut().expect("the program has pool operations only with a pool");
        let [xi, sharp, pw, ramp, align, pmask, pg, fgsm, flip] = state.k;
        let (pool, rows, key) = (state.pool, state.pool.batch_size, self.step.key.child(2));
        let (split, depth) = (&self.shard.plan.levels[0], self.shard.plan.layers.len());
        let [input, output] = self.shard.levels.get_disjoint_mut([0, depth]).expect("two levels");
        let has_output = !output.units.is_empty();
        match op {
            PoolOp::Draw => {
                state.drawn.clear();
                state.drawn.extend(
                    (0..rows).map(|i| key.child(0).child(i as u64).below(pool.x.rows()) as u32),
                );
                let mut clean =
                    Slice { first_column: input.units.start, cells: state.clean.view_mut() };
                clean.gather_inputs(pool.scaler, pool.x, &state.drawn);
                sums::copy(input.values.top_mut(rows), state.clean.view());
                self.step.rows = rows;
            }
            PoolOp::Guess => {
                if has_output {
                    loss::softmax(
                        state.guesses.view_mut(),
                        output.values.top(rows),
                        if fgsm > 0.0 { fgsm } else { 1.0 },
                    );
                    loss::softmax(self.targets.top_mut(rows), output.values.top(rows), sharp);
                    let weight = pw * (self.step.progress as f32 / ramp).min(1.0);
                    for (c, seen) in state.seen.iter_mut().enumerate() {
                        let mean =
                            (0..rows).map(|r| state.guesses.row(r)[c]).sum::<f32>() / rows as f32;
                        *seen += 0.05 * (mean - *seen);
                        state.boost[c] = (pool.shares[c] / (*seen + 1e-6)).powf(align);
                    }
                    for row in 0..rows {
                        let t = self.targets.row_mut(row);
                        t.iter_mut().zip(&state.boost).for_each(|(t, b)| *t *= b);
                        let total: f32 = t.iter().sum();
                        t.iter_mut().for_each(|t| *t *= weight / total);
                    }
                }
                let nudge = xi * state.reach / (split.width as f32).sqrt();
                noise::draw(
                    input.values.top_mut(rows),
                    input.units.start,
                    key.child(1),
                    Draw::Gaussian(nudge),
                );
            }
            PoolOp::Compare if has_output => {
                let (scores, guesses) = (output.values.top(rows), state.guesses.view());
                loss::softmax(self.probabilities.top_mut(rows), scores, 1.0);
                loss::cross_entropy(
                    output.deltas.top_mut(rows),
                    scores,
                    self.probabilities.top(rows),
                    guesses,
                    1.0,
                );
            }
            PoolOp::Adapt if has_output => {
                let flips = (0..rows)
                    .filter(|&r| {
                        loss::best_class(output.values.row(r))
                            != loss::best_class(state.guesses.row(r))
                    })
                    .count() as f32
                    / rows as f32;
                if flip > 0.0 {
                    state.next = (state.next * (0.1 * (flip - flips)).exp()).min(pool.reach);
                }
                state.steps += 1;
                if state.steps % 500 == 0 && knob("v", 0.) > 0. {
                    print!("({:.2} {flips:.2}) ", state.reach);
                }
            }
            PoolOp::Compare | PoolOp::Adapt => {}
            PoolOp::Measure => {
                // By leaf, so that the sum over the shards does not depend on their number.
                let mut lengths = mail.outbox.shaped(rows + 1, split.leaves, padded(split.leaves));
                lengths.row_mut(rows)[0] = state.next;
                for leaf in split.leaves_of(self.shard.index) {
                    let units = split.start(leaf) - input.units.start
                        ..split.start(leaf + 1) - input.units.start;
                    for row in 0..rows {
                        lengths.row_mut(row)[leaf] =
                            sums::sum_of_squares(&input.deltas.row(row)[units.clone()]).sqrt()
                                as f32;
                    }
                }
            }
            PoolOp::Perturb => {
                let inboxes = if mail.inboxes.is_empty() {
                    std::slice::from_ref(&*mail.outbox)
                } else {
                    mail.inboxes
                };
                state.reach = inboxes[0][rows * padded(split.leaves)];
                for row in 0..rows {
                    let leaves = (0..split.owners).flat_map(|owner| {
                        &inboxes[owner][row * padded(split.leaves)..][split.leaves_of(owner)]
                    });
                    let length =
                        leaves.map(|&length| f64::from(length).powi(2)).sum::<f64>().sqrt();
                    let scale = (f64::from(state.reach) / (length + 1e-30)) as f32;
                    let moved = state
                        .clean
                        .row(row)
                        .iter()
                        .zip(input.deltas.row(row))
                        .map(|(clean, delta)| clean + scale * delta);
                    input
                        .values
                        .row_mut(row)
                        .iter_mut()
                        .zip(moved)
                        .for_each(|(cell, moved)| *cell = moved);
                }
                if pmask > 0.0 {
                    noise::draw(
                        input.values.top_mut(rows),
                        input.units.start,
                        key.child(2),
                        Draw::Mask(pmask),
                    );
                }
                if pg > 0.0 {
                    noise::draw(
                        input.values.top_mut(rows),
                        input.units.start,
                        key.child(3),
                        Draw::Gaussian(pg),
                    );
                }
            }
        }
    }
}
