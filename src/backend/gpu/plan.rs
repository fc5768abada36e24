//! The tasks of one step, in an order in which they could run one by one.

use super::Gpu;
use super::code::Code;
use super::tensor::{Extent, Tensor};
use crate::{Error, GpuFault, Result};

/// The lanes of every workgroup, as in `prelude.wgsl`.
pub(super) const LANES: usize = 256;

/// Older versions of Mesa's software adapter silently end a lane's loops after 65,535 turns in all.
pub(super) const MOST_TURNS: usize = 60_000;

pub(super) struct Plan<'a> {
    pub gpu: &'a Gpu,
    /// The most rows in a step's batch.
    pub batch: usize,
    /// Whether products may round their factors to `f16`.
    pub is_mixed: bool,
    pub tasks: Vec<Task>,
}

/// Code whose `$main(group, lane)` runs in each lane of some workgroups.
pub(super) struct Task {
    pub code: Code,
    pub grid: Grid,
    /// The WGSL that declares its shared memory. It goes first.
    pub header: &'static str,
}

/// `across` workgroups for every `each` items of an extent.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub items: Extent,
    pub each: usize,
    pub across: usize,
}

impl Grid {
    pub fn groups(self, batch: usize) -> usize {
        self.items.at(batch).div_ceil(self.each) * self.across
    }
}

impl<'a> Plan<'a> {
    pub fn new(gpu: &'a Gpu, batch: usize) -> Self {
        Self { gpu, batch, is_mixed: false, tasks: Vec::new() }
    }

    pub fn tensor(&self, rows: Extent, columns: usize) -> Result<Tensor> {
        self.gpu.tensor(rows, columns, self.batch)
    }

    /// Runs `$cell(i, j)` for each of `rows × columns` places.
    pub fn for_cells(&mut self, rows: Extent, columns: usize, code: Code) {
        let items = rows.times(columns);
        let code = code.extent("cell_count", items).count("cells_across", columns).text(
            "fn $main(group: u32, lane: u32) {
                let cell = group * LANES + lane;
                if cell < $cell_count() { $cell(cell / $cells_across, cell % $cells_across); }
            }",
        );
        self.tasks.push(Task { code, grid: Grid { items, each: LANES, across: 1 }, header: "" });
    }

    /// Runs a workgroup for each of some `items`.
    pub fn for_teams(&mut self, items: Extent, code: Code) {
        self.tasks.push(Task { code, grid: Grid { items, each: 1, across: 1 }, header: "" });
    }

    /// Refuses a task whose loops, which are `what` makes long, might be cut short.
    pub fn check_turns(&self, turns: usize, what: &'static str) -> Result<()> {
        let is_safe = turns <= MOST_TURNS || !self.gpu.traits.is_software;
        if is_safe { Ok(()) } else { Err(Error::Gpu(GpuFault::Unsupported(what))) }
    }
}
