//! What PCA needs to know of some rows, in a form that merges exactly.

use ndarray::{Array2, ArrayRef2};

use super::covariance::{Covariance, Scatter};
use super::{LinearAutoencoder, Pca, PcaModel, solve};
use crate::data::{Statistics, Table};
use crate::error::{check_columns, check_option, check_shape};
use crate::kernels::memory::check_room;
use crate::{Float, Result};

/// The counts of rows and columns, and the rounding.
const HEADER: usize = 3;

/// The count, means, ranges and centred products of some rows of d columns: about d² / 2 numbers.
///
/// Take them where each part of the data lies, merge them in any order, and fit. The model is that of all
/// rows together, to rounding.
///
/// ```
/// use layerwise::{Pca, PcaMoments, ndarray::array};
///
/// let pca = Pca::new(1);
/// let here = pca.moments(&array![[2.0, 1.0], [1.0, 2.0]])?;
/// let sent = pca.moments(&array![[-2.0, -1.0], [-1.0, -2.0]])?.to_vec();
/// let model = pca.fit_moments(&here.merge(&PcaMoments::from_slice(&sent)?)?)?;
/// assert!((model.explained_variance_ratio()[0] - 0.9).abs() < 1e-12);
/// # Ok::<(), layerwise::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct PcaMoments {
    columns: usize,
    /// `None` without rows.
    scatter: Option<Scatter>,
    /// That of the coarsest products in it.
    rounding: f64,
}

impl PcaMoments {
    /// The number of rows that they are of.
    pub fn rows(&self) -> usize {
        self.scatter.as_ref().map_or(0, |scatter| scatter.statistics.rows)
    }

    /// The number of columns, d.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The moments of these rows and the `other` ones together.
    ///
    /// # Errors
    /// If they have different numbers of columns.
    pub fn merge(mut self, other: &Self) -> Result<Self> {
        check_shape("columns", self.columns, other.columns)?;
        match (&mut self.scatter, &other.scatter) {
            (_, None) => return Ok(self),
            (None, _) => return Ok(other.clone()),
            (Some(ours), Some(theirs)) => {
                ours.merge(theirs.statistics.clone(), theirs.lower.view())
            }
        }
        Ok(Self { rounding: self.rounding.max(other.rounding), ..self })
    }

    /// All of it as plain numbers, to send to another process that has this version of the crate.
    pub fn to_vec(&self) -> Vec<f64> {
        let mut numbers = vec![self.rows() as f64, self.columns as f64, self.rounding];
        if let Some(Scatter { statistics: Statistics { origin, offset, low, high, .. }, lower }) =
            &self.scatter
        {
            numbers.extend([origin, offset, low, high].into_iter().flatten());
            (0..self.columns).for_each(|i| numbers.extend(lower.row(i).iter().take(i + 1)));
        }
        numbers
    }

    /// The inverse of [`to_vec`](Self::to_vec).
    ///
    /// # Errors
    /// If there are too few or too many `numbers`, or they cannot be moments.
    pub fn from_slice(numbers: &[f64]) -> Result<Self> {
        check_shape("numbers of moments", numbers.len().max(HEADER), numbers.len())?;
        let ([rows, columns, rounding], rest) =
            (std::array::from_fn(|i| numbers[i]), &numbers[HEADER..]);
        for (name, count, most) in [("the rows", rows, 9e15), ("the columns", columns, 1e9)] {
            let is_count = count.fract() == 0.0 && (0.0..=most).contains(&count);
            check_option(is_count, name, count, "a count, as in moments")?;
        }
        check_option((0.0..1.0).contains(&rounding), "the rounding", rounding, "from 0 to 1")?;
        let (rows, d) = (rows as usize, columns as usize);
        check_columns(d)?;
        let expected = if rows == 0 { 0 } else { d.saturating_mul(d + 9) / 2 };
        check_shape("numbers of moments", HEADER + expected, numbers.len())?;
        // Products are of columns that span at most 1.
        let (extremes, products) = rest.split_at(rest.len().min(4 * d));
        for (part, most) in [(extremes, 1e301), (products, 2.0 * rows as f64)] {
            let bad = part.iter().find(|number| number.is_nan() || number.abs() > most);
            check_option(
                bad.is_none(),
                "a moment",
                *bad.unwrap_or(&0.0),
                "one that rows can have",
            )?;
        }
        let scatter = (rows > 0).then(|| {
            let [origin, offset, low, high] = std::array::from_fn(|i| rest[i * d..][..d].to_vec());
            let statistics =
                Statistics { rows, origin, offset, low, high, ..Statistics::default() };
            Scatter::from_triangle(statistics, products)
        });
        for (j, own) in scatter.iter().flat_map(|own| (0..d).map(move |j| (j, own))) {
            let spread = own.statistics.range(j).min(own.lower[(j, j)]);
            check_option(spread >= 0.0, "a column's spread", spread, "at least 0")?;
        }
        Ok(Self { columns: d, scatter, rounding })
    }

    fn of(x: Table<'_>, threads: usize) -> Result<Self> {
        let columns = x.columns();
        check_columns(columns)?;
        check_room(columns.saturating_mul(columns).saturating_mul(2 * size_of::<f64>()))?;
        let mut covariance = Covariance::new(columns);
        if x.rows() > 0 {
            covariance.add(x, threads)?;
        }
        Ok(Self { columns, rounding: covariance.rounding, scatter: covariance.merged() })
    }
}

impl Pca {
    /// The moments of `x`, rows × columns, which may have no rows. Of the options, only
    /// [`threads`](Self::threads) matters to them.
    ///
    /// # Errors
    /// As for [`fit`](Self::fit), or if there is no memory for columns × columns numbers.
    pub fn moments<T: Float>(&self, x: &ArrayRef2<T>) -> Result<PcaMoments> {
        PcaMoments::of(Table::of(x).check_size()?, self.checked()?.threads)
    }

    /// Fits to the rows that have these `moments`.
    ///
    /// # Errors
    /// As for [`fit`](Self::fit).
    pub fn fit_moments(&self, moments: &PcaMoments) -> Result<PcaModel> {
        let options = self.checked()?;
        let Some(scatter) = moments.scatter.clone() else {
            return options.fit(&Array2::<f64>::zeros((0, moments.columns)));
        };
        let (frame, eigen) = scatter.solve(&options, moments.rounding)?;
        solve::model(&options, frame, eigen)
    }
}

impl LinearAutoencoder {
    /// Fits to the rows that have these `moments`, which [`Pca::moments`] takes.
    ///
    /// # Errors
    /// As for [`Pca::fit`].
    pub fn fit_moments(&self, moments: &PcaMoments) -> Result<PcaModel> {
        self.0.fit_moments(moments)
    }
}
