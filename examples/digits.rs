//! Pre-trains 256-64-16-6-1 on handwritten digits, fine-tunes it, and compares it with the same
//! network started from random weights.
//!
//! `cargo run --release --example digits [USPS_FOLDER]`

mod common;

use std::ops::ControlFlow;
use std::time::Instant;

use common::{Images, Outcome};
use layerwise::{Epoch, FineTuner, Pretrainer, Training};

fn main() -> Outcome {
    let (train, test) = common::digits(std::env::args().nth(1))?;
    println!(
        "{} training and {} test images, on {}",
        train.x.nrows(),
        test.x.nrows(),
        layerwise::instruction_set()
    );
    println!("\nTelling 1 from 5");
    compare(&[256, 64, 16, 6, 1], &train, &test, |label| label == 1 || label == 5)?;
    println!("\nAll ten digits");
    compare(&[256, 256, 128], &train, &test, |_| true)
}

/// Pre-trains on all images, without their labels, and fine-tunes on those of the `wanted` digits.
fn compare(widths: &[usize], train: &Images, test: &Images, wanted: fn(usize) -> bool) -> Outcome {
    let (pretrainer, start) = (Pretrainer::new(widths), Instant::now());
    let stack = pretrainer.clone().training(Training::new().callback(show)).fit(&train.x)?;
    println!("{stack}\n  pre-trained in {:.2?}", start.elapsed());

    let control = pretrainer.untrained(&train.x)?;
    let [train, test] = [train, test].map(|images| images.filter(|_, label| wanted(label)));
    for (name, stack) in [("with", &stack), ("without", &control)] {
        let classifier = FineTuner::new(stack).classify(&train.x, &train.labels)?;
        println!("Test error {name} pre-training: {:.2}%", test.error(&classifier)?);
    }
    Ok(())
}

fn show(epoch: &Epoch) -> ControlFlow<()> {
    if [1, 4, 16, 64, epoch.epochs].contains(&epoch.epoch) {
        println!("  {}, epoch {:3}: error {:.4}", epoch.stage, epoch.epoch, epoch.error);
    }
    ControlFlow::Continue(())
}
