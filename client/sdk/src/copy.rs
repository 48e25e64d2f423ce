//! Copies and fills by device address. Large copies travel as a pipeline of chunks: in messages or, on
//! one machine, through slots of shared memory.

#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use simgpu_proto::wire::{COPY_CHUNK_BYTES, WIDE_WINDOW_BYTES};
use simgpu_proto::{Bytes, Call, v1};

use crate::shared::{SLOT_BYTES, SharedMemory, Slot};
use crate::{CudaCode, Op, Result, Stream};

/// Enough chunks of a read to keep a connection's window full.
const READ_AHEAD: usize = WIDE_WINDOW_BYTES as usize / COPY_CHUNK_BYTES;
const READ_BATCH: usize = 16;
/// A smaller copy is quicker in a message, which an idle engine handles without waking a worker.
const MIN_SHARED_BYTES: usize = 128 << 10;
/// How many slots one copy has on their way.
const SLOTS_AHEAD: usize = 8;

/// `rows` runs of `row_bytes` bytes of device memory, whose starts are `pitch` bytes apart.
///
/// ```
/// // The second column of a matrix of floats, with 100 rows of 64, that lies at `matrix`.
/// # let matrix = 0x2000_0000_0000;
/// let column = simgpu::Region { address: matrix + 4, row_bytes: 4, rows: 100, pitch: 64 * 4 };
/// assert_eq!(column.bytes(), 400);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// Where the first row starts.
    pub address: u64,
    /// The length of each row.
    pub row_bytes: usize,
    /// How many rows there are.
    pub rows: usize,
    /// The distance from the start of one row to that of the next.
    pub pitch: usize,
}

/// A part of a region that one command carries.
struct Chunk {
    address: u64,
    /// Its place among the region's bytes when they have no gaps.
    packed: Range<usize>,
    /// Zero if the chunk has no gaps.
    row_bytes: u64,
}

impl Chunk {
    /// What it says of the copy of `region` that it is a part of.
    fn whole(&self, region: Region, pinned: bool) -> Option<v1::WholeCopy> {
        Some(v1::WholeCopy { bytes: if self.packed.start == 0 { region.bytes() as u64 } else { 0 }, pinned })
    }

    /// Its part of a region with this pitch, and the same rows packed in `slot`.
    fn regions(&self, pitch: usize, slot: &Slot) -> (Region, Region) {
        let row_bytes = if self.row_bytes == 0 { self.packed.len() } else { self.row_bytes as usize };
        let part = Region { address: self.address, row_bytes, rows: self.packed.len() / row_bytes, pitch };
        (part, Region { address: slot.address(), pitch: row_bytes, ..part })
    }
}

impl Region {
    /// `bytes` bytes with no gaps.
    pub fn linear(address: u64, bytes: usize) -> Self {
        Self { address, row_bytes: bytes, rows: 1, pitch: bytes }
    }

    /// How many bytes it holds, without the gaps.
    pub fn bytes(&self) -> usize {
        self.row_bytes.saturating_mul(self.rows)
    }

    fn check_bytes(&self, bytes: usize) -> Result<()> {
        if bytes == self.bytes() {
            return Ok(());
        }
        Err(CudaCode::InvalidValue.error(format!("cannot copy between {bytes} bytes and a region of {}", self.bytes())))
    }

    /// Chunks of whole rows or, where a row is longer than a chunk, of parts of one.
    fn chunks(self, most: usize) -> impl Iterator<Item = Chunk> {
        let total = self.bytes();
        let (row_bytes, pitch) =
            if self.pitch == self.row_bytes { (total, total) } else { (self.row_bytes, self.pitch) };
        let mut done = 0;
        std::iter::from_fn(move || {
            (done < total).then(|| {
                let (row, column) = (done / row_bytes, done % row_bytes);
                let bytes = match most / row_bytes {
                    0 => most.min(row_bytes - column),
                    rows => (rows * row_bytes).min(total - done),
                };
                done += bytes;
                Chunk {
                    address: self.address.saturating_add(row.saturating_mul(pitch).saturating_add(column) as u64),
                    packed: done - bytes..done,
                    row_bytes: if bytes > row_bytes { row_bytes as u64 } else { 0 },
                }
            })
        })
    }

    fn wire_pitch(&self) -> Option<v1::Pitch> {
        (self.rows > 1).then_some(v1::Pitch { row_bytes: self.pitch as u64, slice_bytes: 0 })
    }
}

impl Stream {
    /// Queues a copy of `data`, whose rows have no gaps, to `region`. `data` is read before this returns.
    pub fn write_region(&self, region: Region, data: &[u8]) -> impl Op<()> {
        self.write_region_as(region, data, false)
    }

