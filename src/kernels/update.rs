//! One optimiser step on a run of weights.

use fearless_simd::prelude::*;

use super::ViewMut;
use super::simd::{Vector, lanes, load, splat, store, vectorized};

/// Moments below about this are rounded away. On a blank column they, and decaying weights, would
/// otherwise sink among the subnormal numbers, which many processors are very slow at.
const FLOOR: f32 = 1e-24;

#[inline(always)]
fn flush<S: Simd>(moment: Vector<S>) -> Vector<S> {
    const COARSE: f32 = FLOOR / f32::EPSILON;
    (moment + COARSE) - COARSE
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Rule {
    /// Adam, with the bias corrections folded into the rate and `epsilon`.
    Adam {
        beta1: f32,
        beta2: f32,
        epsilon: f32,
    },
    Sgd {
        momentum: f32,
    },
}

impl Rule {
    /// Floats of state for each weight.
    pub fn moments(self) -> usize {
        if matches!(self, Self::Adam { .. }) { 2 } else { 1 }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Update {
    pub rule: Rule,
    pub rate: f32,
    /// λ of `λ Σ w²`.
    pub decay: f32,
    /// λ of `λ Σ w² / (1 + w²)`.
    pub elimination: f32,
    /// Decay apart from the gradient, as in AdamW: each step takes `rate × shrinkage` off a weight.
    pub shrinkage: f32,
}

impl Update {
    /// Moves whole rows of `weights` against `gradients`, which are laid out alike.
    pub fn apply(&self, mut weights: ViewMut<'_>, moments: &mut [f32], gradients: &[f32]) {
        vectorized!(weights.stride(), simd => self.apply_on(simd, weights.flat_mut(), moments, gradients));
    }

    #[inline(always)]
    fn apply_on<S: Simd>(
        self,
        simd: S,
        weights: &mut [f32],
        moments: &mut [f32],
        gradients: &[f32],
    ) {
        let (width, count) = (lanes(simd), self.rule.moments());
        let moments = moments[..count * weights.len()].chunks_exact_mut(count * width);
        let gradients = gradients[..weights.len()].chunks_exact(width);
        for ((cells, moments), gradient) in
            weights.chunks_exact_mut(width).zip(moments).zip(gradients)
        {
            let weight = load(simd, cells);
            let mut gradient = weight.mul_add(2.0 * self.decay, load(simd, gradient));
            if self.elimination != 0.0 {
                let below = weight.mul_add(weight, 1.0);
                gradient += weight * (2.0 * self.elimination) / (below * below);
            }
            let (first, second) = moments.split_at_mut(width);
            let direction = match self.rule {
                Rule::Adam { beta1, beta2, epsilon } => {
                    // Both moments are kept without their factor 1 − β, which the rate makes up for.
                    let mean = flush::<S>(load(simd, first).mul_add(beta1, gradient));
                    let square = load(simd, second).mul_add(beta2, splat(simd, FLOOR));
                    let square = gradient.mul_add(gradient, square);
                    store(simd, mean, first);
                    store(simd, square, second);
                    let root = square.sqrt() + epsilon;
                    // The divider is the bottleneck. AVX-512's estimate is good to 14 bits, and
                    // unlike the others it is the same on every make of processor.
                    if width == 16 { mean * root.approximate_recip() } else { mean / root }
                }
                Rule::Sgd { momentum } => {
                    let velocity = flush::<S>(load(simd, first).mul_add(momentum, gradient));
                    store(simd, velocity, first);
                    velocity
                }
            };
            store(
                simd,
                weight.mul_add(self.shrinkage, direction).mul_add(-self.rate, weight),
                cells,
            );
        }
    }
}
