//! Classifies digits with dense layers from ten labels each, and shows what pre-training and the unlabelled rows add.
//!
//! `cargo run --release --example few_labels [usps FOLDER | mnist FOLDER]`

mod common;

use std::path::Path;
use std::time::Instant;

use common::Outcome;
use layerwise::{FineTuner, Noise, Precision, Pretrainer, Training};

const DRAWS: usize = 5;

fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (train, test) = match &arguments[..] {
        [] => common::small_digits()?,
        [name, folder] if name == "usps" => common::usps(Path::new(folder))?,
        [name, folder] if name == "mnist" => common::mnist(Path::new(folder))?,
        _ => return Err("give no arguments, or `usps FOLDER`, or `mnist FOLDER`".into()),
    };
    let (mut pretrainer, mut training) =
        (Pretrainer::new(&[train.x.ncols(), 256, 128]), Training::new());
    if train.x.ncols() > 256 {
        // Large images gain from denoising, and take long enough for `bf16` to matter.
        training = training.precision(Precision::Mixed);
        pretrainer = pretrainer.noise(Noise::Masking(0.5)).training(training.clone());
    }
    let (pretrained, random) = (pretrainer.fit(&train.x)?, pretrainer.untrained(&train.x)?);

    println!("Test errors with 100 labels, over {DRAWS} draws of them:");
    for (name, stack, uses_pool) in [
        ("labels alone", &random, false),
        ("with pre-training", &pretrained, false),
        ("with both", &pretrained, true),
        ("with the pool", &random, true),
    ] {
        let (mut errors, start) = (Vec::new(), Instant::now());
        for few in (0..DRAWS).map(|draw| train.some(10, draw)) {
            let tuner = FineTuner::new(stack).training(training.clone());
            let tuner = if uses_pool { tuner.unlabelled(&train.x) } else { tuner };
            errors.push(test.error(&tuner.classify(&few.x, &few.labels)?)?);
        }
        let (mean, each) =
            (errors.iter().sum::<f64>() / DRAWS as f64, start.elapsed() / DRAWS as u32);
        println!("{name:>18}: {mean:5.2}%  {errors:.1?}, {each:.1?} each");
    }
    for (name, stack) in [("pre-trained", &pretrained), ("not pre-trained", &random)] {
        let tuner = FineTuner::new(stack).training(training.clone());
        println!(
            "All labels, {name}: {:.2}%",
            test.error(&tuner.classify(&train.x, &train.labels)?)?
        );
    }
    Ok(())
}
