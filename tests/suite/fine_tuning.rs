//! Fine-tuning that is right by default: on noisy labels, long tails, missing codes and new rows.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use layerwise::ndarray::{Array1, Array2, Axis, s};
use layerwise::*;

use crate::refusals::assert_names;
use crate::support::*;

/// Both kinds of stack for `x`: one of these hidden `widths`, and `auto`'s.
fn stacks(widths: &[usize], x: &Array2<f64>) -> [Stack; 2] {
    [Pretrainer::new(&[&[x.ncols()], widths].concat()), Pretrainer::auto()]
        .map(|pretrainer| pretrainer.fit(x).unwrap())
}

fn first_column(x: &Array2<f64>) -> Array2<f64> {
    x.slice(s![.., ..1]).to_owned()
}

fn above(values: &Array2<f64>, threshold: f64) -> Array1<usize> {
    values.column(0).mapv(|value| usize::from(value > threshold))
}

/// Rows, and their first column with as much noise again.
fn half_noise(rows: usize, seed: u64) -> (Array2<f64>, Array2<f64>) {
    let x = uniform(rows, 10, seed);
    (x.clone(), first_column(&x) + uniform(rows, 1, seed + 100))
}

#[test]
fn noise_in_the_answers_is_not_learned() -> Result<()> {
    let (test, truth) = half_noise(5000, 99);
    for seed in 0..3 {
        let (x, y) = half_noise(300, seed);
        for stack in stacks(&[32], &x) {
            let regressor = FineTuner::new(&stack).regress(&x, &y)?;
            let (r2, held_out) = (
                r_squared(&regressor.predict(&test)?, &truth),
                regressor.history()[0].held_out.unwrap(),
            );
            assert!(
                r2 > 0.45 && (1.0 - held_out.error / held_out.baseline - r2).abs() < 0.1,
                "{r2} {held_out:?}"
            );
            assert!(held_out.rows == 300 && regressor.to_string().contains("held-out error"));

            let classifier = FineTuner::new(&stack).classify(&x, &above(&y, 0.0))?;
            let loss = log_loss(&classifier, &test, &above(&truth, 0.0));
            assert!(loss < 0.55, "{loss} from {classifier}");
        }
    }
    Ok(())
}

#[test]
fn probabilities_are_calibrated() -> Result<()> {
    let ((x, y), (test, truth)) = (half_noise(2000, 1), half_noise(20_000, 2));
    for stack in stacks(&[64, 32], &x) {
        let p = FineTuner::new(&stack)
            .classify(&x, &above(&y, 0.0))?
            .probabilities(&test)?
            .column(1)
            .to_owned();
        for fifth in 0..5 {
            let rows = Vec::from_iter((0..p.len()).filter(|&row| (p[row] * 5.0) as usize == fifth));
            let observed =
                above(&truth, 0.0).select(Axis(0), &rows).sum() as f64 / rows.len() as f64;
            let said = p.select(Axis(0), &rows).mean().unwrap();
            assert!((observed - said).abs() < 0.07, "{observed} for {said}");
        }
    }
    Ok(())
}

#[test]
fn a_pool_that_cannot_help_does_no_harm_and_the_summary_says_so() -> Result<()> {
    let ((x, y), (test, truth)) = (half_noise(1000, 1), half_noise(3000, 2));
    let (stack, mut harm) = (Pretrainer::new(&[10, 32]).fit(&x)?, 0.0);
    for draw in 0..4 {
        let rows = s![100 * draw..100 * draw + 100, ..];
        let (few, labels) = (x.slice(rows), above(&y.slice(rows).to_owned(), 0.0));
        let alone = FineTuner::new(&stack).classify(&few, &labels)?;
        let pooled = FineTuner::new(&stack).unlabelled(&x).classify(&few, &labels)?;
        harm += log_loss(&pooled, &test, &above(&truth, 0.0))
            - log_loss(&alone, &test, &above(&truth, 0.0));
        let is_used = pooled.history()[0].used_pool.unwrap();
        assert_eq!(
            (is_used, is_used),
            (pooled.layers() != alone.layers(), pooled.to_string().contains("was used"))
        );
    }
    assert!(harm <= 0.0, "{harm}");
    Ok(())
}

