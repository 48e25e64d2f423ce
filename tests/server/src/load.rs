//! Sessions that keep workers busy for ever, and count the work that they get done.

use std::time::Duration;

use simgpu_proto::v1;

use crate::{Client, eventually};

const COUNTER_BYTES: usize = 128;

/// What a [`Load`] launches.
#[derive(Clone, Copy)]
pub struct Shape {
    /// `grind` or `spin`.
    pub kernel: &'static str,
    pub streams: usize,
    pub blocks: u32,
    pub priority: i32,
}

impl Shape {
    /// One kernel that can use every worker.
    pub const WIDE: Self = Self { kernel: "grind", streams: 1, blocks: 256, priority: 0 };
    pub const ONE_BLOCK: Self = Self { blocks: 1, ..Self::WIDE };
}

pub struct Load {
    pub client: Client,
    counters: u64,
    bytes: usize,
}

impl Load {
    /// Returns once it has done some work. The client's default stream is left free.
    pub fn start(mut client: Client, Shape { kernel, streams, blocks, priority }: Shape) -> Self {
        let ptx = include_str!("load.ptx").to_owned();
        let module = client.call(v1::LoadModuleRequest { ptx, ..Default::default() }).unwrap().module;
        let per_stream = blocks as usize * COUNTER_BYTES;
        let bytes = streams * per_stream;
        let counters = client.malloc(bytes as u64);
        for address in (counters..).step_by(per_stream).take(streams) {
            let stream = v1::CreateStreamRequest { non_blocking: true, priority, ..Default::default() };
            let launch = v1::LaunchRequest {
                module,
                stream: client.call(stream).unwrap().stream,
                kernel_name: kernel.to_owned(),
                grid: Some([blocks, 1, 1].into()),
                block: Some([1; 3].into()),
                arguments: vec![v1::Argument { value: Some(v1::argument::Value::U64(address)) }],
                ..Default::default()
            };
            client.call(launch).unwrap();
        }
        let mut load = Self { client, counters, bytes };
        eventually("the load has started", || load.work() > 0);
        load
    }

    /// In units of about 0.1 ms of one core.
    pub fn work(&mut self) -> u64 {
        let counters = self.client.read(0, self.counters, self.bytes);
        let count = |counter: &[u8]| u64::from(u32::from_le_bytes(*counter.first_chunk().unwrap()));
        counters.chunks(COUNTER_BYTES).map(count).sum()
    }
}

/// The work that each load does, from now until they have done `total` between them.
pub fn race(loads: &mut [Load], total: u64) -> Vec<f64> {
    let before: Vec<_> = loads.iter_mut().map(Load::work).collect();
    loop {
        // Reading is charged to the tenant too, so it is done seldom.
        std::thread::sleep(Duration::from_millis(250));
        let done: Vec<_> = loads.iter_mut().zip(&before).map(|(load, before)| (load.work() - before) as f64).collect();
        if done.iter().sum::<f64>() >= total as f64 {
            return done;
        }
    }
}

/// Of all of a process's threads.
pub fn cpu_time(process: i32) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let stats = threads.map(|thread| std::fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap());
    stats.map(|stat| Duration::from_nanos(stat.split(' ').next().unwrap().parse().unwrap())).sum()
}
