//! Cutting a level of units, or a batch of rows, into pieces that do not depend on the threads.

use std::ops::Range;

use crate::kernels::tree::{self, Terms};
use crate::kernels::{Buffer, GROUP, LINE, padded};

/// The most leaves, and so the most shards.
pub(super) const MAX_LEAVES: usize = 1 << tree::LEVELS;

/// A power of two of leaves, dealt in runs to the first shards. Only the last run may be shorter.
#[derive(Clone, Copy, Debug)]
pub(super) struct Deal {
    pub leaves: usize,
    /// The leaves in a run.
    pub each: usize,
    /// The shards that have a run. If that is one, every shard has a copy of it.
    pub owners: usize,
}

impl Deal {
    pub fn new(leaves: usize, shards: usize) -> Self {
        let each = leaves.div_ceil(shards);
        Self { leaves, each, owners: leaves.div_ceil(each) }
    }

    #[inline]
    pub fn leaves_of(&self, shard: usize) -> Range<usize> {
        let first = if self.owners == 1 { 0 } else { shard * self.each };
        first.min(self.leaves)..(first + self.each).min(self.leaves)
    }

    /// The subtrees whose sums a shard sends.
    #[inline]
    pub fn subtrees_of(&self, shard: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        tree::subtrees(self.leaves_of(shard))
    }

    pub fn most_subtrees(&self) -> usize {
        (0..self.owners).map(|shard| self.subtrees_of(shard).count()).fold(1, usize::max)
    }

    /// What the owners have sent: from `start` on in each inbox, a subtree's sum every `step` floats.
    #[inline]
    pub fn terms<'a>(&self, inboxes: &'a [Buffer], start: usize, step: usize) -> Terms<'a> {
        let mut terms = Terms::default();
        for (owner, inbox) in inboxes[..self.owners].iter().enumerate() {
            for (place, leaves) in self.subtrees_of(owner).enumerate() {
                terms.push(leaves, &inbox[start + place * step..]);
            }
        }
        terms
    }
}

/// One level of units, cut into leaves. The leaves depend on the width alone, and every sum across
/// them is one fixed tree, so the number of shards cannot change a bit of the result.
#[derive(Clone, Copy, Debug)]
pub(super) struct Split {
    pub width: usize,
    /// With one owner the level is *replicated*.
    pub deal: Deal,
}

impl Split {
    pub(super) fn new(width: usize, is_whole: bool, shards: usize) -> Self {
        let leaves = match width {
            _ if is_whole || width < 4 * LINE => 1,
            ..384 => 1 << (width / 48).max(2).ilog2(),
            // More leaves than threads can use divide more evenly among any number of them.
            _ => 1 << (width / 24).min(MAX_LEAVES).ilog2(),
        };
        Self { width, deal: Deal::new(leaves, shards) }
    }

    #[inline]
    pub fn is_replicated(&self) -> bool {
        self.deal.owners == 1
    }

    /// The first unit of a leaf.
    #[inline]
    pub fn start(&self, leaf: usize) -> usize {
        (((self.width.div_ceil(LINE) * leaf) >> self.deal.leaves.ilog2()) * LINE).min(self.width)
    }

    /// The units of some `leaves`.
    #[inline]
    pub fn units(&self, leaves: Range<usize>) -> Range<usize> {
        self.start(leaves.start)..self.start(leaves.end)
    }

    #[inline]
    pub fn units_of(&self, shard: usize) -> Range<usize> {
        self.units(self.deal.leaves_of(shard))
    }

    /// Where some `leaves` meet, counted from their first unit.
    pub(super) fn cuts(&self, leaves: Range<usize>) -> Vec<usize> {
        let first = self.start(leaves.start);
        leaves.skip(1).map(|leaf| self.start(leaf) - first).collect()
    }

    /// The floats that a row of `units` of this level needs.
    #[inline]
    pub fn padded_width(&self, units: usize) -> usize {
        units.next_multiple_of(LINE).min(padded(self.width)).max(LINE / 2)
    }

    /// The stride for such rows. A multiple of 1 KB would crowd a column into a few cache sets.
    pub fn stride(&self, units: usize) -> usize {
        let lanes = self.padded_width(units);
        if lanes.is_multiple_of(256) { lanes + LINE } else { lanes }
    }
}

/// A batch, cut into leaves by the sizes alone. A leaf's gradient is one running sum over its rows,
/// and the leaves' gradients are summed as a tree. So it changes no bit that a leaf passes through the
/// network in *micro-batches*, which suit the cache.
#[derive(Clone, Copy, Debug)]
pub(super) struct MicroBatches {
    pub deal: Deal,
    leaf_rows: usize,
    pub in_leaf: usize,
    /// The most rows in a micro-batch.
    pub rows: usize,
}

impl MicroBatches {
    const FEWEST_ROWS: usize = 64;

    /// The leaves that are worth having in a network with this many `units` and `weights`: those
    /// whose gradient is much smaller than their rows' values.
    pub(super) fn leaves(batch: usize, units: usize, weights: usize) -> usize {
        1 << (batch / Self::FEWEST_ROWS.max(2 * weights / units)).clamp(1, MAX_LEAVES).ilog2()
    }

    /// With about `most_rows` in a micro-batch, and no group of `rivals` cut in two.
    pub(super) fn new(batch: usize, leaves: usize, most_rows: usize, rivals: usize) -> Self {
        let leaf_rows = batch.div_ceil(leaves).next_multiple_of(rivals);
        // Errors are summed a group of rows at a time.
        let rows = leaf_rows
            .div_ceil(leaf_rows.div_ceil(most_rows))
            .next_multiple_of(if GROUP.is_multiple_of(rivals) { GROUP } else { GROUP * rivals })
            .min(leaf_rows);
        Self { deal: Deal::new(leaves, 1), leaf_rows, in_leaf: leaf_rows.div_ceil(rows), rows }
    }

    /// The micro-batches that each shard works on. The last shard's last ones may be empty.
    pub fn own_count(&self) -> usize {
        self.deal.each * self.in_leaf
    }

    /// The part of a batch of `rows` that is a shard's own micro-batch with this `number`.
    #[inline]
    pub fn locate(&self, shard: usize, number: usize, rows: Range<usize>) -> Range<usize> {
        let leaf = self.deal.leaves_of(shard).start + number / self.in_leaf;
        let start = |place: usize| {
            rows.end.min(rows.start + leaf * self.leaf_rows + self.leaf_rows.min(place * self.rows))
        };
        start(number % self.in_leaf)..start(number % self.in_leaf + 1)
    }
}
