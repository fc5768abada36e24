//! Times one job for each line of standard input, for `gpu.py`. A line has a verb, an `.npy` file, widths,
//! a batch size, epochs and a contestant, separated by tabs. The answer is the seconds and the error reached.

use std::error::Error;
use std::time::Instant;

use layerwise::ndarray::{Array1, Array2, ArrayView1, Axis};
use layerwise::*;
use ndarray_rand::RandomExt;
use rand::SeedableRng;

type Outcome<T> = Result<T, Box<dyn Error>>;

fn main() -> Outcome<()> {
    if !std::env::args().any(|argument| argument == "--serve") {
        println!("This program is run by benches/gpu.py.");
        return Ok(());
    }
    println!("{}", Device::Gpu.name()?);
    let mut loaded = (String::new(), Array2::<f32>::zeros((0, 0)));
    for line in std::io::stdin().lines() {
        let line = line?;
        let [verb, path, widths, batch, epochs, who] = line.split('\t').collect::<Vec<_>>()[..]
        else {
            return Err(format!("not a job: {line}").into());
        };
        if loaded.0 != path {
            loaded = (path.to_owned(), ndarray_npy::read_npy(path)?);
        }
        let (device, precision, threads) = match who {
            "cpu" => (Device::Cpu, Precision::Single, 2),
            "f32" => (Device::Gpu, Precision::Single, usize::MAX),
            "mixed" => (Device::Gpu, Precision::Mixed, usize::MAX),
            _ => return Err(format!("no such contestant: {who}").into()),
        };
        let training = Training::new().batch_size(batch.parse()?).epochs(epochs.parse()?);
        let training = training.optimizer(Optimizer::adam(1e-3)).dropout(0.0);
        let training = training.device(device).precision(precision).threads(threads);
        let widths: Vec<usize> = widths.split('-').map(str::parse).collect::<Result<_, _>>()?;
        let (x, plain) = (&loaded.1, Noise::Gaussian(0.0));
        let (seconds, error) = match verb {
            "pretrain" => {
                let pretrainer = Pretrainer::new(&widths).scaling(Scaling::None).noise(plain);
                time(|| Ok(pretrainer.training(training).fit(x)?.history()[0].error()))?
            }
            "local" => {
                // With an output layer of its own, the stack starts where the peers do.
                let (mut layers, labels) = (local_layers()?, x.map_axis(Axis(1), label));
                let zeros = Array2::<f32>::zeros((layers[1].outputs(), 10));
                layers.push(Layer::new(&zeros, &Array1::zeros(10), Activation::Linear)?);
                let stack = Stack::from_layers(&layers)?;
                let tuner = FineTuner::new(&stack).noise(plain).shifts(0).training(training);
                time(|| Ok(tuner.classify(x, &labels)?.history().last().and_then(History::error)))?
            }
            "encode" => {
                let stack = Stack::from_layers(&local_layers()?)?
                    .with_device(device)?
                    .with_threads(threads);
                time(|| stack.encode(x).map(|_| None))?
            }
            _ => return Err(format!("no such verb: {verb}").into()),
        };
        println!("{seconds} {error}");
    }
    Ok(())
}

fn time(work: impl FnOnce() -> Result<Option<f64>>) -> Result<(f64, f64)> {
    let start = Instant::now();
    let error = work()?;
    Ok((start.elapsed().as_secs_f64(), error.unwrap_or(f64::NAN)))
}

/// Which of a row's first ten cells is the largest.
fn label(row: ArrayView1<'_, f32>) -> usize {
    (0..10).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap_or(0)
}

/// The local layers of `gpu_rivals.py`, with Glorot's weights.
fn local_layers() -> Result<Vec<Layer>> {
    let (mut image, mut generator) =
        ([28, 28, 1], rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0));
    let mut layers = Vec::new();
    for (units, patch, pool, stride) in [(32, 5, 2, 2), (192, 3, 4, 3)] {
        let local = Local::new(units, [patch; 2]).max_pool([pool; 2], [stride; 2]);
        let shape = (patch * patch * image[2], units);
        let weights: Array2<f32> =
            Array2::random_using(shape, rand_distr::StandardUniform, &mut generator);
        let weights = (2.0 * weights - 1.0) * (6.0 / (shape.0 + units) as f32).sqrt();
        let layer = Layer::new(&weights, &Array1::zeros(units), Activation::Relu)?;
        layers.push(layer.on_patches(image, local)?);
        image = local.output_shape(image)?;
    }
    Ok(layers)
}
