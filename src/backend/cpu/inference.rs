//! Applying finished layers to the caller's rows, a cache-sized block at a time.

mod offload;

use std::cell::RefCell;

use ndarray::{Array1, Array2, ArrayView1, Axis};

use super::Formula;
use super::forward::{Block, Packed, best_turn};
use crate::backend::device::Accelerator;
use crate::data::{Cells, Scaler, Table, with_view};
use crate::error::check_shape;
use crate::kernels::affine::Pick;
use crate::kernels::memory::{self, Blocks, Plain};
use crate::kernels::restore::Units;
use crate::kernels::{Buffer, ViewMut, caches, classes, sums};
use crate::model::{Member, Readout};
use crate::{Float, Result};

/// Multiply-adds that make it worth waking a thread.
const TASK_WORK: usize = 2 << 20;
const WHAT: &str = "the data";

/// Turns the last layer's outputs for a block of rows into that block's results, row after row.
type Finish<'a, U> = dyn Fn(&mut [U], Outputs<'_>) + Sync + 'a;

/// The last layer's outputs for a block.
struct Outputs<'a> {
    y: ViewMut<'a>,
    /// The block's rows as the caller gave them.
    x: Table<'a>,
    spare: [&'a mut Buffer; 2],
}

impl Outputs<'_> {
    fn read(self, out: Cells<'_>, readout: Readout<'_>) {
        let Self { y, x, spare: [spare, scratch] } = self;
        match readout {
            Readout::Outputs => out.assign(y.view()),
            Readout::Restored(scaler) => scaler.restore(out, y, spare),
            Readout::CellErrors { scaler, scaled } | Readout::Error { scaler, scaled } => scaler
                .squared_errors(
                    out,
                    y,
                    x,
                    if scaled { Units::Scaled } else { Units::Original },
                    spare,
                ),
            Readout::Probabilities => {
                let mut probabilities = spare.dense(y.rows(), y.columns().max(2));
                classes::softmax(probabilities.view_mut(), y.view(), scratch);
                out.assign(probabilities.view());
            }
        }
    }

    fn label(self, labels: &mut [usize], classes: &[usize]) {
        classes::best(labels, self.y.view(), self.spare[0]);
        labels.iter_mut().for_each(|label| *label = classes[*label]);
    }
}

/// Scaling, then layers.
#[derive(Clone, Copy)]
pub(crate) struct Pipeline<'a> {
    scaler: &'a Scaler,
    layers: &'a [Packed],
    members: &'a [Member],
    threads: usize,
    mixed: bool,
    /// What is computed instead of the layers.
    formula: Option<&'a Formula>,
    /// The first layer that works on transposed blocks, if any does.
    turn: usize,
    /// What takes whole tables through the layers, if the processor does not, and the first one's place there.
    offloaded: Option<(&'a dyn Accelerator, usize)>,
}

thread_local! {
    /// A block, a copy of its inputs, and an ensemble's sum.
    static WORK_SPACE: RefCell<(Block, [Buffer; 2])> = const { RefCell::new((Block::empty(), [Buffer::empty(), Buffer::empty()])) };
    /// A formula's intermediate results.
    static REGISTERS: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) };
}

impl<'a> Pipeline<'a> {
    pub(super) fn new(scaler: &'a Scaler, layers: &'a [Packed], members: &'a [Member]) -> Self {
        Self {
            scaler,
            layers,
            members,
            threads: usize::MAX,
            mixed: false,
            formula: None,
            turn: usize::MAX,
            offloaded: None,
        }
    }

    /// The scaling and encoding alone.
    pub fn scaling(scaler: &'a Scaler) -> Self {
        Self::new(scaler, &[], &[])
    }

    /// Only the first `depth` layers.
    pub fn up_to(self, depth: usize) -> Self {
        Self { layers: &self.layers[..depth], ..self }
    }

    /// Only the layers after the first `depth`, on rows that `scaler` takes.
    pub fn after(self, depth: usize, scaler: &'a Scaler) -> Self {
        let offloaded = self.offloaded.map(|(accelerator, first)| (accelerator, first + depth));
        Self { scaler, layers: &self.layers[depth..], offloaded, ..self }
    }

    pub(super) fn on(self, accelerator: Option<&'a dyn Accelerator>) -> Self {
        Self { offloaded: accelerator.map(|accelerator| (accelerator, 0)), ..self }
    }

