//! Events.

use simgpu::{Op, Result};

use super::Call;
use super::error::ready;
use crate::abi::{Out, check_flags};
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
    if flags & INTERPROCESS != 0 {
        return Err(unsupported("cudaEventInterprocess"));
    }
    let timed = flags & DISABLE_TIMING == 0;
    event.set_with(|| Ok(Gpus::get()?.events.insert(call.context()?.device.create_event(timed).wait()?)))
}

pub fn cudaEventDestroy(_: Call, event: usize) -> Result<()> {
    Gpus::get()?.events.remove(event)
}

pub fn cudaEventRecord(call: Call, event: usize, stream: usize) -> Result<()> {
    call.stream(stream)?.stream.record(&*call.event(event)?).wait()
}

/// The one flag has meaning only during a capture.
pub fn cudaEventRecordWithFlags(call: Call, event: usize, stream: usize, flags: u32) -> Result<()> {
    check_flags(flags, 0)?;
    cudaEventRecord(call, event, stream)
}

pub fn cudaEventSynchronize(call: Call, event: usize) -> Result<()> {
    call.event(event)?.synchronize().wait()
}

pub fn cudaEventQuery(call: Call, event: usize) -> Result<()> {
    ready(call.event(event)?.is_done().wait()?)
}

pub fn cudaEventElapsedTime(call: Call, milliseconds: Out<f32>, start: usize, end: usize) -> Result<()> {
    milliseconds.set(call.event(end)?.milliseconds_since(&*call.event(start)?).wait()? as f32)
}
use cudaEventElapsedTime as cudaEventElapsedTime_v2;
