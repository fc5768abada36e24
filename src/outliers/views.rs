//! The three views of a row, and the one score that they make: the largest of them, on a common scale.

use ndarray::{Array1, Array2, ArrayView1};

use super::cells::{Cells, unseen_levels};
use super::marginals::Marginals;
use super::prototypes::{self, Prototypes};
use super::{floors, quantile};
use crate::masked::{Row, Sample, compute};
use crate::model::{Network, Term};
use crate::random::Key;
use crate::{Layer, Result};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Views {
    pub cells: Cells,
    pub prototypes: Prototypes,
    pub marginals: Marginals,
    pub scales: Scales,
}

/// The views' sizes `A`, `B` and `C` count as `cell × A`, `prototype × B` and `exp(offset + slope × C)`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Scales {
    pub cell: f32,
    pub prototype: f32,
    pub offset: f32,
    pub slope: f32,
}

impl Views {
    /// The closed forms, without the network and without scales.
    pub(super) fn fit(sample: &Sample<'_>, key: Key) -> Result<Self> {
        let floor = floors(sample, 1.0);
        Ok(Self {
            cells: Cells::fit(sample, &floor)?,
            prototypes: Prototypes::fit(sample, &floor, key)?,
            marginals: Marginals::fit(sample),
            scales: Scales::default(),
        })
    }

    pub fn score(&self, network: &Network) -> Term {
        let [a, b, c] = self.scales.apply(sizes(&self.parts_of_new_rows(network)));
        a.max(b).max(c)
    }

    /// The same bits with far less work, for a row that has no gap and no level that was never seen.
    pub(super) fn score_without_gaps(&self, network: &Network) -> Term {
        let parts = self.parts(&network.layers, &Row::new(&network.scaler, false));
        let [a, b, c] = self.scales.apply(sizes(&parts));
        a.max(b).max(c)
    }

    /// The three scaled sizes, and then each column's part in each view.
    pub(super) fn explanation(&self, network: &Network) -> Term {
        let parts = self.parts_of_new_rows(network);
        Term::join(self.scales.apply(sizes(&parts)).into_iter().chain(parts))
    }

    /// For each held-out row, what [`Scales::fit`] needs: the three sizes, and the squared distances
    /// from the nearest centre and from the mean.
    pub(super) fn measure(&self, layers: &[Layer], held_out: &Sample<'_>) -> Result<Array2<f32>> {
        let row = held_out.row();
        let from_centre = prototypes::residuals(&self.prototypes.codebooks[0], &row);
        let from_mean = row.where_known(&row.features - &self.cells.linear.mean);
        let distances = [from_centre, from_mean].map(|r| r.squared().sum());
        held_out.compute(&Term::join(sizes(&self.parts(layers, &row)).into_iter().chain(distances)))
    }

    /// Each column's part in each view. A cell's surprise is squared again, so that one wrong cell is
    /// not lost among many ordinary ones.
    fn parts(&self, layers: &[Layer], row: &Row<'_>) -> [Term; 3] {
        let others = [self.prototypes.surprises(row), self.marginals.surprises(row)];
        let [prototypes, marginals] = others.map(|parts| parts.sums(&row.spans));
        [self.cells.surprises(layers, row).squared(), prototypes, marginals]
    }

    /// The same for rows that may have any gap that is allowed, and levels that were never seen.
    fn parts_of_new_rows(&self, network: &Network) -> [Term; 3] {
        let row = Row::new(&network.scaler, network.scaler.allow_missing);
        let [cells, prototypes, marginals] = self.parts(&network.layers, &row);
        [cells.max(unseen_levels(&row).squared()), prototypes, marginals]
    }
}

fn sizes([cells, prototypes, marginals]: &[Term; 3]) -> [Term; 3] {
    [cells.sum(), prototypes.sum().max(0.0), marginals.sum() + 1.0].map(|sum| sum.sqrt())
}

impl Scales {
    /// From what [`Views::measure`] gave for rows that the views had not seen.
    pub(super) fn fit(measures: &Array2<f32>) -> Self {
        let [a, b, c, from_centre, from_mean] = std::array::from_fn(|j| measures.column(j));
        // Prototypes count as far as they explain the rows: a lot for clusters, and little for one cloud.
        let explained = (1.0 - typical(from_centre) / (typical(from_mean) + 1e-9)).max(0.0);
        let prototype = 6.0 * explained / typical(b).max(0.5);
        // However much that is, a row that is 1.5 times the cell view's 99% point reaches this view's.
        let heard = prototype * quantile(b, 0.99) / (1.5 * quantile(a, 0.99).max(0.5));
        let cell = typical(a).max(0.5).recip().max(heard);
        // The marginal view gets the mean of the others' logarithm, and half of its spread.
        let others =
            Array1::from_shape_fn(a.len(), |i| ((cell * a[i]).max(prototype * b[i]) + 0.01).ln());
        let slope = 0.5 * others.std(0.0) / c.std(0.0).max(0.1);
        Self { cell, prototype, offset: (others.sum() - slope * c.sum()) / c.len() as f32, slope }
    }

    fn apply(self, [a, b, c]: [Term; 3]) -> [Term; 3] {
        [a * self.cell, b * self.prototype, (c * self.slope + self.offset).min(20.0).exp()]
    }

    /// The score of each row of those `measures`.
    pub(super) fn scores(self, measures: &Array2<f32>) -> Result<Vec<f64>> {
        let sizes_and_distances = Term::inputs(measures.ncols());
        let [a, b, c] = self.apply([0, 1, 2].map(|view| sizes_and_distances.pick([view])));
        Ok(compute(&a.max(b).max(c), measures, 1)?.iter().map(|&score| score.into()).collect())
    }
}

/// The mean, with the highest 2% lowered to the rest.
fn typical(values: ArrayView1<'_, f32>) -> f32 {
    let most = quantile(values, 0.98);
    values.fold(0.0, |sum, value| sum + value.min(most)) / values.len() as f32
}
