//! Imputation. A gap is filled by a `mix` of two predictions from the rest of its row: that of a network,
//! which improves on its own guesses pass after pass, and a `linear` one.

mod draws;
mod fit;
mod held;
mod linear;
mod mix;
mod model;
mod network;

use ndarray::ArrayRef2;

pub use self::model::ImputerModel;
pub(crate) use self::network::Filling;
#[cfg(feature = "files")]
pub(crate) use self::{
    linear::{Linear, Rare},
    mix::Mix,
};
use crate::data::{Rows, Table};
use crate::training::{Setup, setup_options, validation_option};
use crate::{Chunks, Float, Result};

/// Learns to fill missing cells, marked by NaN, from rows that may have gaps themselves.
///
/// ```
/// use layerwise::{Imputer, ndarray::{Array2, array}};
///
/// // The second column is twice the first.
/// let x = Array2::from_shape_fn((200, 2), |(row, column)| (row * (column + 1)) as f64);
/// let filled = Imputer::new().fit(&x)?.impute(&array![[50.0, f64::NAN]])?;
/// assert_eq!(filled[[0, 0]], 50.0);
/// assert!((filled[[0, 1]] - 100.0).abs() < 15.0);
/// # Ok::<(), layerwise::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Imputer {
    hidden: Option<usize>,
    setup: Setup,
}

impl Default for Imputer {
    fn default() -> Self {
        Self { hidden: None, setup: Setup { allow_missing: Some(true), ..Setup::default() } }
    }
}

impl Imputer {
    /// An imputer that chooses its own width and budget.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of hidden units. The default is four for each number or level but at most one for
    /// each row, and from 256 to 2,048.
    pub fn hidden(self, units: usize) -> Self {
        Self { hidden: Some(units), ..self }
    }

    setup_options!();
    validation_option!();

    /// Trains on the rows of `x`. Missing cells are left out of the error.
    ///
    /// # Errors
    /// If an option is invalid, a cell is infinite, a column has no value at all, there are no
    /// rows, or training diverges.
    pub fn fit<T: Float>(&self, x: &ArrayRef2<T>) -> Result<ImputerModel> {
        self.train(Rows::Table(Table::of(x)), x.ncols())
    }

    /// Like [`fit`](Self::fit), for more rows than memory holds, in any order.
    ///
    /// # Errors
    /// As for `fit`, or if the source fails or changes between readings.
    pub fn fit_chunks(&self, mut chunks: impl Chunks) -> Result<ImputerModel> {
        let mut rows = Rows::Chunks(&mut chunks);
        let columns = rows.columns()?;
        self.train(rows, columns)
    }
}
