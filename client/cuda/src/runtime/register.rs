//! The calls that a compiler adds to announce a program's device code.

use std::ffi::c_char;

use simgpu::{CudaCode, Result};

use super::Call;
use crate::abi::fatbin::{Embedded, Wrapper};
use crate::abi::{In, Out};
use crate::exports::{Plain, exports};
use crate::state::code;

exports![
    __cudaRegisterFatBinary,
    __cudaRegisterFatBinaryEnd,
    __cudaUnregisterFatBinary,
    __cudaRegisterFunction,
    __cudaRegisterVar,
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

/// A kernel's handle is the address of its host function, so that either serves wherever CUDA takes both.
pub fn cudaGetKernel(_: Call, kernel: Out<usize>, host: usize) -> Result<()> {
    code::symbol(host, CudaCode::InvalidDeviceFunction)?;
    kernel.set(host)
}
use cudaGetKernel as __cudaGetKernel;
