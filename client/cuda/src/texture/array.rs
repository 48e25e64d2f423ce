//! Arrays and mipmapped arrays.

use std::sync::{Arc, LazyLock};

use simgpu::Result;
use simgpu::proto::v1::Dim3;

use super::format::Format;
use super::{check_sizes, limits};
use crate::abi::volume::Size3;
use crate::abi::{ChannelFormat, In, Out, Pointer, check_flags, invalid};
use crate::exports::exports;
use crate::runtime::Call;
use crate::runtime::memory::{cudaFree, cudaMalloc};
use crate::state::handles::Handles;

exports![
    cudaMallocArray,
    cudaMalloc3DArray,
    cudaFreeArray,
    cudaArrayGetInfo,
    cudaGetChannelDesc,
    cudaMallocMipmappedArray,
    cudaGetMipmappedArrayLevel,
    cudaFreeMipmappedArray,
];

// The flags of both APIs.
const LAYERED: u32 = 1;
const SURFACE: u32 = 2;
const CUBEMAP: u32 = 4;
const GATHER: u32 = 8;

const FACES: usize = 6;

static ARRAYS: LazyLock<Handles<Array>> = LazyLock::new(|| Handles::new("array"));
static MIPMAPS: LazyLock<Handles<Mipmap>> = LazyLock::new(|| Handles::new("mipmapped array"));

pub struct Array {
    pub(super) shape: Shape,
    pub(super) address: u64,
    ordinal: i32,
    /// It is a level, and goes only with its mipmapped array.
    in_mipmap: bool,
}

struct Mipmap {
    /// Handles of arrays.
    levels: Vec<usize>,
    ordinal: i32,
}

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub format: Format,
    /// In texels, with zero for an axis that it lacks. The depth also counts layers and faces.
    pub extent: [usize; 3],
    pub flags: u32,
}

/// Part of an array, as the memory that a copy needs.
pub struct Window {
    pub pointer: Pointer,
    pub pitch: usize,
    /// The rows from one slice to the next.
    pub slice_rows: usize,
}

impl Shape {
    pub fn sizes(&self) -> [usize; 3] {
        self.extent.map(|size| size.max(1))
    }

    pub fn bytes(&self) -> usize {
        self.sizes().into_iter().fold(self.format.bytes(), usize::saturating_mul)
    }

    pub fn is_cubemap(&self) -> bool {
        self.flags & CUBEMAP != 0
    }

    /// Zero unless it is layered.
    pub fn layers(&self) -> usize {
        if self.flags & LAYERED == 0 { 0 } else { self.extent[2] / if self.is_cubemap() { FACES } else { 1 } }
    }

    /// The axes that shrink from one mipmap level to the next.
    fn spatial_axes(&self) -> usize {
        if self.flags & (LAYERED | CUBEMAP) == 0 { 3 } else { 2 }
    }

    fn level(mut self, level: u32) -> Self {
        let axes = self.spatial_axes();
        self.extent[..axes].iter_mut().filter(|size| **size > 0).for_each(|size| *size = (*size >> level).max(1));
        self
    }

    fn check(&self, call: Call) -> Result<()> {
        check_flags(self.flags, LAYERED | SURFACE | CUBEMAP | GATHER)?;
        let (card, [width, height, depth]) = (limits(call.context()?), self.extent);
        let most = |limit: Option<Dim3>| limit.map(<[u32; 3]>::from).unwrap_or_default();
        let (layered, layers) = (self.flags & LAYERED != 0, self.layers());
        if self.flags & GATHER != 0 && (height == 0 || depth != 0) {
            return Err(invalid("only a 2-D array can be gathered from"));
        }
        if self.is_cubemap() && (width != height || depth != FACES * if layered { layers } else { 1 }) {
            return Err(invalid(format!("a cubemap has six square faces to a layer, not {:?}", self.extent)));
        }
        match (self.is_cubemap(), layered, height, depth) {
            (true, true, ..) => check_sizes("a layered cubemap", &[width, layers], &most(card.max_cubemap_layered)),
            (true, false, ..) => check_sizes("a cubemap", &[width], &[card.max_cubemap]),
            (_, true, 0, _) => check_sizes("a layered 1-D array", &[width, layers], &most(card.max_1d_layered)),
            (_, true, ..) => check_sizes("a layered 2-D array", &self.extent, &most(card.max_2d_layered)),
            (.., 0, 0) => check_sizes("a 1-D array", &[width], &[card.max_1d]),
            (.., 0) => check_sizes("a 2-D array", &[width, height], &most(card.max_2d)),
            _ => check_sizes("a 3-D array", &self.extent, &most(card.max_3d)),
        }
    }

    pub fn allocate(self, call: Call) -> Result<usize> {
        self.check(call)?;
        self.place(call, false)
    }

