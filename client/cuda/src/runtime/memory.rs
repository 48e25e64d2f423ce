//! Allocating memory, and asking about it.

use simgpu::proto::ALLOCATION_ALIGNMENT;
use simgpu::{Op, Result};

use super::Call;
use crate::abi::{ChannelFormat, Out};
use crate::exports::{Plain, exports};
use crate::state::Gpus;
use crate::state::memory::Kind;

exports![
    cudaMalloc,
    cudaMallocPitch,
    cudaFree,
    cudaMemGetInfo,
    cudaPointerGetAttributes,
    cudaGetSymbolAddress,
    cudaGetSymbolSize,
    cudaCreateChannelDesc,
];

pub fn cudaMalloc(call: Call, pointer: Out<u64>, bytes: usize) -> Result<()> {
    let (context, gpus) = (call.context()?, Gpus::get()?);
    gpus.captures.forbid("allocate memory")?;
    // A failure leaves a null pointer, which some programs test in place of the code.
    pointer.set(0)?;
    pointer.set_with(|| gpus.memory.alloc(context, bytes))
}

pub fn cudaMallocPitch(call: Call, pointer: Out<u64>, pitch: Out<usize>, width: usize, height: usize) -> Result<()> {
    let padded = width.checked_next_multiple_of(ALLOCATION_ALIGNMENT as usize).unwrap_or(usize::MAX);
    pitch.set(padded)?;
    cudaMalloc(call, pointer, padded.saturating_mul(height))
}

pub fn cudaFree(call: Call, address: u64) -> Result<()> {
    call.context()?.device.check()?;
    if address == 0 { Gpus::get()?.captures.forbid("free memory") } else { Gpus::get()?.free(address) }
}

pub fn cudaMemGetInfo(call: Call, free: Out<u64>, total: Out<u64>) -> Result<()> {
    let device = &call.context()?.device;
    let info = device.check().and_then(|()| device.memory_info().wait())?;
    free.offer(info.free_bytes);
    total.offer(info.total_bytes);
    Ok(())
}

pub fn cudaPointerGetAttributes(call: Call, attributes: Out<u8>, address: u64) -> Result<()> {
    const UNREGISTERED: i32 = 0;
    const HOST: i32 = 1;
    const DEVICE: i32 = 2;
    const MANAGED: i32 = 3;
    const NO_DEVICE: i32 = -2;
    let (kind_and_device, device_and_host_pointers) = match Gpus::get()?.memory.find(address) {
        Some(found) => {
            let kind = match found.kind {
                Kind::Device | Kind::Graph | Kind::Variable => DEVICE,
                Kind::Managed | Kind::ManagedVariable => MANAGED,
                Kind::Pinned(_) | Kind::Registered(_) | Kind::Alias => HOST,
            };
            ([kind, found.ordinal], [found.on_device(address), found.on_host(address).unwrap_or(0)])
        }
        None => ([UNREGISTERED, NO_DEVICE], [0, address]),
    };
    // CUDA 13 adds `localityDomainOrdinal`, which is -1 for none, and reserves the rest.
    let added: &[u8] = if call.major == 12 { &[] } else { bytemuck::bytes_of(&[-1_i64, 0, 0, 0, 0, 0, 0, 0]) };
    attributes.set_bytes(
        &[bytemuck::bytes_of(&kind_and_device), bytemuck::bytes_of(&device_and_host_pointers), added].concat(),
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
