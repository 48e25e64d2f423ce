//! Allocating memory, and asking about it.

use simgpu::proto::ALLOCATION_ALIGNMENT;
use simgpu::{Op, Result};

use super::Call;
use crate::abi::{ChannelFormat, Out, check_flags, invalid};
use crate::exports::{Plain, exports};
use crate::report::unsupported;
use crate::state::Gpus;

exports![
    cudaMalloc,
    cudaMallocPitch,
    cudaFree,
    cudaMallocHost,
    cudaHostAlloc,
    cudaHostGetFlags,
    cudaFreeHost,
    cudaMemGetInfo,
    cudaPointerGetAttributes,
    cudaGetSymbolAddress,
    cudaGetSymbolSize,
    cudaCreateChannelDesc,
];

pub fn cudaMalloc(call: Call, pointer: Out<u64>, bytes: usize) -> Result<()> {
    pointer.set_with(|| Gpus::get()?.memory.alloc(call.context()?, bytes))
}

pub fn cudaMallocPitch(call: Call, pointer: Out<u64>, pitch: Out<usize>, width: usize, height: usize) -> Result<()> {
    let padded = width.checked_next_multiple_of(ALLOCATION_ALIGNMENT as usize).unwrap_or(usize::MAX);
    pitch.set(padded)?;
    cudaMalloc(call, pointer, padded.saturating_mul(height))
}

pub fn cudaFree(call: Call, address: u64) -> Result<()> {
    call.context()?.device.check()?;
    if address == 0 { Ok(()) } else { Gpus::get()?.memory.free(address) }
}

pub fn cudaMallocHost(call: Call, pointer: Out<u64>, bytes: usize) -> Result<()> {
    cudaHostAlloc(call, pointer, bytes, 0)
}

pub fn cudaHostAlloc(call: Call, pointer: Out<u64>, bytes: usize, flags: u32) -> Result<()> {
    const PORTABLE: u32 = 1;
    const MAPPED: u32 = 2;
    const WRITE_COMBINED: u32 = 4;
    check_flags(flags, PORTABLE | MAPPED | WRITE_COMBINED)?;
    if flags & MAPPED != 0 {
        return Err(unsupported("cudaHostAllocMapped"));
    }
    pointer.set_with(|| Gpus::get()?.memory.alloc_pinned(call.context()?, bytes, flags))
}

pub fn cudaHostGetFlags(_: Call, flags: Out<u32>, address: u64) -> Result<()> {
    let pinned = Gpus::get()?.memory.find(address).and_then(|found| found.pinned);
    flags.set(pinned.ok_or_else(|| invalid(format!("{address:#x} is not page-locked memory")))?.flags)
}

pub fn cudaFreeHost(call: Call, address: u64) -> Result<()> {
    if address == 0 {
        return Ok(());
    }
    Gpus::get()?.memory.free_pinned(address)?;
    call.context()?.device.synchronize().wait()
}

pub fn cudaMemGetInfo(call: Call, free: Out<u64>, total: Out<u64>) -> Result<()> {
    let info = call.context()?.device.memory_info().wait()?;
    free.offer(info.free_bytes);
    total.offer(info.total_bytes);
    Ok(())
}

pub fn cudaPointerGetAttributes(call: Call, attributes: Out<u8>, address: u64) -> Result<()> {
    const UNREGISTERED: i32 = 0;
    const HOST: i32 = 1;
    const DEVICE: i32 = 2;
    const NO_DEVICE: i32 = -2;
    let (kind_and_device, device_and_host_pointers) = match Gpus::get()?.memory.find(address) {
        Some(found) if found.pinned.is_some() => ([HOST, found.ordinal], [0, address]),
        Some(found) => ([DEVICE, found.ordinal], [address, 0]),
        None => ([UNREGISTERED, NO_DEVICE], [0, address]),
    };
    let reserved: &[u8] = if call.major == 12 { &[] } else { &[0; 64] };
    attributes.set_bytes(
        &[bytemuck::bytes_of(&kind_and_device), bytemuck::bytes_of(&device_and_host_pointers), reserved].concat(),
    )
}

pub fn cudaGetSymbolAddress(call: Call, pointer: Out<u64>, symbol: usize) -> Result<()> {
    pointer.set(Gpus::get()?.variable(call.context()?, symbol)?.address)
}

pub fn cudaGetSymbolSize(call: Call, bytes: Out<usize>, symbol: usize) -> Result<()> {
    bytes.set(Gpus::get()?.variable(call.context()?, symbol)?.bytes())
}

pub fn cudaCreateChannelDesc(_: Call, x: i32, y: i32, z: i32, w: i32, kind: i32) -> Plain<ChannelFormat> {
    Plain(ChannelFormat([x, y, z, w, kind]))
}
