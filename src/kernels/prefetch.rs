//! Fetching what will be needed next while a product is busy with arithmetic.

use std::ops::Range;

use ndarray::ArrayView2;

use super::affine::Pick;
use super::caches;

const LINE_BYTES: usize = 64;

/// Memory that will soon be needed. Its addresses are only ever used as hints.
pub(crate) struct Prefetcher {
    current: Range<usize>,
    /// The most urgent span is the last.
    waiting: Vec<Range<usize>>,
}

impl Prefetcher {
    pub const fn empty() -> Self {
        Self { current: 0..0, waiting: Vec::new() }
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
            // The rows of a smaller table come quickly enough when they are read.
            Pick::Listed(rows) if column_step == 1 && x.len() > 4 * caches().l2 => {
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

    fn list<T>(
        &mut self,
        starts: impl DoubleEndedIterator<Item = *const T> + ExactSizeIterator,
        cells: usize,
    ) {
        // More than this would push the weights out of L2.
        let most = caches().l2 * size_of::<f32>() / 4;
        let bytes = (cells * size_of::<T>()).clamp(1, most);
        let span = |start: *const T| start.addr() / LINE_BYTES * LINE_BYTES..start.addr() + bytes;
        self.waiting.extend(starts.take(most / bytes).rev().map(span));
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.current.is_empty() && self.waiting.is_empty()
    }

    /// Asks for up to `count` more lines. A few at a time cost nothing, where many would stall.
    #[inline(always)]
    pub(super) fn fetch(&mut self, count: usize) {
        let Range { mut start, mut end } = self.current;
        for _ in 0..count {
            if start >= end {
                let Some(next) = self.waiting.pop() else { break };
                Range { start, end } = next;
            }
            prefetch(start);
            start += LINE_BYTES;
        }
        self.current = start..end;
    }
}

/// Asks for `cells` floats from `start` on.
#[inline(always)]
pub(super) fn fetch_now(start: *const f32, cells: usize) {
    for line in 0..(cells * size_of::<f32>()).div_ceil(LINE_BYTES) {
        prefetch(start.addr() + line * LINE_BYTES);
    }
}

#[inline(always)]
fn prefetch(_address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, valid for any address and on every x86-64 processor.
    unsafe {
        std::arch::asm!("prefetcht0 [{}]", in(reg) _address, options(nomem, nostack, preserves_flags));
    }
}
