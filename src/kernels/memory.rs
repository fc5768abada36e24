//! Allocating large arrays.

/// An empty vector with room for `len` values, on huge pages if it is large and Linux has them.
/// Faulting in small pages can take longer than computing what goes into them.
pub(super) fn reserve<T>(len: usize) -> Vec<T> {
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
