//! Lays a session's work out in time, in the order in which the program issued it. Times are in nanoseconds.
//!
//! The host takes no time but in its calls. Each card has its multiprocessors, its copy engines, and queues that feed
//! them in order: one for each engine, or with Hyper-Q, one for each stream until there are no more.

use std::collections::HashMap;

use super::Machine;
use super::calendar::Calendar;

/// A smaller copy from pageable memory travels with its command, so that the host does not wait.
const INLINE_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Upload { pinned: bool },
    Download { pinned: bool },
    Within,
    Peer,
    Fill,
}

#[derive(Clone, Copy, Debug)]
pub enum Activity {
    Kernel { nanoseconds: f64, share: f64 },
    Copy { route: Route, bytes: u64 },
}

#[derive(Clone, Copy, Debug)]
pub struct Placed {
    pub start: f64,
    pub end: f64,
    pub copy_engine: Option<u32>,
}

#[derive(Clone, Copy, Default)]
struct Stream {
    /// When its work so far is done.
    tail: f64,
    /// It keeps order with the default stream.
    blocking: bool,
    queue: usize,
}

struct Device {
    machine: Machine,
    /// The multiprocessors, and then the copy engines.
    engines: Vec<Calendar>,
    /// When the latest work of each queue started.
    queues: Vec<f64>,
    /// The default stream is 0.
    streams: HashMap<u64, Stream>,
    opened: usize,
    /// When all its work is done, and when that of the blocking streams is.
    tail: f64,
    blocking_tail: f64,
    /// The streams of the kernels that have been issued back to back, and when the last of those ends.
    batch: Vec<u64>,
    batch_end: f64,
}

pub struct Timeline {
    host: f64,
    devices: Vec<Device>,
}

impl Timeline {
    pub fn new(machines: &[Machine]) -> Timeline {
        let device = |&machine: &Machine| Device {
            machine,
            engines: [machine.concurrent_kernels, 1, 1].map(Calendar::new).into(),
            queues: vec![0.0; machine.hardware_queues.max(3) as usize],
            streams: [(0, Stream { blocking: true, ..Stream::default() })].into(),
            opened: 0,
            tail: 0.0,
            blocking_tail: 0.0,
            batch: Vec::new(),
            batch_end: 0.0,
        };
        Timeline { host: 0.0, devices: machines.iter().map(device).collect() }
    }

    pub fn open(&mut self, device: usize, stream: u64, blocking: bool) {
        let device = &mut self.devices[device];
        let queue = device.opened % device.machine.hardware_queues as usize;
        device.opened += 1;
        device.streams.insert(stream, Stream { tail: 0.0, blocking, queue });
    }

    /// Forgets a stream, or with `None` all but the default one.
    pub fn close(&mut self, device: usize, stream: Option<u64>) {
        let streams = &mut self.devices[device].streams;
        match stream {
            Some(stream) => drop(streams.remove(&stream)),
            None => streams.retain(|&stream, _| stream == 0),
        }
    }

    pub fn place(&mut self, index: usize, stream: u64, activity: Activity) -> Placed {
        let waits = match activity {
            Activity::Copy { route: Route::Upload { pinned }, bytes } => !pinned && bytes > INLINE_BYTES,
            Activity::Copy { route: Route::Download { pinned }, .. } => !pinned,
            _ => false,
        };
        if waits {
            self.synchronize(index, Some(stream));
        }
        let device = &mut self.devices[index];
        let (machine, is_kernel) = (device.machine, matches!(activity, Activity::Kernel { .. }));
        self.host += machine.timing.call_nanoseconds;
        if !is_kernel {
            device.signal();
        }
        let (engine, length, share) = machine.needs(activity);
        let own = device.streams.get(&stream).map_or(0, |stream| stream.queue);
        let queue = if machine.hardware_queues > 1 { own } else { engine };
        let ready = self.host.max(device.ready(stream) + machine.timing.gap_nanoseconds).max(device.queues[queue]);
        let start = device.engines[engine].book(ready, length, share);
        let end = start + length;
        device.queues[queue] = start;
        device.advance(stream, end);
        // Cards with one queue that run kernels together report the ends of such a batch only when it is all done.
        if is_kernel && machine.hardware_queues == 1 && machine.concurrent_kernels > 1 {
            device.batch.extend((device.batch.last() != Some(&stream)).then_some(stream));
            device.batch_end = device.batch_end.max(end);
            if device.batch.len() > MAX_BATCH {
                device.signal();
            }
        }
        if waits {
            self.synchronize(index, Some(stream));
        }
        Placed { start, end, copy_engine: engine.checked_sub(1).map(|engine| engine as u32) }
    }

