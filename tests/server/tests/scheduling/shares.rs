use std::fs;
use std::time::Duration;

use simgpu_proto::v1::{
    LaunchRequest, LoadModuleRequest, MemcpyFromDeviceRequest, MemcpyOnDeviceRequest, MemsetRequest,
};
use simgpu_server_tests::{Daemon, Load, Shape, cpu_time, eventually, race};

use crate::daemon;

/// About two seconds of one core.
const WORK: u64 = 20_000;

#[track_caller]
fn assert_near(ratio: f64, expected: f64) {
    assert!((ratio / expected - 1.0).abs() <= 0.15, "the ratio is {ratio}, not {expected}");
}

/// How many times as much CPU time the one process gets as the other.
fn cpu_ratio(heavy: i32, light: i32) -> f64 {
    let times = || [heavy, light].map(cpu_time);
    // A newcomer has a head start.
    let start = cpu_time(heavy);
    eventually("the two have settled", || cpu_time(heavy) > start + Duration::from_millis(200));
    let before = times();
    eventually("the heavy tenant has run", || cpu_time(heavy) > before[0] + Duration::from_millis(1500));
    let after = times();
    (after[0] - before[0]).div_duration_f64(after[1] - before[1])
}

fn engines(daemon: &Daemon) -> [i32; 2] {
    daemon.children("engine").try_into().unwrap()
}

#[test]
fn tenants_get_work_done_in_the_ratio_of_their_weights() {
    let daemon = daemon("");
    let mut loads = ["heavy", "light"].map(|tenant| Load::start(daemon.client_as(tenant), Shape::WIDE));
    let done = race(&mut loads, WORK);
    assert_near(done[0] / done[1], 3.0);
}

#[test]
fn more_sessions_and_streams_and_higher_priority_gain_a_tenant_nothing() {
    let daemon = daemon("");
    let greedy =
        |streams| Load::start(daemon.client_as("light"), Shape { streams, blocks: 4, priority: -1, ..Shape::WIDE });
    let mut loads = Vec::from([1, 2, 4, 8, 16, 32].map(greedy));
    loads.push(Load::start(daemon.client_as("heavy"), Shape::WIDE));
    let done = race(&mut loads, WORK * 3 / 2);
    assert_near(done[6] / done[..6].iter().sum::<f64>(), 3.0);
}

#[test]
fn sessions_share_their_tenants_part_evenly() {
    let daemon = daemon("");
    let start = |streams| Load::start(daemon.client_as("light"), Shape { streams, blocks: 4, ..Shape::WIDE });
    let done = race(&mut [1, 16].map(start), WORK);
    assert_near(done[0] / done[1], 1.0);
}

#[test]
fn an_urgent_stream_goes_before_those_of_the_tenants_other_sessions() {
    let daemon = daemon("");
    let start = |priority| Load::start(daemon.client_as("light"), Shape { priority, ..Shape::WIDE });
    let done = race(&mut [0, 0, -1].map(start), WORK);
    assert!(done[2] > 4.0 * (done[0] + done[1]) && done[0] > 0.0 && done[1] > 0.0, "{done:?}");
}

#[test]
fn spinning_counts() {
    let daemon = daemon("");
    let _heavy = Load::start(daemon.client_as("heavy"), Shape::WIDE);
    let _light = Load::start(daemon.client_as("light"), Shape { kernel: "spin", ..Shape::WIDE });
    let [heavy, light] = engines(&daemon);
    assert_near(cpu_ratio(heavy, light), 3.0);
}

#[test]
fn copies_and_fills_count() {
    let daemon = daemon("");
    let _heavy = Load::start(daemon.client_as("heavy"), Shape::WIDE);
    let (mut client, bytes) = (daemon.client_as("light"), 64 << 20);
    let [source, destination] = [bytes; 2].map(|bytes| client.malloc(bytes));
    for _ in 0..1000 {
        client.post(MemsetRequest { address: source, bytes, ..Default::default() });
        client.post(MemcpyOnDeviceRequest { destination, source, bytes, ..Default::default() });
    }
    client.malloc(1);
    let [heavy, light] = engines(&daemon);
    assert_near(cpu_ratio(heavy, light), 3.0);
}

