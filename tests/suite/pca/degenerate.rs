//! Data of lower rank than the number of components, where rounding is all that a solver sees.

use layerwise::{LinearAutoencoder, Pca, PcaModel};
use ndarray::{Array2, Axis};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{assert_orthonormal, gaussian, single};

/// Checks a model that has at least as many components as `x` has rank.
#[track_caller]
fn assert_rebuilds(model: &PcaModel, x: &Array2<f64>, within: f64) {
    assert_orthonormal(model);
    let (lost, whole) = (model.errors(x).unwrap().sum(), x.pow2().sum());
    assert!(lost <= within * whole, "{lost:e} of {whole:e} is lost");
}

/// `x` must be exact in `f32`, so that it has the same rank in both types.
#[track_caller]
fn assert_every_fit_rebuilds(x: &Array2<f64>, k: usize) {
    assert_rebuilds(&Pca::new(k).fit(x).unwrap(), x, 1e-16);
    assert_rebuilds(&Pca::new(k).standardize(true).fit(x).unwrap(), x, 1e-16);
    assert_rebuilds(&LinearAutoencoder::new(k).fit(x).unwrap(), x, 1e-16);
    assert_rebuilds(&Pca::new(k).fit(&single(x)).unwrap(), x, 1e-8);
}

/// Whole numbers of at most this `rank`, with one of several kinds of repetition.
fn low_rank((rows, columns): (usize, usize), rank: usize, kind: usize, seed: u64) -> Array2<f64> {
    let whole = |rows, columns, seed| (gaussian(rows, columns, seed) * 3.0).round();
    let cycle = |length: usize| (0..length).map(|i| i % rank).collect::<Vec<_>>();
    match kind {
        0 => whole(rows, rank, seed).dot(&whole(rank, columns, !seed)),
        1 => whole(rank, columns, seed).select(Axis(0), &cycle(rows)),
        2 => whole(rows, rank, seed).select(Axis(1), &cycle(columns)),
        3 => whole(rank, rank, seed).select(Axis(0), &cycle(rows)).select(Axis(1), &cycle(columns)),
        4 => Array2::from_shape_fn((rows, columns), |(i, j)| f64::from(i % rank == j % rank)),
        5 => Array2::from_shape_fn((rows, columns), |(i, j)| f64::from(i == j && i < rank)),
        6 => Array2::from_shape_fn((rows, columns), |(i, _)| (i % (rank + 1)) as f64),
        _ => Array2::from_elem((rows, columns), (seed % 3) as f64),
    }
}

#[test]
fn sixty_digits_have_sixty_components() {
    let lines = include_str!("../../../examples/data/optdigits.csv").lines().take(60);
    let cells = lines.flat_map(|line| line.split(',').take(64)).map(|cell| cell.parse().unwrap());
    assert_every_fit_rebuilds(&Array2::from_shape_vec((60, 64), cells.collect()).unwrap(), 60);
}

#[test]
fn a_rank_of_one_leaves_room_for_more_components() {
    assert_every_fit_rebuilds(&Array2::from_shape_fn((128, 257), |(i, _)| (i % 2) as f64), 2);
    for kind in 0..8 {
        assert_every_fit_rebuilds(&low_rank((260, 520), 1, kind, 1), 3);
    }
}

#[test]
fn iteration_survives_every_kind_of_repetition() {
    for kind in 0..8 {
        assert_every_fit_rebuilds(&low_rank((1290, 1300), 1 + kind % 3, kind, 2), 5);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn enough_components_rebuild_any_data(
        rows in prop_oneof![2..40usize, 120..270usize],
        columns in prop_oneof![1..40usize, 120..270usize],
        rank in prop_oneof![1..4usize, 1..60usize],
        spare in prop_oneof![0..4usize, 0..300usize],
        kind in 0..8usize,
        seed: u64,
    ) {
        let k = (rank + spare).min(rows).min(columns);
        assert_every_fit_rebuilds(&low_rank((rows, columns), rank, kind, seed), k);
    }
}
