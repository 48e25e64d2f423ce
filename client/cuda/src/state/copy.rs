//! Copies and fills, with CUDA's rules for when their calls return and when they touch host memory.

use simgpu::proto::Bytes;
use simgpu::proto::v1::{Patch, WriteChangesRequest};
use simgpu::proto::wire::MAX_COPY_BYTES;
use simgpu::{CudaCode, Op, Region, Result, Stream};

use super::graph::Work;
use super::memory::Kind;
use super::rows::{HostRows, span};
use super::{Gpus, order};
use crate::abi::volume::Memcpy3D;
use crate::abi::{Pointer, invalid};

/// The most rows in one request of an upload that waited for its stream.
const MAX_PATCHES: usize = 4096;

/// One side of a copy: where its first row starts, and how far apart its rows and its slices do.
#[derive(Clone, Copy)]
pub struct Side {
    pub address: u64,
    pub pitch: usize,
    pub slice_rows: usize,
    /// The caller says that it is device memory.
    pub on_device: bool,
}

impl Side {
    pub fn new(pointer: Pointer, pitch: usize, on_device: bool) -> Self {
        Self { address: pointer.address(), pitch, slice_rows: 1, on_device }
    }

    /// `bytes` bytes of a module's variable.
    pub fn in_variable(variable: Region, offset: usize, bytes: usize) -> Result<Self> {
        if offset.checked_add(bytes).is_none_or(|end| end > variable.bytes()) {
            let why = format!("{bytes} bytes from offset {offset} do not fit in a variable of {}", variable.bytes());
            return Err(invalid(why));
        }
        Ok(Self { address: variable.address + offset as u64, pitch: bytes, slice_rows: 1, on_device: true })
    }

    /// The side that starts so many bytes, rows and slices further on.
    pub fn moved(self, [bytes, rows, slices]: [usize; 3]) -> Self {
        let rows = slices.saturating_mul(self.slice_rows).saturating_add(rows);
        Self {
            address: self.address.saturating_add(rows.saturating_mul(self.pitch).saturating_add(bytes) as u64),
            ..self
        }
    }
}

/// The bytes in a row, and the number of rows.
pub type Extent = (usize, usize);

#[derive(Clone, Copy)]
pub struct Transfer {
    pub to: Side,
    pub from: Side,
    pub extent: Extent,
    pub slices: usize,
}

impl Transfer {
    /// What a copy of no bytes is, whatever its other arguments.
    pub const EMPTY: Self = {
        let nowhere = Side { address: 0, pitch: 0, slice_rows: 0, on_device: false };
        Self { to: nowhere, from: nowhere, extent: (0, 0), slices: 0 }
    };

    pub fn is_empty(&self) -> bool {
        [self.extent.0, self.extent.1, self.slices].contains(&0)
    }

    /// A copy of one slice.
    pub fn flat(to: Side, from: Side, extent: Extent) -> Self {
        Self { to, from, extent, slices: 1 }
    }
}

/// When a copy may touch host memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    /// Before the call returns.
    Blocking,
    /// When the stream gets there if the memory is page-locked, and otherwise before the call returns.
    Async,
    /// When the stream gets there.
    InGraph,
}

/// What the devices and the host call one side of a copy. At least one of them can reach it.
#[derive(Clone, Copy)]
struct Place {
    device: Option<Region>,
    host: Option<HostRows>,
    page_locked: bool,
}

impl Place {
    fn is_on_both(&self) -> bool {
        self.device.is_some() && self.host.is_some()
    }

    /// Whether it may be touched after the call has returned.
    fn outlasts(&self, timing: Timing) -> bool {
        timing == Timing::InGraph || (timing == Timing::Async && self.page_locked)
    }
}

impl Gpus {
    /// Unless `asynchronous`, returns once a copy that touches the host is done.
    pub fn transfer(&'static self, stream: &Stream, transfer: Transfer, asynchronous: bool) -> Result<()> {
        if !asynchronous {
            order::may_wait()?;
            self.captures.refuse(stream, "make a synchronous copy on")?;
        } else if self.capture(stream, || self.copy_node(transfer, None))? {
            return Ok(());
        }
        self.run_transfer(stream, transfer, if asynchronous { Timing::Async } else { Timing::Blocking })
    }

    /// Checks a copy for a graph.
    pub fn copy_node(&self, transfer: Transfer, given: Option<Memcpy3D>) -> Result<Work> {
        self.parts(transfer).map(|_| Work::Copy(transfer, given.map(Box::new)))
    }

