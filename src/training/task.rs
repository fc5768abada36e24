//! What a method tells the training loop: how rows become inputs and targets, and the loss.

use crate::data::{Scaler, Table};
use crate::kernels::affine::Pick;
use crate::kernels::noise::Key;
use crate::kernels::{ViewMut, sums};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Loss {
    /// The squared error of a linear output. Any other output activation is trained on the loss
    /// that matches it (cross-entropy for the logistic), and its squared error is what is reported.
    Squared,
    /// The cross-entropy of a softmax. A target row is a distribution times the row's weight.
    CrossEntropy { classes: usize },
}

/// The rows that are in the network together: a step's, or one slab of them.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    pub x: Table<'a>,
    pub rows: &'a [u32],
    /// The same rows' numbers in the caller's table, of which `x` may be a partial copy.
    pub numbers: &'a [u32],
    /// The source of its noise. A validation batch has the same key in every epoch.
    pub key: Key,
    pub is_training: bool,
}

/// One thread's columns of a batch's inputs or targets. It may have none.
pub(crate) struct Slice<'a> {
    pub first_column: usize,
    pub cells: ViewMut<'a>,
}

impl Slice<'_> {
    /// Fills the slice from the scaled `rows` of `x`, with NaN for a missing cell.
    pub fn gather(&mut self, scaler: &Scaler, x: Table<'_>, rows: &[u32]) {
        if self.cells.columns() > 0 {
            scaler.gather(self.cells.view_mut(), x, Pick::Listed(rows), self.first_column);
        }
    }

    /// Like [`Slice::gather`], with 0 for a missing cell.
    pub fn gather_inputs(&mut self, scaler: &Scaler, x: Table<'_>, rows: &[u32]) {
        self.gather(scaler, x, rows);
        if scaler.allow_missing {
            sums::zero_missing(self.cells.view_mut());
        }
    }
}

/// What a task has filled in.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Loaded {
    #[default]
    Both,
    /// Only the inputs, which are the targets too.
    InputsAsTargets,
}

pub(crate) trait Task: Sync {
    /// Fills one thread's inputs and targets. Any division into slices must give the same cells.
    fn load(&self, batch: Batch<'_>, inputs: Slice<'_>, targets: Slice<'_>) -> Loaded;

    /// The class of each row, if held-out rows should be drawn from each class.
    fn classes(&self) -> Option<&[u32]> {
        None
    }
}
