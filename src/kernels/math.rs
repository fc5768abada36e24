//! Vector `tanh`, `exp`, `ln`, the inverse root and the normal quantile. The coefficients are minimax fits.

use fearless_simd::prelude::*;

use super::simd::{Vector, splat};

/// Horner's rule, with the constant term first.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: Vector<S>, terms: [f32; N]) -> Vector<S> {
    let mut sum = splat(simd, terms[N - 1]);
    for i in (0..N - 1).rev() {
        sum = sum.mul_add(x, terms[i]);
    }
    sum
}

/// `limited`, or NaN where `x` is. On x86 a maximum returns a NaN on its right, and on Arm any.
#[inline(always)]
fn keeping_nan<S: Simd>(x: Vector<S>, limited: Vector<S>) -> Vector<S> {
    let is_kept = cfg!(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"));
    if is_kept { limited } else { x.is_nan().select(x, limited) }
}

/// `x` limited to `±limit`. NaN stays NaN.
#[inline(always)]
fn limit<S: Simd>(simd: S, x: Vector<S>, limit: f32) -> Vector<S> {
    keeping_nan::<S>(x, splat(simd, limit).min(splat(simd, -limit).max(x)))
}

/// `max(x, 0)`. NaN stays NaN.
#[inline(always)]
pub(super) fn relu<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    keeping_nan::<S>(x, splat(simd, 0.0).max(x))
}

/// Within 6 ulp of the true value, and never outside ±1.
#[inline(always)]
pub(super) fn tanh<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    const ABOVE: [f32; 5] = [1.0, 0.1338398, 3.498996e-3, 2.0661264e-5, 1.3419825e-8];
    const BELOW: [f32; 5] = [1.0, 0.467173, 2.5890207e-2, 3.2910384e-4, 7.8047304e-7];
    // Past ±9 the ratio is held, and the result runs into its limit. Positive floats order like
    // their bits, and comparing those leaves the floating-point units free.
    let square =
        Vector::<S>::from_bits((x * x).to_bits().min(S::u32s::splat(simd, 81_f32.to_bits())));
    limit(simd, x * polynomial(simd, square, ABOVE) / polynomial(simd, square, BELOW), 1.0)
}

/// `1 / (1 + e⁻ˣ)`, within 2e-7.
#[inline(always)]
pub(super) fn logistic<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    tanh(simd, x * 0.5).mul_add(0.5, 0.5)
}

/// `eˣ` within a relative 5e-6. `x` is limited to ±40, which keeps subnormal numbers away.
#[inline(always)]
pub(super) fn exp<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    const POWER_OF_2: [f32; 6] =
        [1.0, std::f32::consts::LN_2, 0.24022242, 0.05550734, 0.00967152, 0.0013264746];
    // Adding this rounds to a whole number, and leaves that number in the lowest bits.
    const ROUND: f32 = 1.5 * (1 << 23) as f32;
    let exponent = limit(simd, x, 40.0) * std::f32::consts::LOG2_E;
    let whole = exponent + ROUND;
    let rest = polynomial(simd, exponent - (whole - ROUND), POWER_OF_2);
    rest * Vector::<S>::from_bits((whole.to_bits() + 127) << 23)
}

/// The natural logarithm of a normal, positive `x`, within a relative 1e-6.
#[inline(always)]
pub(super) fn ln<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    // x = 2ᵉ·m with m between √½ and √2, and ln m = 2·atanh((m − 1) / (m + 1)).
    const ROOT_OF_HALF: u32 = std::f32::consts::FRAC_1_SQRT_2.to_bits();
    let bits = x.to_bits() + (1.0_f32.to_bits() - ROOT_OF_HALF);
    let mantissa = Vector::<S>::from_bits((bits & 0x007f_ffff) + ROOT_OF_HALF);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = polynomial(simd, ratio * ratio, [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0]);
    exponent::<S>(bits).mul_add(std::f32::consts::LN_2, ratio * series)
}

/// The exponent of the positive floats with these `bits`.
#[inline(always)]
fn exponent<S: Simd>(bits: S::u32s) -> Vector<S> {
    Vector::<S>::from_bits((bits >> 23) | 0x4b00_0000) - ((1 << 23) + 127) as f32
}

/// The third factor of [`inverse_root`].
pub(super) const INVERSE_ROOT_SCALE: f32 = 0.6631532;

/// Two factors whose product, times a constant, is `1 / √x` within a relative 2e-5, for a normal
/// `x`. Unlike a root and a division it keeps pace with a product, on every processor alike.
#[inline(always)]
pub(super) fn inverse_root<S: Simd>(simd: S, x: Vector<S>) -> (Vector<S>, Vector<S>) {
    // Halving and negating the exponent gives a first guess, which a parabola corrects.
    let rough = Vector::<S>::from_bits(S::u32s::splat(simd, 0x5f20_0000) - (x.to_bits() >> 1));
    let offset = (x * rough).mul_add(rough, -1.3276938);
    (rough, offset.mul_add(offset, 1.4074697))
}

/// The standard normal value below which a share `uniform` in (0, 1) lies, within 0.4%.
#[inline(always)]
pub(super) fn normal_quantile<S: Simd>(simd: S, uniform: Vector<S>) -> Vector<S> {
    const LOG2_1P: [f32; 5] = [0.0, 1.4390142, -0.6799403, 0.325588, -0.084764];
    const SLOPE: [f32; 5] = [1.2494115, 0.24135816, 1.3450005e-3, -4.032874e-4, 1.0214174e-5];
    // The quantile over `x` is a smooth function of −log₂(1 − x²).
    let x = uniform.mul_add(2.0, -1.0);
    let bits = x.mul_add(-x, 1.0).to_bits();
    let fraction = Vector::<S>::from_bits((bits & 0x007f_ffff) | 0x3f80_0000) - 1.0;
    x * polynomial(simd, -(exponent::<S>(bits) + polynomial(simd, fraction, LOG2_1P)), SLOPE)
}
