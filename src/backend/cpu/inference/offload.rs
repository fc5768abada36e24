//! A pipeline whose layers are on another device. Scaling, checks and the readout stay here.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis};

use super::{Finish, Pipeline, WORK_SPACE};
use crate::Result;
use crate::backend::device::{Accelerator, Bulk};
use crate::data::Table;
use crate::error::check_shape;
use crate::kernels::memory::{self, Plain};
use crate::kernels::threads;

/// The cells that a thread finishes at a time.
const BLOCK: usize = 1 << 16;

impl Pipeline<'_> {
    /// Like [`Self::results`], on an `accelerator` among whose layers these start at `first_layer`.
    pub(super) fn offload<U: Plain>(
        self,
        (accelerator, first_layer): (&dyn Accelerator, usize),
        x: Table<'_>,
        width: usize,
        finish: &Finish<'_, U>,
    ) -> Result<Array2<U>> {
        check_shape("columns", self.scaler.len(), x.columns())?;
        memory::check_room(x.rows().saturating_mul(width * size_of::<U>()))?;
        let mut results = memory::filled(x.rows() * width, U::default());
        let (threads, block) = (threads::available(self.threads), BLOCK.div_ceil(self.outputs()));

        let fill = &|rows: Range<usize>, cells: &mut [f32]| {
            let (first, pitch) = (rows.start, cells.len() / rows.len());
            let outcome =
                Self::scaling(self.scaler).run(x.select_rows(rows), None, &mut |inputs| {
                    for (row, cells) in cells.chunks_exact_mut(pitch).enumerate() {
                        cells[..inputs.y.columns()].copy_from_slice(inputs.y.row(row));
                    }
                });
            outcome.map_err(|error| error.after_rows(first))
        };
        let take = &mut |first: usize, outputs: ArrayView2<'_, f32>| {
            let blocks = (outputs.axis_chunks_iter(Axis(0), block))
                .zip(results[first * width..].chunks_mut(block * width))
                .enumerate();
            threads::try_for_each(threads.min(blocks.len()), blocks, |(number, (y, out))| {
                let (first, rows) = (first + number * block, y.nrows());
                let outcome = WORK_SPACE.with_borrow_mut(|(block, [copy, _])| {
                    block.current.dense(rows, y.ncols()).array_mut().assign(&y);
                    let (x, out) = (x.select_rows(first..first + rows), &mut out[..rows * width]);
                    self.conclude(x, (block, copy), &mut |y| finish(out, y))
                });
                outcome.map_err(|error| error.after_rows(first))
            })
        };
        let bulk = Bulk { rows: x.rows(), threads, is_mixed: self.mixed, fill, take };
        accelerator.apply(first_layer..first_layer + self.layers.len(), self.members, bulk)?;
        Ok(Array2::from_shape_vec((x.rows(), width), results).expect("every row has its results"))
    }
}
