//! What holds for any data.

use layerwise::{LinearAutoencoder, Pca, PcaModel};
use ndarray::{Array1, Array2, Axis, ShapeBuilder, s};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{assert_close, assert_orthonormal, gaussian, single};

/// Tall or wide data of any rank, with a number of components that it allows.
fn data() -> impl Strategy<Value = (Array2<f64>, usize)> {
    (2..40usize, 1..40usize, 1..50usize, 0..40usize, any::<u64>()).prop_map(
        |(rows, columns, rank, k, seed)| {
            let x = gaussian(rows, rank, seed).dot(&gaussian(rank, columns, !seed)) + 2.0;
            (x, 1 + k % rows.min(columns))
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn components_are_orthonormal_and_sorted((x, k) in data()) {
        for model in [Pca::new(k).fit(&x)?, Pca::new(k).fit(&single(&x))?] {
            assert_orthonormal(&model);
            prop_assert!(model.explained_variance().iter().is_sorted_by(|a, b| a >= b));
        }
    }

    #[test]
    fn the_error_is_the_sum_of_the_dropped_eigenvalues((x, k) in data(), centre: bool) {
        let fit = |k| if centre { Pca::new(k).fit(&x) } else { LinearAutoencoder::new(k).fit(&x) };
        let all = fit(x.nrows().min(x.ncols()))?;
        let dropped = all.explained_variance().slice(s![k..]).sum() * (x.nrows() - 1) as f64;
        let error = fit(k)?.errors(&x)?.sum();
        prop_assert!((error - dropped).abs() <= 1e-12 * x.pow2().sum(), "{error} and {dropped}");
    }

    #[test]
    fn whitened_codes_have_unit_covariance((x, k) in data(), standardize: bool) {
        let model = Pca::new(k).whiten(true).standardize(standardize).fit(&x)?;
        let codes = model.encode(&x)?;
        let varies = model.explained_variance().mapv(|variance| f64::from(variance > 0.0));
        let covariance = codes.t().dot(&codes) / (x.nrows() - 1) as f64;
        assert_close(&covariance, &Array2::from_diag(&varies), 1e-7);
    }

    #[test]
    fn the_verbs_agree((x, k) in data(), whiten: bool, standardize: bool) {
        let model = Pca::new(k).whiten(whiten).standardize(standardize).fit(&x)?;
        let (reconstructed, parts) = (model.reconstruct(&x)?, model.column_errors(&x)?);
        assert_close(&model.decode(&model.encode(&x)?)?, &reconstructed, 1e-10);
        assert_close(&parts, &(&x - reconstructed).pow2(), 1e-10);
        assert_close(&model.errors(&x)?, &parts.sum_axis(Axis(1)), 1e-10);
    }
}

#[test]
fn layout_changes_no_bit() {
    for (rows, columns) in [(2500, 21), (21, 2500)] {
        let x = single(&gaussian(rows, columns, 1));
        let mut column_major = Array2::zeros(x.dim().f());
        column_major.assign(&x);
        let first_column = x.slice(s![.., ..1]);
        let views = [
            column_major.view(),
            x.slice(s![..;2, 1..]),
            x.slice(s![..;-1, ..;-3]),
            first_column.broadcast(x.dim()).unwrap(),
        ];
        for view in views {
            let copy = view.as_standard_layout();
            let model = Pca::new(3).fit(&view).unwrap();
            assert_eq!(model, Pca::new(3).fit(&copy).unwrap());
            assert_eq!(model.reconstruct(&view).unwrap(), model.reconstruct(&copy).unwrap());
        }
    }
}

#[test]
fn a_row_alone_has_the_bits_it_has_in_a_batch() {
    let x = gaussian(500, 301, 2);
    let model = Pca::new(11).fit(&x).unwrap();
    let (codes, errors) = (model.encode(&x).unwrap(), model.errors(&x).unwrap());
    for i in [0, 5, 6, 250, 499] {
        let row = x.slice(s![i..=i, ..]);
        assert_eq!(model.encode(&row).unwrap().row(0), codes.row(i));
        assert_eq!(model.errors(&row).unwrap()[0], errors[i]);
    }
}

#[test]
fn row_methods_give_a_batch_s_bits_without_allocating() -> layerwise::Result<()> {
    // The narrower model follows the wider one in the thread's work space.
    for (columns, k) in [(301, 11), (5, 2)] {
        let x = single(&gaussian(40, columns, 5));
        let model = Pca::new(k).standardize(true).whiten(true).fit(&x)?;
        assert_eq!(model.inputs(), columns);
        let (row, mut code) = (x.row(7).to_vec(), vec![0.0; k]);
        let (mut decoded, mut rebuilt) = (row.clone(), row.clone());
        let mut all = || {
            model.encode_row(&row, &mut code)?;
            model.decode_row(&code, &mut decoded)?;
            model.reconstruct_row(&row, &mut rebuilt)?;
            model.error_row(&row)
        };
        let error = all()?;
        assert_eq!(crate::memory::peak(|| all().unwrap()), 0);
        assert_eq!(error, model.errors(&x)?[7]);
        assert_eq!(code, model.encode(&x)?.row(7).to_vec());
        assert_eq!(decoded, model.decode(&model.encode(&x)?)?.row(7).to_vec());
        assert_eq!(rebuilt, model.reconstruct(&x)?.row(7).to_vec());
    }
    Ok(())
}

#[test]
fn no_rows_give_an_empty_result() {
    let model = Pca::new(2).fit(&gaussian(9, 4, 3)).unwrap();
    let none = Array2::<f32>::zeros((0, 4));
    assert_eq!(model.decode(&model.encode(&none).unwrap()).unwrap(), none);
    assert_eq!(model.column_errors(&none).unwrap(), none);
    assert_eq!(model.errors(&none).unwrap(), Array1::<f32>::zeros(0));
}

#[test]
fn a_model_can_be_shared_between_threads() {
    let x = gaussian(9, 4, 4);
    let model = std::sync::Arc::<PcaModel>::new(Pca::new(2).fit(&x).unwrap());
    let here = model.encode(&x).unwrap();
    assert_eq!(std::thread::spawn(move || model.encode(&x).unwrap()).join().unwrap(), here);
}
