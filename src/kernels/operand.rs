//! The two sides of a product, and their conversion to the form that it reads fastest.

use super::{Buffer, View, odd_lines, sums, transpose};

/// The left side: `rows × depth`, with any strides, because its cells are broadcast one by one.
///
/// A cell holds one term, or two `bf16` values that are neighbours in depth.
#[derive(Clone, Copy)]
pub(crate) struct Left<'a> {
    pub(super) cells: &'a [f32],
    pub(super) rows: usize,
    pub(super) depth: usize,
    pub(super) row_step: usize,
    pub(super) depth_step: usize,
    /// 1 or 2.
    pub(super) terms_in_cell: usize,
}

impl<'a> Left<'a> {
    #[inline]
    pub fn new(view: View<'a>) -> Self {
        let (rows, depth, row_step) = (view.rows(), view.columns(), view.stride());
        Self { cells: view.into_flat(), rows, depth, row_step, depth_step: 1, terms_in_cell: 1 }
    }

    #[inline]
    pub fn transposed(view: View<'a>) -> Self {
        let (rows, depth, depth_step) = (view.columns(), view.rows(), view.stride());
        Self { cells: view.into_flat(), rows, depth, row_step: 1, depth_step, terms_in_cell: 1 }
    }

    /// One row of `depth` ones, which sums each column of its partner.
    #[inline]
    pub fn ones(depth: usize) -> Self {
        Self { cells: &[1.0], rows: 1, depth, row_step: 0, depth_step: 0, terms_in_cell: 1 }
    }

    /// `view`, rounded to `bf16` in `scratch` if `mixed` is set and the processor can use that.
    #[inline(always)]
    pub fn prepare(view: View<'a>, mixed: bool, scratch: &'a mut Buffer) -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(bf16) = super::bf16::Bf16::when(mixed) {
            return Self { terms_in_cell: 2, ..Self::new(bf16.pair_columns(view, scratch)) };
        }
        let _ = (mixed, scratch);
        Self::new(view)
    }

    /// Like [`Left::prepare`], for the transpose of `view`.
    #[inline(always)]
    pub fn prepare_transposed(view: View<'a>, mixed: bool, scratch: &'a mut Buffer) -> Self {
        let (view, terms_in_cell) = pair_rows(view, mixed, scratch).map_or((view, 1), |v| (v, 2));
        Self { terms_in_cell, ..Self::transposed(view) }
    }

    #[inline]
    pub(super) fn is_paired(&self) -> bool {
        self.terms_in_cell == 2
    }

    /// The same, copied into `scratch` if it is a transpose. The few rows that a tile reads then
    /// fill whole cache lines, instead of taking a line for each term.
    #[inline]
    pub fn packed(self, scratch: &'a mut Buffer) -> Self {
        if self.depth_step <= 1 {
            return self;
        }
        let mut rows = scratch.shaped(self.rows, self.depth, odd_lines(self.depth));
        transpose(rows.view_mut(), View::new(self.cells, self.depth, self.rows, self.depth_step));
        Self { terms_in_cell: self.terms_in_cell, ..Self::new(rows.into_view()) }
    }
}

/// The right side: `depth × columns`, read a vector at a time. It is paired if its partner is.
#[derive(Clone, Copy)]
pub(crate) struct Right<'a>(pub(super) View<'a>);

impl<'a> Right<'a> {
    /// `view` in the form that suits `partner`, in `scratch` if that takes a copy.
    #[inline(always)]
    pub fn prepare(view: View<'a>, partner: &Left<'_>, scratch: &'a mut Buffer) -> Self {
        Self(pair_rows(view, partner.is_paired(), scratch).unwrap_or(view))
    }

    /// Like [`Right::prepare`], with no gaps between its rows.
    #[inline]
    pub fn packed(view: View<'a>, partner: &Left<'_>, scratch: &'a mut Buffer) -> Self {
        if partner.is_paired() || view.stride() == view.padded_width() {
            return Self::prepare(view, partner, scratch);
        }
        let mut rows = scratch.shaped(view.rows(), view.columns(), view.padded_width());
        sums::copy(rows.view_mut(), view);
        Self(rows.into_view())
    }
}

#[inline]
fn pair_rows<'a>(view: View<'_>, mixed: bool, scratch: &'a mut Buffer) -> Option<View<'a>> {
    #[cfg(target_arch = "x86_64")]
    if let Some(bf16) = super::bf16::Bf16::when(mixed) {
        return Some(bf16.pair_rows(view, scratch));
    }
    let _ = (view, mixed, scratch);
    None
}
