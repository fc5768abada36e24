//! Applying finished layers to the caller's rows, a cache-sized block at a time.

use std::cell::RefCell;

use ndarray::{Array1, Array2, ArrayRef2, ArrayView1, ArrayViewMut1, Axis};

use super::plan::suits_bf16;
use super::weights::{Product, Scratch};
use super::{Layer, weight_count};
use crate::data::{Ranges, Scaler, Table, TableMut, with_view};
use crate::error::check_shape;
use crate::kernels::affine::Pick;
use crate::kernels::{Buffer, Left, View, ViewMut, sums, threads};
use crate::{Error, Float, Result};

/// Multiply-adds that make it worth waking a thread.
const TASK_WORK: usize = 2 << 20;
const WHAT: &str = "the data";

/// Turns the last layer's outputs for a block of rows into that block's results.
pub(crate) type Finish<'a> = dyn Fn(TableMut<'_>, View<'_>, Room<'_>) + Sync + 'a;

/// What else a [`Finish`] may need.
pub(crate) struct Room<'a> {
    /// The block's rows as the caller gave them.
    pub x: Table<'a>,
    pub spare: &'a mut Buffer,
}

/// The [`Finish`] whose results are the outputs themselves.
fn as_is(out: TableMut<'_>, outputs: View<'_>, _: Room<'_>) {
    out.assign(outputs);
}

/// Scaling, then layers.
#[derive(Clone, Copy)]
pub(crate) struct Pipeline<'a> {
    scaler: &'a Scaler,
    layers: &'a [Layer],
    threads: usize,
    mixed: bool,
    refills: Option<Refills<'a>>,
}

/// Missing cells are replaced by the outputs for them, and the layers run again, `count` times.
#[derive(Clone, Copy)]
pub(crate) struct Refills<'a> {
    pub count: usize,
    /// What keeps a guess from running away.
    pub ranges: &'a Ranges,
}

thread_local! {
    static WORK_SPACE: RefCell<([Buffer; 3], Scratch)> =
        const { RefCell::new(([const { Buffer::empty() }; 3], Scratch::empty())) };
}

impl<'a> Pipeline<'a> {
    pub fn new(scaler: &'a Scaler, layers: &'a [Layer]) -> Self {
        Self { scaler, layers, threads: usize::MAX, mixed: false, refills: None }
    }

    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Allows `bf16` products, for codes that are only trained on.
    pub fn mixed(self, mixed: bool) -> Self {
        Self { mixed, ..self }
    }

    pub fn refills(self, refills: Refills<'a>) -> Self {
        Self { refills: Some(refills), ..self }
    }

    /// The width of the last layer.
    pub fn outputs(self) -> usize {
        self.layers.last().map_or(self.scaler.columns(), Layer::outputs)
    }

    /// The last layer's outputs for each row of `x`.
    pub fn encode<T: Float>(self, x: Table<'_>) -> Result<Array2<T>> {
        self.results(x, self.outputs(), &as_is)
    }

    /// The last layer's outputs for one row.
    pub fn encode_row<T: Float>(self, row: &[T], out: &mut [T]) -> Result<()> {
        self.row(row, out, self.outputs(), &as_is)
    }

    /// `width` results for each row of `x`.
    pub fn table<T: Float>(
        self,
        x: &ArrayRef2<T>,
        width: usize,
        finish: &Finish<'_>,
    ) -> Result<Array2<T>> {
        self.results(Table::of(x), width, finish)
    }

    /// One result for each row of `x`.
    pub fn column<T: Float>(self, x: &ArrayRef2<T>, finish: &Finish<'_>) -> Result<Array1<T>> {
        Ok(self.table(x, 1, finish)?.remove_axis(Axis(1)))
    }

    /// Like [`Self::table`], with results of a type that need not be the data's.
    pub fn results<T: Float>(
        self,
        x: Table<'_>,
        width: usize,
        finish: &Finish<'_>,
    ) -> Result<Array2<T>> {
        check_shape("columns", self.scaler.columns(), x.columns())?;
        let mut out = Array2::zeros((x.rows(), width));
        self.run(T::table_mut(out.view_mut()), x, finish)?;
        Ok(out)
    }

