//! The units in which a detector measures, and the least variance that it grants a feature.

use ndarray::Array1;

use crate::data::Scaler;
use crate::masked::{Sample, with_gap_flags};

/// Where compression starts at the earliest. How far out a cell lies is just what a detector is after.
const KNEE: f32 = 10.0;
/// Where a cell is clipped, so that any finite one has a finite score.
const FURTHEST: f64 = 1e9;

/// A `fitted` scaling as a detector needs it. A constant column's unit is a thousandth of its value.
pub(super) fn units(fitted: &Scaler) -> Scaler {
    let scaler = fitted.edited(|rule| {
        for j in (0..fitted.len()).filter(|&j| !fitted.columns()[j].is_category()) {
            let sizes = [rule.spread[j], 1e-3 * rule.centre[j].abs()];
            rule.spread[j] = sizes.into_iter().find(|size| size.is_normal()).unwrap_or(1e-3);
            rule.low[j] = (rule.centre[j] - FURTHEST * rule.spread[j]).max(f64::MIN);
            rule.high[j] = (rule.centre[j] + FURTHEST * rule.spread[j]).min(f64::MAX);
        }
    });
    let knees = Vec::from_iter(fitted.knees().iter().map(|knee| knee.max(KNEE)));
    with_gap_flags(scaler.with_knees(&knees), Vec::new())
}

/// What is added to each feature's variance. One with just two values gets a twentieth of their
/// squared distance, so that a rare "yes" is not wild. One with a single value gets `constant`.
pub(super) fn floors(sample: &Sample<'_>, constant: f32) -> Array1<f32> {
    let (row, z, gaps) = (sample.row(), sample.features(), sample.gaps());
    let of_feature = |(feature, &column): (usize, &usize)| {
        let cells = z.column(feature).into_iter().zip(gaps.column(column));
        let mut values = cells.filter(|(_, gap)| **gap == 0.0).map(|(&value, _)| value);
        let first = values.next().unwrap_or(0.0);
        match values.find(|&value| value != first) {
            _ if row.levels(column).is_some() => 0.05,
            None => constant,
            Some(second) if values.all(|value| value == first || value == second) => {
                0.05 * (first - second).powi(2)
            }
            Some(_) => 0.0,
        }
    };
    row.sources.iter().enumerate().map(of_feature).collect()
}
