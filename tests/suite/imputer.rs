//! The imputer.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use layerwise::ndarray::{Array2, Axis, Zip, array, s};
use layerwise::*;

use crate::options::{assert_all_differ, trainings};
use crate::refusals::assert_names;
use crate::support::*;

/// About 30% of the cells, hidden at random.
pub fn with_gaps(x: &Array2<f64>) -> Array2<f64> {
    hiding(x, 0.52)
}

/// Hides a cell where a normal number is above `cut`.
fn hiding(x: &Array2<f64>, cut: f64) -> Array2<f64> {
    Zip::from(x)
        .and(&normal(x.nrows(), x.ncols(), 77))
        .map_collect(|&cell, &draw| if draw > cut { f64::NAN } else { cell })
}

fn rmse(filled: &Array2<f64>, gaps: &Array2<f64>, truth: &Array2<f64>) -> f64 {
    ((filled - truth).pow2().sum() / gaps.iter().filter(|cell| cell.is_nan()).count() as f64).sqrt()
}

/// The share of gaps whose truth lies within the range of 19 draws, which is a 90% interval.
fn coverage(imputer: &ImputerModel, gaps: &Array2<f64>, truth: &Array2<f64>) -> Result<f64> {
    let draws = imputer.draws(gaps, 19, 0)?;
    let below = |at: (usize, usize)| draws.iter().filter(|draw| draw[at] < truth[at]).count();
    let ranks = Vec::from_iter(
        gaps.indexed_iter().filter(|(_, cell)| cell.is_nan()).map(|(at, _)| below(at)),
    );
    Ok(ranks.iter().filter(|rank| (1..19).contains(*rank)).count() as f64 / ranks.len() as f64)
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
fn pure_noise_is_not_overfitted_at_any_size() -> Result<()> {
    let truth = normal(150, 20, 1);
    assert!(unexplained(&with_gaps(&truth), &truth)? < 1.1);
    for rows in [500, 4500] {
        let truth = normal(rows, 100, 1);
        let gaps = hiding(&truth, 0.84);
        let error = rmse(&Imputer::new().fit(&gaps)?.impute(&gaps)?, &gaps, &truth);
        assert!(error < 1.02, "{rows} rows: {error}");
    }
    Ok(())
}

#[test]
fn a_rarely_known_column_is_learned() -> Result<()> {
    let mut truth = normal(20_000, 6, 1);
    truth.outer_iter_mut().for_each(|mut x| x[5] = 50.0 + 10.0 * x[0] + 0.5 * x[5]);
    let mut gaps = truth.clone();
    gaps.slice_mut(s![200.., 5]).fill(f64::NAN);
    let imputer = Imputer::new().fit(&gaps)?;
    let error = rmse(&imputer.impute(&gaps)?, &gaps, &truth);
    assert!(error < 0.7, "{error}");
    let covered = coverage(&imputer, &gaps.slice(s![..700, ..]).to_owned(), &truth)?;
    assert!((0.8..0.98).contains(&covered), "{covered}");
    Ok(())
}

#[test]
fn a_long_tail_is_filled_at_its_own_size() -> Result<()> {
    let mut truth = normal(3000, 2, 1).mapv(|z| (z * 1e4).rem_euclid(10.0));
    truth.slice_mut(s![..;33, 0]).mapv_inplace(|x| 1000.0 + 900.0 * x);
    truth.outer_iter_mut().for_each(|mut x| x[1] = 2.0 * x[0]);
    let filled =
        Imputer::new().fit(&truth)?.impute(&array![[5000.0, f64::NAN], [5.0, f64::NAN]])?;
    assert!(
        (&filled.column(1) / &array![10_000.0, 10.0] - 1.0).abs().iter().all(|&off| off < 0.1),
        "{filled}"
    );
    Ok(())
}

#[test]
fn levels_and_whole_numbers_are_filled_and_drawn_as_such() -> Result<()> {
    let columns = Columns::new([
        Column::number("size"),
        Column::integer("rooms").missing_code(-1.0),
        Column::category("kind", ["middling", "unused", "extreme"]),
        Column::category("coin", ["heads", "tails"]),
    ]);
    let mut truth = normal(1000, 4, 1);
    for mut x in truth.outer_iter_mut() {
        (x[1], x[2], x[3]) = (
            (10.0 + 2.0 * x[0]).round(),
            2.0 * f64::from(x[0].abs() > 1.0),
            f64::from(x[3] > 0.52),
        );
    }
    let imputer = Imputer::new().columns(&columns).fit(&with_gaps(&truth))?;
    let mut gaps = truth.clone();
    gaps.slice_mut(s![.., 1..]).assign(&array![-1.0, f64::NAN, f64::NAN]);
    let (filled, drawn) = (imputer.impute(&gaps)?, imputer.draws(&gaps, 1, 0)?.remove(0));
    for x in [&filled, &drawn] {
        assert!(x.column(1).iter().all(|&rooms| rooms > 0.0 && rooms.fract() == 0.0));
        assert!(x.column(2).iter().all(|kind| [0.0, 2.0].contains(kind)));
    }
    let right = |j: usize| (&filled - &truth).column(j).iter().filter(|&&off| off == 0.0).count();
    assert!(right(1) > 800 && right(2) > 950, "{} and {}", right(1), right(2));
    // Tails has a chance of 0.3, so it is seldom the best guess, but it is drawn that often.
    assert!(filled.column(3).sum() < 50.0 && (240.0..360.0).contains(&drawn.column(3).sum()));
    Ok(())
}

#[test]
fn draws_cover_the_truth_and_follow_their_seed() -> Result<()> {
    let (train, truth) = (surface(1500, 10, 1), surface(400, 10, 2));
    let gaps = with_gaps(&truth);
    for train in [with_gaps(&train), train] {
        let imputer = Imputer::new().fit(&train)?;
        let covered = coverage(&imputer, &gaps, &truth)?;
        assert!((0.85..0.95).contains(&covered), "{covered}");
        let draws = imputer.draws(&gaps, 2, 7)?;
        assert!(draws[0] != draws[1] && draws[0] != imputer.draws(&gaps, 1, 8)?[0]);
        assert_eq!(draws, imputer.with_threads(1).draws(&gaps, 2, 7)?);
        assert!(gaps.iter().zip(&draws[0]).all(|(cell, drawn)| cell.is_nan() || cell == drawn));
    }
    Ok(())
}

#[test]
fn gaps_in_one_row_are_drawn_together() -> Result<()> {
    let mut x = normal(1000, 3, 1);
    x.outer_iter_mut().for_each(|mut x| x[1] = x[0] + 0.1 * x[1]);
    let imputer = Imputer::new().fit(&x)?;
    x.slice_mut(s![.., ..2]).fill(f64::NAN);
    let drawn = imputer.draws(&x, 1, 0)?.remove(0);
    assert!(drawn.column(0).std(0.0) > 0.7 && (&drawn.column(0) - &drawn.column(1)).std(0.0) < 0.5);
    Ok(())
}

#[test]
fn a_callback_sees_all_training_and_can_stop_it() -> Result<()> {
    let (x, seen) = (with_gaps(&normal(1000, 300, 1)), Arc::new(Mutex::new(Vec::new())));
    let log = Arc::clone(&seen);
    let training = Training::new().callback(move |epoch| {
        log.lock().unwrap().push((epoch.stage, epoch.epoch));
        ControlFlow::Break(())
    });
    let imputer = Imputer::new().training(training).fit(&x)?;
    assert_eq!(*seen.lock().unwrap(), [(Stage::Layer(1), 1)]);
    assert_eq!((imputer.history().len(), imputer.history()[0].stop), (1, Stop::Callback));
    assert!(!imputer.impute(&x)?.is_any_nan());
    Ok(())
}

#[test]
fn tiny_and_degenerate_tables_are_filled() -> Result<()> {
    let nan = f64::NAN;
    for x in [
        array![[1.0]],
        array![[1.0, nan], [nan, 2.0]],
        Array2::zeros((30, 3)),
        normal(3, 40, 1) * 1e30,
    ] {
        let (imputer, gaps) = (Imputer::new().training(epochs(2)).fit(&x)?, &x * nan);
        assert!(!imputer.impute(&x)?.is_any_nan() && !imputer.draws(&gaps, 1, 0)?[0].is_any_nan());
    }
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

#[test]
fn the_closed_forms_are_reported_and_can_be_stopped_at_any_step() -> Result<()> {
    let (x, caller) = (with_gaps(&surface(600, 6, 1)), std::thread::current().id());
    // The stages and epochs that a callback sees if it stops at its call number `last`.
    let watch = |last: usize, fit: &dyn Fn(Training) -> Result<(Stop, bool)>| {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&seen);
        let (stop, is_usable) = fit(epochs(4).callback(move |epoch| {
            assert!(std::thread::current().id() == caller && epoch.error.is_finite());
            let mut log = log.lock().unwrap();
            log.push((epoch.stage, epoch.epoch, epoch.epochs));
            if log.len() == last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }))?;
        assert!(is_usable);
        Ok::<_, Error>((stop, seen.lock().unwrap().clone()))
    };
    let imputer = |training| {
        let model = Imputer::new().hidden(8).training(training).fit(&x)?;
        Ok((model.history()[0].stop, !model.impute(&x)?.is_any_nan()))
    };
    let detector = |training| {
        let model = OutlierDetector::new().allow_missing(true).training(training).fit(&x)?;
        Ok((model.history()[0].stop, model.flags(&x)?.iter().filter(|&&flag| flag).count() < 30))
    };
    for fit in [&imputer as &dyn Fn(Training) -> _, &detector] {
        let (stop, all) = watch(0, fit)?;
        let steps = Vec::from_iter(all.iter().filter(|seen| seen.0 == Stage::ClosedForms));
        assert!(stop == Stop::Completed && steps.len() >= 20 && all.len() == steps.len() + 4);
        assert!(steps.windows(2).all(|pair| pair[1].1 == pair[0].1 % pair[0].2 + 1));
        for last in (1..=all.len()).step_by(5) {
            assert_eq!(watch(last, fit)?, (Stop::Callback, all[..last].to_vec()));
        }
    }
    Ok(())
}
