//! From the caller's rows to one thread's columns of a micro-batch's inputs and targets. Any
//! division into slices gives the same cells.

use crate::Noise;
use crate::backend::Run;
use crate::data::{Answers, Scaler, Table};
use crate::kernels::affine::Pick;
use crate::kernels::noise::{self, Draw};
use crate::kernels::{ViewMut, sums};
use crate::objective::{Objective, Target};
use crate::random::Stream;

/// One thread's columns of inputs or targets. It may have none.
pub(super) struct Slice<'a> {
    pub first_column: usize,
    pub cells: ViewMut<'a>,
}

impl Slice<'_> {
    /// Fills the slice from the scaled `rows` of `x`, with NaN for a missing cell.
    fn gather(&mut self, scaler: &Scaler, x: Table<'_>, rows: &[u32]) {
        if self.cells.columns() > 0 {
            scaler.gather(self.cells.view_mut(), x, Pick::Listed(rows), self.first_column);
        }
    }

    /// Like [`Slice::gather`], with 0 for a missing cell.
    pub fn gather_inputs(&mut self, scaler: &Scaler, x: Table<'_>, rows: &[u32]) {
        self.gather(scaler, x, rows);
        if scaler.allow_missing {
            sums::zero_missing(self.cells.view_mut());
        }
    }
}

/// The rows that are in the network together.
#[derive(Clone, Copy)]
pub(super) struct MicroBatch<'a> {
    /// Those rows, with their step's key.
    pub run: Run<'a>,
    /// Their place in the batch.
    pub first_row: usize,
    pub is_training: bool,
}

pub(super) struct Loader<'a> {
    pub objective: Objective<'a>,
    /// Whether a clean input is exactly its target.
    is_alike: bool,
}

impl<'a> Loader<'a> {
    pub fn new(objective: Objective<'a>) -> Self {
        let Objective { scaler, target, .. } = &objective;
        let is_alike = matches!(target, Target::Row(units) if units.affine() == scaler.affine() && !scaler.allow_missing);
        Self { objective, is_alike }
    }

    /// Whether the inputs serve as the targets, which are then not loaded.
    #[inline]
    pub fn has_inputs_for_targets(&self) -> bool {
        self.is_alike && !self.objective.corrupts(true)
    }

    pub fn load(&self, batch: MicroBatch<'_>, mut inputs: Slice<'_>, mut targets: Slice<'_>) {
        let (Objective { scaler, target, .. }, run) = (&self.objective, batch.run);
        if self.has_inputs_for_targets() {
            return inputs.gather(scaler, run.x, run.rows);
        }
        match (target, run.answers) {
            (Target::Row(units), _) => targets.gather(units, run.x, run.rows),
            (Target::HiddenCells { .. }, _) => targets.gather(scaler, run.x, run.rows),
            (Target::Values(units), Answers::Values(values)) => {
                targets.gather(units, values, run.numbers)
            }
            (Target::Label { .. }, Answers::Labels { classes, weights }) => {
                targets.cells.flat_mut().fill(0.0);
                for (place, &row) in run.numbers.iter().enumerate() {
                    let class = classes[row as usize] as usize;
                    targets.cells.row_mut(place)[class] = weights[class] as f32;
                }
            }
            _ => unreachable!("the answers suit the target"),
        }
        if self.is_alike || matches!(target, Target::HiddenCells { .. }) {
            sums::copy(inputs.cells.view_mut(), targets.cells.view());
        } else {
            inputs.gather_inputs(scaler, run.x, run.rows);
        }
        if self.objective.corrupts(batch.is_training) {
            self.corrupt(batch, &mut inputs);
        }
        if let Target::HiddenCells { most, .. } = target {
            let (shares, cells) =
                (run.key.stream(Stream::HiddenShares), run.key.stream(Stream::HiddenCells));
            let share = |row: usize| most * shares.uniform(batch.first_row + row);
            noise::hide(
                inputs.cells,
                targets.cells,
                inputs.first_column,
                cells.skip(batch.first_row as u64),
                share,
            );
        }
    }

    fn corrupt(&self, batch: MicroBatch<'_>, inputs: &mut Slice<'_>) {
        let [low, high] = self.objective.corruption.ranges.starting_at(0);
        for (index, noise) in (0..).zip(&self.objective.corruption.noises) {
            let draw = match *noise {
                Noise::Gaussian(deviation) => Draw::Gaussian(deviation as f32),
                Noise::Masking(p) => Draw::Mask(p as f32),
                Noise::SaltAndPepper(p) => Draw::Either { probability: p as f32, low, high },
            };
            let key = batch.run.key.stream(Stream::Noise).child(index).skip(batch.first_row as u64);
            noise::draw(inputs.cells.view_mut(), inputs.first_column, key, draw);
        }
    }
}
