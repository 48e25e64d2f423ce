//! The events that a block's probes append, on their way to the launch's watchers.

use std::ptr::NonNull;

use simgpu_abi::{Context, Dim3, Events, LOG_SLACK_WORDS, Watcher};

use super::grid::Launch;

/// Small enough to stay in the CPU's first cache.
const FULL_WORDS: usize = 1024;

pub struct Log {
    /// Owned. It is no box, because generated code writes to it.
    words: NonNull<[u64]>,
    /// Where generated code keeps the end of what it has written.
    end: *mut *mut u64,
    watchers: Vec<Box<dyn Watcher>>,
    in_block: bool,
}

// SAFETY: its pointers are into itself and its workspace, with which it moves from thread to thread.
unsafe impl Send for Log {}

impl Log {
    /// # Safety
    ///
    /// `context` must outlive the log, and no generated code may run with it during a call to the log but from the helper.
    pub unsafe fn new(launch: &Launch, context: *mut Context) -> Log {
        let words = NonNull::from(Box::leak(vec![0; FULL_WORDS + LOG_SLACK_WORDS].into_boxed_slice()));
        let start = words.as_ptr().cast::<u64>();
        // SAFETY: the caller vouches for the context.
        let (end, local_bytes) = unsafe {
            ((*context).log, (*context).log_full) = (start, start.add(FULL_WORDS));
            (&raw mut (*context).log, (*context).local_bytes)
        };
        let watchers = launch.observers.iter().map(|observer| observer.clone().watcher(local_bytes)).collect();
        Log { words, end, watchers, in_block: false }
    }

    pub fn begin(&mut self, block: Dim3) {
        self.in_block = true;
        self.watchers.iter_mut().for_each(|watcher| watcher.begin(block));
    }

    pub fn drain(&mut self) {
        let start = self.words.as_ptr().cast::<u64>();
        // SAFETY: generated code has written whole events from the start up to the end, and is not running.
        let written = unsafe { std::slice::from_raw_parts(start, self.end.replace(start).offset_from_unsigned(start)) };
        self.watchers.iter_mut().for_each(|watcher| watcher.events(Events(written)));
    }

    /// Drains it, and says whether a watcher has found that the launch can never end.
    pub fn is_stuck(&mut self) -> bool {
        self.drain();
        self.watchers.iter().any(|watcher| watcher.is_stuck())
    }

    /// The modelled time of a warp, if a watcher keeps it.
    pub fn clock(&mut self, warp: u32) -> Option<u64> {
        self.drain();
        self.watchers.iter_mut().find_map(|watcher| watcher.clock(warp))
    }

    pub fn end(&mut self, complete: bool) {
        if std::mem::take(&mut self.in_block) {
            self.drain();
            self.watchers.iter_mut().for_each(|watcher| watcher.end(complete));
        }
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.end(false);
        // SAFETY: `new` leaked this box, and no more code runs with the context until it has another log.
        drop(unsafe { Box::from_raw(self.words.as_ptr()) });
    }
}
