//! Making streams and events. Their other functions are the runtime's.

use simgpu::Result;

use super::owner::{Thing, make};
use crate::abi::Out;
use crate::current;
use crate::exports::exports;
use crate::runtime::{Call, event, stream};

exports![
    cuStreamCreate,
    cuStreamCreateWithPriority,
    cuStreamDestroy,
    cuStreamDestroy_v2,
    cuStreamGetCtx,
    cuStreamGetCtx_v2,
    cuEventCreate,
    cuEventDestroy,
    cuEventDestroy_v2,
];

use self::{cuEventDestroy as cuEventDestroy_v2, cuStreamDestroy as cuStreamDestroy_v2};

fn cuStreamCreate(call: Call, stream: Out<usize>, flags: u32) -> Result<()> {
    cuStreamCreateWithPriority(call, stream, flags, 0)
}

fn cuStreamCreateWithPriority(call: Call, made: Out<usize>, flags: u32, priority: i32) -> Result<()> {
    make(made, Thing::Stream, |made| stream::cudaStreamCreateWithPriority(call, made, flags, priority))
}

fn cuStreamDestroy(call: Call, stream: usize) -> Result<()> {
    Thing::Stream(stream).destroy(call)
}

fn cuStreamGetCtx(call: Call, stream: usize, context: Out<usize>) -> Result<()> {
    const LAST_DEFAULT_STREAM: usize = 2;
    let ordinal = call.stream(stream)?.ordinal;
    context.set(if stream <= LAST_DEFAULT_STREAM { current::handle() } else { Thing::Stream(stream).owner(ordinal)? })
}

fn cuStreamGetCtx_v2(call: Call, stream: usize, context: Out<usize>, green_context: Out<usize>) -> Result<()> {
    context.offer(Out::catch(|context| cuStreamGetCtx(call, stream, context))?);
    green_context.offer(0);
    Ok(())
}

fn cuEventCreate(call: Call, made: Out<usize>, flags: u32) -> Result<()> {
    make(made, Thing::Event, |made| event::cudaEventCreateWithFlags(call, made, flags))
}

fn cuEventDestroy(call: Call, event: usize) -> Result<()> {
    Thing::Event(event).destroy(call)
}
