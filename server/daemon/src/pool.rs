//! The daemon's devices, which sessions share, and how much of each one's memory is taken.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use simgpu_proto::v1::{DeviceProperties, DeviceSelector, PoolDevice};
use simgpu_proto::{CudaCode, Error};

use crate::options::Devices;
use crate::properties;

const MAX_DEVICES_PER_SESSION: usize = 16;

struct Device {
    properties: DeviceProperties,
    used_bytes: AtomicU64,
    sessions: AtomicU32,
}

pub struct Pool(Vec<Arc<Device>>);

impl Pool {
    pub fn new(devices: &[Devices]) -> Self {
        let cards = devices.iter().flat_map(|devices| std::iter::repeat_n(&devices.card, devices.count));
        let device = |properties| Arc::new(Device { properties, used_bytes: 0.into(), sessions: 0.into() });
        Self(cards.zip(0..).map(|(card, index)| device(properties::of(card, index))).collect())
    }

    pub fn cards(&self) -> Vec<&str> {
        self.0.iter().map(|device| device.properties.card.as_str()).collect()
    }

    pub fn list(&self) -> Vec<PoolDevice> {
        let describe = |device: &Arc<Device>| PoolDevice {
            properties: Some(device.properties.clone()),
            used_bytes: device.used_bytes.load(Relaxed),
            sessions: device.sessions.load(Relaxed),
            ..Default::default()
        };
        self.0.iter().map(describe).collect()
    }

    /// Chooses a new session's devices.
    pub fn place(&self, selectors: &[DeviceSelector]) -> Result<Vec<Share>, Error> {
        if selectors.is_empty() {
            return Ok(self.0.iter().take(MAX_DEVICES_PER_SESSION).map(Share::new).collect());
        }
        let cards = selectors.iter().flat_map(|wanted| std::iter::repeat_n(&wanted.card, wanted.count.max(1) as usize));
        let mut wanted: Vec<_> = cards.take(MAX_DEVICES_PER_SESSION + 1).enumerate().collect();
        if wanted.len() > MAX_DEVICES_PER_SESSION {
            return Err(
                CudaCode::InvalidValue.error(format!("a session has at most {MAX_DEVICES_PER_SESSION} devices"))
            );
        }
        let mut free: Vec<_> = self.0.iter().collect();
        free.sort_by_cached_key(|device| (device.sessions.load(Relaxed), device.used_bytes.load(Relaxed)));
        // "Any card" chooses last, so that it does not take the only one of a kind that is wanted by name.
        wanted.sort_by_key(|(_, card)| card.is_empty());
        let mut chosen = Vec::new();
        for (place, card) in wanted {
            let fits = |device: &&Arc<Device>| card.is_empty() || device.properties.card.eq_ignore_ascii_case(card);
            let index = free.iter().position(fits).ok_or_else(|| {
                let (kind, cards) = (if card.is_empty() { "devices" } else { card }, self.cards().join(", "));
                CudaCode::NoDevice.error(format!("this server has too few {kind:.40} for the session; it has: {cards}"))
            })?;
            chosen.push((place, free.remove(index)));
        }
        chosen.sort_by_key(|(place, _)| *place);
        Ok(chosen.into_iter().map(|(_, device)| Share::new(device)).collect())
    }
}

/// One session's use of one device. Dropping it frees the memory that it holds.
pub struct Share {
    device: Arc<Device>,
    held_bytes: u64,
}

impl Share {
    fn new(device: &Arc<Device>) -> Self {
        device.sessions.fetch_add(1, Relaxed);
        Self { device: device.clone(), held_bytes: 0 }
    }

    pub fn properties(&self) -> &DeviceProperties {
        &self.device.properties
    }

    pub fn free_bytes(&self) -> u64 {
        self.properties().total_memory_bytes - self.device.used_bytes.load(Relaxed)
    }

    pub fn reserve(&mut self, bytes: u64) -> Result<(), Error> {
        let DeviceProperties { name, total_memory_bytes: total, .. } = self.properties();
        let add = |used: u64| used.checked_add(bytes).filter(|used| used <= total);
        self.device.used_bytes.fetch_update(Relaxed, Relaxed, add).map_err(|used| {
            let (free, others) = (total - used, used - self.held_bytes);
            CudaCode::MemoryAllocation.error(format!(
                "out of device memory: {bytes} bytes are needed, and the {name} has {free} free of {total} (other \
                 sessions hold {others}); free some, or use a larger card"
            ))
        })?;
        self.held_bytes += bytes;
        Ok(())
    }

    /// An engine says how much, so this never gives back more than the session holds.
    pub fn release(&mut self, bytes: u64) {
        let bytes = bytes.min(self.held_bytes);
        self.held_bytes -= bytes;
        self.device.used_bytes.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.release(self.held_bytes);
        self.device.sessions.fetch_sub(1, Relaxed);
    }
}
