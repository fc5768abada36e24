//! The fitted model.

use std::fmt;

use ndarray::{Array1, Array2, ArrayRef2, ArrayView1, ArrayView2, Axis};

use super::inference::{Runtime, Wanted};
use crate::{Float, Result};

/// k components of d columns, fitted by [`Pca`](crate::Pca) or
/// [`LinearAutoencoder`](crate::LinearAutoencoder).
///
/// A row's result has the same bits whether it comes alone or in a batch. Every method that takes
/// data refuses the wrong number of columns, a buffer of the wrong length, NaN, infinity, and a
/// result too large for `T`.
#[derive(Clone, Debug, PartialEq)]
pub struct PcaModel {
    // code = ((x − mean) / scale) · componentsᵀ / code_scale
    pub(crate) mean: Array1<f64>,
    pub(crate) scale: Array1<f64>,
    pub(crate) components: Array2<f64>,
    pub(crate) code_scale: Array1<f64>,

    pub(crate) variance: Array1<f64>,
    pub(crate) variance_ratio: Array1<f64>,
    pub(crate) constant_columns: Vec<usize>,
    pub(crate) rows: usize,
    pub(crate) centred: bool,
    pub(crate) standardized: bool,
    pub(crate) whitened: bool,
    pub(crate) runtime: Runtime,
}

impl PcaModel {
    /// Limits the threads that a batch is shared between, the calling one included; 0 counts as 1.
    /// The default and the limit is the size of the current rayon pool. Results do not depend on it,
    /// so it is neither saved nor compared.
    #[must_use]
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.runtime.threads = Some(threads);
        self
    }

    /// The number of columns, d.
    pub fn inputs(&self) -> usize {
        self.mean.len()
    }

    /// The number of rows that it was fitted on.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Whether each code is scaled to variance 1.
    pub fn is_whitened(&self) -> bool {
        self.whitened
    }

    /// Whether each column is divided by its standard deviation.
    pub fn is_standardized(&self) -> bool {
        self.standardized
    }

    /// The components, k × d: orthonormal rows by falling variance, each with its largest loading
    /// positive.
    pub fn components(&self) -> ArrayView2<'_, f64> {
        self.components.view()
    }

    /// The variance along each of the k components, over n − 1. It is 0 if within rounding of that,
    /// and in standardised units if the columns were standardised.
    pub fn explained_variance(&self) -> ArrayView1<'_, f64> {
        self.variance.view()
    }

    /// Each of the k components' share of the data's whole variance; 0 if there is none.
    pub fn explained_variance_ratio(&self) -> ArrayView1<'_, f64> {
        self.variance_ratio.view()
    }

    /// What is subtracted from the d columns: their means, or zeros in a linear autoencoder.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        self.mean.view()
    }

    /// What the d columns are divided by: their standard deviations if standardised, or ones.
    pub fn scale(&self) -> ArrayView1<'_, f64> {
        self.scale.view()
    }

    /// The columns that had one value in all training rows.
    pub fn constant_columns(&self) -> &[usize] {
        &self.constant_columns
    }

    /// Compresses rows × d to codes, rows × k.
    pub fn encode<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.apply(x, Wanted::Codes)
    }

    /// Expands codes, rows × k, to rows × d in the data's units.
    pub fn decode<T: Float>(&self, codes: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.apply(codes, Wanted::Decoded)
    }

    /// Encodes and decodes rows × d.
    pub fn reconstruct<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.apply(x, Wanted::Reconstruction)
    }

    /// Each row's squared distance from its reconstruction, in the data's units.
    pub fn errors<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array1<T>> {
        Ok(self.apply(x, Wanted::Errors)?.remove_axis(Axis(1)))
    }

    /// Each cell's squared error, rows × d. A row of these sums to its entry in
    /// [`errors`](Self::errors).
    pub fn column_errors<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.apply(x, Wanted::ColumnErrors)
    }

    /// Writes the k codes of one `row` of d into `code`, [without allocating](crate#one-row-at-a-time).
    pub fn encode_row<T: Float>(&self, row: &[T], code: &mut [T]) -> Result<()> {
        self.apply_row(row, code, Wanted::Codes)
    }

    /// Expands one `code` of k into the d cells of `out`, [without allocating](crate#one-row-at-a-time).
    pub fn decode_row<T: Float>(&self, code: &[T], out: &mut [T]) -> Result<()> {
        self.apply_row(code, out, Wanted::Decoded)
    }

    /// Writes the reconstruction of one `row` of d into the d cells of `out`,
    /// [without allocating](crate#one-row-at-a-time).
    pub fn reconstruct_row<T: Float>(&self, row: &[T], out: &mut [T]) -> Result<()> {
        self.apply_row(row, out, Wanted::Reconstruction)
    }

    /// The squared distance of one `row` of d from its reconstruction,
    /// [without allocating](crate#one-row-at-a-time).
    pub fn error_row<T: Float>(&self, row: &[T]) -> Result<T> {
        let mut error = [T::zero()];
        self.apply_row(row, &mut error, Wanted::Errors).map(|()| error[0])
    }
}

impl fmt::Display for PcaModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (components, columns) = self.components.dim();
        let method = if self.centred { "PCA" } else { "Linear autoencoder" };
        write!(f, "{method} {columns} → {components}, fitted on {} rows", self.rows)?;
        if self.standardized {
            write!(f, ", standardised")?;
        }
        if self.whitened {
            write!(f, ", whitened")?;
        }
        let whole = if self.centred { "variance" } else { "sum of squares" };
        write!(f, "\n  keeps {:.1}% of the {whole}", 100.0 * self.variance_ratio.sum())?;
        crate::data::findings::list(
            f,
            "constant",
            self.constant_columns.iter().map(|j| format!("column {j}")),
        )
    }
}
