//! The default budget, regularisation and noise of fine-tuning.

use ndarray::{Array2, ArrayView1, Axis, Slice};

use super::labels::Labels;
use crate::backend::Pipeline;
use crate::data::{Scaler, Table};
use crate::model::Readout;
use crate::objective::Strength;
use crate::random::Key;
use crate::training::{Defaults, steps_for};
use crate::{Noise, Result};

/// Rows among which neighbours are looked for, and rows that they are looked for from.
const CANDIDATES: usize = 512;
const QUERIES: usize = 64;

pub(super) fn for_targets(rows: usize) -> Defaults {
    Defaults {
        batch_size: (rows / 8).clamp(32, 128),
        steps: steps_for(3000, rows),
        rate: 5e-3,
        decoupled_decay: 0.1,
        ..Defaults::PLAIN
    }
}

/// Classes far apart gain from small weights, but a fine boundary needs large ones.
pub(super) fn for_labels(rows: usize, gap: Gap) -> Defaults {
    let decoupled_decay = (0.025 * gap.0).clamp(0.05, 0.3);
    Defaults { steps: steps_for(6000, rows), dropout: 0.15, decoupled_decay, ..for_targets(rows) }
}

pub(super) fn for_pool(rows: usize, pool_rows: usize) -> Defaults {
    let steps = steps_for(3000, rows.max(pool_rows));
    Defaults { steps, rate: 3e-3, dropout: 0.1, decoupled_decay: 0.0, ..for_targets(rows) }
}

/// The median distance, in scaled units, from a labelled row to the nearest one of another class.
/// Images have a wide gap and gain from heavy noise; a table of a few columns would be blurred by it.
#[derive(Clone, Copy)]
pub(super) struct Gap(f64);

impl Gap {
    pub fn measure(x: Table<'_>, labels: &Labels, scaler: &Scaler) -> Result<Self> {
        let picked = Key(0).spread(CANDIDATES, x.rows());
        let rows: Array2<f32> = Pipeline::scaling(scaler)
            .threads(1)
            .table(x.copy_rows(&picked).table(), Readout::Outputs)?;
        let (step, class) =
            (picked.len().div_ceil(QUERIES), |row: usize| labels.indices[picked[row]]);
        let products = rows.slice_axis(Axis(0), Slice::new(0, None, step as isize)).dot(&rows.t());
        let lengths = rows.map_axis(Axis(1), |row| row.dot(&row));
        let nearest = |(query, products): (usize, ArrayView1<'_, f32>)| {
            let others = (0..picked.len()).filter(|&other| class(other) != class(query));
            others
                .map(|other| lengths[query] + lengths[other] - 2.0 * products[other])
                .reduce(f32::min)
        };
        let mut squares: Vec<f32> =
            (0..).step_by(step).zip(products.rows()).filter_map(nearest).collect();
        squares.sort_by(f32::total_cmp);
        let gap =
            squares.get(squares.len() / 2).map_or(0.0, |square| f64::from(square.max(0.0)).sqrt());
        Ok(Self(gap))
    }

    /// The input noise of a classifier. A pool regularises too, and leaves less for noise to do.
    pub fn noise(self, has_pool: bool) -> Vec<Noise> {
        let masking = self.masking(if has_pool { 0.035 } else { 0.045 });
        vec![Noise::Gaussian((0.05 * self.0).min(0.8)), Noise::Masking(masking.min(0.3))]
    }

    /// How much unlabelled rows are perturbed. In many columns the gap grows, but the room between
    /// neighbouring classes does not, so the reach has a limit.
    pub fn strength(self) -> Strength {
        Strength {
            reach: (0.35 * self.0 as f32).min(6.0),
            masking: self.masking(0.035).min(0.5) as f32,
        }
    }

    /// The probability p whose masking moves a cell by this `share` of the gap. It adds a variance
    /// of p / (1 − p) to a cell of unit variance.
    fn masking(self, share: f64) -> f64 {
        let variance = (share * self.0).powi(2);
        variance / (1.0 + variance)
    }
}
