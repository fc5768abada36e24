//! From records to the inputs and targets of many batches at once: noise, encoding and emphasis.

use super::code::Code;
use super::plan::Plan;
use super::program::Program;
use super::records::{GAP, Layout};
use super::source::Sheet;
use super::tensor::{Extent, Tensor};
use super::{Gpu, local};
use crate::data::Scaler;
use crate::objective::{Objective, Shift, Target};
use crate::{Noise, Result};

/// The kinds of recipe and of noise in `cells.wgsl`.
const KINDS: [&str; 8] =
    ["NUMBER", "INDICATOR", "RAMP", "FLAG", "GAUSSIAN", "MASKING", "SALT_AND_PEPPER", "SWAP"];
/// The slot of a level that training never saw.
const UNSEEN: u32 = u32::MAX;

/// Where loaded rows go.
pub(super) struct Loaded {
    pub inputs: Tensor,
    /// A label's row is its indicators times its weight.
    pub targets: Tensor,
    /// How much each target counts, unless they are labels.
    pub counts: Tensor,
}

/// What is done to the inputs.
#[derive(Clone, Copy)]
pub(super) struct Changes {
    /// How many of the objective's noises apply, and what makes up for their masking.
    noises: usize,
    gain: f32,
    shift: Option<Shift>,
}

impl Changes {
    pub const NONE: Self = Self { noises: 0, gain: 1.0, shift: None };

    pub fn of(objective: &Objective<'_>, is_training: bool) -> Self {
        let (corruption, shift) = (&objective.corruption, objective.shift.filter(|_| is_training));
        if objective.corrupts(is_training) {
            return Self { noises: corruption.noises.len(), gain: corruption.gain(), shift };
        }
        Self { shift, ..Self::NONE }
    }
}

pub(super) struct Loader {
    /// `cells.wgsl`, with all but the records and the noises that apply.
    cells: Code,
    recipes: wgpu::Buffer,
    /// Writes the targets and counts.
    targets: Code,
}

impl Loader {
    pub fn new(
        gpu: &Gpu,
        objective: &Objective<'_>,
        layout: &Layout,
        batch: usize,
    ) -> Result<Self> {
        let Objective { scaler, corruption, target, .. } = objective;
        let mut slots = Vec::new();
        let recipes = gpu.list(&recipes_of(scaler, &mut slots))?;
        let targets = match target {
            Target::Row(units) | Target::Values(units) => Code::new(
                "fn $cell(i: u32, j: u32) {
                    let recipe = $recipes[j];
                    let column = recipe.column;
                    $set_targets(i, j, $encode(recipe, $record(i, $first_target + column), GAP, 0));
                    var count = $record(i, $weight);
                    if $emphasis != 1 && $noisy(i, column) != $record(i, column) { count = $emphasis; }
                    $set_counts(i, j, count);
                }",
            )
            .list("recipes", "$Recipe", &gpu.list(&recipes_of(units, &mut slots))?)
            .number("emphasis", objective.emphasis),
            _ => Code::new(
                "fn $cell(i: u32, j: u32) {
                    $set_targets(i, j, f32(f32(j) == $record(i, $first_target)) * $record(i, $weight));
                }",
            ),
        };
        let targets =
            targets.count("first_target", layout.first_target).count("weight", layout.width - 1);

        let ([low, high], donors) = (corruption.ranges.starting_at(0), &corruption.donors);
        let column = |(j, &is_category): (usize, &bool)| {
            [low[j].to_bits(), high[j].to_bits(), u32::from(is_category)]
        };
        let noise = |&noise: &Noise| {
            let (name, deviation) = match noise {
                Noise::Gaussian(deviation) => ("GAUSSIAN", deviation as f32),
                Noise::Masking(_) => ("MASKING", 0.0),
                Noise::SaltAndPepper(_) => ("SALT_AND_PEPPER", 0.0),
                Noise::Swap(_) => ("SWAP", 0.0),
            };
            let (p, count) = (noise.probability(), donors.nrows() as f32);
            [kind(name), p.to_bits(), deviation.to_bits(), (count / p).to_bits()]
        };
        let columns = Vec::from_iter(corruption.is_category.iter().enumerate().map(column));
        let noises = Vec::from_iter(corruption.noises.iter().map(noise));
        let donated = donors.iter().map(|&cell| if cell.is_nan() { GAP } else { cell });
        let cells = (KINDS.iter().enumerate())
            .fold(Code::new(include_str!("shaders/cells.wgsl")), |code, (number, name)| {
                code.constant(name, number)
            })
            .constant("UNSEEN", UNSEEN as usize)
            .list("columns", "$Column", &gpu.list(&columns)?)
            .list("noises", "$Noise", &gpu.list(&noises)?)
            .list("donors", "f32", &gpu.list(&Vec::from_iter(donated))?)
            .list("slots", "u32", &gpu.list(&slots)?)
            .count("donor_count", donors.nrows())
            .count("column_count", scaler.len())
            .count("is_encoded", scaler.encoding.is_some())
            .count("batch", batch);
        Ok(Self { cells, recipes, targets })
    }

    /// Loads a step's rows of the `sheet`.
    pub fn program(
        &self,
        gpu: &Gpu,
        sheet: &Sheet,
        Changes { noises, gain, shift }: Changes,
        (inputs, answers): (&Tensor, Option<&Loaded>),
    ) -> Result<Program> {
        let cells = (self.cells.clone().cells("records", &sheet.records))
            .list("order", "u32", &sheet.order)
            .count("noise_count", noises);
        let code = (cells.clone().cells_mut("inputs", inputs))
            .list("recipes", "$Recipe", &self.recipes)
            .and(local::shifting(shift))
            .number("gain", gain)
            .text(
                "fn $cell(i: u32, j: u32) {
                    let key = child(stream(child(now.key, i / $batch), SHIFTS), i % $batch);
                    let recipe = $recipes[$unshifted(j, key)];
                    $set_inputs(i, j, $gain * $encode(recipe, $noisy(i, recipe.column), 0, 1));
                }",
            );
        let mut plan = Plan::new(gpu, inputs.capacity());
        plan.for_cells(inputs.rows, inputs.columns, code);
        if let Some(Loaded { targets, counts, .. }) = answers {
            let code = cells.and(self.targets.clone());
            let code = code.cells_mut("targets", targets).cells_mut("counts", counts);
            plan.for_cells(targets.rows, targets.columns, code);
        }
        Program::new(plan)
    }
}

