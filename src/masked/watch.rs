//! Showing the closed forms to the callbacks, and cutting them short when one asks for that.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use crate::{Epoch, Error, History, Result, Stage, Stop, Training};

/// Whether a callback has stopped a fit.
pub(crate) struct Watch<'a> {
    training: &'a Training,
    is_stopped: AtomicBool,
}

/// One run of [`Stage::ClosedForms`]. Any thread may finish a step, but only the caller's reports.
pub(crate) struct Steps<'a> {
    watch: &'a Watch<'a>,
    caller: ThreadId,
    error: f64,
    count: usize,
    done: AtomicUsize,
    reported: AtomicUsize,
}

impl<'a> Watch<'a> {
    pub fn new(training: &'a Training) -> Self {
        Self { training, is_stopped: AtomicBool::new(false) }
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    /// Notes if a network's `history` ended with a callback.
    pub fn note(&self, history: &History) {
        self.is_stopped.fetch_or(history.stop == Stop::Callback, Relaxed);
    }

    /// That `history`, which says so if a callback stopped the fit in any stage.
    pub fn record(&self, history: History) -> History {
        History { stop: if self.is_stopped() { Stop::Callback } else { history.stop }, ..history }
    }

    /// Does `work` of about `count` steps, which are reported with an `error`. If the fit is stopped before
    /// or meanwhile, `work` is called without steps, and should then give a rough result at once.
    pub fn run<T>(
        &self,
        (count, error): (usize, f64),
        work: impl Fn(Option<&Steps<'_>>) -> Result<T>,
    ) -> Result<T> {
        if !self.is_stopped() {
            let (caller, done, reported) = (thread::current().id(), 0.into(), 0.into());
            let steps = Steps { watch: self, caller, error, count, done, reported };
            match work(Some(&steps)) {
                Err(Error::Interrupted) if self.is_stopped() => {}
                result => return result.inspect(|_| steps.report(count)),
            }
        }
        work(None)
    }
}

impl Steps<'_> {
    /// Counts a step, and abandons the work if the fit has been stopped.
    pub fn finish_one(&self) -> Result<()> {
        let done = self.done.fetch_add(1, Relaxed) + 1;
        if thread::current().id() == self.caller {
            self.report(done.min(self.count.saturating_sub(1)));
        }
        if self.watch.is_stopped() { Err(Error::Interrupted) } else { Ok(()) }
    }

    fn report(&self, until: usize) {
        let Self { watch, error, count: epochs, .. } = *self;
        for epoch in self.reported.swap(until, Relaxed) + 1..=until {
            let report =
                Epoch { stage: Stage::ClosedForms, epoch, epochs, error, validation_error: None };
            if !watch.is_stopped() && watch.training.report(&report).is_break() {
                watch.is_stopped.store(true, Relaxed);
            }
        }
    }
}
