//! Classifies digits with local layers and the default options, from some or all of their labels.
//!
//! `cargo run --release --example images -- usps|mnist FOLDER [few | pool | thousand | all]...`

mod common;

use std::path::Path;
use std::time::Instant;

use common::Outcome;
use layerwise::{FineTuner, Pretrainer};

const USAGE: &str = "give `usps FOLDER` or `mnist FOLDER`, then any of few, pool, thousand and all";

fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let ((train, test), tasks) = match &arguments[..] {
        [name, folder, tasks @ ..] if name == "usps" => (common::usps(Path::new(folder))?, tasks),
        [name, folder, tasks @ ..] if name == "mnist" => (common::mnist(Path::new(folder))?, tasks),
        _ => return Err(USAGE.into()),
    };
    let (side, start) = (train.x.ncols().isqrt(), Instant::now());
    let pretrainer = Pretrainer::images([side, side, 1]);
    let stack = pretrainer.fit(&train.x)?;
    println!("{stack}\n  in {:.1?}", start.elapsed());
    let control = pretrainer.untrained(&train.x)?;
    let shallow = pretrainer.dense_layers(&[]).untrained(&train.x)?;

    for task in tasks.iter().map(String::as_str).chain(tasks.is_empty().then_some("few")) {
        let draws = |each: usize| Vec::from_iter((0..5).map(|draw| train.some(each, draw)));
        let (draws, stacks) = match task {
            "few" => (draws(10), 3),
            "pool" => (draws(10), 1),
            "thousand" => (draws(100), 2),
            "all" => (vec![train.clone()], 1),
            _ => return Err(USAGE.into()),
        };
        let all = [
            ("pre-trained", &stack),
            ("untrained", &control),
            ("untrained, local layers only", &shallow),
        ];
        for (name, stack) in &all[..stacks] {
            let (mut errors, start) = (Vec::new(), Instant::now());
            for labelled in &draws {
                let tuner = FineTuner::new(stack);
                let tuner = if task == "pool" { tuner.unlabelled(&train.x) } else { tuner };
                errors.push(test.error(&tuner.classify(&labelled.x, &labelled.labels)?)?);
            }
            let (mean, each) = (
                errors.iter().sum::<f64>() / draws.len() as f64,
                start.elapsed() / draws.len() as u32,
            );
            println!("{task}, {name}: {mean:.2}% test errors {errors:.2?}, {each:.1?} each");
        }
    }
    Ok(())
}
