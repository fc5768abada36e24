//! Abandoning a call from another thread.
//!
//! Long loops call [`check`], which unwinds to [`Interrupt::run`]. So none of them needs a token or an
//! error of its own, and the threads that help with one leave as they do after a panic.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{Error, Result};

thread_local! {
    /// What this thread's work answers to.
    static CURRENT: RefCell<Option<Interrupt>> = const { RefCell::new(None) };
}

/// Lets one thread abandon what another is computing. Clones share one switch.
///
/// Unlike a [`callback`](crate::Training::callback), it acts within an epoch, and on PCA and predictions
/// too, but leaves no model.
///
/// ```
/// use layerwise::{Autoencoder, Error, Interrupt, Training, ndarray::Array2};
///
/// let x = Array2::from_shape_fn((100, 2), |(row, column)| (row * (column + 1)) as f64);
/// let endless = Autoencoder::new(2, 1).training(Training::new().epochs(1 << 40));
/// let interrupt = Interrupt::new();
/// let switch = interrupt.clone();
/// std::thread::spawn(move || switch.trigger());
/// assert!(matches!(interrupt.run(|| endless.fit(&x)), Err(Error::Interrupted)));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

/// What an interrupted thread unwinds with.
struct Unwinding;

impl Interrupt {
    /// One that has not been triggered.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends every [`run`](Self::run), now and later.
    pub fn trigger(&self) {
        self.0.store(true, Relaxed);
    }

    /// Calls `work`. Once triggered, this crate's calls in it end after the step or block of rows that
    /// they are in. They unwind, so with `panic = "abort"` they run on.
    ///
    /// # Errors
    /// [`Error::Interrupted`] if they were ended, and those of `work`.
    pub fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        match catch(Some(self.clone()), work) {
            Ok(result) => result,
            Err(cause) if cause.is::<Unwinding>() => Err(Error::Interrupted),
            Err(panic) => resume_unwind(panic),
        }
    }
}

/// What this thread's helpers should answer to.
pub(super) fn current() -> Option<Interrupt> {
    CURRENT.with_borrow(Clone::clone)
}

/// Calls `work` under an `interrupt`, and catches any unwinding.
pub(super) fn catch<T>(
    interrupt: Option<Interrupt>,
    work: impl FnOnce() -> T,
) -> std::thread::Result<T> {
    let outer = CURRENT.replace(interrupt);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    CURRENT.set(outer);
    outcome
}

/// Unwinds, without the message of a panic, if this thread's work has been interrupted.
#[inline]
pub(crate) fn check() {
    let is_triggered = |interrupt: &Interrupt| interrupt.0.load(Relaxed);
    if cfg!(panic = "unwind") && CURRENT.with_borrow(|own| own.as_ref().is_some_and(is_triggered)) {
        resume_unwind(Box::new(Unwinding));
    }
}
