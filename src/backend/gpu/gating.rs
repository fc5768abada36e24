//! The [`Gates`] of a network's inputs. They learn on the adapter, so that no step waits for the host.

use super::Gpu;
use super::code::Code;
use super::plan::{LANES, Plan};
use super::recorder::Recorder;
use super::tensor::{Extent, Tensor};
use crate::backend::gates::{BETAS, Gates, LIMIT};
use crate::{Layer, Result};

pub(super) struct Gating {
    gates: Gates,
    /// One row, with each input's gate.
    factors: Tensor,
}

impl Gating {
    pub fn new(gpu: &Gpu, gates: Gates) -> Result<Self> {
        let gating = Self { factors: gpu.matrix(1, gates.factors.len())?, gates };
        gating.reopen(gpu).map(|()| gating)
    }

    /// Opens every gate again, for weights that have them inside.
    pub fn reopen(&self, gpu: &Gpu) -> Result<()> {
        gpu.write(&self.factors.buffer, 0, &vec![1.0_f32; self.factors.columns])
    }

    /// Makes these `layers` the same network without gates.
    pub fn fold_into(&self, gpu: &Gpu, layers: &mut [Layer]) -> Result<()> {
        let download = Recorder::new(gpu).download(&[(&self.factors, 1)])?.remove(0);
        let factors = download.read(gpu, |factors| factors.row(0).to_vec())?;
        layers[0] = layers[0].clone().with_inputs_scaled(&factors);
        Ok(())
    }

    /// The `inputs`, each times its gate.
    pub fn apply(&self, plan: &mut Plan<'_>, inputs: &Tensor) -> Result<Tensor> {
        let gated = plan.tensor(inputs.rows, inputs.columns)?;
        let code = Code::new(
            "fn $cell(i: u32, j: u32) { $set_gated(i, j, $inputs(i, j) * $factors(0, j)); }",
        );
        let code = code.quads("inputs", inputs).quads("factors", &self.factors);
        plan.for_cells(inputs.rows, inputs.quads(), code.quads_mut("gated", &gated));
        Ok(gated)
    }

    /// Takes a step, from the `gated` inputs and their gradient.
    pub fn descend(&self, plan: &mut Plan<'_>, gated: &Tensor, of_inputs: &Tensor) -> Result<()> {
        let Gates { sources, gating, .. } = &self.gates;
        let mut members = Vec::from_iter(0..sources.len() as u32);
        members.sort_by_key(|&input| sources[input as usize]);
        let (mut gates, mut start) = (Vec::new(), 0);
        for own in members.chunk_by(|&a, &b| sources[a as usize] == sources[b as usize]) {
            let turns = own.len() * plan.batch / LANES;
            plan.check_turns(turns, "on a software adapter, gating so large a batch")?;
            gates.push([start, start + own.len() as u32, 0, 0, 0]);
            start += own.len() as u32;
        }
        let code = Code::new(include_str!("shaders/gates.wgsl"))
            .list_mut("gates", "$Gate", &plan.gpu.list(&gates)?)
            .list("members", "u32", &plan.gpu.list(&members)?)
            .cells_mut("factors", &self.factors)
            .cells("inputs", gated)
            .cells("of_inputs", of_inputs)
            .number("batch", plan.batch as f64)
            .number("rate", gating.rate)
            .number("penalty", gating.penalty)
            .number("beta1", BETAS[0])
            .number("beta2", BETAS[1])
            .number("limit", LIMIT);
        plan.for_teams(Extent::fixed(gates.len()), code);
        Ok(())
    }
}
