//! The current rayon pool, or in a forked child, which inherits none of its threads, a new one.

use std::process;
use std::sync::{Mutex, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// The process that rayon's global pool belongs to.
static OWNER: OnceLock<u32> = OnceLock::new();
/// A child's id and its pool. That is never dropped, since a grandchild could not.
static REPLACEMENT: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);

pub(super) fn size() -> usize {
    OWNER.get_or_init(process::id);
    rayon::current_num_threads()
}

/// Offers a `job` to the pool. It may never run.
pub(super) fn spawn(job: impl FnOnce() + Send + 'static) {
    let id = process::id();
    if *OWNER.get_or_init(|| id) == id || rayon::current_thread_index().is_some() {
        return rayon::spawn(job);
    }
    // Whoever holds the lock may have stayed behind in the parent.
    let Ok(mut replacement) = REPLACEMENT.try_lock() else { return };
    if replacement.is_none_or(|(owner, _)| owner != id) {
        let pool = ThreadPoolBuilder::new().num_threads(size()).build();
        *replacement = pool.ok().map(|pool| (id, &*Box::leak(Box::new(pool))));
    }
    if let Some((_, pool)) = *replacement {
        pool.spawn(job);
    }
}
