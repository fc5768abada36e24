//! Bad options and bad data.

use layerwise::{Error, LinearAutoencoder, Pca};
use ndarray::{Array2, array};

use super::{gaussian, single};

#[test]
fn options_out_of_range() {
    let x = gaussian(5, 3, 1);
    let shares = [0.0, -0.5, 1.01, f64::NAN].map(Pca::keep_variance);
    for pca in shares.into_iter().chain([Pca::new(0), Pca::new(1).threads(0)]) {
        assert!(matches!(pca.fit(&x), Err(Error::InvalidOption { .. })), "{pca:?}");
    }
    let linear = LinearAutoencoder::new(1).threads(0).fit_chunks(super::in_chunks(&x, 2));
    assert!(matches!(linear, Err(Error::InvalidOption { name: "the thread count", .. })));
}

#[test]
fn more_components_than_the_data_allows() {
    let error = Pca::new(4).fit(&gaussian(5, 3, 1)).unwrap_err();
    assert_eq!(error.to_string(), "4 components asked for, but 5 rows of 3 columns have at most 3");
    for k in [4, usize::MAX] {
        let result = LinearAutoencoder::new(k).fit(&gaussian(3, 5, 1));
        assert!(matches!(result, Err(Error::TooManyComponents { rows: 3, columns: 5, .. })));
    }
}

#[test]
fn a_share_that_rounds_to_just_over_1_keeps_everything() {
    let mut sums_over_1 = 0;
    for seed in 0..20 {
        for (x, rank) in [(gaussian(30, 7, seed), 7), (gaussian(7, 30, seed), 6)] {
            let sum = Pca::new(7).fit(&single(&x)).unwrap().explained_variance_ratio().sum();
            sums_over_1 += usize::from(sum > 1.0);
            let model = Pca::keep_variance(sum).fit(&single(&x)).unwrap();
            assert_eq!(model.components().nrows(), rank);
        }
    }
    assert!(sums_over_1 > 0);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_view_of_too_many_rows() {
    use layerwise::{Autoencoder, Imputer, OutlierDetector, Pretrainer, Scaling};

    let row = array![[1.0_f32, 2.0]];
    let x = row.broadcast((1 << 32, 2)).unwrap();
    let chunks = || Ok::<_, std::convert::Infallible>([Ok(x)]);
    let results = [
        Pca::new(1).fit(&x).map(drop),
        Pca::new(1).fit_chunks(chunks).map(drop),
        Pca::new(1).fit(&gaussian(3, 2, 1)).unwrap().encode(&x).map(drop),
        Pretrainer::new(&[2, 1]).fit(&x).map(drop),
        Autoencoder::new(2, 1).scaling(Scaling::None).fit(&x).map(drop),
        Autoencoder::new(2, 1).fit_chunks(chunks).map(drop),
        OutlierDetector::new().fit(&x).map(drop),
        Imputer::new().fit(&x).map(drop),
    ];
    for result in results {
        assert!(matches!(result, Err(Error::InvalidOption { allowed: "below 2³²", .. })));
    }
}

#[test]
fn too_little_data() {
    let fit = |shape| Pca::new(1).fit(&Array2::<f32>::zeros(shape));
    assert!(matches!(fit((0, 3)), Err(Error::TooFewRows { needed: 2, found: 0, .. })));
    assert!(matches!(fit((1, 3)), Err(Error::TooFewRows { needed: 2, found: 1, .. })));
    assert!(matches!(fit((3, 0)), Err(Error::NoColumns)));
}

#[test]
fn the_first_bad_cell_is_named_when_fitting() {
    for (rows, columns) in [(5000, 6), (6, 5000)] {
        let fit_with = |value| {
            let mut x = gaussian(rows, columns, 2);
            x[[3, 4]] = value;
            x[[rows - 1, 0]] = value;
            Pca::new(2).fit(&x).unwrap_err()
        };
        assert!(matches!(fit_with(f64::NAN), Error::NotANumber { row: 3, column: 4, .. }));
        assert!(matches!(fit_with(-f64::INFINITY), Error::Infinite { row: 3, column: 4, .. }));
        assert!(matches!(fit_with(f64::MAX), Error::TooLarge { row: 3, column: 4, .. }));
        assert!(matches!(fit_with(1e200), Error::VarianceOverflow { .. }));
    }
}

#[test]
fn the_first_bad_cell_is_named_when_applying() {
    let mut x = gaussian(40_000, 4, 3);
    // No component uses a constant column, yet a bad cell there must be noticed.
    x.column_mut(2).fill(1.0);
    let model = Pca::new(2).fit(&x).unwrap();
    x[[20_001, 2]] = f64::NAN;
    x[[39_000, 0]] = f64::INFINITY;
    let errors = [
        model.encode(&x).unwrap_err(),
        model.reconstruct(&x).unwrap_err(),
        model.errors(&x).unwrap_err(),
        model.column_errors(&x).unwrap_err(),
    ];
    for error in errors {
        assert!(matches!(error, Error::NotANumber { row: 20_001, column: 2, .. }), "{error}");
    }
    let infinite = model.decode(&array![[0.0, f32::INFINITY]]);
    assert!(matches!(infinite, Err(Error::Infinite { what: "the codes", row: 0, column: 1 })));
    let alone = model.error_row(&[0.0, 0.0, f64::NAN, 0.0]);
    assert!(matches!(alone, Err(Error::NotANumber { row: 0, column: 2, .. })));
    let overflowing = model.errors(&array![[0.0, 0.0, 1e30f32, 0.0]]);
    assert!(matches!(overflowing, Err(Error::TooLarge { row: 0, column: 2, .. })));
}

#[test]
fn the_wrong_number_of_columns() {
    let model = Pca::new(2).fit(&gaussian(9, 4, 4)).unwrap();
    let x = gaussian(1, 3, 5);
    assert!(matches!(model.encode(&x), Err(Error::Shape { expected: 4, found: 3, .. })));
    assert!(matches!(model.decode(&x), Err(Error::Shape { expected: 2, found: 3, .. })));
    assert!(matches!(model.error_row(&[0.0; 3]), Err(Error::Shape { expected: 4, found: 3, .. })));
    let long = model.encode_row(&[0.0; 4], &mut [0.0; 3]);
    assert!(matches!(long, Err(Error::Shape { expected: 2, found: 3, .. })));
}