#[test]
fn a_minority_class_is_found_among_many_idle_columns() -> Result<()> {
    let (x, test) = (normal(8000, 100, 1), normal(4000, 100, 2));
    let (stack, truth) = (Pretrainer::new(&[100, 64, 16]).fit(&x)?, above(&test, 1.28));
    let tuner = FineTuner::new(&stack);
    for tuner in [tuner.clone(), tuner.clone().training(epochs(20)), tuner.unlabelled(&x)] {
        let found = tuner.classify(&x, &above(&x, 1.28))?.predict(&test)?;
        assert!(
            (&found * &truth).sum() as f64 > 0.9 * truth.sum() as f64
                && accuracy(&found, &truth) > 0.98
        );
    }
    Ok(())
}

#[test]
fn a_long_tail_is_learned_and_so_is_the_bulk_beside_it() -> Result<()> {
    let tailed = |rows, seed| {
        let mut x = uniform(rows, 4, seed) * 5.0 + 5.0;
        x.slice_mut(s![..;33, 0]).mapv_inplace(|cell| 1000.0 + 900.0 * cell);
        x
    };
    let (mut x, test) = (tailed(3000, 1), tailed(3000, 2));
    x[[5, 2]] = 1e12;
    for stack in stacks(&[32, 16], &x) {
        assert!(stack.to_string().contains("long tail, compressed: column 0, column 2"), "{stack}");
        let regressor = FineTuner::new(&stack).regress(&x, &(2.0 * first_column(&x)))?;
        let r2 = r_squared(&regressor.predict(&test)?, &(2.0 * first_column(&test)));
        let classifier = FineTuner::new(&stack).classify(&x, &above(&x, 5.0))?;
        let right = accuracy(&classifier.predict(&test)?, &above(&test, 5.0));
        assert!(r2 > 0.99 && right > 0.98, "{r2} {right}");
    }
    Ok(())
}

#[test]
fn an_undeclared_missing_code_is_named_and_flattens_nothing() -> Result<()> {
    let (clean, test) = (normal(5000, 5, 1), normal(2000, 5, 2));
    for (code, out_of_100) in [(-9999.0, 7), (999.0, 60)] {
        let mut x = clean.clone();
        x.column_mut(0)
            .indexed_iter_mut()
            .filter(|(row, _)| row % 100 < out_of_100)
            .for_each(|(_, cell)| *cell = code);
        let classifier = FineTuner::new(&Pretrainer::new(&[5, 16]).fit(&x)?)
            .classify(&x, &above(&clean, 0.0))?;
        assert!(accuracy(&classifier.predict(&test)?, &above(&test, 0.0)) > 0.95);
        assert!(classifier.to_string().contains(&format!("{code} in column 0")), "{classifier}");
    }
    Ok(())
}

#[test]
fn a_column_that_was_constant_in_pre_training_can_be_the_label() -> Result<()> {
    let (mut x, labels) = (normal(400, 5, 1), Array1::from_shape_fn(400, |row| row % 2));
    x.column_mut(3).fill(0.0);
    let stacks = stacks(&[16], &x);
    x.column_mut(3).assign(&labels.mapv(|label| label as f64));
    for stack in stacks {
        let classifier =
            FineTuner::new(&stack).classify(&x.slice(s![..100, ..]), &labels.slice(s![..100]))?;
        assert_eq!(classifier.predict(&x)?, labels);
        assert!(classifier.to_string().contains("scaled anew for these rows: column 3"));
    }
    Ok(())
}

#[test]
fn rows_that_have_moved_are_learned_with_an_honest_error() -> Result<()> {
    let (x, mut moved) = (surface(600, 5, 1), surface(600, 5, 2));
    moved.column_mut(0).mapv_inplace(|cell| cell + 30.0);
    let model = Autoencoder::new(5, 4).fit(&x)?;
    let resumed = Autoencoder::resume(&model).fit(&moved)?;
    assert!(mean_error(&resumed, &moved) < 2.0 * mean_error(&model, &x));

    let regressor =
        FineTuner::new(&Pretrainer::new(&[5, 16]).fit(&x)?).regress(&x, &first_column(&x))?;
    let resumed = FineTuner::resume_regressor(&regressor).regress(&moved, &first_column(&moved))?;
    assert!(r_squared(&resumed.predict(&moved)?, &first_column(&moved)) > 0.99);
    Ok(())
}

