//! A session's streams, events or modules, by handle.

use std::collections::HashMap;

use simgpu_proto::{CudaCode, Error, FIRST_SERVER_HANDLE};

/// The most of each kind in a session.
const MAX_HANDLES: usize = 1 << 20;

pub struct Handles<T> {
    kind: &'static str,
    /// Each with its device. Clients choose the keys, so the hash is the keyed one.
    items: HashMap<u64, (usize, T)>,
    next: u64,
}

impl<T> Handles<T> {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, items: HashMap::new(), next: FIRST_SERVER_HANDLE }
    }

    /// Adds what `make` makes, under the handle `wanted`, or under a new one if that is zero.
    pub fn add(&mut self, wanted: u64, device: usize, make: impl FnOnce() -> T) -> Result<u64, Error> {
        let kind = self.kind;
        if self.items.len() >= MAX_HANDLES {
            return Err(
                CudaCode::MemoryAllocation.error(format!("a session may hold {MAX_HANDLES} {kind}s; destroy some"))
            );
        }
        if wanted >= FIRST_SERVER_HANDLE || self.items.contains_key(&wanted) {
            return Err(CudaCode::InvalidValue
                .error(format!("{kind} handle {wanted} is in use or above 2^32; give zero to have one chosen")));
        }
        let handle = if wanted == 0 { self.next } else { wanted };
        self.next += u64::from(wanted == 0);
        self.items.insert(handle, (device, make()));
        Ok(handle)
    }

    /// The item and its device.
    pub fn get(&mut self, handle: u64) -> Result<(usize, &mut T), Error> {
        let kind = self.kind;
        self.items.get_mut(&handle).map(|(device, item)| (*device, item)).ok_or_else(|| unknown(kind, handle))
    }

    pub fn remove(&mut self, handle: u64) -> Result<(usize, T), Error> {
        self.items.remove(&handle).ok_or_else(|| unknown(self.kind, handle))
    }

    pub fn remove_device(&mut self, device: usize) -> Vec<T> {
        self.items.extract_if(|_, item| item.0 == device).map(|(_, (_, item))| item).collect()
    }
}

fn unknown(kind: &str, handle: u64) -> Error {
    CudaCode::InvalidResourceHandle
        .error(format!("this session has no {kind} {handle}; it may have been destroyed, or its device reset"))
}

#[test]
fn handles_are_refused_past_the_limit_until_one_is_destroyed() {
    let mut events = Handles::new("event");
    let last = (0..MAX_HANDLES).fold(0, |_, _| events.add(0, 0, || ()).unwrap());
    assert_eq!(events.add(0, 0, || ()).unwrap_err().message, "a session may hold 1048576 events; destroy some");
    events.remove(last).unwrap();
    assert!(events.add(0, 0, || ()).unwrap() > last);
}
