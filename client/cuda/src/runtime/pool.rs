//! Stream-ordered allocation, and its pools.

use std::sync::Arc;

use simgpu::Result;

use super::Call;
use crate::abi::pool::{Access, Location, PoolProperties};
use crate::abi::{In, Out, invalid};
use crate::exports::exports;
use crate::report::unsupported;
use crate::state::pool::{DevicePools, Gauge, Pool};
use crate::state::{Context, Gpus, lock};

exports![
    cudaMallocAsync,
    cudaMallocFromPoolAsync,
    cudaFreeAsync,
    cudaDeviceGetDefaultMemPool,
    cudaDeviceGetMemPool,
    cudaDeviceSetMemPool,
    cudaMemGetDefaultMemPool,
    cudaMemGetMemPool,
    cudaMemSetMemPool,
    cudaMemPoolCreate,
    cudaMemPoolDestroy,
    cudaMemPoolTrimTo,
    cudaMemPoolGetAttribute,
    cudaMemPoolSetAttribute,
    cudaMemPoolGetAccess,
    cudaMemPoolSetAccess,
    cudaDeviceGetGraphMemAttribute,
    cudaDeviceSetGraphMemAttribute,
    cudaDeviceGraphMemTrim,
];

const READ_AND_WRITE: u32 = 3;
// `cudaMemPoolAttr`, after the three policies of reuse.
const RELEASE_THRESHOLD: u32 = 4;
const RESERVED: u32 = 5;
const RESERVED_HIGH: u32 = 6;
const USED: u32 = 7;
const USED_HIGH: u32 = 8;

fn pool(handle: usize) -> Result<Arc<Pool>> {
    Gpus::get()?.pools.all.get(handle).map_err(|error| invalid(error.message))
}

fn pools(ordinal: i32) -> Result<&'static DevicePools> {
    Ok(Gpus::get()?.pools.of(Gpus::get()?.context(ordinal)?))
}

/// The device for a pool or an allocation node of this kind.
pub fn device(location: Location, kind: u32) -> Result<&'static Context> {
    match (location.kind, kind) {
        (Location::DEVICE, PoolProperties::PINNED) => Gpus::get()?.context(location.id),
        (0, _) | (_, 0) => Err(invalid("the location or the type of allocation has not been set")),
        _ => Err(unsupported("a pool of host or managed memory")),
    }
}

pub fn cudaMallocAsync(call: Call, pointer: Out<u64>, bytes: usize, stream: usize) -> Result<()> {
    let current = *lock(&pools(call.stream(stream)?.ordinal)?.current);
    cudaMallocFromPoolAsync(call, pointer, bytes, current, stream)
}

pub fn cudaMallocFromPoolAsync(call: Call, pointer: Out<u64>, bytes: usize, from: usize, stream: usize) -> Result<()> {
    let queue = call.stream(stream)?;
    pointer.set_with(|| Gpus::get()?.alloc_async(&queue.stream, &*pool(from)?, bytes))
}

pub fn cudaFreeAsync(call: Call, address: u64, stream: usize) -> Result<()> {
    let queue = call.stream(stream)?;
    Gpus::get()?.free_async(&queue.stream, address)
}

pub fn cudaDeviceGetDefaultMemPool(_: Call, pool: Out<usize>, ordinal: i32) -> Result<()> {
    pool.set(pools(ordinal)?.default)
}

pub fn cudaDeviceGetMemPool(_: Call, pool: Out<usize>, ordinal: i32) -> Result<()> {
    pool.set(*lock(&pools(ordinal)?.current))
}

pub fn cudaDeviceSetMemPool(_: Call, ordinal: i32, handle: usize) -> Result<()> {
    let pools = pools(ordinal)?;
    if pool(handle)?.ordinal != ordinal {
        return Err(invalid("the pool belongs to another device"));
    }
    *lock(&pools.current) = handle;
    Ok(())
}

pub fn cudaMemGetDefaultMemPool(call: Call, pool: Out<usize>, location: In<Location>, kind: u32) -> Result<()> {
    cudaDeviceGetDefaultMemPool(call, pool, device(*location.get()?, kind)?.ordinal)
}

pub fn cudaMemGetMemPool(call: Call, pool: Out<usize>, location: In<Location>, kind: u32) -> Result<()> {
    cudaDeviceGetMemPool(call, pool, device(*location.get()?, kind)?.ordinal)
}

pub fn cudaMemSetMemPool(call: Call, location: In<Location>, kind: u32, pool: usize) -> Result<()> {
    cudaDeviceSetMemPool(call, device(*location.get()?, kind)?.ordinal, pool)
}

