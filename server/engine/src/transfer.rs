//! Copies and fills of device memory, in up to three dimensions.

#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use simgpu_proto::v1::Pitch;
use simgpu_proto::{CudaCode, Error};

use crate::check;
use crate::memory::{Memory, pointer};
use crate::simt::Progress;

/// How much of a transfer a worker does between looks at its interrupt flag.
const PIECE_BYTES: u64 = 1 << 20;
/// The start of a copy this large has left the caches by its end, so it goes past them, and need not read what it
/// overwrites.
pub const HUGE_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy)]
pub struct Extent {
    pub row_bytes: u64,
    pub rows: u64,
    pub slices: u64,
}

impl Extent {
    fn is_empty(&self) -> bool {
        self.row_bytes == 0 || self.rows == 0 || self.slices == 0
    }
}

/// Rows of device memory that lay within one allocation when they were checked, and so are mapped for good.
#[derive(Clone, Copy)]
pub struct Region {
    address: u64,
    extent: Extent,
    row_pitch: u64,
    slice_pitch: u64,
    /// It is written by a copy of [`HUGE_BYTES`] or more, or by a part of one.
    pub cold: bool,
}

impl Region {
    pub fn check(memory: &Memory, address: u64, extent: Extent, pitch: Pitch) -> Result<Self, Error> {
        if extent.is_empty() {
            let extent = Extent { row_bytes: 0, rows: 0, slices: 0 };
            return Ok(Self { address, extent, row_pitch: 0, slice_pitch: 0, cold: false });
        }
        // Sizes saturate, and no allocation holds `u64::MAX` bytes.
        let step = |pitch: u64, over: u64, what: &str| match pitch {
            0 => Ok(over),
            pitch if pitch >= over => Ok(pitch),
            pitch => Err(CudaCode::InvalidPitchValue
                .error(format!("a pitch of {pitch} bytes is less than the {over} bytes of a {what}"))),
        };
        let reach = |count: u64, pitch: u64, last: u64| (count - 1).saturating_mul(pitch).saturating_add(last);
        let row_pitch = step(pitch.row_bytes, extent.row_bytes, "row")?;
        let slice_pitch = step(pitch.slice_bytes, row_pitch.saturating_mul(extent.rows), "slice")?;
        let bytes = reach(extent.slices, slice_pitch, reach(extent.rows, row_pitch, extent.row_bytes));
        if !memory.is_nameable(address, bytes) {
            let whereabouts = memory.whereabouts(address);
            return Err(CudaCode::InvalidValue.error(format!(
                "{bytes} bytes from {address:#x} do not lie within one allocation: that address is {whereabouts}"
            )));
        }
        Ok(Self { address, extent, row_pitch, slice_pitch, cold: false })
    }

    /// The bytes in its rows.
    pub fn bytes(&self) -> u64 {
        self.extent.row_bytes * self.extent.rows * self.extent.slices
    }

    /// Where the byte lies that would be at `index` if the rows were packed.
    fn at(&self, index: u64) -> *mut u8 {
        let Extent { row_bytes, rows, .. } = self.extent;
        let row = index / row_bytes;
        pointer(self.address + row / rows * self.slice_pitch + row % rows * self.row_pitch + index % row_bytes)
    }

    /// Splits a range of packed indices at the ends of rows, into starts and lengths.
    fn runs(&self, mut indices: Range<u64>) -> impl Iterator<Item = (u64, usize)> {
        let row_bytes = self.extent.row_bytes;
        std::iter::from_fn(move || {
            let start = indices.clone().next()?;
            indices.start = (start - start % row_bytes + row_bytes).min(indices.end);
            Some((start, (indices.start - start) as usize))
        })
    }

    /// Fills the rows from packed data of the same size.
    pub fn write(&self, data: &[u8]) {
        for (index, length) in self.runs(0..self.bytes()) {
            let run = &data[index as usize..][..length];
            check::wrote(self.at(index), length);
            // SAFETY: the run lies within the region, which is mapped and holds no Rust value.
            unsafe { copy(run.as_ptr(), self.at(index), length, self.cold) };
        }
    }

    /// Packs the rows into `to`.
    ///
    /// # Safety
    ///
    /// `to` has room for [`Region::bytes`] bytes, and is not device memory.
    pub unsafe fn read(&self, to: *mut u8) {
        for (index, length) in self.runs(0..self.bytes()) {
            // SAFETY: the run lies within the region, which is mapped, and the caller vouches for `to`.
            unsafe { ptr::copy_nonoverlapping(self.at(index), to.add(index as usize), length) };
        }
    }
}

enum Source {
    Region(Region),
    /// Repeated from each address that is a multiple of four.
    Pattern([u8; 4]),
}

/// A copy or a fill within device memory, which workers share piece by piece.
pub struct Transfer {
    to: Region,
    from: Source,
    taken: AtomicU64,
    done: AtomicU64,
}

