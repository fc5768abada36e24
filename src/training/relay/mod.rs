//! Training on rows that lie in several places: the weights travel from part to part.
//!
//! Each leg calls the trainer's own `fit` on a sample of all parts, which gives it the same scaling,
//! stages and objectives every time. The leg's rows pass through the stages as validation rows do. A stage
//! that is over takes its weights from the relay, and the one under way trains for a slice of its schedule.

mod baton;

use std::ops::Range;

use ndarray::{Array2, ArrayRef2, Axis, concatenate};

pub(super) use self::baton::Baton;
use super::{Order, Setup};
use crate::data::Table;
use crate::error::{check_rows, check_shape};
use crate::random::{Key, Stream};
use crate::{Error, Float, Result};

const NO_VALIDATION: Error =
    Error::Conflict("a relay runs its whole budget, without validation or patience");

/// A fit that is handed from one part of the rows to the next, so that the parts can stay where they are.
///
/// Give a trainer's `fit_leg` the [`next_part`](Self::next_part) until it returns the model. In between, the
/// relay can be saved or sent elsewhere. The parts may be sorted, since a leg also trains on a sample of them
/// all. That takes twice the steps of a fit in one place.
///
/// ```
/// use layerwise::{Autoencoder, Relay, ndarray::{Array2, s}};
///
/// let x = Array2::from_shape_fn((900, 2), |(row, column)| (row * (column + 1)) as f64);
/// let (parts, sample) = ([x.slice(s![..500, ..]), x.slice(s![500.., ..])], x.slice(s![..;5, ..]));
/// let (autoencoder, mut relay) = (Autoencoder::new(2, 1), Relay::new(&[500, 400])?);
/// let model = loop {
///     let part = &parts[relay.next_part()];
///     if let Some(model) = autoencoder.fit_leg(&mut relay, &sample, part)? {
///         break model;
///     }
/// };
/// assert!(model.errors(&x)?.mean().unwrap() < 1000.0); // predicting the mean gives 337,500
/// # Ok::<(), layerwise::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Relay {
    /// The rows in each part. Not all are empty.
    pub(crate) parts: Vec<usize>,
    /// Those that are over, and then the one under way.
    pub(crate) stages: Vec<RelayedStage>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RelayedStage {
    /// Each layer's weights, and then its biases.
    pub weights: Vec<f32>,
    pub epochs: usize,
    /// The training error of each round, in which every part has one leg. There is at least one.
    pub errors: Vec<f64>,
    /// The legs that are over.
    pub legs: usize,
}

/// One part's turn.
struct Leg {
    part: usize,
    round: usize,
    /// Its slice of the stage's schedule.
    span: Range<f64>,
    /// It makes so many `passes` over so many `rows`.
    rows: usize,
    passes: usize,
}

impl Relay {
    /// A fit that has not begun, on parts with these numbers of `rows`.
    ///
    /// # Errors
    /// If they have no rows at all.
    pub fn new(rows: &[usize]) -> Result<Self> {
        let relay = Self { parts: rows.to_vec(), stages: Vec::new() };
        check_rows("the training data", 1, relay.rows()).map(|()| relay)
    }

    /// The number of the part that the next leg needs. It is never an empty one.
    pub fn next_part(&self) -> usize {
        self.next_leg().part
    }

    fn rows(&self) -> usize {
        self.parts.iter().fold(0, |sum, &rows| sum.saturating_add(rows))
    }

    fn legs_in_a_round(&self) -> usize {
        self.parts.iter().filter(|&&rows| rows > 0).count()
    }

    fn next_leg(&self) -> Leg {
        let (legs, epochs, rounds) = self
            .stages
            .last()
            .map_or((0, 1, 1), |last| (last.legs, last.epochs, last.errors.len()));
        let (round, turn) = (legs / self.legs_in_a_round(), legs % self.legs_in_a_round());
        let mut order = Order::new(self.parts.len(), |part| self.parts[part] == 0);
        order.shuffle(Key(0).stream(Stream::Shuffle).child(round as u64));
        let rows_of = |&part: &u32| self.parts[part as usize] as f64;
        let before: f64 = order.training()[..turn].iter().map(rows_of).sum();
        let (part, own) = (order.training()[turn] as usize, rows_of(&order.training()[turn]));
        let progress = |rows: f64| (round as f64 + rows / self.rows() as f64) / rounds as f64;
        // Half of all rows come from the sample, so a part's own need twice the steps.
        let epochs = epochs.saturating_mul(2);
        let passes = epochs.div_ceil(rounds);
        let rows = (own * epochs as f64 / (rounds * passes) as f64).ceil() as usize;
        Leg { part, round, span: progress(before)..progress(before + own), rows, passes }
    }

