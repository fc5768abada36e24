//! Fine-tuning with a pool of unlabelled rows.

use layerwise::ndarray::{Array1, Array2, Axis, s};
use layerwise::*;

use crate::support::*;

/// The accuracies on `x`, without and with it as the pool, from labels for the rows `few`.
fn accuracies(x: &Array2<f64>, labels: &Array1<usize>, few: &[usize]) -> [f64; 2] {
    let stack = Pretrainer::new(&[x.ncols(), 32, 16]).fit(x).unwrap();
    [FineTuner::new(&stack), FineTuner::new(&stack).unlabelled(x)].map(|tuner| {
        let classifier =
            tuner.classify(&x.select(Axis(0), few), &labels.select(Axis(0), few)).unwrap();
        accuracy(&classifier.predict(x).unwrap(), labels)
    })
}

#[test]
fn the_pool_moves_the_boundary_into_the_gap() {
    // Two long stripes, labelled only at opposite ends.
    let labels = Array1::from_shape_fn(600, |row| row % 2);
    let mut x = normal(600, 2, 1);
    x.column_mut(1).zip_mut_with(&labels, |cell, &label| *cell = 0.08 * *cell + label as f64);
    x.slice_mut(s![..2, 0]).assign(&ndarray::array![-1.3, 1.3]);
    let [alone, pooled] = accuracies(&x, &labels, &[0, 1]);
    assert!(alone < 0.9 && pooled > 0.98, "{alone} {pooled}");
}

#[test]
fn even_labels_do_not_force_an_uneven_pool_to_be_even() {
    let labels = Array1::from_shape_fn(1000, |row| usize::from(row < 50));
    let mut x = normal(1000, 8, 1);
    x.slice_mut(s![..50, ..4]).mapv_inplace(|cell| cell + 2.0);
    // Too few labels to hold any out, so the pool is used.
    let [alone, pooled] = accuracies(&x, &labels, &(46..54).collect::<Vec<_>>());
    assert!(pooled > alone && pooled > 0.95, "{alone} {pooled}");
}

#[test]
fn a_pool_without_a_gap_is_tried_and_given_up() -> Result<()> {
    let x = normal(1000, 10, 1);
    let (stack, few) = (Pretrainer::new(&[10, 32, 16]).fit(&x)?, x.slice(s![..60, ..]).to_owned());
    for training in [Training::new(), epochs(500)] {
        let tuner = FineTuner::new(&stack).training(training);
        let pooled = tuner.clone().unlabelled(&x).classify(&few, &labels(&few, 2))?;
        assert_eq!(pooled.history()[0].used_pool, Some(false));
        assert_eq!(pooled.layers(), tuner.classify(&few, &labels(&few, 2))?.layers());
    }
    Ok(())
}
