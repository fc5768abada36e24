//! Finds damaged digits and says which pixels are to blame. Given a folder of ADBench tables, it
//! measures the ROC AUC on each instead, and given the Tennessee Eastman runs, how many faults it detects.
//!
//! `cargo run --release --example outliers [ADBENCH_FOLDER | PLANT.npz]`

mod common;

use std::path::{Path, PathBuf};

use common::Outcome;
use layerwise::ndarray::{Array1, Array2, Array3, Axis, s};
use layerwise::{OutlierDetector, Training};

fn main() -> Outcome {
    match std::env::args().nth(1) {
        Some(file) if file.ends_with(".npz") => watch_plant(Path::new(&file)),
        Some(folder) => measure(Path::new(&folder)),
        None => demonstrate(),
    }
}

fn demonstrate() -> Outcome {
    let (train, test) = common::small_digits()?;
    let detector = OutlierDetector::new().false_alarm_rate(0.02).fit(&train.x)?;
    println!("{detector}\n");

    let mut damaged = test.x.clone();
    damaged.slice_mut(s![.., 25..31]).mapv_inplace(|ink| -ink);
    for (name, x) in [("sound", &test.x), ("damaged", &damaged)] {
        let flagged = detector.flags(x)?.iter().filter(|&&flag| flag).count();
        println!("{flagged} of {} {name} images are flagged", x.nrows());
    }
    let first = damaged.slice(s![..1, ..]);
    println!(
        "\nPixels 25 to 30 were inverted. The first image has a p-value of {:.4}:",
        detector.p_values(&first)?[0]
    );
    for blame in &detector.blame(&first, 4)?[0] {
        println!(
            "  pixel {} is {:5.2}, where {:5.2} was expected",
            blame.column, blame.observed, blame.expected
        );
    }
    Ok(())
}

/// Keeps at most 10,000 evenly spaced rows, of which the first three of each five train.
fn measure(folder: &Path) -> Outcome {
    let mut paths: Vec<PathBuf> =
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Outcome<_>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "npz"));
    paths.sort();
    let mut means = [0.0; 3];
    println!(
        "ROC AUC with clean training rows, contaminated ones, and those with `contamination(0.1)`"
    );
    for path in &paths {
        let (x, is_outlier) = common::adbench(path)?;
        let (x, stride) = (x.mapv(|cell| cell as f32), is_outlier.len().div_ceil(10_000));
        let (train, test): (Vec<usize>, Vec<usize>) =
            (0..x.nrows()).step_by(stride).partition(|row| row / stride % 5 < 3);
        let clean: Vec<usize> = train.iter().copied().filter(|&row| !is_outlier[row]).collect();
        for ((rows, share), mean) in
            [(&clean, 0.0), (&train, 0.0), (&train, 0.1)].into_iter().zip(&mut means)
        {
            let scores = OutlierDetector::new()
                .contamination(share)
                .fit(&x.select(Axis(0), rows))?
                .scores(&x.select(Axis(0), &test))?;
            let auc = roc_auc(&scores, &is_outlier.select(Axis(0), &test));
            *mean += auc / paths.len() as f64;
            print!("{auc:.4}  ");
        }
        println!("{}", path.file_stem().unwrap_or_default().display());
    }
    println!("{:.4}  {:.4}  {:.4}  mean", means[0], means[1], means[2]);
    Ok(())
}

/// The file has a run to `train` on, another `normal` one, and a run for each of the `faults`. A faulty
/// row is detected if it scores above 99% of that second run.
fn watch_plant(path: &Path) -> Outcome {
    let mut file = ndarray_npy::NpzReader::new(std::fs::File::open(path)?)?;
    let (train, normal): (Array2<f32>, Array2<f32>) =
        (file.by_name("train")?, file.by_name("normal")?);
    let faults: Array3<f32> = file.by_name("faults")?;
    let faulty = faults.to_shape((faults.len() / train.ncols(), train.ncols()))?;
    let percent = |flags: Array1<bool>| 100.0 * flags.mapv(f64::from).sum() / flags.len() as f64;
    for seed in 0..5 {
        let detector = OutlierDetector::new().training(Training::new().seed(seed)).fit(&train)?;
        let mut scores = detector.scores(&normal)?.to_vec();
        scores.sort_by(f32::total_cmp);
        let place = 0.99 * (scores.len() - 1) as f32;
        let [below, above] = [place.floor(), place.ceil()].map(|place| scores[place as usize]);
        let limit = below + place.fract() * (above - below);
        println!(
            "seed {seed}: {:.1}% detected. Its own threshold flags {:.1}%, and {:.1}% of normal rows",
            percent(detector.scores(&faulty)?.mapv(|score| score > limit)),
            percent(detector.flags(&faulty)?),
            percent(detector.flags(&normal)?)
        );
    }
    Ok(())
}

/// The chance that an outlier scores above a normal row, with a tie as a half.
fn roc_auc(scores: &Array1<f32>, is_outlier: &Array1<bool>) -> f64 {
    let of = |kind: bool| {
        scores.iter().zip(is_outlier).filter(move |row| *row.1 == kind).map(|row| *row.0)
    };
    let wins = of(true)
        .flat_map(|high| of(false).map(move |low| f64::from(high > low) + f64::from(high >= low)));
    wins.sum::<f64>() / (2 * of(true).count() * of(false).count()) as f64
}
