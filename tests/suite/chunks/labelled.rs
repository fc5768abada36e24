//! Fine-tuning from chunks.

use std::io;
use std::ops::ControlFlow;

use layerwise::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Axis, s};
use layerwise::*;

use crate::refusals::assert_names;
use crate::support::*;

fn labelled<'a>(
    x: &'a Array2<f64>,
    labels: &'a Array1<usize>,
) -> impl LabelledChunks<Answers = ArrayRef1<usize>> {
    let chunks = || x.axis_chunks_iter(Axis(0), 333).zip(labels.axis_chunks_iter(Axis(0), 333));
    move || Ok::<_, io::Error>(chunks().map(Ok))
}

fn weighted<'a>(
    (x, targets): (&'a Array2<f64>, &'a Array2<f64>),
    weights: &'a Array1<f64>,
) -> impl LabelledChunks<Answers = ArrayRef2<f64>> {
    let part = move |rows: std::ops::Range<usize>| {
        let own = |all: &'a Array2<f64>| all.slice(s![rows.clone(), ..]);
        Ok((own(x), own(targets), weights.slice(s![rows.clone()])))
    };
    let parts =
        move || (0..x.nrows()).step_by(333).map(move |first| first..x.nrows().min(first + 333));
    move || Ok::<_, io::Error>(parts().map(part))
}

/// Rows that are sorted by their class, which few of them would not pin down.
fn by_class(rows: usize, seed: u64) -> (Array2<f64>, Array1<usize>) {
    let x = normal(rows, 12, seed);
    let labels = labels(&x.dot(&normal(12, 8, 77)).mapv(f64::abs).dot(&normal(8, 4, 78)), 4);
    let mut order = Vec::from_iter(0..rows);
    order.sort_by_key(|&row| labels[row]);
    (x.select(Axis(0), &order), labels.select(Axis(0), &order))
}

#[test]
fn a_source_that_fits_in_a_window_gives_the_model_of_memory() -> Result<()> {
    let ((x, labels), weights) = (by_class(700, 1), uniform(700, 1, 2).remove_axis(Axis(1)));
    let (stack, weights) = (Pretrainer::new(&[12, 8]).untrained(&x)?, weights.mapv(|w| w.max(0.0)));
    let tuner = FineTuner::new(&stack).training(epochs(3));
    assert_eq!(tuner.classify_chunks(labelled(&x, &labels))?, tuner.classify(&x, &labels)?);
    let whole = tuner.clone().row_weights(&weights).regress(&x, &x)?;
    assert_eq!(tuner.regress_chunks(weighted((&x, &x), &weights))?, whole);
    Ok(())
}

#[test]
fn more_sorted_rows_give_a_better_model_and_nearly_that_of_memory() -> Result<()> {
    let ((x, labels), (test, truth)) = (by_class(16_000, 1), by_class(4000, 2));
    let stack = Pretrainer::new(&[12, 32]).untrained(&x)?;
    let tuner = FineTuner::new(&stack).training(Training::new().window(4000));
    let (few, few_labels) = by_class(4000, 3);
    let [window, streamed, whole] = [
        tuner.classify(&few, &few_labels)?,
        tuner.classify_chunks(labelled(&x, &labels))?,
        tuner.classify(&x, &labels)?,
    ]
    .map(|model| log_loss(&model, &test, &truth));
    assert!(streamed < 0.9 * window && streamed < 1.2 * whole, "{window} {streamed} {whole}");
    Ok(())
}

#[test]
fn a_rare_class_is_learned_at_its_true_share() -> Result<()> {
    // An even sample of a window would have one row of it. The last column says nothing at all.
    let mut x = normal(40_000, 3, 1);
    let labels = Array1::from_shape_fn(40_000, |row| if row < 40 { 9 } else { row % 4 / 3 });
    x.slice_mut(s![..40, 0]).mapv_inplace(|cell| 0.3 * cell + 6.0);
    let stack = Pretrainer::auto().untrained(&x)?;
    let tuner = FineTuner::new(&stack).training(epochs(2).window(1000));
    let model = tuner.classify_chunks(labelled(&x, &labels))?;
    assert_eq!((model.classes(), model.history()[0].errors.len()), (&[0, 1, 9][..], 2));
    assert!(accuracy(&model.predict(&x.slice(s![..40, ..]))?, &Array1::from_elem(40, 9)) > 0.9);
    let shares = |model: &Classifier| {
        model.probabilities(&x.slice(s![40..4040, ..])).unwrap().mean_axis(Axis(0)).unwrap()
    };
    assert!((shares(&model)[1] - 0.25).abs() < 0.02 && shares(&model)[2] < 0.002);
    let balanced =
        tuner.class_weights(ClassWeights::Balanced).classify_chunks(labelled(&x, &labels))?;
    assert!((shares(&balanced)[1] - 0.5).abs() < 0.05, "{}", shares(&balanced));
    Ok(())
}

