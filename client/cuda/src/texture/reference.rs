//! The texture and surface references of old PTX. Each is a module's variable that holds a descriptor.

use std::ffi::c_char;
use std::sync::{LazyLock, Mutex};

use simgpu::proto::ALLOCATION_ALIGNMENT;
use simgpu::proto::texture::reference_variable;
use simgpu::{Op, Region, Result};

use super::array::Array;
use super::descriptor::Image;
use super::format::Format;
use super::structs::{ARRAY, DriverArray, DriverSampling, LINEAR, MIPMAP, PITCHED, Resource};
use crate::abi::{ChannelFormat, In, Out, invalid};
use crate::driver::module::loaded;
use crate::exports::exports;
use crate::runtime::Call;
use crate::runtime::device::cudaDeviceSynchronize;
use crate::state::handles::Handles;
use crate::state::lock;

exports![
    cuModuleGetTexRef,
    cuModuleGetSurfRef,
    cuParamSetTexRef,
    cuSurfRefSetArray,
    cuSurfRefGetArray,
    cuTexRefSetArray,
    cuTexRefGetArray,
    cuTexRefSetMipmappedArray,
    cuTexRefGetMipmappedArray,
    cuTexRefSetAddress_v2,
    cuTexRefSetAddress2D_v3,
    cuTexRefGetAddress_v2,
    cuTexRefSetFormat,
    cuTexRefGetFormat,
    cuTexRefSetAddressMode,
    cuTexRefGetAddressMode,
    cuTexRefSetBorderColor,
    cuTexRefSetFilterMode,
    cuTexRefGetFilterMode,
    cuTexRefSetFlags,
    cuTexRefGetFlags,
    cuTexRefSetMaxAnisotropy,
    cuTexRefSetMipmapFilterMode,
    cuTexRefSetMipmapLevelBias,
    cuTexRefSetMipmapLevelClamp,
];

static REFERENCES: LazyLock<Handles<Reference>> = LazyLock::new(|| Handles::new("texture or surface reference"));

struct Reference {
    module: usize,
    variable: String,
    binding: Mutex<Binding>,
}

#[derive(Clone, Copy)]
struct Binding {
    /// Its format is ignored, since the program may set that before or after.
    resource: Option<Resource>,
    format: Format,
    sampling: DriverSampling,
}

impl Binding {
    fn bind(&mut self, kind: u32, handle: u64, sizes: [usize; 3], format: Format) {
        (self.resource, self.format) =
            (Some(Resource { kind, handle, format: ChannelFormat::default(), sizes }), format);
    }

    fn bound(&self, kinds: &[u32]) -> Result<u64> {
        let resource = self.resource.filter(|resource| kinds.contains(&resource.kind));
        resource.map(|resource| resource.handle).ok_or_else(|| invalid("the reference is not bound to such a resource"))
    }

    fn address_mode(&mut self, axis: i32) -> Result<&mut u32> {
        self.sampling.address_modes.get_mut(axis as usize).ok_or_else(|| invalid(format!("there is no axis {axis}")))
    }
}

fn binding(reference: usize) -> Result<Binding> {
    Ok(*lock(&REFERENCES.get(reference)?.binding))
}

/// A change that fails leaves the reference as it was.
fn change(call: Call, reference: usize, edit: impl FnOnce(&mut Binding) -> Result<()>) -> Result<()> {
    let reference = REFERENCES.get(reference)?;
    let variable = loaded(call, reference.module)?.variable(&reference.variable)?;
    let mut binding = lock(&reference.binding);
    let mut changed = *binding;
    edit(&mut changed)?;
    let (context, sampling) = (call.context()?, changed.sampling.to_runtime()?);
    if let Some(resource) = changed.resource {
        let bytes =
            Image::of(context, &resource.with_format(changed.format.to_runtime()), None)?.descriptor(&sampling)?;
        // Kernels that are queued, on any stream, keep the binding that they were launched with.
        cudaDeviceSynchronize(call)?;
        context.legacy_stream.stream.write_region(Region::linear(variable.address, bytes.len()), &bytes).wait()?;
        cudaDeviceSynchronize(call)?;
    }
    *binding = changed;
    Ok(())
}

fn set(call: Call, reference: usize, edit: impl FnOnce(&mut Binding)) -> Result<()> {
    change(call, reference, |binding| {
        edit(binding);
        Ok(())
    })
}

fn cuModuleGetTexRef(call: Call, reference: Out<usize>, module: usize, name: In<c_char>) -> Result<()> {
    const ONE_FLOAT: [u32; 2] = [0x20, 1];
    let variable = reference_variable(&name.text()?);
    loaded(call, module)?.variable(&variable)?;
    let unbound = Binding { resource: None, format: Format::from_driver(ONE_FLOAT)?, sampling: Default::default() };
    let known = REFERENCES.find(|known| known.module == module && known.variable == variable);
    reference.set(known.unwrap_or_else(|| REFERENCES.insert(Reference { module, variable, binding: unbound.into() })))
}
use cuModuleGetTexRef as cuModuleGetSurfRef;

