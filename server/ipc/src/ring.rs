//! Two rings of shared memory, one each way, that carry the data of copies between the daemon and an engine.
//!
//! A message on the socket says where its data is. Data is taken in the order in which it was put, and goes in the
//! message itself when the ring is full, so neither side ever waits for a ring. Whatever an engine writes here, it can
//! garble only its own session's data: the daemon checks each span and makes no reference to the memory.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::mm::{MapFlags, ProtFlags};

use crate::slots::{Slots, Words};

const HEADER_BYTES: usize = 4096;
const DATA_BYTES: usize = 2 * simgpu_proto::wire::MAX_COPY_BYTES;
const RING_BYTES: usize = HEADER_BYTES + DATA_BYTES;
const CACHE_LINE: u64 = 64;

/// Less data than this is quicker to send in the message, and leaves the ring's pages untouched.
pub const MIN_BYTES: usize = 4096;

/// Data in a ring. Its position counts every byte since the ring was made.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Span {
    #[prost(uint64, tag = "1")]
    position: u64,
    #[prost(uint32, tag = "2")]
    bytes: u32,
}

/// Makes the memory, and returns it with the daemon's ends.
pub fn create() -> io::Result<(OwnedFd, Producer, Consumer, Slots)> {
    let memory = crate::host_memory::sealed_file("simgpu-rings", 2 * RING_BYTES as u64)?;
    let [to_engine, from_engine] = map(&memory)?;
    Ok((memory, Producer { ring: to_engine.clone(), position: 0, restart: 0 }, Consumer(from_engine), Slots(to_engine)))
}

/// The engine's ends of the memory that [`create`] made.
pub fn open(memory: impl AsFd) -> io::Result<(Producer, Consumer, Slots)> {
    if rustix::fs::fstat(&memory)?.st_size as usize != 2 * RING_BYTES {
        return Err(io::Error::other("this is not the daemon's shared memory"));
    }
    let [to_engine, from_engine] = map(memory)?;
    Ok((Producer { ring: from_engine, position: 0, restart: 0 }, Consumer(to_engine.clone()), Slots(to_engine)))
}

fn map(memory: impl AsFd) -> io::Result<[Ring; 2]> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel chooses the address, so nothing is replaced.
    let base = unsafe { rustix::mm::mmap(ptr::null_mut(), 2 * RING_BYTES, access, MapFlags::SHARED, memory, 0)? };
    let mapping = Arc::new(Mapping(base.expose_provenance()));
    Ok([0, RING_BYTES].map(|offset| Ring { start: mapping.0 + offset, _mapping: mapping.clone() }))
}

struct Mapping(usize);

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is what `map` mapped, and the last ring in it has gone.
        let _ = unsafe { rustix::mm::munmap(ptr::with_exposed_provenance_mut(self.0), 2 * RING_BYTES) };
    }
}

#[derive(Clone)]
pub(crate) struct Ring {
    start: usize,
    _mapping: Arc<Mapping>,
}

impl Ring {
    /// The position up to which the consumer has finished.
    fn consumed(&self) -> &AtomicU64 {
        // SAFETY: the header is mapped while `self` lives, is aligned to a page, and is only used atomically here.
        unsafe { AtomicU64::from_ptr(ptr::with_exposed_provenance_mut(self.start)) }
    }

    /// They lie in the second half of the header.
    pub(crate) fn slot_words(&self) -> &Words {
        // SAFETY: as above, and any bits are valid words.
        unsafe { &*ptr::with_exposed_provenance(self.start + HEADER_BYTES / 2) }
    }

    /// The span's memory, unless it runs off the end.
    fn locate(&self, span: Span) -> Option<*mut u8> {
        let offset = (span.position % DATA_BYTES as u64) as usize;
        let fits = offset + span.bytes as usize <= DATA_BYTES;
        fits.then(|| ptr::with_exposed_provenance_mut(self.start + HEADER_BYTES + offset))
    }
}

pub struct Producer {
    ring: Ring,
    position: u64,
    /// Where it last went back to the start of an empty ring. Nothing before that is in use.
    restart: u64,
}

impl Producer {
    /// If there is room, has `fill` write `bytes` bytes at the pointer that it is given.
    pub fn put_with(&mut self, bytes: usize, fill: impl FnOnce(*mut u8)) -> Option<Span> {
        let consumed = self.ring.consumed().load(Ordering::Acquire);
        if consumed == self.position {
            // So that a session which copies little at a time touches few pages.
            self.restart = self.position.next_multiple_of(DATA_BYTES as u64);
            self.position = self.restart;
        }
        let mut span = Span { position: self.position.next_multiple_of(CACHE_LINE), bytes: bytes.try_into().ok()? };
        if self.ring.locate(span).is_none() {
            span.position = span.position.next_multiple_of(DATA_BYTES as u64);
        }
        let end = span.position + bytes as u64;
        if end.saturating_sub(consumed.max(self.restart)) > DATA_BYTES as u64 {
            return None;
        }
        fill(self.ring.locate(span)?);
        self.position = end;
        Some(span)
    }

    pub fn put(&mut self, data: &[u8]) -> Option<Span> {
        // SAFETY: `put_with` gives room for all of `data`, which cannot lie in the ring.
        self.put_with(data.len(), |to| unsafe { ptr::copy_nonoverlapping(data.as_ptr(), to, data.len()) })
    }
}

pub struct Consumer(Ring);

impl Consumer {
    /// Lends the span's memory to `read`, and then gives it back to the producer. `None` means an invalid span.
    pub fn take_with<T>(&mut self, span: Span, read: impl FnOnce(*const [u8]) -> T) -> Option<T> {
        let result = read(ptr::slice_from_raw_parts(self.0.locate(span)?, span.bytes as usize));
        self.0.consumed().store(span.position.wrapping_add(span.bytes.into()), Ordering::Release);
        Some(result)
    }

    pub fn take(&mut self, span: Span) -> Option<Vec<u8>> {
        self.take_with(span, |from| {
            let mut data = Vec::with_capacity(from.len());
            // SAFETY: `from` is mapped, and `data` has room for it. Any bytes will do, even if they are changing.
            unsafe {
                ptr::copy_nonoverlapping(from.cast(), data.as_mut_ptr(), from.len());
                data.set_len(from.len());
            }
            data
        })
    }
}

#[test]
fn a_ring_wraps_refuses_when_full_and_checks_spans() {
    let (memory, mut producer, ..) = create().unwrap();
    let (_, mut consumer, _) = open(&memory).unwrap();
    let chunk = |byte| vec![byte; DATA_BYTES * 2 / 5];
    let (first, second) = (producer.put(&chunk(1)).unwrap(), producer.put(&chunk(2)).unwrap());
    assert!(producer.put(&chunk(3)).is_none());
    assert!(consumer.take(first).unwrap() == chunk(1));
    let third = producer.put(&chunk(3)).unwrap();
    assert!(consumer.take(second).unwrap() == chunk(2) && consumer.take(third).unwrap() == chunk(3));
    let whole = producer.put(&vec![4; DATA_BYTES]).unwrap();
    assert!(producer.put(&[5]).is_none() && consumer.take(whole).unwrap().len() == DATA_BYTES);
    assert!(consumer.take(Span { position: u64::MAX, bytes: 2 }).is_none());
    assert!(rustix::fs::ftruncate(&memory, 0).is_err());
}
