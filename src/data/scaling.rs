//! The rules for scaling columns, and how they are fitted.

use std::ops::ControlFlow;

use super::encoding::Levels;
use super::extents::{Extent, extents, stretch};
use super::{Columns, Encoding, Findings, Rows, Scaler, Survey, Table};
use crate::{Error, Result};

/// How a network scales its columns. The fitted scaling is part of the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scaling {
    /// A z-score that a wild cell, a long tail or an almost blank column cannot spoil.
    ///
    /// Let `t` be the 95th percentile of a column's non-zero distances from its median, or ten times
    /// their median if that is less. The mean and standard deviation are those of the column clipped
    /// to the median ± 2`t`, and the deviation is at least `t`/3. One common factor then makes the
    /// mean variance 1. Beyond 2`t` and 3 deviations, cells are compressed logarithmically.
    ///
    /// Regression targets are not compressed. They are clipped at 10`t`, where `t` is raised until
    /// that affects at most two cells, and one more for every 10,000 rows.
    #[default]
    Robust,
    /// A plain z-score: each column gets mean 0 and variance 1.
    Standard,
    /// The data as it is: the textbook method.
    None,
}

// Distances from the median, in reaches.
/// Where the bulk of a column ends.
const BULK: f64 = 2.0;
/// Where a cell is worth a mention, and a target is clipped.
const WILD: f64 = 10.0;
/// Where an input is clipped. Compressed, that is about as far out as `WILD` is without compression.
const ABSURD: f64 = 1e9;

/// What a scaling is fitted to, and how the cells are checked meanwhile.
#[derive(Clone, Copy)]
pub(crate) struct Check<'a> {
    pub columns: &'a Columns,
    pub allow_missing: bool,
    /// What errors call the rows.
    pub what: &'static str,
    pub threads: usize,
    /// The channels of each pixel, if the rows are images.
    pub channels: Option<usize>,
}

impl Scaling {
    /// Fits the rule to `rows`, checks every cell, and surveys the rows in the new units.
    pub(crate) fn fit(self, rows: &mut Rows<'_>, check: Check<'_>) -> Result<(Scaler, Survey)> {
        let (mut scaler, survey) = self.fit_numbers(rows, check)?;
        let empty = survey.find(|column| column.present == 0.0 && check.channels.is_none());
        if let Some(&column) = empty.first() {
            return Err(check.columns.name_in(Error::EmptyColumn { column }));
        }
        let levels = scaler
            .count_levels(rows, check.what, false)?
            .into_iter()
            .map(|counts| counts.map(Levels::fit));
        scaler.encoding = Encoding::new(levels.collect(), Vec::new(), Vec::new());
        Ok((scaler, survey))
    }

    /// Like [`Self::fit`], without encoding the categories. A column may be empty.
    pub(super) fn fit_numbers(
        self,
        rows: &mut Rows<'_>,
        check: Check<'_>,
    ) -> Result<(Scaler, Survey)> {
        if let Some(channels) = check.channels {
            return self.fit_channels(rows, check, channels);
        }
        match self.fit_sparing(rows, check, None) {
            // A z-score is never large, but in reaches a wild cell can be.
            Err(Error::TooLarge { .. } | Error::InColumn { .. }) if self == Self::Standard => {
                self.fit_sparing(rows, check, Some(1))
            }
            fitted => fitted,
        }
    }

    /// Like [`Self::fit`], for regression targets. A mean is learned only on a linear scale, and rare
    /// large targets are what a model is wanted for, so only a few stray ones are clipped.
    pub(crate) fn fit_targets(self, targets: Table<'_>, check: Check<'_>) -> Result<Scaler> {
        let rank = if self == Self::Robust { 3 + targets.rows() / 10_000 } else { 1 };
        let (scaler, survey) = self.fit_sparing(&mut Rows::Table(targets), check, Some(rank))?;
        let empty = survey.find(|column| column.present == 0.0);
        empty
            .first()
            .map_or(Ok(scaler), |&column| Err(check.columns.name_in(Error::EmptyColumn { column })))
    }

    /// With a `rank`, nothing is compressed, and each column reaches at least to the cell that is that
    /// far down from its wildest.
    fn fit_sparing(
        self,
        rows: &mut Rows<'_>,
        check: Check<'_>,
        rank: Option<usize>,
    ) -> Result<(Scaler, Survey)> {
        let Check { columns, allow_missing, what, threads, .. } = check;
        let describe = |scaler: Scaler| {
            let mut scaler = scaler.with_columns(columns);
            (scaler.rule, scaler.allow_missing) = (self, allow_missing);
            scaler
        };
        let (mut scaler, mut extents_found) =
            (describe(Scaler::identity(columns.len())), Vec::new());
        if self != Self::None {
            extents_found = extents(rows, columns)?;
            rank.map_or(Ok(()), |rank| {
                stretch(&mut extents_found, (rows, columns), 0.99 * WILD, rank)
            })?;
            let (bulk, clip) = match (self, rank) {
                (Self::Robust, None) => (BULK, ABSURD),
                (Self::Robust, Some(_)) => (WILD, WILD),
                _ => (f64::MAX, f64::MAX),
            };
            let in_reaches = describe(in_reaches(&extents_found, columns, bulk));
            let survey = Survey::take(rows, &in_reaches, what, threads)?;
            scaler = describe(self.standardise(&extents_found, columns, clip, &survey));
            if clip == ABSURD {
                let knee = |(j, extent): (usize, &Extent)| match columns[j].is_category() {
                    true => f32::MAX,
                    false => (BULK * extent.reach * scaler.affine().factor[j]).max(3.0) as f32,
                };
                let knees = Vec::from_iter(extents_found.iter().enumerate().map(knee));
                scaler = scaler.with_knees(&knees);
            }
        }
        let survey = Survey::take(rows, &scaler, what, threads)?;
        scaler.seen = survey.columns.iter().map(|column| (column.low, column.high)).collect();
        scaler.findings = findings(&scaler, &survey, &extents_found);
        Ok((scaler, survey))
    }