    /// Checks a fill for a graph. `pattern` has 1, 2 or 4 bytes.
    pub fn fill_node(&self, to: Side, extent: Extent, pattern: &[u8]) -> Result<Work> {
        self.parts(Transfer::flat(to, to, extent)).map(|_| Work::Fill(to, extent, pattern.to_vec()))
    }

    /// Checks a whole transfer, and splits it into as few sets of rows as will do.
    pub fn parts(&self, transfer: Transfer) -> Result<impl Iterator<Item = (Side, Side, Extent)> + use<>> {
        let Transfer { to, from, extent: (row_bytes, rows), slices } = transfer;
        let (rows, count) = match slices {
            _ if transfer.is_empty() => (0, 0),
            1 => (rows, 1),
            _ if to.slice_rows.min(from.slice_rows) < rows => {
                return Err(CudaCode::InvalidPitchValue.error(format!("{rows} rows do not fit in a slice")));
            }
            _ if to.slice_rows.max(from.slice_rows) == rows => (rows.saturating_mul(slices), 1),
            _ => (rows, slices),
        };
        for side in [to, from].into_iter().filter(|_| count > 0) {
            self.place(side, (row_bytes, side.slice_rows.saturating_mul(count - 1).saturating_add(rows)))?;
        }
        Ok((0..count).map(move |slice| (to.moved([0, 0, slice]), from.moved([0, 0, slice]), (row_bytes, rows))))
    }

    pub(super) fn run_transfer(&'static self, stream: &Stream, transfer: Transfer, timing: Timing) -> Result<()> {
        stream.device().check()?;
        let (mut on_host, mut waited) = (false, false);
        for (to, from, extent) in self.parts(transfer)? {
            let (to, from) = (self.place(to, extent)?, self.place(from, extent)?);
            if !on_host && (to.is_on_both() || from.is_on_both() || timing == Timing::Blocking) {
                self.push_changes()?;
            }
            on_host = to.host.is_some() || from.host.is_some();
            waited = self.copy_rows(stream, to, from, timing)?;
        }
        match waited {
            true => self.pull_changes(),
            false if on_host && timing == Timing::Blocking => stream.synchronize().wait().and(self.pull_changes()),
            false => Ok(()),
        }
    }

    /// Says whether it waited for the stream to finish the copy.
    fn copy_rows(&'static self, stream: &Stream, to: Place, from: Place, timing: Timing) -> Result<bool> {
        match (to.device, to.host, from.device, from.host) {
            (Some(to), _, Some(from), _) => stream.copy_region(to, from).wait()?,
            (None, Some(rows), Some(from), _) if to.outlasts(timing) => {
                let download = self.downloads.start(rows);
                stream.read_region_into(from, move |offset, data| download.scatter(offset, data)).wait()?;
            }
            (None, Some(rows), Some(from), _) => {
                rows.write(|data| stream.read_region_as(from, data, to.page_locked).wait())?;
                // In modelled time the host waits for a copy to pinned memory only if it synchronizes.
                return Ok(!(to.page_locked && self.session.observe().counts()));
            }
            (Some(region), _, None, Some(rows)) => {
                // The source can be read now, unless queued work may be about to fill it.
                let filling = self.downloads.are_filling(&span(rows.0));
                let unsettled =
                    filling || (self.has_host_functions() && (from.outlasts(timing) || timing == Timing::Blocking));
                match to.host {
                    Some(to) if unsettled && from.outlasts(timing) => self.copy_on_host_later(stream, to, rows)?,
                    None if unsettled && from.outlasts(timing) => self.upload_later(stream, region, rows)?,
                    _ => {
                        if unsettled {
                            stream.synchronize().wait()?;
                        }
                        rows.read(|data| stream.write_region_as(region, data, from.page_locked).wait())?;
                    }
                }
            }
            (None, Some(target), None, Some(rows)) if to.outlasts(timing) && from.outlasts(timing) => {
                self.copy_on_host_later(stream, target, rows)?;
            }
            (None, Some(target), None, Some(rows)) => {
                stream.synchronize().wait()?;
                rows.read(|data| target.scatter(0, data));
                return Ok(true);
            }
            (None, None, ..) | (.., None, None) => unreachable!("a place is on some side"),
        }
        Ok(false)
    }

    fn copy_on_host_later(&'static self, stream: &Stream, to: HostRows, from: HostRows) -> Result<()> {
        let download = self.downloads.start(to);
        self.call_back(stream, move |status| status.iter().for_each(|()| from.read(|data| download.scatter(0, data))))
    }

