//! The two sides of a product, and their conversion to the form that it reads fastest.

use super::{Buffer, View};

/// The left side: `rows × depth`, with any strides, because its cells are broadcast one by one.
///
/// When `paired`, each float holds two `bf16` values that are neighbours in depth.
#[derive(Clone, Copy)]
pub(crate) struct Left<'a> {
    pub(super) cells: &'a [f32],
    pub(super) rows: usize,
    pub(super) depth: usize,
    pub(super) row_step: usize,
    pub(super) depth_step: usize,
    pub(super) paired: bool,
}

impl<'a> Left<'a> {
    #[inline]
    pub fn new(view: View<'a>) -> Self {
        let (rows, depth, row_step) = (view.rows(), view.columns(), view.stride());
        Self { cells: view.into_flat(), rows, depth, row_step, depth_step: 1, paired: false }
    }

    #[inline]
    pub fn transposed(view: View<'a>) -> Self {
        let (rows, depth, depth_step) = (view.columns(), view.rows(), view.stride());
        Self { cells: view.into_flat(), rows, depth, row_step: 1, depth_step, paired: false }
    }

    /// One row of `depth` ones, which sums each column of its partner.
    #[inline]
    pub fn ones(depth: usize) -> Self {
        Self { cells: &[1.0], rows: 1, depth, row_step: 0, depth_step: 0, paired: false }
    }

    /// `view`, rounded to `bf16` in `scratch` if `mixed` is set and the processor can use that.
    #[inline(always)]
    pub fn prepare(view: View<'a>, mixed: bool, scratch: &'a mut Buffer) -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(bf16) = super::bf16::Bf16::when(mixed) {
            return Self { paired: true, ..Self::new(bf16.pair_columns(view, scratch)) };
        }
        let _ = (mixed, scratch);
        Self::new(view)
    }

    /// Like [`Left::prepare`], for the transpose of `view`.
    #[inline(always)]
    pub fn prepare_transposed(view: View<'a>, mixed: bool, scratch: &'a mut Buffer) -> Self {
        let (view, paired) = pair_rows(view, mixed, scratch).map_or((view, false), |v| (v, true));
        Self { paired, ..Self::transposed(view) }
    }
}

/// The right side: `depth × columns`, read a vector at a time. It is paired if its partner is.
#[derive(Clone, Copy)]
pub(crate) struct Right<'a>(pub(super) View<'a>);

impl<'a> Right<'a> {
    /// `view` in the form that suits `partner`, in `scratch` if that takes a copy.
    #[inline(always)]
    pub fn prepare(view: View<'a>, partner: &Left<'_>, scratch: &'a mut Buffer) -> Self {
        Self(pair_rows(view, partner.paired, scratch).unwrap_or(view))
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
