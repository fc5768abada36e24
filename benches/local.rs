//! Times one job on local layers for each line of standard input, for `local.py`. A line has a verb, and the
//! images' height, width, channels and number. The answer is the seconds, or for `layers` their sizes.

use std::error::Error;
use std::time::Instant;

use layerwise::ndarray::{Array1, Array2};
use layerwise::*;
use ndarray_rand::RandomExt;
use rand::SeedableRng;

fn main() -> std::result::Result<(), Box<dyn Error>> {
    if !std::env::args().any(|argument| argument == "--serve") {
        println!("This program is run by benches/local.py.");
        return Ok(());
    }
    for line in std::io::stdin().lines() {
        let line = line?;
        let (verb, sizes) = line.split_once(' ').ok_or("no sizes")?;
        let sizes =
            sizes.split(' ').map(str::parse).collect::<std::result::Result<Vec<usize>, _>>()?;
        let [height, width, channels, rows] = sizes[..] else {
            return Err("not four sizes".into());
        };
        let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
        let x: Array2<f32> = Array2::random_using(
            (rows, height * width * channels),
            rand_distr::StandardNormal,
            &mut random,
        );
        let pretrainer = Pretrainer::images([height, width, channels]);
        let (stack, start) = (pretrainer.untrained(&x)?, Instant::now());
        match verb {
            "layers" => {
                let sizes = |own: Local| {
                    [[own.units; 2], own.patch, own.padding, own.pool, own.pool_stride]
                };
                println!(
                    "{:?}",
                    Vec::from_iter(stack.layers().iter().map_while(Layer::local).map(sizes))
                );
                continue;
            }
            "pretrain" => drop(pretrainer.fit(&x)?),
            "encode" => drop(stack.encode(&x)?),
            "finetune" => {
                let training = Training::new()
                    .epochs(2)
                    .batch_size(64)
                    .dropout(0.0)
                    .optimizer(Optimizer::adam(1e-4));
                let tuner = FineTuner::new(&stack).shifts(0).training(training);
                tuner.classify(&x, &Array1::from_shape_fn(rows, |row| row % 10))?;
            }
            _ => return Err(format!("no such verb: {verb}").into()),
        }
        println!("{}", start.elapsed().as_secs_f64());
    }
    Ok(())
}
