//! Borrowing threads from the caller's rayon pool, without ever waiting for a busy one.

use std::any::Any;
use std::convert::Infallible;
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, TryLockError};

use super::{interrupt, pool};

type Work<'a> = dyn Fn(usize) + Sync + 'a;

struct Invitation {
    /// Helpers hold the read lock while they work. `None` once the caller has left.
    work: RwLock<Option<&'static Work<'static>>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// Withdraws the invitation, on return and on unwinding alike.
struct Withdraw<'a>(&'a Invitation);

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        // Helpers are about to finish, so going to sleep on the lock would cost more than it saves.
        let mut patience = Patience::default();
        loop {
            match self.0.work.try_write() {
                Ok(mut work) => return *work = None,
                Err(TryLockError::Poisoned(work)) => return *work.into_inner() = None,
                Err(TryLockError::WouldBlock) => patience.wait(),
            }
        }
    }
}

/// Runs `work(0)` here, and invites the pool to run `work(1)` to `work(workers − 1)` meanwhile.
///
/// A helper that is not free in time never runs, so `work(0)` must be able to do everything.
/// `rayon::scope` would instead wait for every helper, however long the pool stays busy.
pub(super) fn with_helpers(workers: usize, work: &Work<'_>) {
    if workers <= 1 {
        return work(0);
    }
    // SAFETY: the reference is only used under the read lock, and `Withdraw` removes it under the
    // write lock before this function returns or unwinds.
    let erased = unsafe { std::mem::transmute::<&Work<'_>, &'static Work<'static>>(work) };
    let shared = Arc::new(Invitation { work: RwLock::new(Some(erased)), panic: Mutex::new(None) });
    let withdraw = Withdraw(&shared);
    for worker in 1..workers {
        let (shared, interrupt) = (Arc::clone(&shared), interrupt::current());
        pool::spawn(move || {
            if let Ok(invitation) = shared.work.try_read()
                && let Some(work) = *invitation
                && let Err(panic) = interrupt::catch(interrupt, || work(worker))
            {
                *lock(&shared.panic) = Some(panic);
            }
        });
    }
    work(0);
    drop(withdraw);
    if let Some(panic) = lock(&shared.panic).take() {
        resume_unwind(panic);
    }
}

/// Locks a mutex even if a panic has poisoned it, since that panic is passed on by itself.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The size of the current pool, or `limit` if that is less. A limit of 1 starts no pool.
pub(crate) fn available(limit: usize) -> usize {
    if limit <= 1 { 1 } else { limit.min(pool::size()) }
}

/// Runs `work` on every item, on up to `workers` threads. Returns the earliest item's error.
pub(crate) fn try_for_each<Item, E: Send>(
    workers: usize,
    items: impl Iterator<Item = Item> + Send,
    work: impl Fn(Item) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let (items, failures) = (Mutex::new(items.enumerate()), Mutex::new(Vec::new()));
    let next = || lock(&items).next();
    with_helpers(workers, &|_| {
        while let Some((index, item)) = next() {
            interrupt::check();
            if let Err(error) = work(item) {
                return lock(&failures).push((index, error));
            }
        }
    });
    lock(&failures)
        .drain(..)
        .min_by_key(|(index, _)| *index)
        .map_or(Ok(()), |(_, error)| Err(error))
}

/// Like [`try_for_each`], for work that cannot fail.
pub(crate) fn for_each<Item>(
    workers: usize,
    items: impl ExactSizeIterator<Item = Item> + Send,
    work: impl Fn(Item) + Sync,
) {
    let Ok(()) = try_for_each(workers.min(items.len()), items, |item| {
        work(item);
        Ok::<(), Infallible>(())
    });
}

/// `work(0)` to `work(count − 1)`, each on a thread of its own if one is free.
pub(crate) fn map<T: Send>(
    count: usize,
    work: impl Fn(usize) -> T + Sync,
) -> impl Iterator<Item = T> {
    map_on(count, count, work)
}

/// Like [`map`], on up to `workers` threads.
pub(crate) fn map_on<T: Send>(
    workers: usize,
    count: usize,
    work: impl Fn(usize) -> T + Sync,
) -> impl Iterator<Item = T> {
    let mut results: Vec<Option<T>> = (0..count).map(|_| None).collect();
    for_each(workers, results.iter_mut().enumerate(), |(index, result)| {
        *result = Some(work(index))
    });
    results.into_iter().flatten()
}

/// Waits by spinning briefly, and then by giving the core to whoever else wants it.
#[derive(Default)]
pub(super) struct Patience {
    pub waits: u32,
}

impl Patience {
    const SPINS: u32 = 400;

    #[inline]
    pub fn wait(&mut self) {
        self.waits = self.waits.wrapping_add(1);
        if self.waits < Self::SPINS { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
}
