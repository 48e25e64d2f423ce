//! One simulated card, and a session's share of it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};

use simgpu_abi::Timing;
use simgpu_cards::Card;
use simgpu_proto::v1::{DeviceProperties, InjectedFault, PoolDevice};
use simgpu_proto::{CudaCode, Error};
use tokio::sync::watch;

use super::properties;
use crate::meter::{Charge, Meter, Shortage};

pub struct Device {
    pub properties: DeviceProperties,
    timing: Timing,
    clusters: u32,
    memory: Arc<Meter>,
    sessions: AtomicU32,
    draining: AtomicBool,
    fault: AtomicI32,
    /// Wakes those that wait for its pool.
    changed: watch::Sender<()>,
}

impl Device {
    pub(super) fn new(card: &Card, index: u32, changed: watch::Sender<()>) -> Self {
        let name = card.name.clone();
        let memory = Meter::new(card.memory.bytes, move |Shortage { wanted, used, limit, own }| {
            let (free, others) = (limit - used, used - own);
            CudaCode::MemoryAllocation.error(format!(
                "out of device memory: {wanted} bytes are needed, and the {name} has {free} free of {limit} (other \
                 sessions hold {others}); free some, or use a larger card"
            ))
        });
        let clusters = card.multiprocessors.div_ceil(card.multiprocessors_per_cluster);
        let (sessions, draining, fault) = Default::default();
        let (properties, timing) = (properties::of(card, index), card.timing);
        Self { properties, timing, clusters, memory, sessions, draining, fault, changed }
    }

    pub fn sessions(&self) -> u32 {
        self.sessions.load(Relaxed)
    }

    /// The least is placed on first.
    pub(super) fn load(&self) -> (u32, u64) {
        (self.sessions(), self.memory.used())
    }

    pub fn in_service(&self) -> bool {
        !self.draining.load(Relaxed) && self.fault() != InjectedFault::DeviceLost
    }

    pub fn fault(&self) -> InjectedFault {
        self.fault.load(Relaxed).try_into().unwrap_or_default()
    }

    pub fn set_fault(&self, fault: InjectedFault) {
        self.fault.store(fault.into(), Relaxed);
        self.changed.send_replace(());
    }

    pub fn set_draining(&self, draining: bool) {
        self.draining.store(draining, Relaxed);
        self.changed.send_replace(());
    }

    pub(super) fn describe(&self) -> PoolDevice {
        PoolDevice {
            properties: Some(self.properties.clone()),
            used_bytes: self.memory.used(),
            sessions: self.sessions(),
            draining: self.draining.load(Relaxed),
            fault: self.fault().into(),
            clusters: self.clusters,
            ..Default::default()
        }
    }
}

/// A session's place on a device, given up when dropped.
pub struct Seat(Arc<Device>);

impl Seat {
    pub(super) fn new(device: &Arc<Device>) -> Self {
        device.sessions.fetch_add(1, Relaxed);
        Self(device.clone())
    }

    pub fn properties(&self) -> &DeviceProperties {
        &self.0.properties
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.sessions.fetch_sub(1, Relaxed);
        self.0.changed.send_replace(());
    }
}

/// One session's memory on one device.
pub struct Share {
    /// First, so that the next session finds the memory free.
    pub memory: Charge,
    seat: Seat,
}

impl Share {
    pub fn new(seat: Seat, quota: &Arc<Meter>, host: &Arc<Meter>) -> Self {
        Self { memory: Charge::on([&seat.0.memory, quota, host]), seat }
    }

    pub fn properties(&self) -> &DeviceProperties {
        self.seat.properties()
    }

    pub fn timing(&self) -> Timing {
        self.seat.0.timing
    }

    pub fn reserve(&mut self, bytes: u64) -> Result<(), Error> {
        if bytes > 0 && self.seat.0.fault() == InjectedFault::OutOfMemory {
            return Err(CudaCode::MemoryAllocation.error("out of device memory: an admin has injected this fault"));
        }
        self.memory.grow(bytes)
    }
}
