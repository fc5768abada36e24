//! Which rows are held out, and the order in which the others are trained on.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::Result;
use crate::error::check_option;
use crate::kernels::noise::Key;

/// The numbers of one table's rows: those to train on, then those held out.
#[derive(Default)]
pub(crate) struct Order {
    rows: Vec<u32>,
    held_out: usize,
}

impl Order {
    /// Holds out a random `share` of `count` rows, rounded down within each of their `classes`.
    pub fn new(
        count: usize,
        share: Option<f64>,
        classes: Option<&[u32]>,
        key: Key,
    ) -> Result<Self> {
        let fits = u32::try_from(count).is_ok();
        check_option(fits, "the number of rows in memory", count as f64, "below 2³²")?;
        let mut order = Self { rows: (0..count as u32).collect(), held_out: 0 };
        if let Some(share) = share {
            order.shuffle(key);
            let class = |row: &u32| classes.map_or(0, |classes| classes[*row as usize]);
            order.rows.sort_by_key(class);
            let groups = order.rows.chunk_by(|a, b| class(a) == class(b));
            let halves = groups.map(|group| group.split_at((group.len() as f64 * share) as usize));
            let (held, kept): (Vec<&[u32]>, Vec<&[u32]>) = halves.unzip();
            let mut held = held.concat();
            held.sort_unstable();
            order = Self { held_out: held.len(), rows: [kept.concat(), held].concat() };
        }
        Ok(order)
    }

    pub fn shuffle(&mut self, key: Key) {
        let count = self.rows.len() - self.held_out;
        self.rows[..count].shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(key.0));
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn training(&self) -> &[u32] {
        &self.rows[..self.rows.len() - self.held_out]
    }

    pub fn held_out(&self) -> &[u32] {
        &self.rows[self.rows.len() - self.held_out..]
    }
}
