//! Fits one table for `tables.py`, which says what the `.npz` file holds and reads the predictions.

use std::error::Error;
use std::fs::File;
use std::time::Instant;

use layerwise::ndarray::{Array1, Array2, Axis, s};
use layerwise::{Column, Columns, FineTuner, Pretrainer};
use ndarray_npy::{NpzReader, NpzWriter};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [job, results, stack, start, ..] = &arguments[..] else {
        println!("This program is run by benches/tables.py.");
        return Ok(());
    };
    let (mut job, mut results) =
        (NpzReader::new(File::open(job)?)?, NpzWriter::new(File::create(results)?));
    let [x, test]: [Array2<f64>; 2] = [job.by_name("x")?, job.by_name("test")?];
    let (y, levels): (Array1<f64>, Array1<i64>) = (job.by_name("y")?, job.by_name("levels")?);
    let (draws, classes): (Array2<i64>, Array1<f64>) =
        (job.by_name("draws")?, job.by_name("classes")?);

    let column = |(j, &levels): (usize, &i64)| match levels {
        0 => Column::number(j.to_string()),
        _ => Column::category(j.to_string(), (0..levels).map(|level| level.to_string())),
    };
    let pretrainer = match stack.as_str() {
        "auto" => Pretrainer::auto().columns(&Columns::new(levels.iter().enumerate().map(column))),
        _ => Pretrainer::new(&[x.ncols(), 128, 64]),
    };
    let began = Instant::now();
    let stack =
        if start == "untrained" { pretrainer.untrained(&x)? } else { pretrainer.fit(&x)? };
    for (number, draw) in draws.outer_iter().enumerate() {
        let (first, end) = (draw[0] as usize, draw[1] as usize);
        let (rows, y, tuner) =
            (x.slice(s![first..end, ..]), y.slice(s![first..end]), FineTuner::new(&stack));
        let predicted = if classes.is_empty() {
            tuner.regress(&rows, &y.insert_axis(Axis(1)))?.predict(&test)?
        } else {
            let classifier = tuner.classify(&rows, &y.mapv(|label| label as usize))?;
            let (known, mut all) =
                (classifier.probabilities(&test)?, Array2::zeros((test.nrows(), classes.len())));
            classifier
                .classes()
                .iter()
                .zip(known.columns())
                .for_each(|(&class, p)| all.column_mut(class).assign(&p));
            all
        };
        results.add_array(number.to_string(), &predicted)?;
    }
    results.add_array("seconds", &ndarray::arr0(began.elapsed().as_secs_f64()))?;
    Ok(results.finish().map(drop)?)
}
