//! Principal component analysis and the linear autoencoder, which differ only in centring.
//!
//! `solve` picks one of three solvers: `covariance`, `gram` or `iterative`. Each sees the data a
//! block at a time, centred and brought to about unit size in `f64`, so neither its offset nor its
//! magnitude costs accuracy. Work is cut by shape alone and summed in order, so the number of
//! threads changes no bit of the result.

mod algebra;
mod batches;
mod covariance;
mod eigen;
mod frame;
mod gram;
mod inference;
mod iterative;
mod lanczos;
mod model;
mod moments;
mod solve;
mod spectrum;

use ndarray::ArrayRef2;

pub use model::PcaModel;
pub use moments::PcaMoments;

use crate::error::{check_option, check_rows};
use crate::kernels::threads;
use crate::{Chunks, Error, Float, Result};

/// Principal component analysis: finds the directions in which the rows vary most.
///
/// ```
/// use layerwise::{Pca, ndarray::array};
///
/// let x = array![[2.0, 1.0], [1.0, 2.0], [-2.0, -1.0], [-1.0, -2.0]];
/// let pca = Pca::new(1).fit(&x)?;
/// assert_eq!(pca.encode(&x)?.dim(), (4, 1));
/// assert!((pca.explained_variance_ratio()[0] - 0.9).abs() < 1e-12);
/// # Ok::<(), layerwise::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Pca {
    keep: Keep,
    centre: bool,
    standardize: bool,
    whiten: bool,
    threads: usize,
}

impl Pca {
    /// Keeps this many components: at least 1, and at most the data's rows or columns.
    pub fn new(components: usize) -> Self {
        let keep = Keep::Count(components);
        Self { keep, centre: true, standardize: false, whiten: false, threads: usize::MAX }
    }

    /// Keeps the fewest components that explain this share of the variance: above 0, at most 1.
    ///
    /// A sum of ratios that rounds to just over 1 keeps every component that has any variance.
    pub fn keep_variance(share: f64) -> Self {
        Self { keep: Keep::Share(share), ..Self::new(1) }
    }

    /// Scales each code to variance 1 over the training rows. Off by default.
    ///
    /// A component without variance is scaled like the first one, so its code stays bounded.
    pub fn whiten(self, whiten: bool) -> Self {
        Self { whiten, ..self }
    }

    /// Divides each column by its standard deviation, so its unit does not matter. Off by default.
    ///
    /// Constant columns are left as they are. Reconstructions and errors keep the data's units.
    pub fn standardize(self, standardize: bool) -> Self {
        Self { standardize, ..self }
    }

    /// The most threads to fit on, the calling one included: at least 1. The default and the limit
    /// is the size of the current rayon pool. The model does not depend on it, and has
    /// [a limit of its own](PcaModel::with_threads).
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Fits to `x`, rows × columns.
    ///
    /// # Errors
    ///
    /// A count or share out of range, a thread count of 0, fewer than two rows or 2³² or more, no
    /// columns, a cell that is NaN, infinite or beyond ±1e300, a variance too large for `f64`, or a
    /// solver that does not converge.
    pub fn fit<T: Float>(&self, x: &ArrayRef2<T>) -> Result<PcaModel> {
        solve::fit_table(&self.checked()?, T::table(x.view()).check_size()?)
    }

    /// Fits to rows that need not fit in memory.
    ///
    /// Tall data of up to 4,096 columns is read once. Other data is read as often as needed.
    ///
    /// # Errors
    ///
    /// Those of [`fit`](Self::fit), the source's own, chunks of different widths, or a reading
    /// with another number of rows than the first.
    pub fn fit_chunks(&self, mut chunks: impl Chunks) -> Result<PcaModel> {
        solve::fit_chunks(&self.checked()?, &mut chunks)
    }

    /// The options to fit with, limited to the threads that there are.
    fn checked(&self) -> Result<Self> {
        self.keep.check_range()?;
        check_option(self.threads > 0, "the thread count", 0.0, "at least 1")?;
        Ok(Self { threads: threads::available(self.threads), ..*self })
    }
}

/// The best autoencoder of the form `W·Wᵀ·x`: [`Pca`] without centring.
///
/// Its model's components are the top eigenvectors of XᵀX, its variances are their eigenvalues
/// over n − 1, and its mean is zero.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct LinearAutoencoder(Pca);

impl LinearAutoencoder {
    /// Has this many hidden units: at least 1, and at most the data's rows or columns.
    pub fn new(components: usize) -> Self {
        Self(Pca { centre: false, ..Pca::new(components) })
    }

    /// The most threads to fit on, as in [`Pca::threads`].
    pub fn threads(self, threads: usize) -> Self {
        Self(self.0.threads(threads))
    }

    /// Fits to `x`, rows × columns.
    ///
    /// # Errors
    ///
    /// Those of [`Pca::fit`].
    pub fn fit<T: Float>(&self, x: &ArrayRef2<T>) -> Result<PcaModel> {
        self.0.fit(x)
    }

    /// Fits to rows that need not fit in memory.
    ///
    /// # Errors
    ///
    /// Those of [`Pca::fit_chunks`].
    pub fn fit_chunks(&self, chunks: impl Chunks) -> Result<PcaModel> {
        self.0.fit_chunks(chunks)
    }
}

/// How many components to keep.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Keep {
    Count(usize),
    Share(f64),
}

impl Keep {
    fn check_range(self) -> Result<()> {
        match self {
            Self::Count(count) => {
                check_option(count > 0, "the number of components", count as f64, "at least 1")
            }
            Self::Share(share) => {
                // A model's own ratios can sum to just over 1, by the rounding of `f32` products.
                let valid = share > 0.0 && share <= 1.0 + 1e-5;
                check_option(valid, "the share of variance", share, "above 0 and at most 1")
            }
        }
    }

    fn check_data(self, rows: usize, columns: usize) -> Result<()> {
        check_rows("finding components", 2, rows)?;
        match self {
            _ if columns == 0 => Err(Error::NoColumns),
            Self::Count(components) if components > rows.min(columns) => {
                Err(Error::TooManyComponents { components, rows, columns })
            }
            _ => Ok(()),
        }
    }

    /// How many of the leading eigenvalues, out of a `total`, to keep. `None` if they fall short.
    fn among(self, values: &[f64], total: f64) -> Option<usize> {
        match self {
            Self::Count(count) => Some(count),
            Self::Share(share) => {
                // Rounding must not make a share that is met exactly cost one more component.
                let mut missing = total * (share - 1e-14);
                let last = values.iter().position(|&value| {
                    missing -= value;
                    missing <= 0.0 || value == 0.0
                })?;
                Some(if values[last] == 0.0 { last.max(1) } else { last + 1 })
            }
        }
    }
}
