//! The headline accuracy, on the embedded digits.

use layerwise::ndarray::{Array1, Array2, Axis, s};
use layerwise::*;

use crate::support::*;

type Labelled = (Array2<f64>, Array1<usize>);

/// The training rows, then every fourth row for testing.
fn digits() -> [Labelled; 2] {
    let cells =
        include_str!("../../examples/data/optdigits.csv").lines().flat_map(|line| line.split(','));
    let table = Array1::from_iter(cells.map(|cell| cell.parse::<f64>().unwrap()));
    let table = table.into_shape_with_order((1797, 65)).unwrap();
    [false, true].map(|is_test| {
        let part = table
            .select(Axis(0), &Vec::from_iter((0..1797).filter(|row| (row % 4 == 3) == is_test)));
        (part.slice(s![.., ..64]).to_owned(), part.column(64).mapv(|label| label as usize))
    })
}

#[test]
fn digits_are_classified_from_all_labels_and_from_100() -> Result<()> {
    let [(x, labels), (test, truth)] = digits();
    let stack = Pretrainer::new(&[64, 128, 64]).fit(&x)?;
    let tuner = FineTuner::new(&stack);
    let all = accuracy(&tuner.classify(&x, &labels)?.predict(&test)?, &truth);

    let labels = &labels;
    let ten_of =
        |digit| (0..x.nrows()).filter(move |&row| labels[row] == digit).step_by(12).take(10);
    let few = Vec::from_iter((0..10).flat_map(ten_of));
    let [alone, pooled] = [tuner.clone(), tuner.unlabelled(&x)].map(|tuner| {
        let classifier = tuner.classify(&x.select(Axis(0), &few), &labels.select(Axis(0), &few));
        accuracy(&classifier.unwrap().predict(&test).unwrap(), &truth)
    });
    assert!(
        all > 0.975 && alone > 0.88 && pooled > 0.95 && pooled > alone + 0.02,
        "{all} {alone} {pooled}"
    );
    Ok(())
}

#[test]
fn resuming_on_half_of_the_digits_keeps_the_other_half() -> Result<()> {
    let [(x, labels), (test, truth)] = digits();
    let stack = Pretrainer::new(&[64, 64]).fit(&x)?;
    let first =
        FineTuner::new(&stack).classify(&x.slice(s![..200, ..]), &labels.slice(s![..200]))?;
    let low = Vec::from_iter((200..x.nrows()).filter(|&row| labels[row] < 5));
    let resumed = FineTuner::resume_classifier(&first)
        .classify(&x.select(Axis(0), &low), &labels.select(Axis(0), &low))?;
    let recall = |model: &Classifier, is_low: bool| {
        let rows = Vec::from_iter((0..truth.len()).filter(|&row| (truth[row] < 5) == is_low));
        accuracy(
            &model.predict(&test.select(Axis(0), &rows)).unwrap(),
            &truth.select(Axis(0), &rows),
        )
    };
    let [before, after] =
        [&first, &resumed].map(|model| [true, false].map(|is_low| recall(model, is_low)));
    assert!(after[0] > before[0] && after[1] > before[1] - 0.1, "{before:?} {after:?}");

    // Rows that contradict the model prevail, even if they lack the class that it gave them.
    let sevens = x.select(Axis(0), &Vec::from_iter((0..x.nrows()).filter(|&row| labels[row] == 7)));
    let ones = Array1::from_elem(sevens.nrows(), 1);
    assert!(
        accuracy(
            &FineTuner::resume_classifier(&first).classify(&sevens, &ones)?.predict(&sevens)?,
            &ones
        ) > 0.95
    );
    Ok(())
}
