//! The pages behind device memory.
//!
//! The whole range of device addresses is reserved once and divided into four zones. The part of a zone that has ever
//! been used stays readable and writable, and freeing only drops pages. So the number of mappings is constant, and a
//! kernel that races with a free cannot crash the engine. The last zone, for managed and pinned memory, may be pages
//! that the client shares.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::ptr;

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
use simgpu_proto::{ALLOCATION_ALIGNMENT, DEVICE_ADDRESSES, HOST_ADDRESSES, STAGING_ADDRESSES};

use super::Purpose;
use super::zone::Zone;

const HUGE_PAGE: u64 = 2 << 20;
/// Allocations from this size up get huge pages of their own.
const LARGE_BYTES: u64 = 1 << 20;
/// What `malloc` in a kernel aligns to.
pub const HEAP_ALIGNMENT: u64 = 16;
/// How much more of a zone is made writable at a time.
const GROWTH_BYTES: u64 = 32 << 20;
/// Successive large allocations start this much further into their huge pages, so that equal indices of two arrays
/// fall in different cache sets, and differ in the low twelve bits by which the CPU matches loads with stores.
const STAGGER_BYTES: u64 = 4096 + 3 * ALLOCATION_ALIGNMENT;
const STAGGER_STEPS: u64 = 16;

const SMALL: usize = 0;
const HEAP: usize = 1;
const LARGE: usize = 2;
const HOST: usize = 3;
/// Each zone's offset in the device addresses, and how many freed bytes it holds back.
const LAYOUT: [(u64, u64); 4] = [
    (0, 256 << 20),
    (192 << 30, 16 << 20),
    (256 << 30, 16 << 30),
    (HOST_ADDRESSES.start - DEVICE_ADDRESSES.start, 1 << 30),
];

/// An allocation's addresses, and the larger span that keeps its neighbours away.
#[derive(Clone)]
pub struct Placement {
    pub bytes: Range<u64>,
    span: Range<u64>,
    zone: usize,
}

pub struct Arena {
    zones: [Zone; 4],
    writable_ends: [u64; 4],
    /// Whether the client shares the last zone.
    shared: bool,
    large_allocations: u64,
}

pub fn pointer(address: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}