    /// Reads the host's rows when the stream gets there, and writes them past its queue.
    fn upload_later(&'static self, stream: &Stream, to: Region, from: HostRows) -> Result<()> {
        let row_bytes = if to.pitch == to.row_bytes { to.bytes() } else { to.row_bytes };
        let upload = move |data: &[u8]| {
            let rows = data.chunks(row_bytes).zip((to.address..).step_by(to.pitch));
            let runs = rows.flat_map(|(row, start)| row.chunks(MAX_COPY_BYTES).zip((start..).step_by(MAX_COPY_BYTES)));
            let mut patches = runs
                .map(|(run, address)| Patch { address, data: Bytes::copy_from_slice(run), mask: Bytes::new() })
                .peekable();
            while patches.peek().is_some() {
                let patches = patches.by_ref().take((MAX_COPY_BYTES / row_bytes).clamp(1, MAX_PATCHES)).collect();
                self.session.write_changes(WriteChangesRequest { mirror: Vec::new(), patches }).wait()?;
            }
            Ok(())
        };
        stream.count_write(to.bytes()).wait()?;
        // The destination outlasts the queued work, so this fails only with the device, which other calls report.
        stream.call(move |status| _ = status.and_then(|()| from.read(upload))).wait()
    }

    /// Queues a fill. `pattern` has 1, 2 or 4 bytes.
    pub fn fill(&'static self, stream: &Stream, to: Side, extent: Extent, pattern: &[u8]) -> Result<()> {
        let to = match extent {
            (row_bytes, 1) => Side { pitch: row_bytes, ..to },
            (row_bytes, 2..) if to.pitch < row_bytes => return Err(invalid(overlapping_rows(row_bytes, to.pitch))),
            _ => to,
        };
        let captured = self.capture(stream, || self.fill_node(to, extent, pattern))?;
        if captured { Ok(()) } else { self.run_fill(stream, to, extent, pattern) }
    }

    /// What makes a memset synchronous: it waits for a fill at `address` only if the host could see that.
    pub fn await_fill(&self, stream: &Stream, address: u64) -> Result<()> {
        let on_host = self.memory.find(address).is_some_and(|found| found.host_start.is_some());
        if on_host { self.synchronize_stream(stream) } else { Ok(()) }
    }

    pub(super) fn run_fill(&'static self, stream: &Stream, to: Side, extent: Extent, pattern: &[u8]) -> Result<()> {
        if extent.0 == 0 || extent.1 == 0 {
            return stream.device().check();
        }
        let place = self.place(Side { on_device: true, ..to }, extent)?;
        if place.is_on_both() {
            self.push_changes()?;
        }
        if let Some(region) = place.device {
            return stream.fill_region(region, pattern).wait();
        }
        let (rows, pattern) = (self.downloads.start(place.host.expect("a place is on some side")), pattern.to_vec());
        let fill = move |data: &mut [u8]| {
            data.iter_mut().zip(pattern.iter().cycle()).for_each(|(byte, value)| *byte = *value);
            Ok(())
        };
        self.call_back(stream, move |status| _ = status.and_then(|()| rows.write(fill)))
    }

    /// As with unified addressing, the pointer's value decides, but plain host memory cannot pass for a device's.
    fn place(&self, Side { address, pitch, on_device, .. }: Side, (row_bytes, rows): Extent) -> Result<Place> {
        // One row needs no pitch.
        let pitch = if (rows, pitch) == (1, 0) { row_bytes } else { pitch };
        if pitch < row_bytes {
            let code = if rows == 1 { CudaCode::InvalidValue } else { CudaCode::InvalidPitchValue };
            return Err(code.error(overlapping_rows(row_bytes, pitch)));
        }
        let at = |address| Region { address, row_bytes, rows, pitch };
        let end = span(at(address)).end;
        let bytes = end - address;
        match self.memory.find(address) {
            Some(found) if end <= found.addresses.end => Ok(Place {
                device: self.is_exposed(&found).then(|| at(found.on_device(address))),
                host: found.on_host(address).map(|address| HostRows(at(address))),
                page_locked: true,
            }),
            Some(found) if !matches!(found.kind, Kind::Registered(_)) => {
                Err(invalid(format!("{bytes} bytes from {address:#x} overrun the allocation {:#x?}", found.addresses)))
            }
            _ if on_device || self.session.addresses().contains(&address) => {
                Err(invalid(format!("{address:#x} is not in any live device allocation")))
            }
            _ if address == 0 || end > isize::MAX as u64 => {
                Err(invalid(format!("{bytes} bytes from {address:#x} are not host memory")))
            }
            _ => Ok(Place { device: None, host: Some(HostRows(at(address))), page_locked: false }),
        }
    }
}

fn overlapping_rows(row_bytes: usize, pitch: usize) -> String {
    format!("rows of {row_bytes} bytes cannot be {pitch} apart")
}
