//! `malloc` and `free` in kernels. Each block is an allocation of its own, so accesses to it are checked to the byte.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use simgpu_abi::FaultKind;
use simgpu_proto::{CudaCode, Error};

use crate::memory::{Allocation, HEAP_ALIGNMENT, Memory, Purpose};

pub struct Heap {
    limit: u64,
    used: u64,
    /// Whether `malloc` has ever been called.
    started: bool,
    blocks: FxHashMap<u64, Allocation>,
}

/// What a block takes from the heap's limit.
fn cost(bytes: u64) -> u64 {
    bytes.max(1).checked_next_multiple_of(HEAP_ALIGNMENT).unwrap_or(u64::MAX)
}

impl Heap {
    pub fn new(limit: u64) -> Self {
        Self { limit, used: 0, started: false, blocks: FxHashMap::default() }
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn set_limit(&mut self, limit: u64) -> Result<(), Error> {
        if self.started {
            return Err(CudaCode::InvalidValue.error("the heap's size must be set before any kernel calls malloc"));
        }
        self.limit = limit;
        Ok(())
    }

    pub(super) fn malloc(&mut self, memory: &Arc<Memory>, bytes: u64) -> Option<u64> {
        self.started = true;
        let used = self.used.checked_add(cost(bytes)).filter(|&used| used <= self.limit)?;
        let block = memory.allocate(bytes, 1, Purpose::Heap)?;
        let address = block.address();
        self.used = used;
        self.blocks.insert(address, block);
        Some(address)
    }

    pub(super) fn free(&mut self, memory: &Memory, address: u64) -> Result<(), FaultKind> {
        if address != 0 {
            let block = self.blocks.remove(&address).ok_or_else(|| {
                let whereabouts = memory.whereabouts(address);
                FaultKind::BadArgument(format!(
                    "free was given {address:#x}, no live block of malloc's: it is {whereabouts}"
                ))
            })?;
            self.used -= cost(block.bytes());
        }
        Ok(())
    }
}