pub fn cudaMemPoolCreate(_: Call, pool: Out<usize>, properties: In<PoolProperties>) -> Result<()> {
    let properties = properties.get()?;
    let ordinal = device(properties.location, properties.allocation_kind)?.ordinal;
    if properties.handle_kinds != 0 {
        return Err(unsupported("a pool that other processes can share"));
    }
    pool.set_with(|| Ok(Gpus::get()?.pools.all.insert(Pool::new(ordinal, properties.max_bytes))))
}

pub fn cudaMemPoolDestroy(_: Call, pool: usize) -> Result<()> {
    Gpus::get()?.pools.destroy(pool)
}

/// A pool keeps nothing that is not in use.
pub fn cudaMemPoolTrimTo(_: Call, handle: usize, _keep_bytes: usize) -> Result<()> {
    pool(handle).map(drop)
}

pub fn cudaMemPoolGetAttribute(_: Call, handle: usize, attribute: u32, value: Out<u8>) -> Result<()> {
    let pool = pool(handle)?;
    let (int, long) = (|n: u32| value.set_bytes(&n.to_ne_bytes()), |n: u64| value.set_bytes(&n.to_ne_bytes()));
    let settings = lock(&pool.settings);
    match attribute {
        1..RELEASE_THRESHOLD => int(settings.reuse_policies[attribute as usize - 1].into()),
        RELEASE_THRESHOLD => long(settings.release_threshold),
        RESERVED | USED => long(pool.used.current()),
        RESERVED_HIGH | USED_HIGH => long(pool.used.highest()),
        // What it was created with.
        9 => int(PoolProperties::PINNED),
        10 | 14 => int(0),
        11 => int(pool.ordinal as u32),
        12 => int(Location::DEVICE),
        13 => long(pool.max_bytes),
        _ => Err(invalid(format!("there is no pool attribute {attribute}"))),
    }
}

pub fn cudaMemPoolSetAttribute(_: Call, handle: usize, attribute: u32, value: In<u8>) -> Result<()> {
    let pool = pool(handle)?;
    let long = || value.slice(8).map(bytemuck::pod_read_unaligned::<u64>);
    match attribute {
        1..RELEASE_THRESHOLD => lock(&pool.settings).reuse_policies[attribute as usize - 1] = value.slice(4)? != [0; 4],
        RELEASE_THRESHOLD => lock(&pool.settings).release_threshold = long()?,
        RESERVED_HIGH | USED_HIGH if long()? == 0 => pool.used.reset_highest(),
        _ => return Err(invalid(format!("pool attribute {attribute} cannot be set to that"))),
    }
    Ok(())
}

pub fn cudaMemPoolGetAccess(_: Call, flags: Out<u32>, handle: usize, location: In<Location>) -> Result<()> {
    let (pool, ordinal) = (pool(handle)?, device(*location.get()?, PoolProperties::PINNED)?.ordinal);
    let granted = lock(&pool.settings).access.get(&ordinal).copied();
    flags.set(if ordinal == pool.ordinal { READ_AND_WRITE } else { granted.unwrap_or(0) })
}

pub fn cudaMemPoolSetAccess(_: Call, handle: usize, list: In<Access>, count: usize) -> Result<()> {
    let pool = pool(handle)?;
    list.slice(count)?.iter().try_for_each(|&Access { location, flags }| {
        let ordinal = device(location, PoolProperties::PINNED)?.ordinal;
        if flags != READ_AND_WRITE && (flags > 1 || ordinal == pool.ordinal) {
            return Err(invalid(format!("device {ordinal} cannot be given access {flags} to the pool")));
        }
        lock(&pool.settings).access.insert(ordinal, flags);
        Ok(())
    })
}

/// The gauge that a `cudaGraphMemAttributeType` reads, and whether it is the highest value that it reads.
fn graph_gauge(ordinal: i32, attribute: u32) -> Result<(&'static Gauge, bool)> {
    let pools = pools(ordinal)?;
    let gauge = [&pools.graphs_used, &pools.graphs_reserved].get(attribute as usize / 2).copied();
    Ok((gauge.ok_or_else(|| invalid(format!("there is no graph memory attribute {attribute}")))?, attribute % 2 == 1))
}

pub fn cudaDeviceGetGraphMemAttribute(_: Call, ordinal: i32, attribute: u32, value: Out<u64>) -> Result<()> {
    let (gauge, highest) = graph_gauge(ordinal, attribute)?;
    value.set(if highest { gauge.highest() } else { gauge.current() })
}

pub fn cudaDeviceSetGraphMemAttribute(_: Call, ordinal: i32, attribute: u32, value: In<u64>) -> Result<()> {
    let ((gauge, true), 0) = (graph_gauge(ordinal, attribute)?, value.get()?) else {
        return Err(invalid("only a highest value can be set, and only to zero"));
    };
    gauge.reset_highest();
    Ok(())
}

/// A graph's memory goes back as soon as its last node and launch have gone.
pub fn cudaDeviceGraphMemTrim(_: Call, ordinal: i32) -> Result<()> {
    pools(ordinal).map(drop)
}
