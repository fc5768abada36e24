//! Seeded data and small helpers.

use layerwise::ndarray::{Array1, Array2, ArrayRef2, Axis};
use layerwise::{AutoencoderModel, Float, Training};
use ndarray_rand::RandomExt;
use rand::SeedableRng;

pub fn normal(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    let mut generator = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed);
    Array2::random_using((rows, columns), rand_distr::StandardNormal, &mut generator)
}

/// Cells from −1 to 1.
pub fn uniform(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    let mut generator = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed);
    Array2::random_using(
        (rows, columns),
        rand_distr::Uniform::new(-1.0, 1.0).unwrap(),
        &mut generator,
    )
}

/// Rows near a curved surface of three dimensions, which is the same for every seed.
pub fn surface(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    (normal(rows, 3, seed).dot(&normal(3, columns, 999)) * 0.5).mapv(f64::tanh)
        + normal(rows, columns, seed + 500) * 0.05
}

/// The number of the largest of each row's first `classes` cells.
pub fn labels(x: &Array2<f64>, classes: usize) -> Array1<usize> {
    x.map_axis(Axis(1), |row| (0..classes).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap())
}

pub fn accuracy(found: &Array1<usize>, expected: &Array1<usize>) -> f64 {
    found.iter().zip(expected).filter(|(a, b)| a == b).count() as f64 / expected.len() as f64
}

pub fn r_squared(found: &Array2<f64>, expected: &Array2<f64>) -> f64 {
    1.0 - (found - expected).pow2().sum() / expected.nrows() as f64 / variance(expected)
}

/// For a classifier whose classes are 0, 1 and so on.
pub fn log_loss(
    classifier: &layerwise::Classifier,
    x: &Array2<f64>,
    labels: &Array1<usize>,
) -> f64 {
    let p = classifier.probabilities(x).unwrap();
    labels.iter().enumerate().map(|(row, &label)| -p[[row, label]].ln()).sum::<f64>()
        / labels.len() as f64
}

pub fn mean_error<T: Float>(model: &AutoencoderModel, x: &ArrayRef2<T>) -> f64 {
    model.errors(x).unwrap().iter().map(|error| error.to_f64().unwrap()).sum::<f64>()
        / x.nrows() as f64
}

pub fn variance(x: &Array2<f64>) -> f64 {
    x.var_axis(Axis(0), 0.0).sum()
}

pub fn epochs(count: usize) -> Training {
    Training::new().epochs(count)
}

/// The message of the error that a call must give.
#[track_caller]
pub fn refusal<T>(result: layerwise::Result<T>) -> String {
    result.err().expect("the call should be refused").to_string()
}

/// Whether `Precision::Mixed` differs from `f32` here. If not, it says that the test is skipped.
pub fn has_bf16() -> bool {
    #[cfg(target_arch = "x86_64")]
    if layerwise::instruction_set() == "avx512" && is_x86_feature_detected!("avx512bf16") {
        return true;
    }
    // Unlike `eprintln!`, this is not hidden when the test passes.
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let message = format!("{test}: mixed precision skipped, since there is no bf16 here\n");
    std::io::Write::write_all(&mut std::io::stderr(), message.as_bytes()).unwrap();
    false
}
