//! A step as a list of operations, which every thread performs on its own shard.

use super::plan::{Collective, Pass, Plan};
use crate::objective::Objective;

#[derive(Clone, Copy, Debug)]
pub(super) enum Op {
    /// Loads the shard's own micro-batch with this number.
    Load(usize),
    Send(Pass, usize),
    Receive(Pass, usize),
    /// Notes which inputs are NaN and zeroes them, and draws how many refills to skip.
    Blank {
        most: usize,
    },
    /// Replaces those inputs by the outputs.
    Refill,
    Loss,
    /// Computes a layer's gradient, and applies or stores it.
    Learn(usize),
    /// Sends this shard's part of the gates' gradient.
    SendGates,
    DescendGates,
    SendGradients,
    /// Applies the stored gradients.
    Descend,
    Adversarial(AdversarialOp),
}

/// The parts of virtual adversarial training.
#[derive(Clone, Copy, Debug)]
pub(super) enum AdversarialOp {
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

/// What a shard does between two barriers.
#[derive(Default)]
pub(super) struct Segment {
    pub ops: Vec<Op>,
    /// What it does while its messages travel.
    pub meanwhile: Vec<Op>,
}

pub(super) struct Program {
    pub segments: Vec<Segment>,
    /// The most floats that a shard sends before a barrier.
    pub longest_message: usize,
    /// Operations that can wait, and are kept to fill the time of the next exchange.
    postponed: Vec<Op>,
}

impl Program {
    pub fn new(plan: &Plan, objective: &Objective<'_>, is_training: bool) -> Self {
        let is_adversarial = is_training && objective.consistency.is_some();
        let mut program =
            Self { segments: vec![Segment::default()], longest_message: 0, postponed: Vec::new() };
        if is_adversarial {
            program.perturb(plan);
        }
        for micro_batch in 0..plan.micro_batches.own_count() {
            program.push(Op::Load(micro_batch));
            if let Some(refills) = objective.refills() {
                program.push(Op::Blank { most: refills.count });
                for _ in 0..refills.count {
                    program.forward(plan);
                    program.push(Op::Refill);
                }
            }
            program.forward(plan);
            program.push(Op::Loss);
            if is_adversarial {
                program.push(Op::Adversarial(AdversarialOp::Review));
            }
            if is_training {
                program.backward(plan);
            }
        }
        if is_training && plan.is_gated {
            program.push(Op::SendGates);
            if !plan.levels[1].is_replicated() {
                program.barrier(plan.levels[1].deal.each * plan.levels[0].width);
            }
            program.push(Op::DescendGates);
        }
        if is_training && plan.is_data_parallel() {
            program.push(Op::SendGradients);
            program.barrier(plan.gradient_message());
        }
        if is_training && plan.stores_gradient(0) {
            program.push(Op::Descend);
        }
        program
    }

    fn last(&mut self) -> &mut Segment {
        self.segments.last_mut().expect("there is always a segment")
    }

    fn push(&mut self, op: Op) {
        self.last().ops.push(op);
    }

    /// Ends a segment that has sent up to `message` floats.
    fn barrier(&mut self, message: usize) {
        self.longest_message = self.longest_message.max(message);
        self.last().meanwhile = std::mem::take(&mut self.postponed);
        self.segments.push(Segment::default());
    }

    fn cross(&mut self, plan: &Plan, pass: Pass, layer: usize) {
        if plan.route(pass, layer).collective != Collective::None {
            self.push(Op::Send(pass, layer));
            self.barrier(plan.message(pass, layer));
        } else if pass == Pass::DeltasOnly {
            return;
        }
        self.push(Op::Receive(pass, layer));
    }

    fn forward(&mut self, plan: &Plan) {
        (0..plan.layers.len()).for_each(|layer| self.cross(plan, Pass::Forward, layer));
    }

    /// Finds the unlabelled rows' worst direction, and moves them along it.
    fn perturb(&mut self, plan: &Plan) {
        self.push(Op::Adversarial(AdversarialOp::Draw));
        self.forward(plan);
        self.push(Op::Adversarial(AdversarialOp::Guess));
        self.forward(plan);
        self.push(Op::Adversarial(AdversarialOp::Compare));
        (0..plan.layers.len()).rev().for_each(|layer| self.cross(plan, Pass::Backward, layer));
        if !plan.levels[0].is_replicated() {
            self.push(Op::Adversarial(AdversarialOp::Measure));
            self.barrier(plan.micro_batches.rows * plan.levels[0].deal.leaves);
        }
        self.push(Op::Adversarial(AdversarialOp::Perturb));
    }

    fn backward(&mut self, plan: &Plan) {
        for layer in (plan.frozen..plan.layers.len()).rev() {
            // A layer can learn once it has its deltas and the pass has read its weights.
            let pass = plan.backward(layer);
            let is_early = plan.route(pass, layer).collective == Collective::ReduceScatter;
            self.postponed.extend(is_early.then_some(Op::Learn(layer)));
            self.cross(plan, pass, layer);
            self.postponed.extend((!is_early).then_some(Op::Learn(layer)));
        }
        std::mem::take(&mut self.postponed).into_iter().for_each(|op| self.push(op));
    }
}
