//! The driver API's arrays and objects, as conversions to and from the runtime's descriptions.

use simgpu::Result;

use super::array::{Array, Shape, cudaGetMipmappedArrayLevel};
use super::format::Format;
use super::object::{self, Description, Usage};
use super::structs::{DriverArray, DriverArray3d, DriverSampling, Reserved, Resource, Sampling, View};
use crate::abi::volume::Size3;
use crate::abi::{ChannelFormat, In, Out, check_flags};
use crate::driver::owner::{Thing, make};
use crate::exports::exports;
use crate::runtime::Call;

exports![
    cuArrayCreate_v2,
    cuArray3DCreate_v2,
    cuArrayGetDescriptor_v2,
    cuArray3DGetDescriptor_v2,
    cuArrayDestroy,
    cuMipmappedArrayCreate,
    cuMipmappedArrayGetLevel,
    cuMipmappedArrayDestroy,
    cuTexObjectCreate,
    cuTexObjectGetResourceDesc,
    cuTexObjectGetResourceViewDesc,
    cuTexObjectGetTextureDesc,
    cuTexObjectDestroy,
    cuSurfObjectCreate,
    cuSurfObjectGetResourceDesc,
    cuSurfObjectDestroy,
    cuDeviceGetTexture1DLinearMaxWidth,
];

// `CU_TRSF_*`.
const READ_AS_INTEGER: u32 = 0x01;
const NORMALISED_COORDINATES: u32 = 0x02;
const SRGB: u32 = 0x10;
const EXACT_TRILINEAR: u32 = 0x20;
const SEAMLESS: u32 = 0x40;

type DriverResource = Resource<[u32; 2]>;
type WholeResource = Reserved<DriverResource, 24>;

impl DriverSampling {
    pub fn to_runtime(self) -> Result<Sampling> {
        let DriverSampling { address_modes, filter, flags, mipmapping, border, .. } = self;
        check_flags(flags, READ_AS_INTEGER | NORMALISED_COORDINATES | SRGB | EXACT_TRILINEAR | SEAMLESS)?;
        let has = |flag| u32::from(flags & flag != 0);
        Ok(Sampling {
            address_modes,
            filter,
            normalised_reads: 1 - has(READ_AS_INTEGER),
            srgb: has(SRGB),
            border,
            normalised_coordinates: has(NORMALISED_COORDINATES),
            mipmapping,
            exact_trilinear: has(EXACT_TRILINEAR),
            seamless: has(SEAMLESS),
        })
    }
}

fn shape(array: &DriverArray3d) -> Result<Shape> {
    Ok(Shape { format: Format::from_driver(array.format)?, extent: array.extent.0, flags: array.flags })
}

fn resource(resource: In<DriverResource>) -> Result<Resource> {
    let resource = *resource.get()?;
    let format = resource.is_memory().then(|| Format::from_driver(resource.format)).transpose()?;
    Ok(resource.with_format(format.map(Format::to_runtime).unwrap_or_default()))
}

fn resource_of(handle: u64, usage: Usage) -> Result<WholeResource> {
    let resource = Description::of(handle, usage)?.resource;
    let format = resource.is_memory().then(|| Format::from_runtime(&resource.format)).transpose()?;
    Ok(resource.with_format(format.map(Format::to_driver).unwrap_or_default()).into())
}

fn cuArrayCreate_v2(call: Call, array: Out<usize>, description: In<DriverArray>) -> Result<()> {
    let &DriverArray { width, height, format } = description.get()?;
    let description = DriverArray3d { extent: Size3([width, height, 0]), format, flags: 0 };
    In::lend(&[description], |description| cuArray3DCreate_v2(call, array, description))
}

fn cuArray3DCreate_v2(call: Call, array: Out<usize>, description: In<DriverArray3d>) -> Result<()> {
    make(array, Thing::Array, |array| array.set(shape(description.get()?)?.allocate(call)?))
}

fn cuArrayGetDescriptor_v2(_: Call, description: Out<DriverArray>, array: usize) -> Result<()> {
    let Shape { format, extent: [width, height, _], .. } = Array::get(array)?.shape;
    description.set(DriverArray { width, height, format: format.to_driver() })
}

