//! Streams.

use std::ffi::c_void;

use simgpu::proto::STREAM_PRIORITIES;
use simgpu::{Result, StreamOptions};

use super::Call;
use super::error::ready;
use super::event::EXTERNAL;
use crate::abi::{Out, check_flags, invalid};
use crate::exports::exports;
use crate::state::Gpus;
use crate::state::order::HostCall;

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
    cudaStreamGetId,
    cudaStreamAddCallback,
    cudaLaunchHostFunc,
    cudaLaunchHostFunc_v2,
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
    let gpus = Gpus::get()?;
    let going = gpus.streams.get(stream)?;
    gpus.captures.forget_streams(|stream, _| stream == going.stream.handle());
    gpus.streams.remove(stream).and_then(|()| going.stream.device().check())
}

pub fn cudaStreamSynchronize(call: Call, stream: usize) -> Result<()> {
    let queue = call.stream(stream)?;
    Gpus::get()?.captures.forbid_wait(&queue.stream)?;
    Gpus::get()?.synchronize_stream(&queue.stream)
}

pub fn cudaStreamQuery(call: Call, stream: usize) -> Result<()> {
    let queue = call.stream(stream)?;
    ready(Gpus::get()?.is_stream_done(&queue.stream)?)
}

pub fn cudaStreamWaitEvent(call: Call, stream: usize, event: usize, flags: u32) -> Result<()> {
    check_flags(flags, EXTERNAL)?;
    let queue = call.stream(stream)?;
    Gpus::get()?.wait_for_event(&queue, event, flags == EXTERNAL)
}

pub fn cudaLaunchHostFunc(
    call: Call,
    stream: usize,
    function: Option<extern "C" fn(*mut c_void)>,
    data: usize,
) -> Result<()> {
    let queue = call.stream(stream)?;
    Gpus::get()?.launch_host(&queue.stream, HostCall { function, data }.checked()?)
}
// Its last argument says only how the thread that runs the function should wait for it.
pub use cudaLaunchHostFunc as cudaLaunchHostFunc_v2;

/// Unlike a host function, it is called even if the device fails, and is told the error.
pub fn cudaStreamAddCallback(
    call: Call,
    stream: usize,
    callback: Option<extern "C" fn(usize, u32, usize)>,
    data: usize,
    flags: u32,
) -> Result<()> {
    check_flags(flags, 0)?;
    let (queue, callback) = (call.stream(stream)?, callback.ok_or_else(|| invalid("the callback is null"))?);
    let code = |status: Result<()>| status.map_or_else(|error| error.cuda_code, |()| 0);
    Gpus::get()?.call_back(&queue.stream, move |status| callback(stream, code(status), data))
}

pub fn cudaStreamGetId(call: Call, stream: usize, id: Out<u64>) -> Result<()> {
    let queue = call.stream(stream)?;
    id.set((queue.ordinal as u64 + 1) << 32 | queue.stream.handle())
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

pub fn cudaDeviceGetStreamPriorityRange(call: Call, least: Out<i32>, greatest: Out<i32>) -> Result<()> {
    call.context()?;
    least.offer(*STREAM_PRIORITIES.end());
    greatest.offer(*STREAM_PRIORITIES.start());
    Ok(())
}