/// The engine's thread for commands takes no slot, so only stopping the process holds it back.
#[test]
fn an_engine_that_works_without_a_slot_is_stopped() {
    let daemon = daemon("");
    let _heavy = Load::start(daemon.client_as("heavy"), Shape::WIDE);
    let mut client = daemon.client_as("light");
    let address = client.malloc(128 << 20);
    let [heavy, light] = engines(&daemon);
    std::thread::scope(|scope| {
        let meter = scope.spawn(|| cpu_ratio(heavy, light));
        while !meter.is_finished() {
            let by_byte = MemcpyFromDeviceRequest {
                address,
                bytes: 2 << 20,
                row_bytes: 1,
                pitch_bytes: 64,
                ..Default::default()
            };
            for pending in [(); 8].map(|()| client.send(by_byte)) {
                client.wait(pending).unwrap();
            }
        }
        // On a loaded machine its client may be too slow for it to use all of its share.
        let ratio = meter.join().unwrap();
        assert!((2.55..30.0).contains(&ratio), "the ratio is {ratio}");
    });
}

#[test]
fn compiling_counts() {
    let daemon = Daemon::service("[tenants.heavy]\nweight = 3", &["--workers", "1", "--effort", "full"]);
    let _heavy = Load::start(daemon.client_as("heavy"), Shape::WIDE);
    let step = "ld.global.u32 %x, [%p]; mad.wide.u32 %p, %x, 4, %p; st.global.u32 [%p], %t;\n";
    let ptx = format!(
        ".version 7.0\n.target sm_60\n.address_size 64\n.visible .entry slow(.param .u64 p) {{
         .reg .u64 %p; .reg .u32 %x, %t; ld.param.u64 %p, [p]; mov.u32 %t, %tid.x; mad.wide.u32 %p, %t, 4, %p;
         {} ret; }}",
        step.repeat(3000)
    );
    let mut client = daemon.client_as("light");
    let launch = client.kernel("slow", &[0]);
    let module = client.call(LoadModuleRequest { ptx, ..Default::default() }).unwrap().module;
    client.call(LaunchRequest { module, block: Some([64, 1, 1].into()), ..launch }).unwrap();
    assert_near(cpu_ratio(engines(&daemon)[0], *daemon.children("compiler").last().unwrap()), 3.0);
}

#[test]
fn a_short_kernel_finishes_beside_endless_ones_even_with_one_slot() {
    let daemon = Daemon::service("", &["--workers", "1"]);
    for shape in [Shape::ONE_BLOCK, Shape::WIDE, Shape { kernel: "spin", ..Shape::WIDE }] {
        let _endless = Load::start(daemon.client_as("heavy"), shape);
        // Its own tenant's endless kernel makes it wait for slots, which a session at rest need not.
        let mut client = Load::start(daemon.client_as("light"), Shape::ONE_BLOCK).client;
        let total = client.malloc(4);
        for _ in 0..10 {
            client.launch_grid(0, "count", [4, 32], &[total]);
        }
        assert_eq!(client.read_u32(0, total), 10 * 4 * 32);
    }
}

#[test]
fn a_client_that_does_not_read_keeps_no_slot() {
    let daemon = Daemon::service("[tenants.heavy]\nweight = 3", &["--workers", "1"]);
    let mut deaf = daemon.client_as("heavy");
    let (address, gate) = (deaf.malloc(2 << 20), deaf.gate(0));
    for _ in 0..64 {
        deaf.send(MemcpyFromDeviceRequest { address, bytes: 2 << 20, ..Default::default() });
    }
    deaf.malloc(1);
    deaf.open_gate(gate);

    let mut load = Load::start(daemon.client_as("light"), Shape::WIDE);
    eventually("the other tenant has got on", || load.work() > WORK / 4);
}

#[test]
fn an_idle_daemon_does_not_tick() {
    let daemon = daemon("");
    let mut clients = ["heavy", "light"].map(|tenant| Load::start(daemon.client_as(tenant), Shape::WIDE).client);
    clients.iter_mut().for_each(|client| client.reset());
    let threads = fs::read_dir(format!("/proc/{}/task", daemon.process.id())).unwrap();
    let mut threads = threads.map(|thread| thread.unwrap().path());
    let scheduler = threads.find(|path| fs::read_to_string(path.join("comm")).is_ok_and(|name| name == "scheduler\n"));
    let runs = || fs::read_to_string(scheduler.as_ref().unwrap().join("schedstat")).unwrap();
    eventually("the scheduler sleeps", || {
        let before = runs();
        std::thread::sleep(Duration::from_millis(500));
        runs() == before
    });
}
