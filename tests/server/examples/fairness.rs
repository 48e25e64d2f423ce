//! Measures how tenants fare beside one another, and what many sessions cost.
//!
//! `cargo build --release --workspace && cargo run --release -p simgpu-server-tests --example fairness`

use std::time::{Duration, Instant};

use simgpu_server_tests::{Client, Daemon, Load, Shape, cpu_time, race};

const LAUNCHES: usize = 500;
const IDLE_SESSIONS: usize = 1000;
const LIGHT_SESSIONS: usize = 200;

fn daemon() -> Daemon {
    Daemon::service("[tenants.heavy]\nweight = 3", &[])
}

/// Launches a short kernel and waits for it.
fn round_trip(client: &mut Client) -> Duration {
    let start = Instant::now();
    client.launch_grid(0, "nothing", [64, 128], &[]);
    client.synchronize().unwrap();
    start.elapsed()
}

fn report(what: &str, mut times: Vec<Duration>) {
    times.sort();
    let [p50, p99] = [50, 99].map(|percent| times[times.len() * percent / 100].as_secs_f64() * 1e3);
    println!("  {what:<40}p50 {p50:6.2} ms   p99 {p99:6.2} ms");
}

fn latency(what: &str, sessions: usize, shape: Shape) {
    let daemon = daemon();
    let mut client = daemon.client_as("light");
    round_trip(&mut client);
    let _loads: Vec<_> = (0..sessions).map(|_| Load::start(daemon.client_as("heavy"), shape)).collect();
    // The pauses vary, so that launches fall at every point of the scheduler's tick.
    let launch = |index| {
        std::thread::sleep(Duration::from_micros(index as u64 * 997 % 5000));
        round_trip(&mut client)
    };
    report(what, (0..LAUNCHES).map(launch).collect());
}

fn ratio(what: &str, sessions: usize, streams: usize) {
    let daemon = daemon();
    let light = |_| Load::start(daemon.client_as("light"), Shape { streams, blocks: 16, ..Shape::WIDE });
    let mut loads: Vec<_> = (0..sessions).map(light).collect();
    loads.push(Load::start(daemon.client_as("heavy"), Shape::WIDE));
    let done = race(&mut loads, 40_000);
    println!("  {what:<40}{:.2}", done[sessions] / done[..sessions].iter().sum::<f64>());
}

fn many_sessions() {
    let daemon = daemon();
    let open = |index| {
        let mut client = daemon.client_as(["light", "heavy"][index % 2]);
        round_trip(&mut client);
        client
    };
    let mut clients: Vec<_> = (0..IDLE_SESSIONS).map(open).collect();
    let processes = [daemon.children("engine"), vec![daemon.process.id() as i32]].concat();
    let pss = |process: &i32| {
        let sizes = std::fs::read_to_string(format!("/proc/{process}/smaps_rollup")).unwrap();
        sizes
            .lines()
            .find_map(|line| line.strip_prefix("Pss:")?.strip_suffix("kB")?.trim().parse::<f64>().ok())
            .unwrap()
    };
    let each = processes.iter().map(pss).sum::<f64>() * 1024.0 / 1e6 / IDLE_SESSIONS as f64;
    println!("  {:<40}{each:.2} MB", format!("PSS of each of {IDLE_SESSIONS} idle"));

    let used = || processes.iter().copied().map(cpu_time).sum::<Duration>();
    let (before, start) = (used(), Instant::now());
    let launch = |index: usize| {
        let due = Duration::from_millis(100) * index as u32 / LIGHT_SESSIONS as u32;
        std::thread::sleep(due.saturating_sub(start.elapsed()));
        round_trip(&mut clients[index % LIGHT_SESSIONS])
    };
    let times = (0..50 * LIGHT_SESSIONS).map(launch).collect();
    let elapsed = start.elapsed();
    report(&format!("{LIGHT_SESSIONS} of them, 10 launches a second"), times);
    println!("  {:<40}{:.2} cores, for {elapsed:.1?}", "which take", (used() - before).div_duration_f64(elapsed));
}

fn main() {
    let parts: Vec<_> = std::env::args().skip(1).collect();
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|name| name == part);
    if wanted("latency") {
        println!("A short kernel, launch to synchronize, beside another tenant's");
        latency("nothing", 0, Shape::WIDE);
        latency("endless block", 1, Shape::ONE_BLOCK);
        latency("endless kernel on every core", 1, Shape::WIDE);
        latency("spinning kernel on every core", 1, Shape { kernel: "spin", ..Shape::WIDE });
        latency("16 sessions of 8 endless kernels", 16, Shape { streams: 8, blocks: 16, ..Shape::WIDE });
    }
    if wanted("ratio") {
        println!("Work done at weight 3 over that at weight 1, with");
        ratio("one session each", 1, 1);
        ratio("16 sessions of 8 streams at weight 1", 16, 8);
    }
    if wanted("sessions") {
        println!("Sessions");
        many_sessions();
    }
}
