//! Applying a model, in `f64`.

use std::cell::RefCell;
use std::fmt;
use std::sync::OnceLock;

use ndarray::{Array2, ArrayRef2, ArrayView1, ArrayView2, ArrayViewMut2, Axis};

use super::PcaModel;
use crate::data::blocks::{Block, LANES, vector_starts};
use crate::data::{Cells, Table};
use crate::error::check_shape;
use crate::kernels::gemm::{Panels, TILE_ROWS};
use crate::kernels::memory::{self, Blocks};
use crate::kernels::vectorized;
use crate::{Float, Result};

/// The cells of centred rows that are multiplied at a time.
const TILE_CELLS: usize = 2048;

type Weights = Panels<f64>;

/// What to compute.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Codes,
    Decoded,
    Reconstruction,
    Errors,
    ColumnErrors,
}

impl PcaModel {
    pub(super) fn apply<T: Float>(&self, x: &ArrayRef2<T>, wanted: Wanted) -> Result<Array2<T>> {
        let (job, input) = (Job::new(self, wanted, x.ncols())?, Table::of(x).check_size()?);
        let rows = ((1 << 15) / self.mean.len()).max(1).next_multiple_of(4 * TILE_ROWS);
        let threads = self.runtime.threads.unwrap_or(usize::MAX);
        let blocks = Blocks { len: rows * job.width, fewest: 2, threads };
        let results = memory::fill(x.nrows() * job.width, blocks, |number, out| {
            job.run(input, number * rows, T::cells(out))
        })?;
        Ok(Array2::from_shape_vec((x.nrows(), job.width), results).expect("they fill the shape"))
    }

    pub(super) fn apply_row<T: Float>(&self, x: &[T], out: &mut [T], wanted: Wanted) -> Result<()> {
        let job = Job::new(self, wanted, x.len())?;
        check_shape("places in the output buffer", job.width, out.len())?;
        job.run(T::table(ArrayView1::from(x).insert_axis(Axis(0))), 0, T::cells(out))
    }
}

thread_local! {
    /// Room for a few centred rows, their codes, and those decoded.
    static ROOM: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) };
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
    /// The results for each row.
    width: usize,
    encoder: Option<&'a Weights>,
    decoder: Option<&'a Weights>,
}

impl<'a> Job<'a> {
    /// Refuses an input whose width, `found`, is wrong.
    fn new(model: &'a PcaModel, wanted: Wanted, found: usize) -> Result<Self> {
        let (components, columns) = model.components.dim();
        let (what, input_width, width) = match wanted {
            Wanted::Codes => ("columns", columns, components),
            Wanted::Decoded => ("columns of codes", components, columns),
            Wanted::Reconstruction | Wanted::ColumnErrors => ("columns", columns, columns),
            Wanted::Errors => ("columns", columns, 1),
        };
        check_shape(what, input_width, found)?;
        let loading = |k: usize, j: usize| model.components[[k, j]];
        let scale = |k: usize, j: usize| model.code_scale[k] * model.scale[j];
        let encoder = || {
            Panels::of(
                Array2::from_shape_fn((columns, components), |(j, k)| loading(k, j) / scale(k, j))
                    .view(),
            )
        };
        let decoder = || {
            Panels::of(
                Array2::from_shape_fn((components, columns), |(k, j)| loading(k, j) * scale(k, j))
                    .view(),
            )
        };
        Ok(Self {
            wanted,
            mean: model.mean.as_slice().expect("the mean is contiguous"),
            components,
            width,
            encoder: (wanted != Wanted::Decoded)
                .then(|| model.runtime.encoder.get_or_init(encoder)),
            decoder: (wanted != Wanted::Codes).then(|| model.runtime.decoder.get_or_init(decoder)),
        })
    }

    fn run(&self, input: Table<'_>, first_row: usize, out: Cells<'_>) -> Result<()> {
        match (input, out) {
            (Table::F32(x), Cells::F32(out)) => self.run_typed(x, first_row, out),
            (Table::F64(x), Cells::F64(out)) => self.run_typed(x, first_row, out),
            _ => unreachable!("results have the input's type"),
        }
    }

