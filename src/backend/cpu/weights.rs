//! A weight matrix, stored in the order that products read it.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, s};

use crate::kernels::{
    Buffer, LINE, Left, Merge, Prefetcher, Right, View, ViewMut, caches, multiply, transpose,
};

/// Columns in a panel: as many as the widest tile of a product.
pub(super) const PANEL: usize = 4 * LINE;

/// `inputs × outputs` weights, cut into contiguous panels of columns.
#[derive(Clone, Debug)]
pub(super) struct Weights {
    pub cells: Buffer,
    pub shape: Shape,
}

/// Where the cells of a weight matrix are, and likewise those of its gradient.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub rows: usize,
    pub columns: usize,
    /// The padded width of the level that the weights lead to. No panel is wider.
    pub padded_width: usize,
}

/// Work space for products with weights.
pub(super) struct Scratch {
    pub panel: Buffer,
    pub right: Buffer,
    pub prefetcher: Prefetcher,
}

impl Scratch {
    pub const fn empty() -> Self {
        Self { panel: Buffer::empty(), right: Buffer::empty(), prefetcher: Prefetcher::empty() }
    }
}

/// What is asked of one product with a weight matrix.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub left: Left<'a>,
    /// Whether the matrix is transposed first.
    pub transposed: bool,
    /// The first column of the result that is wanted.
    pub first: usize,
    /// Where the sums are cut into leaves.
    pub cuts: &'a [usize],
    pub bias: Option<&'a [f32]>,
}

impl<'a> Request<'a> {
    /// All of `left · weights`, in one leaf.
    pub fn plain(left: Left<'a>) -> Self {
        Self { left, transposed: false, first: 0, cuts: &[], bias: None }
    }
}

/// `columns`, cut where panels meet.
#[inline]
pub(super) fn panels(columns: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut start = columns.start;
    std::iter::from_fn(move || {
        let piece = start..columns.end.min((start / PANEL + 1) * PANEL);
        start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

impl Shape {
    pub fn len(self) -> usize {
        self.rows * self.columns.next_multiple_of(LINE).min(self.padded_width)
    }

    /// Where a column starts, and its panel's stride.
    #[inline]
    pub fn locate(self, column: usize) -> (usize, usize) {
        let first = column / PANEL * PANEL;
        let stride =
            (self.columns - first).next_multiple_of(LINE).min(self.padded_width).min(PANEL);
        (first * self.rows + column % PANEL, stride)
    }

    /// Some `columns` of one panel in `cells`.
    #[inline]
    pub fn view(self, cells: &[f32], columns: Range<usize>) -> View<'_> {
        let (start, stride) = self.locate(columns.start);
        View::new(&cells[start..], self.rows, columns.len(), stride)
    }

    #[inline]
    pub fn view_mut(self, cells: &mut [f32], columns: Range<usize>) -> ViewMut<'_> {
        let (start, stride) = self.locate(columns.start);
        ViewMut::new(&mut cells[start..], self.rows, columns.len(), stride)
    }
}

impl Weights {
    pub fn zeros(shape: Shape) -> Self {
        Self { cells: Buffer::zeros(shape.len()), shape }
    }

    /// Some `columns` of one panel.
    #[inline]
    pub fn view(&self, columns: Range<usize>) -> View<'_> {
        self.shape.view(&self.cells, columns)
    }

    pub fn assign(&mut self, values: ArrayView2<'_, f32>) {
        let mut scratch = Buffer::empty();
        for columns in panels(0..self.shape.columns) {
            let mut panel = self.shape.view_mut(&mut self.cells, columns.clone());
            if values.strides()[1] <= 1 {
                panel.array_mut().assign(&values.slice(s![.., columns]));
            } else {
                // `ndarray` would transpose a cell at a time.
                let mut turned = scratch.dense(columns.len(), values.nrows());
                turned.array_mut().assign(&values.slice(s![.., columns]).t());
                transpose(panel, turned.view());
            }
        }
    }

    /// The inverse of [`Self::assign`].
    pub fn assign_to(&self, mut values: ArrayViewMut2<'_, f32>) {
        for columns in panels(0..self.shape.columns) {
            values.slice_mut(s![.., columns.clone()]).assign(&self.view(columns).array());
        }
    }

    /// Fills `out` with the transpose of a block.
    #[inline]
    fn transpose(&self, mut out: ViewMut<'_>, rows: Range<usize>, columns: Range<usize>) {
        for piece in panels(columns.clone()) {
            let out = out.rows_mut(piece.start - columns.start..piece.end - columns.start);
            transpose(out, self.view(piece).select_rows(rows.clone()));
        }
    }

    /// Has a block fetched.
    fn expect(&self, rows: Range<usize>, columns: Range<usize>, prefetcher: &mut Prefetcher) {
        for piece in panels(columns) {
            let block = self.view(piece).select_rows(rows.clone());
            prefetcher.expect_first(block.flat().as_ptr(), block.flat().len());
        }
    }

    /// Fills `out` with its columns of `left · self + bias`, or of `left · selfᵀ + bias`.
    #[inline(always)]
    pub fn multiply(&self, out: ViewMut<'_>, request: Request<'_>, scratch: &mut Scratch) {
        let depth = if request.transposed { self.shape.columns } else { self.shape.rows };
        self.multiply_terms(out, request, 0..depth, scratch);
    }

    /// Like [`Self::multiply`], for a left side that has only some of the `terms` of each sum.
    #[inline(always)]
    pub fn multiply_terms(
        &self,
        mut out: ViewMut<'_>,
        request: Request<'_>,
        terms: Range<usize>,
        scratch: &mut Scratch,
    ) {
        let Request { left, transposed, first, cuts, bias } = request;
        let (Shape { rows, columns, .. }, end) = (self.shape, first + out.columns());
        // With their moments and other layers, more weights do not stay in L2 between products.
        let is_cold = out.rows() >= LINE && self.shape.len() > caches().l2 / 5;
        for piece in panels(first..end) {
            let out = out.columns_mut(piece.start - first..piece.end - first);
            let merge =
                bias.map_or(Merge::Replace, |bias| Merge::Biased(&bias[piece.start - first..]));
            if is_cold {
                let next = |all: usize| piece.end..all.min((piece.end / PANEL + 1) * PANEL);
                match transposed {
                    true => self.expect(next(rows), terms.clone(), &mut scratch.prefetcher),
                    false => self.expect(terms.clone(), next(columns), &mut scratch.prefetcher),
                }
            }
            let right = if transposed {
                let mut turned = scratch.panel.shaped(terms.len(), piece.len(), out.padded_width());
                self.transpose(turned.view_mut(), piece, terms.clone());
                turned.into_view()
            } else {
                self.view(piece).select_rows(terms.clone())
            };
            let right = Right::prepare(right, &left, &mut scratch.right);
            multiply(out, left, right, cuts, merge, &mut scratch.prefetcher);
        }
    }
}
