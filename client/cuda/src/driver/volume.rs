//! Copies in two and three dimensions, of memory and of arrays.

use simgpu::Result;

use super::copy::ordinal;
use crate::abi::volume::{Memcpy3D, Memcpy3DPeer, Operand, PitchedPointer, Size3};
use crate::abi::{In, invalid};
use crate::exports::exports;
use crate::runtime::copy::{DEFAULT, DEVICE_TO_DEVICE, DEVICE_TO_HOST, HOST_TO_DEVICE, HOST_TO_HOST};
use crate::runtime::{Call, volume};
use crate::texture::Array;

exports![
    cuMemcpy2D_v2,
    cuMemcpy2DUnaligned_v2,
    cuMemcpy2DAsync_v2,
    cuMemcpy3D_v2,
    cuMemcpy3DAsync_v2,
    cuMemcpy3DPeer,
    cuMemcpy3DPeerAsync,
];

// `CUmemorytype`.
const HOST: u32 = 1;
const DEVICE: u32 = 2;
const ARRAY: u32 = 3;
const UNIFIED: u32 = 4;

/// One side's memory, which is the field that its kind names.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Memory {
    pub kind: u32,
    pub host: u64,
    pub device: u64,
    pub array: usize,
}

/// `CUDA_MEMCPY2D`: the source, the destination, then the bytes in a row and the rows.
#[repr(C)]
pub struct Planes(pub [Plane; 2], pub [usize; 2]);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Plane {
    pub position: [usize; 2],
    pub memory: Memory,
    pub pitch: usize,
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`.
#[repr(C)]
pub struct Volumes(pub [Volume; 2], pub [usize; 3]);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Volume {
    pub position: [usize; 3],
    pub level: usize,
    pub memory: Memory,
    /// Reserved, but for a copy between peers.
    pub context: usize,
    pub pitch: usize,
    pub height: usize,
}

impl Planes {
    fn deepened(&self) -> Volumes {
        let &Self(planes, [width, height]) = self;
        let volume = |Plane { position: [x, y], memory, pitch }| Volume {
            position: [x, y, 0],
            level: 0,
            memory,
            context: 0,
            pitch,
            height: 0,
        };
        Volumes(planes.map(volume), [width, height, 1])
    }
}

impl Volume {
    /// The driver counts columns in bytes, where the runtime counts an array's in texels.
    fn texels(&self, bytes: usize) -> Result<usize> {
        let size = Array::get(self.memory.array)?.texel_bytes();
        let partial = || invalid(format!("{bytes} bytes are not a whole number of the array's texels of {size}"));
        bytes.is_multiple_of(size).then_some(bytes / size).ok_or_else(partial)
    }

    fn operand(&self, [width, rows, _]: [usize; 3]) -> Result<Operand> {
        let (Memory { kind, host, device, array }, [x, y, z]) = (self.memory, self.position);
        let address = match kind {
            _ if self.level != 0 => return Err(invalid("a copy's level of detail must be zero")),
            ARRAY => return Ok(Operand { array, position: Size3([self.texels(x)?, y, z]), ..Operand::default() }),
            HOST => host,
            DEVICE | UNIFIED => device,
            _ => return Err(invalid(format!("there is no memory type {kind}"))),
        };
        // A pitch or a height that is left out is the least that would do.
        let or = |given, start: usize, count| if given == 0 { start.saturating_add(count) } else { given };
        let pointer =
            PitchedPointer { address, pitch: or(self.pitch, x, width), width, height: or(self.height, y, rows) };
        Ok(Operand { array: 0, position: Size3(self.position), pointer })
    }
}

impl Volumes {
    pub fn to_runtime(&self) -> Result<Memcpy3D> {
        let Self(sides @ [from, to], extent @ [bytes, rows, slices]) = self;
        if extent.contains(&0) {
            let nowhere = Operand::default();
            return Ok(Memcpy3D { from: nowhere, to: nowhere, extent: Size3([0; 3]), kind: DEFAULT });
        }
        let array = sides.iter().find(|side| side.memory.kind == ARRAY);
        let width = array.map_or(Ok(*bytes), |array| array.texels(*bytes))?;
        let kind = match [from.memory.kind, to.memory.kind] {
            kinds if kinds.contains(&UNIFIED) => DEFAULT,
            [HOST, HOST] => HOST_TO_HOST,
            [HOST, _] => HOST_TO_DEVICE,
            [_, HOST] => DEVICE_TO_HOST,
            _ => DEVICE_TO_DEVICE,
        };
        Ok(Memcpy3D {
            from: from.operand(*extent)?,
            to: to.operand(*extent)?,
            extent: Size3([width, *rows, *slices]),
            kind,
        })
    }

    fn between_peers(&self) -> Result<Memcpy3DPeer> {
        let (Memcpy3D { from, to, extent, .. }, [source, destination]) = (self.to_runtime()?, self.0);
        Ok(Memcpy3DPeer {
            from,
            from_device: ordinal(source.context)?,
            to,
            to_device: ordinal(destination.context)?,
            extent,
        })
    }
}

fn cuMemcpy2D_v2(call: Call, copy: In<Planes>) -> Result<()> {
    In::lend(&[copy.get()?.deepened()], |copy| cuMemcpy3D_v2(call, copy))
}
use cuMemcpy2D_v2 as cuMemcpy2DUnaligned_v2;

fn cuMemcpy2DAsync_v2(call: Call, copy: In<Planes>, stream: usize) -> Result<()> {
    In::lend(&[copy.get()?.deepened()], |copy| cuMemcpy3DAsync_v2(call, copy, stream))
}

fn cuMemcpy3D_v2(call: Call, copy: In<Volumes>) -> Result<()> {
    In::lend(&[copy.get()?.to_runtime()?], |copy| volume::cudaMemcpy3D(call, copy))
}

fn cuMemcpy3DAsync_v2(call: Call, copy: In<Volumes>, stream: usize) -> Result<()> {
    In::lend(&[copy.get()?.to_runtime()?], |copy| volume::cudaMemcpy3DAsync(call, copy, stream))
}

fn cuMemcpy3DPeer(call: Call, copy: In<Volumes>) -> Result<()> {
    In::lend(&[copy.get()?.between_peers()?], |copy| volume::cudaMemcpy3DPeer(call, copy))
}

fn cuMemcpy3DPeerAsync(call: Call, copy: In<Volumes>, stream: usize) -> Result<()> {
    In::lend(&[copy.get()?.between_peers()?], |copy| volume::cudaMemcpy3DPeerAsync(call, copy, stream))
}
