//! A tenant's quota of queued commands, summed over its sessions.

use std::sync::{Arc, Mutex};

use simgpu_ipc::engine::RETIRED_LAG;
use tokio::sync::Notify;

use crate::lock;

/// What a session may queue whatever its tenant's others hold, since they may be waiting for it. It is more than an
/// engine's reports can lag, so a session that is held back always has a report to come.
const FREE_COMMANDS: u64 = 128;
const _: () = assert!(FREE_COMMANDS > RETIRED_LAG);

/// A tenant's.
pub struct Backlogs {
    quota: u64,
    /// The commands beyond each session's free ones.
    total: Mutex<u64>,
    shrunk: Notify,
}

impl Backlogs {
    pub fn new(quota: u64) -> Self {
        Self { quota, total: Mutex::new(0), shrunk: Notify::new() }
    }

    pub fn used(&self) -> u64 {
        *lock(&self.total)
    }
}

/// A session's.
pub struct Backlog {
    tenant: Arc<Backlogs>,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    sent: u64,
    retired: u64,
}

impl Counts {
    fn excess(&self) -> u64 {
        self.sent.saturating_sub(self.retired).saturating_sub(FREE_COMMANDS)
    }
}

impl Backlog {
    pub fn new(tenant: Arc<Backlogs>) -> Self {
        Self { tenant, counts: Mutex::default() }
    }

    fn change(&self, change: impl FnOnce(&mut Counts)) {
        let mut counts = lock(&self.counts);
        let before = counts.excess();
        change(&mut counts);
        if counts.excess() != before {
            let mut total = lock(&self.tenant.total);
            *total = *total - before + counts.excess();
        }
        if counts.excess() < before {
            self.tenant.shrunk.notify_waiters();
        }
    }

    /// Counts commands that have gone to the engine.
    pub fn add(&self, commands: u64) {
        self.change(|counts| counts.sent += commands);
    }

    /// Takes the engine's word for how many have left its queues. What it holds in spite of that counts as its memory.
    pub fn retire(&self, so_far: u64) {
        self.change(|counts| counts.retired = counts.retired.max(so_far));
    }

    /// Takes the session out of its tenant's sum, for good.
    pub fn close(&self) {
        self.retire(u64::MAX);
    }

    /// Waits until the session may queue a command, and says how many.
    pub async fn room(&self) -> u64 {
        loop {
            let shrunk = self.tenant.shrunk.notified();
            let room = {
                let counts = lock(&self.counts);
                let free = FREE_COMMANDS.saturating_sub(counts.sent.saturating_sub(counts.retired));
                self.tenant.quota.saturating_sub(*lock(&self.tenant.total)).saturating_add(free)
            };
            if room > 0 {
                return room;
            }
            shrunk.await;
        }
    }
}