fn cuArray3DGetDescriptor_v2(_: Call, description: Out<DriverArray3d>, array: usize) -> Result<()> {
    let Shape { format, extent, flags } = Array::get(array)?.shape;
    description.set(DriverArray3d { extent: Size3(extent), format: format.to_driver(), flags })
}

fn cuArrayDestroy(call: Call, array: usize) -> Result<()> {
    Thing::Array(array).destroy(call)
}

fn cuMipmappedArrayCreate(call: Call, mipmap: Out<usize>, description: In<DriverArray3d>, levels: u32) -> Result<()> {
    make(mipmap, Thing::Mipmap, |mipmap| mipmap.set(shape(description.get()?)?.allocate_levels(call, levels)?))
}

fn cuMipmappedArrayGetLevel(call: Call, array: Out<usize>, mipmap: usize, level: u32) -> Result<()> {
    cudaGetMipmappedArrayLevel(call, array, mipmap, level)
}

fn cuMipmappedArrayDestroy(call: Call, mipmap: usize) -> Result<()> {
    Thing::Mipmap(mipmap).destroy(call)
}

fn cuTexObjectCreate(
    call: Call,
    texture: Out<u64>,
    source: In<DriverResource>,
    sampling: In<DriverSampling>,
    view: In<View>,
) -> Result<()> {
    let description = Description::texture(resource(source)?, sampling.get()?.to_runtime()?, view);
    make(texture, Thing::Texture, |texture| texture.set(description.create(call)?))
}

fn cuTexObjectGetTextureDesc(_: Call, result: Out<DriverSampling>, texture: u64) -> Result<()> {
    let sampling = Description::of(texture, Usage::Texture)?.sampling;
    let Sampling { address_modes, filter, mipmapping, border, .. } = sampling;
    let switches = [
        (sampling.normalised_reads == 0, READ_AS_INTEGER),
        (sampling.normalised_coordinates != 0, NORMALISED_COORDINATES),
        (sampling.srgb != 0, SRGB),
        (sampling.exact_trilinear != 0, EXACT_TRILINEAR),
        (sampling.seamless != 0, SEAMLESS),
    ];
    let flags = switches.into_iter().filter_map(|(on, flag)| on.then_some(flag)).sum();
    result.set(DriverSampling { address_modes, filter, flags, mipmapping, border, reserved: [0; 12] })
}

fn cuTexObjectGetResourceDesc(_: Call, resource: Out<WholeResource>, texture: u64) -> Result<()> {
    resource.set(resource_of(texture, Usage::Texture)?)
}

fn cuTexObjectGetResourceViewDesc(call: Call, view: Out<Reserved<View, 16>>, texture: u64) -> Result<()> {
    object::cudaGetTextureObjectResourceViewDesc_abi13(call, view, texture)
}

fn cuTexObjectDestroy(call: Call, texture: u64) -> Result<()> {
    Thing::Texture(texture).destroy(call)
}

fn cuSurfObjectCreate(call: Call, surface: Out<u64>, source: In<DriverResource>) -> Result<()> {
    make(surface, Thing::Surface, |surface| surface.set(Description::surface(resource(source)?)?.create(call)?))
}

fn cuSurfObjectGetResourceDesc(_: Call, resource: Out<WholeResource>, surface: u64) -> Result<()> {
    resource.set(resource_of(surface, Usage::Surface)?)
}

fn cuSurfObjectDestroy(call: Call, surface: u64) -> Result<()> {
    Thing::Surface(surface).destroy(call)
}

fn cuDeviceGetTexture1DLinearMaxWidth(
    call: Call,
    width: Out<usize>,
    format: u32,
    channels: u32,
    device: i32,
) -> Result<()> {
    let format: ChannelFormat = Format::from_driver([format, channels])?.to_runtime();
    In::lend(&[format], |format| object::cudaDeviceGetTexture1DLinearMaxWidth(call, width, format, device))
}
