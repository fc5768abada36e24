//! Folds of blocks of rows. In time order a row is like its neighbours, and would be flattered by a
//! model that had seen those.

use ndarray::{Array1, ArrayView2};

use super::quantile;
use crate::random::Key;

const FOLDS: usize = 5;

/// Each run of five blocks has one in each fold.
pub(super) struct Folds {
    /// The rows in a block: 1 if they are independent.
    pub block: usize,
    pub count: usize,
    key: Key,
}

impl Folds {
    /// A block is eight times as long as the rows of `z` stay alike, and at most a tenth of them.
    pub fn new(z: ArrayView2<'_, f32>, key: Key) -> Self {
        let (rows, mut lag) = (z.nrows(), 1);
        let apart = |lag: usize| {
            let distance = |row: usize| (&z.row(row) - &z.row((row + lag) % rows)).pow2().sum();
            quantile(
                Array1::from_iter(key.spread(1024, rows).into_iter().map(distance)).view(),
                0.5,
            )
        };
        while 8 * (lag - 1) < rows / 10 && apart(lag) < 0.9 * apart(16 * lag) {
            lag *= 2;
        }
        Self { block: (8 * (lag - 1)).min(rows / 10).max(1), count: FOLDS.min(rows), key }
    }

    /// The fold of a `row`.
    pub fn of(&self, row: usize) -> usize {
        let block = row / self.block;
        (block + self.key.child((block / self.count) as u64).below(self.count)) % self.count
    }
}
