//! Shows what pre-training is for: a classifier of handwritten digits from ten labels for each, with it and
//! without. Then it pre-trains and fine-tunes the lecture's 256-64-16-6-1.
//!
//! `cargo run --release --example digits [USPS_FOLDER]`

mod common;

use std::time::Instant;

use common::{Images, Outcome};
use layerwise::{FineTuner, Pretrainer, Stack};

fn main() -> Outcome {
    let (train, test) = common::digits(std::env::args().nth(1))?;
    let (rows, instructions) = (train.x.nrows(), layerwise::instruction_set());
    println!("{rows} training and {} test images, on {instructions}", test.x.nrows());

    println!("\nAll ten digits from 100 labels, with local layers");
    let pretrainer = Pretrainer::images([16, 16, 1]);
    let (few, stack) = (train.some(10, 0), pretrain(&pretrainer, &train)?);
    for (name, stack) in [("with", stack), ("without", pretrainer.untrained(&train.x)?)] {
        let classifier = FineTuner::new(&stack).classify(&few.x, &few.labels)?;
        println!("Test error {name} pre-training: {:.1}%", test.error(&classifier)?);
    }

    println!("\nTelling 1 from 5, with dense layers");
    let stack = pretrain(&Pretrainer::new(&[256, 64, 16, 6, 1]), &train)?;
    let [train, test] =
        [train, test].map(|images| images.filter(|_, label| label == 1 || label == 5));
    let classifier = FineTuner::new(&stack).classify(&train.x, &train.labels)?;
    println!("Test error: {:.1}%", test.error(&classifier)?);
    Ok(())
}

/// Pre-trains on all `images`, without their labels.
fn pretrain(pretrainer: &Pretrainer, images: &Images) -> Outcome<Stack> {
    let start = Instant::now();
    let stack = pretrainer.fit(&images.x)?;
    println!("{stack}\n  pre-trained in {:.2?}", start.elapsed());
    Ok(stack)
}
