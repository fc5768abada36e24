//! A weight matrix, stored in the order that products read it.

use std::ops::Range;

use crate::kernels::{
    Addend, Ahead, Buffer, LINE, Left, Matrix, Right, ViewMut, multiply, transpose,
};

/// Columns in a panel: as many as the widest tile of a product.
pub(super) const PANEL: usize = 4 * LINE;

/// `inputs × outputs` weights, cut into contiguous panels of columns.
#[derive(Clone, Debug)]
pub(super) struct Weights {
    pub panels: Vec<Matrix>,
}

/// Work space for products with weights.
pub(super) struct Scratch {
    pub panel: Buffer,
    pub right: Buffer,
    pub tied_right: Buffer,
    pub ahead: Ahead,
}

impl Scratch {
    pub const fn empty() -> Self {
        Self {
            panel: Buffer::empty(),
            right: Buffer::empty(),
            tied_right: Buffer::empty(),
            ahead: Ahead::empty(),
        }
    }
}

/// One product with a weight matrix.
#[derive(Clone, Copy)]
pub(super) struct Product<'a> {
    pub left: Left<'a>,
    /// Whether the matrix is transposed first.
    pub transposed: bool,
    /// The first column of the result that is wanted.
    pub first: usize,
    /// Where the sums are cut into runs.
    pub cuts: &'a [usize],
    pub bias: Option<&'a [f32]>,
}

/// `range`, cut at the multiples of `size`.
#[inline]
pub(super) fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let piece = start..range.end.min((start / size + 1) * size);
        start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

impl Weights {
    /// `stride` is that of the rows that these weights produce.
    pub fn zeros(rows: usize, columns: usize, stride: usize) -> Self {
        let panel = |piece: Range<usize>| {
            Matrix::zeros(rows, piece.len(), piece.len().next_multiple_of(LINE).min(stride))
        };
        Self { panels: pieces(0..columns, PANEL).map(panel).collect() }
    }

    pub fn rows(&self) -> usize {
        self.panels.first().map_or(0, Matrix::rows)
    }

    pub fn columns(&self) -> usize {
        self.panels.last().map_or(0, |last| (self.panels.len() - 1) * PANEL + last.columns())
    }

    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f32 {
        self.panels[column / PANEL].row(row)[column % PANEL]
    }

    /// Sets the block at `rows` and `columns` to `value(row, column)`.
    pub fn fill(
        &mut self,
        rows: Range<usize>,
        columns: Range<usize>,
        value: impl Fn(usize, usize) -> f32,
    ) {
        for piece in pieces(columns, PANEL) {
            let panel = &mut self.panels[piece.start / PANEL];
            for row in rows.clone() {
                let cells = panel.row_mut(row)[piece.start % PANEL..].iter_mut();
                cells.zip(piece.clone()).for_each(|(cell, column)| *cell = value(row, column));
            }
        }
    }

    /// Fills `out` with its columns of `left · self + bias`, or of `left · selfᵀ + bias`.
    #[inline(always)]
    pub fn multiply(&self, mut out: ViewMut<'_>, product: Product<'_>, scratch: &mut Scratch) {
        let Product { left, transposed, first, cuts, bias } = product;
        for piece in pieces(first..first + out.columns(), PANEL) {
            let out = out.columns_mut(piece.start - first..piece.end - first);
            let right = if transposed {
                let mut turned = scratch.panel.shaped(self.columns(), piece.len(), out.lanes());
                for (panel, rows) in self.panels.iter().zip(pieces(0..self.columns(), PANEL)) {
                    transpose(turned.rows_mut(rows), panel.view().select_rows(piece.clone()));
                }
                turned.into_view()
            } else {
                let start = piece.start % PANEL;
                self.panels[piece.start / PANEL].view().select_columns(start..start + piece.len())
            };
            let addend =
                bias.map_or(Addend::Nothing, |bias| Addend::Row(&bias[piece.start - first..]));
            multiply(
                out,
                left,
                Right::prepare(right, &left, &mut scratch.right),
                cuts,
                addend,
                &mut scratch.ahead,
            );
        }
    }
}
