//! Every way to launch a kernel.

use simgpu::{CudaCode, Launch, Result};

use super::Call;
use super::attribute::{COOPERATIVE, hint};
use crate::abi::{Arguments, Dim3, In, LaunchConfig, Out, invalid};
use crate::exports::exports;
use crate::state::Gpus;
use crate::state::thread::{self, Configured};

exports![
    cudaLaunchKernel,
    __cudaLaunchKernel,
    cudaLaunchCooperativeKernel,
    cudaLaunchKernelExC,
    __cudaPushCallConfiguration,
    __cudaPopCallConfiguration,
    cudaConfigureCall,
    cudaSetupArgument,
    cudaLaunch,
];

/// No card takes more bytes of parameters.
const MAX_PARAM_BYTES: usize = 32 << 10;

pub fn shape(grid: Dim3, block: Dim3, shared_bytes: usize) -> Launch {
    Launch::new(grid.0, block.0).shared_bytes(shared_bytes.try_into().unwrap_or(u32::MAX))
}

fn launch(call: Call, host: usize, launch: Launch, arguments: Arguments, stream: usize) -> Result<()> {
    let (function, queue) = (call.function(host)?, call.stream(stream)?);
    Gpus::get()?.launch(&queue, &function, launch, arguments.pack(function.kernel.info())?)
}

pub fn cudaLaunchKernel(
    call: Call,
    host: usize,
    grid: Dim3,
    block: Dim3,
    arguments: Arguments,
    shared: usize,
    stream: usize,
) -> Result<()> {
    launch(call, host, shape(grid, block, shared), arguments, stream)
}
use cudaLaunchKernel as __cudaLaunchKernel;

pub fn cudaLaunchCooperativeKernel(
    call: Call,
    host: usize,
    grid: Dim3,
    block: Dim3,
    arguments: Arguments,
    shared: usize,
    stream: usize,
) -> Result<()> {
    launch(call, host, shape(grid, block, shared).cooperative(true), arguments, stream)
}

pub fn cudaLaunchKernelExC(call: Call, config: In<LaunchConfig>, host: usize, arguments: Arguments) -> Result<()> {
    let config = config.get()?;
    let mut wanted = shape(config.grid, config.block, config.shared_bytes);
    for attribute in config.attributes.slice(config.attribute_count as usize)? {
        match attribute.id {
            COOPERATIVE => wanted.cooperative = attribute.value[0] != 0,
            id => _ = hint(id)?,
        }
    }
    launch(call, host, wanted, arguments, config.stream)
}

fn configured() -> Result<Configured> {
    thread::pop().ok_or_else(|| CudaCode::MissingConfiguration.error("a kernel was called without <<<grid, block>>>"))
}

fn __cudaPushCallConfiguration(_: Call, grid: Dim3, block: Dim3, shared: usize, stream: usize) -> Result<()> {
    thread::push(Configured { launch: shape(grid, block, shared), stream, params: Vec::new() });
    Ok(())
}
use __cudaPushCallConfiguration as cudaConfigureCall;

fn __cudaPopCallConfiguration(
    _: Call,
    grid: Out<Dim3>,
    block: Out<Dim3>,
    shared: Out<usize>,
    stream: Out<usize>,
) -> Result<()> {
    let configured = configured()?;
    grid.set(Dim3(configured.launch.grid.0))?;
    block.set(Dim3(configured.launch.block.0))?;
    shared.set(configured.launch.shared_bytes as usize)?;
    stream.set(configured.stream)
}

pub fn cudaSetupArgument(_: Call, argument: In<u8>, bytes: usize, offset: usize) -> Result<()> {
    let mut configured = configured()?;
    let end = offset.checked_add(bytes).filter(|&end| end <= MAX_PARAM_BYTES);
    let end = end.ok_or_else(|| invalid(format!("no kernel has {bytes} bytes of parameters at offset {offset}")))?;
    configured.params.resize(end.max(configured.params.len()), 0);
    configured.params[offset..end].copy_from_slice(argument.slice(bytes)?);
    thread::push(configured);
    Ok(())
}

pub fn cudaLaunch(call: Call, host: usize) -> Result<()> {
    let Configured { launch, stream, mut params } = configured()?;
    let (function, queue) = (call.function(host)?, call.stream(stream)?);
    // The arguments end with the last one's bytes, and the parameters may end with padding.
    if let Some(last) = function.kernel.info().params.last()
        && params.len() == (last.offset + last.size) as usize
    {
        params.resize(function.kernel.info().param_bytes as usize, 0);
    }
    Gpus::get()?.launch(&queue, &function, launch, params)
}
