//! From the caller's rows to one thread's columns of a micro-batch's inputs and targets. Any
//! division into slices gives the same cells.

use crate::Noise;
use crate::backend::Run;
use crate::data::{Encoding, Scaler, Table, Truth};
use crate::kernels::affine::Pick;
use crate::kernels::noise::{self, Draw};
use crate::kernels::{Buffer, View, ViewMut, sums};
use crate::objective::{Objective, Target};
use crate::random::{Key, Stream};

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

    /// Fills the slice with the network's inputs for those rows, in which a missing cell is 0.
    pub fn gather_inputs(
        &mut self,
        scaler: &Scaler,
        x: Table<'_>,
        rows: &[u32],
        room: &mut Buffer,
    ) {
        if let Some(encoding) = &scaler.encoding {
            let mut cells = room.dense(rows.len(), scaler.len());
            scaler.gather(cells.view_mut(), x, Pick::Listed(rows), 0);
            return encoding.encode(self.cells.view_mut(), cells.view(), 0.0);
        }
        self.gather(scaler, x, rows);
        if scaler.allow_missing {
            sums::zero_missing(self.cells.view_mut());
        }
    }
}

/// Where a micro-batch goes.
pub(super) struct Destination<'a> {
    pub inputs: Slice<'a>,
    pub targets: Slice<'a>,
    /// How much each target counts, if [`Loader::has_weights`].
    pub weights: ViewMut<'a>,
    pub room: &'a mut [Buffer; 3],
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
        let is_plain = !scaler.allow_missing && scaler.encoding.is_none();
        Self {
            is_alike: is_plain
                && matches!(target, Target::Row(units) if units.affine() == scaler.affine()),
            objective,
        }
    }

    /// Whether the inputs serve as the targets, which are then not loaded.
    #[inline]
    pub fn has_inputs_for_targets(&self) -> bool {
        self.is_alike && !self.objective.corrupts(true)
    }

    /// Whether the squared errors of a `run` have weights. A label's weight is inside its target.
    #[inline]
    pub fn has_weights(&self, run: &Run<'_>) -> bool {
        self.objective.emphasis != 1.0
            || run.answers.weights.is_some() && matches!(run.answers.truth, Truth::Values(_))
    }

    pub fn load(&self, batch: MicroBatch<'_>, mut to: Destination<'_>) {
        let (Objective { scaler, target, .. }, run) = (&self.objective, batch.run);
        if self.has_inputs_for_targets() {
            return to.inputs.gather(scaler, run.x, run.rows);
        }
        match (target, run.answers.truth) {
            (Target::Values(units), Truth::Values(values)) => {
                to.targets.gather(units, values, run.numbers);
                for (place, &row) in
                    run.numbers.iter().enumerate().filter(|_| self.has_weights(&run))
                {
                    to.weights.row_mut(place).fill(run.answers.weight(row));
                }
            }
            (Target::Label { .. }, Truth::Labels(classes)) => {
                to.targets.cells.flat_mut().fill(0.0);
                for (place, &row) in run.numbers.iter().enumerate() {
                    to.targets.cells.row_mut(place)[classes[row as usize] as usize] =
                        run.answers.weight(row);
                }
            }
            _ if scaler.encoding.is_some() => {}
            (Target::Row(units), _) => to.targets.gather(units, run.x, run.rows),
            _ => to.targets.gather(scaler, run.x, run.rows),
        }
        match &scaler.encoding {
            Some(encoding) => self.load_encoded(batch, encoding, to),
            None => self.load_cells(batch, to),
        }
    }

    /// Loads inputs that are the scaled cells themselves.
    fn load_cells(
        &self,
        batch: MicroBatch<'_>,
        Destination { mut inputs, targets, weights, room }: Destination<'_>,
    ) {
        let (Objective { scaler, target, corruption, .. }, run) = (&self.objective, batch.run);
        if self.is_alike || matches!(target, Target::HiddenCells { .. }) {
            sums::copy(inputs.cells.view_mut(), targets.cells.view());
        } else {
            inputs.gather_inputs(scaler, run.x, run.rows, &mut room[0]);
        }
        let [low, high] = corruption.ranges.starting_at(0);
        for (noise, key) in self.noises(batch) {
            let draw = match noise {
                Noise::Gaussian(deviation) => Draw::Gaussian(deviation as f32),
                Noise::Masking(p) => Draw::Mask(p as f32),
                Noise::SaltAndPepper(p) => Draw::Either { probability: p as f32, low, high },
                Noise::Swap(p) => self.swap(p),
            };
            noise::draw(inputs.cells.view_mut(), inputs.first_column, key, draw);
        }
        self.emphasise(weights, inputs.cells.view(), targets.cells.view(), |j| j..j + 1);
        self.hide(batch, inputs.cells, targets.cells, inputs.first_column);
    }

    /// Corrupts whole rows of cells, and then encodes them.
    fn load_encoded(
        &self,
        batch: MicroBatch<'_>,
        encoding: &Encoding,
        Destination { mut inputs, targets, weights, room }: Destination<'_>,
    ) {
        let (Objective { scaler, corruption, .. }, run) = (&self.objective, batch.run);
        let [mut clean, mut cells, mut normals] =
            room.each_mut().map(|room| room.dense(run.rows.len(), scaler.len()));
        scaler.gather(clean.view_mut(), run.x, Pick::Listed(run.rows), 0);
        sums::copy(cells.view_mut(), clean.view());
        for (noise, key) in self.noises(batch) {
            if let Noise::Swap(p) = noise {
                noise::draw(cells.view_mut(), 0, key, self.swap(p));
                continue;
            }
            if let Noise::Gaussian(_) = noise {
                normals.flat_mut().fill(0.0);
                noise::draw(normals.view_mut(), 0, key, Draw::Gaussian(1.0));
            }
            corruption
                .apply(noise, cells.array_mut(), 0, key, |row, column| normals.row(row)[column]);
        }
        self.emphasise(weights, cells.view(), clean.view(), |j| encoding.span(j));
        self.hide(batch, cells.view_mut(), clean.view_mut(), 0);
        if self.objective.rebuilt().is_some() {
            encoding.targets(targets.cells, clean.view());
        }
        encoding.encode(
            inputs.cells.view_mut(),
            cells.view(),
            if self.objective.refills().is_some() { f32::NAN } else { 0.0 },
        );
        let gain = corruption.gain();
        if self.objective.corrupts(batch.is_training) && gain != 1.0 {
            inputs.cells.flat_mut().iter_mut().for_each(|input| *input *= gain);
        }
    }

    fn swap(&self, probability: f64) -> Draw<'_> {
        let donors = &self.objective.corruption.donors;
        let (shape, donors) = (donors.dim(), donors.as_slice().expect("rows are contiguous"));
        Draw::Swap { probability: probability as f32, donors, shape }
    }

    /// The noises that a `batch` gets, each with its key.
    #[inline]
    fn noises(&self, batch: MicroBatch<'_>) -> impl Iterator<Item = (Noise, Key)> {
        let noises = if self.objective.corrupts(batch.is_training) {
            &self.objective.corruption.noises[..]
        } else {
            &[]
        };
        let (key, first_row) = (batch.run.key, batch.first_row as u64);
        (0..).zip(noises).map(move |(index, &noise)| {
            (noise, key.stream(Stream::Noise).child(index).skip(first_row))
        })
    }

    /// Writes the weight of each column's `span` of targets.
    #[inline]
    fn emphasise(
        &self,
        mut weights: ViewMut<'_>,
        noisy: View<'_>,
        clean: View<'_>,
        span: impl Fn(usize) -> std::ops::Range<usize>,
    ) {
        let emphasis = self.objective.emphasis;
        for row in (0..clean.rows()).filter(|_| emphasis != 1.0) {
            let weights = weights.row_mut(row);
            for (j, (noisy, clean)) in noisy.row(row).iter().zip(clean.row(row)).enumerate() {
                weights[span(j)].fill(if noisy == clean { 1.0 } else { emphasis });
            }
        }
    }

    fn hide(
        &self,
        batch: MicroBatch<'_>,
        inputs: ViewMut<'_>,
        targets: ViewMut<'_>,
        first_column: usize,
    ) {
        if let Target::HiddenCells { most, .. } = self.objective.target {
            let [shares, cells] = [Stream::HiddenShares, Stream::HiddenCells]
                .map(|stream| batch.run.key.stream(stream));
            let share = |row: usize| most * shares.uniform(batch.first_row + row);
            noise::hide(inputs, targets, first_column, cells.skip(batch.first_row as u64), share);
        }
    }
}
