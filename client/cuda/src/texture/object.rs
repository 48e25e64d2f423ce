//! Texture and surface objects.

use std::collections::BTreeMap;
use std::sync::Mutex;

use simgpu::{Buffer, CudaCode, Op, Result, StreamOptions};

use super::descriptor::Image;
use super::format::Format;
use super::limits;
use super::structs::{ARRAY, Reserved, Resource, Sampling, View};
use crate::abi::{ChannelFormat, In, Out, invalid};
use crate::exports::exports;
use crate::runtime::Call;
use crate::state::{Gpus, lock};

exports![
    cudaCreateTextureObject,
    cudaDestroyTextureObject,
    cudaGetTextureObjectResourceDesc_abi12,
    cudaGetTextureObjectResourceDesc_abi13,
    cudaGetTextureObjectResourceViewDesc_abi12,
    cudaGetTextureObjectResourceViewDesc_abi13,
    cudaGetTextureObjectTextureDesc,
    cudaCreateSurfaceObject,
    cudaDestroySurfaceObject,
    cudaGetSurfaceObjectResourceDesc_abi12,
    cudaGetSurfaceObjectResourceDesc_abi13,
    cudaDeviceGetTexture1DLinearMaxWidth,
];

/// By the address of its descriptor.
static OBJECTS: Mutex<BTreeMap<u64, Object>> = Mutex::new(BTreeMap::new());

struct Object {
    description: Description,
    ordinal: i32,
    /// Dropping it frees it after the work that is queued.
    _descriptor: Buffer<u8>,
}

/// What an object was made from.
#[derive(Clone, Copy)]
pub(super) struct Description {
    pub usage: Usage,
    pub resource: Resource,
    pub sampling: Sampling,
    pub view: Option<View>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Usage {
    Texture,
    Surface,
}

impl Description {
    pub fn texture(resource: Resource, sampling: Sampling, view: In<View>) -> Self {
        Self { usage: Usage::Texture, resource, sampling, view: view.get().ok().copied() }
    }

    /// The manual asks for `cudaArraySurfaceLoadStore`, but NVIDIA's own samples leave it out.
    pub fn surface(resource: Resource) -> Result<Self> {
        if resource.kind != ARRAY {
            return Err(invalid("a surface's resource must be an array"));
        }
        Ok(Self { usage: Usage::Surface, resource, sampling: Sampling::default(), view: None })
    }

    pub fn of(handle: u64, usage: Usage) -> Result<Self> {
        let found = lock(&OBJECTS).get(&handle).map(|object| object.description).filter(|found| found.usage == usage);
        found.ok_or_else(|| invalid(format!("{handle:#x} is no {usage:?} object, or it has been destroyed")))
    }

    pub fn create(self, call: Call) -> Result<u64> {
        let context = call.context()?;
        let bytes = Image::of(context, &self.resource, self.view.as_ref())?.descriptor(&self.sampling)?;
        let descriptor = context.device.alloc(bytes.len()).wait()?;
        // A stream of its own neither waits for the program's work nor joins a capture.
        let stream = context.device.create_stream(StreamOptions { non_blocking: true, ..Default::default() }).wait()?;
        stream.write(&descriptor, 0, &bytes).wait()?;
        stream.synchronize().wait()?;
        let handle = descriptor.address();
        lock(&OBJECTS).insert(handle, Object { description: self, ordinal: context.ordinal, _descriptor: descriptor });
        Ok(handle)
    }

    pub fn view(self) -> Result<View> {
        self.view.ok_or_else(|| invalid("the texture object was made with no resource view"))
    }
}

fn destroy(handle: u64, usage: Usage) -> Result<()> {
    if handle != 0 {
        Description::of(handle, usage)?;
        lock(&OBJECTS).remove(&handle);
    }
    Ok(())
}

pub(super) fn forget_device(ordinal: i32) {
    lock(&OBJECTS).retain(|_, object| object.ordinal != ordinal);
}

fn cudaCreateTextureObject(
    call: Call,
    texture: Out<u64>,
    resource: In<Resource>,
    sampling: In<Sampling>,
    view: In<View>,
) -> Result<()> {
    texture.set_with(|| {
        let resource = resource.get()?;
        let sampling = sampling.get().map_err(|error| CudaCode::InvalidResourceHandle.error(error.message))?;
        // The driver API has no read mode, so only this one can ask for too much.
        Image::of(call.context()?, resource, view.get().ok())?.check_read_mode(sampling)?;
        Description::texture(*resource, *sampling, view).create(call)
    })
}

fn cudaCreateSurfaceObject(call: Call, surface: Out<u64>, resource: In<Resource>) -> Result<()> {
    surface.set_with(|| Description::surface(*resource.get()?)?.create(call))
}

pub fn cudaDestroyTextureObject(_: Call, texture: u64) -> Result<()> {
    destroy(texture, Usage::Texture)
}

pub fn cudaDestroySurfaceObject(_: Call, surface: u64) -> Result<()> {
    destroy(surface, Usage::Surface)
}

fn cudaGetTextureObjectResourceDesc_abi12(_: Call, resource: Out<Resource>, texture: u64) -> Result<()> {
    resource.set(Description::of(texture, Usage::Texture)?.resource)
}

fn cudaGetTextureObjectResourceDesc_abi13(_: Call, resource: Out<Reserved<Resource, 20>>, texture: u64) -> Result<()> {
    resource.set(Description::of(texture, Usage::Texture)?.resource.into())
}

fn cudaGetSurfaceObjectResourceDesc_abi12(_: Call, resource: Out<Resource>, surface: u64) -> Result<()> {
    resource.set(Description::of(surface, Usage::Surface)?.resource)
}

fn cudaGetSurfaceObjectResourceDesc_abi13(_: Call, resource: Out<Reserved<Resource, 20>>, surface: u64) -> Result<()> {
    resource.set(Description::of(surface, Usage::Surface)?.resource.into())
}

fn cudaGetTextureObjectResourceViewDesc_abi12(_: Call, view: Out<View>, texture: u64) -> Result<()> {
    view.set(Description::of(texture, Usage::Texture)?.view()?)
}

pub(super) fn cudaGetTextureObjectResourceViewDesc_abi13(
    _: Call,
    view: Out<Reserved<View, 16>>,
    texture: u64,
) -> Result<()> {
    view.set(Description::of(texture, Usage::Texture)?.view()?.into())
}

fn cudaGetTextureObjectTextureDesc(_: Call, sampling: Out<Sampling>, texture: u64) -> Result<()> {
    sampling.set(Description::of(texture, Usage::Texture)?.sampling)
}

pub(super) fn cudaDeviceGetTexture1DLinearMaxWidth(
    _: Call,
    width: Out<usize>,
    format: In<ChannelFormat>,
    device: i32,
) -> Result<()> {
    Format::from_runtime(format.get()?)?;
    width.set(limits(Gpus::get()?.context(device)?).max_1d_linear as usize)
}
