//! The one matrix product. Its sides and what becomes of its sums are pieces of code, so gathering
//! patches, activations, the loss and the optimiser are all part of it.

use super::code::{Code, unroll};
use super::plan::{Grid, MOST_TURNS, Plan, Task};
use super::tensor::Extent;
use crate::Result;

const SINGLE: &str = "var<workgroup> tiles: array<vec4f, 1088>;";
const COOPERATIVE: &str = "enable f16; enable wgpu_cooperative_matrix;
    var<workgroup> lefts: array<vec4h, 1280>;
    var<workgroup> rights: array<vec4h, 1280>;
    var<workgroup> fragments: array<vec4f, 512>;";

/// `rows × columns` sums, each of `depth` terms.
pub(super) struct Product {
    pub rows: Extent,
    pub columns: usize,
    pub depth: Extent,
    /// Defines `$left(i, j)` and `$right(i, j)`: quads of the sides as they are stored, with zeros beyond
    /// their edges.
    pub sides: Code,
    /// For each side, whether the depth runs down its rows. In a plain product only the right one's does.
    pub is_deep: [bool; 2],
    /// Defines `$finish(i, j, sum)`, which gets each quad of sums once.
    pub finish: Code,
}

/// How a product is divided among workgroups.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    /// The side of a workgroup's square of sums.
    pub tile: usize,
    /// The parts of the depth. A skinny gradient would otherwise leave most cores idle.
    pub parts: usize,
    /// The side of the cooperative matrices, if it uses them.
    pub fragment: Option<usize>,
}

impl Tiling {
    /// Each kernel that a plan may use.
    pub fn kernels(plan: &Plan<'_>) -> impl Iterator<Item = Self> + use<> {
        let fragment = plan.gpu.traits.fragment.filter(|_| plan.is_mixed);
        let wide = [128, 64].map(|tile| Self { tile, parts: 1, fragment });
        wide.into_iter().chain([32, 16].map(|tile| Self { tile, parts: 1, fragment: None }))
    }

    /// The depth that a workgroup takes in one round: a block for each lane, or with `f16` two.
    fn round(self) -> usize {
        (if self.fragment.is_some() { 4096 } else { 2048 }) / self.tile
    }

    /// The tiling that should finish soonest.
    fn fastest(plan: &Plan<'_>, product: &Product) -> Self {
        // Estimates in a large card's cycles, yet to be tuned on one. In a cycle a core does 128
        // multiply-adds, or 1,024 on cooperative matrices, and finishes two sums.
        const ROUND: usize = 600;
        const DISPATCH: usize = 6000;
        let (rows, depth) = (product.rows.at(plan.batch), product.depth.at(plan.batch));
        let rounds = |tiling: &Self| depth.div_ceil(tiling.round()).div_ceil(tiling.parts);
        let cycles = |tiling: &Self| {
            let (Self { tile, parts, fragment }, cores) = (*tiling, plan.gpu.traits.cores);
            let groups = rows.div_ceil(tile) * product.columns.div_ceil(tile) * parts;
            let arithmetic = tile * tile * tiling.round() / fragment.map_or(128, |_| 1024);
            let traffic = rows * product.columns * parts / (2 * cores);
            groups.div_ceil(cores) * ((rounds(tiling) + 1) * (ROUND + arithmetic) + tile * tile / 2)
                + if parts > 1 { DISPATCH + traffic } else { 0 }
        };
        let splits = (1..=8).chain((4..15).map(|power| 1 << power));
        splits
            .flat_map(|parts| Self::kernels(plan).map(move |kernel| Self { parts, ..kernel }))
            .min_by_key(|tiling| (10 * rounds(tiling) > MOST_TURNS, cycles(tiling)))
            .expect("there are kernels")
    }

    fn kernel(self, is_deep: [bool; 2]) -> Code {
        let mut code = Code::new(include_str!("shaders/tile.wgsl"))
            .constant("TILE", self.tile)
            .constant("DEEP", self.round() / 4);
        for (side, is_deep) in ["left", "right"].into_iter().zip(is_deep) {
            code = code
                .text(&format!("const ${side}_IS_DEEP = {is_deep};"))
                .text(&include_str!("shaders/operand.wgsl").replace("OPERAND", side));
        }
        let Some(fragment) = self.fragment else {
            let each = self.tile.div_ceil(64);
            let markers = [("#r", each), ("#c", each), ("#q", 4)];
            return code
                .constant("EACH", each)
                .text(&unroll(include_str!("shaders/product.wgsl"), markers));
        };
        let load = |is_row_major| if is_row_major { "coopLoadT" } else { "coopLoad" };
        let text = include_str!("shaders/cooperative.wgsl")
            .replace("SIZE", &format!("{fragment}x{fragment}"))
            .replace("LOAD_LEFT", load(!is_deep[0]))
            .replace("LOAD_RIGHT", load(is_deep[1]));
        let markers = [("#r", self.tile / 64), ("#c", self.tile / 32), ("#q", 4)];
        code.constant("FRAGMENT", fragment).text(&unroll(&text, markers))
    }
}

impl Plan<'_> {
    pub fn multiply(&mut self, product: Product) -> Result<()> {
        self.multiply_as(Tiling::fastest(self, &product), product)
    }

    pub fn multiply_as(&mut self, tiling: Tiling, product: Product) -> Result<()> {
        let Product { rows, columns, depth, sides, is_deep, finish } = product;
        let (Tiling { tile, parts, fragment }, quads) = (tiling, columns.div_ceil(4));
        let code = (tiling.kernel(is_deep).and(sides))
            .extent("height", rows)
            .extent("depth", depth)
            .count("quads", quads)
            .count("parts", parts)
            .count("tiles_across", columns.div_ceil(tile));
        let grid = Grid { items: rows, each: tile, across: columns.div_ceil(tile) * parts };
        let header = fragment.map_or(SINGLE, |_| COOPERATIVE);
        if parts == 1 {
            let emit = "fn $emit(part: u32, i: u32, j: u32, sum: vec4f) { $finish(i, j, sum); }";
            self.tasks.push(Task { code: code.and(finish).text(emit), grid, header });
            return Ok(());
        }

        // The parts are added in a fixed order, so that a fit can be repeated to the bit.
        let partial = self.tensor(rows.times(parts), columns)?;
        let code = code.quads_mut("partial", &partial).text(
            "fn $emit(part: u32, i: u32, j: u32, sum: vec4f) { $set_partial(i * $parts + part, j, sum); }",
        );
        self.tasks.push(Task { code, grid, header });
        let total = finish.quads("partial", &partial).count("parts", parts).text(
            "fn $cell(i: u32, j: u32) {
                var sum = vec4f();
                for (var part = 0u; part < $parts; part++) { sum += $partial(i * $parts + part, j); }
                $finish(i, j, sum);
            }",
        );
        self.for_cells(rows, quads, total);
        Ok(())
    }
}