    /// The next leg's rows. A network forgets the other parts while it sees only one, so the `sample`'s share
    /// of them is the share of the schedule that is done.
    fn draw<T: Float>(&self, sample: &ArrayRef2<T>, part: &ArrayRef2<T>, key: Key) -> Array2<T> {
        let Leg { round, span, rows, part: number, .. } = self.next_leg();
        let pick = |x: &ArrayRef2<T>, first: usize, count: usize| {
            let mut order = Order::new(x.nrows(), |_| false);
            order.shuffle(key.child(number as u64));
            let rows = (first..first + count).map(|place| order.training()[place % x.nrows()]);
            x.select(Axis(0), &Vec::from_iter(rows.map(|row| row as usize)))
        };
        let sampled = (rows as f64 * span.start.midpoint(span.end)) as usize;
        // About so many of each have been drawn for this part in earlier rounds.
        let earlier = ((round * rows) as f64 * span.start / 2.0) as usize;
        let own = pick(part, round * rows - earlier, rows - sampled);
        concatenate![Axis(0), own, pick(sample, earlier, sampled)]
    }

    /// Runs the next leg. `fit` trains on the `sample`, with a changed `setup`.
    pub(crate) fn advance<T: Float, Model>(
        &mut self,
        setup: &Setup,
        [sample, part]: [&ArrayRef2<T>; 2],
        fit: impl Fn(Setup) -> Result<Model>,
    ) -> Result<Option<Model>> {
        if setup.validation.is_some() {
            return Err(NO_VALIDATION);
        }
        if setup.channels.is_some() {
            return Err(Error::Conflict(
                "images need no relay, since only a sample of patches is trained on",
            ));
        }
        check_shape("rows in this part", self.parts[self.next_part()], part.nrows())?;
        check_shape("columns in this part", sample.ncols(), part.ncols())?;
        check_rows("the sample", 1, sample.nrows())?;
        [sample, part].into_iter().try_for_each(|x| Table::of(x).check_size().map(drop))?;
        let run = |relay: &mut Self, rows: Option<Array2<T>>| {
            let (mut setup, baton) = (setup.clone(), Baton::new(relay.clone()));
            setup.validation = rows.map(|rows| Table::of(&rows).to_owned());
            setup.training.baton = Some(baton.clone());
            baton.hand_back(fit(setup), relay)
        };
        // Only the trainer knows the first stage's budget, and so how many rows to draw.
        if self.stages.is_empty()
            && let Some(untrained) = run(self, None)?
        {
            return Ok(Some(untrained));
        }
        let key = setup.training.key().stream(Stream::Epochs).child(self.stages.len() as u64);
        let rows = self.draw(sample, part, key);
        run(self, Some(rows))
    }
}

/// Writes `fit_leg` for a trainer that has a `setup` field, and whose stages are all solved in turn.
macro_rules! relay_method {
    ($model:ty) => {
        /// Takes a [`Relay`](crate::Relay) one leg further, on the `part` that it asks for, and returns the
        /// model after the last. Every leg needs the same options, and the same `sample`: some thousands of
        /// rows, spread evenly over all parts. The scaling is fitted to those. The model's history has an
        /// error for each round of the parts.
        ///
        /// # Errors
        /// As for `fit`, or if `part` has the wrong shape, the rows are images, or validation or
        /// patience is set.
        pub fn fit_leg<T: $crate::Float>(
            &self,
            relay: &mut $crate::Relay,
            sample: &ndarray::ArrayRef2<T>,
            part: &ndarray::ArrayRef2<T>,
        ) -> $crate::Result<Option<$model>> {
            relay.advance(&self.setup, [sample, part], |setup| {
                Self { setup, ..self.clone() }.fit(sample)
            })
        }
    };
}
pub(crate) use relay_method;
