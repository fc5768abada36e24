//! Tells three faults of a made-up machine from its two vibration sensors, with eight labels for each.
//!
//! `cargo run --release --example signals`

use layerwise::ndarray::{Array1, Array2, s};
use layerwise::{FineTuner, Pretrainer};
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;

const STEPS: usize = 256;
const SENSORS: usize = 2;

/// Recordings of noise in which a fault rings twice, at any time and at its own pitch. A row has both
/// sensors' first readings, then their second ones, and so on.
fn record(count: usize, seed: u64) -> (Array2<f32>, Array1<usize>) {
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed);
    let faults = Array1::from_shape_fn(count, |row| row % 3);
    let mut x =
        Array2::from_shape_simple_fn((count, STEPS * SENSORS), || random.sample(StandardNormal));
    for row in (0..count).flat_map(|row| [row; 2]) {
        let (start, pitch) = (random.random_range(0..STEPS - 40), [0.4, 0.7, 1.1][faults[row]]);
        for cell in 0..40 * SENSORS {
            let (step, sensor) = ((cell / SENSORS) as f32, (cell % SENSORS) as f32);
            x[[row, start * SENSORS + cell]] +=
                2.5 * (-step / 15.0).exp() * (pitch * step - sensor).sin();
        }
    }
    (x, faults)
}

fn main() -> layerwise::Result<()> {
    let ((x, faults), (new, answers)) = (record(3000, 0), record(1000, 1));
    let pretrainer = Pretrainer::images([1, STEPS, SENSORS]);
    let stack = pretrainer.fit(&x)?;
    println!("{stack}");

    for (name, stack) in [("with", stack), ("without", pretrainer.untrained(&x)?)] {
        let classifier =
            FineTuner::new(&stack).classify(&x.slice(s![..24, ..]), &faults.slice(s![..24]))?;
        let wrong = classifier.predict(&new)?.iter().zip(&answers).filter(|(a, b)| a != b).count();
        println!("Wrong {name} pre-training: {wrong} of {}", answers.len());
    }
    Ok(())
}
