//! A whole step, of training or of evaluation, put together from its parts.

use std::sync::Arc;

use super::Gpu;
use super::adversary::Adversary;
use super::gating::Gating;
use super::loader::Loaded;
use super::loss::Loss;
use super::network::{self, Trace, Treatment};
use super::plan::Plan;
use super::program::Program;
use super::tensor::Tensor;
use super::update::Update;
use super::weights::Weights;
use crate::Result;
use crate::backend::Descent;
use crate::objective::{Objective, Target};

/// About the cells that are loaded, or evaluated, at a time. They should stay in a card's cache.
const AT_ONCE: usize = 1 << 21;

/// What is trained, and how.
pub(super) struct Model<'a> {
    pub gpu: Arc<Gpu>,
    pub layers: Vec<Weights>,
    pub tied: bool,
    pub frozen: usize,
    pub objective: Objective<'a>,
    pub descent: Descent,
    pub is_mixed: bool,
    pub gating: Option<Gating>,
    pub adversary: Option<Adversary>,
}

/// What is done with loaded rows.
pub(super) struct Routine {
    pub loaded: Loaded,
    /// The rows in a step. Evaluation takes many batches as one.
    pub rows: usize,
    /// The batches in the runs that it is sized for.
    pub batches: usize,
    pub step: Program,
    /// Sums the errors so far into its tensor.
    pub totals: (Program, Tensor),
}

impl Model<'_> {
    /// The routine for runs of about this many `batches`. That of training makes the optimiser's state.
    pub fn routine(&mut self, is_training: bool, batches: usize) -> Result<Routine> {
        let (gpu, layers) = (&*self.gpu, &self.layers[..]);
        let (objective, descent) = (&self.objective, &self.descent);
        let (batch, (last, hidden)) =
            (descent.batch_size, layers.split_last().expect("there are layers"));
        let targets = match objective.target {
            Target::Label { classes } => classes,
            _ => last.layer.outputs(),
        };
        let widths = [objective.scaler.width(), targets];
        // Training holds only its inputs and targets for many steps.
        let held = layers.iter().filter(|_| !is_training).map(Weights::breadth);
        let widest = held.fold(widths[0].max(widths[1]).next_multiple_of(4), usize::max);
        let room = AT_ONCE.min(gpu.traits.largest / size_of::<f32>()) / widest;
        let ahead = batch * (room / batch).clamp(1, batches.max(1));
        let (loaded, rows) =
            (Loaded::new(gpu, widths, ahead)?, if is_training { batch } else { ahead });

        let mut plan = Plan { is_mixed: self.is_mixed, ..Plan::new(gpu, rows) };
        let mut adversary = self.adversary.as_mut().filter(|_| is_training);
        let inputs = match (&adversary, &self.gating) {
            (Some(adversary), _) => {
                adversary.perturb(&mut plan, layers, (&loaded.inputs, objective.shift))?
            }
            (None, Some(gating)) => gating.apply(&mut plan, &loaded.inputs)?,
            (None, None) => loaded.inputs.clone(),
        };
        let dropout = if is_training { objective.regularisers.dropout } else { 0.0 };
        let treatment = Treatment { dropout, demands: objective.code, batch };
        let mut trace = Trace::forward(&mut plan, hidden, &inputs, treatment)?;
        let loss = match &mut adversary {
            Some(adversary) => {
                let scores = network::outputs(&mut plan, &layers[hidden.len()..], trace.top())?;
                adversary.loss(&mut plan, scores, &loaded.targets)?
            }
            None => Loss::of(&mut plan, objective, (last, trace.top()), &loaded)?,
        };
        if is_training {
            // Gates stay open beside unlabelled rows.
            let gating = self.gating.as_ref().filter(|_| adversary.is_none());
            let (tied, frozen, regularisers) = (self.tied, self.frozen, objective.regularisers);
            let lowest = if gating.is_some() { 0 } else { frozen };
            let deltas = trace.backward(&mut plan, layers, loss.deltas.clone(), lowest)?;
            if let Some(gating) = gating {
                let of_inputs = layers[0].of_inputs(&mut plan, [&inputs, &deltas[0]])?;
                gating.descend(&mut plan, &inputs, &of_inputs)?;
            }
            Update { layers, trace: &trace, tied, frozen, descent, regularisers }
                .plan(&mut plan, &deltas)?;
        }
        let totals = loss.totals(Plan::new(gpu, 0))?;
        Ok(Routine { loaded, rows, batches, step: Program::new(plan)?, totals })
    }
}
