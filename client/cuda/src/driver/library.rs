//! Libraries and their kernels. A library is a module that belongs to no context, and shares its handles.

use std::ffi::c_char;

use simgpu::proto::Bytes;
use simgpu::{CudaCode, Result};

use super::log::Log;
use super::{function, image, module};
use crate::abi::{In, Out};
use crate::current;
use crate::exports::exports;
use crate::runtime::{self, Call};
use crate::state::{Gpus, code};

exports![
    cuLibraryLoadData,
    cuLibraryLoadFromFile,
    cuLibraryUnload,
    cuLibraryGetModule,
    cuLibraryGetKernel,
    cuLibraryGetKernelCount,
    cuLibraryEnumerateKernels,
    cuLibraryGetGlobal,
    cuLibraryGetManaged,
    cuKernelGetFunction,
    cuKernelGetLibrary,
    cuKernelGetName,
    cuKernelGetAttribute,
    cuKernelSetAttribute,
    cuKernelSetCacheConfig,
    cuKernelGetParamInfo,
    cuKernelGetParamCount,
    cudaLibraryLoadData,
    cudaLibraryLoadFromFile,
    cudaLibraryUnload,
    cudaLibraryGetKernel,
    cudaLibraryGetKernelCount,
    cudaLibraryEnumerateKernels,
    cudaLibraryGetGlobal,
    cudaLibraryGetManaged,
    cudaGetFuncBySymbol
];

use super::function::{cuFuncGetModule as cuKernelGetLibrary, cuFuncGetName as cuKernelGetName};
use super::module::{cuModuleGetGlobal_v2 as cuLibraryGetGlobal, cuModuleGetGlobal_v2 as cuLibraryGetManaged};

// The runtime's names for the same functions.
use self::{
    cuKernelGetFunction as cudaGetFuncBySymbol, cuLibraryEnumerateKernels as cudaLibraryEnumerateKernels,
    cuLibraryGetGlobal as cudaLibraryGetGlobal, cuLibraryGetKernel as cudaLibraryGetKernel,
    cuLibraryGetKernelCount as cudaLibraryGetKernelCount, cuLibraryGetManaged as cudaLibraryGetManaged,
    cuLibraryLoadData as cudaLibraryLoadData, cuLibraryLoadFromFile as cudaLibraryLoadFromFile,
    cuLibraryUnload as cudaLibraryUnload,
};

fn on_device<T>(ordinal: i32, body: impl FnOnce() -> Result<T>) -> Result<T> {
    current::within(Gpus::get()?.context(ordinal)?.primary.handle, body)
}

/// For a question that needs no context, and that any device can answer.
fn anywhere<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    on_device(current::device().map_or(0, |device| device.ordinal), body)
}

fn load(call: Call, library: Out<usize>, log: Log, read: impl FnOnce() -> Result<Vec<Bytes>>) -> Result<()> {
    log.record(|| library.set_with(|| anywhere(|| module::load(call.context()?, read()?))))
}

/// The arguments after the count only spare the driver a copy of the code.
fn cuLibraryLoadData(
    call: Call,
    library: Out<usize>,
    code: In<u8>,
    options: In<u32>,
    values: Out<usize>,
    count: u32,
) -> Result<()> {
    load(call, library, Log::new(count, options, values)?, || image::at(code))
}

fn cuLibraryLoadFromFile(
    call: Call,
    library: Out<usize>,
    path: In<c_char>,
    options: In<u32>,
    values: Out<usize>,
    count: u32,
) -> Result<()> {
    load(call, library, Log::new(count, options, values)?, || image::in_file(path))
}

fn cuLibraryUnload(_: Call, library: usize) -> Result<()> {
    module::unload(library)
}

fn cuLibraryGetModule(call: Call, module: Out<usize>, library: usize) -> Result<()> {
    module::loaded(call, library).and_then(|_| module.set(library))
}

fn cuLibraryGetKernel(call: Call, kernel: Out<usize>, library: usize, name: In<c_char>) -> Result<()> {
    anywhere(|| module::cuModuleGetFunction(call, kernel, library, name))
}

fn cuLibraryGetKernelCount(call: Call, count: Out<u32>, library: usize) -> Result<()> {
    anywhere(|| module::cuModuleGetFunctionCount(call, count, library))
}

fn cuLibraryEnumerateKernels(call: Call, kernels: Out<usize>, most: u32, library: usize) -> Result<()> {
    anywhere(|| module::cuModuleEnumerateFunctions(call, kernels, most, library))
}

fn cuKernelGetFunction(call: Call, function: Out<usize>, kernel: usize) -> Result<()> {
    call.context()?;
    code::symbol(kernel, CudaCode::InvalidResourceHandle).and_then(|_| function.set(kernel))
}

fn cuKernelGetAttribute(call: Call, value: Out<i32>, attribute: u32, kernel: usize, ordinal: i32) -> Result<()> {
    on_device(ordinal, || function::cuFuncGetAttribute(call, value, attribute, kernel))
}

fn cuKernelSetAttribute(call: Call, attribute: u32, value: i32, kernel: usize, ordinal: i32) -> Result<()> {
    on_device(ordinal, || runtime::function::cudaFuncSetAttribute(call, kernel, attribute, value))
}

fn cuKernelSetCacheConfig(call: Call, kernel: usize, cache: u32, ordinal: i32) -> Result<()> {
    on_device(ordinal, || runtime::function::cudaFuncSetCacheConfig(call, kernel, cache))
}

fn cuKernelGetParamInfo(call: Call, kernel: usize, index: usize, offset: Out<usize>, size: Out<usize>) -> Result<()> {
    anywhere(|| runtime::function::cudaFuncGetParamInfo(call, kernel, index, offset, size))
}

fn cuKernelGetParamCount(call: Call, kernel: usize, count: Out<usize>) -> Result<()> {
    anywhere(|| runtime::function::cudaFuncGetParamCount(call, kernel, count))
}
