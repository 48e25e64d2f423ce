//! Managed memory. Every processor reaches all of it equally fast, so advice and prefetches are only recorded.

use std::ops::Range;

use simgpu::Result;

use super::Call;
use crate::abi::pool::Location;
use crate::abi::{In, Out, check_flags, invalid};
use crate::exports::exports;
use crate::state::Gpus;
use crate::state::hints::Hint;

exports![
    cudaMallocManaged,
    cudaStreamAttachMemAsync,
    cudaMemPrefetchAsync,
    cudaMemPrefetchAsync_v2,
    cudaMemPrefetchAsync_abi12,
    cudaMemAdvise,
    cudaMemAdvise_v2,
    cudaMemAdvise_abi12,
    cudaMemRangeGetAttribute,
    cudaMemRangeGetAttributes,
];

// `cudaMemAttach…`.
const GLOBAL: u32 = 1;
const HOST: u32 = 2;
const SINGLE: u32 = 4;

pub fn cudaMallocManaged(call: Call, pointer: Out<u64>, bytes: usize, flags: u32) -> Result<()> {
    if !matches!(flags, GLOBAL | HOST) {
        return Err(invalid("managed memory is attached either globally or to the host"));
    }
    let context = call.context()?;
    pointer.set_with(|| Gpus::get()?.alloc_managed(context, bytes))
}

fn managed(address: u64, bytes: usize) -> Result<Range<u64>> {
    let addresses = address..address.saturating_add(bytes as u64);
    match Gpus::get()?.memory.find(address) {
        Some(found) if found.kind.is_managed() && bytes > 0 && addresses.end <= found.addresses.end => Ok(addresses),
        _ => Err(invalid(format!("{bytes} bytes from {address:#x} are not managed memory"))),
    }
}

/// A device's ordinal, or -1 for the host.
fn processor(location: Location) -> Result<i32> {
    match location.kind {
        Location::DEVICE => Gpus::get()?.context(location.id).map(|context| context.ordinal),
        Location::HOST..=Location::CURRENT_NUMA_NODE => Ok(-1),
        kind => Err(invalid(format!("{kind} is no kind of location"))),
    }
}

/// The host and every stream may always use managed memory, which is all that any attachment allows.
pub fn cudaStreamAttachMemAsync(call: Call, stream: usize, address: u64, bytes: usize, flags: u32) -> Result<()> {
    let queue = call.stream(stream)?;
    if !matches!(flags, GLOBAL | HOST | SINGLE) || (flags == SINGLE && queue.stream.handle() == 0) {
        return Err(invalid(format!("memory cannot be attached to this stream with flags {flags:#x}")));
    }
    let asked = managed(address, bytes.max(1))?;
    if bytes != 0 && Gpus::get()?.memory.find(address).is_some_and(|found| found.addresses != asked) {
        return Err(invalid("only a whole allocation can be attached"));
    }
    queue.stream.device().check()
}

pub fn cudaMemPrefetchAsync(
    call: Call,
    address: u64,
    bytes: usize,
    to: Location,
    flags: u32,
    stream: usize,
) -> Result<()> {
    check_flags(flags, 0)?;
    call.stream(stream)?.stream.device().check()?;
    let processor = processor(to)?;
    Gpus::get()?.hints.change(&managed(address, bytes)?, |hint| hint.prefetched = Some(processor));
    Ok(())
}
pub use cudaMemPrefetchAsync as cudaMemPrefetchAsync_v2;

pub fn cudaMemPrefetchAsync_abi12(call: Call, address: u64, bytes: usize, to: i32, stream: usize) -> Result<()> {
    cudaMemPrefetchAsync(call, address, bytes, Location::of_processor(to), 0, stream)
}

pub fn cudaMemAdvise(_: Call, address: u64, bytes: usize, advice: u32, location: Location) -> Result<()> {
    let (gpus, addresses) = (Gpus::get()?, managed(address, bytes)?);
    // Each kind of advice has a number that sets it, and the next unsets it.
    let set = advice % 2 == 1;
    let processor = |location| processor(location).map_err(|error| invalid(error.message));
    match advice {
        1 | 2 => gpus.hints.change(&addresses, |hint| hint.read_mostly = set),
        3 | 4 => {
            let preferred = set.then(|| processor(location)).transpose()?;
            gpus.hints.change(&addresses, |hint| hint.preferred = preferred);
        }
        5 | 6 => {
            let processor = processor(location)?;
            gpus.hints.change(&addresses, |hint| match hint.accessed_by.binary_search(&processor) {
                Err(index) if set => hint.accessed_by.insert(index, processor),
                Ok(index) if !set => _ = hint.accessed_by.remove(index),
                _ => {}
            });
        }
        _ => return Err(invalid(format!("{advice} is no advice"))),
    }
    Ok(())
}
pub use cudaMemAdvise as cudaMemAdvise_v2;

pub fn cudaMemAdvise_abi12(call: Call, address: u64, bytes: usize, advice: u32, processor: i32) -> Result<()> {
    cudaMemAdvise(call, address, bytes, advice, Location::of_processor(processor))
}

/// Answers a `cudaMemRangeAttribute`.
fn answer(hint: &Hint, attribute: u32, into: &Out<i32>, bytes: usize) -> Result<()> {
    const ACCESSED_BY: u32 = 3;
    const NOWHERE: i32 = -2;
    let kind = |processor: Option<i32>| processor.map_or(0, |id| Location::of_processor(id).kind as i32);
    let value = match attribute {
        ACCESSED_BY if bytes > 0 && bytes.is_multiple_of(4) => {
            return (0..bytes / 4)
                .try_for_each(|i| into.at(i).set(hint.accessed_by.get(i).copied().unwrap_or(NOWHERE)));
        }
        _ if bytes != 4 => return Err(invalid(format!("range attribute {attribute} does not have {bytes} bytes"))),
        1 => hint.read_mostly.into(),
        2 | 6 => hint.preferred.unwrap_or(NOWHERE),
        4 | 8 => hint.prefetched.unwrap_or(NOWHERE),
        5 => kind(hint.preferred),
        7 => kind(hint.prefetched),
        _ => return Err(invalid(format!("there is no range attribute {attribute}"))),
    };
    into.set(value)
}

pub fn cudaMemRangeGetAttribute(
    _: Call,
    into: Out<i32>,
    size: usize,
    attribute: u32,
    address: u64,
    bytes: usize,
) -> Result<()> {
    answer(&Gpus::get()?.hints.common(&managed(address, bytes)?), attribute, &into, size)
}

pub fn cudaMemRangeGetAttributes(
    _: Call,
    into: In<Out<i32>>,
    sizes: In<usize>,
    attributes: In<u32>,
    count: usize,
    address: u64,
    bytes: usize,
) -> Result<()> {
    let hint = Gpus::get()?.hints.common(&managed(address, bytes)?);
    let mut asked = attributes.slice(count)?.iter().zip(into.slice(count)?).zip(sizes.slice(count)?);
    asked.try_for_each(|((&attribute, into), &size)| answer(&hint, attribute, into, size))
}
