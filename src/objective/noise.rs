//! Corruption of a network's inputs.

use ndarray::{Array2, ArrayViewMut2};

use crate::Result;
use crate::data::{Ranges, Rows, Scaler, Survey};
use crate::error::{check_option, check_probability};
use crate::random::Key;

/// How training inputs are corrupted. Noise is in scaled units, is drawn afresh for every batch,
/// and is never applied by a fitted model.
///
/// A category is corrupted as one column. Masking makes it a gap, and any other noise swaps its level:
/// Gaussian noise of deviation σ with the probability 1 − 1/√(1 + σ²), which harms it as much as a number.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Noise {
    /// Adds normal noise of this standard deviation to every cell.
    Gaussian(f64),
    /// Zeroes each cell with this probability `p`, and divides the others by `1 − p`.
    Masking(f64),
    /// Sets each cell, with this probability, to its column's lowest or highest value.
    SaltAndPepper(f64),
    /// Replaces each cell, with this probability, by the same column's cell in another row, from a
    /// sample of 256 training rows. It suits tables, since every value stays a plausible one.
    Swap(f64),
}

impl Noise {
    /// The probability that it replaces a cell. Gaussian noise replaces only a category's.
    pub(crate) fn probability(self) -> f32 {
        match self {
            Self::Gaussian(deviation) => {
                (1.0 - (1.0 + deviation * deviation).sqrt().recip()) as f32
            }
            Self::Masking(p) | Self::SaltAndPepper(p) | Self::Swap(p) => p as f32,
        }
    }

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
            Self::Masking(p) | Self::SaltAndPepper(p) | Self::Swap(p) => {
                check_probability("the noise's probability", p)
            }
        }
    }
}

/// The rows that swapped cells come from.
const DONORS: usize = 256;

/// Noise, ready for the columns of one data set.
#[derive(Clone)]
pub(crate) struct Corruption {
    /// Applied one after another.
    pub noises: Vec<Noise>,
    pub ranges: Ranges,
    pub is_category: Vec<bool>,
    /// Scaled rows, if any cell can be swapped.
    pub donors: Array2<f32>,
}

impl Corruption {
    pub fn new(
        noises: &[Noise],
        rows: &mut Rows<'_>,
        scaler: &Scaler,
        survey: &Survey,
    ) -> Result<Self> {
        let noises = Vec::from_iter(
            noises
                .iter()
                .copied()
                .filter(|&noise| noise != Noise::Gaussian(0.0) && noise != Noise::Swap(0.0)),
        );
        let is_category =
            Vec::from_iter(scaler.columns().iter().map(|column| column.is_category()));
        let mut donors = Array2::zeros((0, 0));
        if noises.iter().any(|noise| matches!(noise, Noise::Swap(_)) || is_category.contains(&true))
        {
            donors = rows.with_sample(scaler.len(), |x, picked, _| {
                scaler.scaled(
                    x,
                    &Vec::from_iter(
                        picked.iter().copied().step_by(picked.len().div_ceil(DONORS).max(1)),
                    ),
                )
            })?;
        }
        if scaler.encoding.is_none() {
            donors.mapv_inplace(|cell| if cell.is_nan() { 0.0 } else { cell });
        }
        let ranges = Ranges::new(survey.columns.iter().map(|column| (column.low, column.high)));
        Ok(Self { noises, ranges, is_category, donors })
    }

    /// Applies one `noise` to scaled `cells`, which are the columns from `first_column` on. A masked cell
    /// becomes NaN, and `normal(row, column)` must be the normal quantile of the cell's uniform number.
    pub fn apply(
        &self,
        noise: Noise,
        mut cells: ArrayViewMut2<'_, f32>,
        first_column: usize,
        key: Key,
        normal: impl Fn(usize, usize) -> f32,
    ) {
        let ([low, high], donors) =
            (self.ranges.starting_at(0), self.donors.as_slice().unwrap_or_default());
        let (count, width) = self.donors.dim();
        let p = noise.probability();
        for (row, mut cells) in cells.outer_iter_mut().enumerate() {
            let (key, cells) =
                (key.child(row as u64), cells.as_slice_mut().expect("rows are contiguous"));
            for (j, cell) in (first_column..).zip(cells) {
                let u = key.uniform(j);
                let replacement = match noise {
                    Noise::Gaussian(deviation) if !self.is_category[j] => {
                        *cell += deviation as f32 * normal(row, j);
                        continue;
                    }
                    Noise::Masking(_) => f32::NAN,
                    Noise::SaltAndPepper(_) if !self.is_category[j] => {
                        [low[j], high[j]][usize::from(u >= p / 2.0)]
                    }
                    _ => donors[((u * (count as f32 / p)) as usize).min(count - 1) * width + j],
                };
                *cell = std::hint::select_unpredictable(u < p, replacement, *cell);
            }
        }
    }

    /// What makes up for masking: the inputs that are left are multiplied by this.
    pub fn gain(&self) -> f32 {
        let kept =
            |noise: &Noise| if let Noise::Masking(p) = noise { 1.0 - *p as f32 } else { 1.0 };
        self.noises.iter().map(kept).product::<f32>().recip()
    }
}
