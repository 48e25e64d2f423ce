//! Devices, their properties and their settings.

use simgpu::{CudaCode, Limit, Op, Result};

use super::Call;
use super::function::{cache_preference, wide_banks};
use crate::abi::attributes::attribute;
use crate::abi::properties::{Layout, properties};
use crate::abi::{Out, check_flags, invalid};
use crate::exports::exports;
use crate::state::{Gpus, lock};

exports![
    cudaDriverGetVersion,
    cudaRuntimeGetVersion,
    cudaGetDeviceCount,
    cudaGetDevice,
    cudaSetDevice,
    cudaInitDevice,
    cudaGetDeviceProperties,
    cudaGetDeviceProperties_abi12,
    cudaGetDeviceProperties_v2,
    cudaDeviceGetAttribute,
    cudaDeviceSynchronize,
    cudaDeviceReset,
    cudaDeviceGetLimit,
    cudaDeviceSetLimit,
    cudaDeviceGetCacheConfig,
    cudaDeviceSetCacheConfig,
    cudaDeviceGetSharedMemConfig,
    cudaDeviceSetSharedMemConfig,
    cudaGetDeviceFlags,
    cudaSetDeviceFlags,
    cudaProfilerStart,
    cudaProfilerStop,
    cudaThreadSynchronize,
    cudaThreadExit,
    cudaThreadGetLimit,
    cudaThreadSetLimit,
    cudaThreadGetCacheConfig,
    cudaThreadSetCacheConfig,
];

// The names of these before CUDA 4.
use self::{
    cudaDeviceGetCacheConfig as cudaThreadGetCacheConfig, cudaDeviceGetLimit as cudaThreadGetLimit,
    cudaDeviceReset as cudaThreadExit, cudaDeviceSetCacheConfig as cudaThreadSetCacheConfig,
    cudaDeviceSetLimit as cudaThreadSetLimit, cudaDeviceSynchronize as cudaThreadSynchronize,
};

/// The newest release of each major version whose functions are all exported.
const CUDA_12: u32 = 12_090;
const CUDA_13: u32 = 13_050;

pub fn cudaDriverGetVersion(_: Call, version: Out<u32>) -> Result<()> {
    version.set(CUDA_13)
}

pub fn cudaRuntimeGetVersion(call: Call, version: Out<u32>) -> Result<()> {
    version.set(if call.major == 12 { CUDA_12 } else { CUDA_13 })
}

pub fn cudaGetDeviceCount(_: Call, count: Out<u32>) -> Result<()> {
    count.set(0)?;
    count.set(Gpus::get()?.contexts.len() as u32)
}

pub fn cudaGetDevice(call: Call, ordinal: Out<i32>) -> Result<()> {
    ordinal.set(call.context()?.ordinal)
}

pub fn cudaSetDevice(_: Call, ordinal: i32) -> Result<()> {
    Gpus::get()?.context(ordinal).map(crate::current::select_primary)
}

pub fn cudaInitDevice(_: Call, ordinal: i32, device_flags: u32, flags: u32) -> Result<()> {
    const FLAGS_ARE_VALID: u32 = 1;
    check_flags(flags, FLAGS_ARE_VALID)?;
    if flags == FLAGS_ARE_VALID { set_flags(ordinal, device_flags) } else { Gpus::get()?.context(ordinal).map(drop) }
}

fn describe(into: Out<u8>, ordinal: i32, layout: Layout) -> Result<()> {
    into.set_bytes(&properties(&Gpus::get()?.context(ordinal)?.device, layout)?)
}

pub fn cudaGetDeviceProperties(_: Call, into: Out<u8>, ordinal: i32) -> Result<()> {
    describe(into, ordinal, Layout::Cuda13)
}

pub fn cudaGetDeviceProperties_abi12(_: Call, into: Out<u8>, ordinal: i32) -> Result<()> {
    describe(into, ordinal, Layout::Cuda11)
}

pub fn cudaGetDeviceProperties_v2(_: Call, into: Out<u8>, ordinal: i32) -> Result<()> {
    describe(into, ordinal, Layout::Cuda12)
}

