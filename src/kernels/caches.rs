//! The caches of one core. They decide how work is cut into blocks, and never the order of a sum.

use std::sync::LazyLock;

/// How many floats each cache holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caches {
    pub l1: usize,
    pub l2: usize,
}

static FOUND: LazyLock<Caches> = LazyLock::new(|| {
    // Where the processor does not say, these suit Arm's server cores.
    let [l1, l2] =
        [(1, 64 << 10), (2, 1 << 20)].map(|(level, usual)| bytes(level).unwrap_or(usual));
    Caches { l1: l1 / size_of::<f32>(), l2: l2 / size_of::<f32>() }
});

#[cfg(test)]
thread_local!(pub(crate) static PRETENDED: std::cell::Cell<Option<Caches>> = const { std::cell::Cell::new(None) });

#[inline]
pub(crate) fn caches() -> Caches {
    #[cfg(test)]
    if let Some(caches) = PRETENDED.get() {
        return caches;
    }
    *FOUND
}

/// Intel lists its caches in CPUID's leaf 4, and AMD in leaf 0x8000001D, in the same form.
#[cfg(target_arch = "x86_64")]
fn bytes(level: u32) -> Option<usize> {
    #[allow(unused_unsafe, reason = "newer compilers know that CPUID is safe")]
    // SAFETY: every x86-64 processor has CPUID.
    let ask = |leaf: u32, index: u32| unsafe { std::arch::x86_64::__cpuid_count(leaf, index) };
    let leaves = [4, 0x8000_001d].into_iter().filter(|&leaf| leaf <= ask(leaf & 1 << 31, 0).eax);
    let mut caches = leaves.flat_map(|leaf| (0..4).map(move |index| ask(leaf, index)));
    // An odd type holds data.
    let cache = caches.find(|cache| cache.eax & 1 == 1 && cache.eax >> 5 & 7 == level)?;
    let [ways, partitions, line] = [cache.ebx >> 22, cache.ebx >> 12 & 0x3ff, cache.ebx & 0xfff];
    Some(
        [ways, partitions, line, cache.ecx].iter().map(|&less_one| less_one as usize + 1).product(),
    )
}

#[cfg(not(target_arch = "x86_64"))]
fn bytes(_: u32) -> Option<usize> {
    None
}
