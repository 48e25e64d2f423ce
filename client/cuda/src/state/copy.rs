//! Copies and fills, with CUDA's rules for when their calls return.

use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

use simgpu::{CudaCode, Op, Region, Result, Stream};

use super::Gpus;
use super::memory::Pinned;
use crate::abi::{Pointer, invalid};

/// One side of a copy: where its first row starts, and how far apart its rows do.
#[derive(Clone, Copy)]
pub struct Side {
    address: u64,
    pitch: usize,
    /// The caller says that it is device memory.
    on_device: bool,
}

impl Side {
    pub fn new(pointer: Pointer, pitch: usize, on_device: bool) -> Self {
        Self { address: pointer.address(), pitch, on_device }
    }

    /// `bytes` bytes of a module's variable.
    pub fn in_variable(variable: Region, offset: usize, bytes: usize) -> Result<Self> {
        if offset.checked_add(bytes).is_none_or(|end| end > variable.bytes()) {
            let why = format!("{bytes} bytes from offset {offset} do not fit in a variable of {}", variable.bytes());
            return Err(invalid(why));
        }
        Ok(Self { address: variable.address + offset as u64, pitch: bytes, on_device: true })
    }
}

/// The bytes in a row, and the number of rows.
pub type Extent = (usize, usize);

enum Place {
    Device(Region),
    Host(HostRows),
}

/// Host memory that the caller has vouched for, for the length of the call or, if pinned, of the copy.
struct HostRows {
    region: Region,
    addresses: Range<u64>,
    pinned: Option<Arc<Pinned>>,
}

impl Gpus {
    /// Unless `asynchronous`, returns once a copy that touches the host is done.
    pub fn copy(&self, stream: &Stream, to: Side, from: Side, extent: Extent, asynchronous: bool) -> Result<()> {
        stream.device().check()?;
        if extent.0 == 0 || extent.1 == 0 {
            return Ok(());
        }
        match (self.place(to, extent)?, self.place(from, extent)?) {
            (Place::Device(to), Place::Device(from)) => stream.copy_region(to, from).wait(),
            (Place::Device(to), Place::Host(from)) => {
                // The source is read now, so the stream must first get past whatever is due to fill it.
                if from.pinned.as_ref().is_some_and(|pinned| pinned.is_filling(&from.addresses)) {
                    stream.synchronize().wait()?;
                }
                from.read(|data| stream.write_region(to, data).wait())?;
                if asynchronous { Ok(()) } else { stream.synchronize().wait() }
            }
            (Place::Host(to), Place::Device(from)) => match to.pinned.as_ref().filter(|_| asynchronous) {
                Some(pinned) => {
                    let download = pinned.start_download(to.addresses.clone());
                    let sink = move |offset, data: &[u8]| {
                        scatter(Region { address: download.addresses.start, ..to.region }, offset, data);
                    };
                    stream.read_region_into(from, sink).wait()
                }
                None => to.write(|data| stream.read_region(from, data).wait()),
            },
            (Place::Host(to), Place::Host(from)) => {
                stream.synchronize().wait()?;
                from.read(|data| scatter(to.region, 0, data));
                Ok(())
            }
        }
    }

    /// `pattern` has 1, 2 or 4 bytes.
    pub fn fill(&self, stream: &Stream, to: Side, extent: Extent, pattern: &[u8]) -> Result<()> {
        if extent.0 == 0 || extent.1 == 0 {
            return stream.device().check();
        }
        match self.place(to, extent)? {
            Place::Device(region) => stream.fill_region(region, pattern).wait(),
            Place::Host(rows) => {
                stream.synchronize().wait()?;
                rows.write(|data| {
                    data.iter_mut().zip(pattern.iter().cycle()).for_each(|(byte, value)| *byte = *value);
                    Ok(())
                })
            }
        }
    }

    /// As with unified addressing, the pointer's value decides, but plain host memory cannot pass for a device's.
    fn place(&self, Side { address, pitch, on_device }: Side, (row_bytes, rows): Extent) -> Result<Place> {
        if pitch < row_bytes {
            return Err(CudaCode::InvalidPitchValue.error(format!("rows of {row_bytes} bytes cannot be {pitch} apart")));
        }
        let region = Region { address, row_bytes, rows, pitch };
        let bytes = pitch.saturating_mul(rows - 1).saturating_add(row_bytes) as u64;
        let addresses = address..address.saturating_add(bytes);
        match self.memory.find(address) {
            Some(found) if addresses.end > found.addresses.end => {
                Err(invalid(format!("{bytes} bytes from {address:#x} overrun the allocation {:#x?}", found.addresses)))
            }
            Some(found) if found.pinned.is_none() => Ok(Place::Device(region)),
            None if on_device || self.session.addresses().contains(&address) => {
                Err(invalid(format!("{address:#x} is not in any live device allocation")))
            }
            None if address == 0 || addresses.end > isize::MAX as u64 => {
                Err(invalid(format!("{bytes} bytes from {address:#x} are not host memory")))
            }
            found => Ok(Place::Host(HostRows { region, addresses, pinned: found.and_then(|found| found.pinned) })),
        }
    }
}

impl HostRows {
    fn has_gaps(&self) -> bool {
        self.region.rows > 1 && self.region.pitch != self.region.row_bytes
    }

    /// Shows `reader` the rows with no gaps between them.
    fn read<R>(&self, reader: impl FnOnce(&[u8]) -> R) -> R {
        let Region { row_bytes, rows, .. } = self.region;
        // SAFETY: every run asked for lies within the rows, which the caller lets us read.
        let run = |row, bytes| unsafe { std::slice::from_raw_parts(row_start(self.region, row), bytes) };
        if self.has_gaps() {
            reader(&(0..rows).map(|row| run(row, row_bytes)).collect::<Vec<_>>().concat())
        } else {
            reader(run(0, self.region.bytes()))
        }
    }

    /// Lets `writer` fill the rows as if they had no gaps.
    fn write(&self, writer: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
        if !self.has_gaps() {
            // SAFETY: the caller lets us write the rows, and they are one run.
            return writer(unsafe { std::slice::from_raw_parts_mut(row_start(self.region, 0), self.region.bytes()) });
        }
        let mut packed = vec![0; self.region.bytes()];
        writer(&mut packed).map(|()| scatter(self.region, 0, &packed))
    }
}

fn row_start(host: Region, row: usize) -> *mut u8 {
    with_exposed_provenance_mut(host.address as usize + row * host.pitch)
}

/// Writes `data` to the region of some [`HostRows`], starting `offset` bytes into its rows.
fn scatter(host: Region, mut offset: usize, mut data: &[u8]) {
    assert!(offset + data.len() <= host.bytes());
    while !data.is_empty() {
        let (row, column) = (offset / host.row_bytes, offset % host.row_bytes);
        let (run, rest) = data.split_at(data.len().min(host.row_bytes - column));
        // SAFETY: the run lies within one of the rows, which the caller lets us write.
        unsafe { row_start(host, row).add(column).copy_from(run.as_ptr(), run.len()) };
        (offset, data) = (offset + run.len(), rest);
    }
}