    /// Centres on the means and divides by the deviations that a `survey` in reaches found.
    fn standardise(
        self,
        extents: &[Extent],
        columns: &Columns,
        clip: f64,
        survey: &Survey,
    ) -> Scaler {
        let least: f64 = if self == Self::Robust { 1.0 / 3.0 } else { 0.0 };
        let numbers =
            || survey.columns.iter().enumerate().filter(|&(j, _)| !columns[j].is_category());
        let varying = numbers().map(|(_, column)| column.variance).filter(|&v| v > 0.0);
        let variances: Vec<f64> =
            varying.map(|variance| variance / variance.max(least * least)).collect();
        let common = match variances.len() {
            0 => 1.0,
            count => (variances.iter().sum::<f64>() / count as f64).sqrt(),
        };
        in_reaches(extents, columns, clip).edited(|rule| {
            for (j, column) in numbers() {
                rule.centre[j] += column.mean * rule.spread[j];
                let spread = rule.spread[j] * column.variance.sqrt().max(least) * common;
                // Too small a spread has no reciprocal, and its column is as good as constant.
                rule.spread[j] = if spread.is_normal() { spread } else { 0.0 };
            }
        })
    }
}

/// Measures from the median in reaches, up to `clip` of them, which brings any finite data near 1.
fn in_reaches(extents: &[Extent], columns: &Columns, clip: f64) -> Scaler {
    Scaler::identity(columns.len()).edited(|rule| {
        for (j, &Extent { median, reach, .. }) in
            extents.iter().enumerate().filter(|&(j, _)| !columns[j].is_category())
        {
            (rule.low[j], rule.high[j]) =
                ((median - clip * reach).max(f64::MIN), (median + clip * reach).min(f64::MAX));
            (rule.centre[j], rule.spread[j]) = (median, reach);
        }
    })
}

/// What a `survey` in the `scaler`'s own units shows.
fn findings(scaler: &Scaler, survey: &Survey, extents: &[Extent]) -> Findings {
    let numbers =
        || extents.iter().enumerate().filter(|&(j, _)| !scaler.columns()[j].is_category());
    let reaching = |distance: f64| {
        let reaches = |&(j, extent): &(usize, &Extent)| {
            let [low, high] = [-0.999, 0.999]
                .map(|side| scaler.scale_cell(j, extent.median + side * distance * extent.reach));
            scaler.rule == Scaling::Robust
                && (survey.columns[j].low < low || survey.columns[j].high > high)
        };
        Vec::from_iter(numbers().filter(reaches).map(|(j, _)| j))
    };
    let compresses = !scaler.knees().is_empty();
    Findings {
        constant: survey.find(|column| column.low == column.high),
        clipped: reaching(if compresses { ABSURD } else { WILD }),
        missing: survey.find(|column| column.present < 1.0),
        long_tailed: if compresses { reaching(WILD) } else { Vec::new() },
        codes: numbers().filter_map(|(j, extent)| Some((j, extent.code?))).collect(),
        refitted: Vec::new(),
    }
}

impl Scaler {
    /// One `value` of a column, scaled.
    pub(crate) fn scale_cell(&self, column: usize, value: f64) -> f64 {
        let (rule, knee) =
            (self.affine(), self.knees().get(column).map_or(f64::MAX, |&knee| knee.into()));
        let z = (value.max(rule.low[column]).min(rule.high[column]) - rule.centre[column])
            * rule.factor[column];
        if z.abs() > knee { (knee + (z.abs() - knee).ln_1p()).copysign(z) } else { z }
    }

    /// For each category, how many of the `rows` have each level. `unlisted` levels may be allowed.
    pub(super) fn count_levels(
        &self,
        rows: &mut Rows<'_>,
        what: &'static str,
        unlisted: bool,
    ) -> Result<Vec<Option<Vec<u64>>>> {
        let columns = self.columns();
        let mut counts = Vec::from_iter(
            columns
                .iter()
                .map(|column| column.is_category().then(|| vec![0; column.levels().len()])),
        );
        if counts.iter().any(Option::is_some) {
            rows.read(self.len(), &mut |x| {
                self.check_levels(x, what, unlisted)?;
                for (j, counts) in counts
                    .iter_mut()
                    .enumerate()
                    .filter_map(|(j, counts)| Some((j, counts.as_mut()?)))
                {
                    let cells = (0..x.rows())
                        .map(|row| x.get(row, j))
                        .filter(|&cell| !columns[j].is_gap(cell));
                    cells.for_each(|cell| {
                        counts.get_mut(cell as usize).into_iter().for_each(|count| *count += 1)
                    });
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(counts)
    }

    /// Gives each number its ramps, and each column that had gaps a flag for them.
    pub(crate) fn enrich(&mut self, rows: &mut Rows<'_>) -> Result<()> {
        let sample = rows.with_sample(self.len(), |x, picked, _| self.scaled(x, picked))?;
        let levels =
            self.encoding.take().map_or(vec![None; self.len()], |encoding| encoding.levels);
        self.encoding = Encoding::new(
            levels,
            Encoding::ramps_for(sample.view(), self.columns(), self.knees()),
            self.findings.missing.clone(),
        );
        Ok(())
    }
}
