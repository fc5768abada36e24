//! Class labels, and how much each class and each row counts.

use std::collections::BTreeSet;

use ndarray::ArrayView1;

use crate::error::{check_option, check_shape};
use crate::{Error, Result};

/// How much each class's rows count in a classifier's error.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ClassWeights {
    /// Every class counts the same in total, however few rows it has.
    Balanced,
    /// A positive weight for each of these labels, and 1 for the others. Only the ratios matter.
    Given(Vec<(usize, f64)>),
}

/// The distinct labels, in rising order.
pub(super) fn classes(labels: ArrayView1<'_, usize>) -> Result<Vec<usize>> {
    let classes: Vec<usize> =
        labels.iter().copied().collect::<BTreeSet<usize>>().into_iter().collect();
    match classes[..] {
        [label] => Err(Error::SingleClass { label }),
        _ => Ok(classes),
    }
}

/// Each label's place among the `classes`.
pub(super) fn indices(
    labels: ArrayView1<'_, usize>,
    classes: &[usize],
    what: &'static str,
) -> Result<Vec<u32>> {
    labels.iter().map(|&label| Ok(index(label, classes, what)? as u32)).collect()
}

fn index(label: usize, classes: &[usize], what: &'static str) -> Result<usize> {
    classes.binary_search(&label).map_err(|_| Error::UnknownLabel {
        what,
        label,
        classes: classes.to_vec(),
    })
}

/// Each of the `classes`' share of the rows with these `indices`, which count by their `weights`.
pub(super) fn shares(indices: &[u32], weights: Option<&[f32]>, classes: usize) -> Vec<f64> {
    let mut totals = vec![0.0; classes];
    for (row, &class) in indices.iter().enumerate() {
        totals[class as usize] += weights.map_or(1.0, |weights| f64::from(weights[row]));
    }
    let all: f64 = totals.iter().sum();
    totals.into_iter().map(|total| total / all).collect()
}

impl ClassWeights {
    /// The weight of each of the `classes`, which have these `shares`. The mean row's is 1.
    pub(super) fn of_each(&self, classes: &[usize], shares: &[f64]) -> Result<Vec<f64>> {
        let mut weights = vec![1.0; classes.len()];
        match self {
            Self::Balanced => {
                weights = shares
                    .iter()
                    .map(|&share| if share > 0.0 { share.recip() } else { 1.0 })
                    .collect()
            }
            Self::Given(given) => {
                for &(label, weight) in given {
                    check_option(
                        weight.is_normal() && weight > 0.0,
                        "a class weight",
                        weight,
                        "positive and finite",
                    )?;
                    weights[index(label, classes, "the class weights")?] = weight;
                }
            }
        }
        let mean: f64 = shares.iter().zip(&weights).map(|(share, weight)| share * weight).sum();
        Ok(weights.into_iter().map(|weight| weight / mean).collect())
    }
}

/// The caller's weights for this many `rows`, divided by the mean of those that are not 0.
pub(super) fn row_weights(given: &[f64], rows: usize) -> Result<Vec<f32>> {
    check_shape("row weights", rows, given.len())?;
    for &weight in given {
        check_option(
            weight >= 0.0 && weight.is_finite(),
            "a row weight",
            weight,
            "finite and at least 0",
        )?;
    }
    let largest = given.iter().copied().fold(0.0, f64::max);
    check_option(largest > 0.0, "the largest row weight", largest, "above 0")?;
    let counted = given.iter().filter(|&&weight| weight > 0.0).count();
    let mean = given.iter().map(|weight| weight / largest).sum::<f64>() / counted as f64;
    Ok(given.iter().map(|weight| (weight / largest / mean) as f32).collect())
}
