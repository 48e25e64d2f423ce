//! Kernels' attributes, and occupancy.

use simgpu::proto::v1::VariableKind;
use simgpu::{CachePreference, Kernel, Result};

use super::Call;
use crate::abi::{FuncAttributes, Out, check_flags, invalid};
use crate::driver::function::cuFuncGetName as cudaFuncGetName;
use crate::exports::exports;
use crate::report::unsupported;
use crate::state::lock;

exports![
    cudaFuncGetAttributes,
    cudaFuncSetAttribute,
    cudaFuncSetCacheConfig,
    cudaFuncSetSharedMemConfig,
    cudaFuncGetName,
    cudaFuncGetParamInfo,
    cudaFuncGetParamCount,
    cudaOccupancyMaxActiveBlocksPerMultiprocessor,
    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
    cudaOccupancyAvailableDynamicSMemPerBlock,
];

/// Checks a `cudaFuncCache`.
pub fn cache_preference(cache: u32) -> Result<CachePreference> {
    (cache as i32).try_into().map_err(|_| invalid(format!("{cache} is no cache configuration")))
}

/// Whether a `cudaSharedMemConfig` asks for banks of eight bytes.
pub fn wide_banks(config: u32) -> Result<bool> {
    if config <= 2 { Ok(config == 2) } else { Err(invalid(format!("{config} is no shared memory configuration"))) }
}

/// The most dynamic shared memory that the card leaves a kernel.
fn shared_room(kernel: &Kernel) -> u32 {
    kernel.module().device().properties().shared_bytes_per_block.saturating_sub(kernel.info().static_shared_bytes)
}

pub fn cudaFuncGetAttributes(call: Call, attributes: Out<FuncAttributes>, host: usize) -> Result<()> {
    let function = call.function(host)?;
    let (kernel, module) = (function.kernel.info(), function.kernel.module().info());
    let card = call.context()?.device.properties();
    let constants = module.variables.iter().filter(|variable| variable.kind() == VariableKind::Constant);
    let settings = lock(&function.settings);
    attributes.set(FuncAttributes {
        shared_bytes: kernel.static_shared_bytes as usize,
        constant_bytes: constants.map(|variable| variable.bytes as usize).sum(),
        local_bytes: kernel.local_bytes as usize,
        max_threads_per_block: kernel.max_threads_per_block,
        registers: kernel.registers,
        // Thrust picks its tuning by this, and fails unless it is a target that the program was compiled for.
        ptx_version: module.target,
        binary_version: module.target.max(10 * card.compute_major + card.compute_minor),
        max_dynamic_shared_bytes: settings.max_dynamic_shared_bytes.unwrap_or(shared_room(&function.kernel)),
        preferred_carveout: settings.carveout,
        ..FuncAttributes::default()
    })
}

pub fn cudaFuncSetAttribute(call: Call, host: usize, attribute: u32, value: i32) -> Result<()> {
    const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;
    const CARVEOUT: u32 = 9;
    const UNDEFINED: u32 = 32;
    let function = call.function(host)?;
    let mut settings = lock(&function.settings);
    match attribute {
        MAX_DYNAMIC_SHARED_BYTES if value as u32 <= shared_room(&function.kernel) => {
            settings.max_dynamic_shared_bytes = Some(value as u32);
        }
        CARVEOUT if (-1..=100).contains(&value) => settings.carveout = value,
        ..=CARVEOUT | UNDEFINED.. => {
            return Err(invalid(format!("function attribute {attribute} cannot be set to {value}")));
        }
        _ => return Err(unsupported(&format!("function attribute {attribute}"))),
    }
    Ok(())
}

pub fn cudaFuncSetCacheConfig(call: Call, host: usize, cache: u32) -> Result<()> {
    lock(&call.function(host)?.settings).cache = cache_preference(cache)?;
    Ok(())
}

pub fn cudaFuncSetSharedMemConfig(call: Call, host: usize, config: u32) -> Result<()> {
    let wide = wide_banks(config)?;
    // Zero leaves it to the device.
    lock(&call.function(host)?.settings).wide_banks = (config != 0).then_some(wide);
    Ok(())
}

pub fn cudaFuncGetParamInfo(call: Call, host: usize, index: usize, offset: Out<usize>, size: Out<usize>) -> Result<()> {
    let param = call.function(host)?.kernel.info().params.get(index).copied();
    let param = param.ok_or_else(|| invalid(format!("the kernel has no parameter {index}")))?;
    size.offer(param.size as usize);
    offset.set(param.offset as usize)
}

pub fn cudaFuncGetParamCount(call: Call, host: usize, count: Out<usize>) -> Result<()> {
    count.set(call.function(host)?.kernel.info().params.len())
}

/// How many blocks a multiprocessor holds, given each one's dynamic shared memory.
fn occupancy(call: Call, host: usize, threads: i32) -> Result<impl Fn(u32) -> u32> {
    let threads = u32::try_from(threads).ok().filter(|&threads| threads > 0);
    let threads = threads.ok_or_else(|| invalid("a block has at least one thread"))?;
    let (context, function) = (call.context()?, call.function(host)?);
    let (card, cache) = (context.device.properties(), function.preferences().0);
    Ok(move |shared| simgpu::proto::occupancy(card, function.kernel.info(), threads, shared, cache).blocks)
}

pub fn cudaOccupancyMaxActiveBlocksPerMultiprocessor(
    call: Call,
    blocks: Out<u32>,
    host: usize,
    threads: i32,
    shared: usize,
) -> Result<()> {
    blocks.set(occupancy(call, host, threads)?(shared.try_into().unwrap_or(u32::MAX)))
}

pub fn cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    call: Call,
    blocks: Out<u32>,
    host: usize,
    threads: i32,
    shared: usize,
    flags: u32,
) -> Result<()> {
    const DISABLE_CACHING_OVERRIDE: u32 = 1;
    check_flags(flags, DISABLE_CACHING_OVERRIDE)?;
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(call, blocks, host, threads, shared)
}

pub fn cudaOccupancyAvailableDynamicSMemPerBlock(
    call: Call,
    bytes: Out<usize>,
    host: usize,
    blocks: u32,
    threads: i32,
) -> Result<()> {
    let occupancy = occupancy(call, host, threads)?;
    let most =
        (0..=shared_room(&call.function(host)?.kernel)).rfind(|&shared| blocks > 0 && occupancy(shared) >= blocks);
    bytes.set(most.ok_or_else(|| invalid(format!("a multiprocessor cannot hold {blocks} such blocks")))? as usize)
}