#[test]
fn resuming_on_some_classes_does_not_forget_the_others() -> Result<()> {
    let labels = Array1::from_shape_fn(600, |row| row % 3);
    let blobs = |seed| {
        normal(600, 4, seed)
            + Array2::from_shape_fn((600, 4), |(row, j)| 8.0 * f64::from(row % 3 == j))
    };
    let (x, later) = (blobs(1), blobs(2));
    for stack in stacks(&[16], &x) {
        let classifier = FineTuner::new(&stack).classify(&x, &labels)?;
        for count in [3, 20, 300] {
            let rows = Vec::from_iter((0..600).filter(|row| row % 3 < 2).take(count));
            let resumed = FineTuner::resume_classifier(&classifier)
                .classify(&later.select(Axis(0), &rows), &labels.select(Axis(0), &rows))?;
            assert!(accuracy(&resumed.predict(&later)?, &labels) > 0.99);
        }
    }
    Ok(())
}

#[test]
fn row_weights_say_which_rows_count() -> Result<()> {
    // Odd rows have the opposite answers.
    let (x, sign) =
        (normal(400, 3, 1), Array1::from_shape_fn(400, |row| 1.0 - 2.0 * (row % 2) as f64));
    let y = first_column(&x) * sign.view().insert_axis(Axis(1));
    for stack in stacks(&[16], &x) {
        let tuner = |even, odd| {
            FineTuner::new(&stack)
                .row_weights(&sign.mapv(|sign| if sign > 0.0 { even } else { odd }))
        };
        assert!(
            r_squared(&tuner(1.0, 0.0).regress(&x, &y)?.predict(&x)?, &first_column(&x)) > 0.98
        );
        // The weighted mean of x and −x.
        assert!(
            r_squared(&tuner(1e9, 9e9).regress(&x, &y)?.predict(&x)?, &(-0.8 * first_column(&x)))
                > 0.9
        );
        assert!(
            accuracy(
                &tuner(1.0, 50.0).classify(&x, &above(&y, 0.0))?.predict(&x)?,
                &above(&x, 0.0)
            ) < 0.1
        );
        for bad in [-1.0, f64::NAN, f64::INFINITY] {
            assert_names(tuner(1.0, bad).regress(&x, &y), "a row weight is");
        }
        assert_names(tuner(0.0, 0.0).regress(&x, &y), "the largest row weight is 0");
        assert_names(
            FineTuner::new(&stack).row_weights(&sign.slice(s![..1])).regress(&x, &y),
            "expected 400 row weights, found 1",
        );
    }
    Ok(())
}

#[test]
fn a_regressor_uses_the_pool_through_pre_training() -> Result<()> {
    let noisy = |rows, seed| surface(rows, 60, seed) + 0.6 * normal(rows, 60, seed + 7);
    let target = |rows, seed| first_column(&surface(rows, 60, seed));
    let (pool, few) = (noisy(4000, 1), noisy(40, 2));
    let stack = Pretrainer::new(&[60, 32]).untrained(&pool)?;
    let [alone, pooled] = [FineTuner::new(&stack), FineTuner::new(&stack).unlabelled(&pool)]
        .map(|tuner| tuner.regress(&few, &target(40, 2)).unwrap());
    let r2 =
        |model: &Regressor| r_squared(&model.predict(&noisy(2000, 3)).unwrap(), &target(2000, 3));
    assert!(
        pooled.history()[0].used_pool == Some(true) && r2(&pooled) > r2(&alone),
        "{} {}",
        r2(&pooled),
        r2(&alone)
    );
    Ok(())
}

