//! The product of plain `ndarray` matrices, in `f32` or `f64` and with any strides, for PCA and the closed
//! forms. A cell's terms are summed in order, so its bits depend on no other row.

mod panels;
mod tile;

use std::ops::Range;

use fearless_simd::SimdFloatElement;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

pub(crate) use self::panels::Panels;
use super::caches::caches;
use super::{Number, threads};

/// The vectors across a tile. With 8 rows it fills 32 registers, and with 4 rows 16.
const VECTORS: usize = 3;
pub(crate) const TILE_ROWS: usize = 8;
/// The most terms that are summed before the output is touched.
const DEPTH: usize = 256;

/// A number type to form products in.
pub trait Real: Number + SimdFloatElement {
    /// The relative size of one rounding.
    #[cfg_attr(not(feature = "pca"), allow(dead_code, reason = "only PCA uses it"))]
    const ROUNDING: f64;
}

impl Real for f32 {
    const ROUNDING: f64 = f32::EPSILON as f64;
}

impl Real for f64 {
    const ROUNDING: f64 = f64::EPSILON;
}

/// What becomes of a product's sums.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sums {
    Replace,
    Add,
    Subtract,
}

/// Merges `left · right` into `out`, whose rows are contiguous.
pub(crate) fn gemm<P: Real>(
    mut out: ArrayViewMut2<'_, P>,
    (left, right): (ArrayView2<'_, P>, ArrayView2<'_, P>),
    sums: Sums,
) {
    assert!(out.dim() == (left.nrows(), right.ncols()) && left.ncols() == right.nrows());
    if left.ncols() == 0 && sums == Sums::Replace {
        out.fill(P::zero());
    }
    Panels::with_room(|panels| {
        for columns in column_blocks::<P>(right.ncols(), left.ncols()) {
            for (terms, sums) in term_blocks(left.ncols(), sums) {
                panels.pack(right.slice(s![terms.clone(), columns.clone()]));
                let (out, left) =
                    (out.slice_mut(s![.., columns.clone()]), left.slice(s![.., terms]));
                panels.run(out, (left, 0), sums, None);
            }
        }
    });
}

/// Merges the lower triangle of `aᵀ·a` into `out`, whose other cells are left in any finite state. `a` has
/// at least one row.
pub(crate) fn lower_square<P: Real>(
    mut out: ArrayViewMut2<'_, P>,
    a: ArrayView2<'_, P>,
    sums: Sums,
    threads: usize,
) {
    let side = a.ncols();
    assert!(out.dim() == (side, side) && a.nrows() > 0);
    let height = if threads == 1 { side.max(1) } else { 4 * panel_width::<f32>() };
    Panels::with_room(|panels| {
        for (terms, sums) in term_blocks(a.nrows(), sums) {
            panels.pack(a.slice(s![terms, ..]));
            // The lowest band has the most work, so it comes first.
            let bands = out.axis_chunks_iter_mut(Axis(0), height).enumerate().rev();
            threads::for_each(threads, bands, |(band, mut out)| {
                let rows = band * height..band * height + out.nrows();
                for columns in column_blocks::<P>(rows.end, a.nrows()) {
                    let mut first = rows.start.max(columns.start);
                    while first < rows.end {
                        // The left side is a panel too.
                        let left = panels.panel(first).reversed_axes();
                        let own = first - rows.start..first - rows.start + left.nrows();
                        let out = out.slice_mut(s![own, columns.clone()]);
                        panels.run(out, (left, columns.start), sums, Some(first - columns.start));
                        first += left.nrows();
                    }
                }
            });
        }
    });
}

/// Even blocks of some `terms`, and what becomes of the sums of each.
fn term_blocks(terms: usize, sums: Sums) -> impl Iterator<Item = (Range<usize>, Sums)> {
    let depth = terms.div_ceil(terms.div_ceil(DEPTH).max(1)).max(1);
    (0..terms).step_by(depth).map(move |first| {
        let sums = if first > 0 && sums == Sums::Replace { Sums::Add } else { sums };
        (first..terms.min(first + depth), sums)
    })
}

/// Blocks of whole panels that take half of the second-level cache, for a product of this many `terms`.
fn column_blocks<P: Real>(columns: usize, terms: usize) -> impl Iterator<Item = Range<usize>> {
    let panel = terms.clamp(1, DEPTH) * panel_width::<f32>();
    let width = (caches().l2 / 2 / panel).max(1) * panel_width::<P>();
    (0..columns).step_by(width).map(move |first| first..columns.min(first + width))
}

/// The columns of a panel with the widest vectors, which narrower panels divide.
const fn panel_width<P>() -> usize {
    VECTORS * 64 / size_of::<P>()
}

#[test]
fn it_agrees_with_ndarray_in_every_layout() {
    use ndarray::Array2;

    fn check<P: Real>(rows: usize, depth: usize, columns: usize, threads: usize) {
        // Small whole numbers make every sum exact.
        let cells = |shape: (usize, usize)| {
            Array2::from_shape_fn(shape, |(i, j)| {
                P::narrow(((i * 7 + j * j + i * j) % 9) as f64 - 4.0)
            })
        };
        let layouts = |(i, j)| {
            [
                cells((i, j)),
                cells((j, i)).reversed_axes(),
                cells((2 * i, j)).slice_move(s![..;2, ..;-1]),
            ]
        };
        for (left, right) in layouts((rows, depth))
            .iter()
            .flat_map(|left| layouts((depth, columns)).map(|right| (left, right)))
        {
            let (old, product, sides) =
                (cells((rows, columns)), left.dot(&right), (left.view(), right.view()));
            for (sums, expected) in
                [(Sums::Add, &old + &product), (Sums::Subtract, &old - &product)]
            {
                let mut out = old.clone();
                gemm(out.view_mut(), sides, sums);
                assert_eq!(out, expected);
            }
            let (mut whole, square) = (old, right.t().dot(&right));
            if depth > 0 {
                let mut lower = cells(square.dim());
                lower_square(lower.view_mut(), right.view(), Sums::Replace, threads);
                assert!(
                    square.indexed_iter().all(|((i, j), &cell)| j > i || lower[[i, j]] == cell)
                );
            }
            Panels::of(right.view()).multiply(whole.view_mut(), left.view());
            assert_eq!(whole, product);
        }
    }
    for (name, level) in super::simd::available() {
        super::simd::FORCED.set(Some(level));
        // A helper thread has the usual instruction set.
        let threads = if name == super::simd::instruction_set() { 2 } else { 1 };
        for (rows, depth, columns) in
            [(1, 1, 1), (9, 0, 3), (0, 4, 3), (7, 5, 17), (70, 300, 49), (17, 256, 270)]
        {
            check::<f32>(rows, depth, columns, threads);
            check::<f64>(rows, depth, columns, threads);
        }
    }
}
