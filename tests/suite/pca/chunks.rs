//! Fitting to data that arrives in pieces.

use std::convert::Infallible;
use std::io;

use layerwise::{Error, LinearAutoencoder, Pca};
use ndarray::{Array2, Axis, s};

use super::{Planted, assert_close, gaussian, in_chunks, single};

#[test]
fn tall_data_is_read_once_in_chunks_of_any_size() {
    let planted = Planted::new(9000, 70, 69, |i| 1.0 / (1.0 + i));
    for rows in [1, 333, 2048, 5000, 9000] {
        let mut readings = 0;
        let model = Pca::new(6).fit_chunks(|| {
            readings += 1;
            Ok::<_, Infallible>(planted.x.axis_chunks_iter(Axis(0), rows).map(Ok))
        });
        planted.check(&model.unwrap(), 1e-12, 1e-10);
        assert_eq!(readings, 1);
    }
}

#[test]
fn small_data_gives_the_same_model_as_in_memory() {
    for x in [gaussian(50, 7, 1), gaussian(7, 20_000, 2)] {
        let pca = Pca::new(3).standardize(true);
        assert_eq!(pca.fit_chunks(in_chunks(&x, 4)).unwrap(), pca.fit(&x).unwrap());
        let linear = LinearAutoencoder::new(3);
        assert_eq!(linear.fit_chunks(in_chunks(&x, 4)).unwrap(), linear.fit(&x).unwrap());
    }
}

#[test]
fn owned_and_empty_chunks_are_welcome() {
    let x = gaussian(20, 3, 3);
    let parts = [0..0, 0..15, 15..15, 15..20];
    let open =
        || Ok::<_, Infallible>(parts.clone().map(|rows| Ok(x.slice(s![rows, ..]).to_owned())));
    assert_eq!(Pca::new(2).fit_chunks(open).unwrap(), Pca::new(2).fit(&x).unwrap());
}

#[test]
fn data_that_drifts_between_chunks_is_fitted_exactly() {
    let drift = Array2::from_shape_fn((8000, 64), |(i, j)| (i * i * (j % 3)) as f64 / 1e5);
    let x = gaussian(8000, 64, 4) + drift;
    let model = Pca::new(64).fit_chunks(in_chunks(&(&x + 1e9), 700)).unwrap();
    let (components, variances) = (model.components(), model.explained_variance());
    let centred = &x - x.mean_axis(Axis(0)).unwrap();
    let covariance = centred.t().dot(&centred) / 7999.0;
    assert_close(&(&components.t() * &variances).dot(&components), &covariance, 1e-5);
}

#[test]
fn wide_data_too_large_to_hold_is_read_again() {
    let planted = Planted::new(850, 20_000, 40, |i| 1.0 / (1.0 + i));
    let x = single(&planted.x);
    // It takes 30 components to pass this share, which is more than the first attempt finds.
    let share = planted.variances.slice(s![..30]).sum() / planted.variances.sum() - 1e-3;
    let model = Pca::keep_variance(share).fit_chunks(in_chunks(&x, 100)).unwrap();
    assert_eq!(model.components().nrows(), 30);
    planted.check(&model, 1e-5, 1e-3);

    let mut rows = x.nrows() + 1;
    let shrinking = Pca::new(2).fit_chunks(|| {
        rows -= 1;
        Ok::<_, Infallible>([Ok(x.slice(s![..rows, ..]))])
    });
    assert!(matches!(shrinking, Err(Error::Shape { expected: 849, found: 848, .. })));
}

#[test]
fn a_bad_cell_is_named_by_its_row_in_the_whole() {
    let mut x = gaussian(7000, 64, 5);
    x[[6500, 2]] = f64::NAN;
    for rows in [7, 1000, 3000] {
        let error = Pca::new(1).fit_chunks(in_chunks(&x, rows)).unwrap_err();
        assert!(matches!(error, Error::NotANumber { row: 6500, column: 2, .. }), "{error}");
    }
}

#[test]
fn a_cell_that_turns_bad_in_a_later_reading_is_named() {
    // There are two batches, and the cell is in the second.
    let good = single(&Planted::new(900, 20_000, 3, |i| 1.0 / (1.0 + i)).x);
    let mut bad = good.clone();
    for (first_bad, value) in [(1, f32::NAN), (2, f32::NAN), (3, f32::NAN), (4, f32::INFINITY)] {
        bad[[877, 123]] = value;
        let mut readings = 0..;
        let result = Pca::new(2).fit_chunks(|| {
            let x = if readings.next() < Some(first_bad) { &good } else { &bad };
            Ok::<_, Infallible>(x.axis_chunks_iter(Axis(0), 50).map(Ok))
        });
        let message = result.unwrap_err().to_string();
        assert!(message.contains("in the data at row 877, column 123"), "{message}");
    }
}

#[test]
fn bad_sources_are_refused() {
    let pca = Pca::new(1);
    let ragged = || Ok::<_, Infallible>([Ok(gaussian(5, 3, 6)), Ok(gaussian(5, 4, 7))]);
    assert!(matches!(pca.fit_chunks(ragged), Err(Error::Shape { expected: 3, found: 4, .. })));

    let empty = pca.fit_chunks(in_chunks(&gaussian(0, 3, 8), 5));
    assert!(matches!(empty, Err(Error::TooFewRows { found: 0, .. })));
    assert!(matches!(pca.fit_chunks(in_chunks(&gaussian(9, 0, 9), 5)), Err(Error::NoColumns)));

    let too_many = Pca::new(65).fit_chunks(in_chunks(&gaussian(3000, 64, 10), 500));
    assert!(matches!(too_many, Err(Error::TooManyComponents { rows: 3000, columns: 64, .. })));

    let broken = || Ok([Ok(gaussian(5, 3, 11)), Err(io::Error::other("cut short"))]);
    let Err(Error::Source(cause)) = pca.fit_chunks(broken) else { panic!("the error was lost") };
    assert_eq!(cause.downcast_ref::<io::Error>().unwrap().to_string(), "cut short");
}
