//! What unlabelled rows are taught, and how hard they are perturbed.
//!
//! Left alone, consistency is easiest to reach by merging classes, or by blurring a boundary that
//! has no gap around it. So the classes' shares are steered, and the perturbation adapts.

use std::ops::Range;

use super::Pool;
use crate::kernels::{Buffer, View, ViewMut, classes};

/// The labels train alone at first. Over this part of the run, the pool's weight rises to 1.
const JOINING: Range<f64> = 0.05..0.25;
/// A long perturbation fixes the boundaries where they are, right or wrong. Until the clusters have
/// found their classes, it is short and rows are masked too. It takes over in this part of the run.
const FIRMING: Range<f64> = 0.4..0.7;
/// The reach before that is half of the final one, and at most this many scaled units.
const FIRST_REACH: f32 = 2.5;
/// Before then, the data has no gaps if more than this share of the predictions keeps changing,
/// beyond what masking explains.
const NO_GAPS: f32 = 0.11;
/// From then on, the perturbation shortens while it changes more than this share of them.
const FLIPS: f32 = 0.25;

/// How much of the running class shares each step replaces.
const FORGETTING: f32 = 0.05;
/// The labels' class shares are trusted for the pool if the first predictions are this near them,
/// in total variation, as a share of the farthest that they could be from even shares.
const AGREEMENT: f32 = 0.165;
/// The factor by which a class may otherwise stray from both estimates of its share.
const SLACK: f32 = 1.5;

/// How far `progress` is through `part`, from 0 to 1.
fn through(part: Range<f64>, progress: f64) -> f32 {
    ((progress - part.start) / (part.end - part.start)).clamp(0.0, 1.0) as f32
}

pub(super) struct Teacher<'a> {
    pool: &'a Pool<'a>,
    /// The share of the planned perturbation that the data has been found to bear.
    borne: f32,
    /// The share of predictions that the first, short perturbation has lately changed.
    early_flips: f32,
    /// Each class's share of the recent predictions, and of those made from the labels alone.
    recent: Vec<f32>,
    first: Vec<f32>,
    boosts: Vec<f32>,
}

impl<'a> Teacher<'a> {
    pub fn new(pool: &'a Pool<'a>) -> Self {
        let [recent, first, boosts] = [(); 3].map(|()| pool.shares.clone());
        Self { pool, borne: 1.0, early_flips: 0.0, recent, first, boosts }
    }

    /// Whether the boundaries have failed to find gaps, so that the pool can only mislead them.
    pub fn found_no_gaps(&self, progress: f64) -> bool {
        progress > FIRMING.start && self.early_flips > NO_GAPS + 0.25 * self.pool.strength.masking
    }

    /// The length of the perturbation, in scaled units.
    pub fn reach(&self, progress: f64) -> f32 {
        let last = self.pool.strength.reach;
        let first = (last / 2.0).min(FIRST_REACH);
        self.borne * (first + (last - first) * through(FIRMING, progress))
    }

    /// The probability that a perturbed cell is masked too.
    pub fn masking(&self, progress: f64) -> f32 {
        self.pool.strength.masking * (1.0 - through(FIRMING, progress))
    }

    /// Writes each row's target: its clean prediction squared, which sharpens it, and steered toward
    /// the classes that are getting too few rows.
    pub fn set_targets(&mut self, mut targets: ViewMut<'_>, guesses: View<'_>, progress: f64) {
        self.count(guesses, progress);
        self.steer(progress);
        let weight = through(JOINING, progress) * self.borne.powi(2);
        for row in 0..guesses.rows() {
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

    /// Adapts the reach to how many of the `guesses` the perturbed rows' `scores` contradict.
    pub fn review(&mut self, guesses: View<'_>, scores: View<'_>, progress: f64) {
        let pairs = best_classes(guesses).into_iter().zip(best_classes(scores));
        let flips =
            pairs.filter(|(before, after)| before != after).count() as f32 / guesses.rows() as f32;
        if progress < FIRMING.start {
            self.early_flips += 0.01 * (flips - self.early_flips);
        } else {
            self.borne = (self.borne * (1.0 + 0.1 * (FLIPS - flips))).clamp(0.01, 1.0);
        }
    }

    fn count(&mut self, guesses: View<'_>, progress: f64) {
        let rows = guesses.rows();
        for (class, recent) in self.recent.iter_mut().enumerate() {
            let share = (0..rows).map(|row| guesses.row(row)[class]).sum::<f32>() / rows as f32;
            *recent += FORGETTING * (share - *recent);
        }
        // By vote, since a network that has hardly begun gives every class about the labels' share.
        if progress < JOINING.start {
            self.first.iter_mut().for_each(|share| *share *= 1.0 - FORGETTING);
            for class in best_classes(guesses) {
                self.first[class] += FORGETTING / rows as f32;
            }
        }
    }

    /// Labels are often picked evenly from an uneven pool, so their shares are held only if the
    /// first predictions bear them out, and are let go once the boundaries are firm.
    fn steer(&mut self, progress: f64) {
        let estimates = || self.pool.shares.iter().zip(&self.first);
        let distance =
            estimates().map(|(labelled, first)| (labelled - first).abs()).sum::<f32>() / 2.0;
        let farthest = 1.0 - 1.0 / self.first.len() as f32;
        let is_held = distance < AGREEMENT * farthest && progress < FIRMING.end;
        for ((boost, &recent), (&labelled, &first)) in
            self.boosts.iter_mut().zip(&self.recent).zip(estimates())
        {
            let tolerated =
                recent.max(labelled.min(first) / SLACK).min(labelled.max(first) * SLACK);
            let goal = if is_held { labelled } else { tolerated };
            *boost = ((goal + 1e-4) / (recent + 1e-4)).powi(3);
        }
    }
}

fn best_classes(scores: View<'_>) -> Vec<usize> {
    let mut best = vec![0; scores.rows()];
    classes::best(&mut best, scores, &mut Buffer::empty());
    best
}
