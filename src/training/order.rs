//! Which rows are held out, and the order in which the others are trained on.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::random::Key;

/// The numbers of one table's rows: those to train on, then those held out.
#[derive(Default)]
pub(crate) struct Order {
    rows: Vec<u32>,
    held_out: usize,
    /// The table's rows.
    len: usize,
}

impl Order {
    /// Holds out those of `count` rows that are `held`.
    pub fn new(count: usize, mut held: impl FnMut(usize) -> bool) -> Self {
        let (mut rows, mut held_out) = (Vec::with_capacity(count), Vec::new());
        for row in 0..count {
            if held(row) { &mut held_out } else { &mut rows }.push(row as u32);
        }
        rows.extend(&held_out);
        Self { rows, held_out: held_out.len(), len: count }
    }

    /// Only some `rows` of the `len`.
    pub fn of(rows: Vec<u32>, len: usize) -> Self {
        Self { rows, held_out: 0, len }
    }

    pub fn shuffle(&mut self, key: Key) {
        let count = self.rows.len() - self.held_out;
        self.rows[..count].shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(key.0));
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn training(&self) -> &[u32] {
        &self.rows[..self.rows.len() - self.held_out]
    }

    pub fn held_out(&self) -> &[u32] {
        &self.rows[self.rows.len() - self.held_out..]
    }
}
