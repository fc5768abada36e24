//! Sorted chunks, many windows long, against the same rows in memory.

use layerwise::ndarray::{Array2, Axis, concatenate};
use layerwise::*;

use super::in_chunks;
use crate::support::*;

/// Four groups of rows, one after another, each near a plane of its own.
fn sorted(rows: usize, seed: u64) -> Array2<f64> {
    let group = |group: u64| {
        normal(rows / 4, 2, seed + group).dot(&normal(2, 10, 90 + group))
            + normal(1, 10, 80 + group)
            + normal(rows / 4, 10, seed + 10 + group) * 0.1
    };
    let groups = [0, 1, 2, 3].map(group);
    concatenate(Axis(0), &groups.each_ref().map(|group| group.view())).unwrap()
}

#[test]
fn autoencoders_do_not_mind_the_order() -> Result<()> {
    let (x, test, training) = (sorted(40_000, 1), sorted(2000, 50), epochs(2).window(1000));
    let deep = DeepAutoencoder::new(&[10, 24, 3]).training(training.clone());
    let shallow = Autoencoder::new(10, 4).training(training);
    for (streamed, whole) in [
        (deep.fit_chunks(in_chunks(&x, 700))?, deep.fit(&x)?),
        (shallow.fit_chunks(in_chunks(&x, 700))?, shallow.fit(&x)?),
    ] {
        let errors = [streamed, whole].map(|model| mean_error(&model, &test));
        assert!(errors[0] < 1.1 * errors[1], "{errors:?}");
    }
    Ok(())
}

#[test]
fn the_imputer_does_not_mind_the_order() -> Result<()> {
    let (x, test) = (sorted(40_000, 1), sorted(2000, 50));
    let gaps = &test + uniform(2000, 10, 3).mapv(|u| if u > 0.6 { f64::NAN } else { 0.0 });
    let imputer = Imputer::new().hidden(64).training(epochs(4).window(2000));
    let errors = [imputer.fit_chunks(in_chunks(&x, 700))?, imputer.fit(&x)?]
        .map(|model| (model.impute(&gaps).unwrap() - &test).pow2().sum());
    assert!(errors[0] < 1.1 * errors[1], "{errors:?}");
    Ok(())
}

#[test]
fn the_detector_keeps_its_rate_and_knows_levels_beyond_its_sample() -> Result<()> {
    let with_levels = |mut x: Array2<f64>| {
        x.column_mut(0).indexed_iter_mut().for_each(|(row, cell)| *cell = (row % 2) as f64);
        x
    };
    let (mut x, mut test) = (with_levels(sorted(200_000, 1)), with_levels(sorted(4000, 50)));
    // Each of twenty levels is in one row, and some rows are wild.
    (2..22).for_each(|level| x[[9001 * level, 0]] = level as f64);
    (0..200).for_each(|wild| x[[1000 * wild + 7, 3]] = 1e6);
    let numbers = (1..10).map(|j| Column::number(j.to_string()));
    let category = Column::category("kind", (0..23).map(|level| level.to_string()));
    let columns = Columns::new([category].into_iter().chain(numbers));
    let model = OutlierDetector::new().columns(&columns).fit_chunks(in_chunks(&x, 7000))?;

    let flagged = model.flags(&test)?.iter().filter(|&&flag| flag).count();
    assert!((15..70).contains(&flagged), "{flagged} of 4000");
    assert!((120..300).contains(&model.rows_set_aside()), "{}", model.rows_set_aside());
    (2..23).for_each(|level| test[[level, 0]] = level as f64);
    let scores = model.scores(&test)?;
    assert!((2..22).all(|level| scores[level] < 1e-3 * scores[22]));
    Ok(())
}
