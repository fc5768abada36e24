//! Cases small enough to work out by hand, and R's results on iris.

use std::f64::consts::FRAC_1_SQRT_2 as HALF_ROOT;

use layerwise::{LinearAutoencoder, Pca};
use ndarray::{Array2, Axis, arr1, arr2, array, s};

use super::{assert_close, assert_orthonormal, gaussian, single};

const EXACT: f64 = 1e-12;

fn four_points() -> Array2<f64> {
    array![[2., 1.], [1., 2.], [-2., -1.], [-1., -2.]]
}

fn three_axes() -> Array2<f64> {
    array![[3., 0., 0.], [-3., 0., 0.], [0., 2., 0.], [0., -2., 0.], [0., 0., 1.], [0., 0., -1.]]
}

fn iris() -> Array2<f64> {
    let cells =
        include_str!("../../data/iris.csv").lines().flat_map(|line| line.split(',').take(4));
    Array2::from_shape_vec((150, 4), cells.map(|cell| cell.parse().unwrap()).collect()).unwrap()
}

#[track_caller]
fn assert_eigenvalues(x: &Array2<f64>, expected: [f64; 2]) {
    let model = LinearAutoencoder::new(2).fit(x).unwrap();
    let eigenvalues = &model.explained_variance() * (x.nrows() - 1) as f64;
    assert_close(&eigenvalues, &arr1(&expected), EXACT);
}

#[test]
fn linear_autoencoder_projects_on_the_diagonal() {
    let x = four_points();
    assert_eigenvalues(&x, [18., 2.]);
    let model = LinearAutoencoder::new(1).fit(&x).unwrap();
    assert_close(&model.components(), &array![[HALF_ROOT, HALF_ROOT]], EXACT);
    assert_close(&model.encode(&array![[2., 1.]]).unwrap(), &array![[2.121]], 1e-3);
    let reconstructed = model.reconstruct(&array![[2., 1.], [1.8, 1.2], [1.8, 1.8]]).unwrap();
    assert_close(&reconstructed, &array![[1.5, 1.5], [1.5, 1.5], [1.8, 1.8]], EXACT);
    assert_close(&model.errors(&x).unwrap(), &array![0.5, 0.5, 0.5, 0.5], EXACT);
}

#[test]
fn linear_autoencoder_on_a_wider_cloud() {
    let x = array![[3., 1.], [1., 3.], [-1., -3.], [-3., -1.]];
    assert_eigenvalues(&x, [32., 8.]);
    let model = LinearAutoencoder::new(1).fit(&x).unwrap();
    let code = model.encode(&array![[3., 1.]]).unwrap();
    assert_close(&code, &array![[2.828]], 1e-3);
    assert_close(&model.decode(&code).unwrap(), &array![[2., 2.]], EXACT);
    assert_close(&model.errors(&x).unwrap(), &array![2., 2., 2., 2.], EXACT);
}

#[test]
fn a_shift_turns_the_linear_autoencoder_but_not_pca() {
    let x = four_points() + array![2., -2.];
    assert_eigenvalues(&x, [34., 18.]);
    let linear = LinearAutoencoder::new(1).fit(&x).unwrap();
    assert_close(&linear.components(), &array![[HALF_ROOT, -HALF_ROOT]], EXACT);
    assert_close(&linear.errors(&x).unwrap(), &array![4.5, 4.5, 4.5, 4.5], EXACT);
    assert_eq!(linear.mean(), array![0., 0.]);

    let pca = Pca::new(1).fit(&x).unwrap();
    assert_close(&pca.components(), &array![[HALF_ROOT, HALF_ROOT]], EXACT);
    assert_close(&pca.errors(&x).unwrap(), &array![0.5, 0.5, 0.5, 0.5], EXACT);
    assert_close(&pca.mean(), &array![2., -2.], EXACT);
}

#[test]
fn iris_agrees_with_r() {
    let model = Pca::new(4).fit(&iris()).unwrap();
    let deviations = array![2.0562689, 0.4926162, 0.2796596, 0.1543862];
    assert_close(&model.explained_variance().sqrt(), &deviations, 1e-7);
    let ratios = model.explained_variance_ratio();
    assert_close(&ratios.slice(s![..2]), &array![0.92461872, 0.05306648], 1e-8);
}

#[test]
fn standardising_removes_the_units() {
    let (x, units) = (iris(), array![1e250, 1e6, 1e-6, 1e-250]);
    let z_scores = (&x - x.mean_axis(Axis(0)).unwrap()) / x.std_axis(Axis(0), 1.);
    let expected = Pca::new(2).fit(&z_scores).unwrap();
    let model = Pca::new(2).standardize(true).fit(&(&x * &units)).unwrap();
    assert_close(&model.explained_variance(), &expected.explained_variance(), EXACT);
    assert_close(
        &model.encode(&(&x * &units)).unwrap(),
        &expected.encode(&z_scores).unwrap(),
        EXACT,
    );
    assert_close(&(&model.scale() / &units), &x.std_axis(Axis(0), 1.), EXACT);

    let complete = Pca::new(4).standardize(true).fit(&(&x * &units)).unwrap();
    assert_close(&(complete.reconstruct(&(&x * &units)).unwrap() / &units), &x, EXACT);
}

