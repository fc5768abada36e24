//! Cutting a level of units, or a batch of rows, into pieces that do not depend on the threads.

use std::ops::Range;

use crate::kernels::sums::TREE_LEVELS;
use crate::kernels::{LINE, padded};

/// The most leaves, and so the most shards.
pub(super) const MAX_LEAVES: usize = 1 << TREE_LEVELS;

/// One level of units, cut into leaves. The leaves depend on the width alone, and every sum across
/// them is one fixed tree, so the number of shards cannot change a bit of the result.
#[derive(Clone, Copy, Debug)]
pub(super) struct Split {
    pub width: usize,
    pub leaves: usize,
    /// The first shards, which own an equal number of leaves each. With one owner the level is
    /// *replicated*: every shard has a copy of all of it.
    pub owners: usize,
}

impl Split {
    pub(super) fn new(width: usize, is_whole: bool, shards: usize) -> Self {
        let leaves = match width {
            _ if is_whole || width < 4 * LINE => 1,
            _ => 1 << (width / (3 * LINE)).clamp(2, MAX_LEAVES).ilog2(),
        };
        Self { width, leaves, owners: leaves.min(shards) }
    }

    #[inline]
    pub fn is_replicated(&self) -> bool {
        self.owners == 1
    }

    /// The first unit of a leaf.
    #[inline]
    pub fn start(&self, leaf: usize) -> usize {
        (((self.width.div_ceil(LINE) * leaf) >> self.leaves.ilog2()) * LINE).min(self.width)
    }

    #[inline]
    pub fn leaves_of(&self, shard: usize) -> Range<usize> {
        let (each, owner) =
            (self.leaves >> self.owners.ilog2(), if self.is_replicated() { 0 } else { shard });
        (owner * each).min(self.leaves)..((owner + 1) * each).min(self.leaves)
    }

    #[inline]
    pub fn owner_of(&self, leaf: usize) -> usize {
        (leaf * self.owners) >> self.leaves.ilog2()
    }

    #[inline]
    pub fn units_of(&self, shard: usize) -> Range<usize> {
        let leaves = self.leaves_of(shard);
        self.start(leaves.start)..self.start(leaves.end)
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

/// A batch, cut into *micro-batches* of rows that fit in the cache and pass through the network one by
/// one. The micro-batches of a leaf add to one gradient, and the leaves' gradients are summed as a tree.
#[derive(Clone, Copy, Debug)]
pub(super) struct MicroBatches {
    pub leaves: usize,
    pub in_leaf: usize,
    /// The shards that the leaves are dealt to. With one owner, every shard works on every micro-batch.
    pub owners: usize,
    /// The most rows in a micro-batch.
    pub rows: usize,
}

impl MicroBatches {
    const FEWEST_ROWS: usize = 64;
    const MOST_ROWS: usize = 320;

    pub(super) fn whole(batch: usize) -> Self {
        Self { leaves: 1, in_leaf: 1, owners: 1, rows: batch }
    }

    /// For a network with this many `units` and `weights`.
    pub(super) fn new(batch: usize, units: usize, weights: usize) -> Self {
        // A leaf is worth having if its gradient is much smaller than its rows' values.
        let rows = Self::FEWEST_ROWS.max(2 * weights / units);
        let leaves = 1 << (batch / rows).clamp(1, MAX_LEAVES).ilog2();
        let in_leaf = batch.div_ceil(leaves * Self::MOST_ROWS);
        Self { leaves, in_leaf, owners: 1, rows: batch.div_ceil(leaves * in_leaf) }
    }

    /// The leaves that each shard works on.
    pub fn own_leaves(&self) -> usize {
        self.leaves / self.owners
    }

    /// The micro-batches that each shard works on.
    pub fn own_count(&self) -> usize {
        self.own_leaves() * self.in_leaf
    }

    /// The part of a batch of `rows` that is a shard's own micro-batch with this `number`.
    #[inline]
    pub fn locate(&self, shard: usize, number: usize, rows: Range<usize>) -> Range<usize> {
        let number = if self.owners > 1 { shard * self.own_count() + number } else { number };
        let start = |number: usize| rows.end.min(rows.start + number * self.rows);
        start(number)..start(number + 1)
    }
}
