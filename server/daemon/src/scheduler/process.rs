//! An engine or a compile process, as the scheduler sees it: through the kernel, and not by its own word.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use simgpu_ipc::slots::{Demand, Slots};

use super::Usage;
use super::alarm::Clock;

/// How much CPU time a process that is resting or has no slot uses before it is looked at.
const UNWATCHED: Duration = Duration::from_millis(2);
/// How much an engine may use beyond its slots, for each of its threads, before it is stopped. The clock of a running
/// thread lags by up to one tick of the kernel's.
const GRACE: Duration = Duration::from_millis(5);
/// Resident memory is passed on when it has moved this far.
const RESIDENT_STEP: u64 = 1 << 20;

pub struct Process {
    pub usage: Arc<Usage>,
    /// Only an engine has these. A compile process is stopped when it has no slot.
    pub words: Option<Slots>,
    /// Its session's, within its tenant.
    pub weight: u32,
    id: Pid,
    /// Signals go through this, since the id may be another process's by then.
    handle: OwnedFd,
    clock: Clock,
    workers: u32,
    slots: u32,
    stopped: bool,
    /// Its clock when last read, and when that was.
    used: Duration,
    looked: Instant,
    /// How many cores it kept busy before that look.
    cores: f64,
    /// What it has used beyond its slots, and not yet made up for.
    overdraft: Duration,
    resident: u64,
}

impl Process {
    /// It starts at rest, with every slot.
    pub fn new(id: Pid, clock: Clock, usage: Arc<Usage>, words: Option<Slots>, workers: u32) -> io::Result<Self> {
        let handle = pidfd_open(id, PidfdFlags::empty())?;
        let (slots, stopped, used, cores, overdraft, resident) = Default::default();
        let looked = Instant::now();
        let mut process = Self {
            usage,
            words,
            weight: 1,
            id,
            handle,
            clock,
            workers,
            slots,
            stopped,
            used,
            looked,
            cores,
            overdraft,
            resident,
        };
        process.rest();
        Ok(process)
    }

    pub fn cpu_time(&self) -> Duration {
        self.clock.read().unwrap_or(self.used)
    }

    /// Whether it has no slot, or is making up for having used too many.
    pub fn is_held(&self) -> bool {
        self.slots == 0 || self.stopped
    }

    pub fn has_slots(&self) -> bool {
        self.slots > 0
    }

    /// Charges what it has used since the last look, and returns that.
    pub fn look(&mut self, now: Instant) -> Duration {
        let time = self.cpu_time().saturating_sub(self.used);
        let elapsed = now.saturating_duration_since(std::mem::replace(&mut self.looked, now));
        self.used += time;
        self.cores = time.div_duration_f64(elapsed.max(UNWATCHED));
        self.overdraft = (self.overdraft + time).saturating_sub(elapsed * self.slots);
        if !time.is_zero() {
            self.usage.charge(time, self.weight, self.words.is_some(), now);
            self.measure_memory();
            if self.words.is_some() && self.claim().workers > 0 && self.usage.account.check_kernel_time().is_err() {
                self.usage.out_of_time.notify_one();
            }
        }
        time
    }

    fn claim(&self) -> Demand {
        let claim = self.words.as_ref().map_or(Demand { workers: 1, urgent: false }, Slots::demand);
        Demand { workers: claim.workers.min(self.workers), ..claim }
    }

    /// How many slots it would keep busy. Its claim is checked, or it could hold slots that it does not pay for.
    pub fn demand(&self) -> Demand {
        let claim = self.claim();
        let expected = claim.workers.min(self.slots);
        let workers = if self.slots == 0 {
            claim.workers.max(self.stopped.into())
        } else if self.stopped {
            0
        } else if self.cores >= 0.75 * f64::from(expected) {
            // Copies to and from the client need no worker.
            claim.workers.max(self.cores.round() as u32)
        } else {
            // Either other programs have taken the cores, or it is waiting, perhaps for its client to read.
            Some(self.runnable_threads()).filter(|&threads| threads < expected).unwrap_or(claim.workers)
        };
        Demand { workers, ..claim }
    }

    /// With `alone`, nobody loses by what it takes beyond them.
    pub fn grant(&mut self, slots: u32, alone: bool, now: Instant) {
        if slots > 0 && self.slots == 0 {
            // Its standing has paid for what it took while it had none.
            self.look(now);
            self.overdraft = Duration::ZERO;
        }
        if slots > 0 && alone {
            self.overdraft = Duration::ZERO;
        }
        let changed = std::mem::replace(&mut self.slots, slots) != slots;
        if let Some(words) = self.words.as_ref().filter(|_| changed) {
            words.grant(slots);
        }
        if changed || slots > 0 {
            self.enforce();
        }
    }

    /// Stops it if it takes more than its slots, and lets it go on once it has made up for that.
    pub fn enforce(&mut self) {
        let grace = if self.stopped { Duration::ZERO } else { GRACE * (self.workers + 1) };
        let stop = self.overdraft > grace || self.slots == 0 && (self.stopped || self.words.is_none());
        if std::mem::replace(&mut self.stopped, stop) != stop {
            // This fails only if it has gone.
            let _ = pidfd_send_signal(&self.handle, if stop { Signal::STOP } else { Signal::CONT });
        }
        if self.slots == 0 && !stop {
            self.clock.ring_after(UNWATCHED);
        }
    }

    /// Leaves it every slot, so that its next work starts at once, and sets the alarm that will tell of that work.
    pub fn rest(&mut self) {
        self.grant(self.workers, true, self.looked);
        self.clock.ring_after(UNWATCHED);
    }

    fn runnable_threads(&self) -> u32 {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id)).into_iter().flatten().flatten();
        let stats = threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
        stats.filter(|stat| stat.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('R'))).count() as u32
    }

    pub fn measure_memory(&mut self) {
        self.note_resident(self.read_resident().unwrap_or(0));
    }

    /// Pages of programs and libraries are left out: all sessions share them, and the kernel can drop them.
    fn read_resident(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id)).ok()?;
        let sizes = status.lines().filter_map(|line| line.strip_prefix("RssAnon:").or(line.strip_prefix("RssShmem:")));
        sizes.map(|size| Some(size.strip_suffix("kB")?.trim().parse::<u64>().ok()? << 10)).sum()
    }

    fn note_resident(&mut self, bytes: u64) {
        if bytes.abs_diff(self.resident) >= RESIDENT_STEP || bytes == 0 {
            let before = std::mem::replace(&mut self.resident, bytes);
            self.usage.resident.send_modify(|resident| {
                let total = if self.words.is_some() { &mut resident.engine } else { &mut resident.compilers };
                *total = *total - before + bytes;
            });
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.look(Instant::now());
        self.note_resident(0);
    }
}