/// From libc, because rustix would ask the kernel, which the sandbox forbids.
fn page_bytes() -> u64 {
    // SAFETY: this only reads a value.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

fn region(range: &Range<u64>) -> (*mut c_void, usize) {
    (pointer(range.start).cast(), (range.end - range.start) as usize)
}

impl Arena {
    pub fn reserve(host_memory: Option<OwnedFd>) -> io::Result<Self> {
        let (base, length) = region(&DEVICE_ADDRESSES);
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED_NOREPLACE;
        // SAFETY: FIXED_NOREPLACE fails where something is mapped already.
        unsafe { mm::mmap_anonymous(base, length, ProtFlags::empty(), flags) }.map_err(|error| {
            io::Error::other(format!("cannot reserve 1 TiB of addresses for device memory (see ulimit -v): {error}"))
        })?;

        let start = |zone: usize| LAYOUT.get(zone).map_or(DEVICE_ADDRESSES.end, |at| DEVICE_ADDRESSES.start + at.0);
        for (zones, advice) in [(SMALL..LARGE, Advice::LinuxNoHugepage), (LARGE..LARGE + 1, Advice::LinuxHugepage)] {
            let (base, length) = region(&(start(zones.start)..start(zones.end)));
            // SAFETY: this changes no contents. It fails, harmlessly, on a kernel without huge pages.
            let _ = unsafe { mm::madvise(base, length, advice) };
        }
        if let Some(file) = &host_memory {
            let (base, length) = region(&HOST_ADDRESSES);
            // SAFETY: this replaces only part of the reservation above, which nothing uses yet.
            unsafe { mm::mmap(base, length, ProtFlags::empty(), MapFlags::SHARED | MapFlags::FIXED, file, 0)? };
            // SAFETY: this changes no contents. It keeps 256 GiB of holes out of a core dump.
            let _ = unsafe { mm::madvise(base, length, Advice::LinuxDontDump) };
        }
        // A margin at each end lets generated code read a little way around an allocation.
        let first = |zone| HUGE_PAGE + if zone == HOST { STAGING_ADDRESSES.end } else { start(zone) };
        let zone = |zone| Zone::new(first(zone)..start(zone + 1) - GROWTH_BYTES, LAYOUT[zone].1);
        let (zones, writable_ends) = (std::array::from_fn(zone), std::array::from_fn(start));
        let mut arena = Self { zones, writable_ends, shared: host_memory.is_some(), large_allocations: 0 };
        arena.make_writable(HOST, STAGING_ADDRESSES.end)?;
        Ok(arena)
    }

    /// How much may become writable while `capacity` bytes are in use, given gaps, rounding and freed ranges.
    pub fn writable_bytes(capacity: u64) -> u64 {
        4 * capacity + LAYOUT.iter().map(|(_, quarantine)| quarantine + GROWTH_BYTES).sum::<u64>()
    }

    /// Finds room for `bytes` zeroed bytes. `align` is a power of two.
    pub fn place(&mut self, bytes: u64, align: u64, purpose: &Purpose) -> Option<Placement> {
        let staggered = bytes >= LARGE_BYTES && !matches!(purpose, Purpose::Pinned | Purpose::Unmapped);
        self.large_allocations += u64::from(staggered);
        let stagger = if staggered { self.large_allocations % STAGGER_STEPS * STAGGER_BYTES } else { 0 };
        let (zone, unit, gap, lead) = if purpose.is_host() {
            // Pages of its own let the client drop its copy of them.
            (HOST, page_bytes(), ALLOCATION_ALIGNMENT, stagger)
        } else if bytes >= LARGE_BYTES {
            (LARGE, HUGE_PAGE, 4096, stagger)
        } else if matches!(purpose, Purpose::Heap) {
            (HEAP, HEAP_ALIGNMENT, HEAP_ALIGNMENT, 0)
        } else {
            (SMALL, ALLOCATION_ALIGNMENT, ALLOCATION_ALIGNMENT, 0)
        };
        let slack = if align > ALLOCATION_ALIGNMENT { align } else { 0 };
        let used = self.zones[zone].high_water();
        let span = self.zones[zone].take(bytes.checked_add(lead + slack + gap)?.checked_next_multiple_of(unit)?)?;
        if self.make_writable(zone, span.end + HUGE_PAGE).is_err() {
            self.zones[zone].give_back(span);
            return None;
        }
        if span.start < used {
            // A kernel that raced with the last free may have written here since.
            clear(span.clone(), self.dropping(zone));
        }
        let start = (span.start + lead).next_multiple_of(align);
        Some(Placement { bytes: start..start + bytes, span, zone })
    }

    /// How a zone's pages are dropped.
    fn dropping(&self, zone: usize) -> Advice {
        if zone == HOST && self.shared { Advice::LinuxRemove } else { Advice::LinuxDontNeed }
    }

    fn make_writable(&mut self, zone: usize, end: u64) -> io::Result<()> {
        let more = self.writable_ends[zone]..end.next_multiple_of(GROWTH_BYTES);
        if !more.is_empty() {
            let (base, length) = region(&more);
            // SAFETY: this is within the zone, and only adds access.
            unsafe { mm::mprotect(base, length, MprotectFlags::READ | MprotectFlags::WRITE)? };
            self.writable_ends[zone] = more.end;
        }
        Ok(())
    }

    /// Frees a placement, and gives the system its pages. No live allocation has a byte in `vacant`, which holds it.
    pub fn release(&mut self, placement: Placement, vacant: Range<u64>) {
        let page = page_bytes();
        let Range { start, end } = placement.span;
        drop_pages(
            (start - start % page).max(vacant.start)..end.next_multiple_of(page).min(vacant.end),
            self.dropping(placement.zone),
        );
        self.zones[placement.zone].give_back(placement.span);
    }
}

/// Makes the whole pages within `range` zero and free of cost. Returns them.
fn drop_pages(range: Range<u64>, how: Advice) -> Range<u64> {
    let page = page_bytes();
    let pages = range.start.next_multiple_of(page)..range.end - range.end % page;
    if pages.is_empty() {
        return range.end..range.end;
    }
    let (base, length) = region(&pages);
    // SAFETY: no live allocation has a byte in these pages, and no Rust value lives in device memory.
    unsafe { mm::madvise(base, length, how) }.expect("the advice suits the zone");
    pages
}

fn clear(range: Range<u64>, how: Advice) {
    let pages = drop_pages(range.clone(), how);
    for edge in [range.start..pages.start, pages.end..range.end] {
        for word in edge.step_by(8).map(|address| pointer(address).cast::<u64>()) {
            // SAFETY: spans are writable and aligned to 16 bytes. Reading first leaves an untouched page free of cost.
            unsafe {
                if word.read_volatile() != 0 {
                    word.write_volatile(0);
                }
            }
        }
    }
}
