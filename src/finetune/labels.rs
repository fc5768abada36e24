//! Class labels, and the weight of each class.

use std::collections::BTreeSet;

use ndarray::ArrayView1;

use crate::data::Answers;
use crate::error::check_option;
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

pub(super) struct Labels {
    /// Each row's place among the classes.
    pub indices: Vec<u32>,
    /// Each class's weight. The mean weight of a training row is 1.
    pub weights: Vec<f64>,
}

impl Labels {
    pub fn new(
        labels: ArrayView1<'_, usize>,
        classes: &[usize],
        rule: Option<&ClassWeights>,
    ) -> Result<Self> {
        let mut labels = Self {
            indices: indices(labels, classes, "the labels")?,
            weights: vec![1.0; classes.len()],
        };
        let shares = labels.shares();
        match rule {
            None => return Ok(labels),
            Some(ClassWeights::Balanced) => {
                labels.weights = shares
                    .iter()
                    .map(|&share| if share > 0.0 { share.recip() } else { 1.0 })
                    .collect();
            }
            Some(ClassWeights::Given(given)) => {
                for &(label, weight) in given {
                    check_option(
                        weight.is_normal() && weight > 0.0,
                        "a class weight",
                        weight,
                        "positive and finite",
                    )?;
                    labels.weights[index(label, classes, "the class weights")?] = weight;
                }
            }
        }
        let mean: f64 =
            shares.iter().zip(&labels.weights).map(|(share, weight)| share * weight).sum();
        labels.weights.iter_mut().for_each(|weight| *weight /= mean);
        Ok(labels)
    }

    /// Validation labels, with the same weights as these.
    pub fn weighted_alike(&self, labels: ArrayView1<'_, usize>, classes: &[usize]) -> Result<Self> {
        Ok(Self {
            indices: indices(labels, classes, "the validation labels")?,
            weights: self.weights.clone(),
        })
    }

    pub fn answers(&self) -> Answers<'_> {
        Answers::Labels { classes: &self.indices, weights: &self.weights }
    }

    /// The cross-entropy of the best prediction that ignores the row.
    pub fn baseline(&self) -> f64 {
        self.shares().iter().filter(|&&share| share > 0.0).map(|share| -share * share.ln()).sum()
    }

    /// Each class's share of the rows, after weighting.
    pub fn shares(&self) -> Vec<f64> {
        let mut shares = vec![0.0; self.weights.len()];
        for &class in &self.indices {
            shares[class as usize] += self.weights[class as usize] / self.indices.len() as f64;
        }
        shares
    }
}

fn indices(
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
