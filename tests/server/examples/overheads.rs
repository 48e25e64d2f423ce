//! Measures what the server adds to a launch and to a copy, beside what the machine can do.
//!
//! `cargo build --release --workspace && cargo run --release -p simgpu-server-tests --example overheads`

use std::hint::black_box;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Instant;

use simgpu_proto::{Bytes, v1};
use simgpu_server_tests::Daemon;

const COPY_BYTES: usize = 256 << 20;
const QUEUED_LAUNCHES: usize = 200_000;

/// The median time of `work`, in seconds, after one run that is not counted.
fn median(runs: usize, mut work: impl FnMut()) -> f64 {
    let timed = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    let mut times: Vec<_> = (0..=runs).map(timed).collect::<Vec<_>>().split_off(1);
    times.sort_by(f64::total_cmp);
    times[runs / 2]
}

fn latency(what: &str, work: impl FnMut()) {
    println!("  {what:<32}{:>10.1} µs", median(3000, work) * 1e6);
}

fn bandwidth(what: &str, work: impl FnMut()) {
    println!("  {what:<32}{:>10.1} GB/s", COPY_BYTES as f64 / median(5, work) / 1e9);
}

fn machine(data: &[u8], back: &mut [u8]) {
    println!("This machine");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (far, _) = listener.accept().unwrap();
    near.set_nodelay(true).and(far.set_nodelay(true)).unwrap();
    std::thread::spawn(move || while (&far).read_exact(&mut [0]).and_then(|()| (&far).write_all(&[0])).is_ok() {});
    latency("raw TCP round trip", || near.write_all(&[0]).and_then(|()| near.read_exact(&mut [0])).unwrap());
    bandwidth("memcpy", || black_box(&mut *back).copy_from_slice(data));
}

fn server(name: &str, daemon: &Daemon, data: &Bytes, back: &mut [u8]) {
    println!("{name}");
    let mut client = daemon.client();
    let launch = client.kernel("nothing", &[]);
    latency("query", || assert!(client.call(v1::QueryStreamRequest::default()).unwrap().done));
    for blocks in [1, 64] {
        let launch = v1::LaunchRequest { grid: Some([blocks, 1, 1].into()), ..launch.clone() };
        latency(&format!("launch {blocks} blocks, synchronize"), || {
            client.post(launch.clone());
            client.synchronize().unwrap();
        });
        let seconds = median(3, || {
            for index in 0..QUEUED_LAUNCHES {
                client.post(launch.clone());
                if index % 256 == 0 {
                    client.flush();
                }
            }
            client.synchronize().unwrap();
        });
        println!(
            "  {:<32}{:>10.0} /s",
            format!("queued launches of {blocks} blocks"),
            QUEUED_LAUNCHES as f64 / seconds
        );
    }

    let [source, destination] = [COPY_BYTES as u64; 2].map(|bytes| client.malloc(bytes));
    bandwidth("copy to the device", || {
        client.write(0, source, data);
        client.synchronize().unwrap();
    });
    bandwidth("copy on the device", || {
        client.post(v1::MemcpyOnDeviceRequest { destination, source, bytes: COPY_BYTES as u64, ..Default::default() });
        client.synchronize().unwrap();
    });
    back.fill(0);
    bandwidth("copy from the device", || client.read_into(0, destination, back).unwrap());
    assert!(back == data);
}

fn main() {
    let data: Bytes = (0..COPY_BYTES).map(|index| (index % 251) as u8).collect();
    let mut back = vec![0; COPY_BYTES];
    machine(&data, &mut back);
    server("Unix socket", &Daemon::start(&[]), &data, &mut back);
    server("TCP loopback", &Daemon::start(&["--listen", "127.0.0.1:0"]), &data, &mut back);
}
