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

/// A feature that mostly has one value counts as leaving it in at least this share of rows.
const RARE: f32 = 0.05;

/// What is added to each feature's variance, so that a rare level, "yes" or amount is not wild. A feature
/// with a single value gets `constant`.
pub(super) fn floors(sample: &Sample<'_>, constant: f32) -> Array1<f32> {
    let (row, z, gaps) = (sample.row(), sample.features(), sample.gaps());
    let of_feature = |(feature, &column): (usize, &usize)| {
        let cells = z.column(feature).into_iter().zip(gaps.column(column));
        let values = cells.filter(|(_, gap)| **gap == 0.0).map(|(&value, _)| value);
        if row.is_number(feature) { floor(values.collect()).unwrap_or(constant) } else { RARE }
    };
    row.sources.iter().enumerate().map(of_feature).collect()
}

/// The floor of a number with these `values`, unless they are all the same.
fn floor(mut values: Vec<f32>) -> Option<f32> {
    // Boyer and Moore's vote finds the value that most have, if there is one.
    let vote = |(usual, lead): (f32, usize), &value: &f32| match lead {
        0 => (value, 1),
        _ => (usual, if value == usual { lead + 1 } else { lead - 1 }),
    };
    let (count, (usual, _)) = (values.len() as f32, values.iter().fold((0.0, 0), vote));
    values.retain(|&value| value != usual);
    let (first, others) = (*values.first()?, values.len() as f32);
    // Two values are like a category's indicator.
    let is_switch = values.iter().all(|&value| value == first);
    let share = if is_switch { RARE } else { (RARE - others / count).max(0.0) };
    Some(share * values.iter().map(|value| (value - usual).powi(2)).sum::<f32>() / others)
}
