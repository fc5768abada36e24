//! The test error of each trainer on rows in memory, and on the same rows as shuffled and as sorted chunks.
//!
//! `cargo bench --bench order -- [ROWS [WINDOW [SEED]]]`

use std::convert::Infallible;

use layerwise::ndarray::{Array1, Array2, Axis, s};
use layerwise::*;
use ndarray_rand::RandomExt;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

const COLUMNS: usize = 16;
/// The last class has one row in this many.
const RARITY: usize = 2000;

/// Rows that are sorted by class, and drift within each.
struct Data {
    x: Array2<f32>,
    labels: Array1<usize>,
    targets: Array2<f32>,
}

impl Data {
    fn draw(rows: usize, world: u64, rng: &mut Xoshiro256PlusPlus) -> Self {
        let mut world = Xoshiro256PlusPlus::seed_from_u64(world);
        let mut fixed = |shape| Array2::<f32>::random_using(shape, StandardNormal, &mut world);
        let common = rows - rows / RARITY;
        let labels = Array1::from_shape_fn(rows, |row| (row * 6 / common).min(6));
        let (mixes, spread) =
            ([(); 7].map(|()| (fixed((6, 24)), fixed((1, 24)))), fixed((24, COLUMNS)));
        let mut x = Array2::<f32>::random_using((rows, COLUMNS), StandardNormal, rng) * 0.3;
        for (row, mut cells) in x.outer_iter_mut().enumerate() {
            let ((mix, bias), mut causes) =
                (&mixes[labels[row]], Array1::random_using(6, StandardNormal, rng));
            causes[0] += (row * 6 % common) as f32 / common as f32 * 2.0;
            cells.scaled_add(
                0.3,
                &(causes.dot(mix) * 0.5 + &bias.row(0) * 0.3).mapv(f32::tanh).dot(&spread),
            );
        }
        let targets = (x.dot(&fixed((COLUMNS, 12))) * 0.4).sin().dot(&fixed((12, 1)))
            + Array2::<f32>::random_using((rows, 1), StandardNormal, rng) * 0.3;
        Self { x, labels, targets }
    }

    fn select(&self, rows: &[usize]) -> Self {
        let Self { x, labels, targets } = self;
        Self {
            x: x.select(Axis(0), rows),
            labels: labels.select(Axis(0), rows),
            targets: targets.select(Axis(0), rows),
        }
    }
}

/// Each trainer's error on the `test` rows, and the shares that the classifier and the detector get wrong.
fn errors(data: &Data, test: &Data, training: &Training, in_chunks: bool) -> Result<[f32; 8]> {
    let Data { x, labels, targets } = data;
    let parts = || x.axis_chunks_iter(Axis(0), 5000);
    let open = || Ok::<_, Infallible>(parts().map(Ok));
    macro_rules! fit {
        ($trainer:expr) => {{
            let trainer = $trainer.training(training.clone());
            if in_chunks { trainer.fit_chunks(open) } else { trainer.fit(x) }?
        }};
    }
    let mean = |values: Array1<f32>| values.mean().unwrap_or(f32::NAN);
    let (shallow, deep) =
        (fit!(Autoencoder::new(COLUMNS, 6)), fit!(DeepAutoencoder::new(&[COLUMNS, 32, 5])));
    let (stack, detector) =
        (fit!(Pretrainer::new(&[COLUMNS, 64, 32])), fit!(OutlierDetector::new()));
    let tuner = FineTuner::new(&stack).training(training.clone());
    let (classifier, regressor) = match in_chunks {
        false => (tuner.classify(x, labels)?, tuner.regress(x, targets)?),
        true => (
            tuner.classify_chunks(|| {
                Ok::<_, Infallible>(parts().zip(labels.axis_chunks_iter(Axis(0), 5000)).map(Ok))
            })?,
            tuner.regress_chunks(|| {
                Ok::<_, Infallible>(parts().zip(targets.axis_chunks_iter(Axis(0), 5000)).map(Ok))
            })?,
        ),
    };
    let p = classifier.probabilities(&test.x)?;
    let losses = Array1::from_shape_fn(p.nrows(), |row| -p[[row, test.labels[row]]].ln());
    let rare = mean(losses.slice(s![p.nrows() - p.nrows() / RARITY..]).to_owned());

    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let gaps = test.x.mapv(|cell| if rng.random_bool(0.2) { f32::NAN } else { cell });
    let filled = fit!(Imputer::new().hidden(96)).impute(&gaps)?;
    Ok([
        mean(shallow.errors(&test.x)?),
        mean(deep.errors(&test.x)?),
        mean(losses),
        rare,
        mean((regressor.predict(&test.x)? - &test.targets).pow2().remove_axis(Axis(1))),
        mean((filled - &test.x).pow2().sum_axis(Axis(1))),
        mean(detector.flags(&test.x)?.mapv(f32::from)),
        1.0 - mean(detector.flags(&(&test.x + &test.x.slice(s![..;-1, ..])))?.mapv(f32::from)),
    ])
}

fn main() -> Result<()> {
    let numbers = Vec::from_iter(std::env::args().filter_map(|word| word.parse::<usize>().ok()));
    let [rows, window, seed] = [(0, 400_000), (1, 10_000), (2, 0)]
        .map(|(place, usual)| *numbers.get(place).unwrap_or(&usual));
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed as u64 + 1);
    let [sorted, test] = [rows, 200_000].map(|rows| Data::draw(rows, seed as u64, &mut rng));
    let mut order = Vec::from_iter(0..rows);
    order.shuffle(&mut rng);
    let (shuffled, training) = (sorted.select(&order), Training::new().window(window));

    println!(
        "| | autoencoder | deep | classifier | its rare class | regressor | imputer | false alarms | missed |"
    );
    for (name, data, in_chunks) in [
        ("one window's rows, in memory", &sorted.select(&order[..window]), false),
        ("sorted chunks", &sorted, true),
        ("shuffled chunks", &shuffled, true),
        ("all rows in memory", &shuffled, false),
    ] {
        let errors = errors(data, &test, &training, in_chunks)?.map(|error| format!("{error:.4}"));
        println!("| {name} | {} |", errors.join(" | "));
    }
    Ok(())
}
