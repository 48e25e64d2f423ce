//! Launches, whose arguments come one by one or packed.

use simgpu::{CudaCode, Result};

use crate::abi::{Arguments, Dim3, In, LaunchAttribute, LaunchConfig, invalid};
use crate::exports::exports;
use crate::runtime::{Call, launch};

exports![cuLaunchKernel, cuLaunchKernelEx, cuLaunchCooperativeKernel];

/// A launch's `void **extra`: keys and values, up to a null key.
pub type Extra = In<usize>;

/// `CUlaunchConfig`.
#[repr(C)]
pub struct Config {
    pub grid: Dim3,
    pub block: Dim3,
    pub shared_bytes: u32,
    pub stream: usize,
    pub attributes: In<LaunchAttribute>,
    pub attribute_count: u32,
}

/// Gives `body` the address of each of a kernel's arguments, from whichever form the caller chose.
pub fn with_arguments<T>(
    call: Call,
    function: usize,
    arguments: Arguments,
    extra: Extra,
    body: impl FnOnce(Arguments) -> Result<T>,
) -> Result<T> {
    const BUFFER: usize = 1;
    const BUFFER_BYTES: usize = 2;
    if extra.is_null() {
        return body(arguments);
    }
    if !arguments.is_null() {
        return Err(invalid("a launch takes kernelParams or extra, not both"));
    }
    let (mut buffer, mut bytes) = (In::<u8>(std::ptr::null()), 0);
    for index in (0..).step_by(2) {
        let value = || extra.slice(index + 2).map(|words| std::ptr::with_exposed_provenance::<u8>(words[index + 1]));
        match extra.slice(index + 1)?[index] {
            0 => break,
            BUFFER => buffer = In(value()?),
            BUFFER_BYTES => bytes = *In(value()?.cast::<usize>()).get()?,
            key => return Err(invalid(format!("{key:#x} is no key of a launch's extra options"))),
        }
    }
    // As on a card, a buffer may be too short, but not too long.
    let (mut packed, wanted) = (buffer.slice(bytes)?.to_vec(), call.function(function)?.kernel.info().param_bytes);
    if bytes > (wanted as usize).next_multiple_of(8) {
        return Err(
            CudaCode::LaunchOutOfResources.error(format!("the kernel takes {wanted} bytes of arguments, not {bytes}"))
        );
    }
    packed.resize(wanted as usize, 0);
    with_packed(call, function, &packed, body)
}

pub fn with_packed<T>(
    call: Call,
    function: usize,
    packed: &[u8],
    body: impl FnOnce(Arguments) -> Result<T>,
) -> Result<T> {
    let function = call.function(function)?;
    let kernel = function.kernel.info();
    let arguments = kernel.params.iter().map(|param| {
        packed.get(param.offset as usize..(param.offset + param.size) as usize).map(|bytes| In(bytes.as_ptr()))
    });
    let arguments = arguments.collect::<Option<Vec<_>>>().ok_or_else(|| {
        invalid(format!("{} takes {} bytes of arguments, not {}", kernel.name, kernel.param_bytes, packed.len()))
    })?;
    In::lend(&arguments, body)
}

fn cuLaunchKernel(
    call: Call,
    function: usize,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared: u32,
    stream: usize,
    arguments: Arguments,
    extra: Extra,
) -> Result<()> {
    let (grid, block) = (Dim3([grid_x, grid_y, grid_z]), Dim3([block_x, block_y, block_z]));
    with_arguments(call, function, arguments, extra, |arguments| {
        launch::cudaLaunchKernel(call, function, grid, block, arguments, shared as usize, stream)
    })
}

fn cuLaunchCooperativeKernel(
    call: Call,
    function: usize,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared: u32,
    stream: usize,
    arguments: Arguments,
) -> Result<()> {
    let (grid, block) = (Dim3([grid_x, grid_y, grid_z]), Dim3([block_x, block_y, block_z]));
    launch::cudaLaunchCooperativeKernel(call, function, grid, block, arguments, shared as usize, stream)
}

fn cuLaunchKernelEx(call: Call, config: In<Config>, function: usize, arguments: Arguments, extra: Extra) -> Result<()> {
    let &Config { grid, block, shared_bytes, stream, ref attributes, attribute_count } = config.get()?;
    let (shared_bytes, attributes) = (shared_bytes as usize, In(attributes.0));
    let config = [LaunchConfig { grid, block, shared_bytes, stream, attributes, attribute_count }];
    with_arguments(call, function, arguments, extra, |arguments| {
        In::lend(&config, |config| launch::cudaLaunchKernelExC(call, config, function, arguments))
    })
}
