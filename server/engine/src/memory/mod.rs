//! Device memory: one address space for all of a session's devices. The daemon keeps each card's capacity.

mod arena;
mod zone;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use arena::{Arena, Placement};
pub use arena::{HEAP_ALIGNMENT, pointer};
use simgpu_proto::{ALLOCATION_ALIGNMENT, STAGING_ADDRESSES};

use crate::{check, lock};

/// The most live allocations of every kind, which bounds the memory that their records take.
const MAX_ALLOCATIONS: usize = 1 << 22;
/// How many freed allocations are remembered, to explain a use after free.
const REMEMBERED_FREES: usize = 1024;
/// An address further than this from every allocation is not described by its neighbour.
const NEAR_BYTES: u64 = 1 << 32;

/// What an allocation is for.
#[derive(Clone)]
pub enum Purpose {
    Malloc,
    Managed,
    Pinned,
    /// Pinned memory that only the client uses so far.
    Unmapped,
    Variable(Arc<str>),
    ManagedVariable(Arc<str>),
    /// From `malloc` in a kernel.
    Heap,
    /// For `grid.sync()`.
    Workspace,
}

impl Purpose {
    /// Whether the client has it at the same address.
    fn is_host(&self) -> bool {
        matches!(self, Self::Managed | Self::Pinned | Self::Unmapped | Self::ManagedVariable(_))
    }

    /// Whether the client was told its address.
    fn is_public(&self) -> bool {
        !matches!(self, Self::Heap | Self::Workspace)
    }
}

struct Entry {
    end: u64,
    purpose: Purpose,
    /// Whether a command may name it. Kernels go on seeing it until it is freed.
    nameable: bool,
}

impl Entry {
    /// Where it would end on a real card. The gap that follows it is at least that long.
    fn padded_end(&self) -> u64 {
        self.end.next_multiple_of(if matches!(self.purpose, Purpose::Heap) {
            HEAP_ALIGNMENT
        } else {
            ALLOCATION_ALIGNMENT
        })
    }
}

#[derive(Default)]
struct Table {
    live: BTreeMap<u64, Entry>,
    freed: VecDeque<(Range<u64>, Purpose)>,
}

impl Table {
    fn at_or_before(&self, address: u64) -> Option<(Range<u64>, &Entry)> {
        self.live.range(..=address).next_back().map(|(&start, entry)| (start..entry.end, entry))
    }

    /// The last allocation at or before `address`, if the devices can reach it.
    fn reachable(&self, address: u64) -> Option<(Range<u64>, &Entry)> {
        self.at_or_before(address).filter(|(_, entry)| !matches!(entry.purpose, Purpose::Unmapped))
    }

    fn after(&self, address: u64) -> Option<(Range<u64>, &Entry)> {
        self.live.range(address.checked_add(1)?..).next().map(|(&start, entry)| (start..entry.end, entry))
    }
}

pub struct Memory {
    /// Taken before `table`, and apart from it so that dropping pages does not stall running kernels.
    arena: Mutex<Arena>,
    table: RwLock<Table>,
    epoch: AtomicU64,
    /// What commands may name though it is no allocation.
    staging: Range<u64>,
    hardware_bounds: bool,
}

impl Memory {
    pub fn reserve(host_memory: Option<OwnedFd>, hardware_bounds: bool) -> io::Result<Self> {
        let staging = if host_memory.is_some() { STAGING_ADDRESSES } else { 0..0 };
        Ok(Self {
            staging,
            hardware_bounds,
            arena: Mutex::new(Arena::reserve(host_memory)?),
            table: RwLock::default(),
            epoch: AtomicU64::new(1),
        })
    }

    /// The limit on writable mappings that lets `capacity` bytes be allocated.
    pub fn writable_bytes(capacity: u64) -> u64 {
        Arena::writable_bytes(capacity)
    }

    fn table(&self) -> RwLockReadGuard<'_, Table> {
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn table_mut(&self) -> RwLockWriteGuard<'_, Table> {
        self.table.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Allocates zeroed bytes, aligned to `align` and to what CUDA gives memory of that purpose.
    pub fn allocate(self: &Arc<Self>, bytes: u64, align: u32, purpose: Purpose) -> Option<Allocation> {
        let mut arena = lock(&self.arena);
        if self.table().live.len() >= MAX_ALLOCATIONS {
            return None;
        }
        let align = u64::from(align).next_power_of_two();
        let placement = arena.place(bytes, align, &purpose)?;
        let nameable = purpose.is_public();
        // The host writes its own kinds of memory unseen, and the others start with values.
        if let (Some(shadows), Purpose::Malloc | Purpose::Heap) = (check::shadows(), &purpose) {
            shadows.allocate(placement.bytes.clone());
        }
        if let (Some(host), Purpose::Pinned | Purpose::Unmapped) = (check::host(), &purpose) {
            host.pins(placement.bytes.clone());
        }
        self.table_mut().live.insert(placement.bytes.start, Entry { end: placement.bytes.end, purpose, nameable });
        Some(Allocation { memory: self.clone(), placement })
    }

    /// What a kernel may touch of the live allocation that holds `address`.
    pub fn find(&self, address: u64) -> Option<Range<u64>> {
        let table = self.table();
        let (range, entry) = table.reachable(address)?;
        let end = if self.hardware_bounds { entry.padded_end() } else { range.end };
        (address < end).then_some(range.start..end)
    }

