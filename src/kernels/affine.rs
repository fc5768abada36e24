//! Moving rows between the caller's number type and units, and a network's.

use ndarray::ArrayView2;

use super::simd::vectorized;
use super::{LINE, View, ViewMut};
use crate::data::Float;

/// For each column: `scaled = (clamp(x, low, high) − centre) × factor`, and back again,
/// `x = scaled × spread + centre`. `P` is the type that this is computed in.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Affine<P> {
    pub low: Vec<P>,
    pub high: Vec<P>,
    pub centre: Vec<P>,
    pub factor: Vec<P>,
    pub spread: Vec<P>,
}

/// The units that an error is measured in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Units {
    Original,
    Scaled,
}

/// Which rows of a table to read.
#[derive(Clone, Copy)]
pub(crate) enum Pick<'a> {
    Listed(&'a [u32]),
    All,
}

impl<P: Float> Affine<P> {
    /// Fills `out` with the picked rows of `x`, scaled, from `first_column` on. A cell that is not
    /// finite becomes NaN.
    pub fn gather<T: Float>(
        &self,
        mut out: ViewMut<'_>,
        x: ArrayView2<'_, T>,
        rows: Pick<'_>,
        first_column: usize,
    ) {
        let width = out.columns();
        let x = x.slice_axis_move(ndarray::Axis(1), (first_column..first_column + width).into());
        let rule = [&self.low, &self.high, &self.centre, &self.factor];
        let rule = rule.map(|values| &values[first_column..][..width]);
        match rows {
            Pick::All => {
                assert!(x.nrows() == out.rows());
                gather_rows(&mut out, x, |index| index, rule);
            }
            Pick::Listed(rows) => {
                assert!(rows.len() == out.rows());
                gather_rows(&mut out, x, |index| rows[index] as usize, rule);
            }
        }
    }

    /// Writes `scaled` in the caller's units into the contiguous rows of `out`.
    pub fn restore<T: Float>(&self, out: &mut [T], scaled: View<'_>) {
        vectorized!(LINE, _simd => for (row, out) in out.chunks_exact_mut(scaled.columns()).enumerate() {
            let rule = self.spread.iter().zip(&self.centre);
            for ((out, &cell), (&spread, &centre)) in out.iter_mut().zip(scaled.row(row)).zip(rule) {
                *out = T::narrow((P::narrow(cell.into()) * spread + centre).widen());
            }
        });
    }

    /// Writes the squared differences between `x` and `scaled` restored: one for each cell, or if
    /// `out` has only one place for each row, their sum. A NaN cell of `x` counts as 0.
    pub fn squared_errors<T: Float>(
        &self,
        out: &mut [T],
        scaled: View<'_>,
        x: ArrayView2<'_, T>,
        units: Units,
    ) {
        let x = x.as_standard_layout();
        let x = x.as_slice().expect("the layout is standard");
        vectorized!(LINE, _simd => match scaled.columns() {
            LINE.. => self.squared_runs::<T, LINE>(out, scaled, x, units),
            4.. => self.squared_runs::<T, 4>(out, scaled, x, units),
            _ => self.squared_runs::<T, 1>(out, scaled, x, units),
        });
    }

    #[inline(always)]
    fn squared_runs<T: Float, const N: usize>(
        &self,
        out: &mut [T],
        scaled: View<'_>,
        x: &[T],
        units: Units,
    ) {
        let (width, is_summed) = (scaled.columns(), out.len() == scaled.rows());
        let saturate = {
            #[inline(always)]
            |square: P| T::narrow(square.widen()).min(T::max_value())
        };
        for (row, x) in x.chunks_exact(width).enumerate() {
            let mut sums = [P::zero(); N];
            for start in (0..width).step_by(N) {
                let at = start.min(width - N);
                let (cells, x): ([f32; N], [T; N]) = (run(scaled.row(row), at), run(x, at));
                let (spread, centre, factor): ([P; N], [P; N], [P; N]) =
                    (run(&self.spread, at), run(&self.centre, at), run(&self.factor, at));
                let mut squares = [P::zero(); N];
                for i in 0..N {
                    let error = P::narrow(cells[i].into()) * spread[i]
                        + (centre[i] - P::narrow(x[i].widen()));
                    let error = if units == Units::Scaled { error * factor[i] } else { error };
                    squares[i] = if x[i].is_nan() { P::zero() } else { error * error };
                    // The last run overlaps the one before, whose cells are already counted.
                    sums[i] += if i as u32 >= (start - at) as u32 { squares[i] } else { P::zero() };
                }
                if !is_summed {
                    out[row * width + at..][..N]
                        .iter_mut()
                        .zip(squares)
                        .for_each(|(out, square)| *out = saturate(square));
                }
            }
            if is_summed {
                out[row] = saturate(super::sums::sum(sums));
            }
        }
    }
}

