//! A fitted outlier detector.

use std::fmt;

use ndarray::{Array1, ArrayRef2};

use super::DEFAULT_RATE;
use super::views::Views;
use crate::backend::{Compiled, Formula, network_accessors};
use crate::data::Table;
use crate::error::{check_option, check_rows};
use crate::model::{Network, Readout, summary, weight_count};
use crate::{Error, Float, Layer, Result};

/// Calibration scores are raised by this much, and by this share of themselves. A threshold is then never
/// a score that many rows have, where rounding would decide their flags.
const MARGIN: f64 = 1e-3;

/// Scores rows by how atypical they are, flags them, and says which columns are to blame.
///
/// Every method refuses rows of the wrong width, and names any cell that is infinite, too large, or
/// NaN where missing cells were not allowed.
#[derive(Clone, Debug, PartialEq)]
pub struct OutlierModel {
    pub(crate) network: Compiled,
    /// A detector from a file of format 1 has none, and scores by its network's reconstruction error.
    pub(crate) views: Option<Views>,
    /// The scores of the calibration rows, in rising order. There is at least one.
    pub(crate) calibration: Vec<f64>,
    /// The false-alarm rate that was asked for, if any.
    pub(crate) rate: Option<f64>,
    pub(crate) set_aside: usize,
}

impl OutlierModel {
    /// A detector that is not yet calibrated.
    pub(crate) fn new(network: Network, views: Option<Views>) -> Self {
        let formula = views.as_ref().map(|views| {
            let formula = Formula::new(&views.score(&network));
            match network.scaler.allow_missing {
                true => {
                    formula.or_without_gaps(&views.score_without_gaps(&network), &network.scaler)
                }
                false => formula,
            }
        });
        let network = Compiled::with_formula(network, formula);
        Self { network, views, calibration: Vec::new(), rate: None, set_aside: 0 }
    }

    /// Each row's score, which is at least 0. Higher is stranger. Scores compare only within one
    /// detector, and [`p_values`](Self::p_values) across detectors.
    pub fn scores<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array1<T>> {
        self.scores_on(x, self.network.threads)
    }

    /// The score of one row, [without allocating](crate#one-row-at-a-time).
    pub fn score_row<T: Float>(&self, row: &[T]) -> Result<T> {
        self.network.pipeline().number(row, self.score())
    }

    /// The p-value of one row, [without allocating](crate#one-row-at-a-time).
    pub fn p_value_row<T: Float>(&self, row: &[T]) -> Result<T> {
        Ok(self.p_value_of(self.score_row(row)?))
    }

    /// The flag of one row, [without allocating](crate#one-row-at-a-time).
    ///
    /// # Errors
    /// As for [`flags`](Self::flags).
    pub fn flag_row<T: Float>(&self, row: &[T]) -> Result<bool> {
        Ok(self.score_row(row)?.widen() > self.threshold()?)
    }

    /// For each row, the chance that a normal row scores at least as high: near 1 where the data is
    /// dense, and no less than `1 / (calibration rows + 1)`.
    pub fn p_values<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array1<T>> {
        Ok(self.scores(x)?.mapv(|score| self.p_value_of(score)))
    }

    /// Whether each row's score is above the [`threshold`](Self::threshold).
    ///
    /// # Errors
    /// Also if there were too few calibration rows for the rate.
    pub fn flags<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array1<bool>> {
        let threshold = self.threshold()?;
        Ok(self.scores(x)?.mapv(|score| score.widen() > threshold))
    }

    /// The share of normal rows that may be flagged.
    pub fn false_alarm_rate(&self) -> f64 {
        self.rate.unwrap_or(DEFAULT_RATE.max(self.p_value(self.calibration.len())))
    }

