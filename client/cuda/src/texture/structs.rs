//! C's descriptions of arrays and objects. Those of resources and views stop before their reserved words, which
//! CUDA 12's runtime lacks.

use crate::abi::ChannelFormat;
use crate::abi::volume::Size3;

/// A struct and the reserved words that end it.
#[repr(C)]
pub struct Reserved<T, const WORDS: usize>(T, [u32; WORDS]);

impl<T, const WORDS: usize> From<T> for Reserved<T, WORDS> {
    fn from(value: T) -> Self {
        Self(value, [0; WORDS])
    }
}

/// `cudaResourceDesc` and `CUDA_RESOURCE_DESC`, which differ in how they spell a format.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Resource<F = ChannelFormat> {
    pub kind: u32,
    /// An array's handle, or the address of memory. Only memory has the fields after this.
    pub handle: u64,
    pub format: F,
    /// Of linear memory, its bytes. Of pitched memory, its width, its height and its pitch in bytes.
    pub sizes: [usize; 3],
}

impl<F> Resource<F> {
    pub fn with_format<G>(self, format: G) -> Resource<G> {
        Resource { kind: self.kind, handle: self.handle, format, sizes: self.sizes }
    }

    pub fn is_memory(&self) -> bool {
        matches!(self.kind, LINEAR | PITCHED)
    }
}

// `cudaResourceType`.
pub const ARRAY: u32 = 0;
pub const MIPMAP: u32 = 1;
pub const LINEAR: u32 = 2;
pub const PITCHED: u32 = 3;

/// `cudaTextureDesc`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Sampling {
    pub address_modes: [u32; 3],
    pub filter: u32,
    pub normalised_reads: u32,
    pub srgb: u32,
    pub border: [u32; 4],
    pub normalised_coordinates: u32,
    pub mipmapping: Mipmapping,
    pub exact_trilinear: u32,
    pub seamless: u32,
}

/// `CUDA_TEXTURE_DESC`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct DriverSampling {
    pub address_modes: [u32; 3],
    pub filter: u32,
    pub flags: u32,
    pub mipmapping: Mipmapping,
    pub border: [u32; 4],
    pub reserved: [u32; 12],
}

/// A run of fields that those two share.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Mipmapping {
    pub max_anisotropy: u32,
    pub filter: u32,
    pub bias: f32,
    pub lowest: f32,
    pub highest: f32,
}

/// `cudaResourceViewDesc` and `CUDA_RESOURCE_VIEW_DESC`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct View {
    pub format: u32,
    pub extent: Size3,
    /// The first and the last.
    pub levels: [u32; 2],
    pub layers: [u32; 2],
}

/// `CUDA_ARRAY_DESCRIPTOR`.
#[repr(C)]
pub struct DriverArray {
    pub width: usize,
    pub height: usize,
    pub format: [u32; 2],
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[repr(C)]
pub struct DriverArray3d {
    pub extent: Size3,
    pub format: [u32; 2],
    pub flags: u32,
}
