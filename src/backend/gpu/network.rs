//! The tasks of the forward and the backward pass.

use super::code::Code;
use super::local::Pooled;
use super::plan::Plan;
use super::sparse::{Contest, Penalties};
use super::tensor::Tensor;
use super::weights::Weights;
use crate::Result;
use crate::objective::Code as Demands;

/// What is done to layers' outputs. The default is what a fitted model does.
#[derive(Clone, Copy, Default)]
pub(super) struct Treatment {
    pub dropout: f32,
    pub demands: Demands,
    /// The rows in a batch, of which a step of evaluation has many.
    pub batch: usize,
}

/// What the forward pass leaves for the backward one.
pub(super) struct Trace {
    /// The inputs, then what each layer has passed on.
    pub values: Vec<Tensor>,
    kinds: Vec<Kind>,
    treatment: Treatment,
    /// The code's, once the backward pass has reached it.
    pub penalties: Option<Penalties>,
}

/// How a layer's outputs `θ(s)` became what it passed on.
enum Kind {
    /// Only dropout has changed them.
    Plain,
    /// A code's outputs, and what they were multiplied by.
    Code {
        outputs: Tensor,
        factors: Tensor,
    },
    Pooled(Pooled),
}

impl Trace {
    /// Takes `inputs` through some `layers`. A network's last is left to its loss.
    pub fn forward(
        plan: &mut Plan<'_>,
        layers: &[Weights],
        inputs: &Tensor,
        treatment: Treatment,
    ) -> Result<Self> {
        let (values, kinds) = (vec![inputs.clone()], Vec::new());
        let (mut trace, demands) =
            (Self { values, kinds, treatment, penalties: None }, treatment.demands);
        for (index, weights) in layers.iter().enumerate() {
            let (inputs, kept, layer) = (trace.top(), trace.kept(index), &weights.layer);
            let is_code = index == demands.layer && demands.asks_anything();
            let (passed, kind) = if let Some(geometry) = layer.geometry {
                let map = activated(plan, weights, inputs, dropping(0.0, 0))?;
                let passed = plan.tensor(inputs.rows, layer.outputs())?;
                let pooled = Pooled::new(plan, geometry, (map, &passed), kept)?;
                (passed, Kind::Pooled(pooled))
            } else if is_code || layer.winners.is_some() {
                let contest = Contest {
                    winners: layer.winners.unwrap_or(layer.units()),
                    rivals: if is_code { demands.rivals() } else { 1 },
                    batch: treatment.batch.max(1),
                };
                let outputs = activated(plan, weights, inputs, dropping(0.0, 0))?;
                let [passed, factors] = contest.hold(plan, &outputs, kept)?;
                (passed, Kind::Code { outputs, factors })
            } else {
                (activated(plan, weights, inputs, kept)?, Kind::Plain)
            };
            trace.values.push(passed);
            trace.kinds.push(kind);
        }
        Ok(trace)
    }

    /// What the last of those layers has passed on.
    pub fn top(&self) -> &Tensor {
        self.values.last().expect("there are inputs")
    }

    /// From the `deltas` of the last of all `layers`, those of each from the `lowest` up.
    pub fn backward(
        &mut self,
        plan: &mut Plan<'_>,
        layers: &[Weights],
        deltas: Tensor,
        lowest: usize,
    ) -> Result<Vec<Tensor>> {
        let (mut all, demands) = (vec![deltas], self.treatment.demands);
        for index in (lowest..layers.len() - 1).rev() {
            let (above, passed) = (&layers[index + 1], &self.values[index + 1]);
            let activation = layers[index].layer.activation;
            let code = Code::default().count("activation", activation as usize);
            let deltas = match &self.kinds[index] {
                Kind::Plain => {
                    // What dropout has kept, it has also divided by 1 − p.
                    let code = code.and(self.kept(index)).quads("passed", passed).text(
                        "fn $pulled(i: u32, j: u32, sum: vec4f) -> vec4f {
                            return sum * $kept(i, j) * slope($activation, $passed(i, j) * (1 - $dropout));
                        }",
                    );
                    above.pull_back(plan, &all[0], code)?
                }
                Kind::Code { outputs, factors } => {
                    let penalty = if index == demands.layer && demands.has_penalty() {
                        let penalties = Penalties::new(plan, demands, &layers[index], outputs)?;
                        self.penalties.insert(penalties).derivative()
                    } else {
                        Code::new("fn $penalty(j: u32, y: vec4f) -> f32 { return 0; }")
                    };
                    let code =
                        code.and(penalty).quads("outputs", outputs).quads("factors", factors);
                    let code = code.count("units", outputs.columns).text(
                        "fn $pulled(i: u32, j: u32, sum: vec4f) -> vec4f {
                            let y = $outputs(i, j);
                            let delta = (sum * $factors(i, j) + $penalty(j, y)) * slope($activation, y);
                            return select(vec4f(), delta, within(j, $units));
                        }",
                    );
                    above.pull_back(plan, &all[0], code)?
                }
                Kind::Pooled(pooled) => {
                    let of_passed = above.of_inputs(plan, [passed, &all[0]])?;
                    pooled.deltas(plan, activation, &of_passed, self.kept(index))?
                }
            };
            all.insert(0, deltas);
        }
        Ok(all)
    }

    fn kept(&self, index: usize) -> Code {
        dropping(self.treatment.dropout, index + 1)
    }
}

/// Defines `$kept(i, j)`, which is what dropout multiplies the outputs of layer `number` by.
fn dropping(probability: f32, number: usize) -> Code {
    Code::new("fn $kept(i: u32, j: u32) -> vec4f { return kept($dropout, $number, i, j); }")
        .number("dropout", probability)
        .count("number", number)
}

/// `θ(s)` for each patch of the `inputs`, times the code's `$kept(i, j)`.
fn activated(plan: &mut Plan<'_>, layer: &Weights, inputs: &Tensor, kept: Code) -> Result<Tensor> {
    let outputs = plan.tensor(layer.rows(inputs), layer.tensor.columns)?;
    let finish = kept.quads_mut("outputs", &outputs).text(
        "fn $finish(i: u32, j: u32, sum: vec4f) { $set_outputs(i, j, $output(j, sum) * $kept(i, j)); }",
    );
    layer.apply(plan, inputs, finish).map(|()| outputs)
}

/// What some `layers` of a fitted model make of `inputs`.
pub(super) fn outputs(plan: &mut Plan<'_>, layers: &[Weights], inputs: &Tensor) -> Result<Tensor> {
    Trace::forward(plan, layers, inputs, Treatment::default()).map(|trace| trace.top().clone())
}