    /// The score above which a row is flagged: exactly when its p-value is at most the rate.
    ///
    /// # Errors
    /// If there were too few calibration rows for the rate. The error gives the smallest usable one.
    pub fn threshold(&self) -> Result<f64> {
        let (rate, rows) = (self.false_alarm_rate(), self.calibration.len());
        let lower = (1..=rows).rev().take_while(|&lower| self.p_value(lower) <= rate).last();
        lower.map(|lower| self.calibration[lower - 1]).ok_or(Error::RateTooSmall {
            rate,
            rows,
            smallest: self.p_value(rows),
        })
    }

    /// The same detector at another false-alarm rate.
    ///
    /// # Errors
    /// If the rate is not between 0 and 1.
    pub fn with_false_alarm_rate(&self, rate: f64) -> Result<Self> {
        check_rate(rate)?;
        Ok(Self { rate: Some(rate), ..self.clone() })
    }

    /// The same detector, calibrated on the normal rows of `x`, which must not have trained it.
    ///
    /// # Errors
    /// Also if `x` has no rows.
    pub fn recalibrate<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Self> {
        self.clone().calibrated_on(Table::of(x), self.network.threads)
    }

    /// How many training rows were set aside as not normal. Beyond 50,000 rows it is estimated from a sample.
    pub fn rows_set_aside(&self) -> usize {
        self.set_aside
    }

    /// The layers of the network that predicts hidden cells. Its inputs are the encoded columns, and
    /// then a flag for each that is hidden.
    pub fn layers(&self) -> &[Layer] {
        &self.network.layers
    }

    network_accessors!();

    fn score(&self) -> Readout<'_> {
        match self.views {
            Some(_) => Readout::Outputs,
            None => Readout::Error { scaler: self.scaler(), scaled: true },
        }
    }

    fn scores_on<T: Float>(&self, x: &ArrayRef2<T>, threads: usize) -> Result<Array1<T>> {
        self.network.pipeline().threads(threads).column(Table::of(x), self.score())
    }

    pub(super) fn calibrated_on(self, x: Table<'_>, threads: usize) -> Result<Self> {
        check_rows("calibration", 1, x.rows())?;
        let scores = match x {
            Table::F32(x) => self.scores_on(&x, threads)?.mapv(f64::from).to_vec(),
            Table::F64(x) => self.scores_on(&x, threads)?.to_vec(),
        };
        Ok(self.calibrated_by(scores))
    }

    pub(super) fn calibrated_by(self, mut scores: Vec<f64>) -> Self {
        scores
            .iter_mut()
            .for_each(|score| *score = (*score + MARGIN * (*score + 1.0)).min(f64::MAX));
        scores.sort_by(f64::total_cmp);
        Self { calibration: scores, ..self }
    }

    /// The conformal p-value of a row that scores higher than `lower` calibration rows.
    fn p_value(&self, lower: usize) -> f64 {
        (self.calibration.len() - lower + 1) as f64 / (self.calibration.len() + 1) as f64
    }

    fn p_value_of<T: Float>(&self, score: T) -> T {
        T::narrow(self.p_value(self.calibration.partition_point(|&normal| normal < score.widen())))
    }
}

pub(crate) fn check_rate(rate: f64) -> Result<()> {
    check_option(rate > 0.0 && rate < 1.0, "the false-alarm rate", rate, "between 0 and 1")
}

impl fmt::Display for OutlierModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        summary::network(f, "Outlier detector", &self.network, weight_count(self.layers()))?;
        if let Some(views) = &self.views {
            let centres: usize = views.prototypes.codebooks.iter().map(|book| book.nrows()).sum();
            write!(f, "\n  {centres} prototypes, and {} rows set aside", self.set_aside)?;
        }
        let (rate, rows) = (self.false_alarm_rate(), self.calibration.len());
        match self.threshold() {
            Ok(threshold) => write!(
                f,
                "\n  threshold {threshold:.4} for a false-alarm rate of {rate:.4}, from {rows} rows"
            ),
            Err(error) => write!(f, "\n  {error}"),
        }
    }
}
