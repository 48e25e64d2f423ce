//! Copies and memsets.

use simgpu::{CudaCode, Op, Result};

use super::Call;
use crate::abi::Pointer;
use crate::exports::exports;
use crate::state::Gpus;
use crate::state::copy::{Extent, Side};

exports![
    cudaMemcpy,
    cudaMemcpyAsync,
    cudaMemcpy2D,
    cudaMemcpy2DAsync,
    cudaMemcpyPeer,
    cudaMemcpyPeerAsync,
    cudaMemcpyToSymbol,
    cudaMemcpyToSymbolAsync,
    cudaMemcpyFromSymbol,
    cudaMemcpyFromSymbolAsync,
    cudaMemset,
    cudaMemsetAsync,
    cudaMemset2D,
    cudaMemset2DAsync,
];

// `cudaMemcpyKind`.
const HOST_TO_HOST: u32 = 0;
const HOST_TO_DEVICE: u32 = 1;
const DEVICE_TO_HOST: u32 = 2;
const DEVICE_TO_DEVICE: u32 = 3;
const DEFAULT: u32 = 4;
const ANY: &[u32] = &[HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, DEFAULT];

/// The stream of an asynchronous copy, or `None` for a synchronous one.
type On = Option<usize>;

/// Whether `kind`, which must be one of `allowed`, says that the destination and the source are on a device.
fn direction(kind: u32, allowed: &[u32]) -> Result<(bool, bool)> {
    if !allowed.contains(&kind) {
        return Err(CudaCode::InvalidMemcpyDirection.error(format!("{kind} is not a direction for this copy")));
    }
    Ok((matches!(kind, HOST_TO_DEVICE | DEVICE_TO_DEVICE), matches!(kind, DEVICE_TO_HOST | DEVICE_TO_DEVICE)))
}

fn copy(call: Call, to: Side, from: Side, extent: Extent, on: On) -> Result<()> {
    Gpus::get()?.copy(&call.stream(on.unwrap_or(0))?.stream, to, from, extent, on.is_some())
}

fn rows(call: Call, to: (Pointer, usize), from: (Pointer, usize), extent: Extent, kind: u32, on: On) -> Result<()> {
    let (to_device, from_device) = direction(kind, ANY)?;
    copy(call, Side::new(to.0, to.1, to_device), Side::new(from.0, from.1, from_device), extent, on)
}

pub fn cudaMemcpy(call: Call, to: Pointer, from: Pointer, bytes: usize, kind: u32) -> Result<()> {
    rows(call, (to, bytes), (from, bytes), (bytes, 1), kind, None)
}

pub fn cudaMemcpyAsync(call: Call, to: Pointer, from: Pointer, bytes: usize, kind: u32, stream: usize) -> Result<()> {
    rows(call, (to, bytes), (from, bytes), (bytes, 1), kind, Some(stream))
}

pub fn cudaMemcpy2D(
    call: Call,
    to: Pointer,
    to_pitch: usize,
    from: Pointer,
    from_pitch: usize,
    width: usize,
    height: usize,
    kind: u32,
) -> Result<()> {
    rows(call, (to, to_pitch), (from, from_pitch), (width, height), kind, None)
}

pub fn cudaMemcpy2DAsync(
    call: Call,
    to: Pointer,
    to_pitch: usize,
    from: Pointer,
    from_pitch: usize,
    width: usize,
    height: usize,
    kind: u32,
    stream: usize,
) -> Result<()> {
    rows(call, (to, to_pitch), (from, from_pitch), (width, height), kind, Some(stream))
}

/// It comes after the earlier work of both devices, and before their later work.
pub fn cudaMemcpyPeer(
    call: Call,
    to: Pointer,
    to_device: i32,
    from: Pointer,
    from_device: i32,
    bytes: usize,
) -> Result<()> {
    let gpus = Gpus::get()?;
    gpus.context(to_device)?.device.synchronize().wait()?;
    gpus.context(from_device)?.device.synchronize().wait()?;
    cudaMemcpy(call, to, from, bytes, DEVICE_TO_DEVICE)?;
    call.stream(0)?.stream.synchronize().wait()
}