    /// Whether an access stays within some allocation and its padding.
    pub fn is_in_padding(&self, address: u64, bytes: u64) -> bool {
        self.table().reachable(address).is_some_and(|(_, entry)| address.saturating_add(bytes) <= entry.padded_end())
    }

    /// Whether a command may touch `bytes` bytes from `address`.
    pub fn is_nameable(&self, address: u64, bytes: u64) -> bool {
        let table = self.table();
        let holder = table.reachable(address).filter(|(range, entry)| entry.nameable && range.contains(&address));
        let range = holder.map_or(self.staging.clone(), |(range, _)| range);
        range.start <= address && address.checked_add(bytes).is_some_and(|end| end <= range.end)
    }

    /// Lets the devices reach the managed or pinned memory that starts at `address`, and gives its size.
    pub fn map(&self, address: u64) -> Option<u64> {
        let mut table = self.table_mut();
        let entry = table.live.get_mut(&address).filter(|entry| entry.nameable && entry.purpose.is_host())?;
        if matches!(entry.purpose, Purpose::Unmapped) {
            entry.purpose = Purpose::Pinned;
        }
        Some(entry.end - address)
    }

    /// Changes whenever an allocation is freed.
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    /// Where `address` lies, as in "4 bytes past the end of the 400-byte allocation at 0x…".
    pub fn whereabouts(&self, address: u64) -> String {
        let table = self.table();
        let before = table.at_or_before(address);
        if let Some((range, entry)) = before.as_ref().filter(|(range, _)| range.contains(&address)) {
            let state = match entry.purpose {
                _ if !entry.nameable && entry.purpose.is_public() => ", which has been freed",
                Purpose::Unmapped => ", which is not mapped: allocate it with cudaHostAllocMapped",
                _ => "",
            };
            return format!("{} bytes into {}{state}", address - range.start, name(range, &entry.purpose));
        }
        if let Some((range, purpose)) = table.freed.iter().rev().find(|(range, _)| range.contains(&address)) {
            return format!("{} bytes into {}, which has been freed", address - range.start, name(range, purpose));
        }
        let past = before.map(|(range, entry)| (address - range.end, "past the end of", range, entry));
        let short = table.after(address).map(|(range, entry)| (range.start - address, "before", range, entry));
        match past.into_iter().chain(short).min_by_key(|near| near.0).filter(|near| near.0 < NEAR_BYTES) {
            Some((distance, side, range, entry)) => format!("{distance} bytes {side} {}", name(&range, &entry.purpose)),
            None if address < 1 << 16 => "a null pointer, or near one".to_owned(),
            None => "far from every allocation, so perhaps a host pointer or an uninitialised one".to_owned(),
        }
    }
}

fn name(range: &Range<u64>, purpose: &Purpose) -> String {
    let what = match purpose {
        Purpose::Malloc => "allocation".to_owned(),
        Purpose::Managed => "managed allocation".to_owned(),
        Purpose::Pinned | Purpose::Unmapped => "pinned allocation".to_owned(),
        Purpose::Variable(name) | Purpose::ManagedVariable(name) => format!("variable {name}"),
        Purpose::Heap => "device heap block".to_owned(),
        Purpose::Workspace => "grid workspace".to_owned(),
    };
    format!("the {}-byte {what} at {:#x}", range.end - range.start, range.start)
}

/// Device memory that is freed when this is dropped. Its addresses stay mapped even then.
pub struct Allocation {
    memory: Arc<Memory>,
    placement: Placement,
}

impl Allocation {
    pub fn address(&self) -> u64 {
        self.placement.bytes.start
    }

    pub fn bytes(&self) -> u64 {
        self.placement.bytes.end - self.placement.bytes.start
    }

    /// Copies `data` to `offset`, unless it would not fit.
    #[allow(unsafe_code)]
    pub fn write(&self, offset: u64, data: &[u8]) -> Option<()> {
        offset.checked_add(data.len() as u64).filter(|&end| end <= self.bytes())?;
        // SAFETY: the destination lies within this allocation, where no Rust value lives.
        unsafe { std::ptr::copy_nonoverlapping(data.as_ptr(), pointer(self.address() + offset), data.len()) };
        Some(())
    }

    /// Stops later commands from naming it, while earlier work may still use it.
    pub fn retire(&self) {
        self.memory.table_mut().live.entry(self.address()).and_modify(|entry| entry.nameable = false);
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let mut arena = lock(&self.memory.arena);
        let mut table = self.memory.table_mut();
        let address = self.address();
        check::shadows().inspect(|shadows| shadows.free(address));
        check::host().inspect(|host| host.frees(address));
        if let Some(entry) = table.live.remove(&address) {
            if table.freed.len() == REMEMBERED_FREES {
                table.freed.pop_front();
            }
            table.freed.push_back((address..entry.end, entry.purpose));
        }
        let vacant = table.at_or_before(address).map_or(0, |(range, _)| range.end)
            ..table.after(address).map_or(u64::MAX, |(range, _)| range.start);
        self.memory.epoch.fetch_add(1, Ordering::AcqRel);
        drop(table);
        arena.release(self.placement.clone(), vacant);
    }
}

#[test]
fn allocations_are_refused_past_the_limit_until_one_is_freed() {
    let memory = Arc::new(Memory::reserve(None, false).unwrap());
    let allocate = || memory.allocate(1, 1, Purpose::Malloc);
    // Freeing them all would only take time.
    (1..MAX_ALLOCATIONS).for_each(|_| std::mem::forget(allocate().unwrap()));
    let last = allocate().unwrap();
    assert!(allocate().is_none());
    drop(last);
    assert!(allocate().is_some());
}
