//! What a session holds of its devices, of its tenant's quotas and of the host.

use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use simgpu_ipc::engine::Grant;
use simgpu_proto::{Error, v1};

use super::Session;
use crate::host::{Excess, Host};
use crate::lock;
use crate::meter::Charge;
use crate::pools::{Seat, Share};
use crate::tenant::Tenant;
use crate::transport::Inbox;

/// The [`Grant::device`] of pinned memory, which takes nothing from a card.
const PINNED: u32 = u32::MAX;
/// What a session with an idle engine costs the host.
const BASE_BYTES: u64 = 2 << 20;

/// What a session needs before it has devices, and holds while it waits for them.
pub struct Admission {
    _session: Charge,
    _base: Charge,
}

impl Admission {
    pub fn new(tenant: &Tenant, host: &Host) -> Result<Self, Error> {
        let _session = Charge::take(1, [&tenant.sessions])?;
        Ok(Self { _session, _base: Charge::take(BASE_BYTES, [&host.memory])? })
    }
}

pub struct Holdings {
    _admission: Admission,
    pinned: Charge,
    /// What its processes have been seen to take beyond the rest.
    excess: Excess,
    /// Those of its streams.
    inboxes: Vec<Weak<Inbox>>,
    /// What the engine shares with the client, if anything.
    pub shared_file: Option<OwnedFd>,
    /// Last, so that the next session on an exclusive device finds all else given back.
    shares: Vec<Share>,
}

impl Holdings {
    pub fn timings(&self) -> Vec<simgpu_abi::Timing> {
        self.shares.iter().map(Share::timing).collect()
    }

    pub fn new(
        admission: Admission,
        seats: Vec<Seat>,
        shared_file: Option<OwnedFd>,
        tenant: &Tenant,
        host: &Arc<Host>,
    ) -> Self {
        Self {
            _admission: admission,
            pinned: Charge::on([&tenant.device_memory, &host.memory]),
            excess: Excess::new(host),
            inboxes: Vec::new(),
            shared_file,
            shares: seats.into_iter().map(|seat| Share::new(seat, &tenant.device_memory, &host.memory)).collect(),
        }
    }

    fn share(&mut self, device: u32) -> Result<&mut Share, Error> {
        let index = simgpu_proto::device_index(device, self.shares.len())?;
        Ok(&mut self.shares[index])
    }
}

/// Memory that a command needs.
#[derive(Clone, Copy)]
pub(super) enum Need {
    Device { device: u32, bytes: u64 },
    Pinned(u64),
}

impl Session {
    /// Fails once the session has ended.
    pub(super) fn with_holdings<T>(
        &self,
        use_them: impl FnOnce(&mut Holdings) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match &mut *lock(&self.holdings) {
            Some(holdings) => use_them(holdings),
            None => Err(self.check().expect_err("only a session that has ended holds nothing")),
        }
    }

    pub(super) fn try_reserve(&self, need: Need) -> Result<Grant, Error> {
        self.with_holdings(|holdings| match need {
            Need::Device { device, bytes } => {
                holdings.share(device)?.reserve(bytes).map(|()| Grant { device, bytes, source: 0 })
            }
            Need::Pinned(bytes) => {
                // Unless it is shared, the engine holds it twice, to tell what has changed.
                let bytes = bytes.saturating_mul(if holdings.shared_file.is_some() { 1 } else { 2 });
                holdings.pinned.grow(bytes).map(|()| Grant { device: PINNED, bytes, source: 0 })
            }
        })
    }

    /// The engine no longer uses this.
    pub(super) fn release(&self, grant: Grant) {
        self.modules.remove(grant.source);
        let _ = self.with_holdings(|holdings| {
            let charge =
                if grant.device == PINNED { &mut holdings.pinned } else { &mut holdings.share(grant.device)?.memory };
            charge.shrink(grant.bytes);
            Ok(())
        });
    }

    /// What is free is what the session could have, so a program that sizes its work by it fits its quota too.
    pub fn memory_info(&self, device: u32) -> Result<v1::GetMemoryInfoResponse, Error> {
        self.with_holdings(|holdings| {
            let share = holdings.share(device)?;
            let total_bytes = share.properties().total_memory_bytes;
            Ok(v1::GetMemoryInfoResponse { free_bytes: share.memory.room(), total_bytes })
        })
    }

    /// The memory held on each device.
    pub fn used_bytes(&self) -> Vec<u64> {
        let used = |holdings: &mut Holdings| Ok(holdings.shares.iter().map(|share| share.memory.amount()).collect());
        self.with_holdings(used).unwrap_or_default()
    }

    /// Tells the host's budget what the session's processes really hold.
    pub(super) fn note_resident(&self) {
        let resident = *self.usage.resident.borrow();
        let _ = self.with_holdings(|holdings| {
            let devices: u64 = holdings.shares.iter().map(|share| share.memory.amount()).sum();
            let granted = BASE_BYTES + devices + holdings.pinned.amount();
            holdings.excess.set(resident.engine.saturating_sub(granted) + resident.compilers);
            Ok(())
        });
    }

    /// Does so whenever the scheduler sees a change, for ever.
    pub(super) async fn follow_resident(&self) -> Infallible {
        let mut resident = self.usage.resident.subscribe();
        loop {
            self.note_resident();
            resident.changed().await.expect("the session has the sender");
        }
    }

    /// Makes what a stream holds count as this session's.
    pub fn answer_for(&self, inbox: &Arc<Inbox>) {
        if let Some(Holdings { inboxes, .. }) = &mut *lock(&self.holdings) {
            inboxes.retain(|inbox| inbox.strong_count() > 0);
            inboxes.push(Arc::downgrade(inbox));
        }
    }

    pub fn excess_bytes(&self) -> u64 {
        let own = |holdings: &mut Holdings| {
            let unread = holdings.inboxes.iter().filter_map(Weak::upgrade).map(|inbox| inbox.held_bytes());
            Ok(holdings.excess.bytes() + unread.sum::<u64>())
        };
        self.with_holdings(own).unwrap_or(0) + self.mailbox.held_bytes()
    }

    /// Its streams are emptied now, and not when their tasks next run, so that no other session is ended for it.
    pub(super) fn give_up_holdings(&self) {
        let Some(holdings) = lock(&self.holdings).take() else { return };
        holdings.inboxes.iter().filter_map(Weak::upgrade).for_each(|inbox| inbox.discard());
    }
}
