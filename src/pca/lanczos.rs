//! The leading eigenvectors of a matrix that is known only by its products: block Lanczos with
//! full orthogonalisation and thick restarts.

use faer::{Mat, MatRef};

use super::algebra::{GramSchmidt, product, project_out};
use super::eigen::Eigen;
use crate::Result;

/// Multiplies a block of columns by a positive semi-definite matrix.
pub type Multiply<'a> = dyn FnMut(MatRef<'_, f64>) -> Result<Mat<f64>> + 'a;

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
        let mut basis = Mat::zeros(side, capacity);
        // The lower triangle of basisᵀ · A · basis.
        let mut projected = Mat::zeros(capacity, capacity);
        let mut held = 0;
        // Orthonormalising turns zeros into random directions.
        let mut next = Mat::zeros(side, self.block);

        for _ in 0..self.steps {
            let (old, width) = (held, self.block.min(side - held));
            held += width;
            let (known, mut fresh) = basis.get_mut(.., ..held).split_at_col_mut(old);
            fresh.copy_from(next.get(.., ..width));
            gram_schmidt.run(known.as_ref(), fresh.as_mut())?;

            next = multiply(fresh.as_ref())?;
            let overlaps = project_out(basis.get(.., ..held), next.as_mut(), threads);
            projected.get_mut(old..held, ..held).copy_from(overlaps.transpose());
            let full = held == side || (capacity < side && held + self.block > capacity);
            if self.cheap_steps && !full {
                continue;
            }

            let Eigen { mut values, vectors } = Eigen::complete(projected.get(..held, ..held))?;
            let leading = |count| product(basis.get(.., ..held), vectors.get(.., ..count), threads);

            // Only the newest block's product reaches outside the basis.
            let residuals = product(next.as_ref(), vectors.get(old.., ..self.count), threads);
            let limit =
                |j: usize| self.tolerance * values[j].abs() + 2.0 * self.rounding * values[0];
            if held == side || (0..self.count).all(|j| residuals.col(j).norm_l2() <= limit(j)) {
                values.truncate(self.count);
                return Ok(Some(Eigen { values, vectors: leading(self.count) }));
            }

            if full {
                let best = leading(capacity / 2);
                held = best.ncols();
                basis.get_mut(.., ..held).copy_from(best);
                projected.as_mut().fill(0.0);
                (0..held).for_each(|j| projected[(j, j)] = values[j]);
            }
        }
        Ok(None)
    }
}
