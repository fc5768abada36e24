//! Corruption of a network's inputs.

use crate::Result;
use crate::data::{Ranges, Survey};
use crate::error::{check_option, check_probability};

/// How training inputs are corrupted. Noise is in scaled units, is drawn afresh for every batch,
/// and is never applied by a fitted model.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Noise {
    /// Adds normal noise of this standard deviation to every cell.
    Gaussian(f64),
    /// Zeroes each cell with this probability `p`, and divides the others by `1 − p`.
    Masking(f64),
    /// Sets each cell, with this probability, to its column's lowest or highest value.
    SaltAndPepper(f64),
}

impl Noise {
    pub(crate) fn check(self) -> Result<()> {
        match self {
            Self::Gaussian(deviation) => {
                let is_valid = (0.0..=1e15).contains(&deviation);
                check_option(
                    is_valid,
                    "the noise's standard deviation",
                    deviation,
                    "from 0 to 1e15",
                )
            }
            Self::Masking(p) | Self::SaltAndPepper(p) => {
                check_probability("the noise's probability", p)
            }
        }
    }
}

/// Noise, ready for the columns of one data set.
pub(crate) struct Corruption {
    /// Applied one after another.
    pub noises: Vec<Noise>,
    pub ranges: Ranges,
}

impl Corruption {
    pub fn new(noises: &[Noise], survey: &Survey) -> Self {
        let noises =
            noises.iter().copied().filter(|noise| *noise != Noise::Gaussian(0.0)).collect();
        Self {
            noises,
            ranges: Ranges::new(survey.columns.iter().map(|column| (column.low, column.high))),
        }
    }
}
