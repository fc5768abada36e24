//! The settings that held-out error chooses among.

use ndarray::{Array2, ArrayView1, Axis, Slice};

use super::task::Task;
use crate::backend::{Gating, Pipeline};
use crate::data::Truth;
use crate::model::Readout;
use crate::objective::Strength;
use crate::random::Key;
use crate::training::{Defaults, steps_for};
use crate::{Noise, Result};

/// Rows among which neighbours are looked for, and rows that they are looked for from.
const CANDIDATES: usize = 512;
const QUERIES: usize = 64;

/// Rows so far apart that they may bear this much noise are likelier to need it than gates.
const HEAVY_NOISE: f64 = 0.6;

/// The rate for local layers, relative to the length of each unit's weights.
const IMAGE_RATE: f64 = 2.5e-3;

/// One way to fine-tune. The caller's own options take the place of any part of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Settings {
    pub defaults: Defaults,
    /// The deviation of the Gaussian noise on the inputs. Masking adds about as much again.
    pub noise: f64,
    /// The most pixels that an image is shifted by, down and across.
    pub shift: [usize; 2],
    /// How hard the unlabelled rows are perturbed, if they are used.
    pub pool: Option<Strength>,
}

impl Settings {
    /// For answers that a few columns decide, as in most tables: gates, and no noise.
    pub fn gated(rows: usize) -> Self {
        let root = (rows as f64).sqrt();
        let batch_size = (rows / 3).clamp(8, 64).max(rows / 128).min(128);
        let defaults = Defaults {
            batch_size,
            steps: ((42.0 * root) as usize).max(1000),
            rate: 5e-3,
            decoupled_decay: 0.3,
            dropout: (3.0 / root).min(0.3),
            gating: Some(Gating { rate: 0.06, penalty: 0.3 / root }),
            ..Defaults::PLAIN
        };
        Self { defaults, noise: 0.0, shift: [0; 2], pool: None }
    }

    /// For answers that are exact: hardly any regularisation.
    pub fn free(rows: usize) -> Self {
        let Self { mut defaults, .. } = Self::gated(rows);
        (defaults.dropout, defaults.decoupled_decay) = (0.0, 0.05);
        defaults.gating =
            defaults.gating.map(|gating| Gating { penalty: gating.penalty / 100.0, ..gating });
        Self { defaults, noise: 0.0, shift: [0; 2], pool: None }
    }

    /// For answers that many columns share, as in images: noise in proportion to the `gap`, and no gates.
    pub fn noisy(rows: usize, gap: Gap) -> Self {
        let defaults = Defaults { dropout: 0.15, gating: None, ..Self::gated(rows).defaults };
        Self {
            defaults,
            noise: ((5.0 * gap.0).round() / 100.0).min(0.8),
            shift: [0; 2],
            pool: None,
        }
    }

    /// For labelled `rows` beside a `pool` of unlabelled ones. In many columns the gap grows, but the
    /// room between neighbouring classes does not, so the reach has a limit.
    pub fn pooled(rows: usize, pool: usize, gap: Gap) -> Self {
        let (batch_size, steps) = ((rows / 8).clamp(32, 128), steps_for(3000, rows.max(pool)));
        let strength = Strength {
            reach: (0.35 * gap.0 as f32).min(6.0),
            masking: masking(0.035 * gap.0).min(0.5) as f32,
            rows: 192,
        };
        // Without decay, the large weights of a pre-trained start do worse than random ones.
        let defaults = Defaults {
            batch_size,
            steps,
            rate: 3e-3,
            decoupled_decay: 0.3,
            dropout: 0.1,
            ..Defaults::PLAIN
        };
        Self { defaults, noise: Self::noisy(rows, gap).noise, shift: [0; 2], pool: Some(strength) }
    }

