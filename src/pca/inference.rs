//! Applying a model, in `f64`.

use std::cell::RefCell;
use std::fmt;
use std::sync::OnceLock;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use super::PcaModel;
use super::product::{TILE_ROWS, Tile, Weights};
use crate::data::blocks::{Block, LANES};
use crate::data::{Cells, Table};
use crate::kernels::level;
use crate::kernels::memory::{self, Blocks};
use crate::{Float, Result};

/// What to compute.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Codes,
    Decoded,
    Reconstruction,
    Errors,
    ColumnErrors,
}

/// `width` results for each row, row after row. The shapes must fit the model.
pub fn run<T: Float>(
    model: &PcaModel,
    wanted: Wanted,
    input: Table<'_>,
    width: usize,
) -> Result<Vec<T>> {
    let job = Job::new(model, wanted);
    let rows = ((1 << 15) / model.mean.len()).max(1).next_multiple_of(8 * TILE_ROWS);
    let blocks = Blocks {
        len: rows * width,
        fewest: 2,
        threads: model.runtime.threads.unwrap_or(usize::MAX),
    };
    memory::fill(input.rows() * width, blocks, |number, result| {
        job.run(input, number * rows, T::cells(result), width)
    })
}

/// The results for a table of one row, in the caller's buffer. The shapes must fit the model.
pub fn run_row(
    model: &PcaModel,
    wanted: Wanted,
    row: Table<'_>,
    out: Cells<'_>,
    width: usize,
) -> Result<()> {
    Job::new(model, wanted).run(row, 0, out, width)
}

thread_local! {
    /// Centred rows, their codes, and those decoded.
    static TILES: RefCell<[Tile; 3]> = const { RefCell::new([const { Tile::empty() }; 3]) };
}

/// What a model holds only to run with.
#[derive(Clone, Default)]
pub struct Runtime {
    /// The weights with the scales folded in, each made when it is first needed.
    encoder: OnceLock<Weights>,
    decoder: OnceLock<Weights>,
    pub threads: Option<usize>,
}

/// None of it changes a result.
impl PartialEq for Runtime {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// One use of a model. A half that the output does not need is absent.
struct Job<'a> {
    wanted: Wanted,
    mean: &'a [f64],
    components: usize,
    encoder: Option<&'a Weights>,
    decoder: Option<&'a Weights>,
}

impl<'a> Job<'a> {
    fn new(model: &'a PcaModel, wanted: Wanted) -> Self {
        let (components, columns) = model.components.dim();
        let loading = |k: usize, j: usize| model.components[[k, j]];
        let scale = |k: usize, j: usize| model.code_scale[k] * model.scale[j];
        let encoder = || Weights::new(columns, components, |j, k| loading(k, j) / scale(k, j));
        let decoder = || Weights::new(components, columns, |k, j| loading(k, j) * scale(k, j));
        Self {
            wanted,
            mean: model.mean.as_slice().expect("the mean is contiguous"),
            components,
            encoder: (wanted != Wanted::Decoded)
                .then(|| model.runtime.encoder.get_or_init(encoder)),
            decoder: (wanted != Wanted::Codes).then(|| model.runtime.decoder.get_or_init(decoder)),
        }
    }

    fn run(
        &self,
        input: Table<'_>,
        first_row: usize,
        result: Cells<'_>,
        width: usize,
    ) -> Result<()> {
        match (input, result) {
            (Table::F32(input), Cells::F32(result)) => {
                self.run_typed(input, first_row, result, width)
            }
            (Table::F64(input), Cells::F64(result)) => {
                self.run_typed(input, first_row, result, width)
            }
            _ => unreachable!("results have the input's type"),
        }
    }

    fn run_typed<T: Float>(
        &self,
        input: ArrayView2<'_, T>,
        first_row: usize,
        result: &mut [T],
        width: usize,
    ) -> Result<()> {
        let block =
            Block::new(input, first_row..first_row + result.len() / width, 0..input.ncols());
        let failure = TILES.with_borrow_mut(|tiles| match block.dim() {
            (1, _) => dispatch!(level(), simd => self.run_block::<_, T, 1>(simd, &block, tiles, result, width)),
            _ => dispatch!(level(), simd => self.run_block::<_, T, TILE_ROWS>(simd, &block, tiles, result, width)),
        });
        let Some(row) = failure.map(|row| first_row + row) else { return Ok(()) };
        let what = if self.wanted == Wanted::Decoded { "the codes" } else { "the data" };
        Err(T::table(input).select_rows(row..row + 1).blame(what).after_rows(row))
    }

    /// Returns the first row whose result is not finite. Any bad cell makes it so.
    #[inline(always)]
    fn run_block<S: Simd, T: Float, const ROWS: usize>(
        &self,
        simd: S,
        block: &Block<'_, T>,
        [centred, codes, decoded]: &mut [Tile; 3],
        result: &mut [T],
        width: usize,
    ) -> Option<usize> {
        centred.reset(ROWS, self.mean.len());
        codes.reset(ROWS, self.components);
        decoded.reset(ROWS, self.mean.len());

        for (tile, result) in result.chunks_mut(ROWS * width).enumerate() {
            for row in 0..result.len() / width {
                let cells = block.row(tile * ROWS + row);
                match self.encoder {
                    Some(_) => combine(centred.row_mut(row), cells, self.mean, |x, mean| x - mean),
                    None => convert(codes.row_mut(row), cells),
                }
            }
            if let Some(encoder) = &self.encoder {
                encoder.multiply::<S, ROWS>(simd, centred, codes);
            }
            if let Some(decoder) = &self.decoder {
                decoder.multiply::<S, ROWS>(simd, codes, decoded);
            }
            for (row, result) in result.chunks_mut(width).enumerate() {
                let (centred, decoded) = (centred.row(row), decoded.row(row));
                match self.wanted {
                    Wanted::Codes => convert(result, codes.row(row)),
                    Wanted::Decoded | Wanted::Reconstruction => {
                        combine(result, decoded, self.mean, |x, mean| x + mean);
                    }
                    Wanted::Errors => result[0] = T::narrow(squared_distance(centred, decoded)),
                    Wanted::ColumnErrors => {
                        combine(result, centred, decoded, |a, b| (a - b).powi(2))
                    }
                }
            }
        }
        // Without an early exit, this check is vectorised.
        if result.iter().fold(true, |finite, cell| finite & cell.is_finite()) {
            return None;
        }
        result.iter().position(|cell| !cell.is_finite()).map(|cell| cell / width)
    }
}

#[inline(always)]
fn convert<A: Float, R: Float>(result: &mut [R], cells: &[A]) {
    for (result, cell) in result.iter_mut().zip(cells) {
        *result = R::narrow(cell.widen());
    }
}

#[inline(always)]
fn combine<A: Float, R: Float>(result: &mut [R], a: &[A], b: &[f64], f: impl Fn(f64, f64) -> f64) {
    for ((result, a), &b) in result.iter_mut().zip(a).zip(b) {
        *result = R::narrow(f(a.widen(), b));
    }
}

#[inline(always)]
fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    let mut sums = [0.0; LANES];
    for (a, b) in a.as_chunks::<LANES>().0.iter().zip(b.as_chunks::<LANES>().0) {
        for lane in 0..LANES {
            sums[lane] += (a[lane] - b[lane]).powi(2);
        }
    }
    sums.iter().sum()
}
