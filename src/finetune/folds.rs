//! Which labelled rows are held out.

use ndarray::{Array1, Array2, Axis};

use super::task::Task;
use crate::backend::Compiled;
use crate::data::{Answers, OwnedTable, Table, Truth};
use crate::model::{Network, Readout};
use crate::random::Stream;
use crate::training::Order;
use crate::{Layer, Result};

/// With fewer held-out rows than this in all folds together, their error says too little.
const FEWEST_ROWS: usize = 10;
/// More rows than this would say little more, and are better trained on.
const MOST_ROWS: usize = 2000;

pub(super) struct Fold {
    pub training: Vec<u32>,
    /// The held-out rows' numbers, unless they are the caller's own, and a copy of them.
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
    /// The first `count` of that many `parts`, each with its share of every class; or `count` times the
    /// rows that the caller chose. `None` if there are too few labels to hold any out.
    pub fn new(task: &Task<'_>, parts: usize, count: usize) -> Option<Self> {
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
        let parts = parts.max(dealt.len().div_ceil(MOST_ROWS));

        let fold = |number: usize| -> (Fold, Table<'_>, Answers<'_>) {
            if let Some((x, answers)) = task.validation {
                return (
                    Fold {
                        training: task.rows.clone(),
                        held: (0..x.rows() as u32).collect(),
                        x: x.to_owned(),
                    },
                    x,
                    answers,
                );
            }
            let own = task.training().held_out(task.x.rows(), task.answers);
            let (held, mut training): (Vec<u32>, Vec<u32>) = match own {
                Some(own) => (own.held_out().to_vec(), own.training().to_vec()),
                None => {
                    let places = |is_held: bool| {
                        dealt
                            .iter()
                            .enumerate()
                            .filter(move |(place, _)| (place % parts == number) == is_held)
                            .map(|(_, &row)| row)
                    };
                    (places(true).collect(), places(false).chain(alone.iter().copied()).collect())
                }
            };
            training.sort_unstable();
            (
                Fold {
                    x: task.x.copy_rows(&Vec::from_iter(held.iter().map(|&row| row as usize))),
                    training,
                    held,
                },
                task.x,
                task.answers,
            )
        };
        let mut folds = Self {
            each: Vec::new(),
            truth: Array2::zeros((0, task.prior.len())),
            weights: Array1::zeros(0),
        };
        for (fold, _, answers) in (0..count).map(fold) {
            folds
                .truth
                .append(Axis(0), task.truth(answers, &fold.held).view())
                .expect("the widths agree");
            folds.weights = folds
                .weights
                .into_iter()
                .chain(fold.held.iter().map(|&row| answers.weight(row)))
                .collect();
            folds.each.push(fold);
        }
        (folds.weights.len() >= FEWEST_ROWS && 2 * dealt.len() > alone.len()).then_some(folds)
    }
}

impl Fold {
    /// The scores that `layers` give the held-out rows.
    pub fn scores(&self, task: &Task<'_>, layers: &[Layer], threads: usize) -> Result<Array2<f32>> {
        let network = Compiled::new(Network::new(task.scaler.clone(), layers.to_vec(), Vec::new()));
        Ok(task
            .scores(network.pipeline().threads(threads).table(self.x.table(), Readout::Outputs)?))
    }
}
