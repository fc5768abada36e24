//! A step as a list of operations, which every thread performs on its own shard.

use super::Job;
use super::pool::PoolOp;
use crate::network::{Crossing, Pass, Plan};

#[derive(Clone, Copy, Debug)]
pub(super) enum Op {
    /// Loads the shard's own slab with this number.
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
    SendGradients,
    /// Applies the stored gradients.
    Descend,
    Pool(PoolOp),
}

/// What a shard does between two barriers.
#[derive(Default)]
pub(super) struct Segment {
    pub ops: Vec<Op>,
    /// The most floats that it sends at their end.
    pub message: usize,
    /// What it does while its mail travels.
    pub meanwhile: Vec<Op>,
}

pub(super) struct Program {
    pub segments: Vec<Segment>,
    /// Operations that can wait, and are kept to fill the time of the next exchange.
    postponed: Vec<Op>,
}

impl Program {
    pub fn new(plan: &Plan, job: &Job<'_>, is_training: bool) -> Self {
        let has_pool = is_training && job.pool.is_some();
        let mut program = Self { segments: vec![Segment::default()], postponed: Vec::new() };
        if has_pool {
            program.perturb_pool(plan);
        }
        for slab in 0..plan.slabs.own_slabs() {
            program.push(Op::Load(slab));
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
            if is_training {
                program.backward(plan);
            }
        }
        if is_training && plan.deals_rows() {
            program.push(Op::SendGradients);
            program.barrier(plan.gradient_message());
        }
        if is_training && plan.stores_gradients() {
            program.push(Op::Descend);
        }
        program
    }

    fn last(&mut self) -> &mut Segment {
        self.segments.last_mut().expect("there is always a segment")
    }

    pub fn push(&mut self, op: Op) {
        self.last().ops.push(op);
    }

    /// Ends a segment that has sent up to `message` floats.
    pub fn barrier(&mut self, message: usize) {
        self.last().message = message;
        self.last().meanwhile = std::mem::take(&mut self.postponed);
        self.segments.push(Segment::default());
    }

    pub fn cross(&mut self, plan: &Plan, pass: Pass, layer: usize) {
        if plan.route(pass, layer).crossing != Crossing::Local {
            self.push(Op::Send(pass, layer));
            self.barrier(plan.message(pass, layer));
        } else if pass == Pass::DeltasOnly {
            return;
        }
        self.push(Op::Receive(pass, layer));
    }

    pub fn forward(&mut self, plan: &Plan) {
        (0..plan.layers.len()).for_each(|layer| self.cross(plan, Pass::Forward, layer));
    }

    fn backward(&mut self, plan: &Plan) {
        for layer in (plan.frozen..plan.layers.len()).rev() {
            // A layer can learn once it has its deltas and the pass has read its weights.
            let pass = plan.backward(layer);
            let is_early = plan.route(pass, layer).crossing == Crossing::Summed;
            self.postponed.extend(is_early.then_some(Op::Learn(layer)));
            self.cross(plan, pass, layer);
            self.postponed.extend((!is_early).then_some(Op::Learn(layer)));
        }
        std::mem::take(&mut self.postponed).into_iter().for_each(|op| self.push(op));
    }
}
