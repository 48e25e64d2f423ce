//! `cudaDeviceProp`, in each of its layouts.

use simgpu::{Device, Result};

use super::attributes::Attribute::{self, *};
use super::attributes::attribute;

const NAME_BYTES: usize = 256;
const UUID_BYTES: usize = 16;
/// Where `totalGlobalMem` lies: after the name, the UUID and two fields for Windows.
const MEMORY_OFFSET: usize = 288;

/// The layouts, each with its size. CUDA 12's is CUDA 11's with more at the end.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Cuda11 = 728,
    Cuda12 = 1032,
    Cuda13 = 1008,
}

enum Fields {
    Ints(&'static [Attribute]),
    Sizes(&'static [Attribute]),
    /// This many `int`s that are zero.
    Zeros(usize),
    /// CUDA 13 dropped these.
    Before13(&'static Fields),
}
use Fields::*;

/// The fields after `totalGlobalMem`, in order. All that follow these are zero.
const FIELDS: &[Fields] = &[
    Sizes(&[MaxSharedMemoryPerBlock]),
    Ints(&[MaxRegistersPerBlock, WarpSize]),
    Sizes(&[MaxPitch]),
    Ints(&[MaxThreadsPerBlock, MaxBlockDimX, MaxBlockDimY, MaxBlockDimZ, MaxGridDimX, MaxGridDimY, MaxGridDimZ]),
    Before13(&Ints(&[ClockRate])),
    Sizes(&[TotalConstantMemory]),
    Ints(&[ComputeCapabilityMajor, ComputeCapabilityMinor]),
    Sizes(&[TextureAlignment, TexturePitchAlignment]),
    Before13(&Ints(&[GpuOverlap])),
    Ints(&[MultiProcessorCount]),
    Before13(&Ints(&[KernelExecTimeout])),
    Ints(&[Integrated, CanMapHostMemory]),
    Before13(&Ints(&[ComputeMode])),
    Ints(&[MaxTexture1DWidth]),
    Zeros(1), // Mipmaps.
    Before13(&Ints(&[MaxTexture1DLinearWidth])),
    Ints(&[MaxTexture2DWidth, MaxTexture2DHeight]),
    Zeros(2), // Mipmaps.
    Ints(&[MaxTexture2DLinearWidth, MaxTexture2DLinearHeight, MaxTexture2DLinearPitch]),
    Zeros(2), // Gathers.
    Ints(&[MaxTexture3DWidth, MaxTexture3DHeight, MaxTexture3DDepth]),
    Zeros(3), // The other shape of 3-D texture.
    Ints(&[MaxTextureCubemapWidth, MaxTexture1DLayeredWidth, MaxTexture1DLayeredLayers]),
    Ints(&[MaxTexture2DLayeredWidth, MaxTexture2DLayeredHeight, MaxTexture2DLayeredLayers]),
    Ints(&[MaxTextureCubemapLayeredWidth, MaxTextureCubemapLayeredLayers]),
    Ints(&[MaxSurface1DWidth, MaxSurface2DWidth, MaxSurface2DHeight]),
    Ints(&[MaxSurface3DWidth, MaxSurface3DHeight, MaxSurface3DDepth]),
    Zeros(8), // Layered and cubemap surfaces.
    Sizes(&[SurfaceAlignment]),
    Ints(&[ConcurrentKernels, EccEnabled, PciBusId, PciDeviceId, PciDomainId, TccDriver]),
    Ints(&[AsyncEngineCount, UnifiedAddressing]),
    Before13(&Ints(&[MemoryClockRate])),
    Ints(&[GlobalMemoryBusWidth, L2CacheSize]),
    Zeros(1), // Persisting L2.
    Ints(&[MaxThreadsPerMultiProcessor, StreamPrioritiesSupported, GlobalL1CacheSupported, LocalL1CacheSupported]),
    Sizes(&[MaxSharedMemoryPerMultiprocessor]),
    Ints(&[MaxRegistersPerMultiprocessor, ManagedMemory, IsMultiGpuBoard, MultiGpuBoardGroupId]),
    Zeros(1), // Host atomics.
    Before13(&Ints(&[SingleToDoublePrecisionPerfRatio])),
    Zeros(1), // Access to pageable memory.
    Ints(&[ConcurrentManagedAccess]),
    Zeros(2), // Preemption, and host pointers to registered memory.
    Ints(&[CooperativeLaunch]),
    Before13(&Zeros(1)), // Cooperative launches on several devices.
    Sizes(&[MaxSharedMemoryPerBlockOptin]),
    Zeros(2), // The host's page tables, and its access to managed memory.
    Ints(&[MaxBlocksPerMultiprocessor]),
    Zeros(1), // Access policies.
    Sizes(&[ReservedSharedMemoryPerBlock]),
    Ints(&[HostRegisterSupported]),
    Zeros(1), // Sparse arrays.
    Ints(&[HostRegisterReadOnlySupported]),
    Zeros(1), // Timeline semaphores.
    Ints(&[MemoryPoolsSupported]),
];

pub fn properties(device: &Device, layout: Layout) -> Result<Vec<u8>> {
    let card = device.properties();
    let mut bytes: Vec<u8> = card.name.bytes().take(NAME_BYTES - 1).collect();
    bytes.resize(NAME_BYTES, 0);
    bytes.extend(card.uuid.iter().take(UUID_BYTES));
    bytes.resize(MEMORY_OFFSET, 0);
    bytes.extend(card.total_memory_bytes.to_ne_bytes());
    FIELDS.iter().try_for_each(|fields| append(&mut bytes, fields, device, layout))?;
    bytes.resize(layout as usize, 0);
    Ok(bytes)
}

fn append(bytes: &mut Vec<u8>, fields: &Fields, device: &Device, layout: Layout) -> Result<()> {
    match fields {
        Ints(attributes) => {
            for &id in *attributes {
                bytes.extend(attribute(device, id as u32)?.to_ne_bytes());
            }
        }
        Sizes(attributes) => {
            bytes.resize(bytes.len().next_multiple_of(align_of::<u64>()), 0);
            for &id in *attributes {
                bytes.extend(u64::from(attribute(device, id as u32)?).to_ne_bytes());
            }
        }
        Zeros(count) => bytes.resize(bytes.len() + count * size_of::<u32>(), 0),
        Before13(_) if layout == Layout::Cuda13 => {}
        Before13(fields) => append(bytes, fields, device, layout)?,
    }
    Ok(())
}
