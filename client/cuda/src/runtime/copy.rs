//! Copies and memsets.

use simgpu::{CudaCode, Result};

use super::Call;
use crate::abi::Pointer;
use crate::exports::exports;
use crate::state::Gpus;
use crate::state::copy::{Extent, Side, Transfer};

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
pub const HOST_TO_HOST: u32 = 0;
pub const HOST_TO_DEVICE: u32 = 1;
pub const DEVICE_TO_HOST: u32 = 2;
pub const DEVICE_TO_DEVICE: u32 = 3;
pub const DEFAULT: u32 = 4;
pub const ANY: &[u32] = &[HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, DEFAULT];

/// The stream of an asynchronous copy, or `None` for a synchronous one.
pub type On = Option<usize>;

/// Whether `kind`, which must be one of `allowed`, says that the destination and the source are on a device.
pub fn direction(kind: u32, allowed: &[u32]) -> Result<(bool, bool)> {
    if !allowed.contains(&kind) {
        return Err(CudaCode::InvalidMemcpyDirection.error(format!("{kind} is not a direction for this copy")));
    }
    Ok((matches!(kind, HOST_TO_DEVICE | DEVICE_TO_DEVICE), matches!(kind, DEVICE_TO_HOST | DEVICE_TO_DEVICE)))
}

fn copy(call: Call, transfer: Transfer, on: On) -> Result<()> {
    let queue = call.stream(on.unwrap_or(0))?;
    Gpus::get()?.transfer(&queue.stream, transfer, on.is_some())
}

/// A copy between two pointers, each with its pitch.
pub fn pitched(to: (Pointer, usize), from: (Pointer, usize), extent: Extent, kind: u32) -> Result<Transfer> {
    if extent.0 == 0 {
        return Ok(Transfer::EMPTY);
    }
    let (to_device, from_device) = direction(kind, ANY)?;
    Ok(Transfer::flat(Side::new(to.0, to.1, to_device), Side::new(from.0, from.1, from_device), extent))
}

fn rows(call: Call, to: (Pointer, usize), from: (Pointer, usize), extent: Extent, kind: u32, on: On) -> Result<()> {
    copy(call, pitched(to, from, extent, kind)?, on)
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

pub fn cudaMemcpyPeer(
    call: Call,
    to: Pointer,
    to_device: i32,
    from: Pointer,
    from_device: i32,
    bytes: usize,
) -> Result<()> {
    between_devices(call, [to_device, from_device], || cudaMemcpy(call, to, from, bytes, DEVICE_TO_DEVICE))
}

/// Puts a copy on the default stream after the earlier work of two devices, and before their later work.
pub fn between_devices(call: Call, ordinals: [i32; 2], copy: impl FnOnce() -> Result<()>) -> Result<()> {
    let gpus = Gpus::get()?;
    ordinals.into_iter().try_for_each(|ordinal| gpus.synchronize_device(gpus.context(ordinal)?))?;
    copy()?;
    gpus.synchronize_stream(&call.stream(0)?.stream)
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

pub fn to_symbol(call: Call, symbol: usize, from: Pointer, bytes: usize, offset: usize, kind: u32) -> Result<Transfer> {
    if bytes == 0 {
        return Ok(Transfer::EMPTY);
    }
    let (_, from_device) = direction(kind, &[HOST_TO_DEVICE, DEVICE_TO_DEVICE, DEFAULT])?;
    Ok(Transfer::flat(variable(call, symbol, offset, bytes)?, Side::new(from, bytes, from_device), (bytes, 1)))
}

pub fn from_symbol(call: Call, to: Pointer, symbol: usize, bytes: usize, offset: usize, kind: u32) -> Result<Transfer> {
    if bytes == 0 {
        return Ok(Transfer::EMPTY);
    }
    let (to_device, _) = direction(kind, &[DEVICE_TO_HOST, DEVICE_TO_DEVICE, DEFAULT])?;
    Ok(Transfer::flat(Side::new(to, bytes, to_device), variable(call, symbol, offset, bytes)?, (bytes, 1)))
}

pub fn cudaMemcpyToSymbol(
    call: Call,
    symbol: usize,
    from: Pointer,
    bytes: usize,
    offset: usize,
    kind: u32,
) -> Result<()> {
    copy(call, to_symbol(call, symbol, from, bytes, offset, kind)?, None)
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
    copy(call, to_symbol(call, symbol, from, bytes, offset, kind)?, Some(stream))
}

pub fn cudaMemcpyFromSymbol(
    call: Call,
    to: Pointer,
    symbol: usize,
    bytes: usize,
    offset: usize,
    kind: u32,
) -> Result<()> {
    copy(call, from_symbol(call, to, symbol, bytes, offset, kind)?, None)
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
    copy(call, from_symbol(call, to, symbol, bytes, offset, kind)?, Some(stream))
}

pub fn cudaMemset(call: Call, to: Pointer, value: i32, bytes: usize) -> Result<()> {
    cudaMemset2D(call, to, bytes, value, bytes, 1)
}

pub fn cudaMemsetAsync(call: Call, to: Pointer, value: i32, bytes: usize, stream: usize) -> Result<()> {
    cudaMemset2DAsync(call, to, bytes, value, bytes, 1, stream)
}

pub fn cudaMemset2D(call: Call, to: Pointer, pitch: usize, value: i32, width: usize, height: usize) -> Result<()> {
    cudaMemset2DAsync(call, to, pitch, value, width, height, 0)?;
    Gpus::get()?.await_fill(&call.stream(0)?.stream, to.address())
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
