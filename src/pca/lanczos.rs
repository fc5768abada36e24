//! The leading eigenvectors of a matrix that is known only by its products: block Lanczos with
//! full orthogonalisation and thick restarts.

use ndarray::{Array2, ArrayView2, Axis, s};

use super::algebra::{GramSchmidt, product, project_out};
use super::eigen::Eigen;
use super::spectrum::Spectrum;
use crate::Result;

/// Multiplies a block of rows by a positive semi-definite matrix.
pub type Multiply<'a> = dyn FnMut(ArrayView2<'_, f64>) -> Result<Array2<f64>> + 'a;

/// What to look for, and how hard.
pub struct Lanczos {
    /// The eigenvectors wanted.
    pub count: usize,
    /// Vectors multiplied in a step. With `count` or more, no repeated eigenvalue is missed.
    pub block: usize,
    /// Vectors held before a restart, which keeps the better half. At least four blocks.
    pub capacity: usize,
    /// Steps before giving up.
    pub steps: usize,
    /// Whether to test for convergence only before restarts, because steps cost less than tests.
    pub cheap_steps: bool,
    /// The largest ‖A·v − λ·v‖ / λ that is accepted.
    pub tolerance: f64,
    /// That of the products. No residual need be smaller than this share of the largest λ.
    pub rounding: f64,
    pub threads: usize,
}

impl Lanczos {
    /// Solves a matrix of `side` × `side`. `None` if the steps run out.
    pub fn solve(&self, side: usize, multiply: &mut Multiply<'_>) -> Result<Option<Eigen>> {
        let (capacity, threads) = (self.capacity.min(side), self.threads);
        let mut gram_schmidt = GramSchmidt::new(threads);
        let mut basis = Array2::zeros((capacity, side));
        // The lower triangle of basis · A · basisᵀ.
        let mut projected = Array2::zeros((capacity, capacity));
        let mut held = 0;
        // Orthonormalising turns zeros into random directions.
        let mut next = Array2::zeros((self.block, side));

        for _ in 0..self.steps {
            let (old, width) = (held, self.block.min(side - held));
            held += width;
            let (known, mut fresh) = basis.slice_mut(s![..held, ..]).split_at(Axis(0), old);
            fresh.assign(&next.slice(s![..width, ..]));
            gram_schmidt.run(known.view(), fresh.view_mut())?;

            next = multiply(fresh.view())?;
            let known = basis.slice(s![..held, ..]);
            let overlaps = project_out(known, next.view_mut(), threads);
            projected.slice_mut(s![old..held, ..held]).assign(&overlaps.t());
            let full = held == side || (capacity < side && held + self.block > capacity);
            if self.cheap_steps && !full {
                continue;
            }

            let spectrum = Spectrum::of(projected.slice(s![..held, ..held]))?;
            let (values, mixes) = (&spectrum.values, spectrum.vectors(self.count, threads));
            // Only the newest block's product reaches outside the basis.
            let residuals = product(mixes.slice(s![.., old..]), next.view(), threads);
            let has_converged = residuals.outer_iter().zip(values).all(|(residual, value)| {
                let limit = self.tolerance * value.abs() + 2.0 * self.rounding * values[0];
                residual.dot(&residual).sqrt() <= limit
            });
            if held == side || has_converged {
                let vectors = product(mixes.view(), known, threads);
                return Ok(Some(Eigen { values: values[..self.count].to_vec(), vectors }));
            }

            if full {
                held = capacity / 2;
                let best = product(spectrum.vectors(held, threads).view(), known, threads);
                basis.slice_mut(s![..held, ..]).assign(&best);
                projected.fill(0.0);
                (0..held).for_each(|j| projected[[j, j]] = values[j]);
            }
        }
        Ok(None)
    }
}
