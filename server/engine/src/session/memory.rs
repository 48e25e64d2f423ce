//! Commands that allocate, fill and copy.

#![allow(unsafe_code)]

use simgpu_ipc::ring::Span;
use simgpu_model::timing::Route;
use simgpu_proto::v1::{self, MemoryKind, Pitch};
use simgpu_proto::wire::MAX_COPY_BYTES;
use simgpu_proto::{Bytes, CudaCode, Error, STAGING_ADDRESSES};

use super::{Outcome, Session, now};
use crate::memory::{Allocation, Purpose};
use crate::outbox::{Held, Ticket};
use crate::schedule::{Action, Chore, QueueId};
use crate::transfer::{Extent, HUGE_BYTES, Region, Transfer};

/// What `Malloc` gave.
pub struct Block {
    pub device: usize,
    allocation: Allocation,
    pub pinned_bytes: u64,
    _held: Option<Held>,
}

impl Session {
    pub(super) fn allocate(&self, bytes: u64, align: u32, purpose: Purpose) -> Result<Allocation, Error> {
        self.memory.allocate(bytes, align, purpose).ok_or_else(|| {
            CudaCode::MemoryAllocation.error(format!(
                "cannot allocate {bytes} bytes: the session has too many allocations, or the host refuses it more"
            ))
        })
    }

    pub(super) fn malloc(&mut self, request: v1::MallocRequest, held: Option<Held>) -> Outcome {
        let device = self.working_device(request.device)?;
        if request.bytes == 0 {
            return now(v1::MallocResponse { address: 0 });
        }
        let kind = MemoryKind::try_from(request.kind)
            .map_err(|_| CudaCode::InvalidValue.error(format!("there is no kind of memory {}", request.kind)))?;
        let pinned_bytes = if kind.is_pinned() { request.bytes } else { 0 };
        if pinned_bytes > self.pinned_room {
            let why = format!("cannot pin {pinned_bytes} bytes: the session may pin only {} more", self.pinned_room);
            return Err(CudaCode::MemoryAllocation.error(why));
        }
        let purpose = match kind {
            MemoryKind::Unspecified => Purpose::Malloc,
            MemoryKind::Managed => Purpose::Managed,
            MemoryKind::Pinned => Purpose::Pinned,
            MemoryKind::PinnedUnmapped => Purpose::Unmapped,
        };
        let allocation = self.allocate(request.bytes, 1, purpose)?;
        self.pinned_room -= pinned_bytes;
        let address = allocation.address();
        self.blocks.insert(address, Block { device, allocation, pinned_bytes, _held: held });
        now(v1::MallocResponse { address })
    }

    pub(super) fn free(&mut self, v1::FreeRequest { address }: v1::FreeRequest, ticket: Ticket) -> Outcome {
        if address == 0 {
            return now(v1::FreeResponse {});
        }
        let block = self.blocks.remove(&address).ok_or_else(|| {
            let whereabouts = self.memory.whereabouts(address);
            CudaCode::InvalidValue.error(format!("cannot free {address:#x}, which is {whereabouts}"))
        })?;
        let device = block.device;
        self.forget_block(&block);
        self.scheduler.release(block);
        self.scheduler.reply_when_released(Some(device), ticket, v1::FreeResponse {}.into());
        Ok(None)
    }

    pub(super) fn forget_block(&mut self, block: &Block) {
        self.retire(&block.allocation);
        self.pinned_room += block.pinned_bytes;
    }

    /// A stream whose device has not failed, so that its fault is reported before any mistake in the command.
    fn working_stream(&mut self, device: u32, stream: u64) -> Result<(usize, QueueId), Error> {
        let (device, stream) = self.stream(device, stream)?;
        self.scheduler.check(device).map(|()| (device, stream))
    }

    pub(super) fn memset(&mut self, request: v1::MemsetRequest) -> Outcome {
        let (device, stream) = self.working_stream(request.device, request.stream)?;
        let extent = extent(request.bytes, request.rows, request.slices);
        let to = Region::check(&self.memory, request.address, extent, request.pitch.unwrap_or_default())?;
        let fill = Transfer::fill(to, request.value, request.value_bytes.max(1))?;
        self.scheduler.submit(stream, None, Action::Transfer(fill))?;
        self.note_copy((device, request.stream), to.bytes(), None, |_| Route::Fill);
        now(v1::MemsetResponse {})
    }

