//! Moving rows between the caller's number type and units, and a network's.

use fearless_simd::Simd;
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
            Pick::All => gather_rows(&mut out, x, 0..x.nrows(), rule),
            Pick::Listed(rows) => {
                gather_rows(&mut out, x, rows.iter().map(|&row| row as usize), rule)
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
    pub fn squared_errors<T: Float>(&self, out: &mut [T], scaled: View<'_>, x: ArrayView2<'_, T>) {
        let (width, is_summed) = (scaled.columns(), out.len() == scaled.rows());
        let x = x.as_standard_layout();
        let rows = x.as_slice().expect("the layout is standard").chunks_exact(width);
        let saturate = |square: P| T::narrow(square.widen()).min(T::max_value());
        let mut squares = vec![P::zero(); width.next_multiple_of(LINE)];
        vectorized!(LINE, _simd => for (row, x) in rows.enumerate() {
            let (cells, rule) = (scaled.row(row).iter().zip(x), self.spread.iter().zip(&self.centre));
            for ((square, (&cell, &x)), (&spread, &centre)) in squares.iter_mut().zip(cells).zip(rule) {
                let error = P::narrow(cell.into()) * spread + (centre - P::narrow(x.widen()));
                *square = if x.is_nan() { P::zero() } else { error * error };
            }
            if is_summed {
                out[row] = saturate(super::sums::sum(&squares));
            } else {
                let out = out[row * width..][..width].iter_mut();
                out.zip(&squares).for_each(|(out, &square)| *out = saturate(square));
            }
        });
    }
}

fn gather_rows<T: Float, P: Float>(
    out: &mut ViewMut<'_>,
    x: ArrayView2<'_, T>,
    rows: impl ExactSizeIterator<Item = usize> + Clone,
    rule: [&[P]; 4],
) {
    assert!(rows.len() == out.rows() && x.ncols() == out.columns());
    vectorized!(LINE, _simd => match x.ncols() {
        LINE.. if x.strides()[1] == 1 => gather_runs::<T, P, LINE>(out, x, rows, rule),
        4.. if x.strides()[1] == 1 => gather_runs::<T, P, 4>(out, x, rows, rule),
        _ => gather_runs::<T, P, 1>(out, x, rows, rule),
    });
}

/// Goes down the rows for each run of `N` adjacent columns. The last run overlaps the one before.
#[inline(always)]
fn gather_runs<T: Float, P: Float, const N: usize>(
    out: &mut ViewMut<'_>,
    x: ArrayView2<'_, T>,
    rows: impl Iterator<Item = usize> + Clone,
    rule: [&[P]; 4],
) {
    let (stride, row_step, column_step) = (out.stride(), x.strides()[0], x.strides()[1]);
    let ((height, width), cells, out) = (x.dim(), x.as_ptr(), out.flat_mut().as_mut_ptr());
    for column in (0..width).step_by(N).map(|column| column.min(width - N)) {
        let run =
            |values: &[P]| *values[column..].first_chunk::<N>().expect("the rule covers the run");
        let (low, high, centre, factor) = (run(rule[0]), run(rule[1]), run(rule[2]), run(rule[3]));
        for (index, row) in rows.clone().enumerate() {
            assert!(row < height);
            // SAFETY: the row is in `x`, and `gather_rows` checked that the run's cells are adjacent.
            let cells: [T; N] = unsafe {
                cells
                    .offset(row as isize * row_step + column as isize * column_step)
                    .cast::<[T; N]>()
                    .read()
            };
            let mut scaled = [0.0; N];
            for i in 0..N {
                scaled[i] = scale(cells[i], low[i], high[i], centre[i], factor[i]);
            }
            // SAFETY: `gather_rows` checked that `out` has this row and these columns.
            unsafe { out.add(index * stride + column).cast::<[f32; N]>().write(scaled) };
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
