//! Every allocation that the program can name, so that a bad pointer is refused at the call, without a round trip.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use simgpu::proto::v1::VariableKind;
use simgpu::{Buffer, Module, Op, Result};

use super::pool::Lease;
use super::{Context, Gpus, lock};
use crate::abi::invalid;

#[derive(Default)]
pub struct Memory(Mutex<BTreeMap<u64, Allocation>>);

pub(super) struct Allocation {
    pub found: Found,
    /// Absent where something else owns the memory.
    pub buffer: Option<Buffer<u8>>,
    pub _lease: Option<Lease>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Device,
    /// What a graph's node allocates.
    Graph,
    Variable,
    Managed,
    ManagedVariable,
    /// With the flags that it was allocated with.
    Pinned(u32),
    /// The program's own memory, with the flags that it was registered with.
    Registered(u32),
    /// The address by which devices know registered memory.
    Alias,
}

/// The allocation that holds some address.
#[derive(Clone)]
pub struct Found {
    pub addresses: Range<u64>,
    pub ordinal: i32,
    pub kind: Kind,
    /// Where it starts for devices, and for the host if that can reach it.
    pub device_start: u64,
    pub host_start: Option<u64>,
}

impl Kind {
    pub fn is_managed(self) -> bool {
        matches!(self, Self::Managed | Self::ManagedVariable)
    }
}

impl Found {
    /// Memory that has one address.
    pub(super) fn new(ordinal: i32, address: u64, bytes: u64, kind: Kind) -> Self {
        let host_start = Some(address).filter(|_| !matches!(kind, Kind::Device | Kind::Graph | Kind::Variable));
        Self { addresses: address..address + bytes, ordinal, kind, device_start: address, host_start }
    }

    pub fn bytes(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }

    /// What devices call one of its addresses.
    pub fn on_device(&self, address: u64) -> u64 {
        self.device_start + (address - self.addresses.start)
    }

    pub fn on_host(&self, address: u64) -> Option<u64> {
        self.host_start.map(|start| start + (address - self.addresses.start))
    }
}

impl Allocation {
    pub fn owning(buffer: Buffer<u8>, ordinal: i32, kind: Kind) -> Self {
        Self {
            found: Found::new(ordinal, buffer.address(), buffer.len() as u64, kind),
            buffer: Some(buffer),
            _lease: None,
        }
    }

    pub fn naming(found: Found) -> Self {
        Self { found, buffer: None, _lease: None }
    }
}

impl Memory {
    pub fn alloc(&self, context: &Context, bytes: usize) -> Result<u64> {
        Ok(self.insert(Allocation::owning(context.alloc(bytes)?, context.ordinal, Kind::Device)))
    }

    /// Frees device memory, after the work that is queued.
    pub fn free(&self, address: u64) -> Result<()> {
        self.remove_device(address)?.buffer.as_mut().map_or(Ok(()), |buffer| buffer.free().wait())
    }

    pub fn find(&self, address: u64) -> Option<Found> {
        self.overlapping(&(address..address.checked_add(1)?))
    }

    pub(super) fn overlapping(&self, addresses: &Range<u64>) -> Option<Found> {
        let allocations = lock(&self.0);
        let (_, Allocation { found, .. }) = allocations.range(..addresses.end).next_back()?;
        (addresses.start < found.addresses.end).then(|| found.clone())
    }

    /// Gives its address.
    pub(super) fn insert(&self, allocation: Allocation) -> u64 {
        let Range { start, end } = allocation.found.addresses;
        if start < end {
            crate::check::allocated(&allocation.found);
            crate::driver::owner::disown(start);
            lock(&self.0).insert(start, allocation);
        }
        start
    }

    pub(super) fn remove(&self, address: u64, expected: impl Fn(Kind) -> bool) -> Option<Allocation> {
        let mut allocations = lock(&self.0);
        allocations.get(&address).filter(|allocation| expected(allocation.found.kind))?;
        crate::check::freed(address);
        allocations.remove(&address)
    }

    pub(super) fn remove_device(&self, address: u64) -> Result<Allocation> {
        self.remove(address, |kind| kind == Kind::Device)
            .ok_or_else(|| invalid(format!("{address:#x} is not the start of a live device allocation")))
    }
}

impl Gpus {
    /// Frees device or managed memory, after the work that is queued.
    pub fn free(&self, address: u64) -> Result<()> {
        self.captures.forbid("free memory")?;
        match self.memory.find(address).map(|found| found.kind) {
            Some(Kind::Managed) => self.free_host(address, |kind| kind == Kind::Managed),
            Some(Kind::Graph) => self.pools.free_in_graph(address),
            _ => self.coherently(|| self.memory.free(address)),
        }
    }

    pub(super) fn add_variables(&self, context: &Context, module: &Module) -> Result<()> {
        for variable in &module.info().variables {
            let kind = if variable.kind() == VariableKind::Managed { Kind::ManagedVariable } else { Kind::Variable };
            let found = Found::new(context.ordinal, variable.address, variable.bytes, kind);
            self.memory.insert(Allocation::naming(found.clone()));
            if kind == Kind::ManagedVariable {
                self.host.cover(&found.addresses)?;
                self.expose(&found)?;
            }
        }
        // This brings the initial values of the managed ones.
        self.pull_changes()
    }

    /// Forgets a module's variables, but for managed ones that its twin on another device goes on using.
    pub(super) fn forget_variables(&self, module: &Module, twin: Option<&Context>) {
        for variable in &module.info().variables {
            let removed =
                self.memory.remove(variable.address, |kind| matches!(kind, Kind::Variable | Kind::ManagedVariable));
            match (removed.map(|allocation| allocation.found), twin) {
                (Some(found), Some(twin)) if found.kind.is_managed() => {
                    self.memory.insert(Allocation::naming(Found { ordinal: twin.ordinal, ..found }));
                }
                (Some(found), _) => self.forget_host(&found),
                (None, _) => {}
            }
        }
    }

    pub(super) fn forget_memory(&self, ordinal: i32) {
        let of_device = |_: &u64, allocation: &mut Allocation| allocation.found.ordinal == ordinal;
        let removed: Vec<_> = lock(&self.memory.0).extract_if(.., of_device).collect();
        removed.iter().for_each(|(_, allocation)| self.forget_host(&allocation.found));
    }
}