/// A kernel sees all of its module's references, so there is nothing to do but check the handle.
fn cuParamSetTexRef(_: Call, _function: usize, _unit: i32, reference: usize) -> Result<()> {
    binding(reference).map(drop)
}

fn cuTexRefSetArray(call: Call, reference: usize, array: usize, _flags: u32) -> Result<()> {
    let format = Array::get(array)?.shape.format;
    set(call, reference, |binding| binding.bind(ARRAY, array as u64, [0; 3], format))
}
use cuTexRefSetArray as cuSurfRefSetArray;

fn cuTexRefGetArray(_: Call, array: Out<u64>, reference: usize) -> Result<()> {
    array.set(binding(reference)?.bound(&[ARRAY])?)
}
use cuTexRefGetArray as cuSurfRefGetArray;

fn cuTexRefSetMipmappedArray(call: Call, reference: usize, mipmap: usize, _flags: u32) -> Result<()> {
    let format = Array::levels_of(mipmap)?[0].shape.format;
    set(call, reference, |binding| binding.bind(MIPMAP, mipmap as u64, [0; 3], format))
}

fn cuTexRefGetMipmappedArray(_: Call, mipmap: Out<u64>, reference: usize) -> Result<()> {
    mipmap.set(binding(reference)?.bound(&[MIPMAP])?)
}

/// The texture starts at the aligned address below, and the kernel must add `offset` to its indices.
fn cuTexRefSetAddress_v2(call: Call, offset: Out<u64>, reference: usize, address: u64, bytes: usize) -> Result<()> {
    let skipped = address % ALLOCATION_ALIGNMENT;
    offset.offer(skipped);
    let sizes = [bytes.saturating_add(skipped as usize), 0, 0];
    set(call, reference, |binding| match address {
        0 => binding.resource = None,
        _ => binding.bind(LINEAR, address - skipped, sizes, binding.format),
    })
}

fn cuTexRefSetAddress2D_v3(
    call: Call,
    reference: usize,
    shape: In<DriverArray>,
    address: u64,
    pitch: usize,
) -> Result<()> {
    let &DriverArray { width, height, format } = shape.get()?;
    let format = Format::from_driver(format)?;
    set(call, reference, |binding| binding.bind(PITCHED, address, [width, height, pitch], format))
}

fn cuTexRefGetAddress_v2(_: Call, address: Out<u64>, reference: usize) -> Result<()> {
    address.set(binding(reference)?.bound(&[LINEAR, PITCHED])?)
}

fn cuTexRefSetFormat(call: Call, reference: usize, format: u32, channels: u32) -> Result<()> {
    let format = Format::from_driver([format, channels])?;
    set(call, reference, |binding| binding.format = format)
}

fn cuTexRefGetFormat(_: Call, format: Out<u32>, channels: Out<u32>, reference: usize) -> Result<()> {
    let [code, count] = binding(reference)?.format.to_driver();
    format.offer(code);
    channels.offer(count);
    Ok(())
}

fn cuTexRefSetAddressMode(call: Call, reference: usize, axis: i32, mode: u32) -> Result<()> {
    change(call, reference, |binding| binding.address_mode(axis).map(|held| *held = mode))
}

fn cuTexRefGetAddressMode(_: Call, mode: Out<u32>, reference: usize, axis: i32) -> Result<()> {
    mode.set(*binding(reference)?.address_mode(axis)?)
}

fn cuTexRefSetBorderColor(call: Call, reference: usize, colour: In<[u32; 4]>) -> Result<()> {
    change(call, reference, |binding| colour.get().map(|colour| binding.sampling.border = *colour))
}

fn cuTexRefSetFilterMode(call: Call, reference: usize, filter: u32) -> Result<()> {
    set(call, reference, |binding| binding.sampling.filter = filter)
}

fn cuTexRefGetFilterMode(_: Call, filter: Out<u32>, reference: usize) -> Result<()> {
    filter.set(binding(reference)?.sampling.filter)
}

fn cuTexRefSetFlags(call: Call, reference: usize, flags: u32) -> Result<()> {
    set(call, reference, |binding| binding.sampling.flags = flags)
}

fn cuTexRefGetFlags(_: Call, flags: Out<u32>, reference: usize) -> Result<()> {
    flags.set(binding(reference)?.sampling.flags)
}

fn cuTexRefSetMaxAnisotropy(call: Call, reference: usize, most: u32) -> Result<()> {
    set(call, reference, |binding| binding.sampling.mipmapping.max_anisotropy = most)
}

fn cuTexRefSetMipmapFilterMode(call: Call, reference: usize, filter: u32) -> Result<()> {
    set(call, reference, |binding| binding.sampling.mipmapping.filter = filter)
}

fn cuTexRefSetMipmapLevelBias(call: Call, reference: usize, bias: f32) -> Result<()> {
    set(call, reference, |binding| binding.sampling.mipmapping.bias = bias)
}

fn cuTexRefSetMipmapLevelClamp(call: Call, reference: usize, lowest: f32, highest: f32) -> Result<()> {
    set(call, reference, |Binding { sampling, .. }| {
        (sampling.mipmapping.lowest, sampling.mipmapping.highest) = (lowest, highest);
    })
}
