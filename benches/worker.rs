//! Times one job for each line of standard input, so that `peers.py` can alternate between this
//! crate and its peers. A line has a verb, an `.npy` file, widths, a batch size, epochs and an
//! option, separated by tabs. The answer is the seconds and the error reached.

use std::convert::Infallible;
use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use fearless_simd::{Level, dispatch, prelude::*};
use layerwise::ndarray::{Array1, Array2, Axis};
use layerwise::*;
use rayon::prelude::*;

type Outcome<T> = Result<T, Box<dyn Error>>;

fn main() -> Outcome<()> {
    if !std::env::args().any(|argument| argument == "--serve") {
        println!("This program is run by benches/peers.py.");
        return Ok(());
    }
    let mut loaded = (String::new(), Array2::<f32>::zeros((0, 0)));
    for line in std::io::stdin().lines() {
        let line = line?;
        let [verb, path, widths, batch, epochs, option] = line.split('\t').collect::<Vec<_>>()[..]
        else {
            return Err(format!("not a job: {line}").into());
        };
        if loaded.0 != path {
            loaded = (path.to_owned(), ndarray_npy::read_npy(path)?);
        }
        let widths = widths.split('-').map(str::parse).collect::<Result<_, _>>()?;
        let training = Training::new().batch_size(batch.parse()?).epochs(epochs.parse()?);
        let job = Job { verb, widths, training: training.optimizer(Optimizer::adam(1e-3)), option };
        let (seconds, error) = match option {
            "f64" => job.run(&loaded.1.mapv(f64::from))?,
            "column-major" => {
                job.run(&loaded.1.t().as_standard_layout().into_owned().reversed_axes())?
            }
            _ => job.run(&loaded.1)?,
        };
        println!("{seconds} {error}");
    }
    Ok(())
}

