//! What a local layer adds to a dense one: patches on the way in, and pools on the way out.

use super::code::Code;
use super::plan::Plan;
use super::tensor::Tensor;
use crate::model::Geometry;
use crate::objective::Shift;
use crate::{Activation, Pooling, Result};

/// A layer's outputs at every place, and the place that each pool has chosen.
pub(super) struct Pooled {
    geometry: Geometry,
    map: Tensor,
    winners: Tensor,
}

fn sizes(geometry: Geometry) -> Code {
    let Geometry { image: [height, width, channels], local } = geometry;
    let pairs = [
        ("IMAGE", [height, width]),
        ("PATCH", local.patch),
        ("STRIDE", local.stride),
        ("PADDING", local.padding),
        ("PLACES", geometry.patches().places()),
        ("POOL", local.pool),
        ("POOL_STRIDE", local.pool_stride),
        ("POOLS", geometry.pools().places()),
    ];
    let pairs =
        pairs.map(|(name, [down, across])| format!("const ${name} = vec2u({down}, {across});"));
    Code::new(&pairs.join("\n"))
        .constant("CHANNELS", channels)
        .constant("UNITS", local.units)
        .constant("IS_MAX", usize::from(local.pooling == Pooling::Max))
        .text(include_str!("shaders/geometry.wgsl"))
}

/// Defines `$inputs(i, j)` as a quad of the patch at one place of one of the `images`.
pub(super) fn patches(geometry: Geometry, images: &Tensor) -> Code {
    sizes(geometry).quads("images", images).text(include_str!("shaders/patches.wgsl"))
}

/// The gradient of the images, which have the rows of `like`, from that of their patches.
pub(super) fn unpatch(
    plan: &mut Plan<'_>,
    geometry: Geometry,
    of_patches: &Tensor,
    like: &Tensor,
) -> Result<Tensor> {
    let [height, width] = geometry.local.patch;
    plan.check_turns(height * (width + 1), "on a software adapter, so large a patch")?;
    let of_images = plan.tensor(like.rows, like.columns)?;
    let code = sizes(geometry).text(include_str!("shaders/unpatch.wgsl"));
    let code = code.cells("of_patches", of_patches).cells_mut("of_images", &of_images);
    plan.for_cells(like.rows, like.columns, code);
    Ok(of_images)
}

impl Pooled {
    /// Pools a `map` into `outputs`, which are multiplied by the code's `$kept(i, j)`.
    pub fn new(
        plan: &mut Plan<'_>,
        geometry: Geometry,
        (map, outputs): (Tensor, &Tensor),
        kept: Code,
    ) -> Result<Self> {
        let [height, width] = geometry.local.pool;
        plan.check_turns(height * (width + 1), "on a software adapter, so large a pool")?;
        let winners = plan.tensor(outputs.rows, outputs.columns)?;
        let code = (sizes(geometry).and(kept).text(include_str!("shaders/pool.wgsl")))
            .cells("map", &map)
            .cells_mut("outputs", outputs)
            .list_mut("winners", "u32", &winners.buffer);
        plan.for_cells(outputs.rows, outputs.columns, code);
        Ok(Self { geometry, map, winners })
    }

    /// The deltas of the map, from the gradient of those outputs.
    pub fn deltas(
        &self,
        plan: &mut Plan<'_>,
        activation: Activation,
        of_outputs: &Tensor,
        kept: Code,
    ) -> Result<Tensor> {
        let deltas = plan.tensor(self.map.rows, self.map.columns)?;
        let code = (sizes(self.geometry).and(kept).text(include_str!("shaders/unpool.wgsl")))
            .count("activation", activation as usize)
            .cells("map", &self.map)
            .cells("of_outputs", of_outputs)
            .list("winners", "u32", &self.winners.buffer)
            .cells_mut("deltas", &deltas);
        plan.for_cells(deltas.rows, deltas.columns, code);
        Ok(deltas)
    }
}

/// Defines `$unshifted(cell, key)`.
pub(super) fn shifting(shift: Option<Shift>) -> Code {
    let Shift { image: [lines, line, channels], most } =
        shift.unwrap_or(Shift { image: [1; 3], most: [0; 2] });
    Code::new(include_str!("shaders/shift.wgsl"))
        .count("lines", lines)
        .count("line", line)
        .count("channels", channels)
        .count("most_down", most[0])
        .count("most_across", most[1])
}