    pub fn scaler(self) -> &'a Scaler {
        self.scaler
    }

    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Allows `bf16` products, for codes that are only trained on.
    pub fn mixed(self, mixed: bool) -> Self {
        Self { mixed, ..self }
    }

    /// The scaling, and then a `formula` in place of the layers.
    pub fn formula(self, formula: &'a Formula) -> Self {
        Self { formula: Some(formula), layers: &[], ..self }
    }

    /// The width of the last layer.
    pub fn outputs(self) -> usize {
        let of_layers = self.layers.last().map_or(self.scaler.width(), Packed::outputs);
        self.formula.map_or(of_layers, Formula::width)
    }

    /// What `readout` makes of each row of `x`.
    pub fn table<T: Float>(self, x: Table<'_>, readout: Readout<'_>) -> Result<Array2<T>> {
        self.results(x, self.width(readout), &|out, y| y.read(T::cells(out), readout))
    }

    /// Like [`Self::table`], for one number a row.
    pub fn column<T: Float>(self, x: Table<'_>, readout: Readout<'_>) -> Result<Array1<T>> {
        Ok(self.table(x, readout)?.remove_axis(Axis(1)))
    }

    /// Like [`Self::table`], for one row, in the caller's buffer.
    pub fn row<T: Float>(self, row: &[T], out: &mut [T], readout: Readout<'_>) -> Result<()> {
        check_shape("columns", self.scaler.len(), row.len())?;
        check_shape("places in the output buffer", self.width(readout), out.len())?;
        self.run(one_row(row), None, &mut |y| y.read(T::cells(out), readout))
    }

    /// Like [`Self::column`], for one row.
    pub fn number<T: Float>(self, row: &[T], readout: Readout<'_>) -> Result<T> {
        let mut number = [T::zero()];
        self.row(row, &mut number, readout).map(|()| number[0])
    }

    /// For each row, the one of the `classes` whose output is highest.
    pub fn labels(self, x: Table<'_>, classes: &[usize]) -> Result<Array1<usize>> {
        Ok(self.results(x, 1, &|out, y| y.label(out, classes))?.remove_axis(Axis(1)))
    }

    /// Like [`Self::labels`], for one row.
    pub fn label<T: Float>(self, row: &[T], classes: &[usize]) -> Result<usize> {
        check_shape("columns", self.scaler.len(), row.len())?;
        let mut label = [0];
        self.run(one_row(row), None, &mut |y| y.label(&mut label, classes)).map(|()| label[0])
    }

    fn width(self, readout: Readout<'_>) -> usize {
        match readout {
            Readout::Error { .. } => 1,
            Readout::Probabilities => self.outputs().max(2),
            Readout::Restored(scaler) | Readout::CellErrors { scaler, .. } => scaler.len(),
            Readout::Outputs => self.outputs(),
        }
    }

    /// `width` results for each row of `x`.
    fn results<U: Plain>(
        self,
        x: Table<'_>,
        width: usize,
        finish: &Finish<'_, U>,
    ) -> Result<Array2<U>> {
        if let Some(offloaded) = self.offloaded.filter(|_| !self.layers.is_empty()) {
            return self.offload(offloaded, x, width, finish);
        }
        let (pipeline, rows, fewest) = self.for_blocks_of(x)?;
        memory::check_room(x.rows().saturating_mul(width * size_of::<U>()))?;
        let blocks = Blocks { len: rows * width, fewest, threads: self.threads };
        let block = |number: usize| {
            x.select_rows(x.rows().min(number * rows)..x.rows().min((number + 1) * rows))
        };
        let values = memory::fill(x.rows() * width, blocks, |number, out| {
            pipeline
                .run(block(number), Some(block(number + 1)), &mut |y| finish(out, y))
                .map_err(|error| error.after_rows(number * rows))
        })?;
        Ok(Array2::from_shape_vec((x.rows(), width), values).expect("every row has its results"))
    }

    /// The pipeline for `x`, the rows in a block, and the blocks that are worth a thread.
    fn for_blocks_of(self, x: Table<'_>) -> Result<(Self, usize, usize)> {
        check_shape("columns", self.scaler.len(), x.columns())?;
        // A block should be small enough for the cache, but pay for its calls and for loading weights.
        let weights = self.layers.iter().map(Packed::work);
        let images = self.layers.iter().filter(|layer| layer.windows.is_some());
        let largest_image =
            images.map(|layer| layer.inputs().max(layer.outputs())).max().unwrap_or(0);
        let work =
            weights.sum::<usize>() + 16 * x.columns() + self.formula.map_or(0, Formula::work);
        let widest = self.layers.iter().map(|layer| layer.inputs() + layer.outputs());
        let widest = widest.fold(x.columns(), usize::max).max(1);
        let rows = match () {
            _ if self.formula.is_some() => 48,
            _ if largest_image > 0 => ((1 << 16) / largest_image).clamp(1, 48),
            _ if self.mixed && work >= 0x2_0000 => 384,
            // A multiple of 48 rows is a whole number of tiles, and of vectors.
            _ => 48 * (caches().l2 / 4 / widest / 48).clamp(2, 7),
        };
        let turn = if x.rows() < 64 || self.mixed || !self.members.is_empty() {
            self.turn
        } else {
            best_turn(self.layers)
        };
        Ok((Self { turn, ..self }, rows, TASK_WORK.div_ceil(work * rows)))
    }

    /// Takes one block of rows through the network, while the `upcoming` one is fetched.
    fn run(
        self,
        x: Table<'_>,
        upcoming: Option<Table<'_>>,
        finish: &mut dyn FnMut(Outputs<'_>),
    ) -> Result<()> {
        WORK_SPACE.with_borrow_mut(|(block, [copy, sum])| {
            let rows = x.rows();
            self.load(block, x)?;
            if let Some(upcoming) = upcoming {
                with_view!(upcoming, upcoming => block.scratch.prefetcher.expect_rows(upcoming, Pick::All, 0..x.columns()));
            }
            if let Some(formula) = self.formula {
                self.compute(formula, block, rows);
            } else if self.members.is_empty() {
                block.pass(self.layers, rows, self.turn, self.mixed);
            } else {
                self.add_members(block, [copy, sum], rows);
            }
self.conclude(x, (block, copy), finish)
        })
    }

    /// Gives `finish` the block's current values, which are the outputs for `x`, unless one is not finite.
    #[inline]
    fn conclude(
        self,
        x: Table<'_>,
        (block, spare): (&mut Block, &mut Buffer),
        finish: &mut dyn FnMut(Outputs<'_>),
    ) -> Result<()> {
        let rows = x.rows();
        let y = block.current.dense(rows, self.outputs());
        if !sums::all_finite(y.view()) {
            self.scaler.scale(block.next.dense(rows, x.columns()), x, WHAT)?;
            let row = (0..rows)
                .find(|&row| !sums::all_finite(y.view().select_rows(row..row + 1)))
                .unwrap_or(0);
            return Err(self
                .scaler
                .columns()
                .name_in(x.select_rows(row..row + 1).blame_largest(WHAT).after_rows(row)));
        }
        finish(Outputs { y, x, spare: [&mut block.next, spare] });
        Ok(())
    }

    /// Makes the inputs for `x` the block's current values.
    #[inline]
    fn load(self, block: &mut Block, x: Table<'_>) -> Result<()> {
        let mut inputs = block.current.dense(x.rows(), self.scaler.width());
        if let Some(encoding) = &self.scaler.encoding {
            let mut cells = block.next.dense(x.rows(), x.columns());
            self.scaler.scale(cells.view_mut(), x, WHAT)?;
            encoding.encode(inputs.view_mut(), cells.view(), 0.0);
        } else if self.scaler.allow_missing
            || self.layers.iter().any(|layer| layer.windows.is_some())
        {
            // Pooling could lose a bad cell's NaN.
            self.scaler.scale(inputs.view_mut(), x, WHAT)?;
            sums::zero_missing(inputs);
        } else {
            // A bad cell becomes NaN, and shows in the outputs.
            self.scaler.gather(inputs.view_mut(), x, Pick::All, 0);
        }
        Ok(())
    }

    /// Replaces the block's inputs by a `formula` of them, and of the cells that they were encoded from.
    fn compute(self, formula: &Formula, block: &mut Block, rows: usize) {
        REGISTERS.with_borrow_mut(|registers| {
            let inputs = block.current.dense(rows, self.scaler.width());
            let cells = block.next.dense(rows, self.scaler.len());
            let values = formula.run([inputs.view(), cells.view()], registers, &mut block.scratch);
            sums::copy(block.current.dense(rows, formula.width()), values.view());
        });
    }

    /// Replaces the block's inputs by the weighted sum of the members' outputs.
    fn add_members(self, block: &mut Block, [inputs, total]: [&mut Buffer; 2], rows: usize) {
        let (width, mut layers) = (self.scaler.width(), self.layers);
        sums::copy(inputs.dense(rows, width), block.current.dense(rows, width).view());
        let mut total = total.dense(rows, self.outputs());
        total.flat_mut().fill(0.0);
        for member in self.members {
            sums::copy(block.current.dense(rows, width), inputs.dense(rows, width).view());
            block.pass(
                layers.split_off(..member.depth).expect("members divide the layers"),
                rows,
                usize::MAX,
                false,
            );
            let outputs = block.current.dense(rows, self.outputs());
            total
                .flat_mut()
                .iter_mut()
                .zip(outputs.flat())
                .for_each(|(total, y)| *total += member.weight * y);
        }
        sums::copy(block.current.dense(rows, self.outputs()), total.view());
    }
}

fn one_row<T: Float>(row: &[T]) -> Table<'_> {
    T::table(ArrayView1::from(row).insert_axis(Axis(0)))
}
