//! Rows of host memory that a copy reads or writes.

#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::{Arc, Mutex, Weak};

use simgpu::{Region, Result};

use super::lock;

/// Host memory that the caller has vouched for, for the length of the call or, if page-locked, of the copy.
#[derive(Clone, Copy)]
pub(super) struct HostRows(pub Region);

/// The copies to host memory that are under way after their calls have returned.
#[derive(Default)]
pub struct Downloads(Mutex<Vec<Weak<HostRows>>>);

impl Downloads {
    /// The copy lasts until the result is dropped.
    pub(super) fn start(&self, to: HostRows) -> Arc<HostRows> {
        let (download, mut all) = (Arc::new(to), lock(&self.0));
        if all.len() == all.capacity() {
            all.retain(|download| download.strong_count() > 0);
        }
        all.push(Arc::downgrade(&download));
        download
    }

    pub(super) fn are_filling(&self, addresses: &Range<u64>) -> bool {
        let overlaps = |other: Range<u64>| other.start < addresses.end && addresses.start < other.end;
        lock(&self.0).iter().filter_map(Weak::upgrade).any(|download| overlaps(span(download.0)))
    }
}

/// From the first byte of a region that has rows to its last.
pub(super) fn span(Region { address, row_bytes, rows, pitch }: Region) -> Range<u64> {
    address..address.saturating_add(pitch.saturating_mul(rows - 1).saturating_add(row_bytes) as u64)
}

impl HostRows {
    fn has_gaps(&self) -> bool {
        self.0.rows > 1 && self.0.pitch != self.0.row_bytes
    }

    fn row_start(&self, row: usize) -> *mut u8 {
        with_exposed_provenance_mut(self.0.address as usize + row * self.0.pitch)
    }

    /// Shows `reader` the rows with no gaps between them.
    pub fn read<R>(&self, reader: impl FnOnce(&[u8]) -> R) -> R {
        let Region { row_bytes, rows, .. } = self.0;
        // SAFETY: every run asked for lies within the rows, which the caller lets us read.
        let run = |row, bytes| unsafe { std::slice::from_raw_parts(self.row_start(row), bytes) };
        if self.has_gaps() {
            reader(&(0..rows).map(|row| run(row, row_bytes)).collect::<Vec<_>>().concat())
        } else {
            reader(run(0, self.0.bytes()))
        }
    }

    /// Lets `writer` fill the rows as if they had no gaps.
    pub fn write(&self, writer: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
        if !self.has_gaps() {
            // SAFETY: the caller lets us write the rows, and they are one run.
            return writer(unsafe { std::slice::from_raw_parts_mut(self.row_start(0), self.0.bytes()) });
        }
        let mut packed = vec![0; self.0.bytes()];
        writer(&mut packed).map(|()| self.scatter(0, &packed))
    }

    /// Writes `data`, starting `offset` bytes into the rows.
    pub fn scatter(&self, mut offset: usize, mut data: &[u8]) {
        assert!(offset + data.len() <= self.0.bytes());
        while !data.is_empty() {
            let (row, column) = (offset / self.0.row_bytes, offset % self.0.row_bytes);
            let (run, rest) = data.split_at(data.len().min(self.0.row_bytes - column));
            // SAFETY: the run lies within one of the rows, which the caller lets us write.
            unsafe { self.row_start(row).add(column).copy_from(run.as_ptr(), run.len()) };
            (offset, data) = (offset + run.len(), rest);
        }
    }
}
