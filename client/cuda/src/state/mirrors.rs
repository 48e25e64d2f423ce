//! Keeps host memory that kernels may touch coherent, where its pages are not the engine's own.
//!
//! The host's changes are pushed before work is queued or waited for, and the devices' are pulled after a wait.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard};

use simgpu::proto::mirror::{Changes, Mirror};
use simgpu::proto::v1::WriteChangesRequest;
use simgpu::{Op, Result};

use super::host::is_mapped;
use super::memory::{Found, Kind};
use super::{Gpus, lock, order};

#[derive(Default)]
pub struct Mirrors {
    /// By device address. It is held while patches travel, so that none overtakes another.
    all: Mutex<BTreeMap<u64, Mirror>>,
    /// Lets a program with no mirrors launch without the lock.
    any: AtomicBool,
}

impl Mirrors {
    /// The mirrors, less those of registered memory that has been unmapped, which a real card survives too.
    fn live(&self) -> MutexGuard<'_, BTreeMap<u64, Mirror>> {
        let mut all = lock(&self.all);
        all.retain(|&address, mirror| mirror.local().start == address || is_mapped(&mirror.local()));
        all
    }

    pub(super) fn forget(&self, found: &Found) {
        let mut all = lock(&self.all);
        all.remove(&found.device_start);
        self.any.store(!all.is_empty(), Release);
    }
}

impl Gpus {
    fn needs_mirror(&self, found: &Found) -> bool {
        found.host_start.is_some() && (!self.host.shared || matches!(found.kind, Kind::Registered(_) | Kind::Alias))
    }

    /// Whether the devices can reach the allocation.
    pub(super) fn is_exposed(&self, found: &Found) -> bool {
        !self.needs_mirror(found) || lock(&self.mirrors.all).contains_key(&found.device_start)
    }

    /// Lets the devices reach the allocation from now on.
    pub(super) fn expose(&self, found: &Found) -> Result<()> {
        let Some(host) = found.host_start.filter(|_| !self.is_exposed(found)) else { return Ok(()) };
        if self.downloads.are_filling(&(host..host + found.bytes())) {
            self.drain();
        }
        let (mut all, address) = (lock(&self.mirrors.all), found.device_start);
        self.session.write_changes(WriteChangesRequest { mirror: vec![address], patches: Vec::new() }).wait()?;
        // SAFETY: the memory is ours or has been registered, and the mirror is forgotten before that ends.
        all.entry(address).or_insert_with(|| unsafe { Mirror::new(address, host as usize, found.bytes() as usize) });
        self.mirrors.any.store(true, Release);
        Ok(())
    }

    /// Exposes what a kernel's arguments point to, since unified addressing lets it use any pinned memory.
    pub(super) fn expose_arguments(&self, params: &[u8]) -> Result<()> {
        let words = params.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        let mut pointees = words.filter(|&word| self.host.contains(word)).filter_map(|word| self.memory.find(word));
        pointees.try_for_each(|found| self.expose(&found))
    }

    pub(super) fn push_changes(&self) -> Result<()> {
        if !self.mirrors.any.load(Acquire) {
            return Ok(());
        }
        let send = |changes: Changes| match changes.patches {
            patches if patches.is_empty() => Ok(()),
            patches => self.session.write_changes(WriteChangesRequest { mirror: Vec::new(), patches }).wait().map(drop),
        };
        let (mut all, mut changes) = (self.mirrors.live(), Changes::default());
        for mirror in all.values_mut() {
            let mut from = 0;
            while let Some(next) = mirror.collect(from, &mut changes) {
                send(mem::take(&mut changes))?;
                from = next;
            }
        }
        send(changes)
    }

    pub(super) fn pull_changes(&self) -> Result<()> {
        if !self.mirrors.any.load(Acquire) {
            return Ok(());
        }
        let (mut all, mut from) = (self.mirrors.live(), 0);
        loop {
            let changes = self.session.read_changes(from).wait()?;
            for patch in &changes.patches {
                // One that fits no mirror is for memory that is being freed.
                all.range_mut(..=patch.address).next_back().and_then(|(_, mirror)| mirror.apply(patch));
            }
            if changes.next_address <= from {
                return Ok(());
            }
            from = changes.next_address;
        }
    }

    /// Runs something that waits for a device. What a kernel wrote before it faulted is pulled too.
    pub(super) fn coherently<T>(&self, wait: impl FnOnce() -> Result<T>) -> Result<T> {
        order::may_wait()?;
        self.push_changes()?;
        let (outcome, pulled) = (wait(), self.pull_changes());
        outcome.and_then(|value| pulled.map(|()| value))
    }
}
