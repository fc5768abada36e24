//! What unlabelled rows are taught, and how hard they are perturbed.
//!
//! Left alone, consistency is easiest to reach by merging classes, or by blurring a boundary that
//! has no gap around it. So the classes' shares are steered, and the perturbation adapts.

use std::hint::select_unpredictable;
use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2};

use super::{Consistency, Strength};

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

/// What the consistency term has learned about the unlabelled rows so far.
pub(crate) struct Teacher {
    strength: Strength,
    /// Each class's share of the labels.
    labelled: Vec<f32>,
    /// The share of the planned perturbation that the data has been found to bear.
    borne: f32,
    /// The share of predictions that the first, short perturbation has lately changed.
    early_flips: f32,
    /// Each class's share of the recent predictions, and of those made from the labels alone.
    recent: Vec<f32>,
    first: Vec<f32>,
    boosts: Vec<f32>,
}

impl Teacher {
    pub fn new(term: &Consistency<'_>) -> Self {
        let [labelled, recent, first, boosts] = [(); 4].map(|()| term.shares.clone());
        Self {
            strength: term.strength,
            labelled,
            borne: 1.0,
            early_flips: 0.0,
            recent,
            first,
            boosts,
        }
    }

    /// Whether the boundaries have failed to find gaps, so that the pool can only mislead them.
    pub fn found_no_gaps(&self, progress: f64) -> bool {
        progress > FIRMING.start && self.early_flips > NO_GAPS + 0.25 * self.strength.masking
    }

    /// The length of the perturbation, in scaled units.
    pub fn reach(&self, progress: f64) -> f32 {
        let last = self.strength.reach;
        let first = (last / 2.0).min(FIRST_REACH);
        self.borne * (first + (last - first) * through(FIRMING, progress))
    }

    /// The probability that a perturbed cell is masked too.
    pub fn masking(&self, progress: f64) -> f32 {
        self.strength.masking * (1.0 - through(FIRMING, progress))
    }

    /// Writes each row's target: its clean prediction squared, which sharpens it, and steered toward
    /// the classes that are getting too few rows.
    pub fn set_targets(
        &mut self,
        mut targets: ArrayViewMut2<'_, f32>,
        guesses: ArrayView2<'_, f32>,
        progress: f64,
    ) {
        self.count(guesses, progress);
        self.steer(progress);
        let weight = through(JOINING, progress) * self.borne.powi(2);
        for row in 0..guesses.nrows() {
            let mut sum = 0.0;
            for (class, boost) in self.boosts.iter().enumerate() {
                let guess = guesses[[row, class]];
                targets[[row, class]] = guess * (guess * boost + 1e-15);
                sum += targets[[row, class]];
            }
            (0..self.boosts.len()).for_each(|class| targets[[row, class]] *= weight / sum);
        }
    }

    /// Adapts the reach to how many of the `guesses` the perturbed rows' `scores` contradict.
    pub fn review(
        &mut self,
        guesses: ArrayView2<'_, f32>,
        scores: ArrayView2<'_, f32>,
        progress: f64,
    ) {
        let flipped = (0..guesses.nrows()).filter(|&row| best(guesses, row) != best(scores, row));
        let flips = flipped.count() as f32 / guesses.nrows() as f32;
        if progress < FIRMING.start {
            self.early_flips += 0.01 * (flips - self.early_flips);
        } else {
            self.borne = (self.borne * (1.0 + 0.1 * (FLIPS - flips))).clamp(0.01, 1.0);
        }
    }

    fn count(&mut self, guesses: ArrayView2<'_, f32>, progress: f64) {
        let rows = guesses.nrows();
        for (class, recent) in self.recent.iter_mut().enumerate() {
            let share = (0..rows).map(|row| guesses[[row, class]]).sum::<f32>() / rows as f32;
            *recent += FORGETTING * (share - *recent);
        }
        // By vote, since a network that has hardly begun gives every class about the labels' share.
        if progress < JOINING.start {
            self.first.iter_mut().for_each(|share| *share *= 1.0 - FORGETTING);
            (0..rows).for_each(|row| self.first[best(guesses, row)] += FORGETTING / rows as f32);
        }
    }

    /// Labels are often picked evenly from an uneven pool, so their shares are held only if the
    /// first predictions bear them out, and are let go once the boundaries are firm.
    fn steer(&mut self, progress: f64) {
        let estimates = || self.labelled.iter().zip(&self.first);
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

/// A row's highest-scoring class. A single score is the second class's, against 0 for the first.
#[inline]
fn best(scores: ArrayView2<'_, f32>, row: usize) -> usize {
    let (mut best, mut highest) = (0, f32::NEG_INFINITY);
    for class in 0..scores.ncols() {
        let score = scores[[row, class]];
        best = select_unpredictable(score > highest, class, best);
        highest = if score > highest { score } else { highest };
    }
    if scores.ncols() == 1 { usize::from(highest > 0.0) } else { best }
}
