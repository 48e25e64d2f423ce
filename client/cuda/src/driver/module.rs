//! Modules. Each is registered as a program's own code is, so that the runtime's functions take its kernels.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::Mutex;

use simgpu::proto::Bytes;
use simgpu::{CudaCode, Module, Result};

use super::image;
use super::log::Log;
use super::owner::Thing;
use crate::abi::{In, Out, invalid};
use crate::exports::exports;
use crate::runtime::Call;
use crate::state::code::{self, Binary};
use crate::state::{Context, Gpus, handles, lock};

exports![
    cuModuleLoad,
    cuModuleLoadData,
    cuModuleLoadDataEx,
    cuModuleLoadFatBinary,
    cuModuleUnload,
    cuModuleGetLoadingMode,
    cuModuleGetFunction,
    cuModuleGetFunctionCount,
    cuModuleEnumerateFunctions,
    cuModuleGetGlobal_v2,
];

/// By handle. A binary's own is an address, which a later one may get too.
static MODULES: Mutex<BTreeMap<usize, Entry>> = Mutex::new(BTreeMap::new());

struct Entry {
    binary: usize,
    /// The handles of the kernels that have been asked for.
    kernels: BTreeMap<String, usize>,
}

/// Loads the code on one device now, so that the caller hears what is wrong with it, and on others when they use it.
pub fn load(device: &Context, images: Vec<Bytes>) -> Result<usize> {
    let binary = code::register_binary(Binary::Images(images));
    Gpus::get()?.module(device, binary).inspect_err(|_| code::unregister_binary(binary))?;
    let handle = handles::fresh();
    lock(&MODULES).insert(handle, Entry { binary, kernels: BTreeMap::new() });
    Ok(handle)
}

pub fn unload(handle: usize) -> Result<()> {
    let binary = entry(handle, |entry| entry.binary)?;
    if lock(&MODULES).remove(&handle).is_some() {
        code::unregister_binary(binary);
    }
    Ok(())
}

fn entry<T>(handle: usize, read: impl FnOnce(&mut Entry) -> T) -> Result<T> {
    lock(&MODULES).get_mut(&handle).map(read).ok_or_else(|| {
        CudaCode::InvalidResourceHandle.error(format!("{handle:#x} is no module or library, or it has been unloaded"))
    })
}

/// The module that holds a kernel.
pub fn holding(kernel: usize) -> Result<usize> {
    let (binary, _) = code::symbol(kernel, CudaCode::InvalidResourceHandle)?;
    let found = lock(&MODULES).iter().find(|(_, entry)| entry.binary == binary).map(|(&handle, _)| handle);
    found.ok_or_else(|| CudaCode::SymbolNotFound.error("the kernel is part of the program, not of a loaded module"))
}

pub fn loaded(call: Call, handle: usize) -> Result<Module> {
    Gpus::get()?.module(call.context()?, entry(handle, |entry| entry.binary)?)
}

fn kernel(module: usize, name: &str) -> Result<usize> {
    entry(module, |Entry { binary, kernels }| {
        let handle = *kernels.entry(name.to_owned()).or_insert_with(handles::fresh);
        code::register_symbol(*binary, handle, name.to_owned());
        handle
    })
}

fn load_here(call: Call, module: Out<usize>, images: Vec<Bytes>) -> Result<()> {
    module.set_with(|| load(call.context()?, images).inspect(|&handle| Thing::Module(handle).keep()))
}

fn cuModuleLoad(call: Call, module: Out<usize>, path: In<c_char>) -> Result<()> {
    load_here(call, module, image::in_file(path)?)
}

fn cuModuleLoadData(call: Call, module: Out<usize>, code: In<u8>) -> Result<()> {
    load_here(call, module, image::at(code)?)
}
use cuModuleLoadData as cuModuleLoadFatBinary;

fn cuModuleLoadDataEx(
    call: Call,
    module: Out<usize>,
    code: In<u8>,
    count: u32,
    options: In<u32>,
    values: Out<usize>,
) -> Result<()> {
    Log::new(count, options, values)?.record(|| cuModuleLoadData(call, module, code))
}

fn cuModuleUnload(call: Call, module: usize) -> Result<()> {
    Thing::Module(module).destroy(call)
}

/// Kernels are compiled at their first launch.
fn cuModuleGetLoadingMode(_: Call, mode: Out<u32>) -> Result<()> {
    const LAZY: u32 = 2;
    mode.set(LAZY)
}

pub fn cuModuleGetFunction(call: Call, function: Out<usize>, module: usize, name: In<c_char>) -> Result<()> {
    let name = name.text()?;
    if name.is_empty() {
        return Err(invalid("the kernel's name is empty"));
    }
    loaded(call, module)?.kernel(&name)?;
    function.set(kernel(module, &name)?)
}

pub fn cuModuleGetFunctionCount(call: Call, count: Out<u32>, module: usize) -> Result<()> {
    count.set(loaded(call, module)?.info().kernels.len() as u32)
}

pub fn cuModuleEnumerateFunctions(call: Call, functions: Out<usize>, most: u32, module: usize) -> Result<()> {
    for (index, info) in loaded(call, module)?.info().kernels.iter().take(most as usize).enumerate() {
        functions.at(index).set(kernel(module, &info.name)?)?;
    }
    Ok(())
}

pub fn cuModuleGetGlobal_v2(
    call: Call,
    address: Out<u64>,
    bytes: Out<usize>,
    module: usize,
    name: In<c_char>,
) -> Result<()> {
    let (module, name) = (loaded(call, module)?, name.text()?);
    if module.info().kernels.iter().any(|kernel| kernel.name == name) {
        return Err(invalid(format!("{name} is a kernel, and not a variable")));
    }
    let variable = module.variable(&name)?;
    if address.is_null() && bytes.is_null() {
        return Err(invalid("there is room for neither the address nor the size"));
    }
    address.offer(variable.address);
    bytes.offer(variable.bytes());
    Ok(())
}
