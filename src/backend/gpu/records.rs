//! The caller's rows on the adapter. The host scales them, once for a table that stays there.
//!
//! ```text
//! record = [ scaled cells | targets, unless they are those cells | the row's weight ]
//! ```

use super::recorder::Recorder;
use super::tensor::Tensor;
use crate::Result;
use crate::backend::Run;
use crate::backend::device::Fill;
use crate::data::{Scaler, Table, Truth};
use crate::kernels::affine::Pick;
use crate::kernels::{Buffer, threads};
use crate::objective::Target;

/// As in `prelude.wgsl`.
pub(super) const GAP: f32 = 3e38;
/// The cells that a thread prepares at a time, which stay in its cache.
const PIECE: usize = 1 << 16;
/// The cells that are sent together: the most of the host's memory that an upload holds at a time.
pub(super) const WINDOW: usize = 1 << 23;

#[derive(Clone)]
pub(super) struct Layout {
    scaler: Scaler,
    /// The units of the targets, if those are numbers of their own.
    units: Option<Scaler>,
    pub first_target: usize,
    pub width: usize,
}

impl Layout {
    pub fn new(scaler: &Scaler, target: Option<&Target>) -> Self {
        let is_alike =
            |units: &Scaler| units.affine() == scaler.affine() && units.knees() == scaler.knees();
        let (units, targets) = match target {
            Some(Target::Row(units)) if is_alike(units) => (None, 0),
            Some(Target::Row(units) | Target::Values(units)) => (Some(units.clone()), units.len()),
            Some(Target::Label { .. }) => (None, 1),
            Some(Target::HiddenCells { .. }) | None => (None, 0),
        };
        let first_target = if targets > 0 { scaler.len() } else { 0 };
        Self { scaler: scaler.clone(), units, first_target, width: scaler.len() + targets + 1 }
    }

    /// Fills the first rows of `records` with those of the `run`.
    pub fn upload(
        &self,
        recorder: &mut Recorder<'_>,
        records: &Tensor,
        run: Run<'_>,
        threads: usize,
    ) -> Result<()> {
        upload(recorder, records, (run.rows.len(), threads), &|own, out| {
            self.fill(run.part(own), out, records.pitch())
        })
    }

    fn fill(&self, run: Run<'_>, out: &mut [f32], pitch: usize) -> Result<()> {
        let mut room = Buffer::empty();
        let mut gather = |scaler: &Scaler, x: Table<'_>, rows: &[u32], first: usize| {
            let (mut cells, mut has_gaps) = (room.dense(rows.len(), scaler.len()), false);
            scaler.gather(cells.view_mut(), x, Pick::Listed(rows), 0);
            for (row, record) in out.chunks_exact_mut(pitch).enumerate() {
                for (place, &cell) in record[first..].iter_mut().zip(cells.row(row)) {
                    has_gaps |= cell.is_nan();
                    *place = if cell.is_nan() { GAP } else { cell };
                }
            }
            has_gaps
        };
        if gather(&self.scaler, run.x, run.rows, 0) && !self.scaler.allow_missing {
            // A source of chunks has changed since its cells were checked.
            self.scaler.check(run.x, "the training data")?;
        }
        match (&self.units, run.answers.truth) {
            (Some(units), Truth::Values(y)) => gather(units, y, run.numbers, self.first_target),
            (Some(units), _) => gather(units, run.x, run.rows, self.first_target),
            (None, _) => false,
        };
        for (record, &number) in out.chunks_exact_mut(pitch).zip(run.numbers) {
            if let Truth::Labels(labels) = run.answers.truth {
                record[self.first_target] = labels[number as usize] as f32;
            }
            record[self.width - 1] = run.answers.weight(number);
        }
        Ok(())
    }
}

/// Sends the first `rows` of a tensor, which `fill` prepares a piece at a time on some `threads`.
pub(super) fn upload(
    recorder: &mut Recorder<'_>,
    to: &Tensor,
    (rows, threads): (usize, usize),
    fill: &Fill<'_>,
) -> Result<()> {
    let (gpu, pitch) = (recorder.gpu, to.pitch());
    let (piece, window, mut sent) = (PIECE.div_ceil(pitch), WINDOW.div_ceil(pitch), None);
    for start in (0..rows).step_by(window) {
        let end = rows.min(start + window);
        let pieces = (start..end).step_by(piece);
        threads::try_for_each(threads.min(pieces.len()), pieces, |first| {
            let own = first..end.min(first + piece);
            let mut cells = vec![0.0; own.len() * pitch];
            fill(own, &mut cells)?;
            gpu.write(&to.buffer, first * pitch, &cells)
        })?;
        if end < rows {
            sent.replace(recorder.submit(|_| {})?).map_or(Ok(()), |earlier| gpu.wait(earlier))?;
        }
    }
    Ok(())
}