/// The median seconds of as many runs as fit in 50 ms, and the last run's result.
fn time(mut work: impl FnMut() -> Result<f64>) -> Result<(f64, f64)> {
    let (mut times, mut result) = (Vec::new(), 0.0);
    while times.iter().sum::<f64>() < 0.05 {
        let start = Instant::now();
        result = work()?;
        times.push(start.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    Ok((times[times.len() / 2], result))
}

fn time_only<T>(mut work: impl FnMut() -> Result<T>) -> Result<(f64, f64)> {
    time(|| work().map(black_box).map(|_| 0.0))
}

fn first_error(history: &[History]) -> f64 {
    history[0].error().unwrap_or(f64::NAN)
}

struct Job<'a> {
    verb: &'a str,
    widths: Vec<usize>,
    training: Training,
    option: &'a str,
}

impl Job<'_> {
    fn run<T: Float>(&self, x: &Array2<T>) -> Outcome<(f64, f64)> {
        let (widths, last) = (&self.widths[..], self.widths[self.widths.len() - 1]);
        let labels = Array1::from_shape_fn(x.nrows(), |row| row % last.max(2));
        let chunks = || Ok::<_, Infallible>(x.axis_chunks_iter(Axis(0), 10_000).map(Ok));
        let (pretrainer, untrained) = (self.pretrainer()?, Training::new().epochs(0));
        let stack = || Pretrainer::new(widths).untrained(x);
        let deep = DeepAutoencoder::new(widths);
        Ok(match (self.verb, self.option) {
            ("peak", _) => time(|| Ok(multiply_adds()))?,
            ("pretrain", "chunks") => {
                time(|| Ok(first_error(pretrainer.fit_chunks(chunks)?.history())))?
            }
            ("pretrain", "four in turn") => {
                time_only(|| (0..4).try_for_each(|_| pretrainer.fit(x).map(drop)))?
            }
            ("pretrain", "four in the pool") => {
                time_only(|| (0..4).into_par_iter().try_for_each(|_| pretrainer.fit(x).map(drop)))?
            }
            ("pretrain", "four at once") => time_only(|| {
                std::thread::scope(|scope| {
                    let fits = [(); 4].map(|()| scope.spawn(|| pretrainer.fit(x).map(drop)));
                    fits.into_iter().try_for_each(|fit| fit.join().expect("fits do not panic"))
                })
            })?,
            ("pretrain", _) => time(|| Ok(first_error(pretrainer.fit(x)?.history())))?,
            ("finetune", option) => {
                let stack = stack()?;
                let plain = FineTuner::new(&stack)
                    .noise(Noise::Gaussian(0.0))
                    .training(self.training.clone().dropout(0.0));
                let tuner = match option {
                    "default noise and dropout" => {
                        FineTuner::new(&stack).training(self.training.clone())
                    }
                    "pool" => plain.unlabelled(x),
                    _ => plain,
                };
                time_only(|| tuner.classify(x, &labels))?
            }
            ("deep", _) => {
                let deep = deep
                    .scaling(Scaling::None)
                    .noise(Noise::Gaussian(0.0))
                    .pretraining(untrained)
                    .training(self.training.clone());
                time_only(|| deep.fit(x))?
            }
            ("outliers", _) => time_only(|| OutlierDetector::new().fit(x))?,
            ("pca", "chunks") => time_only(|| Pca::new(last).fit_chunks(chunks))?,
            ("pca", "encode") => {
                Pca::new(last).fit(x).and_then(|pca| time_only(|| pca.encode(x)))?
            }
            ("pca", "reconstruct") => {
                Pca::new(last).fit(x).and_then(|pca| time_only(|| pca.reconstruct(x)))?
            }
            ("pca", _) => time_only(|| Pca::new(last).fit(x))?,
            ("encode", _) => stack().and_then(|stack| time_only(|| stack.encode(x)))?,
            ("row", _) => {
                let (stack, row, mut code) = (stack()?, x.row(0).to_vec(), vec![T::zero(); last]);
                (
                    time_only(|| {
                        (0..1000).try_for_each(|_| stack.encode_row(black_box(&row), &mut code))
                    })?
                    .0 / 1000.0,
                    0.0,
                )
            }
            ("reconstruct", _) => deep
                .training(untrained)
                .fit(x)
                .and_then(|model| time_only(|| model.reconstruct(x)))?,
            ("predict", _) => {
                let classifier =
                    FineTuner::new(&stack()?).training(untrained).classify(x, &labels)?;
                time_only(|| classifier.predict(x))?
            }
            (verb, _) => return Err(format!("no such verb: {verb}").into()),
        })
    }

    fn pretrainer(&self) -> Outcome<Pretrainer> {
        let training = self.training.clone();
        let plain =
            Pretrainer::new(&self.widths).scaling(Scaling::None).noise(Noise::Gaussian(0.0));
        let plain = plain.training(training.clone());
        Ok(match self.option {
            "gaussian" => plain.noise(Noise::Gaussian(0.3)),
            "swap" => plain.noise(Noise::Swap(0.5)),
            "masking" => plain.noise(Noise::Masking(0.3)),
            "salt and pepper" => plain.noise(Noise::SaltAndPepper(0.1)),
            "tied" => plain.tied(true),
            "scaling" => plain.scaling(Scaling::Robust),
            "missing cells" => plain.allow_missing(true),
            "dropout" => plain.training(training.dropout(0.2)),
            "weight decay" => plain.training(training.weight_decay(1e-3)),
            "weight elimination" => plain.training(training.weight_elimination(1e-3)),
            "validation" => plain.training(training.hold_out(0.1)),
            "mixed" => plain.training(training.precision(Precision::Mixed)),
            "one thread" => plain.training(training.threads(1)),
            ""
            | "f64"
            | "column-major"
            | "chunks"
            | "pool"
            | "default noise and dropout"
            | "encode"
            | "reconstruct"
            | "four in turn"
            | "four in the pool"
            | "four at once" => plain,
            option => return Err(format!("no such option: {option}").into()),
        })
    }
}

/// Runs independent multiply-adds in registers on every thread, and returns the operations done.
fn multiply_adds() -> f64 {
    #[inline(always)]
    fn spin<S: Simd>(simd: S) -> usize {
        const ROUNDS: usize = 10_000_000;
        let mut sums: [S::f32s; 12] = black_box([S::f32s::splat(simd, 0.0); 12]);
        let factor = S::f32s::splat(simd, black_box(1e-3));
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = factor.mul_add(factor, *sum);
            }
        }
        black_box(sums).len() * ROUNDS * 2 * S::f32s::LEN
    }
    let level = Level::new();
    #[cfg(target_arch = "x86_64")]
    let level = level.as_avx2().filter(|_| instruction_set() == "avx2").map_or(level, Level::Avx2);
    rayon::broadcast(|_| dispatch!(level, simd => spin(simd))).iter().sum::<usize>() as f64
}