    /// `width` results for one row, in the caller's buffer.
    pub fn row<T: Float, U: Float>(
        self,
        row: &[T],
        out: &mut [U],
        width: usize,
        finish: &Finish<'_>,
    ) -> Result<()> {
        check_shape("columns", self.scaler.columns(), row.len())?;
        check_shape("places in the output buffer", width, out.len())?;
        let out = U::table_mut(ArrayViewMut1::from(out).insert_axis(Axis(0)));
        self.run_block(out, T::table(ArrayView1::from(row).insert_axis(Axis(0))), None, finish)
    }

    fn run(self, out: TableMut<'_>, x: Table<'_>, finish: &Finish<'_>) -> Result<()> {
        // Small networks keep a block in L1; large ones need more rows to pay for loading weights.
        let work = weight_count(self.layers) + 16 * x.columns();
        let block = if work < 1 << 17 { 96 } else { 192 };
        let task = (TASK_WORK / work).max(1).next_multiple_of(block);
        let workers = match x.rows().div_ceil(task).min(self.threads) {
            0 | 1 => 1,
            tasks => tasks.min(rayon::current_num_threads()),
        };
        threads::try_for_each(workers, out.split(task).zip((0..).step_by(task)), |(out, first)| {
            out.split(block).zip((first..).step_by(block)).try_for_each(|(out, first)| {
                let block_at =
                    |first: usize| x.select_rows(first.min(x.rows())..x.rows().min(first + block));
                self.run_block(out, block_at(first), Some(block_at(first + block)), finish)
                    .map_err(|error| error.after_rows(first))
            })
        })
    }

    fn run_block(
        self,
        out: TableMut<'_>,
        x: Table<'_>,
        upcoming: Option<Table<'_>>,
        finish: &Finish<'_>,
    ) -> Result<()> {
        WORK_SPACE.with_borrow_mut(|([current, next, holes], scratch)| {
            let (rows, columns) = (x.rows(), x.columns());
            let mut inputs = current.dense(rows, columns);
            if self.scaler.allow_missing {
                self.scaler.scale(holes.dense(rows, columns), x, WHAT)?;
                sums::copy(inputs.view_mut(), holes.dense(rows, columns).view());
                sums::zero_missing(inputs);
            } else {
                // A bad cell becomes NaN, and shows in the outputs.
                self.scaler.gather(inputs, x, Pick::All, 0);
            }
            if let Some(upcoming) = upcoming {
                with_view!(upcoming, upcoming => scratch.ahead.expect_rows(upcoming, Pick::All));
            }
            let (mut current, mut next) = (current, next);
            for pass in 0..=self.refills.map_or(0, |refills| refills.count) {
                if let Some(refills) = self.refills.filter(|_| pass > 0) {
                    let guesses = current.dense(rows, columns).into_view();
                    sums::fill_missing(
                        next.dense(rows, columns),
                        holes.dense(rows, columns).view(),
                        guesses,
                        refills.ranges.from(0),
                    );
                    (current, next) = (next, current);
                }
                for layer in self.layers {
                    let inputs = current.dense(rows, layer.inputs()).into_view();
                    layer.forward(next.dense(rows, layer.outputs()), inputs, self.mixed, scratch);
                    (current, next) = (next, current);
                }
            }
            let outputs = current.dense(rows, self.outputs()).into_view();
            if !sums::all_finite(outputs) {
                self.scaler.scale(next.dense(rows, columns), x, WHAT)?;
                return Err(overflow(outputs, x));
            }
            finish(out, outputs, Room { x, spare: next });
            Ok(())
        })
    }
}

impl Layer {
    fn forward(
        &self,
        mut outputs: ViewMut<'_>,
        inputs: View<'_>,
        mixed: bool,
        scratch: &mut Scratch,
    ) {
        let (mixed, mut paired) =
            (mixed && suits_bf16(self.inputs(), self.outputs()), Buffer::empty());
        let (left, bias) = (Left::prepare(inputs, mixed, &mut paired), Some(&self.bias[..]));
        let product = Product { left, transposed: false, first: 0, cuts: &[], bias };
        self.weights.multiply(outputs.view_mut(), product, scratch);
        self.activation.apply(outputs);
    }
}

/// Blames an overflow on the largest cell of its row.
fn overflow(outputs: View<'_>, x: Table<'_>) -> Error {
    let row = (0..x.rows())
        .find(|&row| !sums::all_finite(outputs.select_rows(row..row + 1)))
        .unwrap_or(0);
    let size = |column: &usize| x.get(row, *column).abs().max(0.0).to_bits();
    let column = (0..x.columns()).max_by_key(size).unwrap_or(0);
    Error::TooLarge { what: WHAT, value: x.get(row, column), row, column }
}
