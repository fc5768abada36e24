//! From the caller's rows, in any layout, number type and units, to a network's inputs.

use fearless_simd::Simd;
use ndarray::{ArrayView2, Axis};

use super::Number;
use super::runs::{GROUP, group_for, groups, read_run, runs};
use super::simd::{has_fused_multiply_add, vectorized};
use super::{LINE, View, ViewMut, transpose};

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

impl Pick<'_> {
    fn count(self, all: usize) -> usize {
        if let Self::Listed(rows) = self { rows.len() } else { all }
    }

    #[inline(always)]
    pub fn row(self, place: usize) -> usize {
        if let Self::Listed(rows) = self { rows[place] as usize } else { place }
    }
}

impl<P: Number> Affine<P> {
    /// Fills `out` with the picked rows of `x`, scaled, from `first_column` on. A cell that is not
    /// finite becomes NaN.
    pub fn gather<T: Number>(
        &self,
        out: ViewMut<'_>,
        x: ArrayView2<'_, T>,
        rows: Pick<'_>,
        first_column: usize,
    ) {
        assert!(out.rows() == rows.count(x.nrows()) && first_column + out.columns() <= x.ncols());
        vectorized!(LINE, simd => match (out.columns(), x.strides(), rows) {
            (LINE.., [_, 1], _) => self.gather_runs::<_, T, LINE>(simd, out, x, rows, first_column),
            (4.., [_, 1], _) => self.gather_runs::<_, T, 4>(simd, out, x, rows, first_column),
            (4.., [1, _], Pick::All) => self.gather_columns(simd, out, x, first_column),
            _ => self.gather_runs::<_, T, 1>(simd, out, x, rows, first_column),
        });
    }

    /// Scales a strip of contiguous columns at a time, and transposes it.
    #[inline(always)]
    fn gather_columns<S: Simd, T: Number>(
        &self,
        simd: S,
        mut out: ViewMut<'_>,
        x: ArrayView2<'_, T>,
        first_column: usize,
    ) {
        const HEIGHT: usize = 13 * LINE;
        let (mut strip, width) = ([0.0; LINE * HEIGHT], out.columns());
        for (top, x) in (0..).step_by(HEIGHT).zip(x.axis_chunks_iter(Axis(0), HEIGHT)) {
            for columns in (0..width).step_by(LINE).map(|left| left..width.min(left + LINE)) {
                for (scaled, j) in strip.chunks_exact_mut(HEIGHT).zip(columns.clone()) {
                    let j = first_column + j;
                    let rule = [self.low[j], self.high[j], self.centre[j], self.factor[j]];
                    let cells = x.column(j).to_slice().expect("columns are contiguous");
                    for (scaled, &cell) in scaled.iter_mut().zip(cells) {
                        *scaled = scale(simd, cell, rule);
                    }
                }
                let scaled = View::new(&strip, columns.len(), x.nrows(), HEIGHT);
                transpose(out.block_mut(top..top + x.nrows(), columns), scaled);
            }
        }
    }

    #[inline(always)]
    fn gather_runs<S: Simd, T: Number, const N: usize>(
        &self,
        simd: S,
        mut out: ViewMut<'_>,
        x: ArrayView2<'_, T>,
        rows: Pick<'_>,
        first_column: usize,
    ) {
        let (count, width, stride) = (out.rows(), out.columns(), out.stride());
        let (out, row_step, column_step) =
            (out.flat_mut().as_mut_ptr(), x.strides()[0], x.strides()[1]);
        let columns = first_column..first_column + width;
        let (low, high) = (&self.low[columns.clone()], &self.high[columns.clone()]);
        let (centre, factor) = (&self.centre[columns.clone()], &self.factor[columns]);
        let mut starts = [x.as_ptr(); GROUP];
        for places in groups(count, group_for(width)) {
            for (place, start) in places.clone().zip(&mut starts) {
                assert!(rows.row(place) < x.nrows());
                let offset =
                    rows.row(place) as isize * row_step + first_column as isize * column_step;
                *start = x.as_ptr().wrapping_offset(offset);
            }
            for column in runs::<N>(width) {
                let (low, high): ([P; N], [P; N]) = (read_run(low, column), read_run(high, column));
                let (centre, factor): ([P; N], [P; N]) =
                    (read_run(centre, column), read_run(factor, column));
                for (place, cells) in places.clone().zip(&starts) {
                    // SAFETY: the row is in `x`, and `gather` checked that the run is, and that its
                    // cells are adjacent.
                    let cells = unsafe {
                        cells.offset(column as isize * column_step).cast::<[T; N]>().read()
                    };
                    let mut scaled = [0.0; N];
                    for i in 0..N {
                        scaled[i] = scale(simd, cells[i], [low[i], high[i], centre[i], factor[i]]);
                    }
                    // SAFETY: `out` has this row and these columns.
                    unsafe { out.add(place * stride + column).cast::<[f32; N]>().write(scaled) };
                }
            }
        }
    }
}

#[inline(always)]
fn scale<S: Simd, T: Number, P: Number>(
    simd: S,
    cell: T,
    [low, high, centre, factor]: [P; 4],
) -> f32 {
    let cell = P::narrow(cell.widen());
    let clamped = if cell < low { low } else { cell };
    let clamped = if clamped > high { high } else { clamped };
    // An infinity less itself is NaN, which neither the clamp nor a tanh can hide.
    #[allow(clippy::eq_op)]
    let (centred, poison) = (clamped - centre, cell - cell);
    let scaled = if has_fused_multiply_add(simd) {
        centred.mul_add(factor, poison)
    } else {
        centred * factor + poison
    };
    let scaled = scaled.widen() as f32;
    if size_of::<P>() > size_of::<f32>() { scaled + scaled * 0.0 } else { scaled }
}
