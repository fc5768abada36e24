//! Criterion benchmarks of the main jobs, for noticing regressions.
#![allow(missing_docs, reason = "criterion's macros write public functions")]

use criterion::{Criterion, criterion_group, criterion_main};
use layerwise::ndarray::Array2;
use layerwise::{Noise, Optimizer, Pca, Precision, Pretrainer, Scaling, Training};
use ndarray_rand::RandomExt;
use rand::SeedableRng;

/// Dense rows near a 12-dimensional surface.
fn synthetic(rows: usize, columns: usize) -> Array2<f32> {
    let mut generator = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
    let mut normal = |shape: (usize, usize)| {
        Array2::<f32>::random_using(shape, rand_distr::StandardNormal, &mut generator)
    };
    (normal((rows, 12)).dot(&normal((12, columns))) * 0.4 + normal((rows, columns)) * 0.1)
        .mapv(f32::tanh)
}

const TABLE: &[usize] = &[30, 16, 4];
const DIGITS: &[usize] = &[256, 64, 16, 6, 1];
const WIDE: &[usize] = &[784, 500, 250, 30];

fn pretrain(criterion: &mut Criterion) {
    for (name, widths, rows, batch, epochs, precision) in [
        ("table", TABLE, 20_000, 32, 5, Precision::Single),
        ("digits-32", DIGITS, 7_291, 32, 10, Precision::Single),
        ("digits-128", DIGITS, 7_291, 128, 20, Precision::Single),
        ("wide", WIDE, 20_000, 256, 2, Precision::Single),
        ("wide-mixed", WIDE, 20_000, 256, 2, Precision::Mixed),
    ] {
        let training = Training::new().batch_size(batch).epochs(epochs).precision(precision);
        let pretrainer = Pretrainer::new(widths)
            .scaling(Scaling::None)
            .noise(Noise::Gaussian(0.0))
            .training(training.optimizer(Optimizer::adam(1e-3)));
        let x = synthetic(rows, widths[0]);
        criterion.bench_function(&format!("pretrain/{name}"), |b| {
            b.iter(|| pretrainer.fit(&x).unwrap())
        });
    }
}

fn encode(criterion: &mut Criterion) {
    for (name, widths) in [("table", TABLE), ("digits", DIGITS), ("wide", WIDE)] {
        let x = synthetic(50_000, widths[0]);
        let stack = Pretrainer::new(widths).untrained(&x).unwrap();
        let (row, mut code) = (x.row(0).to_vec(), vec![0.0; widths[widths.len() - 1]]);
        criterion
            .bench_function(&format!("encode/{name}"), |b| b.iter(|| stack.encode(&x).unwrap()));
        criterion.bench_function(&format!("row/{name}"), |b| {
            b.iter(|| stack.encode_row(&row, &mut code).unwrap())
        });
    }
}

fn pca(criterion: &mut Criterion) {
    for (rows, columns, k) in
        [(7_291, 256, 16), (60_000, 784, 30), (500, 20_000, 20), (1_000_000, 30, 5)]
    {
        let x = synthetic(rows, columns);
        criterion.bench_function(&format!("pca/{rows}x{columns}"), |b| {
            b.iter(|| Pca::new(k).fit(&x).unwrap())
        });
    }
}

criterion_group!(name = jobs; config = Criterion::default().sample_size(10); targets = pretrain, encode, pca);
criterion_main!(jobs);
