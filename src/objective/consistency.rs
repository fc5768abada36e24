//! Virtual adversarial training (Miyato et al., 2018): an unlabelled row `u` should keep its
//! prediction `p(u)` when it is moved in the direction that changes that most.
//!
//! ```text
//! d = ∇ CE(p(u), p(u + nudge))                    the worst direction, found from a random nudge
//! consistency = mean of CE(target(p(u)), p(shift(mask(u + reach × d / ‖d‖))))
//! ```
//!
//! `CE` is the cross-entropy. A [`Teacher`](super::Teacher) sets the targets, reach and masking.

use crate::data::Table;
use crate::random::{Key, Stream};

/// The most that a row is perturbed, and how many are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Strength {
    /// The length of the adversarial step, in scaled units.
    pub reach: f32,
    /// The probability that a cell is masked.
    pub masking: f32,
    /// The most unlabelled rows in a step.
    pub rows: usize,
}

pub(crate) struct Consistency<'a> {
    /// The unlabelled rows.
    pub x: Table<'a>,
    pub strength: Strength,
    /// The share of each class among the labels.
    pub shares: Vec<f32>,
}

impl Consistency<'_> {
    /// The unlabelled rows of each step. They go through the network ahead of the labelled ones.
    pub fn batch_size(&self) -> usize {
        self.x.rows().min(self.strength.rows)
    }

    /// The rows that the step with this `key` draws.
    pub fn draw(&self, key: Key) -> Vec<u32> {
        let key = key.stream(Stream::Unlabelled);
        (0..self.batch_size() as u64)
            .map(|row| key.child(row).below(self.x.rows()) as u32)
            .collect()
    }

    /// The deviation of each cell's nudge, which makes the whole a tenth of `reach` long.
    pub fn nudge(&self, reach: f32) -> f32 {
        0.1 * reach / (self.x.columns() as f32).sqrt()
    }
}
