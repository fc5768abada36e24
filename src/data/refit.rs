//! Carrying a scaling over to new rows, when training continues.

use super::encoding::Levels;
use super::{Check, Rows, Scaler, Survey};
use crate::{Error, Result, Scaling};

impl Scaler {
    /// This scaler for further training on `rows`, and their survey. It stays as it is, except for
    /// what it would lose: a column that was constant and now varies, or that has moved out of the
    /// range that it had, is fitted anew; and a level that is seen for the first time gets its indicator.
    pub(crate) fn continued(
        &self,
        rows: &mut Rows<'_>,
        check: Check<'_>,
    ) -> Result<(Self, Survey)> {
        let mut scaler = self.clone();
        (scaler.allow_missing, scaler.findings.refitted) = (check.allow_missing, Vec::new());
        let survey = Survey::take(rows, &scaler, check.what, check.threads)?;
        for (column, counts) in self.count_levels(rows, check.what, true)?.into_iter().enumerate() {
            if let Some((levels, more)) = scaler
                .encoding
                .as_mut()
                .and_then(|encoding| encoding.levels[column].as_mut().zip(counts))
            {
                let counts = levels
                    .counts
                    .iter()
                    .zip(more)
                    .map(|(&old, more)| if old > 0 { old } else { more });
                *levels =
                    Levels::new(counts.collect(), levels.slots.clone(), levels.shares.clone());
            }
        }
        let suspects = Vec::from_iter((0..self.len()).filter(|&j| {
            survey.columns[j].present > 0.0 && self.may_lose(j, survey.columns[j].mean)
        }));
        if suspects.is_empty() {
            return Ok((scaler, survey));
        }

        let (fresh, _) = self.rule.fit_numbers(rows, check)?;
        let mut knees = self.knees().to_vec();
        // The pixels of a channel share their fate.
        let suspects = if self.channels.is_some() { (0..self.len()).collect() } else { suspects };
        for j in suspects.into_iter().filter(|&j| fresh.spread()[j] > 0.0) {
            // A tail alone can pull the mean out, so it is the new centre that decides.
            if self.may_lose(j, self.scale_cell(j, fresh.centre()[j])) {
                scaler.findings.refitted.push(j);
                knees.get_mut(j).into_iter().for_each(|knee| *knee = fresh.knees()[j]);
                scaler.seen.get_mut(j).into_iter().for_each(|seen| *seen = fresh.seen[j]);
            }
        }
        let (new, refitted) = (fresh.affine(), scaler.findings.refitted.clone());
        scaler.findings.constant.retain(|j| !refitted.contains(j));
        let scaler = scaler.with_knees(&knees).edited(|rule| {
            for &j in &refitted {
                (rule.low[j], rule.high[j], rule.centre[j], rule.spread[j]) =
                    (new.low[j], new.high[j], new.centre[j], new.spread[j].max(rule.spread[j]));
            }
        });
        let survey = Survey::take(rows, &scaler, check.what, check.threads)?;
        Ok((scaler, survey))
    }

    /// Another `rule`, fitted to `rows`, that gives a network the same inputs as this scaler.
    pub(crate) fn replaced(
        &self,
        rule: Scaling,
        rows: &mut Rows<'_>,
        check: Check<'_>,
    ) -> Result<(Self, Survey)> {
        if self.encoding.as_ref().is_some_and(|encoding| !encoding.ramps.is_empty()) {
            return Err(Error::Conflict("a stack from `auto` keeps its scaling"));
        }
        let (mut scaler, survey) = rule.fit_numbers(rows, check)?;
        scaler.encoding = self.continued(rows, check)?.0.encoding;
        Ok((scaler, survey))
    }

    /// Whether a column is constant, or its `typical` scaled value lies beyond all that it has seen.
    fn may_lose(&self, column: usize, typical: f64) -> bool {
        // Without a record, the bounds are the most that it can have seen.
        let bounds =
            || (0.99 * self.scale_cell(column, f64::MIN), 0.99 * self.scale_cell(column, f64::MAX));
        let (low, high) =
            self.seen.get(column).map_or_else(bounds, |&(low, high)| (low - 1.0, high + 1.0));
        let is_scaled = self.rule != Scaling::None && !self.columns()[column].is_category();
        is_scaled && (self.spread()[column] == 0.0 || !(low..=high).contains(&typical))
    }

    /// The inputs that are always 0 with this scaler, but not with a `later` one. Their weights are
    /// untrained.
    pub(crate) fn inputs_woken_by(&self, later: &Self) -> Vec<usize> {
        let start = |j: usize| self.encoding.as_ref().map_or(j, |encoding| encoding.span(j).start);
        let numbers = later.findings.refitted.iter().filter(|&&j| self.spread()[j] == 0.0);
        let mut inputs = Vec::from_iter(numbers.map(|&j| start(j)));
        for (old, new) in self.encoding.iter().zip(&later.encoding) {
            for (j, (old, new)) in old.levels.iter().zip(&new.levels).enumerate() {
                let modes = old
                    .iter()
                    .zip(new)
                    .flat_map(|(old, new)| old.modes().iter().zip(new.modes()).enumerate());
                inputs.extend(
                    modes
                        .filter(|(_, (old, new))| old.is_none() && new.is_some())
                        .map(|(slot, _)| start(j) + slot),
                );
            }
        }
        inputs
    }
}
