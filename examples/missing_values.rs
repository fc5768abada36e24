//! Fills in hidden pixels of digits, and cleans noisy ones with a denoising autoencoder. Given a
//! folder of ADBench tables, it fills in four of those too. `mixed` fills the tables that
//! `benches/accuracy.py gaps` wrote instead.
//!
//! `cargo run --release --example missing_values [USPS_FOLDER [ADBENCH_FOLDER] | mixed JOBS_FOLDER]`

mod common;

use std::path::Path;

use common::Outcome;
use layerwise::ndarray::{Array1, Array2, Axis};
use layerwise::{Autoencoder, Column, Denoising, Imputer, ImputerModel, Noise, Scaling};
use ndarray_rand::RandomExt;
use rand::SeedableRng;

fn main() -> Outcome {
    let usps = std::env::args().nth(1);
    if usps.as_deref() == Some("mixed") {
        return fill_mixed_tables(Path::new(&std::env::args().nth(2).ok_or("no folder")?));
    }
    let (train, test) =
        usps.map_or_else(common::small_digits, |folder| common::usps(Path::new(&folder)))?;
    let (train, truth) = (train.x, test.x);

    let (imputer, gaps) = (Imputer::new().fit(&train)?, with_gaps(&truth, 1));
    println!(
        "With 30% of the pixels hidden, the RMSE on those is {:.3},",
        rmse(&imputer, &gaps, &truth)?
    );
    let from_gaps = Imputer::new().fit(&with_gaps(&train, 2))?;
    println!(
        "or {:.3} if the training images have such gaps too.",
        rmse(&from_gaps, &gaps, &truth)?
    );
    show(&[("hidden", &gaps), ("filled", &imputer.impute(&gaps)?), ("true", &truth)]);

    // Without scaling, the noise is in the pixels' own units.
    let (pixels, mut generator) =
        (train.ncols(), rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0));
    let denoiser = Denoising::new(Autoencoder::new(pixels, 2 * pixels), Noise::Gaussian(0.6))
        .scaling(Scaling::None)
        .fit(&train)?;
    let noisy = &truth
        + Array2::random_using(truth.dim(), rand_distr::Normal::new(0.0_f32, 0.6)?, &mut generator);
    let cleaned = denoiser.reconstruct(&noisy)?;
    println!(
        "Denoising brings an RMSE of 0.6 down to {:.3}.",
        ((&cleaned - &truth).pow2().sum() / truth.len() as f32).sqrt()
    );
    show(&[("noisy", &noisy), ("cleaned", &cleaned), ("true", &truth)]);

    std::env::args().nth(2).map_or(Ok(()), |folder| fill_tables(Path::new(&folder)))
}

/// Standardises each table, and fits on the very rows that are filled, for three sets of gaps.
fn fill_tables(folder: &Path) -> Outcome {
    for name in ["6_cardio", "18_Ionosphere", "30_satellite", "40_vowels"] {
        let x = common::adbench(&folder.join(format!("{name}.npz")))?.0;
        let truth = ((&x - x.mean_axis(Axis(0)).ok_or("no rows")?) / x.std_axis(Axis(0), 0.0))
            .mapv(|cell| cell as f32);
        let mut mean = 0.0;
        for gaps in [1, 2, 3].map(|seed| with_gaps(&truth, seed)) {
            mean += rmse(&Imputer::new().fit(&gaps)?, &gaps, &truth)? / 3.0;
        }
        println!("RMSE on {name}: {mean:.3}");
    }
    Ok(())
}

/// Each file has the `truth`, the same with `gaps`, and each column's number of `levels`, or 0.
fn fill_mixed_tables(folder: &Path) -> Outcome {
    let mut paths: Vec<_> =
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Outcome<_>>()?;
    paths.sort();
    println!(
        "RMSE in deviations, wrong levels, coverage of 90% intervals, and seconds to fit and fill"
    );
    let mut means = [0.0; 4];
    for path in &paths {
        let mut file = ndarray_npy::NpzReader::new(std::fs::File::open(path)?)?;
        let (gaps, truth): (Array2<f64>, Array2<f64>) =
            (file.by_name("gaps")?, file.by_name("truth")?);
        let levels: Array1<i64> = file.by_name("levels")?;
        let column = |&count: &i64| match count {
            0 => Column::number(""),
            _ => Column::category("", (0..count).map(|level| level.to_string())),
        };
        let start = std::time::Instant::now();
        let imputer = Imputer::new().columns(&levels.iter().map(column).collect()).fit(&gaps)?;
        let (filled, seconds) = (imputer.impute(&gaps)?, start.elapsed().as_secs_f64());
        let draws = imputer.draws(&gaps, 19, 0)?;

        let known =
            |cells: &[f64]| Array1::from_iter(cells.iter().copied().filter(|cell| !cell.is_nan()));
        let deviations = truth.map_axis(Axis(0), |cells| known(&cells.to_vec()).std(0.0) + 1e-12);
        let [mut squares, mut wrong, mut covered] = [(); 3].map(|()| Vec::new());
        for (at @ (_, j), &cell) in
            truth.indexed_iter().filter(|(at, cell)| gaps[*at].is_nan() && !cell.is_nan())
        {
            if levels[j] > 0 {
                wrong.push(f64::from(filled[at] != cell));
            } else {
                squares.push(((filled[at] - cell) / deviations[j]).powi(2));
                // The range of 19 draws is a 90% interval.
                let [below, above] =
                    [f64::le, f64::ge].map(|is| draws.iter().any(|draw| is(&draw[at], &cell)));
                covered.push(f64::from(below && above));
            }
        }
        let mean = |values: Vec<f64>| values.iter().sum::<f64>() / values.len() as f64;
        let results = [mean(squares).sqrt(), mean(wrong), mean(covered), seconds];
        means = std::array::from_fn(|i| means[i] + results[i] / paths.len() as f64);
        println!("{results:.4?}  {}", path.file_stem().unwrap_or_default().display());
    }
    println!("{means:.4?}  mean");
    Ok(())
}

/// Hides 30% of the cells, by a hash (SplitMix64) that `benches/accuracy.py` repeats for the peers.
fn with_gaps(x: &Array2<f32>, seed: u64) -> Array2<f32> {
    Array2::from_shape_fn(x.dim(), |(row, column)| {
        let z =
            ((row * x.ncols() + column) as u64 + (seed << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        if (z >> 32) % 10 < 3 { f32::NAN } else { x[[row, column]] }
    })
}

fn rmse(imputer: &ImputerModel, gaps: &Array2<f32>, truth: &Array2<f32>) -> Outcome<f32> {
    let hidden = gaps.iter().filter(|cell| cell.is_nan()).count();
    Ok(((imputer.impute(gaps)? - truth).pow2().sum() / hidden as f32).sqrt())
}

/// Prints the first image of each set, side by side.
fn show(sets: &[(&str, &Array2<f32>)]) {
    let side = sets[0].1.ncols().isqrt();
    let shade = |ink: f32| {
        if ink.is_nan() {
            "??"
        } else {
            ["  ", "░░", "▒▒", "▓▓", "██"][((2.0 * ink + 2.5) as usize).min(4)]
        }
    };
    println!(
        "{}",
        sets.iter().map(|(name, _)| format!("{name:0$}", 2 * side + 4)).collect::<String>()
    );
    for line in 0..side {
        let draw = |x: &Array2<f32>| {
            (0..side).map(|place| shade(x[[0, line * side + place]])).collect::<String>()
        };
        println!("{}", sets.iter().map(|(_, x)| draw(x) + "    ").collect::<String>());
    }
    println!();
}
