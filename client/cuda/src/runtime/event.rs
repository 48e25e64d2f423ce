//! Events.

use simgpu::{Op, Result};

use super::Call;
use super::error::ready;
use crate::abi::{Out, check_flags, invalid};
use crate::exports::exports;
use crate::report::unsupported;
use crate::state::Gpus;

exports![
    cudaEventCreate,
    cudaEventCreateWithFlags,
    cudaEventDestroy,
    cudaEventRecord,
    cudaEventRecordWithFlags,
    cudaEventSynchronize,
    cudaEventQuery,
    cudaEventElapsedTime,
    cudaEventElapsedTime_v2,
];

pub fn cudaEventCreate(call: Call, event: Out<usize>) -> Result<()> {
    cudaEventCreateWithFlags(call, event, 0)
}

pub fn cudaEventCreateWithFlags(call: Call, event: Out<usize>, flags: u32) -> Result<()> {
    const BLOCKING_SYNC: u32 = 1;
    const DISABLE_TIMING: u32 = 2;
    const INTERPROCESS: u32 = 4;
    check_flags(flags, BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS)?;
    let timed = flags & DISABLE_TIMING == 0;
    if flags & INTERPROCESS != 0 {
        return Err(if timed {
            invalid("an interprocess event cannot be timed")
        } else {
            unsupported("cudaEventInterprocess")
        });
    }
    event.set_with(|| Ok(Gpus::get()?.events.insert(call.context()?.device.create_event(timed).wait()?)))
}

pub fn cudaEventDestroy(_: Call, event: usize) -> Result<()> {
    Gpus::get()?.events.remove(event)
}

pub fn cudaEventRecord(call: Call, event: usize, stream: usize) -> Result<()> {
    cudaEventRecordWithFlags(call, event, stream, 0)
}

/// The flag of a record or a wait that makes it a node of the graph that is being captured.
pub const EXTERNAL: u32 = 1;

pub fn cudaEventRecordWithFlags(call: Call, event: usize, stream: usize, flags: u32) -> Result<()> {
    check_flags(flags, EXTERNAL)?;
    let queue = call.stream(stream)?;
    Gpus::get()?.record_event(&queue.stream, event, flags == EXTERNAL)
}

pub fn cudaEventSynchronize(_: Call, event: usize) -> Result<()> {
    Gpus::get()?.synchronize_event(event)
}

pub fn cudaEventQuery(_: Call, event: usize) -> Result<()> {
    ready(Gpus::get()?.is_event_done(event)?)
}

pub fn cudaEventElapsedTime(call: Call, milliseconds: Out<f32>, start: usize, end: usize) -> Result<()> {
    milliseconds.set(call.event(end)?.milliseconds_since(&*call.event(start)?).wait()? as f32)
}
use cudaEventElapsedTime as cudaEventElapsedTime_v2;
