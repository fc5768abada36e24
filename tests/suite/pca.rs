//! `Pca`, `LinearAutoencoder` and their model.

mod chunks;
mod degenerate;
mod known_answers;
mod moments;
mod properties;
mod refusals;
mod solvers;
mod threads;

use std::convert::Infallible;

use layerwise::{Chunks, Float, PcaModel};
use ndarray::{Array1, Array2, ArrayRef, Axis, Dimension};
use ndarray_rand::RandomExt;
use rand::SeedableRng;
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

#[track_caller]
fn assert_close<D: Dimension>(found: &ArrayRef<f64, D>, expected: &ArrayRef<f64, D>, within: f64) {
    assert_eq!(found.shape(), expected.shape());
    let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= within);
    assert!(close, "found\n{found:?}\nexpected, within {within:e},\n{expected:?}");
}

#[track_caller]
fn assert_orthonormal(model: &PcaModel) {
    let components = model.components();
    assert_close(&components.dot(&components.t()), &Array2::eye(components.nrows()), 1e-12);
}

fn gaussian(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    Array2::random_using((rows, columns), StandardNormal, &mut rng)
}

fn single(x: &Array2<f64>) -> Array2<f32> {
    x.mapv(|cell| cell as f32)
}

fn in_chunks<T: Float>(x: &Array2<T>, rows: usize) -> impl Chunks {
    move || Ok::<_, Infallible>(x.axis_chunks_iter(Axis(0), rows).map(Ok))
}

/// Dense data whose variances and components are known exactly.
struct Planted {
    x: Array2<f64>,
    variances: Array1<f64>,
    components: Array2<f64>,
}

impl Planted {
    /// Has `rank` components, of which number i (from 0) has `variance(i)`, and a mean of 3.
    fn new(rows: usize, columns: usize, rank: usize, variance: impl Fn(f64) -> f64) -> Self {
        // Cosine waves are orthonormal, and sum to zero.
        let waves = |length: usize| {
            let length_f = length as f64;
            Array2::from_shape_fn((rank, length), |(wave, i)| {
                let phase = std::f64::consts::PI * (wave + 1) as f64 * (i as f64 + 0.5) / length_f;
                (2.0 / length_f).sqrt() * phase.cos()
            })
        };
        let variances = Array1::from_shape_fn(rank, |i| variance(i as f64));
        let codes = &waves(rows).t() * (&variances * (rows - 1) as f64).sqrt();
        let components = waves(columns);
        Self { x: codes.dot(&components) + 3.0, variances, components }
    }

    /// Checks each variance's relative error, and each component's distance from the true one.
    #[track_caller]
    fn check(&self, model: &PcaModel, variance_within: f64, component_within: f64) {
        assert_orthonormal(model);
        for (k, found) in model.components().outer_iter().enumerate() {
            let error = model.explained_variance()[k] / self.variances[k] - 1.0;
            assert!(error.abs() <= variance_within, "variance {k} is off by {error:e}");
            let error =
                model.explained_variance_ratio()[k] - self.variances[k] / self.variances.sum();
            assert!(error.abs() <= variance_within, "ratio {k} is off by {error:e}");

            let truth = self.components.row(k);
            let distance = (&found * found.dot(&truth).signum() - truth).pow2().sum().sqrt();
            assert!(distance <= component_within, "component {k} is off by {distance:e}");
        }
    }
}