    pub(super) fn memcpy_on_device(&mut self, request: v1::MemcpyOnDeviceRequest) -> Outcome {
        let (device, stream) = self.working_stream(request.device, request.stream)?;
        let extent = extent(request.bytes, request.rows, request.slices);
        let region =
            |address, pitch: Option<_>| Region::check(&self.memory, address, extent, pitch.unwrap_or_default());
        let mut to = region(request.destination, request.destination_pitch)?;
        let from = region(request.source, request.source_pitch)?;
        // The client is about to read its staging memory.
        to.cold = self.is_huge(request.whole, to.bytes()) && !STAGING_ADDRESSES.contains(&request.destination);
        self.scheduler.submit(stream, None, Action::Transfer(Transfer::copy(to, from)))?;
        self.note_copy_on_device(device, &request, to.bytes());
        now(v1::MemcpyOnDeviceResponse {})
    }

    pub(super) fn memcpy_to_device(&mut self, request: v1::MemcpyToDeviceRequest, span: Option<Span>) -> Outcome {
        let Some(span) = span else { return self.write(&request, &request.data) };
        let mut ring = self.ring.take().expect("the ring is put back after each use");
        // SAFETY: the daemon leaves the span alone until it is given back, which is after this returns.
        let outcome = ring.take_with(span, |data| self.write(&request, unsafe { &*data }));
        self.ring = Some(ring);
        outcome.expect("the daemon's spans are valid")
    }

    fn write(&mut self, request: &v1::MemcpyToDeviceRequest, data: &[u8]) -> Outcome {
        let (device, stream) = self.stream(request.device, request.stream)?;
        let clear = self.scheduler.is_clear(stream)?;
        let mut region = self.rows(request.address, data.len() as u64, request.row_bytes, request.pitch_bytes)?;
        region.cold = self.is_huge(request.whole, region.bytes());
        self.note_copy((device, request.stream), region.bytes(), request.whole, |pinned| Route::Upload { pinned });
        if clear {
            region.write(data);
        } else {
            self.scheduler.submit(stream, None, Action::Chore(Chore::Write(region, Bytes::copy_from_slice(data))))?;
        }
        now(v1::MemcpyToDeviceResponse {})
    }

    pub(super) fn memcpy_from_device(&mut self, request: v1::MemcpyFromDeviceRequest, ticket: Ticket) -> Outcome {
        let (device, stream) = self.stream(request.device, request.stream)?;
        let clear = self.scheduler.is_clear(stream)?;
        let read =
            Chore::Read(self.rows(request.address, request.bytes, request.row_bytes, request.pitch_bytes)?, ticket);
        self.note_copy((device, request.stream), request.bytes, request.whole, |pinned| Route::Download { pinned });
        if clear {
            read.run(&self.outbox);
        } else {
            self.scheduler.submit(stream, None, Action::Chore(read))?;
        }
        Ok(None)
    }

    /// Whether a copy of `bytes` is huge, or a part of a huge one. Only the first part gives the size of the whole.
    fn is_huge(&mut self, whole: Option<v1::WholeCopy>, bytes: u64) -> bool {
        self.whole_bytes = whole.map(|whole| whole.bytes).filter(|&bytes| bytes > 0).unwrap_or(self.whole_bytes);
        whole.map_or(bytes, |_| self.whole_bytes) >= HUGE_BYTES
    }

    /// The device's side of a copy to or from the client.
    fn rows(&self, address: u64, bytes: u64, row_bytes: u64, pitch_bytes: u64) -> Result<Region, Error> {
        let pitch_bytes = if row_bytes == 0 { 0 } else { pitch_bytes };
        if bytes > MAX_COPY_BYTES as u64 {
            return Err(CudaCode::InvalidValue
                .error(format!("one command copies at most {MAX_COPY_BYTES} bytes, not {bytes}; send it in pieces")));
        }
        let row_bytes = if row_bytes == 0 { bytes.max(1) } else { row_bytes };
        if !bytes.is_multiple_of(row_bytes) {
            return Err(CudaCode::InvalidValue.error(format!("{bytes} bytes are not whole rows of {row_bytes}")));
        }
        let pitch = Pitch { row_bytes: pitch_bytes, slice_bytes: 0 };
        Region::check(&self.memory, address, extent(row_bytes, Some(bytes / row_bytes), None), pitch)
    }
}

fn extent(row_bytes: u64, rows: Option<u64>, slices: Option<u64>) -> Extent {
    Extent { row_bytes, rows: rows.unwrap_or(1), slices: slices.unwrap_or(1) }
}
