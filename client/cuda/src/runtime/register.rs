//! The calls that a compiler adds to announce a program's device code.

use std::ffi::c_char;

use simgpu::{CudaCode, Result};

use super::Call;
use crate::abi::fatbin::{Embedded, Wrapper};
use crate::abi::{In, Out};
use crate::exports::{Plain, exports};
use crate::report;
use crate::state::{Gpus, code};

exports![
    __cudaRegisterFatBinary,
    __cudaRegisterFatBinaryEnd,
    __cudaUnregisterFatBinary,
    __cudaRegisterFunction,
    __cudaRegisterVar,
    __cudaRegisterManagedVar,
    __cudaInitModule,
    __cudaGetKernel,
    cudaGetKernel,
];

fn __cudaRegisterFatBinary(_: Call, wrapper: In<Wrapper>) -> Plain<usize> {
    crate::capability::note_embedded_code();
    Plain(code::register_binary(code::Binary::Embedded(Embedded::new(wrapper))))
}

/// Modules load at first use, and old compilers do not call this, so nothing waits for it.
fn __cudaRegisterFatBinaryEnd(_: Call, _binary: usize) -> Plain<()> {
    Plain(())
}

fn __cudaUnregisterFatBinary(_: Call, binary: usize) -> Plain<()> {
    code::unregister_binary(binary);
    Plain(())
}

/// The arguments after the name say nothing that the PTX does not.
fn __cudaRegisterFunction(_: Call, binary: usize, host: usize, _device: usize, name: In<c_char>) -> Result<()> {
    name.text().map(|name| code::register_symbol(binary, host, name))
}
use __cudaRegisterFunction as __cudaRegisterVar;

pub fn __cudaRegisterManagedVar(
    _: Call,
    binary: usize,
    pointer: Out<u64>,
    _device: usize,
    name: In<c_char>,
) -> Result<()> {
    code::register_symbol(binary, pointer.0.addr(), name.text()?);
    code::register_managed(binary, pointer.lasting()?, name.text()?);
    Ok(())
}

/// Host code calls this before it uses a managed variable, which it then does whatever the answer.
pub fn __cudaInitModule(call: Call, binary: usize) -> Plain<bool> {
    let loaded = call.context().and_then(|context| Gpus::get()?.module(context, binary));
    Plain(
        loaded.inspect_err(|error| report::say_once(&format!("cannot set up __managed__ variables: {error}"))).is_ok(),
    )
}

/// A kernel's handle is the address of its host function, so that either serves wherever CUDA takes both.
pub fn cudaGetKernel(_: Call, kernel: Out<usize>, host: usize) -> Result<()> {
    code::symbol(host, CudaCode::InvalidDeviceFunction)?;
    kernel.set(host)
}
use cudaGetKernel as __cudaGetKernel;
