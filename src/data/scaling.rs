//! The rules for scaling columns, and how they are fitted.

use super::extents::{Extent, extents, stretch};
use super::{Findings, Rows, Scaler, Survey, Table};
use crate::{Error, Result};

/// How a network scales its columns. The fitted scaling is part of the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scaling {
    /// A z-score that a wild cell or an almost blank column cannot spoil.
    ///
    /// Let `t` be the 95th percentile of a column's non-zero distances from its median. The column
    /// is clipped to the median ± 10`t`, centred, and divided by the larger of its standard
    /// deviation and `t`/3. One common factor then makes the mean variance 1. For regression targets,
    /// `t` is raised until at most two cells are clipped, and one more for every 10,000 rows.
    #[default]
    Robust,
    /// A plain z-score: each column gets mean 0 and variance 1.
    Standard,
    /// The data as it is: the textbook method.
    None,
}

/// Where cells are clipped, in reaches from the median.
const CLIP: f64 = 10.0;

/// How the cells are checked while a scaling is fitted.
#[derive(Clone, Copy)]
pub(crate) struct Check {
    pub allow_missing: bool,
    /// What errors call the rows.
    pub what: &'static str,
    pub threads: usize,
}

impl Scaling {
    /// Fits the rule to `rows`, checks every cell, and surveys the rows in the new units.
    pub(crate) fn fit(
        self,
        rows: &mut Rows<'_>,
        columns: usize,
        check: Check,
    ) -> Result<(Scaler, Survey)> {
        match self.fit_sparing(rows, columns, check, None) {
            // A z-score is never large, but in reaches a wild cell can be.
            Err(Error::TooLarge { .. }) if self == Self::Standard => {
                self.fit_sparing(rows, columns, check, Some(1))
            }
            fitted => fitted,
        }
    }

    /// Like [`Self::fit`], for regression targets. Rare large targets are what a model is wanted
    /// for, so only a few stray ones are clipped.
    pub(crate) fn fit_targets(self, targets: Table<'_>, check: Check) -> Result<Scaler> {
        let rank = if self == Self::Robust { 3 + targets.rows() / 10_000 } else { 1 };
        Ok(self.fit_sparing(&mut Rows::Table(targets), targets.columns(), check, Some(rank))?.0)
    }

    /// With a `rank`, each column reaches at least to the cell that is that far down from its wildest.
    fn fit_sparing(
        self,
        rows: &mut Rows<'_>,
        columns: usize,
        check: Check,
        rank: Option<usize>,
    ) -> Result<(Scaler, Survey)> {
        let Check { allow_missing, what, threads } = check;
        let mut rough = Scaler::identity(columns);
        if self != Self::None {
            let mut extents = extents(rows, columns)?;
            rank.map_or(Ok(()), |rank| stretch(&mut extents, rows, 0.99 * CLIP, rank))?;
            rough = self.rough_scaler(&extents);
        }
        rough.allow_missing = allow_missing;
        let survey = Survey::take(rows, &rough, what, threads)?;
        if let Some(&column) = survey.find(|column| column.present == 0.0).first() {
            return Err(Error::EmptyColumn { column });
        }
        let reaches_clip =
            |low: f64, high: f64| self == Self::Robust && high.max(-low) > 0.9999 * CLIP;
        let findings = Findings {
            constant: survey.find(|column| column.low == column.high),
            clipped: survey.find(|column| reaches_clip(column.low, column.high)),
            missing: survey.find(|column| column.present < 1.0),
        };
        let mut scaler =
            if self == Self::None { rough.clone() } else { self.refine(&rough, &survey) };
        (scaler.rule, scaler.allow_missing, scaler.findings) = (self, allow_missing, findings);
        let survey = survey.rescaled(&rough, &scaler);
        Ok((scaler, survey))
    }

    /// Measures from the median in reaches, which brings any finite data near 1.
    fn rough_scaler(self, extents: &[Extent]) -> Scaler {
        let clip = if self == Self::Robust { CLIP } else { f64::MAX };
        let each = |value: &dyn Fn(&Extent) -> f64| extents.iter().map(value).collect();
        Scaler::new(
            each(&|extent| (extent.median - clip * extent.reach).max(f64::MIN)),
            each(&|extent| (extent.median + clip * extent.reach).min(f64::MAX)),
            each(&|extent| extent.median),
            each(&|extent| extent.reach),
        )
    }

    /// Centres on the means and divides by the deviations that `survey` found.
    fn refine(self, rough: &Scaler, survey: &Survey) -> Scaler {
        let least: f64 = if self == Self::Robust { 1.0 / 3.0 } else { 0.0 };
        let varying = survey.columns.iter().map(|column| column.variance).filter(|&v| v > 0.0);
        let variances: Vec<f64> =
            varying.map(|variance| variance / variance.max(least * least)).collect();
        let common = match variances.len() {
            0 => 1.0,
            count => (variances.iter().sum::<f64>() / count as f64).sqrt(),
        };
        let mut rule = rough.affine().clone();
        for (i, column) in survey.columns.iter().enumerate() {
            rule.centre[i] += column.mean * rule.spread[i];
            let spread = rule.spread[i] * column.variance.sqrt().max(least) * common;
            // Too small a spread has no reciprocal, and its column is as good as constant.
            rule.spread[i] = if spread.is_normal() { spread } else { 0.0 };
        }
        Scaler::new(rule.low, rule.high, rule.centre, rule.spread)
    }
}