    /// The time of an event.
    pub fn record(&mut self, device: usize, stream: u64) -> f64 {
        self.devices[device].signal();
        self.hold(device, stream, self.host)
    }

    /// Keeps a stream's later work until `time`, and returns when that may start.
    pub fn hold(&mut self, device: usize, stream: u64, time: f64) -> f64 {
        let device = &mut self.devices[device];
        let time = time.max(device.ready(stream));
        device.advance(stream, time);
        time
    }

    /// Has the host wait for a stream, or with `None` for all.
    pub fn synchronize(&mut self, index: usize, stream: Option<u64>) {
        let device = &mut self.devices[index];
        device.signal();
        let done = match stream {
            Some(0) => device.blocking_tail,
            Some(stream) => device.streams.get(&stream).map_or(0.0, |stream| stream.tail),
            None => device.tail,
        };
        self.wait_until(index, done);
    }

    /// Has the host wait for something that a device does at `time`.
    pub fn wait_until(&mut self, device: usize, time: f64) {
        self.host = self.host.max(time + self.devices[device].machine.timing.wake_nanoseconds);
    }
}

/// The most kernels whose ends are reported together.
const MAX_BATCH: usize = 1024;

impl Device {
    /// When the work that a stream's next must follow is done.
    fn ready(&self, stream: u64) -> f64 {
        match self.streams.get(&stream) {
            Some(own) if stream != 0 && own.blocking => own.tail.max(self.streams[&0].tail),
            Some(own) if stream != 0 => own.tail,
            _ => self.blocking_tail,
        }
    }

    fn advance(&mut self, stream: u64, time: f64) {
        self.tail = self.tail.max(time);
        if let Some(stream) = self.streams.get_mut(&stream) {
            stream.tail = stream.tail.max(time);
            self.blocking_tail = self.blocking_tail.max(if stream.blocking { time } else { 0.0 });
        }
    }

    /// Ends the batch of kernels.
    fn signal(&mut self) {
        let end = std::mem::take(&mut self.batch_end);
        while let Some(stream) = self.batch.pop() {
            self.advance(stream, end);
        }
    }
}

impl Machine {
    /// The engine that some work runs on, for how long, and how much of it.
    fn needs(&self, activity: Activity) -> (usize, f64, f64) {
        let (route, bytes) = match activity {
            Activity::Kernel { nanoseconds, share } => return (0, nanoseconds, share),
            Activity::Copy { route, bytes } => (route, bytes as f64),
        };
        let timing = &self.timing;
        let over_pcie = |efficiency: f64, pinned: bool| {
            bytes / (self.pcie_bandwidth * efficiency) + if pinned { 0.0 } else { bytes / timing.staging_bandwidth }
        };
        // With two copy engines each direction has one. With none, the multiprocessors stand still during a copy.
        let [inward, outward] = [1, 2].map(|engine| self.copy_engines.min(engine) as usize);
        let (engine, length) = match route {
            Route::Upload { pinned } => (inward, over_pcie(timing.upload_efficiency, pinned)),
            Route::Download { pinned } => (outward, over_pcie(timing.download_efficiency, pinned)),
            Route::Peer if timing.nvlink_bandwidth > 0.0 => (outward, bytes / timing.nvlink_bandwidth),
            Route::Peer => (outward, over_pcie(timing.download_efficiency, true)),
            Route::Within => (0, 2.0 * bytes / self.dram_bandwidth),
            Route::Fill => (0, bytes / self.dram_bandwidth),
        };
        (engine, (timing.start_nanoseconds + length).round(), 1.0)
    }
}