    fn run_typed<T: Float>(&self, x: ArrayView2<T>, first_row: usize, out: &mut [T]) -> Result<()> {
        let block = Block::new(x, first_row..first_row + out.len() / self.width, 0..x.ncols());
        let failure =
            ROOM.with_borrow_mut(|room| vectorized!(0, _simd => self.run_block(&block, room, out)));
        let Some(row) = failure.map(|row| first_row + row) else { return Ok(()) };
        let what = if self.wanted == Wanted::Decoded { "the codes" } else { "the data" };
        Err(T::table(x).select_rows(row..row + 1).blame(what).after_rows(row))
    }

    /// Returns the first row whose result is not finite. Any bad cell makes it so.
    #[inline(always)]
    fn run_block<T: Float>(
        &self,
        block: &Block<'_, T>,
        room: &mut Vec<f64>,
        result: &mut [T],
    ) -> Option<usize> {
        let (d, k, width) = (self.mean.len(), self.components, self.width);
        let height = (TILE_CELLS / d).max(1).next_multiple_of(TILE_ROWS).min(block.dim().0);
        room.resize(room.len().max(height * (2 * d + k)), 0.0);
        let (centred, rest) = room.split_at_mut(height * d);
        let (codes, decoded) = rest.split_at_mut(height * k);

        for (tile, result) in result.chunks_mut(height * width).enumerate() {
            let rows = result.len() / width;
            for row in 0..rows {
                let cells = block.row(tile * height + row);
                match self.encoder {
                    Some(_) => {
                        combine(&mut centred[row * d..][..d], cells, self.mean, |x, m| x - m)
                    }
                    None => convert(&mut codes[row * k..], cells),
                }
            }
            if let Some(encoder) = self.encoder {
                multiply(&mut codes[..rows * k], &centred[..rows * d], rows, encoder);
            }
            let Some(decoder) = self.decoder else {
                convert(result, codes);
                continue;
            };
            multiply(&mut decoded[..rows * d], &codes[..rows * k], rows, decoder);
            for (row, result) in result.chunks_mut(width).enumerate() {
                let (centred, decoded) = (&centred[row * d..][..d], &decoded[row * d..][..d]);
                match self.wanted {
                    Wanted::Errors => result[0] = T::narrow(squared_distance(centred, decoded)),
                    Wanted::ColumnErrors => {
                        combine(result, centred, decoded, |a, b| (a - b).powi(2))
                    }
                    _ => combine(result, decoded, self.mean, |x, mean| x + mean),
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

/// `out = left · weights`, for this many `rows`.
fn multiply(out: &mut [f64], left: &[f64], rows: usize, weights: &Weights) {
    let out =
        ArrayViewMut2::from_shape((rows, out.len() / rows), out).expect("they are whole rows");
    let left =
        ArrayView2::from_shape((rows, left.len() / rows), left).expect("they are whole rows");
    weights.multiply(out, left);
}

/// A loop that the compiler vectorises by itself would leave most of a short row to its scalar tail.
#[inline(always)]
fn combine<A: Float, R: Float>(result: &mut [R], a: &[A], b: &[f64], f: impl Fn(f64, f64) -> f64) {
    let (a, b) = (&a[..result.len()], &b[..result.len()]);
    if result.len() < LANES {
        return (0..result.len()).for_each(|j| result[j] = R::narrow(f(a[j].widen(), b[j])));
    }
    for at in vector_starts(result.len()) {
        let (a, b, mut cells) = (&a[at..][..LANES], &b[at..][..LANES], [R::zero(); LANES]);
        for lane in 0..LANES {
            cells[lane] = R::narrow(f(a[lane].widen(), b[lane]));
        }
        result[at..][..LANES].copy_from_slice(&cells);
    }
}

#[inline(always)]
fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    let (mut sums, (a, a_rest), (b, b_rest)) =
        ([0.0; LANES], a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            sums[lane] += (a[lane] - b[lane]).powi(2);
        }
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| (a - b).powi(2)).sum::<f64>()
}
