//! The outlier detector.

use layerwise::ndarray::{Array1, Array2, Axis, s};
use layerwise::*;

use crate::options::{assert_all_differ, trainings};
use crate::refusals::assert_names;
use crate::support::*;

fn share(flags: Array1<bool>) -> f64 {
    flags.mapv(f64::from).mean().unwrap()
}

#[test]
fn the_false_alarm_rate_holds_on_fresh_rows() -> Result<()> {
    let (detector, fresh) =
        (OutlierDetector::new().fit(&surface(10_000, 12, 1))?, surface(20_000, 12, 2));
    assert_eq!(detector.false_alarm_rate(), 0.01);
    for rate in [0.01, 0.05, 0.3] {
        let detector = detector.with_false_alarm_rate(rate)?;
        let sampling_error = (rate * (1.0 - rate) * (1.0 / 2000.0 + 1.0 / 20_000.0)).sqrt();
        assert!((share(detector.flags(&fresh)?) - rate).abs() < 3.0 * sampling_error);
        assert_eq!(detector.flags(&fresh)?, detector.p_values(&fresh)?.mapv(|p| p <= rate));
    }
    Ok(())
}

#[test]
fn drifted_rows_can_set_the_threshold() -> Result<()> {
    let (x, latest, fresh) =
        (surface(1000, 8, 1), surface(2000, 8, 2) + 0.3, surface(2000, 8, 3) + 0.3);
    let trainer = OutlierDetector::new().false_alarm_rate(0.05);
    let stale = trainer.fit(&x)?;
    assert!(share(stale.flags(&fresh)?) > 0.3);
    for detector in [stale.recalibrate(&latest)?, trainer.calibration(&latest).fit(&x)?] {
        assert!((share(detector.flags(&fresh)?) - 0.05).abs() < 0.02);
    }
    Ok(())
}

#[test]
fn too_few_rows_for_the_rate_fail_only_when_flagging() -> Result<()> {
    let x = surface(45, 5, 1);
    let strict = OutlierDetector::new().false_alarm_rate(0.001).fit(&x)?;
    assert_eq!(strict.scores(&x)?.len(), 45);
    assert_names(strict.flags(&x), "the smallest usable rate is 0.1");
    assert!(strict.with_false_alarm_rate(0.1)?.flags(&x).is_ok());
    assert_eq!(OutlierDetector::new().fit(&x)?.false_alarm_rate(), 0.1);
    assert!(OutlierDetector::new().false_alarm_rate(0.05).fit(&x)?.flags(&x).is_ok());
    assert_eq!(OutlierDetector::new().fit(&x.slice(s![..2, ..]))?.flags(&x)?.len(), 45);

    assert_names(OutlierDetector::new().fit(&x.slice(s![..1, ..])), "at least 2 row(s)");
    assert_names(strict.recalibrate(&x.slice(s![..0, ..])), "calibration needs");
    for rate in [0.0, 1.0, f64::NAN] {
        assert_names(OutlierDetector::new().false_alarm_rate(rate).fit(&x), "the false-alarm rate");
    }
    Ok(())
}

#[test]
fn blame_names_the_column_in_the_caller_s_units() -> Result<()> {
    let mut x = surface(2000, 12, 1) * 100.0 + 5000.0;
    x.column_mut(9).fill(1e-6);
    let detector = OutlierDetector::new().allow_missing(true).fit(&x)?;
    let mut rows = x.slice(s![..2, ..]).to_owned();
    (rows[[0, 4]], rows[[0, 7]], rows[[1, 9]]) = (x[[0, 4]] + 250.0, f64::NAN, 3e-6);
    assert!(detector.flags(&rows)?.iter().all(|&flag| flag));
    let blame = detector.blame(&rows, 100)?;
    assert_eq!(
        (blame[0][0].column, blame[0][0].observed, blame[1][0].column),
        (4, rows[[0, 4]], 9)
    );
    assert!((blame[0][0].expected - x[[0, 4]]).abs() < 100.0);
    assert!(blame[0].len() == 11 && blame[0].iter().all(|cell| cell.column != 7));
    let total: f64 = blame[0].iter().map(|cell| cell.score).sum();
    assert!((total / detector.scores(&rows)?[0] - 1.0).abs() < 1e-9);
    assert_eq!(detector.blame(&rows, 2)?[0], blame[0][..2]);
    Ok(())
}

#[test]
fn a_cluster_of_outliers_in_the_training_rows_is_not_learned() -> Result<()> {
    let mut x = surface(2000, 10, 1);
    x.slice_mut(s![..100, ..]).mapv_inplace(|cell| 0.1 * cell + 3.0);
    let scores = OutlierDetector::new().fit(&x)?.scores(&x)?;
    let (outliers, normal) = scores.view().split_at(Axis(0), 100);
    assert!(outliers.iter().all(|outlier| normal.iter().all(|score| score < outlier)));
    Ok(())
}

#[test]
fn a_column_with_one_value_is_not_lost_to_calibration() {
    for row in 0..10 {
        let mut x = surface(10, 3, 1);
        x.column_mut(1).fill(f64::NAN);
        x[[row, 1]] = 1.0;
        assert!(OutlierDetector::new().allow_missing(true).training(epochs(1)).fit(&x).is_ok());
    }
}

#[test]
fn every_option_changes_the_scores() {
    let (mut x, base) = (surface(60, 6, 1), || OutlierDetector::new().training(epochs(3)));
    x.column_mut(0).assign(&Array1::from_shape_fn(60, |row| f64::from(row % 15 == 0)));
    let mut detectors: Vec<OutlierDetector> =
        trainings().into_iter().map(|training| base().training(training)).collect();
    detectors.extend([
        base().hidden(9),
        base().scaling(Scaling::None),
        base().scaling(Scaling::Standard),
    ]);
    assert_all_differ(
        detectors.iter().map(|detector| Ok(detector.fit(&x)?.scores(&x)?.insert_axis(Axis(1)))),
    );
}

#[test]
fn the_other_rows_still_train_when_most_are_alike() -> Result<()> {
    let plane = |row: usize, column: usize| (row as f64 + column as f64).sin();
    let x = Array2::from_shape_fn((2000, 6), |(i, j)| {
        if i % 5 < 3 { 1.0 + j as f64 % 2.0 } else { plane(i, j) }
    });
    let detector = OutlierDetector::new().fit(&x)?;
    let normal = Array2::from_shape_fn((100, 6), |(i, j)| plane(i, j));
    // Off the plane, but nearer than any normal row to the common one.
    let strange = Array2::from_shape_fn((1, 6), |(_, j)| [1.0, 2.0, -1.0, 2.0, 1.0, 0.0][j]);
    let highest = detector.scores(&normal)?.fold(0.0, |a: f64, &b| a.max(b));
    assert!(detector.scores(&strange)?[0] > 2.0 * highest);
    Ok(())
}
