//! Page-locked host memory, allocated or registered.

use simgpu::Result;

use super::Call;
use crate::abi::{Out, Pointer, check_flags, invalid};
use crate::exports::exports;
use crate::state::Gpus;
use crate::state::memory::Kind;

exports![
    cudaMallocHost,
    cudaHostAlloc,
    cudaFreeHost,
    cudaHostRegister,
    cudaHostUnregister,
    cudaHostGetFlags,
    cudaHostGetDevicePointer,
];

const PORTABLE: u32 = 1;
const MAPPED: u32 = 2;

pub fn cudaMallocHost(call: Call, pointer: Out<u64>, bytes: usize) -> Result<()> {
    cudaHostAlloc(call, pointer, bytes, 0)
}

pub fn cudaHostAlloc(call: Call, pointer: Out<u64>, bytes: usize, flags: u32) -> Result<()> {
    const WRITE_COMBINED: u32 = 4;
    check_flags(flags, PORTABLE | MAPPED | WRITE_COMBINED)?;
    let context = call.context()?;
    pointer.set_with(|| Gpus::get()?.alloc_pinned(context, bytes, flags))
}

pub fn cudaFreeHost(_: Call, address: u64) -> Result<()> {
    if address == 0 { Ok(()) } else { Gpus::get()?.free_pinned(address) }
}

pub fn cudaHostRegister(call: Call, memory: Pointer, bytes: usize, flags: u32) -> Result<()> {
    const READ_ONLY: u32 = 8;
    check_flags(flags, PORTABLE | MAPPED | READ_ONLY)?;
    let context = call.context()?;
    Gpus::get()?.register(context, memory.address(), bytes, flags)
}

pub fn cudaHostUnregister(_: Call, address: u64) -> Result<()> {
    Gpus::get()?.unregister(address)
}

pub fn cudaHostGetFlags(_: Call, flags: Out<u32>, address: u64) -> Result<()> {
    match Gpus::get()?.memory.find(address).map(|found| found.kind) {
        Some(Kind::Pinned(given)) => flags.set(given | MAPPED),
        Some(Kind::Registered(given)) => flags.set(given),
        _ => Err(invalid(format!("{address:#x} is not page-locked memory"))),
    }
}

pub fn cudaHostGetDevicePointer(_: Call, pointer: Out<u64>, address: u64, flags: u32) -> Result<()> {
    check_flags(flags, 0)?;
    pointer.set_with(|| Gpus::get()?.device_pointer(address))
}
