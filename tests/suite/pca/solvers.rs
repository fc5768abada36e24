//! Each solver's accuracy. The shape of the data selects it.

use layerwise::{LinearAutoencoder, Pca};
use ndarray::{Array2, Axis, array, s};

use super::{Planted, assert_close, assert_orthonormal, gaussian, single};

const TALL: (usize, usize) = (3000, 140);
const WIDE: (usize, usize) = (140, 3000);
const LARGE: (usize, usize) = (1300, 1400);

/// Neighbouring variances differ by under half a per cent, which is hard on iteration.
fn slowly_decaying((rows, columns): (usize, usize)) -> Planted {
    Planted::new(rows, columns, 600.min(rows.min(columns) - 1), |i| 1.0 / (1.0 + i / 200.0))
}

#[test]
fn covariance_and_gram_are_accurate_for_few_or_many_components() {
    for planted in [TALL, WIDE].map(slowly_decaying) {
        for pca in [Pca::new(5), Pca::new(100)] {
            planted.check(&pca.fit(&planted.x).unwrap(), 1e-12, 1e-10);
            planted.check(&pca.fit(&single(&planted.x)).unwrap(), 1e-5, 1e-3);
        }
    }
}

#[test]
fn iteration_is_accurate_on_a_slowly_decaying_spectrum() {
    let planted = slowly_decaying(LARGE);
    planted.check(&Pca::new(8).fit(&planted.x).unwrap(), 1e-12, 1e-7);
    planted.check(&Pca::new(8).fit(&single(&planted.x)).unwrap(), 1e-5, 1e-2);
}

#[test]
fn small_variances_survive_in_single_precision() {
    for (rows, columns) in [WIDE, LARGE] {
        let planted = Planted::new(rows, columns, 30, |i| 0.01f64.powf(i));
        planted.check(&Pca::new(5).fit(&single(&planted.x)).unwrap(), 1e-3, 1e-2);
    }
}

#[test]
fn a_huge_column_does_not_hide_the_others() {
    let x = gaussian(3000, 4, 1) * array![1e6, 3.0, 2.0, 1.0];
    let exact = Pca::new(4).fit(&x).unwrap();
    let rounded = Pca::new(4).fit(&single(&x)).unwrap();
    let ratios = &rounded.explained_variance() / &exact.explained_variance();
    assert_close(&ratios, &array![1., 1., 1., 1.], 1e-3);
    assert_close(&exact.explained_variance().slice(s![1..]), &array![9., 4., 1.], 0.5);
}

#[test]
fn repeated_and_missing_eigenvalues_are_found() {
    for (rows, columns) in [TALL, WIDE, LARGE] {
        let planted = Planted::new(rows, columns, 6, |_| 2.0);
        let pca = Pca::new(8);
        for model in [pca.fit(&planted.x).unwrap(), pca.fit(&single(&planted.x)).unwrap()] {
            assert_close(
                &model.explained_variance(),
                &array![2., 2., 2., 2., 2., 2., 0., 0.],
                1e-5,
            );
            assert_orthonormal(&model);
        }
    }
}

#[test]
fn offset_and_magnitude_do_not_matter() {
    for (rows, columns) in [TALL, WIDE, LARGE] {
        // Whole numbers stay exact when moved or scaled by a power of two.
        let x = Planted::new(rows, columns, 5, |i| 1e6 / (1.0 + i)).x.round();
        let pca = Pca::new(3).whiten(true);
        let expected = pca.fit(&x).unwrap();
        let tiny = &x * 2f64.powi(-900);
        let codes = pca.fit(&tiny).unwrap().encode(&tiny).unwrap();
        assert_close(&codes, &expected.encode(&x).unwrap(), 1e-9);

        let variants = [
            (pca.fit(&(&x + 1e15)), 1e-9),
            (pca.fit(&(&x * 2f64.powi(480))), 1e-9),
            (pca.fit(&tiny), 1e-9),
            (pca.fit(&single(&(&x + 1e7))), 1e-5),
            (pca.fit(&single(&(&x * 2f64.powi(110)))), 1e-5),
            (pca.fit(&single(&(&x * 2f64.powi(-120)))), 1e-5),
        ];
        for (model, within) in variants {
            let model = model.unwrap();
            assert_close(&model.components().abs(), &expected.components().abs(), within);
            let ratios = model.explained_variance_ratio();
            assert_close(&ratios, &expected.explained_variance_ratio(), within);
        }
    }
}

#[test]
fn every_solver_standardises_and_can_leave_out_centring() {
    for (rows, columns) in [TALL, WIDE, LARGE] {
        let x = Planted::new(rows, columns, 5, |i| 1e3 / (1.0 + i)).x;
        let z_scores = &x / x.std_axis(Axis(0), 1.0);
        let expected = Pca::new(3).fit(&z_scores).unwrap();
        let model = Pca::new(3).standardize(true).fit(&x).unwrap();
        assert_close(&model.explained_variance(), &expected.explained_variance(), 1e-9);

        // The mean is orthogonal to the planted components, so it becomes one more.
        let linear = LinearAutoencoder::new(6).fit(&x).unwrap();
        assert_close(&linear.reconstruct(&x).unwrap(), &x, 1e-8);
        assert!((linear.explained_variance_ratio().sum() - 1.0).abs() < 1e-12);
    }
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let pools = [1, 3].map(|n| rayon::ThreadPoolBuilder::new().num_threads(n).build().unwrap());
    for (rows, columns) in [(9000, 40), (2100, 600), WIDE, LARGE] {
        let x: Array2<f32> = single(&Planted::new(rows, columns, 30, |i| 1.0 / (1.0 + i)).x);
        let [one, three] = pools.each_ref().map(|pool| {
            pool.install(|| {
                let model = Pca::new(4).fit(&x).unwrap();
                (model.errors(&x).unwrap(), model)
            })
        });
        assert_eq!(one, three);
    }
}
