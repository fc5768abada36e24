//! Every way to divide training among threads and into blocks gives the same bits, and the chosen
//! ones divide it evenly.

use std::cell::Cell;

use ndarray::{Array1, Array2, s};

use super::plan::{Plan, Workload};
use crate::kernels::caches::{Caches, PRETENDED};
use crate::model::Architecture;
use crate::random::Key;
use crate::*;

thread_local!(pub(super) static FORCED: Cell<Option<Choice>> = const { Cell::new(None) });

#[derive(Clone, Copy, Debug)]
pub(super) enum Choice {
    /// The shards, and a bit for each level that is replicated if it can be.
    Units(usize, u32),
    Rows(usize),
}

impl Choice {
    pub fn plan(self, network: &Architecture, work: Workload) -> Plan {
        match self {
            Self::Units(shards, shared) => {
                let levels = (0..=network.layers.len()).filter(|level| shared >> level & 1 == 1);
                levels.fold(Plan::new(network, work, shards), |plan, level| {
                    plan.replicating(level, work).unwrap_or(plan)
                })
            }
            Self::Rows(shards) => Plan::new(network, work, 1).data_parallel(shards),
        }
    }
}

#[track_caller]
fn assert_same_under_every_plan<M: PartialEq>(levels: u32, fit: impl Fn() -> Result<M>) {
    let under = |choice| {
        FORCED.set(Some(choice));
        // One thread takes every shard's turn.
        fit().unwrap()
    };
    let alone = under(Choice::Units(1, 0));
    for shards in [2, 3, 12] {
        for choice in (0..1 << levels)
            .map(|shared| Choice::Units(shards, shared))
            .chain([Choice::Rows(shards)])
        {
            assert!(under(choice) == alone, "{choice:?}");
        }
    }
}

#[test]
fn every_plan_gives_the_same_bits() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let shapes = [
        ([770, 70, 200], 45, 30),
        ([65, 390, 100], 45, 30),
        ([200, 200, 9], 45, 30),
        ([70, 9, 3], 1100, 1030),
    ];
    pool.install(|| {
        for (widths, rows, batch) in shapes {
            let x = Array2::from_shape_fn((rows, widths[0]), |(i, j)| {
                Key(i as u64).child(j as u64).uniform(0)
            });
            let labels = Array1::from_shape_fn(rows, |row| row % 3);
            let precision = if widths[0] == 65 { Precision::Mixed } else { Precision::Single };
            let training =
                Training::new().epochs(1).batch_size(batch).dropout(0.1).precision(precision);
            let pretrainer = Pretrainer::new(&widths)
                .noise(Noise::Masking(0.2))
                .layer_tied(2, true)
                .training(training.clone());
            assert_same_under_every_plan(2, || pretrainer.fit(&x));
            assert_same_under_every_plan(2, || {
                Imputer::new().hidden(widths[1]).training(training.clone()).fit(&x)
            });
            let mut coded = x.clone();
            coded.column_mut(0).mapv_inplace(|cell| (3.0 * cell).floor());
            let numbers = (1..widths[0]).map(|j| Column::number(j.to_string()));
            let columns =
                Columns::new([Column::category("0", ["a", "b", "c"])].into_iter().chain(numbers));
            assert_same_under_every_plan(2, || {
                pretrainer.clone().noise(Noise::Swap(0.2)).columns(&columns).fit(&coded)
            });
            let stack = pretrainer.fit(&x).unwrap();
            let tuner = FineTuner::new(&stack).training(training);
            assert_same_under_every_plan(3, || tuner.classify(&x, &labels));
            assert_same_under_every_plan(3, || tuner.clone().unlabelled(&x).classify(&x, &labels));
            assert_same_under_every_plan(4, || tuner.clone().freeze(1).regress(&x, &x));
        }
    });
}

#[test]
fn no_size_of_the_caches_changes_a_bit() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let x = Array2::from_shape_fn((1250, 301), |(i, j)| Key(i as u64).child(j as u64).uniform(0));
    let labels = Array1::from_shape_fn(x.nrows(), |row| row % 3);
    let results = |precision: Precision| {
        let training = Training::new().epochs(1).batch_size(701).dropout(0.1).precision(precision);
        let pretrainer = Pretrainer::new(&[301, 600, 30, 4]).layer_tied(2, true);
        let stack = pretrainer.training(training.clone()).fit(&x).unwrap();
        let classifier = FineTuner::new(&stack).training(training).classify(&x, &labels).unwrap();
        let small = Pretrainer::new(&[30, 16, 4]).untrained(&x.slice(s![.., ..30])).unwrap();
        let codes = [stack.encode(&x).unwrap(), small.encode(&x.slice(s![.., ..30])).unwrap()];
        (codes, classifier.probabilities(&x).unwrap(), stack, classifier)
    };
    for precision in [Precision::Single, Precision::Mixed] {
        let [small, usual, large] = [(16, 256), (32, 1024), (128, 4096)].map(|(l1, l2)| {
            pool.install(|| {
                PRETENDED.set(Some(Caches { l1: l1 * 256, l2: l2 * 256 }));
                results(precision)
            })
        });
        assert!(small == usual && usual == large, "{precision:?}");
    }
}

/// The busiest shard's part of the multiply-adds, over an even part.
fn imbalance(widths: &[usize], batch: usize, threads: usize) -> f64 {
    let layer = |ends: &[usize]| Layer::zeros(ends[0], ends[1], Activation::Tanh);
    let layers: Vec<Layer> = widths.windows(2).map(layer).collect();
    let network = Architecture::new(layers);
    let work = Workload {
        batch,
        is_adversarial: false,
        whole_output: false,
        whole_input: false,
        is_gated: false,
        rivals: (0, 1),
        steps: 100,
        mixed: false,
    };
    let plan = Plan::fastest(&network, work, threads);
    let cells = |shard: usize, layer: usize| match plan.is_cut_by_inputs(layer) {
        true => plan.levels[layer].units_of(shard).len() * widths[layer + 1],
        false => widths[layer] * plan.levels[layer + 1].units_of(shard).len(),
    };
    let busiest = |layer: usize| (0..plan.shards).map(|shard| cells(shard, layer)).max().unwrap();
    let all: usize = widths.windows(2).map(|ends| ends[0] * ends[1]).sum();
    (threads * (0..widths.len() - 1).map(busiest).sum::<usize>()) as f64
        / (plan.micro_batches.deal.owners * all) as f64
}

#[test]
fn wide_layers_and_large_batches_divide_evenly_over_any_number_of_threads() {
    let jobs: [(&[usize], usize); 5] = [
        (&[784, 500, 784], 256),
        (&[2000, 1500, 2000], 16),
        (&[784, 1000, 500, 30, 500, 1000, 784], 128),
        (&[37, 19, 37], 4096),
        (&[300, 101, 300], 8192),
    ];
    for (widths, batch) in jobs {
        for threads in [3, 6, 8, 12, 16] {
            let imbalance = imbalance(widths, batch, threads);
            assert!((1.0..1.35).contains(&imbalance), "{widths:?} on {threads}: {imbalance}");
        }
    }
}