    /// For local layers on images of this shape. Few rows get a rate that leaves the pre-trained
    /// features almost as they are, and many get fewer epochs.
    pub fn images(rows: usize, [height, width, _]: [usize; 3]) -> Self {
        let (thousands, batch_size) = (rows as f64 / 1000.0, (rows / 128).clamp(32, 64).min(rows));
        let epochs = 64.0 * thousands.powf(0.25).min(thousands.powf(-0.25));
        let defaults = Defaults {
            batch_size,
            steps: ((epochs * rows as f64) as usize / batch_size).max(100),
            rate: IMAGE_RATE * thousands.clamp(0.1, 1.0),
            dropout: 0.2,
            ..Defaults::PLAIN
        };
        Self {
            defaults,
            noise: 0.0,
            shift: [height, width].map(|side| (side + 7) / 14),
            pool: None,
        }
    }

    /// These settings for images, if the layers are still random and there is nothing to preserve.
    pub fn at_full_rate(mut self) -> Self {
        (self.defaults.rate, self.defaults.steps) = (IMAGE_RATE, self.defaults.steps.max(300));
        self
    }

    /// These settings for images, beside a `pool` of unlabelled ones.
    pub fn with_images_of(self, pool: usize, gap: Gap) -> Self {
        let steps = self.defaults.steps.max((5 * pool.isqrt()).min(1000));
        let strength = Strength { reach: (0.2 * gap.0 as f32).min(6.0), masking: 0.0, rows: 64 };
        Self { pool: Some(strength), ..self.with_steps(steps).at_full_rate() }
    }

    /// Whether the rows change so much from one epoch to the next that they are never learned by heart.
    pub fn is_heavy(&self) -> bool {
        self.noise > HEAVY_NOISE || self.shift != [0; 2]
    }

    /// The same at a rate that suits few rows, which should not undo what pre-training has learned.
    pub fn gentle(mut self, rows: usize) -> Self {
        self.defaults.rate *= (rows as f64 / 5000.0).sqrt().clamp(0.15, 1.0);
        self
    }

    /// Half the steps, which is enough to judge a pool by.
    pub fn halved(self) -> Self {
        self.with_steps(self.defaults.steps / 2)
    }

    pub fn with_steps(mut self, steps: usize) -> Self {
        self.defaults.steps = steps;
        self
    }

    pub fn noises(&self) -> Vec<Noise> {
        if self.noise > 0.0 {
            vec![Noise::Gaussian(self.noise), Noise::Masking(masking(0.8 * self.noise))]
        } else {
            Vec::new()
        }
    }
}

/// The probability p whose masking moves a cell of unit variance by this `deviation`. It adds a
/// variance of p / (1 − p).
fn masking(deviation: f64) -> f64 {
    deviation * deviation / (1.0 + deviation * deviation)
}

/// The median distance, in scaled units, from a labelled row to the nearest one with another answer. It
/// is the scale of noise worth trying.
#[derive(Clone, Copy)]
pub(super) struct Gap(f64);

impl Gap {
    pub fn measure(task: &Task<'_>) -> Result<Self> {
        let picked = Vec::from_iter(
            Key(0)
                .spread(CANDIDATES, task.rows.len())
                .iter()
                .map(|&place| task.rows[place] as usize),
        );
        let rows: Array2<f32> = Pipeline::scaling(&task.scaler)
            .threads(1)
            .table(task.x.copy_rows(&picked).table(), Readout::Outputs)?;
        let differ = |a: usize, b: usize| match task.answers.truth {
            Truth::Labels(classes) => classes[picked[a]] != classes[picked[b]],
            _ => a != b,
        };
        let step = picked.len().div_ceil(QUERIES);
        let products = rows.slice_axis(Axis(0), Slice::new(0, None, step as isize)).dot(&rows.t());
        let lengths = rows.map_axis(Axis(1), |row| row.dot(&row));
        let nearest = |(query, products): (usize, ArrayView1<'_, f32>)| {
            let others = (0..picked.len()).filter(|&other| differ(query, other));
            others
                .map(|other| lengths[query] + lengths[other] - 2.0 * products[other])
                .reduce(f32::min)
        };
        let mut squares: Vec<f32> =
            (0..).step_by(step).zip(products.rows()).filter_map(nearest).collect();
        squares.sort_by(f32::total_cmp);
        Ok(Self(
            squares.get(squares.len() / 2).map_or(0.0, |square| f64::from(square.max(0.0)).sqrt()),
        ))
    }
}
