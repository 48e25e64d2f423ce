//! Devices. A `CUdevice` is the device's ordinal.

use simgpu::{DeviceProperties, Result};

use crate::abi::Out;
use crate::abi::attributes::{Attribute, attribute};
use crate::capability;
use crate::exports::exports;
use crate::runtime::Call;
use crate::state::Gpus;

exports![
    cuDeviceGet,
    cuDeviceGetName,
    cuDeviceGetUuid,
    cuDeviceGetUuid_v2,
    cuDeviceTotalMem_v2,
    cuDeviceComputeCapability,
    cuDeviceGetProperties,
];

fn card(ordinal: i32) -> Result<&'static DeviceProperties> {
    Ok(Gpus::get()?.context(ordinal)?.device.properties())
}

fn cuDeviceGet(_: Call, device: Out<i32>, ordinal: i32) -> Result<()> {
    card(ordinal).and_then(|_| device.set(ordinal))
}

fn cuDeviceGetName(_: Call, name: Out<u8>, room: i32, ordinal: i32) -> Result<()> {
    name.set_text(&card(ordinal)?.name, room.max(0) as usize).map(drop)
}

fn cuDeviceGetUuid(_: Call, uuid: Out<[u8; 16]>, ordinal: i32) -> Result<()> {
    uuid.set(card(ordinal)?.uuid.first_chunk().copied().unwrap_or_default())
}
use cuDeviceGetUuid as cuDeviceGetUuid_v2;

fn cuDeviceTotalMem_v2(_: Call, bytes: Out<u64>, ordinal: i32) -> Result<()> {
    bytes.set(card(ordinal)?.total_memory_bytes)
}

fn cuDeviceComputeCapability(_: Call, major: Out<u32>, minor: Out<u32>, ordinal: i32) -> Result<()> {
    let reported = capability::reported(card(ordinal)?)?;
    major.set(reported.0).and(minor.set(reported.1))
}

fn cuDeviceGetProperties(_: Call, properties: Out<u32>, ordinal: i32) -> Result<()> {
    use Attribute::*;
    /// `CUdevprop`.
    const FIELDS: [Attribute; 14] = [
        MaxThreadsPerBlock,
        MaxBlockDimX,
        MaxBlockDimY,
        MaxBlockDimZ,
        MaxGridDimX,
        MaxGridDimY,
        MaxGridDimZ,
        MaxSharedMemoryPerBlock,
        TotalConstantMemory,
        WarpSize,
        MaxPitch,
        MaxRegistersPerBlock,
        ClockRate,
        TextureAlignment,
    ];
    let device = &Gpus::get()?.context(ordinal)?.device;
    FIELDS.into_iter().enumerate().try_for_each(|(index, id)| properties.at(index).set(attribute(device, id as u32)?))
}
