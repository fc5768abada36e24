//! Fitting networks from chunks of rows.

mod labelled;
mod order;

use std::io;

use layerwise::ndarray::{Array2, Axis};
use layerwise::*;

use crate::refusals::assert_names;
use crate::support::*;

fn in_chunks(x: &Array2<f64>, rows: usize) -> impl Chunks {
    move || Ok::<_, io::Error>(x.axis_chunks_iter(Axis(0), rows).map(Ok))
}

#[test]
fn chunks_of_any_size_give_the_model_that_memory_does() -> Result<()> {
    let (x, training) = (surface(900, 7, 1), epochs(3).hold_out(0.1));
    let denoising = Denoising::new(Autoencoder::new(7, 3), Noise::SaltAndPepper(0.1))
        .training(training.clone());
    let pretrainer = Pretrainer::new(&[7, 5, 3, 2]).training(training.clone());
    let deep = DeepAutoencoder::new(&[7, 5, 2]).bounded(-2.0, 2.0).training(training);
    for rows in [1, 77, 5000] {
        let differences = [
            denoising.fit_chunks(in_chunks(&x, rows))?.encode(&x)?
                - denoising.fit(&x)?.encode(&x)?,
            pretrainer.fit_chunks(in_chunks(&x, rows))?.encode(&x)?
                - pretrainer.fit(&x)?.encode(&x)?,
            deep.fit_chunks(in_chunks(&x, rows))?.encode(&x)? - deep.fit(&x)?.encode(&x)?,
        ];
        assert!(differences.iter().flatten().all(|difference| difference.abs() < 1e-4));
    }
    Ok(())
}

#[test]
fn the_detector_and_the_imputer_are_those_of_memory() -> Result<()> {
    let mut x = surface(900, 7, 1);
    x.indexed_iter_mut()
        .filter(|((i, j), _)| (i + 3 * j) % 11 == 0)
        .for_each(|(_, x)| *x = f64::NAN);
    let detector =
        OutlierDetector::new().allow_missing(true).contamination(0.1).training(epochs(3));
    let imputer = Imputer::new().hidden(16).training(epochs(10));
    let (scores, filled) = (detector.fit(&x)?.scores(&x)?, imputer.fit(&x)?.impute(&x)?);
    for rows in [1, 77, 5000] {
        let found = detector.fit_chunks(in_chunks(&x, rows))?.scores(&x)?;
        approx::assert_relative_eq!(
            found.as_slice().unwrap(),
            scores.as_slice().unwrap(),
            max_relative = 1e-2
        );
        let found = imputer.fit_chunks(in_chunks(&x, rows))?.impute(&x)?;
        assert!((found - &filled).iter().all(|difference| difference.abs() < 1e-3));
    }
    x[[431, 2]] = f64::INFINITY;
    assert_names(detector.fit_chunks(in_chunks(&x, 10)), "row 431, column 2");
    assert_names(imputer.fit_chunks(in_chunks(&x, 10)), "row 431, column 2");
    Ok(())
}

#[test]
fn a_source_that_fits_in_a_window_is_read_once_for_all_epochs() -> Result<()> {
    let x = surface(300, 4, 1);
    let readings = |training: Training| {
        let mut count = 0;
        let chunks = || {
            count += 1;
            Ok::<_, io::Error>([Ok(x.view())])
        };
        Autoencoder::new(4, 2).training(training).fit_chunks(chunks).map(drop).map(|()| count)
    };
    assert_eq!(readings(epochs(1))?, readings(epochs(30).hold_out(0.1))?);
    assert_eq!(readings(epochs(1).window(100))?, readings(epochs(1))? + 2);
    assert_names(readings(epochs(1).window(0)), "the window is 0");
    Ok(())
}

#[test]
fn many_windows_reach_the_error_of_memory() -> Result<()> {
    let x = surface(150_000, 40, 1);
    let (streamed, whole) = (
        Autoencoder::new(40, 6).fit_chunks(in_chunks(&x, 1000))?,
        Autoencoder::new(40, 6).fit(&x)?,
    );
    assert!(mean_error(&streamed, &x) < 1.05 * mean_error(&whole, &x));
    Ok(())
}

