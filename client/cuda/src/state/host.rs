//! Memory that both the host and the devices can reach: managed, pinned and registered.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Mutex;

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
use simgpu::{CudaCode, MemoryKind, Op, Result, Session};

use super::memory::{Allocation, Found, Kind};
use super::{Context, Gpus, lock, order};
use crate::abi::invalid;

/// `cudaHostAllocMapped` and `cudaHostRegisterMapped`.
const MAPPED: u32 = 2;
/// How much more of the addresses is made accessible at a time.
const GROWTH_BYTES: u64 = 32 << 20;

/// This process's pages at the addresses of managed and pinned memory.
pub struct HostPages {
    addresses: Range<u64>,
    /// They are the engine's own, and need no mirrors.
    pub shared: bool,
    /// The end of what is accessible, or `None` if the addresses could not be reserved. Access is never taken away.
    accessible: Mutex<Option<u64>>,
}

fn region(range: &Range<u64>) -> (*mut c_void, usize) {
    (with_exposed_provenance_mut(range.start as usize), range.end.saturating_sub(range.start) as usize)
}

/// Whether this process has memory at all of `addresses`.
pub(super) fn is_mapped(addresses: &Range<u64>) -> bool {
    let (base, length) =
        region(&(addresses.start - addresses.start % rustix::param::page_size() as u64..addresses.end));
    // SAFETY: on Linux this does nothing but fail where there is no mapping.
    unsafe { mm::msync(base, length, mm::MsyncFlags::ASYNC) }.is_ok()
}

impl HostPages {
    /// Also keeps other memory out of the devices' addresses, so that a pointer's value says which it is.
    pub fn reserve(session: &Session) -> Self {
        let (all, addresses) = (session.addresses(), session.host_addresses());
        let (base, length) = region(&all);
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED_NOREPLACE;
        // SAFETY: the mapping replaces nothing. If it is refused, as under `ulimit -v`, the range is still far from
        // where Linux puts anything.
        let mapped = unsafe { mm::mmap_anonymous(base, length, ProtFlags::empty(), flags) };
        let reserved = mapped == Ok(base) && all.contains(&addresses.start);
        let (base, length) = region(&addresses);
        let shared = session.shared_memory().filter(|_| reserved).is_some_and(|file| {
            // SAFETY: this replaces only part of the reservation above, which nothing uses yet.
            unsafe { mm::mmap(base, length, ProtFlags::empty(), MapFlags::SHARED | MapFlags::FIXED, file, 0) }.is_ok()
        });
        // SAFETY: this changes no contents. It keeps 256 GiB of holes out of a core dump.
        let _ = shared.then(|| unsafe { mm::madvise(base, length, Advice::LinuxDontDump) });
        Self { accessible: Mutex::new(reserved.then_some(addresses.start)), addresses, shared }
    }

    pub fn contains(&self, address: u64) -> bool {
        self.addresses.contains(&address)
    }

    /// Makes a new allocation accessible.
    pub(super) fn cover(&self, allocation: &Range<u64>) -> Result<()> {
        let failed = |cause: &dyn ToString| {
            let cause = cause.to_string();
            CudaCode::OperatingSystem.error(format!("cannot map managed or pinned memory (see ulimit -v): {cause}"))
        };
        let mut accessible = lock(&self.accessible);
        let end = accessible.as_mut().ok_or_else(|| failed(&"its addresses could not be reserved"))?;
        if !self.contains(allocation.start) || allocation.end > self.addresses.end {
            return Err(failed(&"the server gave an address outside their range"));
        }
        if allocation.end > *end {
            let more = *end..allocation.end.next_multiple_of(GROWTH_BYTES).min(self.addresses.end);
            let (base, length) = region(&more);
            // SAFETY: this is within the reservation, and only adds access.
            unsafe { mm::mprotect(base, length, MprotectFlags::READ | MprotectFlags::WRITE) }
                .map_err(|cause| failed(&cause))?;
            *end = more.end;
        }
        Ok(())
    }

    /// Makes a freed allocation's pages zero and free of cost. The engine does that for shared ones.
    fn clear(&self, allocation: &Range<u64>) {
        let page = rustix::param::page_size() as u64;
        let pages = allocation.start - allocation.start % page..allocation.end.next_multiple_of(page);
        if !self.shared && self.contains(pages.start) && lock(&self.accessible).is_some_and(|end| pages.end <= end) {
            let (base, length) = region(&pages);
            // SAFETY: the pages are ours, and no two allocations share one.
            let _ = unsafe { mm::madvise(base, length, Advice::LinuxDontNeed) };
        }
    }
}

