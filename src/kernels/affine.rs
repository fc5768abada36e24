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
    From(usize),
}

impl Pick<'_> {
    #[inline(always)]
    fn get(self, index: usize) -> Option<usize> {
        match self {
            Self::Listed(rows) => rows.get(index).map(|&row| row as usize),
            Self::From(first) => Some(first + index),
        }
    }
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
        vectorized!(LINE, _simd => match width {
            _ if x.strides()[1] != 1 => gather_cells(&mut out, x, rows, rule),
            LINE.. => gather_runs::<T, P, LINE>(&mut out, x, rows, rule),
            4.. => gather_runs::<T, P, 4>(&mut out, x, rows, rule),
            _ => gather_cells(&mut out, x, rows, rule),
        });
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

#[inline(always)]
fn scale<T: Float, P: Float>(cell: T, low: P, high: P, centre: P, factor: P) -> f32 {
    let cell = P::narrow(cell.widen());
    let clamped = if cell < low { low } else { cell };
    let clamped = if clamped > high { high } else { clamped };
    // `cell × 0` is NaN for an infinity, which the clamp would otherwise hide.
    ((clamped - centre) * factor + cell * P::zero()).widen() as f32
}

/// Contiguous rows, `N` cells at a time. The last run overlaps the one before it.
#[inline(always)]
fn gather_runs<T: Float, P: Float, const N: usize>(
    out: &mut ViewMut<'_>,
    x: ArrayView2<'_, T>,
    rows: Pick<'_>,
    [low, high, centre, factor]: [&[P]; 4],
) {
    #[inline(always)]
    fn run<T: Copy, const N: usize>(values: &[T], at: usize) -> [T; N] {
        values[at..at + N].try_into().expect("the slice has N values")
    }
    let width = out.columns();
    let (low, high, centre, factor) =
        (&low[..width], &high[..width], &centre[..width], &factor[..width]);
    for index in 0..out.rows() {
        if let Pick::Listed(_) = rows
            && let Some(ahead) = rows.get(index + ROWS_AHEAD)
        {
            prefetch(x.row(ahead).as_ptr(), width);
        }
        let row = x.row(rows.get(index).expect("a row is picked for each row of the output"));
        // SAFETY: the caller found the columns' stride to be 1, and `x` has `width` of them.
        let row = unsafe { std::slice::from_raw_parts(row.as_ptr(), width) };
        let out = &mut out.row_mut(index)[..width];
        for start in (0..width).step_by(N) {
            let at = start.min(width - N);
            let cells: [T; N] = run(row, at);
            let (low, high): ([P; N], [P; N]) = (run(low, at), run(high, at));
            let (centre, factor): ([P; N], [P; N]) = (run(centre, at), run(factor, at));
            let mut scaled = [0.0; N];
            for i in 0..N {
                scaled[i] = scale(cells[i], low[i], high[i], centre[i], factor[i]);
            }
            out[at..at + N].copy_from_slice(&scaled);
        }
    }
}

/// Any layout. A column at a time, because that is where column-major data has its neighbours.
#[inline(always)]
fn gather_cells<T: Float, P: Float>(
    out: &mut ViewMut<'_>,
    x: ArrayView2<'_, T>,
    rows: Pick<'_>,
    [low, high, centre, factor]: [&[P]; 4],
) {
    let stride = out.stride();
    for (column, cells) in x.columns().into_iter().enumerate() {
        let (low, high, centre, factor) =
            (low[column], high[column], centre[column], factor[column]);
        for (index, out) in out.flat_mut()[column..].iter_mut().step_by(stride).enumerate() {
            let row = rows.get(index).expect("a row is picked for each row of the output");
            *out = scale(cells[row], low, high, centre, factor);
        }
    }
}

/// How far ahead shuffled rows are asked for, since the processor cannot guess them.
const ROWS_AHEAD: usize = 8;

#[inline(always)]
fn prefetch<T>(_start: *const T, _len: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0.._len * size_of::<T>() + 63).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch is a hint, valid for any address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(_start.cast::<i8>().wrapping_add(offset)) };
    }
}
