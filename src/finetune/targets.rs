//! Labelled rows as the training loop sees them.

use super::labels::Labels;
use crate::Result;
use crate::data::{Rows, Scaler, Survey, Table};
use crate::training::{Batch, Corruption, Loaded, Loss, Slice, Task};

/// What each row should give.
pub(super) enum Targets<'a> {
    Labels(Labels),
    Values { values: Table<'a>, scaler: &'a Scaler, baseline: f64 },
}

impl<'a> Targets<'a> {
    pub fn values(values: Table<'a>, scaler: &'a Scaler, what: &'static str) -> Result<Self> {
        let baseline = Survey::take(&mut Rows::Table(values), scaler, what, 1)?.baseline();
        Ok(Self::Values { values, scaler, baseline })
    }

    pub fn loss(&self) -> Loss {
        match self {
            Self::Labels(labels) => Loss::CrossEntropy { classes: labels.weights.len() },
            Self::Values { .. } => Loss::Squared,
        }
    }

    /// The error of the best prediction that ignores the row.
    pub fn baseline(&self) -> f64 {
        match self {
            Self::Labels(labels) => labels
                .shares()
                .iter()
                .filter(|&&share| share > 0.0)
                .map(|share| -share * share.ln())
                .sum(),
            Self::Values { baseline, .. } => *baseline,
        }
    }
}

pub(super) struct Supervised<'a> {
    pub scaler: &'a Scaler,
    pub corruption: &'a Corruption,
    pub targets: Targets<'a>,
}

impl Task for Supervised<'_> {
    fn load(&self, batch: Batch<'_>, mut inputs: Slice<'_>, mut targets: Slice<'_>) -> Loaded {
        inputs.gather_inputs(self.scaler, batch.x, batch.rows);
        if batch.is_training {
            self.corruption.apply(inputs.cells, inputs.first_column, batch.key);
        }
        match &self.targets {
            Targets::Values { values, scaler, .. } => {
                targets.gather(scaler, *values, batch.numbers)
            }
            Targets::Labels(labels) => {
                targets.cells.flat_mut().fill(0.0);
                for (place, &row) in batch.numbers.iter().enumerate() {
                    let class = labels.indices[row as usize] as usize;
                    targets.cells.row_mut(place)[class] = labels.weights[class] as f32;
                }
            }
        }
        Loaded::Both
    }

    fn classes(&self) -> Option<&[u32]> {
        match &self.targets {
            Targets::Labels(labels) => Some(&labels.indices),
            Targets::Values { .. } => None,
        }
    }
}
