//! Fetching what will be read next while a product is busy with arithmetic.

use ndarray::ArrayView2;

use super::affine::Pick;

const LINE_BYTES: usize = 64;
/// More than this would push the weights out of L2, and a smaller table stays in it anyway.
const MOST_BYTES: usize = 256 << 10;

/// Memory that will soon be read. Its addresses are only ever used as hints.
pub(crate) struct Ahead {
    /// Where each span of the next rows starts, and how long they all are.
    starts: Vec<usize>,
    bytes: usize,
    /// The span and the byte in it to ask for next.
    next: (usize, usize),
}

impl Ahead {
    pub const fn empty() -> Self {
        Self { starts: Vec::new(), bytes: 0, next: (0, 0) }
    }

    /// Replaces the list by the picked rows of `x`.
    pub fn expect<T>(&mut self, x: ArrayView2<'_, T>, rows: Pick<'_>) {
        self.starts.clear();
        let ((height, width), first) = (x.dim(), x.as_ptr().addr());
        let [row_step, column_step] =
            [0, 1].map(|axis| (x.strides()[axis] * size_of::<T>() as isize) as usize);
        let at = |row: usize, column: usize| {
            first
                .wrapping_add(row.wrapping_mul(row_step))
                .wrapping_add(column.wrapping_mul(column_step))
        };
        let cells = match rows {
            Pick::All if x.is_standard_layout() => self.list([first], x.len()),
            Pick::All if x.strides()[0] == 1 => {
                self.list((0..width).map(|column| at(0, column)), height)
            }
            Pick::Listed(rows) if x.strides()[1] == 1 && x.len() * size_of::<T>() > MOST_BYTES => {
                self.list(rows.iter().map(|&row| at(row as usize, 0)), width)
            }
            _ => 0,
        };
        (self.bytes, self.next) = ((cells * size_of::<T>()).min(MOST_BYTES), (0, 0));
        self.starts.truncate(MOST_BYTES.checked_div(self.bytes).unwrap_or(0));
    }

    #[inline]
    fn list(&mut self, starts: impl IntoIterator<Item = usize>, cells: usize) -> usize {
        self.starts.extend(starts);
        cells
    }

    /// Asks for about `count` more lines. A few at a time cost nothing, where many would stall.
    #[inline(always)]
    pub(super) fn fetch(&mut self, count: usize) {
        let (mut asked, (mut span, mut byte)) = (0, self.next);
        while asked < count && span < self.starts.len() {
            // The last byte may lie on one line more than the length suggests.
            prefetch(self.starts[span].wrapping_add(byte.min(self.bytes - 1)));
            (span, byte) =
                if byte + 1 >= self.bytes { (span + 1, 0) } else { (span, byte + LINE_BYTES) };
            asked += 1;
        }
        self.next = (span, byte);
    }
}

#[inline(always)]
fn prefetch(_address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, valid for any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(_address));
    }
}