#[test]
fn ratios_are_of_the_whole_variance() {
    let x = three_axes();
    let fit = |k| Pca::new(k).fit(&x).unwrap();
    assert_close(&fit(2).explained_variance(), &array![3.6, 1.6], EXACT);
    assert_close(&fit(2).explained_variance_ratio(), &array![9. / 14., 4. / 14.], EXACT);
    assert_close(&fit(1).errors(&x).unwrap(), &array![0., 0., 4., 4., 1., 1.], EXACT);
    assert_close(&fit(3).reconstruct(&x).unwrap(), &x, EXACT);
}

#[test]
fn a_share_keeps_the_fewest_components_that_reach_it() {
    let kept =
        |share, x: &Array2<f64>| Pca::keep_variance(share).fit(x).unwrap().components().nrows();
    for (share, expected) in [(1e-20, 1), (9. / 14., 1), (0.65, 2), (0.93, 3), (1., 3)] {
        assert_eq!(kept(share, &three_axes()), expected, "share {share}");
    }
    assert_eq!(kept(1., &gaussian(50, 2, 1).dot(&gaussian(2, 9, 2))), 2);
    assert_eq!(kept(1., &gaussian(5, 40, 3)), 4);
}

#[test]
fn whitening_is_undone_by_decoding() {
    let model = Pca::new(2).whiten(true).fit(&three_axes()).unwrap();
    let code = model.encode(&array![[3., 0., 0.]]).unwrap();
    assert_close(&code, &array![[1.5811, 0.]], 1e-4);
    assert_close(&model.decode(&code).unwrap(), &array![[3., 0., 0.]], EXACT);
}

#[test]
fn whitening_does_not_blow_up_a_component_without_variance() {
    let x = array![[1., 2.], [2., 4.], [3., 6.], [4., 8.]];
    let pca = Pca::new(2).whiten(true);
    for model in [pca.fit(&x).unwrap(), pca.fit(&single(&x)).unwrap()] {
        assert_close(&model.explained_variance(), &array![25. / 3., 0.], 1e-5);
        let code = model.encode(&array![[1., 3.]]).unwrap();
        assert_close(&code, &array![[0., 0.]], 1.);
        assert_close(&model.decode(&code).unwrap(), &array![[1., 3.]], EXACT);
    }
}

#[test]
fn a_large_offset_costs_nothing() {
    let x = Array2::from_shape_fn((40, 2), |(i, j)| [1., -1., 2., -2.][i % 4] * [1., -1.][j]);
    let pca = Pca::new(1);
    for model in [pca.fit(&single(&(&x + 1e4))).unwrap(), pca.fit(&(&x + 1e9)).unwrap()] {
        assert_close(&model.components(), &array![[HALF_ROOT, -HALF_ROOT]], 1e-7);
        assert_close(&model.explained_variance(), &array![200. / 39.], 1e-6);
    }
}

#[test]
fn the_largest_loading_is_positive_in_any_order() {
    let rows = [[3., -4.], [-3., 4.], [6., -8.], [-6., 8.]];
    for order in [[0, 1, 2, 3], [1, 0, 3, 2], [3, 2, 1, 0], [2, 0, 3, 1]] {
        let model = Pca::new(1).fit(&arr2(&order.map(|i| rows[i]))).unwrap();
        assert_close(&model.components(), &array![[-0.6, 0.8]], EXACT);
    }
}

#[test]
fn three_unit_vectors_in_many_dimensions() {
    // At the second width, a columns × columns matrix would take 320 GB.
    for columns in [20_000, 200_000] {
        let x = Array2::from_shape_fn((3, columns), |(i, j)| f64::from(i == j));
        let model = Pca::new(3).fit(&x).unwrap();
        assert_close(&model.explained_variance(), &array![0.5, 0.5, 0.], EXACT);
        assert_orthonormal(&model);
    }
}

#[test]
fn equal_rows_give_no_nan() {
    for shape in [(5, 3), (3, 5), (200, 150), (1300, 1300)] {
        let x = Array2::from_elem(shape, 0.1);
        for pca in [Pca::new(1), Pca::new(1).whiten(true).standardize(true)] {
            let model = pca.fit(&x).unwrap();
            assert_orthonormal(&model);
            assert_eq!(model.explained_variance(), array![0.]);
            assert_eq!(model.explained_variance_ratio(), array![0.]);
            assert_eq!(model.reconstruct(&x).unwrap(), x);
        }
    }
    let model = Pca::keep_variance(0.9).fit(&Array2::<f32>::zeros((4, 3))).unwrap();
    assert_eq!(model.explained_variance(), array![0.]);
}

#[test]
fn column_errors_point_at_the_odd_cell() {
    let model = Pca::new(1).fit(&Array2::from_shape_fn((9, 4), |(t, _)| t as f64)).unwrap();
    let odd = array![[1., 1., 1., 5.]];
    assert_close(&model.column_errors(&odd).unwrap(), &array![[1., 1., 1., 9.]], EXACT);
    assert_close(&model.errors(&odd).unwrap(), &array![12.], EXACT);
}

#[test]
fn a_constant_column_is_named_and_still_scored() {
    let x = array![[1., 7., 2., 0.], [2., 7., 4., 0.], [3., 7., 6., 0.]];
    let model = Pca::new(1).standardize(true).whiten(true).fit(&x).unwrap();
    assert_eq!(model.constant_columns(), [1, 3]);
    assert_close(
        &model.errors(&array![[2., 7., 4., 0.], [2., 10., 4., 0.]]).unwrap(),
        &array![0., 9.],
        EXACT,
    );
    assert_eq!(
        model.to_string(),
        "PCA 4 → 1, fitted on 3 rows, standardised, whitened\n  \
         keeps 100.0% of the variance\n  \
         constant: column 1, column 3"
    );
}
