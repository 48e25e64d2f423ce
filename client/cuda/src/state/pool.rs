//! Stream-ordered allocation: pools, and the memory of graphs' nodes.
//!
//! An allocation is made at the call, and a free takes effect after all the work queued so far, which is never
//! sooner than its stream allows. A pool keeps nothing back, so what it has reserved is what is in use.

use std::sync::{Arc, Mutex, Weak};

use rustc_hash::FxHashMap;
use simgpu::{Buffer, CudaCode, Result, Stream};

use super::graph::Work;
use super::handles::Handles;
use super::memory::{Allocation, Found, Kind};
use super::{Context, Gpus, lock};
use crate::abi::invalid;

pub struct Pools {
    pub all: Handles<Pool>,
    /// By ordinal.
    pub devices: Vec<DevicePools>,
    /// By address. A launch has allocated those that have a lease, which then outlive their graphs.
    in_graphs: Mutex<FxHashMap<u64, InGraph>>,
}

pub struct DevicePools {
    pub default: usize,
    pub current: Mutex<usize>,
    /// The memory of graphs' nodes, and the part of it that launches have allocated and not freed.
    pub graphs_reserved: Gauge,
    pub graphs_used: Gauge,
}

pub struct Pool {
    pub ordinal: i32,
    /// Zero for no limit.
    pub max_bytes: u64,
    pub used: Gauge,
    pub settings: Mutex<PoolSettings>,
}

/// What a program can set and read back. It changes no result.
pub struct PoolSettings {
    pub reuse_policies: [bool; 3],
    pub release_threshold: u64,
    /// The `cudaMemAccessFlags` of other devices, by ordinal.
    pub access: FxHashMap<i32, u32>,
}

/// A number of bytes, and the most that it has been.
#[derive(Clone, Default)]
pub struct Gauge(Arc<Mutex<(u64, u64)>>);

/// Bytes that a gauge counts until this is dropped.
pub(super) struct Lease(Gauge, u64);

/// What an allocation node hands out at every launch.
pub struct GraphMemory {
    pub buffer: Buffer<u8>,
    pub ordinal: i32,
    _reserved: Lease,
}

struct InGraph {
    memory: Weak<GraphMemory>,
    allocated: Option<(Arc<GraphMemory>, Lease)>,
}

impl Gauge {
    pub fn current(&self) -> u64 {
        lock(&self.0).0
    }

    pub fn highest(&self) -> u64 {
        lock(&self.0).1
    }

    pub fn reset_highest(&self) {
        let (current, highest) = &mut *lock(&self.0);
        *highest = *current;
    }

    fn lease(&self, bytes: usize) -> Lease {
        let (current, highest) = &mut *lock(&self.0);
        *current += bytes as u64;
        *highest = (*highest).max(*current);
        Lease(self.clone(), bytes as u64)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.0.0).0 -= self.1;
    }
}

impl Pool {
    pub fn new(ordinal: i32, max_bytes: u64) -> Self {
        let settings = PoolSettings { reuse_policies: [true; 3], release_threshold: 0, access: FxHashMap::default() };
        Self { ordinal, max_bytes, used: Gauge::default(), settings: Mutex::new(settings) }
    }
}

impl Pools {
    pub(super) fn new(devices: usize) -> Self {
        let all = Handles::new("memory pool");
        let device = |ordinal| {
            let (default, (graphs_reserved, graphs_used)) = (all.insert(Pool::new(ordinal, 0)), Default::default());
            DevicePools { default, current: Mutex::new(default), graphs_reserved, graphs_used }
        };
        Self { devices: (0..devices as i32).map(device).collect(), all, in_graphs: Mutex::default() }
    }

    pub fn of(&self, context: &Context) -> &DevicePools {
        &self.devices[context.ordinal as usize]
    }

    /// Its allocations stay until they are freed.
    pub fn destroy(&self, pool: usize) -> Result<()> {
        let device = &self.devices[self.all.get(pool)?.ordinal as usize];
        if pool == device.default {
            return Err(invalid("a device's default pool cannot be destroyed"));
        }
        let mut current = lock(&device.current);
        if *current == pool {
            *current = device.default;
        }
        self.all.remove(pool)
    }

