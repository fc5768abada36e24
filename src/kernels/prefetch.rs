//! Fetching what will be needed next while a product is busy with arithmetic.

use std::ops::Range;

use ndarray::ArrayView2;

use super::affine::Pick;

const LINE_BYTES: usize = 64;
/// More than this would push the weights out of L2.
const MOST_BYTES: usize = 256 << 10;
/// A smaller table stays in the cache, and its rows come quickly enough when they are read.
const CACHED_BYTES: usize = 4 << 20;

/// Memory that will soon be needed. Its addresses are only ever used as hints.
pub(crate) struct Prefetcher {
    current: Range<usize>,
    /// The most urgent span is the last.
    waiting: Vec<Range<usize>>,
    /// Memory that will be written.
    claimed: Range<usize>,
}

impl Prefetcher {
    pub const fn empty() -> Self {
        Self { current: 0..0, waiting: Vec::new(), claimed: 0..0 }
    }

    /// Forgets what was expected, and expects some `columns` of the picked rows of `x` instead.
    pub fn expect_rows<T>(&mut self, x: ArrayView2<'_, T>, rows: Pick<'_>, columns: Range<usize>) {
        self.current = 0..0;
        self.waiting.clear();
        let (height, width, row_step, column_step) =
            (x.nrows(), columns.len(), x.strides()[0], x.strides()[1]);
        let at =
            |cells: isize| x.as_ptr().wrapping_offset(columns.start as isize * column_step + cells);
        match rows {
            Pick::All if x.is_standard_layout() => self.list([at(0)].into_iter(), x.len()),
            Pick::All if row_step == 1 => {
                self.list((0..width).map(|column| at(column as isize * column_step)), height);
            }
            Pick::Listed(rows) if column_step == 1 && x.len() * size_of::<T>() > CACHED_BYTES => {
                self.list(rows.iter().map(|&row| at(row as isize * row_step)), width);
            }
            _ => {}
        }
    }

    /// Expects `cells` floats from `start` on, before anything else.
    pub fn expect_first(&mut self, start: *const f32, cells: usize) {
        self.waiting.push(std::mem::take(&mut self.current));
        self.list([start].into_iter(), cells);
    }

    /// Expects to write `cells`, which other cores have read. Taking a line back from them is
    /// several times slower than sending it was, and stores would wait for each in turn.
    pub fn claim(&mut self, cells: &[f32]) {
        if size_of_val(cells) < MOST_BYTES {
            evict(cells);
            self.claimed = cells.as_ptr().addr()..cells.as_ptr_range().end.addr();
        }
    }

    fn list<T>(
        &mut self,
        starts: impl DoubleEndedIterator<Item = *const T> + ExactSizeIterator,
        cells: usize,
    ) {
        let bytes = (cells * size_of::<T>()).clamp(1, MOST_BYTES);
        let span = |start: *const T| start.addr() / LINE_BYTES * LINE_BYTES..start.addr() + bytes;
        self.waiting.extend(starts.take(MOST_BYTES / bytes).rev().map(span));
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.current.is_empty() && self.waiting.is_empty() && self.claimed.is_empty()
    }

    /// Asks for up to `count` more lines. A few at a time cost nothing, where many would stall.
    #[inline(always)]
    pub(super) fn fetch(&mut self, count: usize) {
        if !self.claimed.is_empty() {
            let end = self.claimed.end.min(self.claimed.start + count.div_ceil(2) * LINE_BYTES);
            (self.claimed.start..end).step_by(LINE_BYTES).for_each(prefetch::<true>);
            self.claimed.start = end;
        }
        let Range { mut start, mut end } = self.current;
        for _ in 0..count {
            if start >= end {
                let Some(next) = self.waiting.pop() else { break };
                Range { start, end } = next;
            }
            prefetch::<false>(start);
            start += LINE_BYTES;
        }
        self.current = start..end;
    }
}

/// Asks for `cells` floats from `start` on.
#[inline(always)]
pub(super) fn fetch_now(start: *const f32, cells: usize) {
    for line in 0..(cells * size_of::<f32>()).div_ceil(LINE_BYTES) {
        prefetch::<false>(start.addr() + line * LINE_BYTES);
    }
}

#[inline(always)]
fn prefetch<const TO_WRITE: bool>(_address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, valid for any address and on every x86-64 processor.
    unsafe {
        use std::arch::asm;
        if TO_WRITE {
            asm!("prefetchw [{}]", in(reg) _address, options(nomem, nostack, preserves_flags));
        } else {
            asm!("prefetcht0 [{}]", in(reg) _address, options(nomem, nostack, preserves_flags));
        }
    }
}

/// Only AMD has SSE4a, and of its processors only Zen has `clflushopt`: CPUID leaf 7, EBX bit 23.
#[cfg(target_arch = "x86_64")]
static IS_ZEN: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
    use std::arch::x86_64::{__cpuid, __cpuid_count};
    #[allow(unused_unsafe, reason = "newer compilers know that CPUID is safe")]
    // SAFETY: every x86-64 processor has CPUID, and leaf 0 gives the highest leaf.
    let has_clflushopt = unsafe { __cpuid(0).eax >= 7 && __cpuid_count(7, 0).ebx >> 23 & 1 == 1 };
    has_clflushopt && is_x86_feature_detected!("sse4a")
});

/// AMD's Zen ignores a prefetch for writing while it has a copy of the line, so that goes first.
fn evict(_cells: &[f32]) {
    #[cfg(target_arch = "x86_64")]
    if *IS_ZEN {
        for line in _cells.chunks(LINE_BYTES / size_of::<f32>()) {
            // SAFETY: `IS_ZEN` includes the instruction's own bit. The address is valid, and its
            // content stays as it is.
            unsafe {
                std::arch::asm!("clflushopt [{}]", in(reg) line.as_ptr(), options(readonly, nostack, preserves_flags))
            };
        }
    }
}