#[test]
fn the_source_s_error_comes_back_from_any_reading() {
    let x = surface(50, 4, 1);
    for failing in 0..7 {
        let mut readings = 0..;
        let chunks = || {
            let last = if readings.next() == Some(failing) {
                Err(io::ErrorKind::TimedOut.into())
            } else {
                Ok(x.view())
            };
            Ok::<_, io::Error>([Ok(x.view()), last])
        };
        let Err(Error::Source(error)) =
            Pretrainer::new(&[4, 3, 2]).training(epochs(2)).fit_chunks(chunks)
        else {
            panic!("reading {failing} should fail");
        };
        assert_eq!(error.downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::TimedOut);
    }
}

#[test]
fn bad_chunks_are_named() {
    let (mut x, narrow, trainer) = (surface(50, 4, 1), surface(5, 3, 1), Autoencoder::new(4, 2));
    assert_names(
        trainer.fit_chunks(|| Ok::<_, io::Error>([Ok(x.view()), Ok(narrow.view())])),
        "expected 4 columns, found 3",
    );
    assert_names(
        trainer.fit_chunks(|| Ok::<Vec<io::Result<Array2<f32>>>, _>(Vec::new())),
        "found 0",
    );
    let mut counts = 1..;
    let growing = || Ok::<_, io::Error>((0..counts.next().unwrap()).map(|_| Ok(x.view())));
    assert_names(trainer.fit_chunks(growing), "rows in this reading");
    x[[43, 1]] = f64::NAN;
    assert_names(trainer.fit_chunks(in_chunks(&x, 10)), "row 43, column 1");
}

#[test]
fn a_cell_that_turns_bad_in_a_later_reading_is_named() {
    let clean = surface(50, 4, 1);
    let mut spoilt = clean.clone();
    spoilt[[43, 1]] = f64::NAN;
    for first_bad in 1..8 {
        let mut readings = 0..;
        let chunks = || {
            let x = if readings.next() < Some(first_bad) { &clean } else { &spoilt };
            Ok::<_, io::Error>(x.axis_chunks_iter(Axis(0), 10).map(Ok))
        };
        let pretrainer = Pretrainer::new(&[4, 3, 2]).training(epochs(3));
        assert_names(pretrainer.fit_chunks(chunks), "at row 43, column 1");
    }
}

#[test]
fn every_stage_holds_out_the_same_rows() -> Result<()> {
    // The first layer reads these rows in two windows, and the second reads their codes in one.
    let x = surface(6000, 1024, 1).mapv(|cell| cell as f32);
    let chunks = || Ok::<_, io::Error>(x.axis_chunks_iter(Axis(0), 500).map(Ok));
    let still = epochs(1).hold_out(0.2).optimizer(Optimizer::sgd(1e-20));
    let pretrainer = Pretrainer::new(&[1024, 8, 4])
        .scaling(Scaling::None)
        .noise(Noise::Gaussian(0.0))
        .training(still);
    // Without learning, a validation error shows only which rows were held out.
    let (streamed, whole) = (pretrainer.fit_chunks(chunks)?, pretrainer.fit(&x)?);
    for (streamed, whole) in streamed.history().iter().zip(whole.history()) {
        assert!((streamed.validation_errors[0] / whole.validation_errors[0] - 1.0).abs() < 1e-6);
    }
    Ok(())
}

#[test]
fn a_bad_cell_in_a_later_window_is_named_by_its_row_in_the_source() {
    // These rows make two windows.
    let clean = surface(6000, 1024, 1).mapv(|cell| cell as f32);
    let mut spoilt = clean.clone();
    spoilt[[5432, 7]] = f32::NAN;
    let mut readings = 0..;
    let chunks = || {
        let x = if readings.next() < Some(2) { &clean } else { &spoilt };
        Ok::<_, io::Error>(x.axis_chunks_iter(Axis(0), 700).map(Ok))
    };
    let trainer = Autoencoder::new(1024, 4).scaling(Scaling::None).training(epochs(3));
    assert_names(trainer.fit_chunks(chunks), "at row 5432, column 7");
}
