//! The outlier detector.

use layerwise::ndarray::{Array1, Array2, Axis, concatenate, s};
use layerwise::*;

use crate::options::{assert_all_differ, trainings};
use crate::refusals::assert_names;
use crate::support::*;

fn share(flags: Array1<bool>) -> f64 {
    flags.mapv(f64::from).mean().unwrap()
}

/// Columns `z + 0.1e`.
fn sensors(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    normal(rows, columns, seed) * 0.1 + normal(rows, 1, seed + 100)
}

/// A column of uniform numbers from 0 to 1.
fn uniform(rows: usize, seed: u64) -> Array2<f64> {
    normal(rows, 1, seed + 200).mapv(|z| (z * 1e4).rem_euclid(1.0))
}

fn beside(left: Array2<f64>, right: Array2<f64>) -> Array2<f64> {
    concatenate![Axis(1), left, right]
}

/// Numbers, except that the last column is a category with these `levels`.
fn ending_in_a_category(numbers: usize, levels: usize) -> Columns {
    let category = Column::category("kind", (0..levels).map(|level| level.to_string()));
    (0..numbers).map(|j| Column::number(format!("x{j}"))).chain([category]).collect()
}

/// The fault of changing one `column`.
fn change(column: usize, to: impl Fn(f64) -> f64) -> impl Fn(Array2<f64>) -> Array2<f64> {
    move |mut x| {
        x.column_mut(column).mapv_inplace(&to);
        x
    }
}

/// The `detector` must flag 95% of the `normal` rows after a `fault`, and about 1% before it.
#[track_caller]
fn assert_catches(
    detector: &OutlierModel,
    normal: Array2<f64>,
    fault: impl Fn(Array2<f64>) -> Array2<f64>,
) {
    let [alarms, caught] =
        [normal.clone(), fault(normal)].map(|x| share(detector.flags(&x).unwrap()));
    assert!(alarms < 0.025 && caught >= 0.95, "{alarms} false alarms, and {caught} caught");
}

/// The same for a detector that `trainer` fits to 3,000 of the `rows(count, seed)`.
#[track_caller]
fn assert_learns(
    trainer: OutlierDetector,
    rows: impl Fn(usize, u64) -> Array2<f64>,
    fault: impl Fn(Array2<f64>) -> Array2<f64>,
) -> OutlierModel {
    let detector = trainer.fit(&rows(3000, 1)).unwrap();
    assert_catches(&detector, rows(2000, 2), fault);
    detector
}

#[test]
fn broken_linear_relations_are_caught() {
    for columns in [4, 12, 60] {
        let rows = |rows, seed| sensors(rows, columns, seed);
        assert_learns(OutlierDetector::new(), rows, change(2, |x| x + 1.0));
    }
    for columns in [6, 100] {
        let tight_pair = |rows, seed| {
            let mut x = normal(rows, columns, seed);
            x.outer_iter_mut().for_each(|mut x| x[1] = x[0] + 0.01 * x[1]);
            x
        };
        assert_learns(OutlierDetector::new(), tight_pair, change(1, |x| x + 0.5));
    }
    let wide = OutlierDetector::new().fit(&sensors(300, 700, 1)).unwrap();
    assert_catches(&wide, sensors(400, 700, 2), change(650, |x| x + 2.0));
}

#[test]
fn broken_curved_relations_are_caught() {
    let curves: [fn(f64, f64) -> f64; 3] = [|a, _| a * a, |a, b| a * b, |a, _| (2.0 * a).sin()];
    for curve in curves {
        let rows = |rows, seed| {
            let mut x = normal(rows, 6, seed);
            x.outer_iter_mut().for_each(|mut x| x[1] = curve(x[0], x[2]) + 0.05 * x[1]);
            x
        };
        assert_learns(OutlierDetector::new(), rows, change(1, |x| x - 1.5));
    }
}

#[test]
fn rare_kinds_of_row_count_as_normal() {
    let switch = |rows, seed| {
        beside(sensors(rows, 4, seed), uniform(rows, seed).mapv(|u| f64::from(u < 0.05)))
    };
    let summary = assert_learns(OutlierDetector::new(), switch, change(2, |x| x + 2.0)).to_string();
    assert!(summary.contains(" 0 rows set aside") && !summary.contains("constant"), "{summary}");

    let amounts = |rows, seed| {
        let amount = (normal(rows, 2, seed + 7) * 0.3).exp()
            * normal(rows, 2, seed + 8).mapv(|z| f64::from(z > 2.3));
        beside(sensors(rows, 4, seed), amount)
    };
    assert_learns(OutlierDetector::new(), amounts, change(2, |x| x + 2.0));

    // Level k has a share in proportion to 1/k².
    let level = |u: f64| {
        let shares = (1..20).scan(0.0, |sum, k| {
            *sum += f64::from(k).powi(-2) / 1.596;
            Some(*sum)
        });
        shares.filter(|&sum| sum < u).count() as f64
    };
    let kinds = |rows, seed| beside(sensors(rows, 4, seed), uniform(rows, seed).mapv(level));
    for trainer in
        [OutlierDetector::new(), OutlierDetector::new().columns(&ending_in_a_category(4, 20))]
    {
        assert_learns(trainer, kinds, change(2, |x| x + 2.0));
    }
    for rare in [0.02, 0.1, 0.3] {
        let modes = |rows, seed| {
            sensors(rows, 4, seed) + uniform(rows, seed).mapv(|u| 6.0 * f64::from(u < rare))
        };
        assert_learns(OutlierDetector::new(), modes, change(2, |x| x + 4.0));
    }
}