impl Gpus {
    pub fn alloc_managed(&self, context: &Context, bytes: usize) -> Result<u64> {
        self.alloc_host(context, bytes, MemoryKind::Managed, Kind::Managed)
    }

    pub fn alloc_pinned(&self, context: &Context, bytes: usize, flags: u32) -> Result<u64> {
        // Most pinned memory is only ever copied, and a mirror would cost time at every launch.
        let mapped = self.host.shared || flags & MAPPED != 0;
        let kind = if mapped { MemoryKind::Pinned } else { MemoryKind::PinnedUnmapped };
        self.alloc_host(context, bytes, kind, Kind::Pinned(flags))
    }

    fn alloc_host(&self, context: &Context, bytes: usize, wanted: MemoryKind, kind: Kind) -> Result<u64> {
        self.captures.forbid("allocate memory")?;
        if bytes == 0 {
            return Ok(0);
        }
        let allocation = Allocation::owning(context.device.alloc_as(wanted, bytes).wait()?, context.ordinal, kind);
        self.host.cover(&allocation.found.addresses)?;
        if wanted != MemoryKind::PinnedUnmapped {
            self.expose(&allocation.found)?;
        }
        Ok(self.memory.insert(allocation))
    }

    /// Gives the program's own memory an alias for devices. Its pages are never remapped or protected.
    pub fn register(&self, context: &Context, address: u64, bytes: usize, flags: u32) -> Result<()> {
        self.captures.forbid("register memory")?;
        let addresses = address..address.saturating_add(bytes as u64);
        if let Some(found) = self.memory.overlapping(&addresses).filter(|_| bytes > 0) {
            let registered = matches!(found.kind, Kind::Registered(_));
            let code = if registered { CudaCode::HostMemoryAlreadyRegistered } else { CudaCode::InvalidValue };
            return Err(code.error(format!("{addresses:#x?} overlaps CUDA's memory at {:#x?}", found.addresses)));
        }
        if bytes == 0 || !is_mapped(&addresses) || self.session.addresses().contains(&address) {
            return Err(invalid(format!("{bytes} bytes from {address:#x} are not host memory")));
        }
        let buffer = context.device.alloc_as(MemoryKind::PinnedUnmapped, bytes).wait()?;
        let mut alias = Allocation::owning(buffer, context.ordinal, Kind::Alias);
        alias.found.host_start = Some(address);
        let registered = Found { addresses, kind: Kind::Registered(flags), ..alias.found };
        self.memory.insert(alias);
        self.memory.insert(Allocation::naming(registered));
        Ok(())
    }

    pub fn unregister(&self, address: u64) -> Result<()> {
        self.captures.forbid("unregister memory")?;
        let registered = self.memory.remove(address, |kind| matches!(kind, Kind::Registered(_))).ok_or_else(|| {
            let is_plain = address != 0 && self.memory.find(address).is_none();
            let code = if is_plain { CudaCode::HostMemoryNotRegistered } else { CudaCode::InvalidValue };
            code.error(format!("{address:#x} is not the start of registered memory"))
        })?;
        self.free_host(registered.found.device_start, |kind| kind == Kind::Alias)
    }

    pub fn free_pinned(&self, address: u64) -> Result<()> {
        self.captures.forbid("free memory")?;
        self.free_host(address, |kind| matches!(kind, Kind::Pinned(_)))
    }

    pub(super) fn free_host(&self, address: u64, expected: fn(Kind) -> bool) -> Result<()> {
        order::may_wait()?;
        let allocation = self.memory.remove(address, expected);
        let mut allocation =
            allocation.ok_or_else(|| invalid(format!("{address:#x} is not the start of a live host allocation")))?;
        self.drain();
        self.forget_host(&allocation.found);
        allocation.buffer.as_mut().map_or(Ok(()), |buffer| buffer.free().wait())
    }

    /// The address by which a kernel reaches pinned, registered or managed memory.
    pub fn device_pointer(&self, address: u64) -> Result<u64> {
        let found = self.memory.find(address).filter(|found| found.host_start.is_some());
        let found = found.ok_or_else(|| invalid(format!("{address:#x} is not page-locked memory")))?;
        self.expose(&found).map(|()| found.on_device(address))
    }

    /// Drops all that this process keeps about an allocation that is going.
    pub(super) fn forget_host(&self, found: &Found) {
        if found.host_start.is_some() {
            self.mirrors.forget(found);
            self.hints.forget(&found.addresses);
            self.host.clear(&found.addresses);
        }
    }
}
