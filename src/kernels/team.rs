//! Threads that work in lockstep, each on its own state.
//!
//! A run is a sequence of phases, with one task for each member in each phase. A task may write to
//! its member's outbox, and read what every member wrote in the phase before. A thread claims its
//! own member's task first, so that state stays in one core's cache, and then any that nobody has
//! claimed. The calling thread can thus finish alone, and a busy pool slows a run but never stops it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::Buffer;
use super::threads::{Patience, with_helpers};

/// Spins between two looks at whether a late member's thread has gone.
const GRACE: u32 = 200;

/// What a task can send and receive.
pub(crate) struct Messages<'a> {
    pub outbox: &'a mut [f32],
    /// Every member's outbox of the previous phase.
    pub inboxes: &'a [Buffer],
}

/// What the members of a team do in each phase.
pub(crate) trait Routine<Member>: Sync {
    /// The part that the other members wait for.
    fn exchange(&self, phase: usize, member: &mut Member, messages: Messages<'_>);

    /// The part that needs no messages, and so hides the time that they take.
    fn meanwhile(&self, phase: usize, member: &mut Member);
}

/// Keeps a value off the cache lines of its neighbours.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

pub(crate) struct Team<Member> {
    members: Vec<Apart<Member>>,
    /// The outboxes of even and of odd phases.
    boxes: [Vec<Buffer>; 2],
}

impl<Member: Send> Team<Member> {
    /// Each of the `members` can send `capacity` floats in a phase.
    pub fn new(members: impl Iterator<Item = Member>, capacity: usize) -> Self {
        let members: Vec<Apart<Member>> = members.map(Apart).collect();
        let boxes = [(); 2].map(|()| members.iter().map(|_| Buffer::zeros(capacity)).collect());
        Self { members, boxes }
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().map(|member| &member.0)
    }

    pub fn members_mut(&mut self) -> impl Iterator<Item = &mut Member> {
        self.members.iter_mut().map(|member| &mut member.0)
    }

    /// Takes every member through each phase in `0..phases`.
    pub fn run(&mut self, phases: usize, routine: &dyn Routine<Member>) {
        let size = self.members.len();
        let counters = || (0..size).map(|_| Apart::default()).collect();
        let shared = Shared {
            members: self.members.as_mut_ptr(),
            boxes: self.boxes.each_mut().map(|boxes| boxes.as_mut_ptr()),
            stages: counters(),
            sent: counters(),
            panicked: AtomicBool::new(false),
            phases,
            routine,
        };
        with_helpers(size, &|worker| shared.work(worker));
    }
}

/// What the threads have in common during a run.
struct Shared<'a, Member> {
    members: *mut Apart<Member>,
    boxes: [*mut Buffer; 2],
    /// For each member, twice its finished tasks, plus 1 while a thread is on the next.
    stages: Vec<Apart<AtomicUsize>>,
    /// For each member, the exchanges that it has finished.
    sent: Vec<Apart<AtomicUsize>>,
    panicked: AtomicBool,
    phases: usize,
    routine: &'a dyn Routine<Member>,
}

// SAFETY: `attempt` hands each member and outbox to one thread at a time.
unsafe impl<Member: Send> Sync for Shared<'_, Member> {}

/// Tells the other threads to stop waiting, if this one unwinds.
struct Alarm<'a>(&'a AtomicBool);

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl<Member> Shared<'_, Member> {
    fn work(&self, own: usize) {
        let (size, alarm) = (self.sent.len(), Alarm(&self.panicked));
        let first = self.sent.iter().map(|sent| sent.0.load(Acquire)).min().unwrap_or(0);
        let mut absent = vec![false; size];
        for phase in first..self.phases {
            // SAFETY: this thread has waited for every member's exchange of the phase before, or
            // saw it finished on joining.
            unsafe { self.attempt(phase, own) };
            for member in (own + 1..size).chain(0..=own) {
                // SAFETY: as above.
                match unsafe { self.wait_for(phase, member, absent[member]) } {
                    Some(was_taken_over) => absent[member] = was_taken_over,
                    None => return,
                }
            }
        }
        std::mem::forget(alarm);
    }

    /// Waits until a member has sent its messages, and returns whether this thread did that for it, or
    /// `None` after a panic. A member is taken over if it `was_absent` in the last phase, or once
    /// it has been found idle twice running.
    ///
    /// # Safety
    /// As for [`Self::attempt`].
    unsafe fn wait_for(&self, phase: usize, member: usize, was_absent: bool) -> Option<bool> {
        let (mut patience, mut was_idle) = (Patience::default(), was_absent);
        while self.sent[member].0.load(Acquire) <= phase {
            if self.panicked.load(Relaxed) {
                return None;
            }
            if patience.waits % GRACE == 0 && (was_idle || patience.waits > 0) {
                // SAFETY: the caller's promise is passed on.
                if was_idle && unsafe { self.attempt(phase, member) } {
                    return Some(true);
                }
                was_idle = self.stages[member].0.load(Relaxed) == 2 * phase;
            }
            patience.wait();
        }
        Some(false)
    }

    /// Runs a task, unless its member is busy or past it.
    ///
    /// # Safety
    /// The caller must have seen every member's exchange of the phase before finished.
    unsafe fn attempt(&self, phase: usize, member: usize) -> bool {
        let stage = &self.stages[member].0;
        if stage.compare_exchange(2 * phase, 2 * phase + 1, Acquire, Relaxed).is_err() {
            return false;
        }
        // SAFETY: only this thread has the member until it advances `stage`. All earlier exchanges
        // are finished, and no later one starts before `sent` is advanced, by when the borrows are
        // gone. So nobody else touches the outbox, and the other boxes are only being read.
        let (state, outbox, inboxes) = unsafe {
            (
                &mut (*self.members.add(member)).0,
                &mut *self.boxes[phase % 2].add(member),
                std::slice::from_raw_parts(self.boxes[1 - phase % 2], self.sent.len()),
            )
        };
        self.routine.exchange(phase, state, Messages { outbox, inboxes });
        self.sent[member].0.store(phase + 1, Release);
        self.routine.meanwhile(phase, state);
        stage.store(2 * phase + 2, Release);
        true
    }
}
