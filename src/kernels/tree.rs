//! Sums as balanced trees. Whoever has some neighbouring leaves sums their whole subtrees, and the
//! rest of the tree then adds those. However the leaves were dealt, the result has the same bits.
//!
//! ```text
//! leaves     0   1   2   3   4   5   6   7       dealt to three: 0..3, 3..6 and 6..8
//! subtrees   └─┬─┘   │   │   └─┬─┘   └─┬─┘
//!              │     └─┬─┘     └───┬───┘
//!              └───┬───┘           │
//!                  └───────┬───────┘
//! ```

use std::ops::Range;

use fearless_simd::prelude::*;

use super::ViewMut;
use super::simd::{Vector, lanes, load, map_with, splat, store, vectorized};

/// The most levels of a tree.
pub(crate) const LEVELS: usize = 5;

/// The largest subtrees that some `leaves` make up.
#[inline]
pub(crate) fn subtrees(mut leaves: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let (first, height) = (leaves.start, leaves.len().checked_ilog2()?);
        leaves.start += 1 << height.min(first.trailing_zeros());
        Some(first..leaves.start)
    })
}

/// The sums of a tree's subtrees from left to right, listed without allocating.
#[derive(Default)]
pub(crate) struct Terms<'a> {
    cells: [&'a [f32]; 1 << LEVELS],
    /// How many sums each one completes.
    completes: [u8; 1 << LEVELS],
    count: usize,
}

impl<'a> Terms<'a> {
    /// A power of two of leaves.
    #[inline]
    pub fn leaves(leaves: impl IntoIterator<Item = &'a [f32]>) -> Self {
        let mut terms = Self::default();
        (0..).zip(leaves).for_each(|(leaf, cells)| terms.push(leaf..leaf + 1, cells));
        terms
    }

    /// Lists the sum of the subtree with these `leaves`.
    #[inline]
    pub fn push(&mut self, leaves: Range<usize>, cells: &'a [f32]) {
        self.completes[self.count] = (leaves.start >> leaves.len().ilog2()).trailing_ones() as u8;
        self.cells[self.count] = cells;
        self.count += 1;
    }

    /// The whole tree's sum of the vectors that start `at` a cell.
    #[inline(always)]
    pub(super) fn sum<S: Simd>(&self, simd: S, at: usize) -> Vector<S> {
        match self.cells[..self.count] {
            [only] => return load(simd, &only[at..]),
            [first, second] => return load(simd, &first[at..]) + load(simd, &second[at..]),
            _ => {}
        }
        let (mut waiting, mut count) = ([splat(simd, 0.0); LEVELS + 1], 0);
        for (cells, &completes) in self.cells[..self.count].iter().zip(&self.completes) {
            let mut sum = load(simd, &cells[at..]);
            for _ in 0..completes {
                count -= 1;
                sum += waiting[count];
            }
            waiting[count] = sum;
            count += 1;
        }
        waiting[0]
    }
}

/// `out` = the sum of the `terms`, each as wide as `out`'s lanes, plus an optional padded `bias` row.
pub(crate) fn sum(mut out: ViewMut<'_>, terms: &Terms<'_>, bias: Option<&[f32]>) {
    let width = out.padded_width();
    vectorized!(out.stride(), simd => for row in 0..out.rows() {
        let (out, start) = (out.padded_row_mut(row), row * width);
        let cells = out.chunks_exact_mut(lanes(simd));
        if let [first, second] = terms.cells[..terms.count] {
            let [first, second] = [first, second].map(|term| term[start..][..width].chunks_exact(lanes(simd)));
            for (out, (first, second)) in cells.zip(first.zip(second)) {
                store(simd, load(simd, first) + load(simd, second), out);
            }
        } else {
            for (index, out) in cells.enumerate() {
                store(simd, terms.sum(simd, start + index * lanes(simd)), out);
            }
        }
        if let Some(bias) = bias {
            map_with(simd, out, bias, #[inline(always)] |sum, bias| sum + bias);
        }
    });
}
