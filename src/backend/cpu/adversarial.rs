//! One thread's share of the consistency term, whose equations are in `objective/consistency.rs`.

use super::batch::Slice;
use super::level::Level;
use super::program::AdversarialOp;
use super::shard::Shard;
use super::split::Split;
use crate::data::Scaler;
use crate::kernels::noise::{self, Draw};
use crate::kernels::team::Messages;
use crate::kernels::{Buffer, Matrix, classes, sums};
use crate::objective::{Consistency, Teacher};
use crate::random::{Key, Stream};

/// One thread's columns of the clean unlabelled rows, and their predictions.
pub(super) struct Adversary {
    clean: Matrix,
    guesses: Matrix,
    pub teacher: Teacher,
    scratch: [Buffer; 2],
}

impl Adversary {
    pub fn new(term: &Consistency<'_>, shard: &Shard, targets: &Matrix) -> Self {
        let like =
            |matrix: &Matrix| Matrix::zeros(term.batch_size(), matrix.columns(), matrix.stride());
        let (clean, guesses) = (like(&shard.levels[0].values), like(targets));
        Self { clean, guesses, teacher: Teacher::new(term), scratch: Default::default() }
    }

    /// Performs `op` in the step with this `key` and `progress`.
    pub fn perform(
        &mut self,
        op: AdversarialOp,
        (term, scaler): (&Consistency<'_>, &Scaler),
        (key, progress): (Key, f64),
        (shard, targets): (&mut Shard, &mut Matrix),
        messages: &mut Messages<'_>,
    ) {
        let (rows, split, index) = (self.clean.rows(), shard.plan.levels[0], shard.index);
        let (input, output) = shard.ends();
        let (scores, reach) = (output.values.top(rows), self.teacher.reach(progress));
        let add_noise = |input: &mut Level, stream: Stream, draw: Draw<'_>| {
            noise::draw(input.values.top_mut(rows), input.units.start, key.stream(stream), draw);
        };
        match op {
            AdversarialOp::Draw => {
                let mut clean =
                    Slice { first_column: input.units.start, cells: self.clean.view_mut() };
                clean.gather_inputs(scaler, term.x, &term.draw(key), &mut self.scratch[0]);
                sums::copy(input.values.top_mut(rows), self.clean.view());
            }
            AdversarialOp::Guess => {
                classes::softmax(self.guesses.view_mut(), scores, &mut self.scratch[0]);
                self.teacher.set_targets(
                    targets.top_mut(rows).array_mut(),
                    self.guesses.view().array(),
                    progress,
                );
                add_noise(input, Stream::Nudge, Draw::Gaussian(term.nudge(reach)));
            }
            AdversarialOp::Compare => {
                let (deltas, clean) = (output.deltas.top_mut(rows), self.guesses.view());
                classes::cross_entropy(deltas, scores, clean, 1.0, &mut self.scratch, &mut 0.0);
            }
            AdversarialOp::Measure => self.measure(input, &split, index, messages.outbox),
            AdversarialOp::Perturb => {
                if split.is_replicated() {
                    let mut lengths = Buffer::zeros(rows * split.deal.leaves);
                    self.measure(input, &split, index, &mut lengths);
                    self.perturb(input, &split, reach, &[lengths]);
                } else {
                    self.perturb(input, &split, reach, messages.inboxes);
                }
                add_noise(
                    input,
                    Stream::UnlabelledMasking,
                    Draw::Mask(self.teacher.masking(progress)),
                );
            }
            AdversarialOp::Review => {
                self.teacher.review(self.guesses.view().array(), scores.array(), progress)
            }
        }
    }

    /// Writes the length of each row's gradient leaf by leaf, so that their sum does not depend on
    /// the number of shards.
    fn measure(&self, input: &Level, split: &Split, shard: usize, lengths: &mut [f32]) {
        for leaf in split.deal.leaves_of(shard) {
            let [start, end] = [leaf, leaf + 1].map(|leaf| split.start(leaf) - input.units.start);
            let gradients = input.deltas.top(self.clean.rows()).select_columns(start..end);
            sums::lengths(gradients, |row, length| {
                lengths[row * split.deal.leaves + leaf] = length
            });
        }
    }

    /// `lengths` has what each of the level's owners measured.
    fn perturb(&self, input: &mut Level, split: &Split, reach: f32, lengths: &[Buffer]) {
        let scale = |row: usize| {
            let square = |leaf: usize| {
                f64::from(lengths[leaf / split.deal.each][row * split.deal.leaves + leaf]).powi(2)
            };
            (f64::from(reach) / ((0..split.deal.leaves).map(square).sum::<f64>().sqrt() + 1e-25))
                as f32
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
