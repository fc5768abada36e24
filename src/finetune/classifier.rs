//! A fitted classifier.

use std::fmt;

use ndarray::{Array1, Array2, ArrayRef2};

use crate::data::Scaler;
use crate::kernels::{View, classes};
use crate::network::{Pipeline, Room, weight_count};
use crate::{Float, History, Layer, Result, summary};

/// A network that gives each row a class.
///
/// Every method refuses rows of the wrong width, and names any cell that is infinite, too large, or
/// NaN where missing cells were not allowed.
#[derive(Clone, Debug, PartialEq)]
pub struct Classifier {
    pub(crate) input: Scaler,
    pub(crate) layers: Vec<Layer>,
    pub(crate) classes: Vec<usize>,
    pub(crate) history: Vec<History>,
}

impl Classifier {
    /// The most probable label of each row.
    pub fn predict<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array1<usize>> {
        self.pipeline().column(x, &|out, scores, room| self.label(out, scores, room))
    }

    /// The probability of each class, in the order of [`classes`](Self::classes): `n × k`.
    pub fn probabilities<T: Float>(&self, x: &ArrayRef2<T>) -> Result<Array2<T>> {
        self.pipeline().table(x, self.classes.len(), &probabilities)
    }

    /// The most probable label of one row, [without allocating](crate#one-row-at-a-time).
    pub fn predict_row<T: Float>(&self, row: &[T]) -> Result<usize> {
        let mut label = [0];
        self.pipeline()
            .row(row, &mut label, 1, &|out, scores, room| self.label(out, scores, room))?;
        Ok(label[0])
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
        Pipeline::new(&self.input, &self.layers)
    }

    fn label(&self, labels: &mut [usize], scores: View<'_>, room: Room<'_>) {
        classes::best(labels, scores, room.spare[0]);
        labels.iter_mut().for_each(|label| *label = self.classes[*label]);
    }
}

fn probabilities<T: Float>(out: &mut [T], scores: View<'_>, room: Room<'_>) {
    let [spare, scratch] = room.spare;
    let mut probabilities = spare.dense(scores.rows(), scores.columns().max(2));
    classes::softmax(probabilities.view_mut(), scores, scratch);
    T::cells(out).assign(probabilities.view());
}

impl fmt::Display for Classifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = format!("Classifier of {} classes,", self.classes.len());
        summary::network(f, &name, &self.input, &self.layers, self.weight_count(), &self.history)
    }
}
