//! The optimiser's step, which ends each gradient's product, so that no gradient is stored.

use super::code::Code;
use super::network::Trace;
use super::plan::Plan;
use super::sparse::Penalties;
use super::tensor::Tensor;
use super::weights::Weights;
use crate::Result;
use crate::backend::Descent;
use crate::objective::Regularisers;

pub(super) struct Update<'a> {
    pub layers: &'a [Weights],
    pub trace: &'a Trace,
    pub tied: bool,
    pub frozen: usize,
    pub descent: &'a Descent,
    pub regularisers: Regularisers,
}

impl Update<'_> {
    /// Moves each free layer. The `deltas` end with the last layer's. They are of the sum of the rows'
    /// errors, since those of the mean could be too small for `f16`.
    pub fn plan(&self, plan: &mut Plan<'_>, deltas: &[Tensor]) -> Result<()> {
        if self.tied {
            return self.plan_tied(plan, deltas);
        }
        for (index, deltas) in (self.frozen..self.layers.len()).rev().zip(deltas.iter().rev()) {
            let step = self.step(plan, index, index)?;
            self.gradient(plan, index, deltas, step)?;
        }
        Ok(())
    }

    /// Each of the two layers keeps a copy of the weights, and moves it by the sum of both gradients.
    fn plan_tied(&self, plan: &mut Plan<'_>, deltas: &[Tensor]) -> Result<()> {
        let mut gradients = Vec::new();
        for (index, Weights { tensor, .. }) in self.layers.iter().enumerate() {
            gradients.push(plan.tensor(tensor.rows, tensor.columns)?);
            let keep =
                Code::new("fn $descend(i: u32, j: u32, g: vec4f) { $set_gradient(i, j, g); }");
            let keep = keep.quads_mut("gradient", &gradients[index]).quads("weights", tensor);
            self.gradient(plan, index, &deltas[index], keep)?;
        }
        for (index, own) in gradients.iter().enumerate() {
            let code = self.step(plan, index, 0)?.quads("own", own);
            let code = code.cells("other", &gradients[1 - index]).text(
                "fn $cell(i: u32, j: u32) {
                    var sum = $own(i, j);
                    for (var q = 0u; q < 4 && i != $bias_row; q++) { sum[q] += $other(4 * j + q, i); }
                    $descend(i, j, sum);
                }",
            );
            plan.for_cells(own.rows, own.quads(), code);
        }
        Ok(())
    }

    /// Gives the `$descend(i, j, g)` of some `code` the gradient of the layer at `index`, with that of any
    /// contractive penalty on its `$weights`.
    fn gradient(
        &self,
        plan: &mut Plan<'_>,
        index: usize,
        deltas: &Tensor,
        code: Code,
    ) -> Result<()> {
        let (layer, penalties) = (&self.layers[index], self.trace.penalties.as_ref());
        let finish = match penalties.filter(|own| own.demands.layer == index) {
            Some(Penalties { statistics, .. }) => {
                code.quads("statistics", statistics).count("fan_in", layer.layer.fan_in()).text(
                    "fn $finish(i: u32, j: u32, sum: vec4f) {
                        $descend(i, j, sum + f32(i < $fan_in) * $statistics(2, j) * $weights(i, j));
                    }",
                )
            }
            None => code.text("fn $finish(i: u32, j: u32, sum: vec4f) { $descend(i, j, sum); }"),
        };
        layer.gradient(plan, [&self.trace.values[index], deltas], finish)
    }

    /// The `$descend` that moves the layer at `index`, whose weights have the rate of their `owner`.
    fn step(&self, plan: &Plan<'_>, index: usize, owner: usize) -> Result<Code> {
        let (layer, Descent { optimizer, layer_rates, .. }) = (&self.layers[index], self.descent);
        let moments = || plan.tensor(layer.tensor.rows, layer.tensor.columns);
        Ok(Code::new(include_str!("shaders/update.wgsl"))
            .quads_mut("weights", &layer.tensor)
            .quads_mut("first_moments", &moments()?)
            .quads_mut("second_moments", &moments()?)
            .count("bias_row", layer.bias_row())
            .number("batch", self.descent.batch_size as f64)
            .number("rate", optimizer.rate * layer_rates[owner])
            .number("bias_rate", optimizer.rate * layer_rates[index])
            .number("decay", self.regularisers.decay)
            .number("elimination", self.regularisers.elimination)
            .number("decoupled_decay", self.descent.decoupled_decay)
            .number("beta1", optimizer.momentum)
            .number("beta2", optimizer.beta2.unwrap_or(0.0))
            .count("is_adam", optimizer.beta2.is_some()))
    }
}
