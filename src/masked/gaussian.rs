//! A normal distribution with the precision matrix `P`. It is the linear denoising autoencoder in closed
//! form: given the others, feature j of a centred row `r` is off by `(r·P)ⱼ / Pⱼⱼ`.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis, s};
use ndarray_rand::RandomExt;
use rand::SeedableRng;
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{Row, Sample};
use crate::data::linear::{covariance, inverse_root, product};
use crate::model::Term;
use crate::random::Key;
use crate::{Activation, Layer, Result};

/// The most features in one block. The work grows with the cube of this.
const BLOCK: usize = 512;
/// Steps of conjugate gradients that fill a row's gaps. Saved models rely on this number.
const STEPS: usize = 8;
/// Rounds of expectation-maximisation on rows with gaps.
pub(crate) const ROUNDS: usize = 5;

/// A block-diagonal inverse covariance, as a linear layer for each block.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Precision(pub Vec<Layer>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Gaussian {
    pub mean: Array1<f32>,
    pub precision: Precision,
}

impl Precision {
    /// Even blocks of this many features.
    pub fn blocks(features: usize) -> impl Iterator<Item = Range<usize>> {
        let count = features.div_ceil(BLOCK);
        (0..count).map(move |block| block * features / count..(block + 1) * features / count)
    }

    /// The precision of some centred `residuals` of a sample's features, and the variance of what each
    /// is off by given the others.
    ///
    /// `S` is their covariance, with each feature's `floor` added to its variance. Then
    /// `P = (S + noise · diag(v))⁻¹`, where `vⱼ = 1 / (S⁻¹)ⱼⱼ` is feature j's variance given the others.
    /// Noise in proportion to that shrinks the estimate, and yet keeps a tight relation tight.
    pub fn fit(
        sample: &Sample<'_>,
        residuals: &Term,
        floor: &Array1<f32>,
        noise: f64,
    ) -> Result<(Self, Array1<f32>)> {
        let (row, known) = (sample.row(), sample.known_shares());
        let mut r = sample.compute(residuals)?;
        let mut given = (r.pow2().sum_axis(Axis(0)) / &known / r.nrows() as f32).mapv(f64::from);
        let mut round = 1;
        loop {
            let (mut layers, mut variances) = (Vec::new(), Vec::new());
            for block in Self::blocks(r.ncols()) {
                let mut s = covariance(r.slice(s![.., block.clone()]), sample.threads());
                // With few rows for each feature, relations appear by chance.
                let ridge = (block.len() as f64 / r.nrows() as f64).powi(5).clamp(1e-6, 0.01);
                let mut v = given.slice_mut(s![block.clone()]);
                for ((s, j), v) in s.diag_mut().into_iter().zip(block).zip(&v) {
                    // A filled gap lacks its variance given the others.
                    *s +=
                        f64::from(floor[j]) + ridge.max(1e-9 * *s) + f64::from(1.0 - known[j]) * v;
                }
                v.assign(&inverse_root(s.view()).pow2().sum_axis(Axis(0)).recip());
                s.diag_mut().scaled_add(noise, &v);
                let root = inverse_root(s.view());
                let p = product(root.t(), root.view());
                // diag(P·S·P) / diag(P)²
                variances.extend((1.0 - noise * p.pow2().dot(&v) / p.diag()) / p.diag());
                layers.push(Layer::from_weights(p.mapv(|p| p as f32), Activation::Linear));
            }
            let precision = Self(layers);
            if row.known.is_none() || round == ROUNDS {
                return Ok((precision, variances.iter().map(|&v| (v as f32).max(1e-9)).collect()));
            }
            (r, round) =
                (sample.compute_or(&precision.complete(residuals, &row), residuals)?, round + 1);
            sample.finish_step()?;
        }
    }

    /// A draw of what the gaps of each row are off by once they are completed, and 0 elsewhere. A row `u`
    /// from the distribution, less its own completion, has just that covariance (Hoffman and Ribak, 1991).
    pub fn errors(&self, sample: &Sample<'_>, key: Key) -> Result<Array2<f32>> {
        let row = sample.row();
        let root = |block: &Layer| {
            let root = inverse_root(block.matrix().mapv(f64::from).view());
            Layer::from_weights(root.mapv(|cell| cell as f32), Activation::Linear)
        };
        let u = Self(self.0.iter().map(root).collect()).times(&row.features);
        let normal = normal(sample.features().dim(), key);
        sample.with_features(&normal).compute_or(
            &(&u - self.complete(&row.where_known(u.clone()), &row)),
            &(&row.features * 0.0),
        )
    }

