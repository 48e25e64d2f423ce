//! The opaque pointers that a program holds. They are numbers that are never reused, so a stale one is an error.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use simgpu::{CudaCode, Error, Result};

use super::lock;

/// A handle that is aligned as a pointer would be, and is no address of the program's.
pub fn fresh() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(1 << 60);
    NEXT.fetch_add(16, Relaxed)
}

pub struct Handles<T> {
    kind: &'static str,
    live: Mutex<FxHashMap<usize, Arc<T>>>,
}

impl<T> Handles<T> {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, live: Mutex::default() }
    }

    pub fn insert(&self, value: T) -> usize {
        let handle = fresh();
        lock(&self.live).insert(handle, Arc::new(value));
        handle
    }

    pub fn get(&self, handle: usize) -> Result<Arc<T>> {
        lock(&self.live).get(&handle).cloned().ok_or_else(|| self.unknown(handle))
    }

    pub fn remove(&self, handle: usize) -> Result<()> {
        let removed = lock(&self.live).remove(&handle);
        removed.map(drop).ok_or_else(|| self.unknown(handle))
    }

    /// The handle of some value that passes `test`.
    pub fn find(&self, test: impl Fn(&T) -> bool) -> Option<usize> {
        lock(&self.live).iter().find(|(_, value)| test(value)).map(|(&handle, _)| handle)
    }

    pub fn retain(&self, keep: impl Fn(&T) -> bool) {
        lock(&self.live).retain(|_, value| keep(value));
    }

    fn unknown(&self, handle: usize) -> Error {
        CudaCode::InvalidResourceHandle.error(format!("{handle:#x} is no {}, or it has been destroyed", self.kind))
    }
}
