//! Memory in three dimensions.

use std::sync::Arc;

use simgpu::Result;

use super::Call;
use super::copy::{ANY, DEVICE_TO_DEVICE, On, between_devices, direction};
use super::memory::cudaMallocPitch;
use crate::abi::volume::{Memcpy3D, Memcpy3DPeer, Operand, PitchedPointer, Size3};
use crate::abi::{In, Out, invalid};
use crate::exports::exports;
use crate::state::Gpus;
use crate::state::copy::{Side, Transfer};
use crate::texture::Array;

exports![
    cudaMalloc3D,
    cudaMemset3D,
    cudaMemset3DAsync,
    cudaMemcpy3D,
    cudaMemcpy3DAsync,
    cudaMemcpy3DPeer,
    cudaMemcpy3DPeerAsync,
];

pub fn cudaMalloc3D(call: Call, into: Out<PitchedPointer>, Size3([width, height, depth]): Size3) -> Result<()> {
    into.set_with(|| {
        let mut made = PitchedPointer { width, height, ..PitchedPointer::default() };
        cudaMallocPitch(
            call,
            Out(&raw mut made.address),
            Out(&raw mut made.pitch),
            width,
            height.saturating_mul(depth),
        )?;
        Ok(made)
    })
}

fn pitched(pointer: PitchedPointer, on_device: bool) -> Side {
    Side { address: pointer.address, pitch: pointer.pitch, slice_rows: pointer.height, on_device }
}

pub fn cudaMemset3D(call: Call, to: PitchedPointer, value: i32, extent: Size3) -> Result<()> {
    cudaMemset3DAsync(call, to, value, extent, 0)?;
    Gpus::get()?.await_fill(&call.stream(0)?.stream, to.address)
}

pub fn cudaMemset3DAsync(call: Call, to: PitchedPointer, value: i32, extent: Size3, stream: usize) -> Result<()> {
    let (gpus, queue, to, Size3([width, height, depth])) =
        (Gpus::get()?, call.stream(stream)?, pitched(to, true), extent);
    // Unlike a copy, a memset has no code of its own for a bad pitch.
    let whole = Transfer { to, from: to, extent: (width, height), slices: depth };
    let mut parts = gpus.parts(whole).map_err(|error| invalid(error.message))?;
    parts.try_for_each(|(to, _, extent)| gpus.fill(&queue.stream, to, extent, &[value as u8]))
}

/// The operand's array, unless it is a pointer.
fn array(operand: &Operand) -> Result<Option<Arc<Array>>> {
    match (operand.array, operand.pointer.address) {
        (0, 1..) => Ok(None),
        (handle @ 1.., 0) => Array::get(handle).map(Some),
        _ => Err(invalid("each side of a copy is either an array or a pointer")),
    }
}

/// Where a copy of so many bytes, rows and slices starts in one operand.
fn side(operand: &Operand, extent: [usize; 3], on_device: bool) -> Result<Side> {
    let [x, y, z] = operand.position.0;
    let Some(array) = array(operand)? else {
        let (row_bytes, pitch) = (extent[0], operand.pointer.pitch);
        if pitch.checked_sub(row_bytes).is_some_and(|room| x > room) {
            return Err(invalid(format!("{row_bytes} bytes from column {x} do not fit in a pitch of {pitch}")));
        }
        return Ok(pitched(operand.pointer, on_device).moved([x, y, z]));
    };
    let window = array.window([x.saturating_mul(array.texel_bytes()), y, z], extent)?;
    Ok(Side { slice_rows: window.slice_rows, ..Side::new(window.pointer, window.pitch, true) })
}

/// The width counts texels if either side is an array, and otherwise bytes.
pub fn transfer(copy: &Memcpy3D) -> Result<Transfer> {
    if copy.extent.0.contains(&0) {
        return Ok(Transfer::EMPTY);
    }
    let (to_device, from_device) = direction(copy.kind, ANY)?;
    let unit = match [array(&copy.to)?, array(&copy.from)?].map(|array| array.map(|array| array.texel_bytes())) {
        [Some(to), Some(from)] if to != from => return Err(invalid("the two arrays have texels of different sizes")),
        [to, from] => to.or(from).unwrap_or(1),
    };
    let Size3([width, rows, slices]) = copy.extent;
    let extent @ [row_bytes, ..] = [width.saturating_mul(unit), rows, slices];
    let (to, from) = (side(&copy.to, extent, to_device)?, side(&copy.from, extent, from_device)?);
    Ok(Transfer { to, from, extent: (row_bytes, rows), slices })
}

fn copy(call: Call, copy: &Memcpy3D, on: On) -> Result<()> {
    let queue = call.stream(on.unwrap_or(0))?;
    Gpus::get()?.transfer(&queue.stream, transfer(copy)?, on.is_some())
}

pub fn cudaMemcpy3D(call: Call, params: In<Memcpy3D>) -> Result<()> {
    copy(call, params.get()?, None)
}

pub fn cudaMemcpy3DAsync(call: Call, params: In<Memcpy3D>, stream: usize) -> Result<()> {
    copy(call, params.get()?, Some(stream))
}

pub fn cudaMemcpy3DPeer(call: Call, params: In<Memcpy3DPeer>) -> Result<()> {
    let devices = params.get().map(|params| [params.to_device, params.from_device])?;
    between_devices(call, devices, || cudaMemcpy3DPeerAsync(call, params, 0))
}

pub fn cudaMemcpy3DPeerAsync(call: Call, params: In<Memcpy3DPeer>, stream: usize) -> Result<()> {
    let &Memcpy3DPeer { from, from_device, to, to_device, extent } = params.get()?;
    Gpus::get()?.context(to_device).and(Gpus::get()?.context(from_device))?;
    copy(call, &Memcpy3D { from, to, extent, kind: DEVICE_TO_DEVICE }, Some(stream))
}
