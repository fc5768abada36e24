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

/// Spins after which a thread takes over an unclaimed task from a member that was present so far.
const GRACE: u32 = 200;

/// What a task can send and receive.
pub(crate) struct Mail<'a> {
    pub outbox: &'a mut Buffer,
    /// Every member's outbox of the previous phase.
    pub inboxes: &'a [Buffer],
}

impl Mail<'_> {
    /// What each member sent last. A team of one has no barriers, and reads its own outbox.
    pub fn latest(&self) -> &[Buffer] {
        if self.inboxes.is_empty() { std::slice::from_ref(self.outbox) } else { self.inboxes }
    }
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
    pub fn new(members: impl Iterator<Item = Member>) -> Self {
        let members: Vec<Apart<Member>> = members.map(Apart).collect();
        Self { boxes: [(); 2].map(|()| vec![Buffer::empty(); members.len()]), members }
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().map(|member| &member.0)
    }

    pub fn members_mut(&mut self) -> impl Iterator<Item = &mut Member> {
        self.members.iter_mut().map(|member| &mut member.0)
    }

    /// Runs `task(phase, member, mail)` for every member and each phase in `0..phases`.
    pub fn run(&mut self, phases: usize, task: &Task<'_, Member>) {
        if let [only] = &mut self.members[..] {
            let outbox = &mut self.boxes[0][0];
            return (0..phases).for_each(|p| task(p, &mut only.0, Mail { outbox, inboxes: &[] }));
        }
        let size = self.members.len();
        let counters = || (0..size).map(|_| Apart::default()).collect();
        let run = Run {
            members: self.members.as_mut_ptr(),
            boxes: self.boxes.each_mut().map(|boxes| boxes.as_mut_ptr()),
            claimed: counters(),
            done: counters(),
            panicked: AtomicBool::new(false),
            phases,
            task,
        };
        with_helpers(size, &|worker| run.work(worker));
    }
}

type Task<'a, Member> = dyn Fn(usize, &mut Member, Mail<'_>) + Sync + 'a;

struct Run<'a, Member> {
    members: *mut Apart<Member>,
    boxes: [*mut Buffer; 2],
    /// For each member, how many of its tasks have been claimed, and how many are done.
    claimed: Vec<Apart<AtomicUsize>>,
    done: Vec<Apart<AtomicUsize>>,
    panicked: AtomicBool,
    phases: usize,
    task: &'a Task<'a, Member>,
}

// SAFETY: `attempt` hands each member and outbox to one thread at a time.
unsafe impl<Member: Send> Sync for Run<'_, Member> {}

/// Tells the other threads to stop waiting, if this one unwinds.
struct Alarm<'a>(&'a AtomicBool);

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl<Member> Run<'_, Member> {
    fn work(&self, own: usize) {
        let (size, alarm) = (self.done.len(), Alarm(&self.panicked));
        let first = self.done.iter().map(|done| done.0.load(Acquire)).min().unwrap_or(0);
        let mut absent = vec![false; size];
        for phase in first..self.phases {
            self.attempt(phase, own);
            for member in (own + 1..size).chain(0..=own) {
                let (mut patience, mut taken) = (Patience::default(), false);
                while self.done[member].0.load(Acquire) <= phase {
                    if patience.waits == if absent[member] { 0 } else { GRACE } {
                        taken = self.attempt(phase, member);
                    }
                    if self.panicked.load(Relaxed) {
                        return;
                    }
                    patience.wait();
                }
                absent[member] = taken;
            }
        }
        std::mem::forget(alarm);
    }

    /// Runs a task unless it has been claimed. The caller has seen all earlier phases done.
    fn attempt(&self, phase: usize, member: usize) -> bool {
        let claim = self.claimed[member].0.compare_exchange(phase, phase + 1, Relaxed, Relaxed);
        if claim.is_ok() {
            // SAFETY: only this thread has claimed this member in this phase, all earlier tasks
            // are done, and no later one starts before this one is. So nobody else touches the
            // member or its outbox, and the boxes of the other parity are only being read.
            let (state, outbox, inboxes) = unsafe {
                (
                    &mut (*self.members.add(member)).0,
                    &mut *self.boxes[phase % 2].add(member),
                    std::slice::from_raw_parts(self.boxes[1 - phase % 2], self.done.len()),
                )
            };
            (self.task)(phase, state, Mail { outbox, inboxes });
            self.done[member].0.store(phase + 1, Release);
        }
        claim.is_ok()
    }
}
