//! `cudaDeviceAttr`, whose numbers the driver API shares. Every fact about a device is answered from this one table.

use simgpu::proto::dims;
use simgpu::proto::v1::Dim3;
use simgpu::{Device, Result};

use super::invalid;

/// Attributes up to this that the table lacks are zero: features of later cards, and those that simgpu lacks.
const LAST: u32 = 160;

macro_rules! attributes {
    (|$device:ident, $card:ident, $textures:ident| $($name:ident = $id:literal => $value:expr,)*) => {
        #[derive(Clone, Copy)]
        pub enum Attribute {
            $($name = $id,)*
        }

        pub fn attribute($device: &Device, id: u32) -> Result<u32> {
            let $card = $device.properties();
            let $textures = $card.textures.unwrap_or_default();
            Ok(match id {
                $($id => u32::from($value),)*
                _ if (1..=LAST).contains(&id) => 0,
                _ => return Err(invalid(format!("there is no device attribute {id}"))),
            })
        }
    };
}

/// A card without some kind of texture gives no size for it.
fn size(limit: Option<Dim3>, axis: usize) -> u32 {
    limit.map_or(0, |limit| <[u32; 3]>::from(limit)[axis])
}

attributes! {
    |device, card, textures|
    MaxThreadsPerBlock = 1 => card.max_threads_per_block,
    MaxBlockDimX = 2 => dims(card.max_block)[0],
    MaxBlockDimY = 3 => dims(card.max_block)[1],
    MaxBlockDimZ = 4 => dims(card.max_block)[2],
    MaxGridDimX = 5 => dims(card.max_grid)[0],
    MaxGridDimY = 6 => dims(card.max_grid)[1],
    MaxGridDimZ = 7 => dims(card.max_grid)[2],
    MaxSharedMemoryPerBlock = 8 => card.shared_bytes_per_block,
    TotalConstantMemory = 9 => card.constant_memory_bytes,
    WarpSize = 10 => card.warp_size,
    MaxPitch = 11 => card.max_pitch_bytes.min(i32::MAX as u64) as u32,
    MaxRegistersPerBlock = 12 => card.registers_per_block,
    ClockRate = 13 => card.clock_khz,
    TextureAlignment = 14 => textures.alignment_bytes,
    GpuOverlap = 15 => card.copy_engines > 0,
    MultiProcessorCount = 16 => card.multiprocessors,
    KernelExecTimeout = 17 => device.session().kernel_timeout().is_some(),
    Integrated = 18 => false,
    CanMapHostMemory = 19 => true,
    ComputeMode = 20 => 0_u32,
    MaxTexture1DWidth = 21 => textures.max_1d,
    MaxTexture2DWidth = 22 => size(textures.max_2d, 0),
    MaxTexture2DHeight = 23 => size(textures.max_2d, 1),
    MaxTexture3DWidth = 24 => size(textures.max_3d, 0),
    MaxTexture3DHeight = 25 => size(textures.max_3d, 1),
    MaxTexture3DDepth = 26 => size(textures.max_3d, 2),
    MaxTexture2DLayeredWidth = 27 => size(textures.max_2d_layered, 0),
    MaxTexture2DLayeredHeight = 28 => size(textures.max_2d_layered, 1),
    MaxTexture2DLayeredLayers = 29 => size(textures.max_2d_layered, 2),
    SurfaceAlignment = 30 => textures.alignment_bytes,
    ConcurrentKernels = 31 => card.concurrent_kernels > 1,
    EccEnabled = 32 => card.ecc,
    PciBusId = 33 => card.pool_index + 1,
    PciDeviceId = 34 => 0_u32,
    TccDriver = 35 => false,
    MemoryClockRate = 36 => card.memory_clock_khz,
    GlobalMemoryBusWidth = 37 => card.memory_bus_bits,
    L2CacheSize = 38 => card.l2_cache_bytes,
    MaxThreadsPerMultiProcessor = 39 => card.max_warps_per_multiprocessor * card.warp_size,
    AsyncEngineCount = 40 => card.copy_engines,
    UnifiedAddressing = 41 => card.unified_addressing,
    MaxTexture1DLayeredWidth = 42 => size(textures.max_1d_layered, 0),
    MaxTexture1DLayeredLayers = 43 => size(textures.max_1d_layered, 1),
    PciDomainId = 50 => 0_u32,
    TexturePitchAlignment = 51 => textures.pitch_alignment_bytes,
    MaxTextureCubemapWidth = 52 => textures.max_cubemap,
    MaxTextureCubemapLayeredWidth = 53 => size(textures.max_cubemap_layered, 0),
    MaxTextureCubemapLayeredLayers = 54 => size(textures.max_cubemap_layered, 1),
    MaxSurface1DWidth = 55 => textures.max_surface_1d,
    MaxSurface2DWidth = 56 => size(textures.max_surface_2d, 0),
    MaxSurface2DHeight = 57 => size(textures.max_surface_2d, 1),
    MaxSurface3DWidth = 58 => size(textures.max_surface_3d, 0),
    MaxSurface3DHeight = 59 => size(textures.max_surface_3d, 1),
    MaxSurface3DDepth = 60 => size(textures.max_surface_3d, 2),
    MaxTexture1DLinearWidth = 69 => textures.max_1d_linear,
    MaxTexture2DLinearWidth = 70 => size(textures.max_2d_linear, 0),
    MaxTexture2DLinearHeight = 71 => size(textures.max_2d_linear, 1),
    MaxTexture2DLinearPitch = 72 => size(textures.max_2d_linear, 2),
    ComputeCapabilityMajor = 75 => crate::capability::reported(card)?.0,
    ComputeCapabilityMinor = 76 => crate::capability::reported(card)?.1,
    StreamPrioritiesSupported = 78 => card.stream_priorities,
    GlobalL1CacheSupported = 79 => card.compute_major == 2 || (card.compute_major, card.compute_minor) >= (3, 7),
    LocalL1CacheSupported = 80 => card.compute_major >= 2,
    MaxSharedMemoryPerMultiprocessor = 81 => card.shared_bytes_per_multiprocessor,
    MaxRegistersPerMultiprocessor = 82 => card.registers_per_multiprocessor,
    ManagedMemory = 83 => card.managed_memory,
    IsMultiGpuBoard = 84 => card.gpus_per_board > 1,
    MultiGpuBoardGroupId = 85 => card.pool_index - card.pool_index % card.gpus_per_board.max(1),
    SingleToDoublePrecisionPerfRatio = 87 => card.single_to_double_ratio,
    ConcurrentManagedAccess = 89 => crate::capability::reported(card)?.0 >= 6 && device.session().shared_memory().is_some(),
    CooperativeLaunch = 95 => true,
    MaxSharedMemoryPerBlockOptin = 97 => card.shared_bytes_per_block,
    HostRegisterSupported = 99 => true,
    MaxBlocksPerMultiprocessor = 106 => card.max_blocks_per_multiprocessor,
    ReservedSharedMemoryPerBlock = 111 => 0_u32,
    HostRegisterReadOnlySupported = 113 => true,
    MemoryPoolsSupported = 115 => true,
}
