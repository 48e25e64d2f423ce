//! Allocating memory.

use simgpu::Result;

use super::owner::{Thing, make};
use crate::abi::{Out, invalid};
use crate::exports::exports;
use crate::runtime::{Call, host, memory};

exports![cuMemAlloc_v2, cuMemAllocPitch_v2, cuMemFree_v2, cuMemAllocHost_v2, cuMemHostAlloc, cuMemFreeHost];

/// The runtime gives null for no bytes, where the driver refuses.
fn some(bytes: usize) -> Result<usize> {
    if bytes == 0 { Err(invalid("an allocation has at least one byte")) } else { Ok(bytes) }
}

fn cuMemAlloc_v2(call: Call, pointer: Out<u64>, bytes: usize) -> Result<()> {
    make(pointer, Thing::Memory, |pointer| memory::cudaMalloc(call, pointer, some(bytes)?))
}

fn cuMemAllocPitch_v2(
    call: Call,
    pointer: Out<u64>,
    pitch: Out<usize>,
    width: usize,
    height: usize,
    element_bytes: u32,
) -> Result<()> {
    if !matches!(element_bytes, 4 | 8 | 16) {
        return Err(invalid(format!("an element has 4, 8 or 16 bytes, not {element_bytes}")));
    }
    make(pointer, Thing::Memory, |pointer| memory::cudaMallocPitch(call, pointer, pitch, some(width)?, some(height)?))
}

fn cuMemFree_v2(call: Call, address: u64) -> Result<()> {
    Thing::Memory(address).destroy(call)
}

fn cuMemAllocHost_v2(call: Call, pointer: Out<u64>, bytes: usize) -> Result<()> {
    cuMemHostAlloc(call, pointer, bytes, 0)
}

fn cuMemHostAlloc(call: Call, pointer: Out<u64>, bytes: usize, flags: u32) -> Result<()> {
    make(pointer, Thing::HostMemory, |pointer| host::cudaHostAlloc(call, pointer, bytes, flags))
}

fn cuMemFreeHost(call: Call, address: u64) -> Result<()> {
    Thing::HostMemory(address).destroy(call)
}
