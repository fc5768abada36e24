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
