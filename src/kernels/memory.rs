//! Allocating large arrays, and filling them on several threads.

use std::mem::MaybeUninit;

use super::threads::{available, try_for_each};
use crate::error::Error;

/// An empty vector with room for `len` values, on huge pages if it is large and Linux has them.
/// Faulting in small pages can take longer than computing what goes into them.
pub(crate) fn reserve<T>(len: usize) -> Vec<T> {
    let values: Vec<T> = Vec::with_capacity(len);
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let (start, bytes) = (values.as_ptr().cast::<u8>(), len * size_of::<T>());
        if bytes >= 2 * HUGE_PAGE {
            let skipped = start.align_offset(HUGE_PAGE);
            let pages = start.wrapping_add(skipped).cast_mut().cast();
            // SAFETY: the range is inside the allocation, and the advice changes no content.
            unsafe { libc::madvise(pages, bytes - skipped, libc::MADV_HUGEPAGE) };
        }
    }
    values
}

/// `len` copies of `value`, in memory from [`reserve`].
pub(crate) fn filled<T: Clone>(len: usize, value: T) -> Vec<T> {
    let mut values = reserve(len);
    values.resize(len, value);
    values
}

/// Refuses a job whose `bytes` the system would not give. Asking first, without touching them, turns
/// what would abort the process into an error.
pub(crate) fn check_room(bytes: usize) -> Result<(), Error> {
    let mut room = Vec::<u8>::new();
    let outcome = room.try_reserve_exact(if bytes < 1 << 26 { 0 } else { bytes });
    std::hint::black_box(&room);
    outcome.map_err(|_| Error::OutOfMemory { bytes })
}

/// A number type.
///
/// # Safety
/// Zero bytes must be a valid value.
pub unsafe trait Plain: Copy + Default + Send {}
// SAFETY: zero bytes are the number 0.
unsafe impl Plain for f32 {}
// SAFETY: as above.
unsafe impl Plain for f64 {}
// SAFETY: as above.
unsafe impl Plain for usize {}

/// How an array is filled.
#[derive(Clone, Copy)]
pub(crate) struct Blocks {
    /// The values in each block but the last.
    pub len: usize,
    /// The fewest blocks that are worth waking a thread for.
    pub fewest: usize,
    pub threads: usize,
}

/// `len` values, each block of which `write` is given as zeros, with the block's number. Returns the
/// earliest block's error.
pub(crate) fn fill<T: Plain, E: Send>(
    len: usize,
    blocks: Blocks,
    write: impl Fn(usize, &mut [T]) -> Result<(), E> + Sync,
) -> Result<Vec<T>, E> {
    let (mut values, count) = (reserve::<T>(len), len.div_ceil(blocks.len));
    let workers = available((count / blocks.fewest).min(blocks.threads));
    // Long stretches keep each thread's reading sequential, and short ones at the end even them out.
    let (mut rest, mut next) = (&mut values.spare_capacity_mut()[..len], 0);
    let stretches = std::iter::from_fn(|| {
        let (first, taken) = (next, ((count - next) / (2 * workers)).max(1));
        let stretch =
            rest.split_off_mut(..rest.len().min(taken * blocks.len)).filter(|s| !s.is_empty())?;
        next += taken;
        Some((first, stretch))
    });
    try_for_each(workers, stretches, |(first, stretch): (usize, &mut [MaybeUninit<T>])| {
        (first..).zip(stretch.chunks_mut(blocks.len)).try_for_each(|(number, block)| {
            super::interrupt::check();
            let (start, len) = (block.as_mut_ptr().cast::<T>(), block.len());
            // SAFETY: the block is ours alone, and zero bytes are valid values.
            write(number, unsafe {
                start.write_bytes(0, len);
                std::slice::from_raw_parts_mut(start, len)
            })
        })
    })?;
    // SAFETY: without an error, every block has been written.
    unsafe { values.set_len(len) };
    Ok(values)
}
