use std::time::Duration;

use simgpu_proto::CudaCode::{LaunchOutOfResources, LaunchTimeout};
use simgpu_proto::v1::MallocRequest;
use simgpu_server_tests::{Client, Load, Shape, assert_fails, cpu_time, eventually};

use crate::daemon;

#[test]
fn spent_kernel_time_stops_kernels_and_refuses_launches_until_it_refills() {
    let daemon = daemon("kernel_time = 0.5\nkernel_time_period = 20");
    let mut other = Load::start(daemon.client_as("heavy"), Shape::ONE_BLOCK);
    let mut sibling = daemon.client_as("light");
    let (launch, data) = (sibling.kernel("nothing", &[]), sibling.malloc(4));
    let mut client = Load::start(daemon.client_as("light"), Shape::WIDE).client;

    let stopped = assert_fails(client.synchronize(), LaunchTimeout, &["kernel time", "500ms", "20s", "try again in"]);
    assert!(stopped.sticky && cpu_time(daemon.children("engine")[2]) > Duration::from_millis(400));
    let refused = assert_fails(sibling.call(launch.clone()), LaunchOutOfResources, &["kernel time", "try again in"]);
    assert!(!refused.sticky);
    assert_eq!(sibling.read_u32(0, data), 0);
    let before = other.work();
    eventually("the other tenant has got on", || other.work() > before);

    drop(other);
    eventually("the quota has refilled", || sibling.call(launch.clone()).is_ok());
    sibling.synchronize().unwrap();
}

#[test]
fn a_tenants_kernel_timeout_counts_only_time_run() {
    let daemon = daemon("kernel_timeout = 0.4");
    let mut other = Load::start(daemon.client_as("heavy"), Shape::WIDE);
    let mut client = Load::start(daemon.client_as("light"), Shape::WIDE).client;
    assert_fails(client.synchronize(), LaunchTimeout, &["grind", "400ms"]);
    // With a quarter of two slots, it would have had half of this by the wall's clock.
    assert!(cpu_time(daemon.children("engine")[1]) >= Duration::from_millis(400));
    let before = other.work();
    eventually("the other tenant has got on", || other.work() > before);
    assert!(other.client.notices.is_empty());
}

/// Queues launches behind a gate, and then a host function on another stream, which tells when they have been taken in.
fn queue(client: &mut Client, total: u64, launches: usize) -> [u64; 2] {
    let side = client.stream(true);
    let gate = client.gate(0);
    (0..launches).for_each(|_| client.launch(0, "count", &[total]));
    let end = client.gate(side);
    client.flush();
    [gate, end]
}

#[test]
fn queued_commands_are_summed_over_a_tenants_sessions() {
    let daemon = daemon("queued_commands = 1000");
    let [mut first, mut second, mut third, mut other] =
        ["light", "light", "light", "heavy"].map(|name| daemon.client_as(name));
    let [total, ..] = [&mut first, &mut second, &mut third, &mut other].map(|client| {
        client.kernel("count", &[]);
        client.malloc(4)
    });
    let [first_gate, end] = queue(&mut first, total, 900);
    first.open_gate(end);

    let [second_gate, end] = queue(&mut second, total, 900);
    let (free, malloc) = (other.free_bytes(), second.send(MallocRequest { bytes: 4, ..Default::default() }));
    second.flush();
    // Each round trip would move more of the stream, were the daemon reading it.
    (0..200).for_each(|_| drop(second.connection.pool()));

    // Another tenant is not held back, and nor is a session that has queued little.
    for (client, launches) in [(&mut other, 3000), (&mut third, 20)] {
        let [gate, end] = queue(client, total, launches);
        client.open_gate(end);
        client.open_gate(gate);
        assert_eq!(client.read_u32(0, total), launches as u32);
    }
    assert_eq!(other.free_bytes(), free);

    first.open_gate(first_gate);
    second.wait(malloc).unwrap();
    assert!(other.free_bytes() < free);
    second.open_gate(end);
    second.open_gate(second_gate);
    assert_eq!([first.read_u32(0, total), second.read_u32(0, total)], [900; 2]);
}

#[test]
fn a_session_that_ends_leaves_its_tenant_the_room() {
    let daemon = daemon("queued_commands = 1000");
    for _ in 0..3 {
        let mut client = daemon.client_as("light");
        let total = client.malloc(4);
        let [_, end] = queue(&mut client, total, 900);
        client.open_gate(end);
    }
}
