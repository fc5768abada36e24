//! The marginal view: how rare each value is in its own column. It sees rows with many unusual values.

use ndarray::{Array1, Array2, Axis};

use crate::masked::{Row, Sample};
use crate::model::Term;

/// The points of a histogram: 16 from a feature's lowest value to its highest, and an empty one beyond
/// each. It is filled and read by linear interpolation, so there are no edges for rounding to cross.
pub(crate) const KNOTS: usize = 18;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Marginals {
    /// Each feature's first knot, and the distance between its knots.
    pub start: Array1<f32>,
    pub step: Array1<f32>,
    /// Features × knots: `ln(the fullest knot's count / this one's)`.
    pub surprises: Array2<f32>,
}

impl Marginals {
    pub(super) fn fit(sample: &Sample<'_>) -> Self {
        let (z, sources) = (sample.features(), sample.row().sources);
        let low = z.fold_axis(Axis(0), f32::MAX, |&low, &z| if z < low { z } else { low });
        let high = z.fold_axis(Axis(0), f32::MIN, |&high, &z| if z > high { z } else { high });
        let step = (high - &low + 0.01) / (KNOTS - 3) as f32;
        let start = low - &step;
        let mut counts = Array2::<f32>::ones((z.ncols(), KNOTS));
        for (z, gaps) in z.outer_iter().zip(sample.gaps().outer_iter()) {
            for (j, z) in z.iter().enumerate() {
                let (place, known) = ((z - start[j]) / step[j], 1.0 - gaps[sources[j]]);
                let knot = (place as usize).min(KNOTS - 2);
                let beyond = (place - knot as f32).min(1.0);
                counts[[j, knot]] += known * (1.0 - beyond);
                counts[[j, knot + 1]] += known * beyond;
            }
        }
        let fullest = counts.fold_axis(Axis(1), 0.0, |most, count| count.max(*most));
        Self { start, step, surprises: (fullest.insert_axis(Axis(1)) / counts).ln() }
    }

    /// Each feature's surprise, and 0 for a gap.
    pub(super) fn surprises(&self, row: &Row<'_>) -> Term {
        let place = ((&row.features - &self.start) / &self.step).max(0.0).min((KNOTS - 1) as f32);
        let knot = place.floor().min((KNOTS - 2) as f32);
        let (beyond, firsts) = (place - &knot, (0..self.step.len()).map(|j| (j * KNOTS) as f32));
        let entry = knot + &Array1::from_iter(firsts);
        let table =
            Array1::from_iter(self.surprises.iter().copied()).insert_axis(Axis(1)).into_shared();
        let (left, right) = (entry.look_up(table.clone()), (entry + 1.0).look_up(table));
        row.where_known(&left + (right - &left) * beyond)
    }
}
