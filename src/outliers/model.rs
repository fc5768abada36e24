//! A fitted outlier detector.

use std::fmt;

use ndarray::{Array1, Array2, ArrayRef2};

use super::DEFAULT_RATE;
use crate::backend::{Compiled, network_accessors};
use crate::data::Table;
use crate::error::{check_option, check_rows};
use crate::model::{Readout, summary, weight_count};
use crate::{Error, Float, Layer, Result};

/// Scores rows by how atypical they are, flags them, and says which columns are to blame.
///
/// Every method refuses rows of the wrong width, and names any cell that is infinite, too large, or
/// NaN where missing cells were not allowed.
#[derive(Clone, Debug, PartialEq)]
pub struct OutlierModel {
    pub(crate) network: Compiled,
    /// The scores of the calibration rows, in rising order. There is at least one.
    pub(crate) calibration: Vec<f64>,
    /// The false-alarm rate that was asked for, if any.
    pub(crate) rate: Option<f64>,
}

/// One column's part in a row's score.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Blame<T> {
    /// The column's number.
    pub column: usize,
    /// The row's value there.
    pub observed: T,
    /// What the model makes of the row there, in the same units.
    pub expected: T,
    /// What the column adds to the row's score.
    pub score: T,
}

impl OutlierModel {
    /// Each row's squared reconstruction error in scaled units. Higher is stranger.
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

    /// For each row, up to `columns` columns that add most to its score, the worst first. Missing
    /// cells are never blamed.
    pub fn blame<T: Float>(&self, x: &ArrayRef2<T>, columns: usize) -> Result<Vec<Vec<Blame<T>>>> {
        let (pipeline, scaler, width) = (self.network.pipeline(), self.scaler(), self.inputs());
        let expected: Array2<T> = pipeline.table(Table::of(x), Readout::Restored(scaler))?;
        let scores = pipeline.table(Table::of(x), Readout::CellErrors { scaler, scaled: true })?;
        let of_row = |row: usize| {
            let cell = |column: usize| Blame {
                column,
                observed: x[[row, column]],
                expected: expected[[row, column]],
                score: scores[[row, column]],
            };
            let mut cells: Vec<Blame<T>> =
                (0..width).map(cell).filter(|cell| !cell.observed.is_nan()).collect();
            cells.sort_by(|a, b| b.score.widen().total_cmp(&a.score.widen()));
            cells[..columns.min(cells.len())].to_vec()
        };
        Ok((0..x.nrows()).map(of_row).collect())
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

    /// The autoencoder's two layers.
    pub fn layers(&self) -> &[Layer] {
        &self.network.layers
    }

    network_accessors!();

    fn score(&self) -> Readout<'_> {
        Readout::Error { scaler: self.scaler(), scaled: true }
    }

    fn scores_on<T: Float>(&self, x: &ArrayRef2<T>, threads: usize) -> Result<Array1<T>> {
        self.network.pipeline().threads(threads).column(Table::of(x), self.score())
    }

    /// The scores of rows of either type.
    pub(super) fn wide_scores(&self, x: Table<'_>, threads: usize) -> Result<Vec<f64>> {
        Ok(match x {
            Table::F32(x) => self.scores_on(&x, threads)?.mapv(f64::from).to_vec(),
            Table::F64(x) => self.scores_on(&x, threads)?.to_vec(),
        })
    }

    pub(super) fn calibrated_on(self, x: Table<'_>, threads: usize) -> Result<Self> {
        check_rows("calibration", 1, x.rows())?;
        let mut calibration = self.wide_scores(x, threads)?;
        calibration.sort_by(f64::total_cmp);
        Ok(Self { calibration, ..self })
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
