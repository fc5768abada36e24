//! One optimiser step.

use fearless_simd::prelude::*;

use super::simd::{Vector, lanes, load, splat, store, vectorized};
use super::tree::Terms;
use super::{LINE, math};

/// Adam's ε. It goes under the root, where it also keeps the second moment from being subnormal.
const EPSILON: f32 = 1e-8;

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
    /// The share of a weight that this step takes off, apart from the gradient, as in AdamW.
    pub shrinkage: f32,
}

impl Penalties {
    #[inline(always)]
    fn add_to<S: Simd>(self, gradient: Vector<S>, weight: Vector<S>) -> Vector<S> {
        let gradient = weight.mul_add(2.0 * self.decay, gradient);
        if self.elimination == 0.0 {
            return gradient;
        }
        let below = weight.mul_add(weight, 1.0);
        gradient + weight * (2.0 * self.elimination) / (below * below)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Update {
    pub rule: Rule,
    pub rate: f32,
    pub penalties: Option<Penalties>,
}

impl Update {
    /// Moves `weights` against the tree sum of `gradients`, each of which is laid out like them.
    pub fn apply(&self, weights: &mut [f32], moments: &mut [f32], gradients: &Terms<'_>) {
        let (update, count) = (*self, self.rule.moments());
        let moments = &mut moments[..count * weights.len()];
        vectorized!(LINE, simd => {
            // Several vectors at a time hide the length of Adam's chain of operations.
            let (width, most) = (lanes(simd), weights.len() / (4 * LINE) * 4 * LINE);
            for at in (0..most).step_by(4 * width) {
                let mut sums = [splat(simd, 0.0); 4];
                for (v, sum) in sums.iter_mut().enumerate() {
                    *sum = gradients.sum(simd, at + v * width);
                }
                update.step(simd, &mut weights[at..], &mut moments[count * at..], sums);
            }
            for at in (most..weights.len()).step_by(width) {
                let sum = gradients.sum(simd, at);
                update.step(simd, &mut weights[at..], &mut moments[count * at..], [sum]);
            }
        });
    }

    /// Moves the first `N` vectors of `cells`. Each vector's moments lie side by side.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant indices keep the arrays in registers")]
    pub(super) fn step<S: Simd, const N: usize>(
        self,
        simd: S,
        cells: &mut [f32],
        moments: &mut [f32],
        mut gradients: [Vector<S>; N],
    ) {
        let (width, mut weights) = (lanes(simd), gradients);
        let cells = &mut cells[..N * width];
        for v in 0..N {
            weights[v] = load(simd, &cells[v * width..]);
        }
        if let Some(penalties) = self.penalties {
            for v in 0..N {
                gradients[v] = penalties.add_to::<S>(gradients[v], weights[v]);
                weights[v] = weights[v].mul_add(-penalties.shrinkage, weights[v]);
            }
        }
        match self.rule {
            Rule::Sgd { momentum } => {
                for v in 0..N {
                    let velocity = advance(simd, &mut moments[v * width..], momentum, gradients[v]);
                    weights[v] = velocity.mul_add(-self.rate, weights[v]);
                }
            }
            Rule::Adam { beta1, beta2 } => {
                let (moments, mut squares) = (&mut moments[..2 * N * width], gradients);
                for v in 0..N {
                    let second = &mut moments[(2 * v + 1) * width..];
                    let kept = load(simd, second).mul_add(beta2, splat(simd, EPSILON * EPSILON));
                    squares[v] = gradients[v].mul_add(gradients[v], kept);
                    store(simd, squares[v], second);
                }
                for v in 0..N {
                    let mean = advance(simd, &mut moments[2 * v * width..], beta1, gradients[v]);
                    let (rough, correction) = math::inverse_root(simd, squares[v]);
                    let step = mean * (-self.rate * math::INVERSE_ROOT_SCALE) * rough;
                    weights[v] = step.mul_add(correction, weights[v]);
                }
            }
        }
        for v in 0..N {
            store(simd, weights[v], &mut cells[v * width..]);
        }
    }
}

/// Decays a first moment, adds `gradient` to it, and returns it.
#[inline(always)]
fn advance<S: Simd>(simd: S, moment: &mut [f32], momentum: f32, gradient: Vector<S>) -> Vector<S> {
    // This rounds away what is below about 1e-24. On a blank column the moment, and decaying weights,
    // would otherwise sink among the subnormal numbers, which many processors are very slow at.
    const COARSE: f32 = 1e-24 / f32::EPSILON;
    let mean = (load(simd, moment).mul_add(momentum, gradient) + COARSE) - COARSE;
    store(simd, mean, moment);
    mean
}
