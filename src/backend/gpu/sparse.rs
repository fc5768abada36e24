//! The demands on a code: units that compete, and penalties.

use super::code::Code;
use super::plan::{LANES, Plan};
use super::tensor::{Extent, Tensor};
use super::weights::Weights;
use crate::objective::Code as Demands;
use crate::{Result, Sparsity};

/// Which of a dense layer's outputs compete.
#[derive(Clone, Copy)]
pub(super) struct Contest {
    /// How many of a row survive.
    pub winners: usize,
    /// The rows of which one survives, within each `batch`.
    pub rivals: usize,
    pub batch: usize,
}

impl Contest {
    /// What is passed on of `outputs`, and the factors that give it, which include the code's `$kept(i, j)`.
    pub fn hold(self, plan: &mut Plan<'_>, outputs: &Tensor, kept: Code) -> Result<[Tensor; 2]> {
        let (&Tensor { rows, columns, .. }, rivals) = (outputs, self.rivals.min(self.batch));
        plan.check_turns(columns + rivals, "on a software adapter, so wide a sparse code")?;
        let (passed, factors) = (plan.tensor(rows, columns)?, plan.tensor(rows, columns)?);
        let code = (kept.text(include_str!("shaders/compete.wgsl")))
            .count("winners", self.winners)
            .count("rivals", rivals)
            .count("batch", self.batch)
            .cells("outputs", outputs)
            .cells_mut("passed", &passed)
            .cells_mut("factors", &factors);
        plan.for_cells(rows, columns, code);
        Ok([passed, factors])
    }
}

/// The penalties on one layer's outputs in a batch.
pub(super) struct Penalties {
    pub demands: Demands,
    /// The three rows of `statistics.wgsl`.
    pub statistics: Tensor,
}

impl Penalties {
    pub fn new(
        plan: &mut Plan<'_>,
        demands: Demands,
        weights: &Weights,
        outputs: &Tensor,
    ) -> Result<Self> {
        let (statistics, fan_in) = (plan.gpu.matrix(3, outputs.columns)?, weights.layer.fan_in());
        plan.check_turns((plan.batch + fan_in) / LANES, "on a software adapter, so large a batch")?;
        let code = Code::new(include_str!("shaders/statistics.wgsl"))
            .count("activation", weights.layer.activation as usize)
            .count("fan_in", fan_in)
            .number("contraction", demands.contraction)
            .cells("outputs", outputs)
            .cells("weights", &weights.tensor)
            .cells_mut("statistics", &statistics);
        plan.for_teams(Extent::fixed(outputs.columns), code);
        Ok(Self { demands, statistics })
    }

    /// Defines `$penalty(j, y)`, for code that has `$activation`.
    pub fn derivative(&self) -> Code {
        let (l1, target, weight) = match self.demands.sparsity {
            Sparsity::L1(lambda) => (lambda, 0.0, 0.0),
            Sparsity::Kl { target, weight } => (0.0, target, weight),
            _ => (0.0, 0.0, 0.0),
        };
        Code::new(include_str!("shaders/penalty.wgsl"))
            .quads("statistics", &self.statistics)
            .number("l1", l1)
            .number("kl_target", target)
            .number("kl_weight", weight)
            .number("contraction", self.demands.contraction)
    }
}