impl Transfer {
    /// The regions have the same extent.
    pub fn copy(to: Region, from: Region) -> Self {
        Self { to, from: Source::Region(from), taken: AtomicU64::new(0), done: AtomicU64::new(0) }
    }

    /// Fills with the low `width` bytes of `value`.
    pub fn fill(to: Region, value: u32, width: u32) -> Result<Self, Error> {
        let aligned = [to.address, to.extent.row_bytes, to.row_pitch, to.slice_pitch]
            .iter()
            .all(|size| size.is_multiple_of(width.into()));
        if !matches!(width, 1 | 2 | 4) || !(aligned || to.extent.is_empty()) {
            return Err(CudaCode::InvalidValue.error(format!(
                "cannot fill with a value of {width} bytes: it must have 1, 2 or 4, and divide the address and sizes"
            )));
        }
        let from = Source::Pattern(std::array::from_fn(|byte| value.to_le_bytes()[byte % width as usize]));
        Ok(Self { to, from, taken: AtomicU64::new(0), done: AtomicU64::new(0) })
    }

    /// There is always one, so that someone finishes the transfer.
    pub fn pieces(&self) -> u64 {
        self.to.bytes().div_ceil(PIECE_BYTES).max(1)
    }

    pub fn work(&self, interrupt: &AtomicBool) -> Progress {
        loop {
            let piece = self.taken.fetch_add(1, Ordering::Relaxed);
            if piece >= self.pieces() {
                return Progress::Idle;
            }
            for (index, length) in self.to.runs(piece * PIECE_BYTES..((piece + 1) * PIECE_BYTES).min(self.to.bytes())) {
                match (&self.from, check::shadows()) {
                    (Source::Region(from), Some(shadows)) => {
                        shadows.copy(from.at(index) as u64, self.to.at(index) as u64, length as u64);
                    }
                    _ => check::wrote(self.to.at(index), length),
                }
                // SAFETY: the run lies within both regions, which are mapped and hold no Rust value.
                unsafe {
                    match &self.from {
                        Source::Region(from) => copy(from.at(index), self.to.at(index), length, self.to.cold),
                        Source::Pattern(pattern) => fill(self.to.at(index), length, *pattern),
                    }
                }
            }
            if self.done.fetch_add(1, Ordering::AcqRel) + 1 == self.pieces() {
                return Progress::Finished(Ok(()));
            }
            if interrupt.load(Ordering::Relaxed) {
                return Progress::Interrupted;
            }
        }
    }
}

/// # Safety
///
/// As for [`ptr::copy`].
unsafe fn copy(from: *const u8, to: *mut u8, length: usize, past_caches: bool) {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    const LINE: usize = 64;

    // SAFETY: every access is within the `length` bytes, and streamed stores are aligned, and fenced before the return.
    unsafe {
        if !past_caches || length < 16 * LINE || from.addr().abs_diff(to.addr()) < length {
            return ptr::copy(from, to, length);
        }
        let head = to.align_offset(LINE);
        let tail = length - (length - head) % LINE;
        ptr::copy(from, to, head);
        for line in (head..tail).step_by(LINE) {
            let parts = [0, 16, 32, 48].map(|at| (line + at, _mm_loadu_si128(from.add(line + at).cast())));
            parts.into_iter().for_each(|(at, part)| _mm_stream_si128(to.add(at).cast(), part));
        }
        ptr::copy(from.add(tail), to.add(tail), length - tail);
        _mm_sfence();
    }
}

/// # Safety
///
/// `length` bytes at `to` are writable. Both are multiples of the pattern's period.
unsafe fn fill(to: *mut u8, length: usize, pattern: [u8; 4]) {
    // SAFETY: every write is within the `length` bytes.
    unsafe {
        if pattern == [pattern[0]; 4] {
            return to.write_bytes(pattern[0], length);
        }
        for word in 0..length / 4 {
            to.cast::<[u8; 4]>().add(word).write(pattern);
        }
        ptr::copy_nonoverlapping(pattern.as_ptr(), to.add(length - length % 4), length % 4);
    }
}

#[test]
fn a_copy_past_the_caches_writes_just_its_bytes_at_any_alignment() {
    let source: Vec<u8> = (0..3000).map(|i| (i % 251 + 1) as u8).collect();
    for (start, length) in (0..70).map(|start| (start, 2000 + 3 * start)) {
        let mut target = vec![0; source.len()];
        // SAFETY: both vectors are long enough.
        unsafe { copy(source[5..].as_ptr(), target[start..].as_mut_ptr(), length, true) };
        assert_eq!(target[start..start + length], source[5..5 + length]);
        assert_eq!(target.iter().filter(|&&byte| byte != 0).count(), length);
    }
}
