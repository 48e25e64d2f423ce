//! Choosing among devices, and their access to one another's memory.

use std::ffi::c_char;

use simgpu::{CudaCode, Result};

use super::Call;
use super::device::cudaSetDevice;
use crate::abi::{In, Out, check_flags, invalid};
use crate::capability;
use crate::exports::exports;
use crate::state::{Context, Gpus, lock};

exports![
    cudaDeviceCanAccessPeer,
    cudaDeviceEnablePeerAccess,
    cudaDeviceDisablePeerAccess,
    cudaDeviceGetP2PAttribute,
    cudaDeviceGetPCIBusId,
    cudaDeviceGetByPCIBusId,
    cudaChooseDevice,
    cudaSetValidDevices,
];

fn are_peers(one: i32, other: i32) -> Result<bool> {
    let unified = |ordinal| Gpus::get()?.context(ordinal).map(|context| context.device.properties().unified_addressing);
    Ok(unified(one)? & unified(other)? && one != other)
}

pub fn cudaDeviceCanAccessPeer(_: Call, can: Out<u32>, ordinal: i32, peer: i32) -> Result<()> {
    can.set(are_peers(ordinal, peer)?.into())
}

/// A kernel can reach every device's memory even without this.
pub fn cudaDeviceEnablePeerAccess(call: Call, peer: i32, flags: u32) -> Result<()> {
    check_flags(flags, 0)?;
    let context = call.context()?;
    if !are_peers(context.ordinal, peer)? {
        let message = format!("device {peer} is no peer of device {}", context.ordinal);
        return Err(CudaCode::PeerAccessUnsupported.error(message));
    }
    let peers = &mut lock(&context.settings).peers;
    if peers.contains(&peer) {
        return Err(CudaCode::PeerAccessAlreadyEnabled.error(format!("access to device {peer} is enabled already")));
    }
    peers.push(peer);
    Ok(())
}

pub fn cudaDeviceDisablePeerAccess(call: Call, peer: i32) -> Result<()> {
    Gpus::get()?.context(peer)?;
    let removed = lock(&call.context()?.settings).peers.extract_if(.., |enabled| *enabled == peer).next();
    removed
        .map(drop)
        .ok_or_else(|| CudaCode::PeerAccessNotEnabled.error(format!("access to device {peer} is not enabled")))
}

pub fn cudaDeviceGetP2PAttribute(_: Call, value: Out<u32>, attribute: u32, from: i32, to: i32) -> Result<()> {
    let peers = are_peers(from, to)?;
    match attribute {
        _ if from == to => Err(CudaCode::InvalidDevice.error("a device has no link to itself")),
        // Every link has the best rank, and none has only some of the atomics.
        1 | 5 => value.set(0),
        // Access, atomics and arrays.
        2..=4 => value.set(peers.into()),
        _ => Err(invalid(format!("there is no link attribute {attribute}"))),
    }
}

fn bus(context: &Context) -> u32 {
    context.device.properties().pool_index + 1
}

pub fn cudaDeviceGetPCIBusId(_: Call, text: Out<u8>, room: i32, ordinal: i32) -> Result<()> {
    let id = format!("0000:{:02X}:00.0", bus(Gpus::get()?.context(ordinal)?));
    let written = text.set_text(&id, room.max(0) as usize)?;
    if written == id.len() { Ok(()) } else { Err(invalid(format!("{room} bytes cannot hold {id}"))) }
}

pub fn cudaDeviceGetByPCIBusId(_: Call, ordinal: Out<i32>, text: In<c_char>) -> Result<()> {
    let text = text.text()?;
    let (place, function) = text.split_once('.').unwrap_or((&text, "0"));
    let numbers: Option<Vec<_>> = place.split(':').chain([function]).map(|n| u32::from_str_radix(n, 16).ok()).collect();
    let wanted = match numbers.as_deref() {
        Some(&[domain, bus, device, function]) => [domain, bus, device, function],
        Some(&[bus, device, function]) => [0, bus, device, function],
        _ => return Err(invalid(format!("{text:?} is not [DOMAIN:]BUS:DEVICE[.FUNCTION]"))),
    };
    let found = Gpus::get()?.contexts.iter().find(|context| [0, bus(context), 0, 0] == wanted);
    ordinal.set(found.ok_or_else(|| CudaCode::InvalidDevice.error(format!("there is no device at {text}")))?.ordinal)
}

/// The first device with at least the compute capability asked for, or else the one that comes closest.
pub fn cudaChooseDevice(_: Call, ordinal: Out<i32>, properties: In<[u32; 92]>) -> Result<()> {
    // In every layout of `cudaDeviceProp`, these words are `major` and `minor`.
    let &[.., major, minor] = properties.get()?;
    let mut best = (0, (0, 0));
    for context in &Gpus::get()?.contexts {
        let offered = capability::reported(context.device.properties())?.min((major, minor));
        if offered > best.1 {
            best = (context.ordinal, offered);
        }
    }
    ordinal.set(best.0)
}

/// No device is ever busy, so the first in the list is the one to use.
pub fn cudaSetValidDevices(call: Call, ordinals: In<i32>, count: i32) -> Result<()> {
    let ordinals = ordinals.slice(count.try_into().map_err(|_| invalid("a list cannot have a negative length"))?)?;
    ordinals.iter().try_for_each(|&ordinal| Gpus::get()?.context(ordinal).map(drop))?;
    if ordinals.len() > Gpus::get()?.contexts.len() {
        return Err(invalid(format!("there are fewer than {count} devices")));
    }
    ordinals.first().map_or(Ok(()), |&first| cudaSetDevice(call, first))
}
