//! What unlabelled rows are taught, and how hard they are perturbed.
//!
//! Left alone, consistency is easiest to reach by merging classes or by blurring a boundary that has
//! no gap around it. Two feedback rules prevent that.

use super::Pool;
use crate::kernels::loss::best_class;
use crate::kernels::{View, ViewMut};
use crate::knob;

/// The labels train alone for this share of the run. The pool's weight then rises over `RAMP`.
const START: f64 = 0.03;
const RAMP: f64 = 0.2;
/// How much of the running class shares each step replaces.
const FORGETTING: f32 = 0.05;
/// The power of the factor that steers a class toward its share.
const STEERING: i32 = 3;
/// The labels' class shares are trusted for the pool if the first predictions are this near them,
/// in total variation.
const AGREEMENT: f32 = 0.15;
/// The perturbation shortens while it changes more than this share of the predictions.
const FLIPS: f32 = 0.15;

pub(super) struct Teacher<'a> {
    pool: &'a Pool<'a>,
    /// The length of the perturbation, in scaled units.
    pub reach: f32,
    /// Each class's share of the recent predictions, and of those made from the labels alone.
    recent: Vec<f32>,
    first: Vec<f32>,
    boosts: Vec<f32>, longest: f32,
}

impl<'a> Teacher<'a> {
    pub fn new(pool: &'a Pool<'a>) -> Self {
        let [recent, first, boosts] = [(); 3].map(|()| pool.shares.clone());
        Self { pool, reach: pool.reach, recent, first, boosts, longest: pool.reach }
    }

    /// Writes each row's target: its clean prediction squared, which sharpens it, and steered toward
    /// the classes that are getting too few rows.
    pub fn set_targets(&mut self, mut targets: ViewMut<'_>, guesses: View<'_>, progress: f64) {
        let (rows, weight) = (guesses.rows(), ((progress - knob("start", 0.06)) / RAMP).clamp(0.0, 1.0) as f32);
        for (class, recent) in self.recent.iter_mut().enumerate() {
            let share = (0..rows).map(|row| guesses.row(row)[class]).sum::<f32>() / rows as f32;
            *recent += FORGETTING * (share - *recent);
        }
        if weight == 0.0 {
            self.first.iter_mut().for_each(|share| *share *= 1.0 - FORGETTING);
            (0..rows).for_each(|row| self.first[best_class(guesses.row(row))] += FORGETTING / rows as f32);
        }
        self.longest = self.pool.reach * (knob("r0", 0.55) + (1.0 - knob("r0", 0.55)) * (progress / 0.7).min(1.0)) as f32;
        self.steer(progress);
        let weight = weight * (self.reach / self.longest).min(1.0).powf(knob("trust", 2.0) as f32);
        for row in 0..rows {
            let targets = targets.row_mut(row);
            for ((target, guess), boost) in
                targets.iter_mut().zip(guesses.row(row)).zip(&self.boosts)
            {
                *target = guess * (guess * boost + 1e-15);
            }
            let scale = weight / targets.iter().sum::<f32>();
            targets.iter_mut().for_each(|target| *target *= scale);
        }
    }

    /// Labels are often picked evenly from an uneven pool. If so, a class is only kept from leaving
    /// the span between the two estimates of its share.
    fn steer(&mut self, progress: f64) {
        let estimates = || self.pool.shares.iter().zip(&self.first);
        let agree = estimates().map(|(labelled, first)| (labelled - first).abs()).sum::<f32>()
            / 2.0
            < knob("agree", AGREEMENT.into()) as f32;
        for ((boost, &recent), (&labelled, &first)) in
            self.boosts.iter_mut().zip(&self.recent).zip(estimates())
        {
            let slack = if agree && progress < knob("fade", 0.4) { 1.0 } else { knob("slack", 1.5) as f32 };
            let first = if agree && progress < knob("fade", 0.4) { labelled } else { first };
            let goal = recent.max(labelled.min(first) / slack).min(labelled.max(first) * slack);
            *boost = ((goal + 1e-4) / (recent + 1e-4)).powi(STEERING);
        }
    }

    /// Adapts the reach to how many of the `guesses` the perturbed rows' `scores` contradict.
    pub fn review(&mut self, guesses: View<'_>, scores: View<'_>) {
        let is_flipped = |&row: &usize| best_class(guesses.row(row)) != best_class(scores.row(row));
        let flips = (0..guesses.rows()).filter(is_flipped).count() as f32 / guesses.rows() as f32;
        self.reach = (self.reach * (1.0 + 0.1 * (knob("flip", FLIPS.into()) as f32 - flips)))
            .clamp(self.pool.reach / 100.0, self.longest);
    }
}