pub fn cudaDeviceGetAttribute(_: Call, value: Out<u32>, id: u32, ordinal: i32) -> Result<()> {
    value.set(attribute(&Gpus::get()?.context(ordinal)?.device, id)?)
}

pub fn cudaDeviceSynchronize(call: Call) -> Result<()> {
    let context = call.context()?;
    Gpus::get()?.synchronize_device(context)
}

/// As on a card, the last error and the size of the stack outlast it.
pub fn cudaDeviceReset(call: Call) -> Result<()> {
    let context = call.context()?;
    let stack_bytes = lock(&context.settings).stack_bytes;
    Gpus::get()?.reset(context)?;
    lock(&context.settings).stack_bytes = stack_bytes;
    stack_bytes.map_or(Ok(()), |bytes| context.device.set_limit(Limit::StackBytes, bytes).wait())
}

fn limit(id: u32) -> Result<Limit> {
    match id {
        0 => Ok(Limit::StackBytes),
        1 => Ok(Limit::PrintfBytes),
        2 => Ok(Limit::HeapBytes),
        3..=9 => Err(CudaCode::UnsupportedLimit.error("only the stack, the printf buffer and the heap have limits")),
        _ => Err(invalid(format!("there is no limit {id}"))),
    }
}

pub fn cudaDeviceGetLimit(call: Call, value: Out<u64>, id: u32) -> Result<()> {
    value.set(call.context()?.device.limit(limit(id)?).wait()?)
}

pub fn cudaDeviceSetLimit(call: Call, id: u32, value: u64) -> Result<()> {
    let (context, limit) = (call.context()?, limit(id)?);
    context.device.set_limit(limit, value).wait()?;
    if limit == Limit::StackBytes {
        lock(&context.settings).stack_bytes = Some(value);
    }
    Ok(())
}

pub fn cudaDeviceGetCacheConfig(call: Call, cache: Out<u32>) -> Result<()> {
    cache.set(lock(&call.context()?.settings).cache as u32)
}

pub fn cudaDeviceSetCacheConfig(call: Call, cache: u32) -> Result<()> {
    lock(&call.context()?.settings).cache = cache_preference(cache)?;
    Ok(())
}

pub fn cudaDeviceGetSharedMemConfig(call: Call, config: Out<u32>) -> Result<()> {
    config.set(if lock(&call.context()?.settings).wide_banks { 2 } else { 1 })
}

pub fn cudaDeviceSetSharedMemConfig(call: Call, config: u32) -> Result<()> {
    let context = call.context()?;
    // Only Kepler has the choice.
    lock(&context.settings).wide_banks = wide_banks(config)? && context.device.properties().compute_major == 3;
    Ok(())
}

pub fn cudaGetDeviceFlags(call: Call, flags: Out<u32>) -> Result<()> {
    // The runtime always maps host memory.
    const MAP_HOST: u32 = 8;
    flags.set(lock(&call.context()?.settings).flags | MAP_HOST)
}

pub fn cudaSetDeviceFlags(call: Call, flags: u32) -> Result<()> {
    set_flags(call.context()?.ordinal, flags)
}

pub fn set_flags(ordinal: i32, flags: u32) -> Result<()> {
    const DEVICE_MASK: u32 = 0xff;
    const SCHEDULE_MASK: u32 = 7;
    check_flags(flags, DEVICE_MASK)?;
    if (flags & SCHEDULE_MASK).count_ones() > 1 {
        return Err(invalid(format!("the flags {flags:#x} name more than one way to wait")));
    }
    lock(&Gpus::get()?.context(ordinal)?.settings).flags = flags;
    Ok(())
}

pub fn cudaProfilerStart(call: Call) -> Result<()> {
    call.context().and_then(|_| Gpus::get()?.session.pause_profile(false).wait())
}

pub fn cudaProfilerStop(call: Call) -> Result<()> {
    call.context().and_then(|_| Gpus::get()?.session.pause_profile(true).wait())
}