    /// Like [`Stream::write_region`]. In modelled time, `data` counts as page-locked if it is `pinned`.
    pub fn write_region_as(&self, region: Region, data: &[u8], pinned: bool) -> impl Op<()> {
        self.session().op(async move {
            region.check_bytes(data.len())?;
            let (device, stream) = self.place()?;
            let shared = self.shared_memory_for(data.len());
            let mut sent = VecDeque::new();
            for chunk in region.chunks(if shared.is_some() { SLOT_BYTES } else { COPY_CHUNK_BYTES }) {
                let whole = chunk.whole(region, pinned);
                let free = shared.filter(|_| sent.len() < SLOTS_AHEAD).and_then(SharedMemory::take_slot);
                // Other copies' slots may be held up for ever, so this one waits only for its own.
                let slot = match sent.pop_front_if(|_| free.is_none()) {
                    Some(oldest) => Some(oldest.await?),
                    None => free,
                };
                if let Some(slot) = slot {
                    slot.write(&data[chunk.packed.clone()]);
                    let (to, from) = chunk.regions(region.pitch, &slot);
                    sent.push_back(self.copy_through(slot, to, from, whole)?);
                    continue;
                }
                let Chunk { address, packed, row_bytes } = chunk;
                self.session().link().room().await?;
                // SAFETY: `send_now` encodes the request and drops it before it returns, while `data` is borrowed.
                let data = Bytes::from_static(unsafe { &*std::ptr::from_ref(&data[packed]) });
                let pitch_bytes = region.pitch as u64;
                self.device().send_now(v1::MemcpyToDeviceRequest {
                    device,
                    stream,
                    address,
                    data,
                    row_bytes,
                    pitch_bytes,
                    whole,
                })?;
            }
            Ok(())
        })
    }

    /// Has modelled time count a copy from page-locked memory, whose bytes will reach the device some other way.
    pub fn count_write(&self, bytes: usize) -> impl Op<()> {
        self.session().op(async move {
            let ((device, stream), whole) = (self.place()?, Some(v1::WholeCopy { bytes: bytes as u64, pinned: true }));
            self.device().send(v1::MemcpyToDeviceRequest { device, stream, whole, ..Default::default() }).await
        })
    }

    /// Fills `data` with the rows of `region`, once the stream's earlier work is done.
    pub fn read_region(&self, region: Region, data: &mut [u8]) -> impl Op<()> {
        self.read_region_as(region, data, false)
    }

    /// Like [`Stream::read_region`]. In modelled time, `data` counts as page-locked if it is `pinned`.
    pub fn read_region_as(&self, region: Region, data: &mut [u8], pinned: bool) -> impl Op<()> {
        self.session().op(async move {
            region.check_bytes(data.len())?;
            let link = self.session().link();
            let mut requests = self.read_requests(region, pinned)?;
            let read = async {
                let shared = self.shared_memory_for(data.len()).into_iter().cycle();
                let wanted = data.len().div_ceil(SLOT_BYTES).min(SLOTS_AHEAD);
                let slots: Vec<_> = shared.take(wanted).map_while(SharedMemory::take_slot).collect();
                if !slots.is_empty() {
                    return self.read_through(slots, region, data, pinned).await;
                }
                let mut asked = VecDeque::new();
                loop {
                    // Asking for several at a time makes fewer, larger batches.
                    if asked.len() <= READ_AHEAD - READ_BATCH {
                        for (packed, request) in requests.by_ref().take(READ_BATCH) {
                            asked.push_back((packed, link.call(request)?));
                        }
                    }
                    let Some((packed, response)) = asked.pop_front() else { return link.take_refusal() };
                    data[packed.clone()].copy_from_slice(&chunk_data(response.await?, &packed)?);
                }
            };
            let outcome = read.await;
            self.session().deliver_notices();
            outcome
        })
    }

    /// Queues a read of `region` and does not wait for it.
    ///
    /// `sink` is given each chunk with its offset, on whichever thread receives it, before any later synchronize of
    /// the stream returns. It is dropped after the last chunk, or when the device or the connection fails. It must
    /// be quick, and must not use the session. In modelled time this is a copy to page-locked memory.
    pub fn read_region_into(&self, region: Region, sink: impl Fn(usize, &[u8]) + Send + Sync + 'static) -> impl Op<()> {
        self.session().op(async move {
            let (link, sink) = (self.session().link(), Arc::new(sink));
            for (packed, request) in self.read_requests(region, true)? {
                link.room().await?;
                let sink = sink.clone();
                let on_reply = move |reply| {
                    let data = chunk_data(v1::MemcpyFromDeviceRequest::response(reply)?, &packed)?;
                    sink(packed.start, &data);
                    Ok(())
                };
                link.send(request.device, request.into(), Some(Box::new(on_reply)))?;
            }
            Ok(())
        })
    }

    /// Queues a copy between two regions of one shape.
    pub fn copy_region(&self, to: Region, from: Region) -> impl Op<()> {
        self.session().op(async move { self.device().send(self.copy_request(to, from)?).await })
    }

