//! Products of `bf16` pairs with `f32` sums, on processors with AVX-512 BF16.

use std::arch::x86_64::{
    __m512, __m512bh, __m512i, _mm512_cvtne2ps_pbh, _mm512_dpbf16_ps, _mm512_permutexvar_epi16,
};
use std::mem::transmute;

use fearless_simd::{Avx512, f32x16, prelude::*};

use super::product::{MultiplyAdd, Product};
use super::simd::{level, load, splat, store};
use super::{Buffer, LINE, Prefetcher, View, odd_lines};

type Vector = f32x16<Avx512>;

/// Proof that the processor has the instructions.
#[derive(Clone, Copy)]
pub(super) struct Bf16(Avx512);

impl Bf16 {
    #[inline]
    pub fn when(wanted: bool) -> Option<Self> {
        if wanted && is_x86_feature_detected!("avx512bf16") {
            level().as_avx512().map(Self)
        } else {
            None
        }
    }

    /// Compiles `work` with the instructions enabled.
    #[inline(always)]
    fn enable(self, work: impl FnOnce()) {
        // Everything that `fearless_simd` assumes must be on too, or its functions are not inlined.
        #[target_feature(enable = "avx512bf16,adx,aes,avx512bitalg,avx512bw,avx512cd,avx512dq")]
        #[target_feature(enable = "avx512f,avx512ifma,avx512vbmi,avx512vbmi2,avx512vl,avx512vnni")]
        #[target_feature(enable = "avx512vpopcntdq,bmi1,bmi2,cmpxchg16b,fma,fxsr,gfni,lzcnt,movbe")]
        #[target_feature(enable = "pclmulqdq,popcnt,rdrand,rdseed,sha,vaes,vpclmulqdq,xsave")]
        #[target_feature(enable = "xsavec,xsaveopt,xsaves")]
        fn enabled(work: impl FnOnce()) {
            work();
        }
        // SAFETY: `self` proves BF16, and the `Avx512` inside it proves the rest.
        unsafe { enabled(work) }
    }

    pub fn run(self, product: &Product<'_>, prefetcher: &mut Prefetcher) {
        self.enable(
            #[inline(always)]
            || product.run(self.0, self, prefetcher),
        );
    }

    /// The 32 values of `low`, then `high`, rounded to `bf16`.
    #[inline(always)]
    fn round(self, low: Vector, high: Vector) -> __m512i {
        // SAFETY: `self` proves the instruction, and both types are 64 plain bytes.
        unsafe { transmute::<__m512bh, __m512i>(_mm512_cvtne2ps_pbh(high.into(), low.into())) }
    }

    #[inline(always)]
    fn floats(self, bits: __m512i) -> Vector {
        // SAFETY: both types are 64 plain bytes.
        unsafe { transmute::<__m512i, __m512>(bits) }.simd_into(self.0)
    }

    /// Halves the columns: each float holds two neighbours in a row.
    pub fn pair_columns<'a>(self, view: View<'_>, scratch: &'a mut Buffer) -> View<'a> {
        let (simd, pairs) = (self.0, view.columns().div_ceil(2));
        let mut paired = scratch.shaped(view.rows(), pairs, odd_lines(pairs));
        self.enable(
            #[inline(always)]
            || {
                for row in 0..view.rows() {
                    let out = paired.padded_row_mut(row).chunks_exact_mut(LINE);
                    for (out, cells) in out.zip(view.padded_row(row).chunks(2 * LINE)) {
                        let (low, high) = (cells, &cells[cells.len() - LINE..]);
                        let pairs = self.round(load(simd, low), load(simd, high));
                        store(simd, self.floats(pairs), out);
                    }
                    if view.columns() % 2 == 1 {
                        let last = &mut paired.row_mut(row)[pairs - 1];
                        *last = f32::from_bits(last.to_bits() & 0xffff);
                    }
                }
            },
        );
        paired.into_view()
    }

    /// Halves the rows: each float holds two neighbours in a column.
    pub fn pair_rows<'a>(self, view: View<'_>, scratch: &'a mut Buffer) -> View<'a> {
        let (simd, pairs) = (self.0, view.rows().div_ceil(2));
        let stride = if view.padded_width() <= 4 * LINE {
            view.padded_width()
        } else {
            odd_lines(view.padded_width())
        };
        let mut paired = scratch.shaped(pairs, view.columns(), stride);
        let zipped: [u16; 2 * LINE] = std::array::from_fn(|i| (i / 2 + i % 2 * LINE) as u16);
        // SAFETY: both types are 64 plain bytes.
        let zipped = unsafe { transmute::<[u16; 2 * LINE], __m512i>(zipped) };
        self.enable(
            #[inline(always)]
            || {
                for pair in 0..pairs {
                    // A last row without a partner is paired with zeros.
                    let is_alone = 2 * pair + 1 == view.rows();
                    let odd = if is_alone { 2 * pair } else { 2 * pair + 1 };
                    let [even, odd] = [
                        view.padded_row(2 * pair).chunks_exact(LINE),
                        view.padded_row(odd).chunks_exact(LINE),
                    ];
                    for (out, (even, odd)) in
                        paired.padded_row_mut(pair).chunks_exact_mut(LINE).zip(even.zip(odd))
                    {
                        let high = if is_alone { splat(simd, 0.0) } else { load(simd, odd) };
                        let rounded = self.round(load(simd, even), high);
                        // SAFETY: `self` proves the instruction.
                        let pairs = unsafe { _mm512_permutexvar_epi16(zipped, rounded) };
                        store(simd, self.floats(pairs), out);
                    }
                }
            },
        );
        paired.into_view()
    }
}

impl MultiplyAdd<Avx512> for Bf16 {
    #[inline(always)]
    fn apply(self, left: Vector, right: Vector, sum: Vector) -> Vector {
        // SAFETY: `self` proves the instruction, and both types are 64 plain bytes.
        let sum = unsafe {
            let left = transmute::<__m512, __m512bh>(left.into());
            _mm512_dpbf16_ps(sum.into(), left, transmute::<__m512, __m512bh>(right.into()))
        };
        sum.simd_into(self.0)
    }
}
