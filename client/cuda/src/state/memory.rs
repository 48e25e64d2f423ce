//! Every allocation that the program can name, so that a bad pointer is refused at the call, without a round trip.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use simgpu::{Buffer, CudaCode, Module, Op, Result};

use super::{Context, lock};
use crate::abi::invalid;

const PAGE_BYTES: usize = 4096;

#[derive(Default)]
pub struct Memory(Mutex<BTreeMap<u64, Allocation>>);

struct Allocation {
    bytes: u64,
    ordinal: i32,
    kind: Kind,
}

enum Kind {
    Device(Buffer<u8>),
    Variable,
    Pinned(Arc<Pinned>),
}

/// The allocation that holds some address.
pub struct Found {
    pub addresses: Range<u64>,
    pub ordinal: i32,
    /// Set for host memory.
    pub pinned: Option<Arc<Pinned>>,
}

/// What CUDA calls page-locked memory: host memory that a copy may fill after its call has returned.
pub struct Pinned {
    address: usize,
    layout: Layout,
    pub flags: u32,
    downloads: Mutex<Vec<Weak<Download>>>,
}

/// A copy to pinned memory that has not finished. It keeps that memory alive.
pub struct Download {
    pub(super) addresses: Range<u64>,
    _memory: Arc<Pinned>,
}

impl Memory {
    pub fn alloc(&self, context: &Context, bytes: usize) -> Result<u64> {
        let buffer = context.device.alloc(bytes).wait()?;
        let address = buffer.address();
        self.insert(context, address, bytes as u64, Kind::Device(buffer));
        Ok(address)
    }

    pub fn alloc_pinned(&self, context: &Context, bytes: usize, flags: u32) -> Result<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        let no_room = || CudaCode::MemoryAllocation.error(format!("the host has no room for {bytes} bytes"));
        let layout = Layout::from_size_align(bytes, PAGE_BYTES).map_err(|_| no_room())?;
        // SAFETY: the size is not zero.
        let address = unsafe { alloc::alloc(layout) }.expose_provenance();
        if address == 0 {
            return Err(no_room());
        }
        let pinned = Pinned { address, layout, flags, downloads: Mutex::default() };
        self.insert(context, address as u64, bytes as u64, Kind::Pinned(Arc::new(pinned)));
        Ok(address as u64)
    }

    /// Frees device memory, after the work that is queued.
    pub fn free(&self, address: u64) -> Result<()> {
        match self.remove(address, |kind| matches!(kind, Kind::Device(_))) {
            Some(Kind::Device(mut buffer)) => buffer.free().wait(),
            _ => Err(invalid(format!("{address:#x} is not the start of a live device allocation"))),
        }
    }

    pub fn free_pinned(&self, address: u64) -> Result<()> {
        let removed = self.remove(address, |kind| matches!(kind, Kind::Pinned(_)));
        removed.map(drop).ok_or_else(|| invalid(format!("{address:#x} is not the start of a live host allocation")))
    }

    pub fn find(&self, address: u64) -> Option<Found> {
        let allocations = lock(&self.0);
        let (&start, allocation) = allocations.range(..=address).next_back()?;
        let pinned = if let Kind::Pinned(pinned) = &allocation.kind { Some(pinned.clone()) } else { None };
        let found = Found { addresses: start..start + allocation.bytes, ordinal: allocation.ordinal, pinned };
        found.addresses.contains(&address).then_some(found)
    }

    pub(super) fn add_variables(&self, context: &Context, module: &Module) {
        for variable in &module.info().variables {
            self.insert(context, variable.address, variable.bytes, Kind::Variable);
        }
    }

    pub(super) fn forget_variables(&self, module: &Module) {
        for variable in &module.info().variables {
            self.remove(variable.address, |kind| matches!(kind, Kind::Variable));
        }
    }

    pub(super) fn forget_device(&self, ordinal: i32) {
        lock(&self.0).retain(|_, allocation| allocation.ordinal != ordinal);
    }

    fn insert(&self, context: &Context, address: u64, bytes: u64, kind: Kind) {
        if bytes > 0 {
            lock(&self.0).insert(address, Allocation { bytes, ordinal: context.ordinal, kind });
        }
    }

    fn remove(&self, address: u64, expected: fn(&Kind) -> bool) -> Option<Kind> {
        let mut allocations = lock(&self.0);
        allocations.get(&address).filter(|allocation| expected(&allocation.kind))?;
        allocations.remove(&address).map(|allocation| allocation.kind)
    }
}

impl Pinned {
    pub(super) fn start_download(self: &Arc<Self>, addresses: Range<u64>) -> Arc<Download> {
        let download = Arc::new(Download { addresses, _memory: self.clone() });
        let mut downloads = lock(&self.downloads);
        if downloads.len() == downloads.capacity() {
            downloads.retain(|download| download.strong_count() > 0);
        }
        downloads.push(Arc::downgrade(&download));
        download
    }

    /// Whether a copy has yet to fill any of `addresses`.
    pub(super) fn is_filling(&self, addresses: &Range<u64>) -> bool {
        let overlaps = |other: &Range<u64>| other.start < addresses.end && addresses.start < other.end;
        lock(&self.downloads).iter().filter_map(Weak::upgrade).any(|download| overlaps(&download.addresses))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout, and no copy holds it any longer.
        unsafe { alloc::dealloc(std::ptr::with_exposed_provenance_mut(self.address), self.layout) }
    }
}
