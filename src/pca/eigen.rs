//! The leading eigenvectors of a symmetric matrix that is held in memory.

use ndarray::{Array2, ArrayView1, ArrayView2, Axis};

use super::Keep;
use super::algebra::{product, transposed};
use super::lanczos::Lanczos;
use super::spectrum::Spectrum;
use crate::Result;

/// How large an eigenvalue the rounding of a matrix could have made along a vector.
pub type Noise<'a> = dyn Fn(ArrayView1<'_, f64>, f64) -> f64 + 'a;

/// Eigenvalues from the largest down, and an eigenvector in each row.
pub struct Eigen {
    pub values: Vec<f64>,
    pub vectors: Array2<f64>,
}

impl Eigen {
    /// Sets to zero the eigenvalues that rounding alone could have made: the solver's, or the matrix's
    /// `noise`, which is given a vector and the largest eigenvalue.
    pub fn zero_noise(&mut self, noise: &Noise<'_>) {
        let largest = self.values[0].abs();
        for (value, vector) in self.values.iter_mut().zip(self.vectors.outer_iter()) {
            if *value <= 4.0 * f64::EPSILON * largest + noise(vector, largest) {
                *value = 0.0;
            }
        }
        if !self.values.is_sorted_by(|a, b| a >= b) {
            let mut order: Vec<usize> = (0..self.values.len()).collect();
            order.sort_by(|&a, &b| self.values[b].total_cmp(&self.values[a]));
            self.vectors = self.vectors.select(Axis(0), &order);
            self.values = order.iter().map(|&index| self.values[index]).collect();
        }
    }

    /// Drops what is not to be kept. `total` is the sum of all eigenvalues.
    pub fn truncate(&mut self, keep: Keep, total: f64) {
        let count = keep.among(&self.values, total).unwrap_or(self.values.len());
        self.values.truncate(count);
        self.vectors.slice_axis_inplace(Axis(0), (..count).into());
    }
}

/// The eigenvectors to `keep` out of a `total`, from a lower triangle whose cells have this `rounding`.
///
/// A few out of many are found much sooner by iteration. If that drags on, all eigenvalues are computed.
pub fn dense_eigen(
    mut matrix: Array2<f64>,
    (keep, total): (Keep, f64),
    (rounding, noise): (f64, &Noise<'_>),
    threads: usize,
) -> Result<Eigen> {
    let side = matrix.nrows();
    // Twice the digits take twice the steps.
    let fewest_blocks = if rounding > f64::EPSILON { 24 } else { 48 };
    if let Keep::Count(count) = keep
        && let block = count.next_multiple_of(8)
        && side >= fewest_blocks * block
    {
        mirror(&mut matrix);
        let lanczos = Lanczos {
            count,
            block,
            capacity: (side / 4 / block).clamp(4, 8) * block,
            steps: side / block,
            cheap_steps: true,
            tolerance: 64.0 * rounding,
            rounding: f64::EPSILON,
            threads,
        };
        let multiply = &mut |block: ArrayView2<'_, f64>| {
            Ok(transposed(product(matrix.view(), transposed(block).view(), threads).view()))
        };
        if let Some(mut eigen) = lanczos.solve(side, multiply)? {
            eigen.zero_noise(noise);
            return Ok(eigen);
        }
    }
    let spectrum = Spectrum::of(matrix.view())?;
    drop(matrix);
    let leading = |count: usize| {
        let (values, vectors) =
            (spectrum.values[..count].to_vec(), spectrum.vectors(count, threads));
        let mut eigen = Eigen { values, vectors };
        eigen.zero_noise(noise);
        eigen
    };
    let mut eigen = leading(keep.among(&spectrum.values, total).unwrap_or(side));
    // A smaller eigenvalue may be real where a larger one is only noise.
    let is_real = |value: &f64| *value > 4.0 * f64::EPSILON * spectrum.values[0];
    if eigen.values.contains(&0.0) && spectrum.values.get(eigen.values.len()).is_some_and(is_real) {
        eigen = leading(side);
    }
    eigen.truncate(keep, total);
    Ok(eigen)
}

/// Copies the lower triangle to the upper one, in squares that stay in the cache.
fn mirror(matrix: &mut Array2<f64>) {
    let side = matrix.nrows();
    for first in (0..side).step_by(32) {
        for j in 0..side.min(first + 32) {
            (first.max(j)..side.min(first + 32)).for_each(|i| matrix[[j, i]] = matrix[[i, j]]);
        }
    }
}
