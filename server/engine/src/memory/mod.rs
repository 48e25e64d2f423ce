//! Device memory: one address space for all of a session's devices. The daemon keeps each card's capacity.

mod arena;
mod zone;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use arena::{Arena, Placement};
pub use arena::{HEAP_ALIGNMENT, pointer};

use crate::lock;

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
    Variable(Arc<str>),
    /// From `malloc` in a kernel.
    Heap,
    /// For `grid.sync()`.
    Workspace,
}

struct Entry {
    end: u64,
    purpose: Purpose,
    /// Whether a command may name it. Kernels go on seeing it until it is freed.
    nameable: bool,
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

    fn after(&self, address: u64) -> Option<(Range<u64>, &Entry)> {
        self.live.range(address.checked_add(1)?..).next().map(|(&start, entry)| (start..entry.end, entry))
    }
}

pub struct Memory {
    /// Taken before `table`, and apart from it so that dropping pages does not stall running kernels.
    arena: Mutex<Arena>,
    table: RwLock<Table>,
    epoch: AtomicU64,
}

impl Memory {
    pub fn reserve() -> io::Result<Self> {
        Ok(Self { arena: Mutex::new(Arena::reserve()?), table: RwLock::default(), epoch: AtomicU64::new(1) })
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

    /// Allocates zero bytes, aligned to `align` and to what CUDA gives memory of that purpose.
    pub fn allocate(self: &Arc<Self>, bytes: u64, align: u32, purpose: Purpose) -> Option<Allocation> {
        let mut arena = lock(&self.arena);
        if self.table().live.len() >= MAX_ALLOCATIONS {
            return None;
        }
        let align = u64::from(align).next_power_of_two();
        let placement = arena.place(bytes, align, matches!(purpose, Purpose::Heap))?;
        let nameable = matches!(purpose, Purpose::Malloc | Purpose::Variable(_));
        self.table_mut().live.insert(placement.bytes.start, Entry { end: placement.bytes.end, purpose, nameable });
        Some(Allocation { memory: self.clone(), placement })
    }

    /// The live allocation that holds `address`.
    pub fn find(&self, address: u64) -> Option<Range<u64>> {
        self.table().at_or_before(address).map(|(range, _)| range).filter(|range| range.contains(&address))
    }

    /// Whether a command may touch `bytes` bytes from `address`.
    pub fn is_nameable(&self, address: u64, bytes: u64) -> bool {
        let table = self.table();
        let holder = table.at_or_before(address).filter(|(_, entry)| entry.nameable);
        holder.is_some_and(|(range, _)| address.checked_add(bytes).is_some_and(|end| end <= range.end))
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
            let going = !entry.nameable && matches!(entry.purpose, Purpose::Malloc | Purpose::Variable(_));
            let state = if going { ", which has been freed" } else { "" };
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
        Purpose::Variable(name) => format!("variable {name}"),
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
