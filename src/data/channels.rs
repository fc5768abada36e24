//! Scaling images and signals. All pixels of a channel are scaled alike, because the same weights meet
//! them all.

use ndarray::Array2;

use super::{Check, Columns, Findings, Rows, Scaler, Survey, Table};
use crate::random::Key;
use crate::{Error, Result, Scaling};

/// The most cells that a scaling is fitted to.
const CELLS: usize = 1 << 18;

impl Scaling {
    /// Like [`Self::fit_numbers`], for rows of pixels that have this many `channels`.
    pub(super) fn fit_channels(
        self,
        rows: &mut Rows<'_>,
        check: Check<'_>,
        channels: usize,
    ) -> Result<(Scaler, Survey)> {
        let (columns, each) = (check.columns, check.columns.len() / channels);
        if columns.iter().any(|column| column.is_category()) {
            return Err(Error::Conflict("an image's pixels are numbers, not categories"));
        }
        let pixels = rows.with_sample(columns.len(), |x, picked, _| {
            let pixels = Key(0).spread(CELLS.div_ceil(channels), picked.len() * each);
            Array2::from_shape_fn((pixels.len(), channels), |(place, channel)| {
                let (row, pixel) = (picked[pixels[place] / each] as usize, pixels[place] % each);
                let column = pixel * channels + channel;
                // The survey names a bad cell, where its row and column are known.
                Some(x.get(row, column))
                    .filter(|&cell| cell.is_finite() && !columns[column].is_gap(cell))
                    .unwrap_or(f64::NAN)
            })
        })?;
        let unnamed = Columns::unnamed(channels);
        let of_pixels = Check { columns: &unnamed, allow_missing: true, channels: None, ..check };
        let fitted = self.fit_numbers(&mut Rows::Table(Table::of(&pixels)), of_pixels);
        // What this refuses, the survey below does too, and it names the image.
        let own = fitted.map_or_else(|_| Scaler::identity(channels), |(own, _)| own);

        let (rule, knees) = (own.affine(), own.knees().repeat(each));
        let [low, high, centre, spread] =
            [&rule.low, &rule.high, &rule.centre, &rule.spread].map(|values| values.repeat(each));
        let mut scaler =
            Scaler::new(low, high, centre, spread).with_columns(columns).with_knees(&knees);
        (scaler.rule, scaler.allow_missing, scaler.channels) =
            (self, check.allow_missing, Some(channels));
        let survey = Survey::take(rows, &scaler, check.what, check.threads)?;
        let seen = |channel: usize| {
            let own = survey.columns[channel..].iter().step_by(channels);
            own.fold((f64::MAX, f64::MIN), |(low, high), column| {
                (low.min(column.low), high.max(column.high))
            })
        };
        scaler.seen = Vec::from_iter((0..channels).map(seen)).repeat(each);
        scaler.findings =
            Findings { missing: survey.find(|column| column.present < 1.0), ..Findings::default() };
        Ok((scaler, survey))
    }
}
