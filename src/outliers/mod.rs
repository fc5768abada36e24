//! Outlier detection. A row is atypical if it is badly rebuilt in any of three `views`: each cell from the
//! rest of its row, the row from its nearest prototype, and each value from its own column.

mod blame;
mod cells;
mod fit;
mod folds;
mod marginals;
mod model;
mod prototypes;
mod screen;
mod units;
mod views;

use ndarray::{ArrayRef2, ArrayView1};

pub use self::blame::Blame;
pub use self::model::OutlierModel;
use self::model::check_rate;
use self::units::{floors, units};
#[cfg(feature = "files")]
pub(crate) use self::{
    cells::Cells,
    marginals::{KNOTS, Marginals},
    prototypes::Prototypes,
    views::{Scales, Views},
};
use crate::data::{OwnedTable, Rows, Table};
use crate::error::{check_columns, check_option, check_rows};
use crate::model::check_widths;
use crate::training::{Setup, setup_options};
use crate::{Chunks, Float, Result};

const DEFAULT_RATE: f64 = 0.01;

/// How far a precision matrix is shrunk, as a share of each feature's variance given the others.
const NOISE: f64 = 0.5;

/// Learns what normal rows look like, and sets a threshold for a chosen rate of false alarms.
///
/// ```
/// use layerwise::{OutlierDetector, ndarray::{Array2, array}};
///
/// // The second column is twice the first.
/// let x = Array2::from_shape_fn((1000, 2), |(row, column)| (row * (column + 1)) as f64);
/// let detector = OutlierDetector::new().false_alarm_rate(0.01).fit(&x)?;
/// assert_eq!(detector.flags(&array![[400.0, 800.0], [900.0, 100.0]])?, array![false, true]);
/// # Ok::<(), layerwise::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OutlierDetector {
    rate: Option<f64>,
    contamination: f64,
    hidden: Option<usize>,
    calibration: Option<OwnedTable>,
    setup: Setup,
}

impl OutlierDetector {
    /// A detector that chooses its own width and budget.
    pub fn new() -> Self {
        Self::default()
    }

    /// The share of normal rows that may be flagged, between 0 and 1. The default is 0.01, or the
    /// smallest rate that the calibration rows allow if that is larger.
    pub fn false_alarm_rate(self, rate: f64) -> Self {
        Self { rate: Some(rate), ..self }
    }

    /// Says that up to this share of the training rows, from 0 to 0.5, are not normal. The strangest
    /// are then set aside. By default all rows count as normal, except for a few wild ones.
    pub fn contamination(self, share: f64) -> Self {
        Self { contamination: share, ..self }
    }

    /// The units in each of the network's two hidden layers. The default is 64.
    pub fn hidden(self, units: usize) -> Self {
        Self { hidden: Some(units), ..self }
    }

    /// Keeps a copy of these normal rows, and sets the threshold on them. By default it is set on
    /// the training rows, by cross-fitting. For data that drifts, give the latest rows.
    pub fn calibration<T: Float>(self, x: &ArrayRef2<T>) -> Self {
        Self { calibration: Some(Table::of(x).to_owned()), ..self }
    }

    setup_options!(and missing cells);

    /// Trains on the rows of `x`, and calibrates.
    ///
    /// # Errors
    /// If an option or a cell is invalid, there are fewer than two rows, or training diverges. Too
    /// few rows for the rate is not an error until [`flags`](OutlierModel::flags) is called.
    pub fn fit<T: Float>(&self, x: &ArrayRef2<T>) -> Result<OutlierModel> {
        self.check(x.ncols())?;
        check_rows("an outlier detector", 2, x.nrows())?;
        self.train(Rows::Table(Table::of(x)), x.ncols())
    }

    /// Like [`fit`](Self::fit), for more rows than memory holds, in any order.
    ///
    /// # Errors
    /// As for `fit`, or if the source fails or changes between readings.
    pub fn fit_chunks(&self, mut chunks: impl Chunks) -> Result<OutlierModel> {
        let mut rows = Rows::Chunks(&mut chunks);
        let columns = rows.columns()?;
        self.check(columns).and_then(|()| self.train(rows, columns))
    }

    fn check(&self, columns: usize) -> Result<()> {
        let share = self.contamination;
        check_option((0.0..=0.5).contains(&share), "the contamination", share, "from 0 to 0.5")?;
        self.rate.map_or(Ok(()), check_rate)?;
        check_columns(columns)?;
        check_widths(&[columns, self.hidden.unwrap_or(1)])
    }
}

/// The least of the `values` that at least this `share` of them do not exceed.
fn quantile(values: ArrayView1<'_, f32>, share: f64) -> f32 {
    let place = ((values.len() - 1) as f64 * share).ceil() as usize;
    *values.to_vec().select_nth_unstable_by(place, f32::total_cmp).1
}