    pub fn diagonal(&self) -> Array1<f32> {
        self.0.iter().flat_map(|block| block.matrix().diag().to_vec()).collect()
    }

    /// `r·P`.
    pub fn times(&self, r: &Term) -> Term {
        let blocks = Self::blocks(r.width()).zip(self.0.chunks(1));
        Term::join(blocks.map(|(block, layer)| r.pick(block).through(layer)))
    }

    /// `r`, whose gaps are 0, with the likeliest values in them: those that minimise `r·P·rᵀ`. They are
    /// found by conjugate gradients, preconditioned by the diagonal.
    pub fn complete(&self, r: &Term, row: &Row<'_>) -> Term {
        let Some(known) = &row.known else { return r.clone() };
        let (gaps, scale) = (known.complement(), self.diagonal().recip());
        let (mut r, mut descent) = (r.clone(), self.times(r) * &gaps * -1.0);
        let mut direction = &descent * &scale;
        let mut size = (&descent * &direction).sum();
        for _ in 0..STEPS {
            let change = self.times(&direction) * &gaps;
            let step = &size / ((&direction * &change).sum() + 1e-12);
            (r, descent) = (r + &direction * &step, descent - change * &step);
            let scaled = &descent * &scale;
            let new_size = (&descent * &scaled).sum();
            (direction, size) = (scaled + direction * (&new_size / (size + 1e-12)), new_size);
        }
        r
    }
}

impl Gaussian {
    /// That of a sample's features. The rest is as for [`Precision::fit`].
    pub fn fit(
        sample: &Sample<'_>,
        floor: &Array1<f32>,
        noise: f64,
    ) -> Result<(Self, Array1<f32>)> {
        let (row, mean) = (sample.row(), sample.means());
        let centred = row.where_known(&row.features - &mean);
        let (precision, variances) = Precision::fit(sample, &centred, floor, noise)?;
        Ok((Self { mean, precision }, variances))
    }

    /// That of a sample's features, by stochastic expectation-maximisation: in each of the `rounds`, the
    /// covariance is that of the completed rows plus that of a draw of their errors.
    pub fn fit_to_draws(
        sample: &Sample<'_>,
        floor: &Array1<f32>,
        rounds: usize,
        key: Key,
    ) -> Result<Self> {
        let (row, mean, known) = (sample.row(), sample.means(), sample.known_shares());
        let centred = row.where_known(&row.features - &mean);
        let inverse = |parts: &[Array2<f32>], diagonal: &Array1<f32>| {
            let of_block = |block: Range<usize>| {
                let mut s = Array2::from_diag(&diagonal.slice(s![block.clone()]).mapv(f64::from));
                parts.iter().for_each(|part| {
                    s += &covariance(part.slice(s![.., block.clone()]), sample.threads())
                });
                // This keeps it definite in `f32`, in any units.
                s.diag_mut().mapv_inplace(|s| s * (1.0 + 1e-4));
                let root = inverse_root(s.view());
                Layer::from_weights(
                    product(root.t(), root.view()).mapv(|p| p as f32),
                    Activation::Linear,
                )
            };
            Precision(Precision::blocks(mean.len()).map(of_block).collect())
        };
        let r = sample.compute(&centred)?;
        let lost = r.pow2().sum_axis(Axis(0)) / r.nrows() as f32 * (known.recip() - 1.0);
        let mut precision = inverse(&[r], &(lost + floor));
        for round in (0..rounds as u64).filter(|_| row.known.is_some()) {
            let completed = sample.compute_or(&precision.complete(&centred, &row), &centred)?;
            precision = inverse(&[completed, precision.errors(sample, key.child(round))?], floor);
            sample.finish_step()?;
        }
        Ok(Self { mean, precision })
    }

    /// The row's features less their means, with the likeliest values in its gaps.
    pub fn centred(&self, row: &Row<'_>) -> Term {
        self.precision.complete(&row.where_known(&row.features - &self.mean), row)
    }

    /// How far each of those `centred` features is from what the others imply.
    pub fn residuals(&self, centred: &Term) -> Term {
        self.precision.times(centred) * &self.precision.diagonal().recip()
    }
}

/// Independent standard normal numbers.
pub(crate) fn normal(shape: (usize, usize), key: Key) -> Array2<f32> {
    Array2::random_using(shape, StandardNormal, &mut Xoshiro256PlusPlus::seed_from_u64(key.0))
}
