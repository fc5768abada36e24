//! A fitted classifier.

use std::fmt;

use ndarray::{Array1, Array2, ArrayRef2};

use crate::data::{Scaler, Table, TableMut};
use crate::kernels::{View, loss};
use crate::network::{Pipeline, Room, weight_count};
use crate::{Float, History, Layer, Result, summary};

/// A network that gives each row a class.
///
/// Every method refuses rows of the wrong width, and names any cell that is infinite, too large, or
/// NaN where missing cells were not allowed.
#[derive(Clone, Debug, PartialEq)]
pub struct Classifier {
    pub(crate) scaler: Scaler,
    pub(crate) layers: Vec<Layer>,
    pub(crate) classes: Vec<usize>,
    pub(crate) history: Vec<History>,
}

impl Classifier {
    /// The most probable label of each row.
    pub fn predict<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array1<usize>> {
        let places: Array2<f64> = self.pipeline().results(Table::of(x), 1, &best_classes)?;
        Ok(places.column(0).mapv(|place| self.classes[place as usize]))
    }

    /// The probability of each class, in the order of [`classes`](Self::classes): `n × k`.
    pub fn probabilities<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.pipeline().table(x, self.classes.len(), &probabilities)
    }

    /// The most probable label of one row, [without allocating](crate#one-row-at-a-time).
    pub fn predict_row<T: Float>(&self, row: &[T]) -> Result<usize> {
        let mut place = [0.0_f64];
        self.pipeline().row(row, &mut place, 1, &best_classes)?;
        Ok(self.classes[place[0] as usize])
    }

    /// Writes one row's probabilities into `out`, [without allocating](crate#one-row-at-a-time).
    pub fn probabilities_row<T: Float>(&self, row: &[T], out: &mut [T]) -> Result<()> {
        self.pipeline().row(row, out, self.classes.len(), &probabilities)
    }

    /// The labels that it was trained on, in rising order.
    pub fn classes(&self) -> &[usize] {
        &self.classes
    }

    /// The layers. The last is linear, and feeds a softmax, or a logistic if it has one unit.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The number of weights, biases included.
    pub fn weight_count(&self) -> usize {
        weight_count(&self.layers)
    }

    /// The record of fine-tuning.
    pub fn history(&self) -> &[History] {
        &self.history
    }

    fn pipeline(&self) -> Pipeline<'_> {
        Pipeline::new(&self.scaler, &self.layers)
    }
}

fn best_classes(out: TableMut<'_>, scores: View<'_>, _: Room<'_>) {
    out.fill_column(|row| loss::best_class(scores.row(row)) as f64);
}

fn probabilities(out: TableMut<'_>, scores: View<'_>, room: Room<'_>) {
    let classes = scores.columns().max(2);
    let mut probabilities = room.spare.dense(scores.rows(), classes);
    loss::softmax(probabilities.view_mut(), scores);
    out.assign(probabilities.view());
}

impl fmt::Display for Classifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = format!("Classifier of {} classes,", self.classes.len());
        summary::network(f, &name, &self.scaler, &self.layers, self.weight_count(), &self.history)
    }
}
