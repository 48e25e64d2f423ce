use simgpu_proto::CudaCode::{self, *};
use simgpu_proto::v1::*;
use simgpu_server_tests::{Client, Daemon};

use crate::{STORE, assert_fails};

#[test]
fn each_fault_has_its_code_and_names_its_thread_and_a_reset_recovers() {
    let daemon = Daemon::start(&[]);
    let (mut client, mut bystander) = (daemon.client(), daemon.client());
    let number = bystander.malloc(4);

    type Case<'a> = (&'a dyn Fn(&mut Client, u64), CudaCode, &'a [&'a str]);
    let cases: [Case; 9] = [
        (
            &|client, to| client.launch_grid(0, STORE, [4, 32], &[to]),
            IllegalAddress,
            &[
                "kernel store, block (3,0,0), thread (31,0,0), at store.cu:12",
                "write of 4",
                "0 bytes past the end of the 508-byte",
            ],
        ),
        (&|client, to| client.launch(0, STORE, &[to - 4]), IllegalAddress, &["4 bytes before the 508-byte"]),
        (&|client, to| client.launch(0, STORE, &[to + 2]), MisalignedAddress, &["kernel store", "thread (0,0,0)"]),
        (
            &|client, _| client.launch(0, STORE, &[0x7fff_1234_5678]),
            IllegalAddress,
            &["0x7fff12345678", "host pointer"],
        ),
        (
            &|client, to| {
                client.launch(0, STORE, &[to]);
                client.call(FreeRequest { address: to }).unwrap();
                client.launch(0, STORE, &[to]);
            },
            IllegalAddress,
            &["has been freed"],
        ),
        (&|client, _| client.launch(0, "halt", &[]), LaunchFailure, &["kernel halt", "trap"]),
        (&|client, _| client.launch(0, "refute", &[]), Assert, &["x:5: x: Assertion `x` failed."]),
        (&|client, to| client.launch(0, "recurse", &[to, 1 << 20]), HardwareStackError, &["cudaLimitStackSize"]),
        (
            &|client, to| {
                client.launch(0, "take", &[to, 8, 0]);
                client.launch(0, "give", &[to]);
                client.launch(0, "give", &[to]);
            },
            LaunchFailure,
            &["kernel give", "has been freed"],
        ),
    ];
    for (provoke, code, words) in cases {
        let to = client.malloc(508);
        provoke(&mut client, to);
        assert!(assert_fails(client.synchronize(), code, words).sticky);
        client.reset();
        bystander.launch(0, "count", &[number]);
    }
    assert_eq!(bystander.read_u32(0, number), cases.len() as u32);
}

#[test]
fn a_fault_drops_its_devices_work_and_sticks_but_spares_other_devices() {
    let daemon = Daemon::start(&["--device", "k20x:2"]);
    let mut client = daemon.client();
    let (address, other) = (client.malloc(4), client.stream(true));
    client.launch_grid(other, "endless", [4, 32], &[address]);
    let gate = client.gate(0);
    client.launch(0, STORE, &[0]);
    let read = client.send(MemcpyFromDeviceRequest { address, bytes: 4, ..Default::default() });
    let dropped = client.gate(0);
    let waiting = client.send(SynchronizeStreamRequest { device: 0, stream: other });
    client.call(QueryStreamRequest::default()).unwrap();
    client.open_gate(gate);

    let error = assert_fails(client.wait(waiting), IllegalAddress, &["null pointer"]);
    assert_eq!(client.wait(read).unwrap_err(), error);
    let fault = notice::Kind::Fault(DeviceFault { device: 0, error: Some(error.clone()) });
    let call = notice::Kind::HostFunction(HostFunctionCall { call: dropped, error: Some(error.clone()) });
    assert_eq!(client.notices[1..], [fault, call]);

    let launch = client.kernel("nothing", &[]);
    assert_eq!(client.call(launch).unwrap_err(), error);
    assert_eq!(client.call(MallocRequest { device: 0, bytes: 1, kind: 0 }).unwrap_err(), error);
    assert_eq!(client.call(FreeRequest { address }).unwrap_err(), error);
    client.call(MallocRequest { device: 1, bytes: 1, kind: 0 }).unwrap();
    client.call(SynchronizeDeviceRequest { device: 1 }).unwrap();
}

#[test]
fn the_watchdog_stops_loops_whether_or_not_they_poll() {
    let daemon = Daemon::start(&["--kernel-timeout", "0.2"]);
    let mut client = daemon.client();
    for (kernel, thread) in [("endless", "thread (3,0,0)"), ("await", "thread (0,0,0)")] {
        let address = client.malloc(4);
        client.launch_grid(0, kernel, [4, 32], &[address]);
        assert_fails(client.synchronize(), LaunchTimeout, &[kernel, thread, "--kernel-timeout"]);
        client.reset();
    }
    let address = client.malloc(4);
    client.write(0, address, &vec![9; 4].into());
    assert_eq!(client.read(0, address, 4), [9; 4]);
}

#[test]
fn hardware_bounds_let_a_kernel_reach_the_padding_and_no_further() {
    let count_at = |daemon: &Daemon, offset| {
        let mut client = daemon.client();
        let address = client.malloc(100);
        client.launch(0, "count", &[address + offset]);
        client.synchronize()
    };
    assert_fails(count_at(&Daemon::start(&[]), 508), IllegalAddress, &["--bounds hardware"]);
    let lenient = Daemon::start(&["--bounds", "hardware"]);
    count_at(&lenient, 508).unwrap();
    assert!(!assert_fails(count_at(&lenient, 512), IllegalAddress, &[]).message.contains("--bounds"));
}