#[test]
fn the_space_between_clusters_is_atypical() {
    for columns in [1, 2, 8] {
        let clusters = |rows, seed| {
            normal(rows, columns, seed) * 0.3 + uniform(rows, seed).round() * 10.0 + 10.0
        };
        assert_learns(OutlierDetector::new(), clusters, |x| x * 0.0 + 15.0);
    }
}

#[test]
fn unusual_single_values_are_caught() {
    for (constant, changed) in [(230.0, 207.0), (0.0, 1.0)] {
        let rows =
            |rows, seed| beside(sensors(rows, 4, seed), Array2::from_elem((rows, 1), constant));
        assert_learns(OutlierDetector::new(), rows, change(4, |_| changed));
    }
    assert_learns(OutlierDetector::new(), |rows, seed| normal(rows, 30, seed), change(3, |_| 6.0));
}

#[test]
fn a_code_for_a_dead_sensor_is_named_and_hides_nothing() {
    for dead in [1, 4] {
        let rows = |rows, seed| {
            let mut x = sensors(rows, 4, seed) * 5.0 + 20.0;
            x.slice_mut(s![..;25, ..dead]).fill(-200.0);
            x
        };
        let summary = assert_learns(OutlierDetector::new(), rows, change(0, |_| 500.0)).to_string();
        assert!(summary.contains("-200 in column 0"), "{summary}");
    }
}

#[test]
fn no_score_is_tied_with_the_threshold() -> Result<()> {
    let x = normal(2000, 2, 1).mapv(|z| f64::from(z > 0.0));
    let detector = OutlierDetector::new().fit(&x)?;
    for detector in [detector.recalibrate(&x)?, detector] {
        let highest = detector.scores(&x)?.fold(0.0, |a: f64, &b| a.max(b));
        assert!(highest * 1.0005 < detector.threshold()?);
        assert_eq!(share(detector.flags(&x.mapv(|cell| cell as f32))?), 0.0);
    }
    Ok(())
}

#[test]
fn sparse_columns_keep_the_rate() -> Result<()> {
    for cut in [1.6, 2.3, 2.75, 3.1] {
        let amounts = |rows, seed| {
            normal(rows, 200, seed).mapv(|z| f64::from(z > cut))
                * (normal(rows, 200, seed + 9) + 3.0).exp()
        };
        let alarms =
            share(OutlierDetector::new().fit(&amounts(1000, 1))?.flags(&amounts(3000, 2))?);
        assert!(alarms < 0.025, "{cut}: {alarms}");
    }
    Ok(())
}

#[test]
fn rows_in_time_order_keep_the_rate() -> Result<()> {
    let slow = |rows, seed| {
        let mut states = normal(rows, 20, seed);
        states.accumulate_axis_inplace(Axis(0), |&last, new| *new = 0.97 * last + 0.243 * *new);
        states
    };
    let alarms = share(OutlierDetector::new().fit(&slow(3000, 1))?.flags(&slow(20_000, 2))?);
    assert!(alarms < 0.03, "{alarms}");
    Ok(())
}

#[test]
fn unseen_and_ill_fitting_levels_are_caught() -> Result<()> {
    let rows = |rows, seed| {
        let kind = (uniform(rows, seed) * 4.0).floor();
        beside(beside(sensors(rows, 3, seed), &kind + normal(rows, 1, seed + 7) * 0.1), kind)
    };
    let trainer = OutlierDetector::new().columns(&ending_in_a_category(4, 5));
    let detector = assert_learns(trainer, rows, change(4, |level| (level + 1.0) % 4.0));
    // Level 4 is listed but never occurred, and 5 stands for any that is not listed.
    for unseen in [4.0, 5.0] {
        let (x, fault) = (rows(200, 3), change(4, |_| unseen));
        assert_catches(&detector, x.clone(), &fault);
        let worst = detector.blame(&fault(x.clone()), 1)?[0][0];
        assert_eq!((worst.column, worst.expected), (4, x[[0, 4]]));
    }
    Ok(())
}

