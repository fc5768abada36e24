//! How far each column trusts each prediction, and how wrong it then is. Both are measured on cells that
//! were held out. The two weights need not add up to 1, so a column of noise is filled with its mean.

use ndarray::{Array1, Array2, Axis, s};

use super::Filling;
use super::linear::Linear;
use crate::masked::{Row, Sample};
use crate::model::Term;
use crate::random::{Key, Stream};
use crate::{Layer, Result};

/// The weights of all columns together count as this many cells of each.
const PRIOR_CELLS: f64 = 100.0;
/// A guess that hardly varies must get no weight by luck, above all the network's, which trains on.
const RIDGE: [f64; 2] = [0.1, 1.0];
/// The draws that estimate a cell's deviation, and the size that 90% of Student's t stay within for so many.
pub(super) const DRAWS: u64 = 6;
const STUDENT_90: f64 = 1.943;
/// Rows are tried with at least this share of gaps, since those to be filled may have more than these.
const FEWEST_GAPS: f32 = 0.3;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mix {
    pub linear: Linear,
    /// For each column, the weight of the linear prediction and of the network's: 2 × columns.
    pub weights: Array2<f32>,
    /// For each column, how many times as large its errors are as the linear model expects.
    pub spread: Array1<f32>,
}

/// One number or indicator of a held-out cell. All are measured from its mean.
struct Trial {
    guesses: [f64; 2],
    truth: f64,
    /// The size of error that the linear model expects.
    deviation: f64,
}

impl Trial {
    fn error(&self, weights: [f64; 2]) -> f64 {
        self.truth - weights[0] * self.guesses[0] - weights[1] * self.guesses[1]
    }
}

impl Mix {
    /// For a `linear` model and a network that have not seen the cells of `all` that are gaps in `rest`.
    pub(super) fn fit(
        linear: Linear,
        (filling, layers): (&Filling, &[Layer]),
        [all, rest]: [&Sample<'_>; 2],
        key: Key,
    ) -> Result<Self> {
        let (row, mean) = (Row::new(all.row().scaler, true), &linear.gaussian.mean);
        let (rebuilt, columns) = (row.scaler.rebuilt(), row.spans.len());
        let both = Term::join(both_guesses(&linear, filling.guesses(layers, &row), &row));
        let more = FEWEST_GAPS - rest.gaps().mean().unwrap_or(0.0);
        let tried = rest.hiding(|i, j| key.child(i as u64).uniform(j) < more);
        let (guesses, mut variances) = (tried.compute(&both)?, Array2::zeros((all.len(), rebuilt)));
        for draw in 0..DRAWS {
            variances += &(linear.errors(&tried, key.stream(Stream::Noise).child(draw))?.pow2()
                / DRAWS as f32);
            tried.finish_step()?;
        }
        let mut trials = Vec::from_iter((0..columns).map(|_| Vec::new()));
        let (truth, were_gaps, are_gaps) = (all.features(), all.gaps(), rest.gaps());
        for ((i, column), _) in were_gaps.indexed_iter().filter(|&(at, &gap)| gap < are_gaps[at]) {
            trials[column].extend(row.spans[column].clone().map(|feature| Trial {
                guesses: [feature, rebuilt + feature].map(|j| guesses[[i, j]].into()),
                truth: (truth[[i, feature]] - mean[feature]).into(),
                deviation: f64::from(variances[[i, feature]]).sqrt() + 1e-9,
            }));
        }
        let cells: usize =
            trials.iter().zip(&row.spans).map(|(own, span)| own.len() / span.len()).sum();
        let together = Equations::of(trials.iter().flatten());
        let pooled = together.solve_near([0.5; 2], [[1.0, 0.0], [0.0, 1.0]]);
        let prior =
            together.products.map(|row| row.map(|sum| sum * PRIOR_CELLS / cells.max(1) as f64));

        let (mut weights, mut spread) = (Array2::zeros((2, columns)), Array1::ones(columns));
        for (column, trials) in trials.iter().enumerate() {
            let both = Equations::of(trials).solve_near(pooled, prior);
            (weights[[0, column]], weights[[1, column]]) = (both[0] as f32, both[1] as f32);
            let mut sizes = Vec::from_iter(
                trials.iter().map(|trial| trial.error(both).abs() / trial.deviation),
            );
            sizes.sort_by(f64::total_cmp);
            spread[column] =
                sizes.get(sizes.len() * 9 / 10).map_or(1.0, |size| size / STUDENT_90) as f32;
        }
        Ok(Self { linear, weights, spread })
    }

    /// The mix of the linear guesses and the `network`'s, for each number and indicator.
    pub(super) fn guesses(&self, network: Term, row: &Row<'_>) -> Term {
        let rebuilt = network.width();
        let weights = self.weights.select(Axis(1), &row.sources[..rebuilt]);
        let [linear, network] = both_guesses(&self.linear, network, row);
        linear * &weights.row(0).to_owned()
            + network * &weights.row(1).to_owned()
            + &self.linear.gaussian.mean.slice(s![..rebuilt]).to_owned()
    }
}

/// The linear guesses and the `network`'s, both measured from the mean.
fn both_guesses(linear: &Linear, network: Term, row: &Row<'_>) -> [Term; 2] {
    let mean = linear.gaussian.mean.slice(s![..network.width()]).to_owned();
    [linear.guesses(row), network - &mean]
}

/// The normal equations `A·w = b` of the two weights.
#[derive(Default)]
struct Equations {
    products: [[f64; 2]; 2],
    targets: [f64; 2],
}

impl Equations {
    fn of<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> Self {
        let mut sums = Self::default();
        for Trial { guesses, truth, .. } in trials {
            for (i, guess) in guesses.iter().enumerate() {
                sums.products[i] = [0, 1].map(|j| sums.products[i][j] + guess * guesses[j]);
                sums.targets[i] += guess * truth;
            }
        }
        sums
    }

    /// Solves `(A + K + diag(RIDGE))·w = b + K·near` for the `prior` K, with neither weight below 0.
    fn solve_near(&self, near: [f64; 2], prior: [[f64; 2]; 2]) -> [f64; 2] {
        let a =
            |i: usize, j: usize| self.products[i][j] + prior[i][j] + RIDGE[i] * f64::from(i == j);
        let b = [0, 1].map(|i| self.targets[i] + prior[i][0] * near[0] + prior[i][1] * near[1]);
        let determinant = (a(0, 0) * a(1, 1) - a(0, 1) * a(1, 0)).max(1e-9);
        match [0, 1].map(|i| (a(1 - i, 1 - i) * b[i] - a(i, 1 - i) * b[1 - i]) / determinant) {
            [first, _] if first < 0.0 => [0.0, (b[1] / a(1, 1)).max(0.0)],
            [_, second] if second < 0.0 => [(b[0] / a(0, 0)).max(0.0), 0.0],
            both => both,
        }
    }
}
