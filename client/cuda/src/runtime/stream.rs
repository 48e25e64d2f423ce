//! Streams.

use simgpu::proto::STREAM_PRIORITIES;
use simgpu::{Op, Result, StreamOptions};

use super::Call;
use super::error::ready;
use crate::abi::{Out, check_flags};
use crate::exports::exports;
use crate::state::Gpus;

exports![
    cudaStreamCreate,
    cudaStreamCreateWithFlags,
    cudaStreamCreateWithPriority,
    cudaStreamDestroy,
    cudaStreamSynchronize,
    cudaStreamQuery,
    cudaStreamWaitEvent,
    cudaStreamGetFlags,
    cudaStreamGetPriority,
    cudaStreamGetDevice,
    cudaStreamIsCapturing,
    cudaDeviceGetStreamPriorityRange,
];

const NON_BLOCKING: u32 = 1;

pub fn cudaStreamCreate(call: Call, stream: Out<usize>) -> Result<()> {
    cudaStreamCreateWithPriority(call, stream, 0, 0)
}

pub fn cudaStreamCreateWithFlags(call: Call, stream: Out<usize>, flags: u32) -> Result<()> {
    cudaStreamCreateWithPriority(call, stream, flags, 0)
}

pub fn cudaStreamCreateWithPriority(call: Call, stream: Out<usize>, flags: u32, priority: i32) -> Result<()> {
    check_flags(flags, NON_BLOCKING)?;
    let options = StreamOptions { non_blocking: flags == NON_BLOCKING, priority };
    stream.set_with(|| Ok(Gpus::get()?.streams.insert(call.context()?.create_stream(options)?)))
}

pub fn cudaStreamDestroy(_: Call, stream: usize) -> Result<()> {
    Gpus::get()?.streams.remove(stream)
}

pub fn cudaStreamSynchronize(call: Call, stream: usize) -> Result<()> {
    call.stream(stream)?.stream.synchronize().wait()
}

pub fn cudaStreamQuery(call: Call, stream: usize) -> Result<()> {
    ready(call.stream(stream)?.stream.is_done().wait()?)
}

pub fn cudaStreamWaitEvent(call: Call, stream: usize, event: usize, flags: u32) -> Result<()> {
    check_flags(flags, 0)?;
    call.stream(stream)?.stream.wait_for(&*call.event(event)?).wait()
}

pub fn cudaStreamGetFlags(call: Call, stream: usize, flags: Out<u32>) -> Result<()> {
    flags.set(if call.stream(stream)?.options.non_blocking { NON_BLOCKING } else { 0 })
}

pub fn cudaStreamGetPriority(call: Call, stream: usize, priority: Out<i32>) -> Result<()> {
    priority.set(call.stream(stream)?.options.priority)
}

pub fn cudaStreamGetDevice(call: Call, stream: usize, ordinal: Out<i32>) -> Result<()> {
    ordinal.set(call.stream(stream)?.ordinal)
}

/// No capture can be begun, so none is ever under way.
pub fn cudaStreamIsCapturing(call: Call, stream: usize, status: Out<u32>) -> Result<()> {
    call.stream(stream).and_then(|_| status.set(0))
}

pub fn cudaDeviceGetStreamPriorityRange(call: Call, least: Out<i32>, greatest: Out<i32>) -> Result<()> {
    call.context()?;
    least.offer(*STREAM_PRIORITIES.end());
    greatest.offer(*STREAM_PRIORITIES.start());
    Ok(())
}