#[test]
fn wild_training_rows_do_no_harm() -> Result<()> {
    let mut x = sensors(3000, 4, 1);
    x.slice_mut(s![..30, ..]).assign(&(normal(30, 4, 5) * 1e4));
    let detector = OutlierDetector::new().fit(&x)?;
    assert_eq!(detector.rows_set_aside(), 30);
    assert_catches(&detector, sensors(2000, 4, 2), change(2, |x| x + 1.0));

    let mut x = sensors(3000, 4, 1);
    x.slice_mut(s![..;20, 2]).mapv_inplace(|cell| cell + 1.0);
    let detector = OutlierDetector::new().contamination(0.1).fit(&x)?;
    assert_catches(&detector, sensors(2000, 4, 2), change(2, |x| x + 1.0));
    Ok(())
}

#[test]
fn gaps_raise_no_alarm_and_hide_no_fault() -> Result<()> {
    let gappy = |rows, seed| {
        let mut x = crate::imputer::with_gaps(&sensors(rows, 12, seed));
        x.column_mut(2).assign(&sensors(rows, 12, seed).column(2));
        x
    };
    let trainer = OutlierDetector::new().allow_missing(true);
    assert_catches(&trainer.fit(&sensors(3000, 12, 1))?, gappy(2000, 2), change(2, |x| x + 1.0));
    assert_learns(trainer, gappy, change(2, |x| x + 1.0));
    Ok(())
}

#[test]
fn the_expected_value_does_not_follow_the_fault() -> Result<()> {
    let (detector, truth) = (OutlierDetector::new().fit(&sensors(3000, 4, 1))?, sensors(300, 4, 2));
    let blamed = detector.blame(&change(2, |x| x + 6.0)(truth.clone()), 4)?;
    for (blamed, truth) in blamed.iter().zip(truth.outer_iter()) {
        assert_eq!(blamed[0].column, 2);
        assert!(blamed.iter().all(|cell| (cell.expected - truth[cell.column]).abs() < 0.5));
    }
    Ok(())
}

#[test]
fn the_false_alarm_rate_holds_on_fresh_rows() -> Result<()> {
    let (detector, fresh) =
        (OutlierDetector::new().fit(&surface(10_000, 12, 1))?, surface(20_000, 12, 2));
    assert_eq!(detector.false_alarm_rate(), 0.01);
    for rate in [0.01, 0.05, 0.3] {
        let detector = detector.with_false_alarm_rate(rate)?;
        let sampling_error = (rate * (1.0 - rate) * (1.0 / 2000.0 + 1.0 / 20_000.0)).sqrt();
        let alarms = share(detector.flags(&fresh)?);
        assert!((alarms - rate).abs() < 3.0 * sampling_error, "{alarms} at a rate of {rate}");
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
    assert_names(strict.flags(&x), "the smallest usable rate is 0.0217");
    assert!(strict.with_false_alarm_rate(0.1)?.flags(&x).is_ok());
    assert_eq!(OutlierDetector::new().fit(&x)?.false_alarm_rate(), 1.0 / 46.0);
    assert!(OutlierDetector::new().false_alarm_rate(0.05).fit(&x)?.flags(&x).is_ok());
    assert_eq!(OutlierDetector::new().fit(&x.slice(s![..2, ..]))?.flags(&x)?.len(), 45);

    assert_names(OutlierDetector::new().fit(&x.slice(s![..1, ..])), "at least 2 row(s)");
    assert_names(strict.recalibrate(&x.slice(s![..0, ..])), "calibration needs");
    for rate in [0.0, 1.0, f64::NAN] {
        assert_names(OutlierDetector::new().false_alarm_rate(rate).fit(&x), "the false-alarm rate");
    }
    for share in [-0.1, 0.6, f64::NAN] {
        assert_names(OutlierDetector::new().contamination(share).fit(&x), "the contamination");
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
fn a_contaminating_cluster_is_not_learned() -> Result<()> {
    let mut x = surface(2000, 10, 1);
    x.slice_mut(s![..100, ..]).mapv_inplace(|cell| 0.1 * cell + 3.0);
    let scores = OutlierDetector::new().contamination(0.1).fit(&x)?.scores(&x)?;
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

#[test]
fn a_row_scores_the_same_whatever_gaps_its_neighbours_have() -> Result<()> {
    let mut x = surface(300, 9, 1);
    let model = OutlierDetector::new().allow_missing(true).training(epochs(2)).fit(&x)?;
    let whole = model.scores(&x)?;
    (0..300).step_by(7).for_each(|row| x[[row, row % 9]] = f64::NAN);
    for (row, &score) in model.scores(&x)?.iter().enumerate() {
        assert_eq!(score, model.score_row(x.row(row).as_slice().unwrap())?);
        assert_eq!(score == whole[row], row % 7 != 0);
    }
    // Blame takes the way that allows for gaps.
    let blamed: f64 = model.blame(&x, 9)?[1].iter().map(|blame| blame.score).sum();
    assert!((blamed / whole[1] - 1.0).abs() < 1e-5);
    Ok(())
}
