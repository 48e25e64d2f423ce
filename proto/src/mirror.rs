//! Keeps two copies of some memory alike when both change, by exchanging only the bytes that did.

#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;

use crate::v1::Patch;
use crate::wire::MAX_COPY_BYTES;

/// A patch is made of lines of this many bytes, each with one word of the mask.
const LINE: usize = 64;
/// Memory is first compared in pieces this large, since most of it has not changed.
const PAGE: usize = 4096;
/// What a patch counts for in a [`Changes`], beyond its data.
const PATCH_BYTES: usize = 64;

/// One side's memory, and what both sides last knew it to hold.
pub struct Mirror {
    /// The device address, by which patches name it.
    address: u64,
    /// Where it is in this process.
    live: usize,
    known: Vec<u8>,
}

/// As many patches as go in one message.
#[derive(Default)]
pub struct Changes {
    pub patches: Vec<Patch>,
    bytes: usize,
}

impl Mirror {
    /// # Safety
    ///
    /// `bytes` bytes at `live` stay readable and writable while this is used, and hold no Rust value.
    pub unsafe fn new(address: u64, live: usize, bytes: usize) -> Self {
        Self { address, live, known: vec![0; bytes] }
    }

    /// Its addresses in this process.
    pub fn local(&self) -> Range<u64> {
        self.live as u64..(self.live + self.known.len()) as u64
    }

    fn live(&self, offset: usize) -> *mut u8 {
        with_exposed_provenance_mut(self.live + offset)
    }

    /// Adds this side's changes from the address `from` on. If they do not all fit, gives the address to go on from.
    pub fn collect(&mut self, from: u64, changes: &mut Changes) -> Option<u64> {
        let first = from.saturating_sub(self.address) as usize;
        let mut snapshot = [0; PAGE];
        for start in (first..self.known.len()).step_by(PAGE) {
            if changes.bytes >= MAX_COPY_BYTES {
                return Some(self.address + start as u64);
            }
            let now = &mut snapshot[..PAGE.min(self.known.len() - start)];
            // SAFETY: this lies within the live memory. Others may be writing it, so it is read only this once.
            unsafe { self.live(start).copy_to_nonoverlapping(now.as_mut_ptr(), now.len()) };
            let known = &mut self.known[start..][..now.len()];
            if now != known {
                changes.add(self.address + start as u64, now, known);
                known.copy_from_slice(now);
            }
        }
        None
    }

    /// Takes in a change of the other side's, unless it does not fit.
    pub fn apply(&mut self, patch: &Patch) -> Option<()> {
        let start = patch.address.checked_sub(self.address)? as usize;
        self.known.get(start..start.checked_add(patch.data.len())?)?;
        for (offset, run) in patch.runs()? {
            self.known[start + offset..][..run.len()].copy_from_slice(run);
            // SAFETY: the live memory is as long as `known`.
            unsafe { self.live(start + offset).copy_from_nonoverlapping(run.as_ptr(), run.len()) };
        }
        Some(())
    }
}

impl Changes {
    /// Adds a patch for each run of lines in which `now` differs from `known`.
    fn add(&mut self, mut address: u64, mut now: &[u8], known: &[u8]) {
        let differences = |(now, known): (&[u8], &[u8])| {
            now.iter().zip(known).rfold(0_u64, |mask, (now, known)| mask << 1 | u64::from(now != known))
        };
        let masks: Vec<_> = now.chunks(LINE).zip(known.chunks(LINE)).map(differences).collect();
        for masks in masks.chunk_by(|a, b| (*a == 0) == (*b == 0)) {
            let data;
            (data, now) = now.split_at(now.len().min(masks.len() * LINE));
            if masks[0] != 0 {
                let mask: Vec<_> = masks.iter().flat_map(|mask| mask.to_le_bytes()).collect();
                self.patches.push(Patch { address, data: data.to_vec().into(), mask: mask.into() });
                self.bytes += data.len() + PATCH_BYTES;
            }
            address += data.len() as u64;
        }
    }
}

impl Patch {
    /// The offset and the bytes of each run that is to be written, unless the mask is too short.
    pub fn runs(&self) -> Option<impl Iterator<Item = (usize, &[u8])>> {
        let (data, mask) = (&self.data[..], &self.mask[..]);
        // The first index from `at` on whose bit is `set`.
        let find = move |mut at: usize, set: bool| {
            while at < data.len() {
                let byte = mask.get(at / 8).copied().unwrap_or(u8::MAX);
                match if set { byte } else { !byte } >> (at % 8) {
                    0 => at += 8 - at % 8,
                    bits => return data.len().min(at + bits.trailing_zeros() as usize),
                }
            }
            data.len()
        };
        let mut end = 0;
        (mask.is_empty() || mask.len() >= data.len().div_ceil(8)).then_some(std::iter::from_fn(move || {
            let start = find(end, true);
            end = find(start, false);
            (start < end).then(|| (start, &data[start..end]))
        }))
    }
}

#[test]
fn two_sides_keep_each_others_changes_and_send_nothing_twice() {
    const BYTES: usize = 2 * PAGE + 70;
    let (mut left, mut right) = (vec![0_u8; BYTES], vec![0_u8; BYTES]);
    for index in [0, 2, 63, 64, PAGE - 1, PAGE, BYTES - 1] {
        left[index] = 1;
    }
    for index in [1, 65, BYTES - 2] {
        right[index] = 2;
    }
    let merged: Vec<_> = left.iter().zip(&right).map(|(left, right)| left + right).collect();
    // SAFETY: the vectors outlive the mirrors, and are not used until those are done with.
    let [mut a, mut b] =
        [&mut left, &mut right].map(|side| unsafe { Mirror::new(512, side.as_mut_ptr().expose_provenance(), BYTES) });
    let send = |from: &mut Mirror, to: &mut Mirror| {
        let mut changes = Changes::default();
        assert_eq!(from.collect(0, &mut changes), None);
        changes.patches.iter().map(|patch| to.apply(patch).map(|()| patch.data.len()).unwrap()).sum::<usize>()
    };
    assert_eq!(send(&mut a, &mut b), 4 * LINE + 6);
    assert_eq!(send(&mut b, &mut a), 2 * LINE + 6);
    assert_eq!(send(&mut a, &mut b) + send(&mut b, &mut a), 0);
    assert_eq!(a.apply(&Patch { address: 511 + BYTES as u64, data: vec![1, 1].into(), ..Patch::default() }), None);
    assert!(left == merged && right == merged);
}
