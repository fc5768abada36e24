//! Finished layers on an adapter, which takes the caller's rows a slab at a time.

use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use super::code::Code;
use super::plan::Plan;
use super::program::{Program, Step};
use super::recorder::{Download, Recorder};
use super::records::upload;
use super::tensor::{Extent, Tensor};
use super::weights::Weights;
use super::{Gpu, network};
use crate::backend::device::{Accelerator, Bulk};
use crate::model::Member;
use crate::{Layer, Result};

/// The most cells of a slab that travel, and the most in any of its tensors.
const TRAVELLING: usize = 1 << 22;
const HELD: usize = 1 << 25;

pub(in crate::backend) struct Resident {
    gpu: Arc<Gpu>,
    layers: Vec<Weights>,
}

// Nothing here is changed by a call.
impl RefUnwindSafe for Resident {}

impl Resident {
    pub fn new(layers: &[Layer]) -> Result<Self> {
        let gpu = Gpu::shared()?;
        Ok(Self { layers: Weights::upload(&gpu, layers)?, gpu })
    }
}

impl Accelerator for Resident {
    fn apply(&self, layers: Range<usize>, members: &[Member], bulk: Bulk<'_>) -> Result<()> {
        let (gpu, layers) = (&*self.gpu, &self.layers[layers]);
        let ends = [layers[0].layer.inputs(), layers[layers.len() - 1].layer.outputs()];
        let held = HELD.min(gpu.traits.largest / size_of::<f32>()) / members.len().max(1);
        let room =
            layers.iter().map(|own| held / own.breadth()).chain(ends.map(|own| TRAVELLING / own));
        let size = room.fold(bulk.rows, usize::min).max(1);

        let mut plan = Plan { is_mixed: bulk.is_mixed, ..Plan::new(gpu, size) };
        let inputs = plan.tensor(Extent::BATCH, ends[0])?;
        let outputs = match members {
            [] => network::outputs(&mut plan, layers, &inputs)?,
            _ => ensemble(&mut plan, (layers, members), &inputs, ends[1])?,
        };
        let (program, mut recorder, mut pending) = (Program::new(plan)?, Recorder::new(gpu), None);
        let mut hand_over = |(first, download): (usize, Download)| {
            download.read(gpu, |outputs| (bulk.take)(first, outputs))?
        };
        for first in (0..bulk.rows).step_by(size) {
            let rows = size.min(bulk.rows - first);
            upload(&mut recorder, &inputs, (rows, bulk.threads), &|own, cells| {
                (bulk.fill)(first + own.start..first + own.end, cells)
            })?;
            recorder.run(&program, Step { rows, ..Step::default() })?;
            let download = recorder.download(&[(&outputs, rows)])?.remove(0);
            // The adapter has this slab to work on while the host finishes the last.
            pending.replace((first, download)).map_or(Ok(()), &mut hand_over)?;
        }
        pending.map_or(Ok(()), hand_over)
    }
}

/// The weighted sum of the members' outputs, which have this `width`.
fn ensemble(
    plan: &mut Plan<'_>,
    (mut layers, members): (&[Weights], &[Member]),
    inputs: &Tensor,
    width: usize,
) -> Result<Tensor> {
    let total = plan.tensor(inputs.rows, width)?;
    for (number, member) in members.iter().enumerate() {
        let own = layers.split_off(..member.depth).expect("members divide the layers");
        let code = Code::new(
            "fn $cell(i: u32, j: u32) {
                $set_total(i, j, select(vec4f(), $total(i, j), $number > 0) + $weight * $outputs(i, j));
            }",
        );
        let code = code.quads("outputs", &network::outputs(plan, own, inputs)?);
        let code = code.quads_mut("total", &total).count("number", number);
        plan.for_cells(total.rows, total.quads(), code.number("weight", member.weight));
    }
    Ok(total)
}
