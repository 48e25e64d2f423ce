//! Allocating memory.

use simgpu::Result;

use super::owner::{Thing, make};
use crate::abi::{Out, Pointer, invalid};
use crate::exports::exports;
use crate::runtime::{Call, host, managed, memory, pool};
use crate::state::Gpus;

exports![
    cuMemAlloc_v2,
    cuMemAllocPitch_v2,
    cuMemFree_v2,
    cuMemAllocHost_v2,
    cuMemHostAlloc,
    cuMemFreeHost,
    cuMemAllocManaged,
    cuMemHostRegister,
    cuMemHostRegister_v2,
    cuMemHostUnregister,
    cuMemFreeAsync
];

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
    // Freeing nothing needs no context.
    if address == 0 { Gpus::get().map(drop) } else { Thing::Memory(address).destroy(call) }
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

fn cuMemAllocManaged(call: Call, pointer: Out<u64>, bytes: usize, flags: u32) -> Result<()> {
    make(pointer, Thing::Memory, |pointer| managed::cudaMallocManaged(call, pointer, some(bytes)?, flags))
}

fn cuMemHostRegister(call: Call, memory: Pointer, bytes: usize, flags: u32) -> Result<()> {
    host::cudaHostRegister(call, memory, bytes, flags).map(|()| Thing::Registration(memory.address()).keep())
}
use cuMemHostRegister as cuMemHostRegister_v2;

fn cuMemHostUnregister(call: Call, address: u64) -> Result<()> {
    Thing::Registration(address).destroy(call)
}

fn cuMemFreeAsync(call: Call, address: u64, stream: usize) -> Result<()> {
    Thing::Memory(address).forget();
    pool::cudaFreeAsync(call, address, stream)
}
