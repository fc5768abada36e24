//! What holds for every model and each of its verbs.

use layerwise::ndarray::{Array2, ArrayRef2, ArrayView2, Axis, s};
use layerwise::*;
use proptest::prelude::*;

use crate::refusals::assert_names;
use crate::support::*;

type Verb<T> = Box<dyn Fn(&ArrayRef2<T>) -> Result<Array2<T>> + Send + Sync>;

/// Every verb of every kind of model, fitted on `x`.
fn verbs<T: Float>(x: ArrayView2<'_, T>, hidden: usize) -> Result<Vec<Verb<T>>> {
    let (columns, training) = (x.ncols(), epochs(2));
    let labels = ndarray::Array1::from_shape_fn(x.nrows(), |row| row % 3);
    let stack = Pretrainer::new(&[columns, hidden, 3]).training(training.clone()).fit(&x)?;
    let tuner = FineTuner::new(&stack).training(training.clone());
    let (classifier, regressor) = (tuner.classify(&x, &labels)?, tuner.regress(&x, &x)?);
    let model = DeepAutoencoder::new(&[columns, hidden, 2]).training(training.clone()).fit(&x)?;

    let mut verbs: Vec<Verb<T>> = Vec::new();
    macro_rules! add {
        ($model:ident, $x:ident => $($verb:expr),+) => {$({
            let $model = $model.clone();
            verbs.push(Box::new(move |$x| $verb));
        })+};
    }
    add!(stack, x => stack.encode(x), stack.encode_to(0, x));
    add!(classifier, x => classifier.probabilities(x), Ok(classifier.predict(x)?.mapv(|label| T::from(label).unwrap()).insert_axis(Axis(1))));
    add!(regressor, x => regressor.predict(x));
    add!(model, x => model.encode(x), model.reconstruct(x), model.column_errors(x), Ok(model.errors(x)?.insert_axis(Axis(1))));
    let detector = OutlierDetector::new().hidden(hidden).training(training.clone()).fit(&x)?;
    add!(detector, x => Ok(detector.scores(x)?.insert_axis(Axis(1))), Ok(detector.p_values(x)?.insert_axis(Axis(1))));
    let imputer = Imputer::new().hidden(hidden).training(training).fit(&x)?;
    let hide_first = |x: &ArrayRef2<T>| {
        Array2::from_shape_fn(x.dim(), |at| {
            if at.1 == 0 && x[at].is_finite() { T::nan() } else { x[at] }
        })
    };
    add!(imputer, x => imputer.impute(&hide_first(x)));
    #[cfg(feature = "pca")]
    {
        let pca = Pca::new(1).fit(&x)?;
        add!(pca, x => pca.encode(x), pca.reconstruct(x), Ok(pca.errors(x)?.insert_axis(Axis(1))));
    }
    Ok(verbs)
}

fn conforms<T: Float>(x: Array2<T>, hidden: usize) -> Result<()> {
    let (rows, columns) = x.dim();
    let column_major = x.t().as_standard_layout().into_owned().reversed_axes();
    let reversed = x.slice(s![..;-1, ..;-1]).as_standard_layout().into_owned();
    let spaced = Array2::from_shape_fn((2 * rows, columns + 1), |(row, column)| {
        x[[row / 2, column.saturating_sub(1)]]
    });
    let layouts =
        [column_major.view(), reversed.slice(s![..;-1, ..;-1]), spaced.slice(s![..;2, 1..])];
    let expected: Vec<Array2<T>> =
        verbs(x.view(), hidden)?.iter().map(|verb| verb(&x)).collect::<Result<_>>()?;

    for layout in layouts {
        for (verb, expected) in verbs(layout, hidden)?.iter().zip(&expected) {
            assert_eq!(verb(&layout)?, expected);
        }
    }
    let (last, mut bad) = (x.slice(s![-1.., ..]), x.clone());
    bad[[rows - 1, columns - 1]] = T::infinity();
    for (verb, expected) in verbs(x.view(), hidden)?.iter().zip(&expected) {
        assert!(expected.iter().all(|cell| cell.is_finite()));
        assert_eq!(verb(&last)?, expected.slice(s![-1.., ..]));
        assert_eq!(verb(&last.broadcast((9, columns)).unwrap())?.row(8), expected.row(rows - 1));
        assert_eq!(verb(&x.slice(s![..0, ..]))?.dim(), (0, expected.ncols()));
        assert_names(verb(&spaced), &format!("expected {columns} columns, found {}", columns + 1));
        assert_names(verb(&bad), &format!("row {}, column {}", rows - 1, columns - 1));
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_shape_and_layout(rows in 3..250_usize, columns in 1..80_usize, hidden in 1..80_usize, unit in -8..8_i32) {
        let x = (surface(rows, columns, 1) + 3.0) * 10_f64.powi(unit);
        conforms(x.mapv(|cell| cell as f32), hidden).unwrap();
        conforms(x, hidden).unwrap();
    }
}

#[test]
fn one_and_two_columns() -> Result<()> {
    conforms(surface(20, 1, 1), 1)?;
    conforms(surface(20, 2, 1), 9)
}

#[test]
fn both_number_types_agree() -> Result<()> {
    let single = surface(100, 9, 1).mapv(|cell| cell as f32);
    let double = single.mapv(f64::from);
    for (narrow, wide) in verbs(single.view(), 5)?.iter().zip(verbs(double.view(), 5)?) {
        assert!(
            (narrow(&single)?.mapv(f64::from) - wide(&double)?)
                .iter()
                .all(|difference| difference.abs() < 1e-3)
        );
    }
    Ok(())
}

#[test]
fn verbs_agree_with_each_other_on_many_rows() -> Result<()> {
    let mut x = surface(30_000, 21, 1);
    let model = Autoencoder::new(21, 5).training(epochs(1)).fit(&x)?;
    let rebuilt = model.reconstruct(&x)?;
    assert_eq!(model.decode(&model.encode(&x)?)?, rebuilt);
    assert!(
        (model.errors(&x)? - (rebuilt - &x).pow2().sum_axis(Axis(1)))
            .iter()
            .all(|difference| difference.abs() < 1e-12)
    );
    (x[[29_000, 2]], x[[20_001, 4]]) = (f64::NAN, f64::NAN);
    assert_names(model.encode(&x), "row 20001, column 4");
    Ok(())
}

#[test]
fn a_row_has_the_same_bits_alone_as_in_a_transposed_block() -> Result<()> {
    for widths in [&[37, 19, 5][..], &[3, 2, 1], &[150, 70, 100, 9, 3], &[9, 128, 65]] {
        let (x, last) = (surface(403, widths[0], 1), widths[widths.len() - 1]);
        let stack = Pretrainer::new(widths).training(epochs(1)).fit(&x)?;
        let labels = layerwise::ndarray::Array1::from_shape_fn(403, |row| row % last.max(2));
        let classifier = FineTuner::new(&stack).training(epochs(1)).classify(&x, &labels)?;
        let (codes, probabilities) = (stack.encode(&x)?, classifier.probabilities(&x)?);
        let (predicted, mut code, mut shares) =
            (classifier.predict(&x)?, vec![0.0; last], vec![0.0; last.max(2)]);
        for (index, row) in x.rows().into_iter().enumerate() {
            stack.encode_row(&row.to_vec(), &mut code)?;
            classifier.probabilities_row(&row.to_vec(), &mut shares)?;
            assert_eq!(
                (&code, &shares),
                (&codes.row(index).to_vec(), &probabilities.row(index).to_vec())
            );
            assert_eq!(classifier.predict_row(&row.to_vec())?, predicted[index]);
        }
    }
    Ok(())
}