    /// Queues a fill of `region` with a pattern of 1, 2 or 4 bytes.
    pub fn fill_region(&self, region: Region, pattern: &[u8]) -> impl Op<()> {
        self.session().op(async move {
            if !matches!(pattern.len(), 1 | 2 | 4) {
                return Err(CudaCode::InvalidValue.error("a fill's pattern has 1, 2 or 4 bytes"));
            }
            let (device, stream) = self.place()?;
            let request = v1::MemsetRequest {
                device,
                stream,
                address: region.address,
                bytes: region.row_bytes as u64,
                value: pattern.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte)),
                value_bytes: pattern.len() as u32,
                rows: Some(region.rows as u64),
                slices: None,
                pitch: region.wire_pitch(),
            };
            self.device().send(request).await
        })
    }

    fn shared_memory_for(&self, bytes: usize) -> Option<&Arc<SharedMemory>> {
        self.session().0.shared_memory.as_ref().filter(|_| bytes >= MIN_SHARED_BYTES)
    }

    /// Starts a copy to or from `slot`. The future gives the slot back when the copy is done.
    fn copy_through(
        &self,
        slot: Slot,
        to: Region,
        from: Region,
        whole: Option<v1::WholeCopy>,
    ) -> Result<impl Future<Output = Result<Slot>>> {
        let ((device, stream), link) = (self.place()?, self.session().link());
        self.device().send_now(v1::MemcpyOnDeviceRequest { whole, ..self.copy_request(to, from)? })?;
        let done = link.call_then(v1::SynchronizeStreamRequest { device, stream }, |outcome| match outcome {
            Ok(_) => Ok(slot),
            Err(error) => {
                slot.discard();
                Err(error)
            }
        });
        link.flush();
        done
    }

    async fn read_through(&self, mut slots: Vec<Slot>, region: Region, data: &mut [u8], pinned: bool) -> Result<()> {
        let (mut chunks, mut asked) = (region.chunks(SLOT_BYTES), VecDeque::new());
        loop {
            for (slot, chunk) in slots.drain(..).zip(&mut chunks) {
                let (from, to) = chunk.regions(region.pitch, &slot);
                let filled = self.copy_through(slot, to, from, chunk.whole(region, pinned))?;
                asked.push_back((chunk.packed, filled));
            }
            let Some((packed, filled)) = asked.pop_front() else { return Ok(()) };
            let slot = filled.await?;
            self.session().link().take_refusal()?;
            slot.read(&mut data[packed]);
            slots.push(slot);
        }
    }

    fn copy_request(&self, to: Region, from: Region) -> Result<v1::MemcpyOnDeviceRequest> {
        if (to.row_bytes, to.rows) != (from.row_bytes, from.rows) {
            return Err(CudaCode::InvalidValue.error("cannot copy between regions of different shapes"));
        }
        let (device, stream) = self.place()?;
        Ok(v1::MemcpyOnDeviceRequest {
            device,
            stream,
            destination: to.address,
            source: from.address,
            bytes: to.row_bytes as u64,
            rows: Some(to.rows as u64),
            slices: None,
            destination_pitch: to.wire_pitch(),
            source_pitch: from.wire_pitch(),
            whole: None,
        })
    }

    fn read_requests(
        &self,
        region: Region,
        pinned: bool,
    ) -> Result<impl Iterator<Item = (Range<usize>, v1::MemcpyFromDeviceRequest)>> {
        let (device, stream) = self.place()?;
        Ok(region.chunks(COPY_CHUNK_BYTES).map(move |chunk| {
            let (whole, Chunk { address, packed, row_bytes }) = (chunk.whole(region, pinned), chunk);
            let (bytes, pitch_bytes) = (packed.len() as u64, region.pitch as u64);
            (packed, v1::MemcpyFromDeviceRequest { device, stream, address, bytes, row_bytes, pitch_bytes, whole })
        }))
    }
}

fn chunk_data(response: v1::MemcpyFromDeviceResponse, packed: &Range<usize>) -> Result<Bytes> {
    if response.data.len() == packed.len() {
        return Ok(response.data);
    }
    Err(CudaCode::Unknown.error(format!(
        "the daemon sent {} bytes for a read of {}",
        response.data.len(),
        packed.len()
    )))
}

#[test]
fn chunks_cover_each_byte_of_a_region_once() {
    let long = COPY_CHUNK_BYTES + 3;
    for (row_bytes, rows, pitch) in [(0, 4, 8), (5, 0, 8), (1000, 700, 1024), (1000, 700, 1000), (long, 2, long + 9)] {
        let region = Region { address: 64, row_bytes, rows, pitch };
        let mut addresses = Vec::new();
        for chunk in region.chunks(COPY_CHUNK_BYTES) {
            assert!(chunk.packed.start == addresses.len() && chunk.packed.len() <= COPY_CHUNK_BYTES);
            let row = if chunk.row_bytes == 0 { usize::MAX } else { chunk.row_bytes as usize };
            addresses.extend((0..chunk.packed.len()).map(|i| chunk.address as usize + i / row * pitch + i % row));
        }
        assert!(addresses.into_iter().eq((0..region.bytes()).map(|i| 64 + i / row_bytes * pitch + i % row_bytes)));
    }
}
