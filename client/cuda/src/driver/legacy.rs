//! Launches as they were before CUDA 4: the block's shape and the arguments are first set on the function.

use std::collections::BTreeMap;
use std::sync::Mutex;

use simgpu::{CudaCode, Result};

use super::launch::with_packed;
use crate::abi::{Dim3, In, invalid};
use crate::exports::exports;
use crate::runtime::{Call, launch};
use crate::state::{code, lock};

exports![
    cuFuncSetBlockShape,
    cuFuncSetSharedSize,
    cuParamSetSize,
    cuParamSeti,
    cuParamSetf,
    cuParamSetv,
    cuLaunch,
    cuLaunchGrid,
    cuLaunchGridAsync,
];

/// The most that these functions have ever taken.
const MAX_PARAM_BYTES: usize = 4096;

static PREPARED: Mutex<BTreeMap<usize, Prepared>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Default)]
struct Prepared {
    block: [u32; 3],
    shared_bytes: u32,
    params: Vec<u8>,
}

fn prepare<T>(call: Call, function: usize, change: impl FnOnce(&mut Prepared) -> T) -> Result<T> {
    call.function(function)?;
    let mut prepared = lock(&PREPARED);
    if !prepared.contains_key(&function) && prepared.len().is_power_of_two() {
        prepared.retain(|&function, _| code::symbol(function, CudaCode::InvalidResourceHandle).is_ok());
    }
    Ok(change(prepared.entry(function).or_default()))
}

fn set(call: Call, function: usize, offset: u32, bytes: &[u8]) -> Result<()> {
    let (start, end) = (offset as usize, offset as usize + bytes.len());
    if end > MAX_PARAM_BYTES {
        return Err(invalid(format!("a kernel's arguments have at most {MAX_PARAM_BYTES} bytes")));
    }
    prepare(call, function, |Prepared { params, .. }| {
        params.resize(end.max(params.len()), 0);
        params[start..end].copy_from_slice(bytes);
    })
}

fn cuFuncSetBlockShape(call: Call, function: usize, x: u32, y: u32, z: u32) -> Result<()> {
    prepare(call, function, |prepared| prepared.block = [x, y, z])
}

fn cuFuncSetSharedSize(call: Call, function: usize, bytes: u32) -> Result<()> {
    prepare(call, function, |prepared| prepared.shared_bytes = bytes)
}

fn cuParamSetSize(call: Call, function: usize, bytes: u32) -> Result<()> {
    set(call, function, bytes, &[])
}

fn cuParamSeti(call: Call, function: usize, offset: u32, value: u32) -> Result<()> {
    set(call, function, offset, &value.to_le_bytes())
}

fn cuParamSetf(call: Call, function: usize, offset: u32, value: f32) -> Result<()> {
    set(call, function, offset, &value.to_le_bytes())
}

fn cuParamSetv(call: Call, function: usize, offset: u32, value: In<u8>, bytes: u32) -> Result<()> {
    set(call, function, offset, value.slice(bytes as usize)?)
}

fn cuLaunch(call: Call, function: usize) -> Result<()> {
    cuLaunchGrid(call, function, 1, 1)
}

fn cuLaunchGrid(call: Call, function: usize, width: u32, height: u32) -> Result<()> {
    cuLaunchGridAsync(call, function, width, height, 0)
}

fn cuLaunchGridAsync(call: Call, function: usize, width: u32, height: u32, stream: usize) -> Result<()> {
    let Prepared { block, shared_bytes, params } = prepare(call, function, |prepared| prepared.clone())?;
    let (grid, block) = (Dim3([width, height, 1]), Dim3(block));
    with_packed(call, function, &params, |arguments| {
        launch::cudaLaunchKernel(call, function, grid, block, arguments, shared_bytes as usize, stream)
    })
}
