//! A fitted classifier.

use std::fmt;

use ndarray::{Array1, Array2, ArrayRef2};

use crate::backend::{Compiled, network_accessors};
use crate::data::Table;
use crate::data::findings::list;
use crate::model::{Readout, summary, weight_count};
use crate::{Float, Layer, Result};

/// A network that gives each row a class.
///
/// Every method refuses rows of the wrong width, and names any cell that is infinite, too large, or
/// NaN where missing cells were not allowed.
#[derive(Clone, Debug, PartialEq)]
pub struct Classifier {
    pub(crate) network: Compiled,
    pub(crate) classes: Vec<usize>,
    /// One for each class, or none.
    pub(crate) names: Vec<String>,
}

impl Classifier {
    /// The most probable label of each row.
    pub fn predict<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array1<usize>> {
        self.network.pipeline().labels(Table::of(x), &self.classes)
    }

    /// The probability of each class, in the order of [`classes`](Self::classes): `n × k`.
    pub fn probabilities<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.network.pipeline().table(Table::of(x), Readout::Probabilities)
    }

    /// The most probable label of one row, [without allocating](crate#one-row-at-a-time).
    pub fn predict_row<T: Float>(&self, row: &[T]) -> Result<usize> {
        self.network.pipeline().label(row, &self.classes)
    }

    /// Writes one row's probabilities into `out`, [without allocating](crate#one-row-at-a-time).
    pub fn probabilities_row<T: Float>(&self, row: &[T], out: &mut [T]) -> Result<()> {
        self.network.pipeline().row(row, out, Readout::Probabilities)
    }

    /// The labels that it was trained on, in rising order.
    pub fn classes(&self) -> &[usize] {
        &self.classes
    }

    /// The name of each of those classes, if [`class_names`](crate::FineTuner::class_names) gave any.
    pub fn class_names(&self) -> &[String] {
        &self.names
    }

    /// The chains of layers whose outputs, each times its weight, add up to the scores. There is one, of
    /// weight 1, unless the stack came from [`Pretrainer::auto`](crate::Pretrainer::auto).
    pub fn members(&self) -> Vec<(&[Layer], f32)> {
        self.network.chains()
    }

    /// The layers of all [`members`](Self::members), one after another. A member's last is linear. The
    /// scores feed a softmax, or a logistic if there is only one.
    pub fn layers(&self) -> &[Layer] {
        &self.network.layers
    }

    /// The number of weights, biases included.
    pub fn weight_count(&self) -> usize {
        weight_count(&self.network.layers)
    }

    network_accessors!();
}

impl fmt::Display for Classifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = format!("Classifier of {} classes,", self.classes.len());
        summary::network(f, &name, &self.network, self.weight_count())?;
        list(f, "classes", self.names.iter().map(|name| format!("{name:?}")))
    }
}
