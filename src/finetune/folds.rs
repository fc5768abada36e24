//! Which labelled rows are held out.

use ndarray::{Array1, Array2, Axis};

use super::task::Task;
use crate::backend::Compiled;
use crate::data::{OwnedTable, Truth};
use crate::model::{Network, Readout};
use crate::random::{Key, Stream};
use crate::training::Order;
use crate::{Layer, Result};

/// The parts that the labelled rows are dealt into.
pub(super) const PARTS: usize = 6;
/// With fewer rows than this to hold out, their error says too little.
const FEWEST_ROWS: usize = 10;
/// More rows than this in a fold would say little more, and are better trained on.
const MOST_ROWS: usize = 2000;

pub(super) struct Fold {
    pub training: Vec<u32>,
    /// The held-out rows' numbers in their table, and a copy of them.
    pub held: Vec<u32>,
    x: OwnedTable,
}

pub(super) struct Folds {
    pub each: Vec<Fold>,
    /// For the held-out rows of one fold after another: what they should give, and how much they count.
    pub truth: Array2<f32>,
    pub weights: Array1<f32>,
}

impl Folds {
    /// The first `count` folds, each with its share of every class; or `count` times the rows that the
    /// caller chose. `None` if there are too few labels to hold any out.
    pub fn new(task: &Task<'_>, count: usize) -> Option<Self> {
        if let Some((x, _)) = task.validation {
            return Some(Self::of(
                task,
                vec![(task.rows.clone(), (0..x.rows() as u32).collect()); count],
            ));
        }
        if let Some(own) = task.training().held_out(task.x.rows(), task.answers) {
            let split = (own.training().to_vec(), own.held_out().to_vec());
            return (!split.1.is_empty()).then(|| Self::of(task, vec![split; count]));
        }
        let class = |row: u32| {
            if let Truth::Labels(classes) = task.answers.truth { classes[row as usize] } else { 0 }
        };
        let mut order = Order::of(task.rows.clone(), task.x.rows());
        order.shuffle(task.training().key().stream(Stream::Folds));
        let mut shuffled = order.training().to_vec();
        shuffled.sort_by_key(|&row| class(row));
        // A class's only row always trains.
        let (alone, dealt): (Vec<&[u32]>, _) =
            shuffled.chunk_by(|&a, &b| class(a) == class(b)).partition(|rows| rows.len() == 1);
        let (alone, dealt) = (alone.concat(), dealt.concat());
        let parts = PARTS.max(dealt.len().div_ceil(MOST_ROWS));
        let split = |number: usize| {
            let rows = |is_held: bool| {
                (0..)
                    .zip(&dealt)
                    .filter(move |(place, _)| (place % parts == number) == is_held)
                    .map(|(_, &row)| row)
            };
            (rows(false).chain(alone.iter().copied()).collect(), rows(true).collect())
        };
        (dealt.len() >= FEWEST_ROWS.max(alone.len()))
            .then(|| Self::of(task, (0..count).map(split).collect()))
    }

    /// One fold that is measured on the very `rows` that it trains on.
    pub fn in_sample(task: &Task<'_>, rows: Vec<u32>) -> Self {
        Self::of(task, vec![(rows.clone(), rows)])
    }

    /// A fold for each pair of training and held-out rows.
    fn of(task: &Task<'_>, splits: Vec<(Vec<u32>, Vec<u32>)>) -> Self {
        let (x, answers) = task.validation.unwrap_or((task.x, task.answers));
        let held = Vec::from_iter(splits.iter().flat_map(|split| split.1.iter().copied()));
        let fold = |(training, held): (Vec<u32>, Vec<u32>)| Fold {
            x: x.copy_rows(&Vec::from_iter(held.iter().map(|&row| row as usize))),
            training,
            held,
        };
        let weights = held.iter().map(|&row| answers.weight(row)).collect();
        Self {
            each: splits.into_iter().map(fold).collect(),
            truth: task.truth(answers, &held),
            weights,
        }
    }

    /// Leaves each fold at most this many `rows` to train on, and says whether that took any away.
    pub fn thin_to(&mut self, rows: usize) -> bool {
        let had_more = self.each[0].training.len() > rows;
        for Fold { training, .. } in &mut self.each {
            *training = Key(0)
                .spread(rows, training.len())
                .into_iter()
                .map(|place| training[place])
                .collect();
        }
        had_more
    }

    /// The number of different rows that are held out.
    pub fn rows(&self) -> usize {
        let repeats = self.each.iter().filter(|fold| fold.held == self.each[0].held).count();
        self.weights.len() / repeats
    }

    /// The scores of all held-out rows, from those of each fold.
    pub fn join<'a>(scores: impl Iterator<Item = &'a Array2<f32>>) -> Array2<f32> {
        ndarray::concatenate(Axis(0), &Vec::from_iter(scores.map(|scores| scores.view())))
            .expect("the widths agree")
    }
}

impl Fold {
    /// The scores that `layers` give the held-out rows.
    pub fn scores(&self, task: &Task<'_>, layers: &[Layer], threads: usize) -> Result<Array2<f32>> {
        let network = Compiled::new(Network::new(task.scaler.clone(), layers.to_vec(), Vec::new()));
        let network = network.on(task.training().chosen_device())?;
        Ok(task
            .scores(network.pipeline().threads(threads).table(self.x.table(), Readout::Outputs)?))
    }
}
