//! Starting the driver, and finding its functions by name.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_void};

use simgpu::{CudaCode, Result};

use crate::abi::{In, Out, check_flags, invalid};
use crate::exports::{Plain, exports};
use crate::runtime::Call;
use crate::runtime::device::{cudaDriverGetVersion, cudaRuntimeGetVersion};
use crate::state::Gpus;

exports![
    cuInit,
    cuGetProcAddress,
    cuGetProcAddress_v2,
    cuGetExportTable,
    cudaGetDriverEntryPoint,
    cudaGetDriverEntryPointByVersion
];

const FUNCTIONS: &str = include_str!("../../faces/driver.txt");

// `CUdriverProcAddressQueryResult`.
const FOUND: u32 = 0;
const NOT_FOUND: u32 = 1;

fn cuInit(_: Call, flags: u32) -> Result<()> {
    check_flags(flags, 0)?;
    Gpus::get().map(drop)
}

/// The exported name that `name` stands for in a version of CUDA.
fn exported(name: &str, version: u32, per_thread: bool) -> Option<String> {
    let mut newest_first = FUNCTIONS.lines().rev().filter_map(|line| line.strip_prefix(name));
    newest_first.find_map(|rest| {
        let mut words = rest.split(' ');
        let revision = words.next().filter(|revision| revision.is_empty() || revision.starts_with("_v"))?;
        let since = words.clone().find_map(|word| word.strip_prefix('@')?.parse().ok()).unwrap_or(0);
        let suffix = words.find(|word| per_thread && word.starts_with('_')).unwrap_or("");
        (since <= version).then(|| [name, revision, suffix].concat())
    })
}

/// The face's own export, so that a function with no implementation still refuses by name.
fn address(exported: String) -> Option<*mut c_void> {
    let name = CString::new(exported).ok()?;
    // SAFETY: both names are C strings. The face is never closed, so its addresses stay good.
    let address = unsafe {
        let face = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY);
        if face.is_null() { face } else { libc::dlsym(face, name.as_ptr()) }
    };
    (!address.is_null()).then_some(address)
}

fn cuGetProcAddress_v2(
    call: Call,
    name: In<c_char>,
    function: Out<*mut c_void>,
    version: u32,
    flags: u64,
    status: Out<u32>,
) -> Result<()> {
    let per_thread = match flags {
        0 => call.per_thread,
        1 => false,
        2 => true,
        _ => return Err(invalid(format!("{flags:#x} names no kind of default stream"))),
    };
    if version > Out::catch(|ours| cudaDriverGetVersion(call, ours))? {
        return Err(invalid(format!("CUDA version {version} is newer than this driver")));
    }
    let found = exported(&name.text()?, version, per_thread).and_then(address);
    status.offer(if found.is_some() { FOUND } else { NOT_FOUND });
    function.set(found.unwrap_or_default())
}

fn cuGetProcAddress(call: Call, name: In<c_char>, function: Out<*mut c_void>, version: u32, flags: u64) -> Result<()> {
    match Out::catch(|status| cuGetProcAddress_v2(call, name, function, version, flags, status))? {
        FOUND => Ok(()),
        _ => Err(CudaCode::SymbolNotFound.error(format!("the driver has no function {}", name.text()?))),
    }
}

/// The runtime's way to the driver's functions, which the caller may use without `cuInit`.
fn cudaGetDriverEntryPointByVersion(
    call: Call,
    name: In<c_char>,
    function: Out<*mut c_void>,
    version: u32,
    flags: u64,
    status: Out<u32>,
) -> Result<()> {
    Gpus::get()?;
    cuGetProcAddress_v2(call, name, function, version, flags, status)
}

fn cudaGetDriverEntryPoint(
    call: Call,
    name: In<c_char>,
    function: Out<*mut c_void>,
    flags: u64,
    status: Out<u32>,
) -> Result<()> {
    let version = Out::catch(|version| cudaRuntimeGetVersion(call, version))?;
    cudaGetDriverEntryPointByVersion(call, name, function, version, flags, status)
}

/// These tables are private to NVIDIA. Its compilers ask for one and carry on without it, so the refusal is quiet
/// unless the caller cannot.
fn cuGetExportTable(_: Call, table: Out<usize>, _id: usize) -> Plain<u32> {
    table.offer(0);
    crate::adopt::explain_private_request();
    Plain(CudaCode::NotSupported as u32)
}
