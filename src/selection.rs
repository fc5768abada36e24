//! Choosing a width by the error on held-out rows.

use ndarray::{ArrayRef2, ArrayView1};

use crate::error::{check_option, check_rows};
use crate::{AutoencoderModel, Float, Result};

/// Fits an autoencoder for each candidate width, and keeps the narrowest that does about as well
/// as the best on held-out rows. Errors are in the caller's units, so larger columns count for more.
///
/// ```
/// use layerwise::{Autoencoder, WidthSearch, ndarray::{Array2, s}};
///
/// // Six columns that are made of two.
/// let x = Array2::from_shape_fn((300, 6), |(row, column)| (row as f32 + column as f32).sin());
/// let (train, held_out) = (x.slice(s![..200, ..]), x.slice(s![200.., ..]));
/// let choice = WidthSearch::new(&[1, 2, 4])
///     .tolerance(0.05)
///     .run(&held_out, |width| Autoencoder::new(6, width).fit(&train))?;
/// assert_eq!(choice.width, 2);
/// # Ok::<(), layerwise::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct WidthSearch {
    widths: Vec<usize>,
    tolerance: f64,
}

/// What a [`WidthSearch`] found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WidthChoice {
    /// The chosen width.
    pub width: usize,
    /// The model of that width.
    pub model: AutoencoderModel,
    /// Each candidate in the order given, with the mean of its model's
    /// [`errors`](AutoencoderModel::errors) on the held-out rows, in the caller's units.
    pub errors: Vec<(usize, f64)>,
}

impl WidthSearch {
    /// A search among these candidates.
    pub fn new(widths: &[usize]) -> Self {
        Self { widths: widths.to_vec(), tolerance: 0.01 }
    }

    /// How much more error than the best candidate's a narrower one may have, as a share of the
    /// held-out rows' variance. The default is 0.01. With 0 the lowest error wins, which is nearly
    /// always that of the widest code.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Calls `fit` with each width, and measures its model on `held_out`, rows × columns, which
    /// must not have trained it.
    ///
    /// # Errors
    /// If there are no candidates or no rows, the tolerance is not from 0 to 1, `fit` fails, or a
    /// model refuses the rows.
    pub fn run<T: Float>(
        &self,
        held_out: &ArrayRef2<T>,
        mut fit: impl FnMut(usize) -> Result<AutoencoderModel>,
    ) -> Result<WidthChoice> {
        let is_share = (0.0..=1.0).contains(&self.tolerance);
        check_option(is_share, "the tolerance", self.tolerance, "from 0 to 1")?;
        check_option(!self.widths.is_empty(), "the number of candidates", 0.0, "at least 1")?;
        check_rows("choosing a width", 1, held_out.nrows())?;

        let (mut models, mut errors) = (Vec::new(), Vec::new());
        for &width in &self.widths {
            let model = fit(width)?;
            let total: f64 = model.errors(held_out)?.iter().map(|error| error.widen()).sum();
            errors.push((width, total / held_out.nrows() as f64));
            models.push(model);
        }
        let least = errors.iter().map(|&(_, error)| error).fold(f64::INFINITY, f64::min);
        let variance: f64 = held_out.columns().into_iter().map(variance).sum();
        let limit = least.max(least + self.tolerance * variance);
        let (&(width, _), model) = (errors.iter().zip(models))
            .filter(|((_, error), _)| *error <= limit)
            .min_by_key(|((width, _), _)| *width)
            .expect("the best candidate is within the limit");
        Ok(WidthChoice { width, model, errors })
    }
}

/// The error of predicting a column's mean. Like a model's, it counts a missing cell as 0.
fn variance<T: Float>(column: ArrayView1<'_, T>) -> f64 {
    let present = || column.iter().map(|cell| cell.widen()).filter(|cell| !cell.is_nan());
    let mean = present().sum::<f64>() / present().count() as f64;
    present().map(|cell| (cell - mean).powi(2)).sum::<f64>() / column.len() as f64
}
