//! The memory that a session on this machine shares with its engine, and the slots in it that carry large copies.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::path::Path;
use std::ptr;
use std::sync::{Arc, Mutex};

use rustix::fs::SealFlags;
use rustix::mm::{self, MapFlags, ProtFlags};
use simgpu_proto::{lock, shared_memory_name, v1};

/// Large enough to pay for its round trip, and small enough to stay in the caches between its two copies.
pub(crate) const SLOT_BYTES: usize = 1 << 20;

pub(crate) struct SharedMemory {
    pub file: File,
    /// The device address of the slots, and where they are mapped here.
    address: u64,
    mapping: usize,
    bytes: usize,
    /// The offsets of the slots that nobody holds.
    free: Mutex<Vec<usize>>,
}

impl SharedMemory {
    /// Gives `None` unless the daemon offers memory that is on this machine and was made for `key`.
    pub fn open(session: &v1::Session, key: u64) -> Option<Arc<Self>> {
        let offer = session.shared_memory?;
        let path = format!("/proc/{}/fd/{}", offer.process, offer.descriptor);
        let expected = format!("/memfd:{} (deleted)", shared_memory_name(key));
        fs::read_link(&path).ok().filter(|target| target == Path::new(&expected))?;
        let file = File::options().read(true).write(true).open(path).ok()?;
        // Touching a page beyond the end of the file would be fatal.
        rustix::fs::fcntl_get_seals(&file).ok().filter(|seals| seals.contains(SealFlags::SHRINK))?;
        let needed = session.address_base.checked_add(session.address_bytes)?.checked_sub(session.host_address_base)?;
        file.metadata().ok().filter(|file| file.len() >= needed.max(offer.staging_bytes))?;

        let (bytes, access) = (offer.staging_bytes as usize, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let mapping = unsafe { mm::mmap(ptr::null_mut(), bytes, access, MapFlags::SHARED, &file, 0) }.ok()?;
        let free = Mutex::new((0..bytes / SLOT_BYTES).rev().map(|slot| slot * SLOT_BYTES).collect());
        Some(Arc::new(Self {
            file,
            address: session.host_address_base,
            mapping: mapping.expose_provenance(),
            bytes,
            free,
        }))
    }

    pub fn take_slot(self: &Arc<Self>) -> Option<Slot> {
        let offset = lock(&self.free).pop()?;
        Some(Slot { memory: self.clone(), offset: Some(offset) })
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: this is what `open` mapped, and the last slot has gone.
        let _ = unsafe { mm::munmap(ptr::with_exposed_provenance_mut(self.mapping), self.bytes) };
    }
}

/// Given back when dropped.
pub(crate) struct Slot {
    memory: Arc<SharedMemory>,
    offset: Option<usize>,
}

impl Slot {
    pub fn address(&self) -> u64 {
        self.memory.address + self.offset.unwrap_or_default() as u64
    }

    fn start(&self, bytes: usize) -> *mut u8 {
        assert!(bytes <= SLOT_BYTES);
        ptr::with_exposed_provenance_mut(self.memory.mapping + self.offset.unwrap_or_default())
    }

    pub fn write(&self, data: &[u8]) {
        // SAFETY: the slot is mapped and has room, and nothing in it is ever borrowed.
        unsafe { self.start(data.len()).copy_from_nonoverlapping(data.as_ptr(), data.len()) }
    }

    pub fn read(&self, data: &mut [u8]) {
        // SAFETY: the slot is mapped and that long, and nothing in it is ever borrowed.
        unsafe { self.start(data.len()).copy_to_nonoverlapping(data.as_mut_ptr(), data.len()) }
    }

    /// Keeps it from being used again, since a failed device's last copy may still be running.
    pub fn discard(mut self) {
        self.offset = None;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        lock(&self.memory.free).extend(self.offset);
    }
}
