//! One optimiser step.

use fearless_simd::prelude::*;

use super::simd::{Vector, lanes, load, splat, store, vectorized};
use super::sums::add_parts;
use super::{LINE, math};

/// Adam's ε. It goes under the root, where it also keeps the second moment from being subnormal.
const EPSILON: f32 = 1e-8;

/// Rounds away what is below about 1e-24. On a blank column the first moment, and decaying weights,
/// would otherwise sink among the subnormal numbers, which many processors are very slow at.
#[inline(always)]
fn flush<S: Simd>(moment: Vector<S>) -> Vector<S> {
    const COARSE: f32 = 1e-24 / f32::EPSILON;
    (moment + COARSE) - COARSE
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Rule {
    /// Both moments are kept without their factor 1 − β. That and the bias corrections are folded
    /// into the rate.
    Adam {
        beta1: f32,
        beta2: f32,
    },
    Sgd {
        momentum: f32,
    },
}

impl Rule {
    /// Floats of state for each weight.
    #[inline(always)]
    pub fn moments(self) -> usize {
        if matches!(self, Self::Adam { .. }) { 2 } else { 1 }
    }
}

/// What pulls weights toward 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Penalties {
    /// λ of `λ Σ w²`.
    pub decay: f32,
    /// λ of `λ Σ w² / (1 + w²)`.
    pub elimination: f32,
    /// Decay apart from the gradient, as in AdamW: each step takes `rate × shrinkage` off a weight.
    pub shrinkage: f32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Update {
    pub rule: Rule,
    pub rate: f32,
    pub penalties: Option<Penalties>,
}

impl Update {
    /// Moves `weights` against the tree sum of `gradients`, each of which is laid out like them.
    pub fn apply(&self, weights: &mut [f32], moments: &mut [f32], gradients: &[&[f32]]) {
        let update = *self;
        vectorized!(LINE, simd => {
            let (width, count) = (lanes(simd), update.rule.moments());
            let moments = moments[..count * weights.len()].chunks_exact_mut(count * width);
            for (index, (cells, moments)) in weights.chunks_exact_mut(width).zip(moments).enumerate() {
                let gradient = add_parts(simd, gradients, index * width);
                store(simd, update.step(simd, load(simd, cells), gradient, moments), cells);
            }
        });
    }

    /// Advances the `moments` of one vector of weights, and returns the new weights.
    #[inline(always)]
    pub(super) fn step<S: Simd>(
        self,
        simd: S,
        mut weight: Vector<S>,
        mut gradient: Vector<S>,
        moments: &mut [f32],
    ) -> Vector<S> {
        if let Some(Penalties { decay, elimination, shrinkage }) = self.penalties {
            gradient = weight.mul_add(2.0 * decay, gradient);
            if elimination != 0.0 {
                let below = weight.mul_add(weight, 1.0);
                gradient += weight * (2.0 * elimination) / (below * below);
            }
            weight = weight.mul_add(-self.rate * shrinkage, weight);
        }
        let (first, second) = moments.split_at_mut(lanes(simd));
        let (Rule::Adam { beta1: momentum, .. } | Rule::Sgd { momentum }) = self.rule;
        let mean = flush::<S>(load(simd, first).mul_add(momentum, gradient));
        store(simd, mean, first);
        let Rule::Adam { beta2, .. } = self.rule else { return mean.mul_add(-self.rate, weight) };
        let square = load(simd, second).mul_add(beta2, splat(simd, EPSILON * EPSILON));
        let square = gradient.mul_add(gradient, square);
        store(simd, square, second);
        let (rough, correction) = math::inverse_root(simd, square);
        (mean * rough * correction).mul_add(-self.rate * math::INVERSE_ROOT_SCALE, weight)
    }
}
