//! Reproduces published results on MNIST and USPS, with and without pre-training.
//!
//! `cargo run --release --example published DATA_FOLDER [codes | hinton | vincent]...`
//!
//! The folder holds `mnist/` and `usps/`. Without a name, all three run.

mod common;

use std::path::Path;
use std::time::Instant;

use common::{Images, Outcome};
use layerwise::{
    Activation, DeepAutoencoder, FineTuner, Noise, Pca, Precision, Pretrainer, Training,
};

fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (folder, names) =
        arguments.split_first().ok_or("give the folder that holds mnist/ and usps/")?;
    let names =
        if names.is_empty() { &["codes", "hinton", "vincent"].map(String::from) } else { names };
    let (train, test) = common::mnist(&Path::new(folder).join("mnist"))?;
    for name in names {
        match name.as_str() {
            "codes" => {
                let (usps, small) =
                    (common::usps(&Path::new(folder).join("usps"))?, common::small_digits()?);
                report("USPS, PCA 64, training rows", || pca_error(64, &usps.0, &usps.0))?;
                codes("USPS", &[256, 128, 64, 6], &usps.0, &usps.1)?;
                codes("8×8 digits", &[64, 64, 32, 4], &small.0, &small.1)?;
                codes("MNIST", &[784, 256, 64, 10], &train, &test)?;
            }
            "hinton" => hinton(&train, &test)?,
            "vincent" => vincent(&train, &test)?,
            _ => return Err(format!("no such result: {name}").into()),
        }
    }
    Ok(())
}

/// A deep code with default options, against PCA's of the same length.
fn codes(data: &str, widths: &[usize], train: &Images, test: &Images) -> Outcome {
    let k = widths[widths.len() - 1];
    report(&format!("{data}, PCA {k}"), || pca_error(k, train, test))?;
    deep_errors(
        &format!("{data}, {widths:?}"),
        DeepAutoencoder::new(widths),
        Training::new(),
        train,
        test,
    )
}

/// Hinton and Salakhutdinov (2006) report a squared error of 3.00 an image, and 13.87 for PCA.
fn hinton(train: &Images, test: &Images) -> Outcome {
    report("MNIST, PCA 30", || pca_error(30, train, test))?;
    let deep = DeepAutoencoder::new(&[784, 1000, 500, 250, 30])
        .bounded(0.0, 1.0)
        .activation(Activation::Relu)
        .training(Training::new().epochs(45).precision(Precision::Mixed));
    deep_errors("MNIST, 784-1000-500-250-30", deep, Training::new().epochs(2), train, test)
}

/// Vincent et al. (2010) report 1.28% test errors for a stack of denoising autoencoders.
fn vincent(train: &Images, test: &Images) -> Outcome {
    let training = Training::new().precision(Precision::Mixed);
    let pretrainer = Pretrainer::new(&[784, 1024, 512])
        .activation(Activation::Relu)
        .noise(Noise::Masking(0.4))
        .training(training.clone().epochs(5));
    for (name, is_pretrained) in [("pre-trained", true), ("not pre-trained", false)] {
        report(&format!("MNIST, 784-1024-512-10, {name}, % wrong"), || {
            let stack = if is_pretrained {
                pretrainer.fit(&train.x)?
            } else {
                pretrainer.untrained(&train.x)?
            };
            let tuner = FineTuner::new(&stack).training(training.clone().epochs(40));
            test.error(&tuner.classify(&train.x, &train.labels)?)
        })?;
    }
    Ok(())
}

fn pca_error(k: usize, train: &Images, test: &Images) -> Outcome<f64> {
    Ok(Pca::new(k).fit(&train.x)?.errors(&test.x)?.mapv(f64::from).mean().ok_or("no rows")?)
}

fn deep_errors(
    title: &str,
    deep: DeepAutoencoder,
    pretraining: Training,
    train: &Images,
    test: &Images,
) -> Outcome {
    for (name, pretraining) in
        [("pre-trained", pretraining), ("not pre-trained", Training::new().epochs(0))]
    {
        report(&format!("{title}, {name}"), || {
            let model = deep.clone().pretraining(pretraining).fit(&train.x)?;
            Ok(model.errors(&test.x)?.mapv(f64::from).mean().ok_or("no rows")?)
        })?;
    }
    Ok(())
}

fn report(title: &str, measure: impl FnOnce() -> Outcome<f64>) -> Outcome {
    let start = Instant::now();
    println!("{title}: {:.3}, in {:.1?}", measure()?, start.elapsed());
    Ok(())
}