#[inline(always)]
fn run<T: Copy, const N: usize>(values: &[T], at: usize) -> [T; N] {
    *values[at..].first_chunk().expect("the run is inside the row")
}

fn gather_rows<T: Float, P: Float>(
    out: &mut ViewMut<'_>,
    x: ArrayView2<'_, T>,
    row_at: impl Fn(usize) -> usize,
    rule: [&[P]; 4],
) {
    assert!(x.ncols() == out.columns());
    vectorized!(LINE, _simd => match x.ncols() {
        LINE.. if x.strides()[1] == 1 => gather_runs::<T, P, LINE>(out, x, row_at, rule),
        4.. if x.strides()[1] == 1 => gather_runs::<T, P, 4>(out, x, row_at, rule),
        _ => gather_runs::<T, P, 1>(out, x, row_at, rule),
    });
}

/// Goes down a few rows for each run of `N` adjacent columns, with that run's rule in registers.
/// The last run overlaps the one before.
#[inline(always)]
fn gather_runs<T: Float, P: Float, const N: usize>(
    out: &mut ViewMut<'_>,
    x: ArrayView2<'_, T>,
    row_at: impl Fn(usize) -> usize,
    rule: [&[P]; 4],
) {
    let (rows, stride, row_step, column_step) =
        (out.rows(), out.stride(), x.strides()[0], x.strides()[1]);
    let ((height, width), cells, out) = (x.dim(), x.as_ptr(), out.flat_mut().as_mut_ptr());
    // Few enough that a cache line which two runs share is still in L1 for the second.
    let together = if width > 4 * LINE && N > 1 { 4 } else { 128 };
    for first in (0..rows).step_by(together) {
        for column in (0..width).step_by(N).map(|column| column.min(width - N)) {
            let (low, high): ([P; N], [P; N]) = (run(rule[0], column), run(rule[1], column));
            let (centre, factor): ([P; N], [P; N]) = (run(rule[2], column), run(rule[3], column));
            for index in first..rows.min(first + together) {
                let row = row_at(index);
                assert!(row < height);
                let offset = row as isize * row_step + column as isize * column_step;
                // SAFETY: the row is in `x`, and `gather_rows` checked that the run's cells are adjacent.
                let cells: [T; N] = unsafe { cells.offset(offset).cast::<[T; N]>().read() };
                let mut scaled = [0.0; N];
                for i in 0..N {
                    scaled[i] = scale(cells[i], low[i], high[i], centre[i], factor[i]);
                }
                // SAFETY: `out` has this row, and `gather_rows` checked that it has these columns.
                unsafe { out.add(index * stride + column).cast::<[f32; N]>().write(scaled) };
            }
        }
    }
}

#[inline(always)]
fn scale<T: Float, P: Float>(cell: T, low: P, high: P, centre: P, factor: P) -> f32 {
    let cell = P::narrow(cell.widen());
    let clamped = if cell < low { low } else { cell };
    let clamped = if clamped > high { high } else { clamped };
    // Times 0, an infinity is NaN, which neither the clamp nor a tanh can hide.
    let scaled = ((clamped - centre) * factor + cell * P::zero()).widen() as f32;
    if size_of::<P>() > size_of::<f32>() { scaled + scaled * 0.0 } else { scaled }
}