    pub fn graph_memory(&self, address: u64) -> Result<Arc<GraphMemory>> {
        let memory = lock(&self.in_graphs).get(&address).and_then(|entry| entry.memory.upgrade());
        memory.ok_or_else(|| invalid(format!("{address:#x} is not the start of a graph's allocation")))
    }

    pub(super) fn is_allocated(&self, memory: &GraphMemory) -> bool {
        lock(&self.in_graphs).get(&memory.buffer.address()).is_some_and(|entry| entry.allocated.is_some())
    }

    pub(super) fn alloc_in_graph(&self, memory: &Arc<GraphMemory>) {
        let lease = || (memory.clone(), self.devices[memory.ordinal as usize].graphs_used.lease(memory.buffer.len()));
        lock(&self.in_graphs)
            .entry(memory.buffer.address())
            .and_modify(|entry| _ = entry.allocated.get_or_insert_with(lease));
    }

    pub(super) fn free_in_graph(&self, address: u64) -> Result<()> {
        let allocated = lock(&self.in_graphs).get_mut(&address).and_then(|entry| entry.allocated.take());
        allocated.map(drop).ok_or_else(|| invalid(format!("no launch of a graph has left {address:#x} allocated")))
    }

    pub(super) fn forget_device(&self, ordinal: i32) {
        let of_device = |(memory, _): &mut (Arc<GraphMemory>, Lease)| memory.ordinal == ordinal;
        let allocated: Vec<_> =
            lock(&self.in_graphs).values_mut().map(|entry| entry.allocated.take_if(of_device)).collect();
        drop(allocated);
    }
}

impl Drop for GraphMemory {
    fn drop(&mut self) {
        let (Some(gpus), address) = (Gpus::started(), self.buffer.address()) else { return };
        let mut in_graphs = lock(&gpus.pools.in_graphs);
        // After a reset the address may be another graph's.
        if in_graphs.get(&address).is_some_and(|entry| entry.memory.strong_count() == 0) {
            in_graphs.remove(&address);
            gpus.memory.remove(address, |kind| kind == Kind::Graph);
        }
    }
}

impl Gpus {
    pub fn alloc_async(&self, stream: &Stream, pool: &Pool, bytes: usize) -> Result<u64> {
        let (context, mut address) = (self.context(pool.ordinal)?, 0);
        let node = || {
            let memory = self.reserve_for_graph(context, bytes)?;
            address = memory.buffer.address();
            Ok(Work::Alloc(memory))
        };
        if bytes == 0 || self.capture(stream, node)? {
            return Ok(address);
        }
        if pool.max_bytes != 0 && pool.used.current().saturating_add(bytes as u64) > pool.max_bytes {
            return Err(CudaCode::MemoryAllocation.error(format!("the pool may hold only {} bytes", pool.max_bytes)));
        }
        let allocation = Allocation::owning(context.alloc(bytes)?, pool.ordinal, Kind::Device);
        Ok(self.memory.insert(Allocation { _lease: Some(pool.used.lease(bytes)), ..allocation }))
    }

    pub fn free_async(&self, stream: &Stream, address: u64) -> Result<()> {
        if address == 0 || self.capture(stream, || self.pools.graph_memory(address).map(Work::Free))? {
            return Ok(());
        }
        match self.memory.find(address).map(|found| found.kind) {
            Some(Kind::Graph) => self.pools.free_in_graph(address),
            _ => self.memory.remove_device(address).map(drop),
        }
    }

    pub fn reserve_for_graph(&self, context: &Context, bytes: usize) -> Result<Arc<GraphMemory>> {
        if bytes == 0 {
            return Err(invalid("an allocation node needs at least one byte"));
        }
        let (buffer, ordinal) = (context.alloc(bytes)?, context.ordinal);
        let address =
            self.memory.insert(Allocation::naming(Found::new(ordinal, buffer.address(), bytes as u64, Kind::Graph)));
        let memory =
            Arc::new(GraphMemory { buffer, ordinal, _reserved: self.pools.of(context).graphs_reserved.lease(bytes) });
        lock(&self.pools.in_graphs).insert(address, InGraph { memory: Arc::downgrade(&memory), allocated: None });
        Ok(memory)
    }
}
