//! The losses. Each adds the rows' errors to a tensor, which is summed only at the end of a run.

use std::slice::from_ref;

use super::code::Code;
use super::loader::Loaded;
use super::network;
use super::plan::Plan;
use super::program::Program;
use super::tensor::{Extent, Tensor};
use super::weights::Weights;
use crate::data::Encoding;
use crate::objective::{Objective, Target};
use crate::{Activation, Result};

/// The errors that one lane sums.
const STRIP: usize = 64;

pub(super) struct Loss {
    /// By the last layer's sums.
    pub deltas: Tensor,
    pub errors: Tensor,
}

impl Loss {
    /// The objective's loss of the `last` layer's outputs for its `inputs`.
    pub fn of(
        plan: &mut Plan<'_>,
        objective: &Objective<'_>,
        (last, inputs): (&Weights, &Tensor),
        Loaded { targets, counts, .. }: &Loaded,
    ) -> Result<Self> {
        if let Target::Label { .. } = objective.target {
            let scores = network::outputs(plan, from_ref(last), inputs)?;
            return Self::cross_entropy(plan, &scores, Code::default().cells("wanted", targets), 0);
        }
        // Squared error has the derivative 2(y − t), and the loss that matches another output has y − t.
        let gain = if last.layer.activation == Activation::Linear { 2.0 } else { 1.0 };
        let code = Code::default().number("gain", gain);
        if let Some(encoding) =
            objective.rebuilt().filter(|own| own.levels.iter().any(Option::is_some))
        {
            let outputs = network::outputs(plan, from_ref(last), inputs)?;
            let code = code.cells("targets", targets).cells("counts", counts);
            return Self::with_categories(plan, &outputs, encoding, code);
        }
        let loss = Self::new(plan, targets, targets.quads())?;
        let finish = (code.quads("targets", targets).quads("counts", counts))
            .quads_mut("deltas", &loss.deltas)
            .cells_mut("errors", &loss.errors)
            .text(
                "fn $finish(i: u32, j: u32, sum: vec4f) {
                    let wanted = $targets(i, j);
                    let residual = select($output(j, sum) - wanted, vec4f(), wanted >= vec4f(GAP));
                    let counted = residual * $counts(i, j);
                    $set_errors(i, j, $errors(i, j) + dot(residual, counted));
                    $set_deltas(i, j, $gain * counted);
                }",
            );
        last.apply(plan, inputs, finish).map(|()| loss)
    }

    /// The cross-entropy of `scores` against the code's `$wanted(i, j)`. The errors of the first rows,
    /// which are `unlabelled`, do not count.
    pub fn cross_entropy(
        plan: &mut Plan<'_>,
        scores: &Tensor,
        wanted: Code,
        unlabelled: usize,
    ) -> Result<Self> {
        let loss = Self::new(plan, scores, 1)?;
        let code = (softmax(plan, scores)?.and(wanted))
            .text(include_str!("shaders/cross_entropy.wgsl"))
            .count("unlabelled", unlabelled)
            .cells_mut("deltas", &loss.deltas)
            .cells_mut("errors", &loss.errors);
        plan.for_cells(scores.rows, 1, code);
        Ok(loss)
    }

    fn with_categories(
        plan: &mut Plan<'_>,
        outputs: &Tensor,
        encoding: &Encoding,
        code: Code,
    ) -> Result<Self> {
        let spans = Vec::from_iter(encoding.levels.iter().enumerate().map(|(j, levels)| {
            [encoding.span(j).start as u32, encoding.span(j).end as u32, levels.is_some().into()]
        }));
        let loss = Self::new(plan, outputs, spans.len())?;
        let code = (code.text(include_str!("shaders/softmax.wgsl")))
            .text(include_str!("shaders/rebuilt.wgsl"))
            .list("spans", "$Span", &plan.gpu.list(&spans)?)
            .cells("score", outputs)
            .cells_mut("deltas", &loss.deltas)
            .cells_mut("errors", &loss.errors);
        plan.for_cells(outputs.rows, spans.len(), code);
        Ok(loss)
    }

    /// Room for the deltas of some `outputs`, and for this many `errors` in each row.
    fn new(plan: &Plan<'_>, outputs: &Tensor, errors: usize) -> Result<Self> {
        let deltas = plan.tensor(outputs.rows, outputs.columns)?;
        Ok(Self { deltas, errors: plan.tensor(outputs.rows, errors)? })
    }

    /// A program that moves the errors so far into one row of sums, and that row.
    pub fn totals(&self, mut plan: Plan<'_>) -> Result<(Program, Tensor)> {
        let cells = self.errors.capacity() * self.errors.pitch();
        let totals = plan.gpu.matrix(1, cells.div_ceil(STRIP))?;
        let code = Code::new(
            "fn $cell(unused: u32, j: u32) {
                var sum = 0f;
                for (var cell = j; cell < $size; cell += $cells_across) {
                    sum += $errors[cell];
                    $errors[cell] = 0;
                }
                $set_totals(0, j, sum);
            }",
        );
        let code = code.list_mut("errors", "f32", &self.errors.buffer).count("size", cells);
        plan.for_cells(Extent::fixed(1), totals.columns, code.cells_mut("totals", &totals));
        Ok((Program::new(plan)?, totals))
    }
}

/// Each class's probability, from a classifier's `scores`.
pub(super) fn probabilities(plan: &mut Plan<'_>, scores: &Tensor) -> Result<Tensor> {
    let probabilities = plan.tensor(scores.rows, scores.columns.max(2))?;
    let code = softmax(plan, scores)?.cells_mut("probabilities", &probabilities).text(
        "fn $cell(i: u32, unused: u32) {
            let normaliser = $normaliser(i, 0, $classes);
            for (var j = 0u; j < $classes; j++) { $set_probabilities(i, j, $probability(i, j, normaliser)); }
        }",
    );
    plan.for_cells(scores.rows, 1, code);
    Ok(probabilities)
}

/// `softmax.wgsl` for classes. A single score is the second class's, against 0 for the first.
fn softmax(plan: &Plan<'_>, scores: &Tensor) -> Result<Code> {
    plan.check_turns(4 * scores.columns, "on a software adapter, a softmax of so many classes")?;
    Ok(Code::new(include_str!("shaders/softmax.wgsl"))
        .cells("scores", scores)
        .count("classes", scores.columns.max(2))
        .count("unscored", scores.columns == 1)
        .text(
            "fn $score(i: u32, j: u32) -> f32 {
                if j < $unscored { return 0; }
                return $scores(i, j - $unscored);
            }",
        ))
}
