//! Calibration and mixing in one: the scores of some candidates become
//!
//! ```text
//! scores = prior + Σ wₘ × (scoresₘ − prior),    wₘ ≥ 0
//! ```
//!
//! with the weights that give held-out rows the least error. For one candidate this is temperature
//! scaling (Guo et al., 2017), and for several it is stacking (Wolpert, 1992).

use ndarray::{Array1, Array2, ArrayView1, Axis};

use super::folds::Folds;
use super::task::Task;
use crate::HeldOut;

/// As many rows' worth of belief in even weights, which also keeps them finite if no row is wrong.
const BELIEF: f64 = 4.0;

/// Weights for some candidates, and the held-out error that they give.
pub(super) struct Mix {
    pub weights: Vec<f32>,
    pub error: f64,
}

/// An error's mean over the held-out rows, with its first and second derivative along a direction.
#[derive(Default)]
struct Expansion {
    error: f64,
    slope: f64,
    curvature: f64,
}

impl Mix {
    /// Takes this many `rounds` of Newton steps from even weights, one weight at a time.
    pub fn fit(task: &Task<'_>, folds: &Folds, candidates: &[&Array2<f32>], rounds: usize) -> Self {
        let directions = Vec::from_iter(candidates.iter().map(|&scores| scores - &task.prior));
        let even = 1.0 / candidates.len() as f32;
        let (mut weights, mut scores) =
            (vec![even; candidates.len()], Array2::zeros(folds.truth.dim()) + &task.prior);
        directions.iter().for_each(|direction| scores.scaled_add(even, direction));
        let belief = BELIEF / folds.truth.nrows() as f64;
        let unit =
            if task.is_classification() { 1.0 } else { Self::error_of(task, folds, &scores) };
        for _ in 0..rounds {
            for (weight, direction) in weights.iter_mut().zip(&directions) {
                let Expansion { slope, curvature, .. } = expand(task, folds, &scores, direction);
                let (slope, curvature) = (
                    slope + 2.0 * belief * unit * f64::from(*weight - even),
                    curvature + 2.0 * belief * unit,
                );
                let step = ((-slope / curvature.max(1e-30)) as f32)
                    .clamp(-0.5 * weight.max(0.1), weight.max(0.1))
                    .max(-*weight);
                scores.scaled_add(step, direction);
                *weight += step;
            }
        }
        Self { weights, error: Self::error_of(task, folds, &scores) }
    }

    /// The weight for a classifier's `scores` of the very rows that it trained on. They may make it no
    /// surer of a class with n rows than (n + 1) / (n + 2), by the rule of succession (Platt, 1999).
    pub fn modest_weight(task: &Task<'_>, folds: &Folds, scores: &Array2<f32>) -> f32 {
        let counts = folds.truth.sum_axis(Axis(0));
        let floor = counts.mapv(|n| n * ((n + 2.0) / (n + 1.0)).ln()).sum() / counts.sum();
        let direction = scores - &task.prior;
        let is_modest = |&weight: &f32| {
            Self::error_of(task, folds, &(&direction * weight + &task.prior)) >= f64::from(floor)
        };
        (0..100).map(|step| 0.95f32.powi(step)).find(is_modest).unwrap_or(1.0)
    }

    /// The held-out error of `scores` as they are.
    fn error_of(task: &Task<'_>, folds: &Folds, scores: &Array2<f32>) -> f64 {
        expand(task, folds, scores, scores).error
    }

    /// What to report of it, when the held-out rows also chose this `noise`.
    pub fn held_out(&self, task: &Task<'_>, folds: &Folds, noise: f64) -> HeldOut {
        let baseline =
            Self::error_of(task, folds, &(Array2::zeros(folds.truth.dim()) + &task.prior));
        HeldOut { rows: folds.rows(), error: self.error, baseline, noise }
    }

    /// The mixed scores of the `candidates`.
    pub fn scores(&self, task: &Task<'_>, candidates: &[&Array2<f32>]) -> Array2<f32> {
        let start = Array2::zeros(candidates[0].dim()) + &task.prior;
        candidates
            .iter()
            .zip(&self.weights)
            .fold(start, |sum, (&scores, &weight)| sum + (scores - &task.prior) * weight)
    }
}

fn expand(
    task: &Task<'_>,
    folds: &Folds,
    scores: &Array2<f32>,
    direction: &Array2<f32>,
) -> Expansion {
    let (mut total, mut powers) = (Expansion::default(), Array1::zeros(scores.ncols()));
    for (row, &weight) in folds.weights.iter().enumerate() {
        let [scores, truth, direction] =
            [scores, &folds.truth, direction].map(|rows| rows.row(row));
        let [error, slope, curvature] = match task.is_classification() {
            true => cross_entropy(scores, truth, direction, &mut powers),
            false => squared_error(scores, truth, direction),
        }
        .map(|term| f64::from(weight * term) / folds.weights.len() as f64);
        total = Expansion {
            error: total.error + error,
            slope: total.slope + slope,
            curvature: total.curvature + curvature,
        };
    }
    total
}

type Row<'a> = ArrayView1<'a, f32>;

fn cross_entropy(
    scores: Row<'_>,
    truth: Row<'_>,
    direction: Row<'_>,
    p: &mut Array1<f32>,
) -> [f32; 3] {
    let highest = scores.fold(f32::MIN, |a, &b| a.max(b));
    p.zip_mut_with(&scores, |p, score| *p = (score - highest).exp());
    let (total, mut mean, mut square) = (p.sum(), 0.0, 0.0);
    p.iter()
        .zip(direction)
        .for_each(|(p, d)| (mean, square) = (mean + p * d / total, square + p * d * d / total));
    [
        total.ln() + highest - truth.dot(&scores),
        mean - truth.dot(&direction),
        (square - mean * mean).max(0.0),
    ]
}

fn squared_error(scores: Row<'_>, truth: Row<'_>, direction: Row<'_>) -> [f32; 3] {
    let present = scores.iter().zip(truth).zip(direction).filter(|((_, truth), _)| !truth.is_nan());
    present.fold([0.0; 3], |[a, b, c], ((y, t), d)| {
        [a + (y - t) * (y - t), b + 2.0 * (y - t) * d, c + 2.0 * d * d]
    })
}
