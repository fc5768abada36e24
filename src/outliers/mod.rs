//! Outlier detection: a row that a denoising autoencoder rebuilds badly is atypical.

mod model;
mod typical;

use ndarray::ArrayRef2;

use self::model::check_rate;
pub use self::model::{Blame, OutlierModel};
use crate::autoencoder::reconstruction::{self, Output, check_size};
use crate::backend::Compiled;
use crate::data::{OwnedTable, Rows, Scaler, Selection, Table};
use crate::error::{check_columns, check_rows};
use crate::model::{Architecture, Network};
use crate::random::Stream;
use crate::training::{Dataset, Defaults, Order, Setup, Trained, setup_options};
use crate::{Activation, Float, Noise, Result, Scaling, Stage};

const DEFAULT_RATE: f64 = 0.01;

// The small network that picks the rows for the real one.
const SCOUT_UNITS: usize = 16;
const SCOUT_STEPS: usize = 100;
const SCOUT_ROWS: usize = 4096;

/// Learns what typical rows look like, from rows that may include some outliers.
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

    /// The number of hidden units. The default is 128.
    pub fn hidden(self, units: usize) -> Self {
        Self { hidden: Some(units), ..self }
    }

    /// Keeps a copy of these normal rows, and sets the threshold on them. By default about a
    /// fifth of the rows is kept out of training for that. For data that drifts, give the latest rows.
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
        self.train(Table::of(x))
    }

    fn train(&self, x: Table<'_>) -> Result<OutlierModel> {
        let (training, hidden) = (&self.setup.training, self.hidden.unwrap_or(128));
        self.rate.map_or(Ok(()), check_rate)?;
        check_columns(x.columns())?;
        check_size(&[x.columns(), hidden])?;
        check_rows("an outlier detector", 2, x.rows())?;
        let z_scores = Setup { scaling: Some(Scaling::Standard), ..self.setup.clone() };
        let all = z_scores.prepare(Rows::Table(x), x.columns(), None)?;

        let mut order = Order::new(x.rows(), |_| false);
        order.shuffle(training.key().stream(Stream::Calibration));
        let rows: Vec<usize> = order.training().iter().map(|&row| row as usize).collect();
        let (held_out, rest) = rows.split_at(self.calibration_rows(x.rows()));
        let rest = typical::near_the_mean(&all, x, rest)?;
        let quick = Setup { training: training.trial(), ..self.setup.clone() };
        let sample = &rest[..rest.len().min(SCOUT_ROWS)];
        let scout = network(&quick, &all, x, sample, SCOUT_UNITS, SCOUT_STEPS)?;
        let rest = typical::well_rebuilt(&scout, x, &rest, all.threads)?;

        let model = network(&self.setup, &all, x, &rest, hidden, steps(rest.len(), x.columns()))?;
        let calibration = self.calibration.clone().unwrap_or_else(|| x.copy_rows(held_out));
        OutlierModel { rate: self.rate, ..model }.calibrated_on(calibration.table(), all.threads)
    }

    /// A fifth of the rows; up to half if the rate needs more, and fewer if that is already plenty.
    fn calibration_rows(&self, rows: usize) -> usize {
        let needed = self.rate.unwrap_or(DEFAULT_RATE).recip().ceil() as usize;
        match self.rate {
            _ if self.calibration.is_some() => 0,
            Some(_) if (rows / 5..=rows / 2).contains(&needed) => needed,
            _ => rows.div_ceil(5).min(needed.saturating_mul(100).max(10_000)),
        }
    }
}

/// Trains a denoising autoencoder on some `rows` of `x`. It is not yet calibrated.
fn network(
    setup: &Setup,
    all: &Dataset<'_>,
    x: Table<'_>,
    rows: &[usize],
    hidden: usize,
    steps: usize,
) -> Result<OutlierModel> {
    let (rows, stage) = (&typical::covering_every_column(x, rows), Stage::Layer(1));
    let mut selection = Selection { x, rows };
    let mut data = setup.prepare(Rows::Chunks(&mut selection), x.columns(), None)?;
    data.scaler = with_units_for_constants(&data.scaler, &all.scaler);

    let output = Output::like(&data, Activation::Linear);
    let layers = output.random_layers(hidden, Activation::Relu, setup.training.stage_key(stage));
    let noise = [Noise::Gaussian(0.2), Noise::Masking(0.25)];
    let mut problem =
        reconstruction::problem(stage, Architecture::new(layers), &noise, (&mut data, &output))?;
    problem.defaults = Defaults { steps, rate: 0.01, decoupled_decay: 0.1, ..Defaults::PLAIN };
    let Trained { layers, history } = problem.solve(&mut data, &setup.training)?;
    let network = Compiled::new(Network::new(data.scaler, layers, vec![history]));
    Ok(OutlierModel { network, calibration: Vec::new(), rate: None })
}

/// A column that is constant in the typical rows has no unit to measure a new value in. It gets its
/// deviation in all rows, or failing that a third of its size.
fn with_units_for_constants(typical: &Scaler, all: &Scaler) -> Scaler {
    let mut spreads = typical.affine().spread.clone();
    for (column, spread) in spreads.iter_mut().enumerate().filter(|(_, spread)| **spread == 0.0) {
        let sizes = [all.affine().spread[column], typical.affine().centre[column].abs() / 3.0];
        *spread = sizes.into_iter().find(|size| size.is_normal()).unwrap_or(1.0 / 3.0);
    }
    typical.with_spreads(spreads)
}

/// A short run, since a long one learns to rebuild the outliers too.
fn steps(rows: usize, columns: usize) -> usize {
    (50 * rows / (columns + 4)).min(60_000 / columns).clamp(100, 1500)
}