impl Loaded {
    /// Room for this many `rows`.
    pub fn new(gpu: &Gpu, [inputs, targets]: [usize; 2], rows: usize) -> Result<Self> {
        let tensor = |columns| {
            gpu.tensor(Extent::BATCH, columns, rows).map(|own| Tensor { is_ahead: true, ..own })
        };
        Ok(Self { inputs: tensor(inputs)?, targets: tensor(targets)?, counts: tensor(targets)? })
    }
}

fn kind(name: &str) -> u32 {
    KINDS.iter().position(|&own| own == name).expect("it is listed") as u32
}

/// The `$Recipe` of each input. Its categories' levels are added to the `slots`.
fn recipes_of(scaler: &Scaler, slots: &mut Vec<u32>) -> Vec<[u32; 8]> {
    let recipe = |name, column: usize, [first, levels]: [usize; 2], slot: usize, ramp: [f32; 3]| {
        let [column, first, levels, slot] = [column, first, levels, slot].map(|n| n as u32);
        let [start, slope, mean] = ramp.map(f32::to_bits);
        [kind(name), column, first, levels, slot, start, slope, mean]
    };
    let number = |column| recipe("NUMBER", column, [0, 0], 0, [0.0; 3]);
    let Some(encoding) = &scaler.encoding else { return (0..scaler.len()).map(number).collect() };
    let (mut recipes, mut places) = (Vec::new(), vec![[0, 0]; scaler.len()]);
    for (column, levels) in encoding.levels.iter().enumerate() {
        let Some(levels) = levels else {
            recipes.push(number(column));
            continue;
        };
        places[column] = [slots.len(), levels.counts.len()];
        let slot = |level: usize| levels.slot(level as f32).map_or(UNSEEN, |slot| slot as u32);
        slots.extend((0..levels.counts.len()).map(slot));
        recipes.extend(levels.shares.iter().enumerate().map(|(slot, &share)| {
            recipe("INDICATOR", column, places[column], slot, [0.0, 0.0, share])
        }));
    }
    for ramps in &encoding.ramps {
        recipes.extend((0..ramps.starts.len()).map(|i| {
            let ramp = [ramps.starts[i], ramps.slopes[i], ramps.means[i]];
            recipe("RAMP", ramps.column, [0, 0], 0, ramp)
        }));
    }
    let flag = |&column: &usize| recipe("FLAG", column, places[column], 0, [0.0; 3]);
    recipes.extend(encoding.gap_flags.iter().map(flag));
    recipes
}
