//! Copies to, from and between arrays, in one and two dimensions. Columns count bytes.

use simgpu::Result;

use super::Array;
use crate::abi::{Pointer, invalid};
use crate::exports::exports;
use crate::runtime::Call;
use crate::runtime::copy::{
    DEFAULT, DEVICE_TO_DEVICE, DEVICE_TO_HOST, HOST_TO_DEVICE, On, cudaMemcpy2D, cudaMemcpy2DAsync, direction,
};

exports![
    cudaMemcpy2DToArray,
    cudaMemcpy2DToArrayAsync,
    cudaMemcpy2DFromArray,
    cudaMemcpy2DFromArrayAsync,
    cudaMemcpy2DArrayToArray,
    cudaMemcpyToArray,
    cudaMemcpyToArrayAsync,
    cudaMemcpyFromArray,
    cudaMemcpyFromArrayAsync,
    cudaMemcpyArrayToArray,
    cuMemcpyHtoA_v2,
    cuMemcpyHtoAAsync_v2,
    cuMemcpyAtoH_v2,
    cuMemcpyAtoHAsync_v2,
    cuMemcpyDtoA_v2,
    cuMemcpyAtoD_v2,
    cuMemcpyAtoA_v2,
];

/// One end of a copy.
#[derive(Clone, Copy)]
enum End {
    /// A pointer and a pitch.
    Memory(Pointer, usize),
    /// An array, a column and a row.
    Rows(usize, usize, usize),
    /// The same, but the bytes run on from each row into the next.
    Run(usize, usize, usize),
}
use End::{Memory, Rows, Run};

impl End {
    /// Its pointer and its pitch.
    fn locate(self, width: usize, height: usize) -> Result<(Pointer, usize)> {
        match self {
            Memory(pointer, 0) if height == 1 => Ok((pointer, width)),
            Memory(pointer, pitch) => Ok((pointer, pitch)),
            Rows(array, x, y) => {
                Array::get(array)?.window([x, y, 0], [width, height, 1]).map(|window| (window.pointer, window.pitch))
            }
            Run(array, x, y) => {
                let window = Array::get(array)?.window([x, y, 0], [0, 1, 1])?;
                let left = (window.slice_rows - y) * window.pitch - x;
                let overrun = || invalid(format!("{width} bytes do not fit in the array's last {left}"));
                (width <= left).then_some((window.pointer, width)).ok_or_else(overrun)
            }
        }
    }
}

fn copy(call: Call, to: End, from: End, [width, height]: [usize; 2], kind: u32, stream: On) -> Result<()> {
    let with_host = match (to, from) {
        (_, Memory(..)) => HOST_TO_DEVICE,
        (Memory(..), _) => DEVICE_TO_HOST,
        _ => DEVICE_TO_DEVICE,
    };
    direction(kind, &[with_host, DEVICE_TO_DEVICE, DEFAULT])?;
    let ((to, to_pitch), (from, from_pitch)) = (to.locate(width, height)?, from.locate(width, height)?);
    match stream {
        Some(stream) => cudaMemcpy2DAsync(call, to, to_pitch, from, from_pitch, width, height, kind, stream),
        None => cudaMemcpy2D(call, to, to_pitch, from, from_pitch, width, height, kind),
    }
}

/// Defines a copy from its arguments, and its twin that takes a stream if it has one.
macro_rules! copies {
    () => {};
    ($name:ident $(| $queued:ident)? ($($argument:ident: $type:ty),*) => $plan:expr; $($rest:tt)*) => {
        fn $name(call: Call, $($argument: $type),*) -> Result<()> {
            let (to, from, extent, kind) = $plan;
            copy(call, to, from, extent, kind, None)
        }
        copies!(@queued $($queued)? ($($argument: $type),*) => $plan);
        copies!($($rest)*);
    };
    (@queued ($($unused:tt)*) => $plan:expr) => {};
    (@queued $name:ident ($($argument:ident: $type:ty),*) => $plan:expr) => {
        fn $name(call: Call, $($argument: $type,)* stream: usize) -> Result<()> {
            let (to, from, extent, kind) = $plan;
            copy(call, to, from, extent, kind, Some(stream))
        }
    };
}

copies! {
    cudaMemcpy2DToArray | cudaMemcpy2DToArrayAsync
        (to: usize, x: usize, y: usize, from: Pointer, pitch: usize, width: usize, height: usize, kind: u32)
        => (Rows(to, x, y), Memory(from, pitch), [width, height], kind);
    cudaMemcpy2DFromArray | cudaMemcpy2DFromArrayAsync
        (to: Pointer, pitch: usize, from: usize, x: usize, y: usize, width: usize, height: usize, kind: u32)
        => (Memory(to, pitch), Rows(from, x, y), [width, height], kind);
    cudaMemcpy2DArrayToArray
        (to: usize, to_x: usize, to_y: usize, from: usize, x: usize, y: usize, width: usize, height: usize, kind: u32)
        => (Rows(to, to_x, to_y), Rows(from, x, y), [width, height], kind);

    cudaMemcpyToArray | cudaMemcpyToArrayAsync (to: usize, x: usize, y: usize, from: Pointer, bytes: usize, kind: u32)
        => (Run(to, x, y), Memory(from, bytes), [bytes, 1], kind);
    cudaMemcpyFromArray | cudaMemcpyFromArrayAsync
        (to: Pointer, from: usize, x: usize, y: usize, bytes: usize, kind: u32)
        => (Memory(to, bytes), Run(from, x, y), [bytes, 1], kind);
    cudaMemcpyArrayToArray
        (to: usize, to_x: usize, to_y: usize, from: usize, x: usize, y: usize, bytes: usize, kind: u32)
        => (Run(to, to_x, to_y), Run(from, x, y), [bytes, 1], kind);

    cuMemcpyHtoA_v2 | cuMemcpyHtoAAsync_v2 (to: usize, x: usize, from: Pointer, bytes: usize)
        => (Run(to, x, 0), Memory(from, bytes), [bytes, 1], HOST_TO_DEVICE);
    cuMemcpyAtoH_v2 | cuMemcpyAtoHAsync_v2 (to: Pointer, from: usize, x: usize, bytes: usize)
        => (Memory(to, bytes), Run(from, x, 0), [bytes, 1], DEVICE_TO_HOST);
    cuMemcpyDtoA_v2 (to: usize, x: usize, from: Pointer, bytes: usize)
        => (Run(to, x, 0), Memory(from, bytes), [bytes, 1], DEVICE_TO_DEVICE);
    cuMemcpyAtoD_v2 (to: Pointer, from: usize, x: usize, bytes: usize)
        => (Memory(to, bytes), Run(from, x, 0), [bytes, 1], DEVICE_TO_DEVICE);
    cuMemcpyAtoA_v2 (to: usize, to_x: usize, from: usize, x: usize, bytes: usize)
        => (Run(to, to_x, 0), Run(from, x, 0), [bytes, 1], DEVICE_TO_DEVICE);
}