#[test]
fn weights_count_in_every_window() -> Result<()> {
    // In time the targets are 0, then 1 at three times the weight, and then wild without any.
    let x = normal(30_000, 2, 1);
    let targets =
        Array2::from_shape_fn((30_000, 1), |(row, _)| x[[row, 0]] + [0.0, 1.0, 50.0][row / 10_000]);
    let weights = Array1::from_shape_fn(30_000, |row| [1.0, 3.0, 0.0][row / 10_000]);
    let stack = Pretrainer::new(&[2, 8]).untrained(&x)?;
    let tuner = FineTuner::new(&stack).training(Training::new().window(1500));
    let model = tuner.regress_chunks(weighted((&x, &targets), &weights))?;
    let offsets = model.predict(&x)?.column(0).to_owned() - x.column(0);
    assert!((offsets.mean().unwrap() - 0.75).abs() < 0.03 && offsets.std(0.0) < 0.08, "{offsets}");
    Ok(())
}

#[test]
fn options_hold_beyond_the_first_window() -> Result<()> {
    let ((x, labels), (test, truth)) = (by_class(3000, 1), by_class(300, 2));
    let stack = Pretrainer::new(&[12, 8]).untrained(&x)?;
    let fit = |tuner: FineTuner<'_>, training: Training| {
        tuner.training(training.window(500)).classify_chunks(labelled(&x, &labels))
    };
    let tuner = FineTuner::new(&stack).noise(Noise::Gaussian(0.0));
    assert_eq!(fit(tuner.clone(), epochs(3).threads(1))?, fit(tuner.clone(), epochs(3))?);
    assert_eq!(fit(tuner.clone().freeze(1), epochs(3))?.layers()[0], stack.layers()[0]);

    let validated = fit(tuner.clone().validation(&test, &truth), epochs(4))?;
    let history = &validated.history()[0];
    assert_eq!((history.validation_errors.len(), history.held_out.unwrap().rows), (4, 300));
    assert!(
        (history.held_out.unwrap().error / log_loss(&validated, &test, &truth) - 1.0).abs() < 1e-3
    );

    // The first window has four epochs of its own.
    let heard = std::sync::atomic::AtomicUsize::new(0);
    let stopping = epochs(4).callback(move |_| {
        match heard.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
            ..5 => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        }
    });
    let stopped = fit(tuner, stopping)?;
    assert_eq!((stopped.history()[0].stop, stopped.history()[0].errors.len()), (Stop::Callback, 2));
    Ok(())
}

#[test]
fn bad_chunks_are_named() -> Result<()> {
    let (mut x, labels) = by_class(3000, 1);
    let stack = Pretrainer::new(&[12, 8]).untrained(&x)?;
    let tuner = FineTuner::new(&stack).training(epochs(1).window(500));
    let mut weights = Array1::<f64>::ones(3000);
    assert_names(
        tuner.clone().row_weights(&weights).classify_chunks(labelled(&x, &labels)),
        "third part",
    );
    assert_names(tuner.classify_chunks(labelled(&x, &labels.slice(s![1..]).to_owned())), "labels");
    assert_names(tuner.classify_chunks(labelled(&x, &Array1::zeros(3000))), "every label is 0");
    assert_names(tuner.classify_chunks(labelled(&Array2::zeros((0, 12)), &labels)), "found 0");
    let mut readings = 0..;
    let shrinking = || {
        let rows = 3000 - readings.next().unwrap() / 3;
        Ok::<_, io::Error>([Ok((x.slice(s![..rows, ..]), labels.slice(s![..rows])))])
    };
    assert_names(tuner.classify_chunks(shrinking), "rows in this reading");
    let failing = || Ok([Ok((x.view(), labels.view())), Err(io::Error::other("unplugged"))]);
    assert!(matches!(tuner.classify_chunks(failing), Err(Error::Source(_))));

    let clean = x.clone();
    weights[2500] = -1.0;
    assert_names(tuner.regress_chunks(weighted((&x, &x), &weights)), "a row weight is -1");
    assert_names(
        tuner.regress_chunks(weighted((&x, &x), &Array1::zeros(3000))),
        "largest row weight",
    );
    x[[2345, 6]] = f64::NAN;
    assert_names(tuner.classify_chunks(labelled(&x, &labels)), "row 2345, column 6");
    let refused = tuner.regress_chunks(weighted((&clean, &x), &Array1::ones(3000)));
    assert_names(refused, "the targets at row 2345, column 6");
    Ok(())
}
