//! Applying finished layers to the caller's rows, a cache-sized block at a time.

use std::cell::RefCell;

use ndarray::{Array1, Array2, ArrayRef2, ArrayView1, Axis};

use super::forward::{Block, best_turn};
use super::{Layer, weight_count};
use crate::data::{Ranges, Scaler, Table, with_view};
use crate::error::check_shape;
use crate::kernels::affine::Pick;
use crate::kernels::memory::{self, Blocks, Plain};
use crate::kernels::{Buffer, View, sums};
use crate::{Error, Float, Result};

/// Multiply-adds that make it worth waking a thread.
const TASK_WORK: usize = 2 << 20;
const WHAT: &str = "the data";

/// Turns the last layer's outputs for a block of rows into that block's results, row after row.
pub(crate) type Finish<'a, U> = dyn Fn(&mut [U], View<'_>, Room<'_>) + Sync + 'a;

/// What else a [`Finish`] may need.
pub(crate) struct Room<'a> {
    /// The block's rows as the caller gave them.
    pub x: Table<'a>,
    pub spare: [&'a mut Buffer; 2],
}

/// The [`Finish`] whose results are the outputs themselves.
fn as_is<T: Float>(out: &mut [T], outputs: View<'_>, _: Room<'_>) {
    T::cells(out).assign(outputs);
}

/// Scaling, then layers.
#[derive(Clone, Copy)]
pub(crate) struct Pipeline<'a> {
    scaler: &'a Scaler,
    layers: &'a [Layer],
    threads: usize,
    mixed: bool,
    refills: Option<Refills<'a>>,
    /// The first layer that works on transposed blocks.
    turn: usize,
}

/// Missing cells are replaced by the outputs for them, and the layers run again, `count` times.
#[derive(Clone, Copy)]
pub(crate) struct Refills<'a> {
    pub count: usize,
    /// What keeps a guess from running away.
    pub ranges: &'a Ranges,
}

thread_local! {
    /// A block, and its scaled rows with their gaps.
    static WORK_SPACE: RefCell<(Block, Buffer)> = const { RefCell::new((Block::empty(), Buffer::empty())) };
}

impl<'a> Pipeline<'a> {
    pub fn new(scaler: &'a Scaler, layers: &'a [Layer]) -> Self {
        Self {
            scaler,
            layers,
            threads: usize::MAX,
            mixed: false,
            refills: None,
            turn: layers.len(),
        }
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
    pub fn table<T: Float, U: Plain>(
        self,
        x: &ArrayRef2<T>,
        width: usize,
        finish: &Finish<'_, U>,
    ) -> Result<Array2<U>> {
        self.results(Table::of(x), width, finish)
    }

    /// One result for each row of `x`.
    pub fn column<T: Float, U: Plain>(
        self,
        x: &ArrayRef2<T>,
        finish: &Finish<'_, U>,
    ) -> Result<Array1<U>> {
        Ok(self.table(x, 1, finish)?.remove_axis(Axis(1)))
    }

    /// Like [`Self::table`], for rows of either type.
    pub fn results<U: Plain>(
        self,
        x: Table<'_>,
        width: usize,
        finish: &Finish<'_, U>,
    ) -> Result<Array2<U>> {
        let (pipeline, rows, fewest) = self.for_blocks_of(x)?;
        let blocks = Blocks { len: rows * width, fewest, threads: self.threads };
        let block = |number: usize| {
            x.select_rows(x.rows().min(number * rows)..x.rows().min((number + 1) * rows))
        };
        let values = memory::fill(x.rows() * width, blocks, |number, out| {
            pipeline
                .run(block(number), Some(block(number + 1)), &mut |y, room| finish(out, y, room))
                .map_err(|error| error.after_rows(number * rows))
        })?;
        Ok(Array2::from_shape_vec((x.rows(), width), values).expect("every row has its results"))
    }

    /// `width` results for one row, in the caller's buffer.
    pub fn row<T: Float, U>(
        self,
        row: &[T],
        out: &mut [U],
        width: usize,
        finish: &Finish<'_, U>,
    ) -> Result<()> {
        check_shape("columns", self.scaler.columns(), row.len())?;
        check_shape("places in the output buffer", width, out.len())?;
        let x = T::table(ArrayView1::from(row).insert_axis(Axis(0)));
        self.run(x, None, &mut |y, room| finish(out, y, room))
    }

    /// The pipeline for `x`, the rows in a block, and the blocks that are worth a thread.
    fn for_blocks_of(self, x: Table<'_>) -> Result<(Self, usize, usize)> {
        check_shape("columns", self.scaler.columns(), x.columns())?;
        // A block should be small enough for the cache, but pay for its calls and for loading weights.
        let work = weight_count(self.layers) + 16 * x.columns();
        let rows = match work {
            ..0x1000 => 320,
            0x1000..0x2_0000 => 96,
            _ if self.mixed => 384,
            _ => 192,
        };
        let turn = if x.rows() < 64 || self.mixed { self.turn } else { best_turn(self.layers) };
        Ok((Self { turn, ..self }, rows, TASK_WORK.div_ceil(work * rows)))
    }

    /// Takes one block of rows through the network, while the `upcoming` one is fetched.
    fn run(
        self,
        x: Table<'_>,
        upcoming: Option<Table<'_>>,
        finish: &mut dyn FnMut(View<'_>, Room<'_>),
    ) -> Result<()> {
        WORK_SPACE.with_borrow_mut(|(block, holes)| {
            let (rows, columns) = (x.rows(), x.columns());
            let mut inputs = block.current.dense(rows, columns);
            if self.scaler.allow_missing {
                self.scaler.scale(inputs.view_mut(), x, WHAT)?;
                sums::set_aside_missing(inputs, holes);
            } else {
                // A bad cell becomes NaN, and shows in the outputs.
                self.scaler.gather(inputs, x, Pick::All, 0);
            }
            if let Some(upcoming) = upcoming {
                with_view!(upcoming, upcoming => block.scratch.ahead.expect_rows(upcoming, Pick::All, 0..columns));
            }
            block.pass(self.layers, rows, self.turn, self.mixed);
            for refills in self.refills.iter().flat_map(|refills| std::iter::repeat_n(refills, refills.count)) {
                block.advance([rows, columns], [rows, columns], |out, guesses, _| {
                    sums::fill_missing(out, holes.dense(rows, columns).view(), guesses, refills.ranges.starting_at(0));
                });
                block.pass(self.layers, rows, self.turn, self.mixed);
            }
            let outputs = block.current.dense(rows, self.outputs()).into_view();
            if !sums::all_finite(outputs) {
                self.scaler.scale(block.next.dense(rows, columns), x, WHAT)?;
                return Err(overflow(outputs, x));
            }
            finish(outputs, Room { x, spare: [&mut block.next, holes] });
            Ok(())
        })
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
