//! Fetching the next rows from memory while products are busy with the current ones.

use ndarray::ArrayView2;

use super::affine::Pick;

const LINE_BYTES: usize = 64;
/// More lines than this would push the weights out of L2.
const MOST_LINES: usize = 4096;

/// The addresses of cache lines that will soon be read.
pub(crate) struct Ahead {
    lines: Vec<usize>,
    fetched: usize,
}

impl Ahead {
    pub const fn empty() -> Self {
        Self { lines: Vec::new(), fetched: 0 }
    }

    /// Replaces the list by the picked rows of `x`.
    pub fn expect<T>(&mut self, x: ArrayView2<'_, T>, rows: Pick<'_>) {
        self.lines.clear();
        self.fetched = 0;
        let [row_step, column_step] =
            [0, 1].map(|axis| x.strides()[axis] * size_of::<T>() as isize);
        let address = |row: usize, column: usize| {
            let offset = (row as isize * row_step).wrapping_add(column as isize * column_step);
            x.as_ptr().addr().wrapping_add_signed(offset)
        };
        let mut span = |start: usize, cells: usize| {
            let (first, end) =
                (start / LINE_BYTES, (start + cells * size_of::<T>()).div_ceil(LINE_BYTES));
            let count = (end - first).min(MOST_LINES - self.lines.len());
            self.lines.extend((first..first + count).map(|line| line * LINE_BYTES));
        };
        match rows {
            Pick::All if x.is_standard_layout() => span(address(0, 0), x.len()),
            Pick::All if x.strides()[0] == 1 => {
                (0..x.ncols()).for_each(|column| span(address(0, column), x.nrows()))
            }
            Pick::All => {}
            Pick::Listed(rows) if x.strides()[1] == 1 => {
                rows.iter().for_each(|&row| span(address(row as usize, 0), x.ncols()))
            }
            Pick::Listed(rows) => {
                for column in 0..x.ncols().min(MOST_LINES / rows.len().max(1)) {
                    self.lines.extend(rows.iter().map(|&row| address(row as usize, column)));
                }
            }
        }
    }

    /// Asks for the next `count` lines. A few at a time cost nothing, where many would stall.
    #[inline(always)]
    pub(super) fn fetch(&mut self, count: usize) {
        if let Some(lines @ [_, ..]) = self.lines.get(self.fetched..) {
            self.fetched += count;
            for &_line in lines.iter().take(count) {
                #[cfg(target_arch = "x86_64")]
                // SAFETY: a prefetch is a hint, valid for any address.
                unsafe {
                    use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
                    _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(_line));
                }
            }
        }
    }
}
