//! The arguments of copies in three dimensions.

/// `cudaExtent` or `cudaPos`: width, height and depth.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Size3(pub [usize; 3]);

/// `cudaPitchedPtr`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PitchedPointer {
    pub address: u64,
    pub pitch: usize,
    pub width: usize,
    pub height: usize,
}

/// One side of a copy: an array or a pointer, and where in it to start.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Operand {
    pub array: usize,
    pub position: Size3,
    pub pointer: PitchedPointer,
}

/// `cudaMemcpy3DParms`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Memcpy3D {
    pub from: Operand,
    pub to: Operand,
    pub extent: Size3,
    pub kind: u32,
}

/// `cudaMemcpy3DPeerParms`.
#[repr(C)]
pub struct Memcpy3DPeer {
    pub from: Operand,
    pub from_device: i32,
    pub to: Operand,
    pub to_device: i32,
    pub extent: Size3,
}
