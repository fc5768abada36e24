//! Eigenvectors of a symmetric matrix that is held in memory.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{
    ComputeEigenvectors, SelfAdjointEvdParams, self_adjoint_evd, self_adjoint_evd_scratch,
};
use faer::{Auto, Mat, MatRef, Par};

use super::Keep;
use super::algebra::{product, reciprocal};
use super::lanczos::Lanczos;
use crate::{Error, Result};

/// Eigenvalues from the largest down, and an eigenvector in each column.
pub struct Eigen {
    pub values: Vec<f64>,
    pub vectors: Mat<f64>,
}

impl Eigen {
    /// All of them, from the lower triangle of a positive semi-definite matrix.
    pub fn complete(lower: MatRef<'_, f64>) -> Result<Self> {
        let side = lower.nrows();
        let largest = lower.norm_max();
        if largest < f64::MIN_POSITIVE {
            return Ok(Self { values: vec![0.0; side], vectors: Mat::identity(side, side) });
        }
        let mut matrix = lower * reciprocal(largest);
        mirror(&mut matrix);
        // Divide and conquer is quicker, but the QR algorithm is surer where eigenvalues repeat.
        let mut eigen = Self::decompose(matrix.as_ref(), 128)
            .or_else(|| Self::decompose(matrix.as_ref(), usize::MAX))
            .ok_or(Error::NoConvergence { components: side, dimensions: side })?;
        eigen.values.iter_mut().for_each(|value| *value *= largest);
        Ok(eigen)
    }

    /// Divides the problem down to a side of `smallest`. `None` unless the answer is right.
    fn decompose(matrix: MatRef<'_, f64>, smallest: usize) -> Option<Self> {
        let side = matrix.nrows();
        let (mut values, mut vectors) = (Diag::zeros(side), Mat::zeros(side, side));
        let params = SelfAdjointEvdParams { recursion_threshold: smallest, ..Auto::<f64>::auto() };
        let all = ComputeEigenvectors::Yes;
        let scratch = self_adjoint_evd_scratch::<f64>(side, all, Par::Seq, params.into());
        self_adjoint_evd(
            matrix,
            values.as_mut(),
            Some(vectors.as_mut()),
            Par::Seq,
            MemStack::new(&mut MemBuffer::new(scratch)),
            params.into(),
        )
        .ok()?;
        let values = values.column_vector().iter().rev().copied().collect();
        Some(Self { values, vectors: vectors.reverse_cols().to_owned() })
            .filter(|eigen| eigen.solves(matrix))
    }

    /// Whether VᵀV = I and A·V = V·Λ, tried on one irregular vector, which costs next to nothing.
    fn solves(&self, matrix: MatRef<'_, f64>) -> bool {
        let (side, vectors) = (matrix.nrows(), self.vectors.as_ref());
        let probe = Mat::from_fn(side, 1, |i, _| (i as f64 + 1.0).powi(2).sin());
        let stretched = Mat::from_fn(side, 1, |i, _| probe[(i, 0)] * self.values[i]);
        let mixed = product(vectors, probe.as_ref(), 1);
        let skew = product(vectors.transpose(), mixed.as_ref(), 1) - &probe;
        let residual = product(matrix, mixed.as_ref(), 1) - product(vectors, stretched.as_ref(), 1);
        let tolerance = 1e-12 * probe.norm_l2();
        skew.norm_l2() <= tolerance && residual.norm_l2() <= tolerance * self.values[0].abs()
    }

    /// Sets to zero the eigenvalues that rounding alone could have made: the solver's, or the
    /// `noise` that the matrix had along their vectors.
    pub fn zero_noise(&mut self, noise: impl Fn(&[f64]) -> f64) {
        let solver_noise = 4.0 * f64::EPSILON * self.values[0].abs();
        for (index, value) in self.values.iter_mut().enumerate() {
            if *value <= solver_noise + noise(self.vectors.col_as_slice(index)) {
                *value = 0.0;
            }
        }
        if !self.values.is_sorted_by(|a, b| a >= b) {
            let mut order: Vec<usize> = (0..self.values.len()).collect();
            order.sort_by(|&a, &b| self.values[b].total_cmp(&self.values[a]));
            let side = self.vectors.nrows();
            self.vectors = Mat::from_fn(side, order.len(), |i, j| self.vectors[(i, order[j])]);
            self.values = order.iter().map(|&index| self.values[index]).collect();
        }
    }

    /// Drops what is not to be kept. `total` is the sum of all eigenvalues.
    pub fn truncate(&mut self, keep: Keep, total: f64) {
        let count = keep.among(&self.values, total).unwrap_or(self.values.len());
        self.values.truncate(count);
        self.vectors.truncate(self.vectors.nrows(), count);
    }
}

/// At least the eigenvectors to `keep`, from a lower triangle whose cells have this `rounding`.
///
/// A few out of many are found much sooner by iteration. If that drags on, all are computed.
pub fn dense_eigen(
    mut matrix: Mat<f64>,
    keep: Keep,
    rounding: f64,
    threads: usize,
) -> Result<Eigen> {
    let side = matrix.nrows();
    // Twice the digits take twice the steps.
    let fewest_blocks = if rounding > f64::EPSILON { 12 } else { 24 };
    if let Keep::Count(count) = keep
        && let block = count.next_multiple_of(8)
        && side >= fewest_blocks * block
    {
        mirror(&mut matrix);
        let lanczos = Lanczos {
            count,
            block,
            capacity: (side / 4 / block).clamp(4, 8) * block,
            steps: 2 * side / block,
            cheap_steps: true,
            tolerance: 64.0 * rounding,
            rounding: f64::EPSILON,
            threads,
        };
        let multiply = &mut |block: MatRef<'_, f64>| Ok(product(matrix.as_ref(), block, threads));
        if let Some(eigen) = lanczos.solve(side, multiply)? {
            return Ok(eigen);
        }
    }
    Eigen::complete(matrix.as_ref())
}

/// Copies the lower triangle to the upper one.
fn mirror(matrix: &mut Mat<f64>) {
    for j in 0..matrix.ncols() {
        for i in 0..j {
            matrix[(i, j)] = matrix[(j, i)];
        }
    }
}