#[test]
fn trials_can_be_watched_and_stopped() -> Result<()> {
    let (x, y) = half_noise(100, 1);
    for (stack, stage) in stacks(&[8], &x).iter().zip([Stage::Trial(2), Stage::Trial(1)]) {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let record = Arc::clone(&seen);
        let training = Training::new().callback(move |epoch| {
            record.lock().unwrap().push((epoch.stage, epoch.epoch));
            if (epoch.stage, epoch.epoch) == (stage, 3) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        let regressor = FineTuner::new(stack).training(training).regress(&x, &y)?;
        assert_eq!(
            (seen.lock().unwrap().last(), regressor.history()[0].stop),
            (Some(&(stage, 3)), Stop::Callback)
        );
        assert!(r_squared(&regressor.predict(&x)?, &y) > 0.3);
    }
    Ok(())
}

#[test]
fn endless_epochs_end_by_patience_or_a_callback() -> Result<()> {
    let (x, y) = half_noise(60, 1);
    let endless = || Training::new().epochs(usize::MAX).schedule(Schedule::Constant);
    let impatient = |epoch: &Epoch| match epoch.epoch {
        20.. => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    for stack in stacks(&[8], &x) {
        for (training, stop) in [
            (endless().patience(5), Stop::EarlyStopping),
            (endless().patience(5).hold_out(0.2), Stop::EarlyStopping),
            (endless().callback(impatient), Stop::Callback),
        ] {
            let regressor = FineTuner::new(&stack).training(training).regress(&x, &y)?;
            assert_eq!(regressor.history()[0].stop, stop);
        }
    }
    Ok(())
}

#[test]
fn a_run_that_is_cut_short_does_not_claim_its_trials_error() -> Result<()> {
    let (x, test) = (uniform(60, 3, 1), uniform(500, 3, 2));
    let stack = Pretrainer::new(&[3, 16]).fit(&x)?;
    let fit = |training| FineTuner::new(&stack).training(training).classify(&x, &above(&x, 0.0));
    for seed in 0..4 {
        let classifier = fit(Training::new().patience(1).seed(seed))?;
        let (said, loss) = (
            classifier.history()[0].held_out.unwrap().error,
            log_loss(&classifier, &test, &above(&test, 0.0)),
        );
        assert!(loss < said + 0.15, "{loss} from {classifier}");
    }
    let at_once = Training::new().callback(|epoch| match epoch.stage {
        Stage::Whole => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    for training in [at_once.clone(), at_once.epochs(50)] {
        assert_eq!(fit(training)?.history()[0].held_out, None);
    }
    Ok(())
}

#[test]
fn rows_without_weight_are_not_held_out_and_do_not_scale_the_targets() -> Result<()> {
    let x = uniform(400, 3, 1);
    let weights = Array1::from_shape_fn(400, |row| f64::from(row < 40));
    let y = first_column(&x) * weights.mapv(|weight| 1e6 - 999_999.0 * weight).insert_axis(Axis(1));
    for stack in stacks(&[16], &x) {
        let tuner = FineTuner::new(&stack).row_weights(&weights);
        let holding = tuner.clone().training(Training::new().hold_out(0.25));
        for (tuner, rows) in [(&tuner, 40), (&holding, 10)] {
            let regressor = tuner.regress(&x, &y)?;
            assert_eq!(regressor.history()[0].held_out.unwrap().rows, rows);
            assert!(regressor.target_scaler().spread()[0] < 1.0);
            assert!(r_squared(&regressor.predict(&x)?, &first_column(&x)) > 0.9);
        }
        let held_out = holding.classify(&x, &above(&x, 0.0))?.history()[0].held_out.unwrap();
        assert!(held_out.rows <= 10 && held_out.baseline > 0.5, "{held_out:?}");
    }
    Ok(())
}

#[test]
fn one_row_of_each_class_makes_a_classifier_two_thirds_sure() {
    let (x, labels) = (uniform(60, 3, 1), Array1::from_vec(vec![0, 1]));
    let few = x.slice(s![..2, ..]);
    for stack in stacks(&[16], &x) {
        let classifier = FineTuner::new(&stack).classify(&few, &labels).unwrap();
        assert_eq!(classifier.predict(&few).unwrap(), labels);
        let sureness = classifier.probabilities(&few).unwrap().diag().product().sqrt();
        assert!((0.6..0.67).contains(&sureness), "{sureness}");
    }
}
