//! The network's prediction.

use ndarray::Array1;

use crate::Layer;
use crate::data::{Ranges, Scaler};
use crate::masked::Row;
use crate::model::{Refills, Term};

/// How a row's gaps are filled, and filled again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Filling {
    /// How often the guesses are put into the gaps for another pass through the network.
    pub refills: usize,
    /// The bounds of each column's guesses.
    pub low: Vec<f64>,
    pub high: Vec<f64>,
}

impl Filling {
    /// The last pass's guess of each number and indicator.
    pub(super) fn guesses(&self, layers: &[Layer], row: &Row<'_>) -> Term {
        let (rebuilt, shares) = (row.scaler.rebuilt(), row.shares());
        let pass = |inputs: &Term| softmax(inputs.through(layers), row) - &shares;
        let (low, high): (Vec<f32>, Vec<f32>) = self
            .ranges(row.scaler)
            .into_iter()
            .map(|(low, high)| (low as f32, high as f32))
            .unzip();
        let (low, high) = (Array1::from(low), Array1::from(high));
        let gaps = row.gaps.pick(row.sources[..rebuilt].to_vec());
        let (own, rest) =
            (row.inputs.pick(0..rebuilt), row.inputs.pick(rebuilt..row.inputs.width()));
        (0..self.refills).fold(pass(&row.inputs), |guesses, _| {
            pass(&Term::join([guesses.max(&low).min(&high) * &gaps + &own, rest.clone()]))
        })
    }

    /// The same refills, for training. It makes a random number of them, up to `most`.
    pub(super) fn in_training(&self, scaler: &Scaler, most: usize) -> Refills {
        Refills {
            count: self.refills.min(most),
            ranges: Ranges::new(self.ranges(scaler).into_iter()),
        }
    }

    /// The range of each number and indicator, in scaled units.
    fn ranges(&self, scaler: &Scaler) -> Vec<(f64, f64)> {
        let of_column = |j: usize| match &scaler.encoding {
            Some(encoding) if encoding.levels[j].is_some() => {
                vec![(-1.0, 1.0); encoding.span(j).len()]
            }
            _ => vec![(scaler.scale_cell(j, self.low[j]), scaler.scale_cell(j, self.high[j]))],
        };
        (0..scaler.len()).flat_map(of_column).collect()
    }
}

/// The `outputs`, with each category's scores turned into probabilities.
fn softmax(outputs: Term, row: &Row<'_>) -> Term {
    let (is_indicator, sources) = (row.is_indicator(), &row.sources[..outputs.width()]);
    if is_indicator.sum() == 0.0 {
        return outputs;
    }
    let odds = (&outputs - outputs.maxima(&row.spans).pick(sources.to_vec())).exp();
    let probabilities = &odds / odds.sums(&row.spans).pick(sources.to_vec());
    outputs * &(1.0 - &is_indicator) + probabilities * &is_indicator
}
