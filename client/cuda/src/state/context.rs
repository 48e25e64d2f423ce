//! A device's primary context.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use simgpu::proto::STREAM_PRIORITIES;
use simgpu::{Buffer, Device, MemoryKind, Op, Result, Stream, StreamOptions};

use super::code::Loaded;
use super::{lock, thread};
use crate::current::Primary;

pub struct Context {
    pub device: Device,
    /// CUDA's number for the device, which `CUDA_VISIBLE_DEVICES` may set apart from the session's.
    pub ordinal: i32,
    pub legacy_stream: Arc<Queue>,
    pub settings: Mutex<Settings>,
    /// Its life as the driver API sees it.
    pub primary: Primary,
    pub(super) code: Loaded,
    thread_streams: Mutex<FxHashMap<thread::Id, Arc<Queue>>>,
}

/// What a program has chosen, and can read back.
#[derive(Default)]
pub struct Settings {
    pub flags: u32,
    pub cache: simgpu::CachePreference,
    pub wide_banks: bool,
    pub stack_bytes: Option<u64>,
    /// The ordinals of the devices whose memory it has asked to reach.
    pub peers: Vec<i32>,
}

/// A stream, and what a program can ask about it.
pub struct Queue {
    pub stream: Stream,
    pub options: StreamOptions,
    pub ordinal: i32,
    /// The launch attributes that have been set, by their numbers. They change no result.
    pub hints: Mutex<FxHashMap<u32, [i32; 16]>>,
}

impl Context {
    pub(super) fn new(device: Device, ordinal: i32) -> Self {
        let legacy_stream = Arc::new(Queue {
            stream: device.default_stream(),
            options: StreamOptions::default(),
            ordinal,
            hints: Mutex::default(),
        });
        Self {
            device,
            ordinal,
            legacy_stream,
            settings: Mutex::default(),
            primary: Primary::default(),
            code: Loaded::default(),
            thread_streams: Mutex::default(),
        }
    }

    /// Device memory whose contents CUDA leaves undefined.
    pub fn alloc(&self, bytes: usize) -> Result<Buffer<u8>> {
        self.device.alloc_as(MemoryKind::Unspecified, bytes).wait()
    }

    pub fn create_stream(&self, mut options: StreamOptions) -> Result<Queue> {
        options.priority = options.priority.clamp(*STREAM_PRIORITIES.start(), *STREAM_PRIORITIES.end());
        Ok(Queue {
            stream: self.device.create_stream(options).wait()?,
            options,
            ordinal: self.ordinal,
            hints: Mutex::default(),
        })
    }

    /// The calling thread's own default stream.
    pub(super) fn thread_stream(&self) -> Result<Arc<Queue>> {
        let id = thread::id();
        if let Some(queue) = lock(&self.thread_streams).get(&id) {
            return Ok(queue.clone());
        }
        let queue = Arc::new(self.create_stream(StreamOptions::default())?);
        lock(&self.thread_streams).insert(id, queue.clone());
        thread::clean_up_at_exit();
        Ok(queue)
    }

    pub(super) fn forget_thread(&self, id: thread::Id) {
        lock(&self.thread_streams).remove(&id);
    }

    pub(super) fn clear(&self) {
        *lock(&self.settings) = Settings::default();
        lock(&self.thread_streams).clear();
        self.primary.deactivate();
    }
}
