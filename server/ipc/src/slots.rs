//! The few words of shared memory through which the daemon grants worker slots to an engine, and the engine asks.
//!
//! They bypass the socket, which may be full of commands. The daemon never reads back what it wrote, and takes what the
//! engine writes only as a hint.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use rustix::thread::futex::{self, Flags};

use crate::ring::Ring;

/// What an engine could use now.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Demand {
    pub workers: u32,
    /// Whether some of the work is on a stream of high priority.
    pub urgent: bool,
}

#[repr(C)]
pub(crate) struct Words {
    /// Counts the rings of the bell.
    bell: AtomicU32,
    granted: AtomicU32,
    crowded: AtomicU32,
    /// Twice the workers, and one more if urgent.
    demand: AtomicU32,
}

#[derive(Clone)]
pub struct Slots(pub(crate) Ring);

impl Slots {
    fn words(&self) -> &Words {
        self.0.slot_words()
    }

    /// Sets how many of the engine's workers may run.
    pub fn grant(&self, slots: u32) {
        self.words().granted.store(slots, Relaxed);
        self.ring();
    }

    pub fn granted(&self) -> u32 {
        self.words().granted.load(Relaxed)
    }

    /// Says whether other sessions want the cores, so that a worker with nothing to do should sleep at once.
    pub fn set_crowded(&self, crowded: bool) {
        self.words().crowded.store(crowded.into(), Relaxed);
    }

    pub fn is_crowded(&self) -> bool {
        self.words().crowded.load(Relaxed) != 0
    }

    pub fn ask(&self, demand: Demand) {
        self.words().demand.store(demand.workers << 1 | u32::from(demand.urgent), Relaxed);
    }

    pub fn demand(&self) -> Demand {
        let word = self.words().demand.load(Relaxed);
        Demand { workers: word >> 1, urgent: word & 1 != 0 }
    }

    /// Ends a [`Slots::wait`].
    pub fn ring(&self) {
        self.words().bell.fetch_add(1, Release);
        let _ = futex::wake(&self.words().bell, Flags::empty(), 1);
    }

    pub fn rings(&self) -> u32 {
        self.words().bell.load(Acquire)
    }

    /// Sleeps for at most `time`, unless or until the bell has rung more than `rings` times.
    pub fn wait(&self, rings: u32, time: Option<Duration>) {
        let time = time.and_then(|time| time.try_into().ok());
        let _ = futex::wait(&self.words().bell, Flags::empty(), rings, time.as_ref());
    }
}
