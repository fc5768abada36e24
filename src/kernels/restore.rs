//! From a network's outputs to results in the caller's number type and units.

use ndarray::ArrayView2;

use super::Number;
use super::affine::Affine;
use super::runs::{group_for, groups, read_run, runs};
use super::simd::vectorized;
use super::{LINE, View};

/// The units that an error is measured in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Units {
    Original,
    Scaled,
}

impl<P: Number> Affine<P> {
    /// Writes `scaled` in the caller's units, row after row.
    pub fn restore<T: Number>(&self, out: &mut [T], scaled: View<'_>) {
        vectorized!(LINE, _simd => match scaled.columns() {
            LINE.. => self.restore_runs::<T, LINE>(out, scaled),
            4.. => self.restore_runs::<T, 4>(out, scaled),
            _ => self.restore_runs::<T, 1>(out, scaled),
        });
    }

    #[inline(always)]
    fn restore_runs<T: Number, const N: usize>(&self, out: &mut [T], scaled: View<'_>) {
        write_runs::<N, _, _>(
            out,
            scaled,
            #[inline(always)]
            |column| {
                let (spread, centre): ([P; N], [P; N]) =
                    (read_run(&self.spread, column), read_run(&self.centre, column));
                #[inline(always)]
                move |cell: f32, i: usize| {
                    T::narrow((P::narrow(cell.into()) * spread[i] + centre[i]).widen())
                }
            },
        );
    }

    /// Writes the squared differences between `x` and `scaled` restored: one for each cell, or if
    /// `out` has only one place for each row, their sum. A NaN cell of `x` counts as 0.
    pub fn squared_errors<T: Number>(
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
    fn squared_runs<T: Number, const N: usize>(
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
                let (cells, x): ([f32; N], [T; N]) =
                    (read_run(scaled.row(row), at), read_run(x, at));
                let (spread, centre, factor): ([P; N], [P; N], [P; N]) = (
                    read_run(&self.spread, at),
                    read_run(&self.centre, at),
                    read_run(&self.factor, at),
                );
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

/// Copies `source` without its padding into `out`.
pub(crate) fn unpad<T: Number>(out: &mut [T], source: View<'_>) {
    let as_is = |_: usize| |cell: f32, _: usize| T::narrow(cell.into());
    vectorized!(LINE, _simd => match source.columns() {
        LINE.. => write_runs::<LINE, _, _>(out, source, as_is),
        4.. => write_runs::<4, _, _>(out, source, as_is),
        _ => write_runs::<1, _, _>(out, source, as_is),
    });
}

/// Writes `source` into `out` in runs of `N` columns. `rule(column)` converts each of the cells of
/// the run that starts there, given its place in the run.
#[inline(always)]
fn write_runs<const N: usize, T: Number, Convert: Fn(f32, usize) -> T>(
    out: &mut [T],
    source: View<'_>,
    rule: impl Fn(usize) -> Convert,
) {
    let (width, stride, cells) = (source.columns(), source.stride(), source.flat().as_ptr());
    let out = out[..source.rows() * width].as_mut_ptr();
    for rows in groups(source.rows(), group_for(width)) {
        for column in runs::<N>(width) {
            let convert = rule(column);
            for row in rows.clone() {
                // SAFETY: both sides have this row, and the run is inside it.
                let (out, cells) = unsafe {
                    (
                        &mut *out.add(row * width + column).cast::<[T; N]>(),
                        cells.add(row * stride + column).cast::<[f32; N]>().read(),
                    )
                };
                for i in 0..N {
                    out[i] = convert(cells[i], i);
                }
            }
        }
    }
}
