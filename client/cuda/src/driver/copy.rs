//! Copies and memsets of linear memory.

use simgpu::Result;

use crate::abi::{Pointer, invalid};
use crate::current;
use crate::exports::exports;
use crate::runtime::{Call, copy};
use crate::state::Gpus;
use crate::state::copy::Side;

exports![
    cuMemcpy,
    cuMemcpyAsync,
    cuMemcpyHtoD_v2,
    cuMemcpyHtoDAsync_v2,
    cuMemcpyDtoH_v2,
    cuMemcpyDtoHAsync_v2,
    cuMemcpyDtoD_v2,
    cuMemcpyDtoDAsync_v2,
    cuMemcpyPeer,
    cuMemcpyPeerAsync,
    cuMemsetD8_v2,
    cuMemsetD8Async,
    cuMemsetD2D8_v2,
    cuMemsetD2D8Async,
    cuMemsetD16_v2,
    cuMemsetD16Async,
    cuMemsetD2D16_v2,
    cuMemsetD2D16Async,
    cuMemsetD32_v2,
    cuMemsetD32Async,
    cuMemsetD2D32_v2,
    cuMemsetD2D32Async,
];

/// Defines the two copies of one `cudaMemcpyKind`.
macro_rules! copies {
    ($($kind:literal: $waiting:ident, $queued:ident;)*) => {$(
        fn $waiting(call: Call, to: Pointer, from: Pointer, bytes: usize) -> Result<()> {
            copy::cudaMemcpy(call, to, from, bytes, $kind)
        }

        fn $queued(call: Call, to: Pointer, from: Pointer, bytes: usize, stream: usize) -> Result<()> {
            copy::cudaMemcpyAsync(call, to, from, bytes, $kind, stream)
        }
    )*};
}

copies! {
    1: cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2;
    2: cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2;
    3: cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2;
    4: cuMemcpy, cuMemcpyAsync;
}

pub fn ordinal(context: usize) -> Result<i32> {
    Ok(current::named(context)?.device().ordinal)
}

fn cuMemcpyPeer(call: Call, to: Pointer, to_in: usize, from: Pointer, from_in: usize, bytes: usize) -> Result<()> {
    copy::cudaMemcpyPeer(call, to, ordinal(to_in)?, from, ordinal(from_in)?, bytes)
}

fn cuMemcpyPeerAsync(
    call: Call,
    to: Pointer,
    to_in: usize,
    from: Pointer,
    from_in: usize,
    bytes: usize,
    stream: usize,
) -> Result<()> {
    copy::cudaMemcpyPeerAsync(call, to, ordinal(to_in)?, from, ordinal(from_in)?, bytes, stream)
}

/// `width` counts patterns.
fn fill(call: Call, to: Pointer, pitch: usize, pattern: &[u8], width: usize, rows: usize, stream: usize) -> Result<()> {
    let row_bytes = width.saturating_mul(pattern.len());
    let pitch = if rows > 1 { pitch } else { row_bytes };
    if width > 0 && !(to.address() as usize | pitch).is_multiple_of(pattern.len()) {
        return Err(invalid(format!("the address and the pitch must be multiples of {} bytes", pattern.len())));
    }
    Gpus::get()?.fill(&call.stream(stream)?.stream, Side::new(to, pitch, true), (row_bytes, rows), pattern)
}

/// Defines the four memsets for one type of value.
macro_rules! memsets {
    ($($type:ty: $row:ident, $row_on:ident, $rows:ident, $rows_on:ident;)*) => {$(
        fn $row(call: Call, to: Pointer, value: $type, count: usize) -> Result<()> {
            $rows(call, to, 0, value, count, 1)
        }

        fn $row_on(call: Call, to: Pointer, value: $type, count: usize, stream: usize) -> Result<()> {
            $rows_on(call, to, 0, value, count, 1, stream)
        }

        fn $rows(call: Call, to: Pointer, pitch: usize, value: $type, width: usize, rows: usize) -> Result<()> {
            $rows_on(call, to, pitch, value, width, rows, 0)?;
            Gpus::get()?.await_fill(&call.stream(0)?.stream, to.address())
        }

        fn $rows_on(
            call: Call, to: Pointer, pitch: usize, value: $type, width: usize, rows: usize, stream: usize,
        ) -> Result<()> {
            fill(call, to, pitch, &value.to_le_bytes(), width, rows, stream)
        }
    )*};
}

memsets! {
    u8: cuMemsetD8_v2, cuMemsetD8Async, cuMemsetD2D8_v2, cuMemsetD2D8Async;
    u16: cuMemsetD16_v2, cuMemsetD16Async, cuMemsetD2D16_v2, cuMemsetD2D16Async;
    u32: cuMemsetD32_v2, cuMemsetD32Async, cuMemsetD2D32_v2, cuMemsetD2D32Async;
}
