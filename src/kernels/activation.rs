//! Activation functions and their derivatives.

use fearless_simd::prelude::*;

use super::simd::{Vector, map, map_with, splat, vectorized};
use super::{View, ViewMut, math};

/// The function that a layer applies to its weighted sums.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activation {
    /// `tanh(s)`, between −1 and 1.
    #[default]
    Tanh,
    /// `s` itself.
    Linear,
    /// `1 / (1 + e⁻ˢ)`, between 0 and 1.
    Logistic,
    /// `max(s, 0)`.
    Relu,
}

impl Activation {
    /// Turns whole rows of sums into outputs.
    pub(crate) fn apply(self, mut sums: ViewMut<'_>) {
        if self != Self::Linear {
            vectorized!(sums.stride(), simd => self.apply_on(simd, sums.flat_mut()));
        }
    }

    #[inline(always)]
    fn apply_on<S: Simd>(self, simd: S, sums: &mut [f32]) {
        match self {
            Self::Tanh => map(
                simd,
                sums,
                #[inline(always)]
                |s| math::tanh(simd, s),
            ),
            Self::Logistic => map(
                simd,
                sums,
                #[inline(always)]
                |s| math::logistic(simd, s),
            ),
            Self::Relu => map(
                simd,
                sums,
                #[inline(always)]
                |s| math::relu(simd, s),
            ),
            Self::Linear => {}
        }
    }

    /// Multiplies whole rows of `deltas` by the derivative at `outputs × kept`. Dropout has divided
    /// the outputs by `kept`.
    pub(crate) fn chain(self, mut deltas: ViewMut<'_>, outputs: View<'_>, kept: f32) {
        assert!(deltas.stride() == outputs.stride());
        if self != Self::Linear {
            vectorized!(deltas.stride(), simd => map_with(
                simd,
                deltas.flat_mut(),
                outputs.flat(),
                #[inline(always)] |delta, output| delta * self.slope(simd, output * kept),
            ));
        }
    }

    #[inline(always)]
    fn slope<S: Simd>(self, simd: S, output: Vector<S>) -> Vector<S> {
        match self {
            Self::Tanh => output.mul_add(-output, 1.0),
            Self::Logistic => output.mul_add(-output, output),
            Self::Relu => output.simd_gt(0.0).select(splat(simd, 1.0), splat(simd, 0.0)),
            Self::Linear => splat(simd, 1.0),
        }
    }
}
