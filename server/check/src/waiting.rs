//! Threads that wait in a loop for something that will never happen.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use simgpu_abi::{AccessKind, CheckedAccess, Event, SHARED_WINDOW, WINDOW_SIZE};

use crate::explain::Bug;
use crate::launch::Reporter;
use crate::{Actor, WARPS, lock};

/// How long the host waits for a block that waits for global memory, which another stream might yet change.
const PATIENCE: Duration = Duration::from_secs(5);
/// A block that reads none depends on itself alone, and this is only for its other lanes to have their turns.
const SHORT_PATIENCE: Duration = Duration::from_millis(500);
const TRIPS_PER_LOOK: u32 = 256;
/// The engine lets a warp's other lanes run ahead after 1,000 trips. No card does.
const HOPELESS_TRIPS: u32 = 900;

/// Tells when every running block of a session only waits.
#[derive(Default)]
pub struct Stall {
    progressed: AtomicBool,
    pub watchers: AtomicU32,
    quiet: Mutex<Option<Quiet>>,
    pub host: Host,
}

/// What the host can do to end a kernel's wait.
#[derive(Default)]
pub struct Host {
    /// While it has had all its answers, it is free to make a copy or a launch.
    unanswered: AtomicU32,
    /// The end of each allocation that any of its threads may write at any time, by its start.
    pinned: Mutex<BTreeMap<u64, u64>>,
}

impl Host {
    pub fn asks(&self) {
        self.unanswered.fetch_add(1, Relaxed);
    }

    pub fn gets_answer(&self) {
        self.unanswered.fetch_sub(1, Relaxed);
    }

    pub fn pins(&self, addresses: Range<u64>) {
        lock(&self.pinned).insert(addresses.start, addresses.end);
    }

    pub fn frees(&self, address: u64) {
        lock(&self.pinned).remove(&address);
    }

    fn may_write(&self, address: u64) -> bool {
        self.unanswered.load(Relaxed) == 0
            || lock(&self.pinned).range(..=address).next_back().is_some_and(|(_, &end)| address < end)
    }
}

/// A time in which nothing has happened.
struct Quiet {
    since: Instant,
    /// The watchers that have run out of patience.
    stuck: u32,
}

impl Stall {
    pub fn progress(&self) {
        if !self.progressed.load(Relaxed) {
            self.progressed.store(true, Relaxed);
        }
    }

    /// Whether all are stuck. `counted` is the quiet time in which the caller was last counted so.
    fn look(&self, patience: Duration, counted: &mut Option<Instant>) -> bool {
        let mut quiet = lock(&self.quiet);
        quiet.take_if(|_| self.progressed.swap(false, Relaxed));
        let quiet = quiet.get_or_insert_with(|| Quiet { since: Instant::now(), stuck: 0 });
        if quiet.since.elapsed() > patience && counted.replace(quiet.since) != Some(quiet.since) {
            quiet.stuck += 1;
        }
        quiet.stuck >= self.watchers.load(Relaxed)
    }
}

/// A warp in a waiting loop.
#[derive(Clone, Copy)]
pub struct Spin {
    /// At the access that it repeats, if it has one, and else at the loop's start.
    pub actor: Actor,
    /// Generic.
    pub address: Option<u64>,
    lanes: u32,
    trips: u32,
}

#[derive(Default)]
pub struct Waits {
    spins: [Option<Spin>; WARPS],
    /// Whether the block has done anything since its last events, or has waited for what the host may yet do.
    pub progressed: bool,
    trips: u32,
    reads_global: bool,
    counted: Option<Instant>,
    pub stuck: bool,
}

impl Waits {
    pub fn begin(&mut self) {
        *self = Waits { progressed: true, ..Waits::default() };
    }

    pub fn trip(&mut self, event: &Event) {
        self.trips += 1;
        let new = Spin { actor: Actor::of(event), address: None, lanes: 0, trips: 0 };
        let spin = self.spins[event.warp as usize].get_or_insert(new);
        (spin.lanes, spin.trips) = (event.lanes, spin.trips.saturating_add(1));
    }

    /// `address` is the first lane's, and generic.
    #[inline(always)]
    pub fn access(&mut self, access: &CheckedAccess, event: &Event, address: u64, out: &mut Reporter) {
        self.progressed |= !access.waiting || access.kind == AccessKind::Write;
        let Some(spin) = &mut self.spins[event.warp as usize] else { return };
        let frees_them = access.kind != AccessKind::Read && spin.address == Some(address);
        if frees_them && event.lanes & spin.lanes == 0 && spin.trips > HOPELESS_TRIPS {
            out.report(Bug::WaitsForOwnWarp { address }, &[spin.actor, Actor::of(event)]);
        }
        if !access.waiting {
            self.leave(event);
        } else if access.kind != AccessKind::Write {
            (spin.actor, spin.address) = (Actor::of(event), Some(address));
            if address.wrapping_sub(SHARED_WINDOW) >= WINDOW_SIZE {
                self.reads_global = true;
                self.progressed = self.progressed || out.launch.checker.stall.host.may_write(address);
            }
        }
    }

    /// The lanes do something other than wait.
    pub fn leave(&mut self, event: &Event) {
        self.spins[event.warp as usize].take_if(|spin| spin.lanes & event.lanes != 0);
    }

    /// Called after each stretch of events.
    pub fn settle(&mut self, stall: &Stall) {
        if std::mem::take(&mut self.progressed) {
            (self.trips, self.reads_global) = (0, false);
            stall.progress();
        } else if self.trips >= TRIPS_PER_LOOK {
            self.trips = 0;
            self.stuck = stall.look(if self.reads_global { PATIENCE } else { SHORT_PATIENCE }, &mut self.counted);
        }
    }

    pub fn spins(&self) -> impl Iterator<Item = &Spin> {
        self.spins.iter().flatten()
    }
}