pub fn cudaMemcpyPeerAsync(
    call: Call,
    to: Pointer,
    to_device: i32,
    from: Pointer,
    from_device: i32,
    bytes: usize,
    stream: usize,
) -> Result<()> {
    Gpus::get()?.context(to_device).and(Gpus::get()?.context(from_device))?;
    cudaMemcpyAsync(call, to, from, bytes, DEVICE_TO_DEVICE, stream)
}

fn variable(call: Call, symbol: usize, offset: usize, bytes: usize) -> Result<Side> {
    Side::in_variable(Gpus::get()?.variable(call.context()?, symbol)?, offset, bytes)
}

fn to_symbol(call: Call, symbol: usize, from: Pointer, bytes: usize, offset: usize, kind: u32, on: On) -> Result<()> {
    let (_, from_device) = direction(kind, &[HOST_TO_DEVICE, DEVICE_TO_DEVICE, DEFAULT])?;
    copy(call, variable(call, symbol, offset, bytes)?, Side::new(from, bytes, from_device), (bytes, 1), on)
}

fn from_symbol(call: Call, to: Pointer, symbol: usize, bytes: usize, offset: usize, kind: u32, on: On) -> Result<()> {
    let (to_device, _) = direction(kind, &[DEVICE_TO_HOST, DEVICE_TO_DEVICE, DEFAULT])?;
    copy(call, Side::new(to, bytes, to_device), variable(call, symbol, offset, bytes)?, (bytes, 1), on)
}

pub fn cudaMemcpyToSymbol(
    call: Call,
    symbol: usize,
    from: Pointer,
    bytes: usize,
    offset: usize,
    kind: u32,
) -> Result<()> {
    to_symbol(call, symbol, from, bytes, offset, kind, None)
}

pub fn cudaMemcpyToSymbolAsync(
    call: Call,
    symbol: usize,
    from: Pointer,
    bytes: usize,
    offset: usize,
    kind: u32,
    stream: usize,
) -> Result<()> {
    to_symbol(call, symbol, from, bytes, offset, kind, Some(stream))
}

pub fn cudaMemcpyFromSymbol(
    call: Call,
    to: Pointer,
    symbol: usize,
    bytes: usize,
    offset: usize,
    kind: u32,
) -> Result<()> {
    from_symbol(call, to, symbol, bytes, offset, kind, None)
}

pub fn cudaMemcpyFromSymbolAsync(
    call: Call,
    to: Pointer,
    symbol: usize,
    bytes: usize,
    offset: usize,
    kind: u32,
    stream: usize,
) -> Result<()> {
    from_symbol(call, to, symbol, bytes, offset, kind, Some(stream))
}

pub fn cudaMemset(call: Call, to: Pointer, value: i32, bytes: usize) -> Result<()> {
    cudaMemsetAsync(call, to, value, bytes, 0)
}

pub fn cudaMemsetAsync(call: Call, to: Pointer, value: i32, bytes: usize, stream: usize) -> Result<()> {
    cudaMemset2DAsync(call, to, bytes, value, bytes, 1, stream)
}

pub fn cudaMemset2D(call: Call, to: Pointer, pitch: usize, value: i32, width: usize, height: usize) -> Result<()> {
    cudaMemset2DAsync(call, to, pitch, value, width, height, 0)
}

pub fn cudaMemset2DAsync(
    call: Call,
    to: Pointer,
    pitch: usize,
    value: i32,
    width: usize,
    height: usize,
    stream: usize,
) -> Result<()> {
    Gpus::get()?.fill(&call.stream(stream)?.stream, Side::new(to, pitch, true), (width, height), &[value as u8])
}
