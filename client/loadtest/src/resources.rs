//! What a daemon on this machine and all its processes hold, from /proc.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fs, io};

use serde::Serialize;

/// Sampling takes no more than this part of one core, which matters with thousands of processes.
const EFFORT: u32 = 50;

#[derive(Clone, Default, Serialize)]
pub struct Sample {
    pub seconds: f64,
    /// Proportional set size, so a page that processes share counts once.
    pub memory_bytes: u64,
    pub daemon_memory_bytes: u64,
    pub processes: u64,
    pub threads: u64,
    pub descriptors: u64,
}

type Measure = fn(&Sample) -> u64;

/// Each thing that is sampled, with whether it is bytes.
pub const MEASURES: [(&str, Measure, bool); 5] = [
    ("memory", |sample| sample.memory_bytes, true),
    ("simgpud's own memory", |sample| sample.daemon_memory_bytes, true),
    ("processes", |sample| sample.processes, false),
    ("threads", |sample| sample.threads, false),
    ("file descriptors", |sample| sample.descriptors, false),
];

pub struct Sampler {
    wanted: mpsc::Sender<()>,
    thread: JoinHandle<Vec<Sample>>,
}

impl Sampler {
    pub fn start(daemon: u32, start: Instant, spacing: Duration) -> io::Result<Self> {
        let (wanted, unwanted) = mpsc::channel();
        let thread = thread::Builder::new().spawn(move || {
            let mut samples = Vec::new();
            loop {
                let (began, mut sample) = (Instant::now(), Sample::default());
                sample.daemon_memory_bytes = sample.add(daemon).unwrap_or(0);
                samples.push(Sample { seconds: start.elapsed().as_secs_f64(), ..sample });
                if unwanted.recv_timeout(spacing.max(EFFORT * began.elapsed())) != Err(RecvTimeoutError::Timeout) {
                    return samples;
                }
            }
        })?;
        Ok(Self { wanted, thread })
    }

    pub fn finish(self) -> Vec<Sample> {
        drop(self.wanted);
        self.thread.join().unwrap_or_default()
    }
}

impl Sample {
    /// Adds a process and its children, unless it has just ended. Returns its own memory.
    fn add(&mut self, process: u32) -> Option<u64> {
        let rollup = fs::read_to_string(format!("/proc/{process}/smaps_rollup")).ok()?;
        let kib = rollup.lines().find_map(|line| line.strip_prefix("Pss:"))?.split_whitespace().next()?;
        let bytes = kib.parse::<u64>().ok()? << 10;
        self.memory_bytes += bytes;
        self.processes += 1;
        self.descriptors += fs::read_dir(format!("/proc/{process}/fd")).map_or(0, Iterator::count) as u64;
        for thread in fs::read_dir(format!("/proc/{process}/task")).ok()?.flatten() {
            self.threads += 1;
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            for child in children.split_whitespace().filter_map(|child| child.parse().ok()) {
                self.add(child);
            }
        }
        Some(bytes)
    }
}

#[derive(Serialize)]
pub struct Growth {
    pub what: &'static str,
    pub bytes: bool,
    pub early: u64,
    pub late: u64,
    pub peak: u64,
    pub percent: f64,
}

/// Compares the medians of the first and the last fifth, since sessions come and go between samples.
pub fn growth(samples: &[Sample]) -> Vec<Growth> {
    let fifth = samples.len().div_ceil(5);
    let compare = |(what, measure, bytes): (_, Measure, _)| {
        let median = |samples: &[Sample]| {
            let mut values: Vec<_> = samples.iter().map(measure).collect();
            *values.select_nth_unstable(fifth / 2).1
        };
        let peak = samples.iter().map(measure).max().filter(|_| samples.len() > 1)?;
        let (early, late) = (median(&samples[..fifth]), median(&samples[samples.len() - fifth..]));
        Some(Growth { what, bytes, early, late, peak, percent: 100.0 * (late as f64 / early.max(1) as f64 - 1.0) })
    };
    MEASURES.into_iter().filter_map(compare).collect()
}

#[test]
fn a_leak_is_growth_and_a_spike_is_not() {
    let sample = |n: u64| Sample { threads: 100 + n, processes: if n == 48 { 900 } else { 10 }, ..Default::default() };
    let growth = growth(&(0..50).map(sample).collect::<Vec<_>>());
    assert_eq!([&growth[2], &growth[3]].map(|growth| (growth.early, growth.late)), [(10, 10), (105, 145)]);
}
