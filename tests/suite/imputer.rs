//! The imputer.

use layerwise::ndarray::{Array2, Axis, Zip, array, s};
use layerwise::*;

use crate::options::{assert_all_differ, trainings};
use crate::refusals::assert_names;
use crate::support::*;

/// About 30% of the cells, hidden at random.
pub fn with_gaps(x: &Array2<f64>) -> Array2<f64> {
    Zip::from(x)
        .and(&normal(x.nrows(), x.ncols(), 77))
        .map_collect(|&cell, &draw| if draw > 0.52 { f64::NAN } else { cell })
}

/// The squared error of the filled cells, as a share of that of filling in the columns' means.
fn unexplained(gaps: &Array2<f64>, truth: &Array2<f64>) -> Result<f64> {
    let filled = Imputer::new().fit(gaps)?.impute(gaps)?;
    let spread =
        (truth - truth.mean_axis(Axis(0)).unwrap()) * gaps.mapv(|cell| f64::from(cell.is_nan()));
    Ok((filled - truth).pow2().sum() / spread.pow2().sum())
}

#[test]
fn scattered_gaps_and_whole_blocks_are_filled() -> Result<()> {
    let truth = surface(900, 15, 1) * 50.0 + 1000.0;
    assert!(unexplained(&with_gaps(&truth), &truth)? < 0.08);
    let mut blocks = truth.clone();
    blocks.slice_mut(s![..;3, ..6]).fill(f64::NAN);
    blocks.slice_mut(s![1..;3, 9..]).fill(f64::NAN);
    assert!(unexplained(&blocks, &truth)? < 0.08);
    Ok(())
}

#[test]
fn few_rows_of_pure_noise_are_not_overfitted() -> Result<()> {
    let truth = normal(150, 20, 1);
    assert!(unexplained(&with_gaps(&truth), &truth)? < 1.2);
    Ok(())
}

#[test]
fn only_gaps_change_and_they_stay_in_range() -> Result<()> {
    let x = Array2::from_shape_fn((101, 3), |(row, column)| {
        [row as f64, 0.1 * row as f64, 7.0][column]
    });
    let imputer = Imputer::new().fit(&x)?;
    let filled = imputer.impute(&array![
        [1e9, f64::NAN, f64::NAN],
        [f64::NAN, -0.123, 8.0],
        [f64::NAN; 3]
    ])?;
    assert_eq!(
        [filled[[0, 0]], filled[[0, 2]], filled[[1, 1]], filled[[1, 2]]],
        [1e9, 7.0, -0.123, 8.0]
    );
    assert!((9.0..=10.0).contains(&filled[[0, 1]]) && (0.0..10.0).contains(&filled[[1, 0]]));
    assert!(
        (&filled.row(2) - array![50.0, 5.0, 7.0]).iter().all(|difference| difference.abs() < 1e-4)
    );
    Ok(())
}

#[test]
fn empty_columns_and_infinities_are_named() {
    assert_names(
        Imputer::new().fit(&array![[1.0, f64::NAN], [2.0, f64::NAN]]),
        "column 1 has no value",
    );
    assert_names(
        Imputer::new().fit(&array![[1.0, f64::NAN], [2.0, f64::INFINITY]]),
        "row 1, column 1",
    );
    assert_names(Imputer::new().hidden(0).fit(&array![[1.0]]), "widths");
}

#[test]
fn every_option_changes_the_result() {
    let (x, base) = (with_gaps(&surface(9, 6, 1)), || Imputer::new().training(epochs(3)));
    let mut imputers: Vec<Imputer> =
        trainings().into_iter().map(|training| base().training(training)).collect();
    imputers.extend([base().hidden(9), base().scaling(Scaling::None)]);
    assert_all_differ(imputers.iter().map(|imputer| imputer.fit(&x)?.impute(&x)));
}