    /// As in CUDA, a number of levels that the shape cannot have becomes the nearest that it can.
    pub fn allocate_levels(self, call: Call, levels: u32) -> Result<usize> {
        self.check(call)?;
        let longest = self.sizes().into_iter().take(self.spatial_axes()).fold(1, usize::max);
        let mut mipmap = Mipmap { levels: Vec::new(), ordinal: call.context()?.ordinal };
        for level in 0..levels.clamp(1, 1 + longest.ilog2()) {
            let placed = self.level(level).place(call, true).inspect_err(|_| _ = mipmap.free(call))?;
            mipmap.levels.push(placed);
        }
        Ok(MIPMAPS.insert(mipmap))
    }

    fn place(self, call: Call, in_mipmap: bool) -> Result<usize> {
        let ordinal = call.context()?.ordinal;
        let address = Out::catch(|address| cudaMalloc(call, address, self.bytes()))?;
        Ok(ARRAYS.insert(Array { shape: self, address, ordinal, in_mipmap }))
    }
}

impl Array {
    pub fn get(handle: usize) -> Result<Arc<Self>> {
        ARRAYS.get(handle)
    }

    pub(super) fn levels_of(mipmap: usize) -> Result<Vec<Arc<Self>>> {
        MIPMAPS.get(mipmap)?.levels.iter().map(|&level| Self::get(level)).collect()
    }

    pub fn texel_bytes(&self) -> usize {
        self.shape.format.bytes()
    }

    /// The box of `extent` at `origin`. Both count bytes, rows and slices.
    pub fn window(&self, origin: [usize; 3], extent: [usize; 3]) -> Result<Window> {
        let [width, slice_rows, depth] = self.shape.sizes();
        let pitch = width * self.texel_bytes();
        let whole = [pitch, slice_rows, depth];
        if (0..3).any(|axis| origin[axis].saturating_add(extent[axis]) > whole[axis]) {
            return Err(invalid(format!(
                "{extent:?} bytes, rows and slices at {origin:?} overrun an array of {whole:?}"
            )));
        }
        let [x, y, z] = origin;
        let pointer = Pointer::on_device(self.address).offset((z * slice_rows + y) * pitch + x);
        Ok(Window { pointer, pitch, slice_rows })
    }
}

impl Mipmap {
    fn free(&self, call: Call) -> Result<()> {
        self.levels.iter().map(|&level| free(call, level)).fold(Ok(()), Result::and)
    }
}

fn free(call: Call, handle: usize) -> Result<()> {
    let address = Array::get(handle)?.address;
    ARRAYS.remove(handle)?;
    cudaFree(call, address)
}

pub(super) fn forget_device(ordinal: i32) {
    ARRAYS.retain(|array| array.ordinal != ordinal);
    MIPMAPS.retain(|mipmap| mipmap.ordinal != ordinal);
}

fn shape(format: In<ChannelFormat>, Size3(extent): Size3, flags: u32) -> Result<Shape> {
    Ok(Shape { format: Format::from_runtime(format.get()?)?, extent, flags })
}

fn cudaMallocArray(
    call: Call,
    array: Out<usize>,
    format: In<ChannelFormat>,
    width: usize,
    height: usize,
    flags: u32,
) -> Result<()> {
    cudaMalloc3DArray(call, array, format, Size3([width, height, 0]), flags)
}

fn cudaMalloc3DArray(
    call: Call,
    array: Out<usize>,
    format: In<ChannelFormat>,
    extent: Size3,
    flags: u32,
) -> Result<()> {
    array.set_with(|| shape(format, extent, flags)?.allocate(call))
}

pub fn cudaFreeArray(call: Call, handle: usize) -> Result<()> {
    match handle {
        0 => Ok(()),
        _ if Array::get(handle)?.in_mipmap => Err(invalid("a level is freed only with its mipmapped array")),
        _ => free(call, handle),
    }
}

fn cudaArrayGetInfo(
    _: Call,
    format: Out<ChannelFormat>,
    extent: Out<Size3>,
    flags: Out<u32>,
    array: usize,
) -> Result<()> {
    let shape = Array::get(array)?.shape;
    format.offer(shape.format.to_runtime());
    extent.offer(Size3(shape.extent));
    flags.offer(shape.flags);
    Ok(())
}

fn cudaGetChannelDesc(_: Call, format: Out<ChannelFormat>, array: usize) -> Result<()> {
    format.set(Array::get(array)?.shape.format.to_runtime())
}

fn cudaMallocMipmappedArray(
    call: Call,
    mipmap: Out<usize>,
    format: In<ChannelFormat>,
    extent: Size3,
    levels: u32,
    flags: u32,
) -> Result<()> {
    mipmap.set_with(|| shape(format, extent, flags)?.allocate_levels(call, levels))
}

pub(super) fn cudaGetMipmappedArrayLevel(_: Call, array: Out<usize>, mipmap: usize, level: u32) -> Result<()> {
    let levels = &MIPMAPS.get(mipmap)?.levels;
    let missing = || invalid(format!("there is no level {level} among {}", levels.len()));
    array.set(*levels.get(level as usize).ok_or_else(missing)?)
}

pub fn cudaFreeMipmappedArray(call: Call, handle: usize) -> Result<()> {
    if handle == 0 {
        return Ok(());
    }
    let mipmap = MIPMAPS.get(handle)?;
    MIPMAPS.remove(handle)?;
    mipmap.free(call)
}
