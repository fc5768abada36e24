//! Shows what pre-training is for: a classifier of handwritten digits from ten labels for each, with it and
//! without. Then it pre-trains and fine-tunes the lecture's 256-64-16-6-1.
//!
//! `cargo run --release --example digits [USPS_FOLDER]`

mod common;

use std::time::Instant;

use common::{Images, Outcome};
use layerwise::{FineTuner, Pretrainer, Stack};

const DRAWS: usize = 3;

fn main() -> Outcome {
    let folder = std::env::args().nth(1);
    let (train, test) = folder
        .as_ref()
        .map_or_else(common::small_digits, |folder| common::usps(folder.as_ref()))?;
    let (side, instructions) = (train.x.ncols().isqrt(), layerwise::instruction_set());
    println!("{} training and {} test images, on {instructions}", train.x.nrows(), test.x.nrows());

    println!("\nAll ten digits from 100 labels, with local layers");
    let pretrainer = Pretrainer::images([side, side, 1]);
    for (name, stack) in
        [("with", pretrain(&pretrainer, &train)?), ("without", pretrainer.untrained(&train.x)?)]
    {
        let mut error = 0.0;
        for few in (0..DRAWS).map(|draw| train.some(10, draw)) {
            error +=
                test.error(&FineTuner::new(&stack).classify(&few.x, &few.labels)?)? / DRAWS as f64;
        }
        println!("Test error {name} pre-training: {error:.1}%, over {DRAWS} draws of the labels");
    }

    println!("\nTelling 1 from 5, with dense layers on 16 × 16 pixels");
    let (train, test) = common::digits(folder)?;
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
