//! The one place where an instruction set is chosen.

use std::sync::LazyLock;

use fearless_simd::{Level, prelude::*};

/// The instruction sets that this processor has, best first.
pub(super) fn available() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let levels = [
        best.as_avx512().map(|simd| ("avx512", Level::Avx512(simd))),
        best.as_avx2().map(|simd| ("avx2", Level::Avx2(simd))),
        best.as_sse2().map(|simd| ("sse2", Level::Sse2(simd))),
    ];
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    let levels = [Some((if cfg!(target_arch = "aarch64") { "neon" } else { "portable" }, best))];
    levels.into_iter().flatten().collect()
}

static CHOSEN: LazyLock<(&'static str, Level)> = LazyLock::new(|| {
    let levels = available();
    let asked = std::env::var("LAYERWISE_SIMD").unwrap_or_default();
    *levels.iter().find(|(name, _)| *name == asked).unwrap_or(&levels[0])
});

/// The instruction set that networks run on: `"avx512"`, `"avx2"`, `"sse2"`, `"neon"` or
/// `"portable"`.
///
/// It is the best that the processor has, unless the environment variable `LAYERWISE_SIMD` names
/// another that it has. One seed gives the same bits on one instruction set.
pub fn instruction_set() -> &'static str {
    CHOSEN.0
}

#[cfg(test)]
thread_local!(pub(super) static FORCED: std::cell::Cell<Option<Level>> = const { std::cell::Cell::new(None) });

#[inline]
pub(crate) fn level() -> Level {
    #[cfg(test)]
    if let Some(level) = FORCED.get() {
        return level;
    }
    CHOSEN.1
}

/// Runs `$body` with `$simd` bound to the best instruction set whose vectors divide `$stride`.
/// Rows of 8 floats thus run on AVX2 where AVX-512 would waste half of each vector.
macro_rules! vectorized {
    (@on $simd:ident, $body:expr) => {
        fearless_simd::Simd::vectorize(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
    ($stride:expr, $simd:ident => $body:expr) => {{
        let level = $crate::kernels::simd::level();
        let _is_wide: bool = $stride % 16 == 0;
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let result = if let Some($simd) = level.as_avx512().filter(|_| _is_wide) {
            $crate::kernels::simd::vectorized!(@on $simd, $body)
        } else if let Some($simd) = level.as_avx2() {
            $crate::kernels::simd::vectorized!(@on $simd, $body)
        } else {
            let $simd = level.as_sse2().expect("Rust's x86 targets have SSE2");
            $crate::kernels::simd::vectorized!(@on $simd, $body)
        };
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        let result = fearless_simd::dispatch!(level, $simd => $body);
        result
    }};
}
pub(crate) use vectorized;

/// The native vector of `f32`.
pub(super) type Vector<S> = <S as Simd>::f32s;

#[inline(always)]
pub(super) fn lanes<S: Simd>(_: S) -> usize {
    Vector::<S>::LEN
}

#[inline(always)]
pub(super) fn splat<S: Simd>(simd: S, value: f32) -> Vector<S> {
    Vector::<S>::splat(simd, value)
}

/// Without the instruction, a scalar `mul_add` is a slow library call.
#[inline(always)]
pub(super) fn has_fused_multiply_add<S: Simd>(simd: S) -> bool {
    lanes(simd) >= 8 || cfg!(target_arch = "aarch64")
}

/// Each lane's number.
#[inline(always)]
pub(super) fn numbers<S: Simd>(simd: S) -> S::u32s {
    S::u32s::from_fn(simd, |lane| lane as u32)
}

/// The first vector of `values`.
#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, values: &[f32]) -> Vector<S> {
    Vector::<S>::from_slice(simd, &values[..lanes(simd)])
}

/// Overwrites the first vector of `values`.
#[inline(always)]
pub(super) fn store<S: Simd>(simd: S, vector: Vector<S>, values: &mut [f32]) {
    vector.store_slice(&mut values[..lanes(simd)]);
}

/// Replaces each vector of `values` by `function` of it.
#[inline(always)]
pub(super) fn map<S: Simd>(simd: S, values: &mut [f32], function: impl Fn(Vector<S>) -> Vector<S>) {
    for chunk in values.chunks_exact_mut(lanes(simd)) {
        store(simd, function(load(simd, chunk)), chunk);
    }
}

/// Replaces each vector of `values` by `function` of it and the matching vector of `others`.
#[inline(always)]
pub(super) fn map_with<S: Simd>(
    simd: S,
    values: &mut [f32],
    others: &[f32],
    function: impl Fn(Vector<S>, Vector<S>) -> Vector<S>,
) {
    let others = others[..values.len()].chunks_exact(lanes(simd));
    for (chunk, other) in values.chunks_exact_mut(lanes(simd)).zip(others) {
        store(simd, function(load(simd, chunk), load(simd, other)), chunk);
    }
}
