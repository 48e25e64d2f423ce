use simgpu_proto::CudaCode::*;
use simgpu_proto::v1::*;
use simgpu_proto::{Bytes, DEVICE_ADDRESSES};
use simgpu_server_tests::Daemon;

use crate::{assert_fails, status};

const MIB: u64 = 1 << 20;

fn pattern(bytes: usize) -> Bytes {
    (0..bytes).map(|index| (index % 251) as u8).collect()
}

fn pitch(row_bytes: u64, slice_bytes: u64) -> Option<Pitch> {
    Some(Pitch { row_bytes, slice_bytes })
}

#[test]
fn data_survives_every_direction_on_a_clear_stream_and_a_held_one() {
    let daemon = Daemon::start(&["--device", "k20x", "--device", "gtx480"]);
    let mut client = daemon.client();
    // More than the rings hold, and no round number.
    let data = pattern(9 * MIB as usize + 77);
    let bytes = data.len() as u64;
    for held in [false, true] {
        let source = client.malloc(bytes);
        let destination = client.call(MallocRequest { device: 1, bytes, kind: 0 }).unwrap().address;
        let gate = held.then(|| client.gate(0));
        client.write(0, source, &data);
        client.post(MemcpyOnDeviceRequest { destination, source, bytes, ..Default::default() });
        let last = client.send(MemcpyFromDeviceRequest { address: source + bytes - 3, bytes: 3, ..Default::default() });
        if let Some(gate) = gate {
            assert!(!client.call(QueryStreamRequest::default()).unwrap().done);
            client.open_gate(gate);
        }
        assert!(client.read(0, destination, data.len()) == data);
        assert_eq!(client.wait(last).unwrap().data, data[data.len() - 3..]);
    }
}

#[test]
fn pitched_fills_and_copies_leave_the_padding_alone() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    let [a, b] = [24, 12].map(|bytes| client.malloc(bytes));
    client.post(MemsetRequest { address: a, bytes: 24, value: 0x0100_0009, ..Default::default() });
    let rows = MemsetRequest { bytes: 2, rows: Some(2), pitch: pitch(4, 0), ..Default::default() };
    client.post(MemsetRequest { address: a + 2, value: 0x0201, value_bytes: 2, ..rows });
    client.post(MemsetRequest { address: a + 8, bytes: 4, value: 0x0605_0403, value_bytes: 4, ..Default::default() });
    let data = Bytes::from_static(&[10, 11, 12, 13]);
    client.post(MemcpyToDeviceRequest { address: a + 14, data, row_bytes: 2, pitch_bytes: 4, ..Default::default() });
    assert_eq!(client.read(0, a, 24), [9, 9, 1, 2, 9, 9, 1, 2, 3, 4, 5, 6, 9, 9, 10, 11, 9, 9, 12, 13, 9, 9, 9, 9]);

    client.post(MemcpyOnDeviceRequest {
        destination: b,
        source: a + 2,
        bytes: 2,
        rows: Some(2),
        slices: Some(2),
        destination_pitch: pitch(3, 0),
        source_pitch: pitch(4, 12),
        ..Default::default()
    });
    assert_eq!(client.read(0, b, 12), [1, 2, 0, 1, 2, 0, 10, 11, 0, 12, 13, 0]);
    let column = MemcpyFromDeviceRequest { address: b, bytes: 4, row_bytes: 1, pitch_bytes: 3, ..Default::default() };
    assert_eq!(client.call(column).unwrap().data, [1, 1, 10, 12][..]);
}

#[test]
fn bad_ranges_are_refused_and_the_device_goes_on() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    let (address, large) = (client.malloc(100), client.malloc(4 * MIB));
    let fill = MemsetRequest { address, bytes: 10, ..Default::default() };
    for (request, code) in [
        (MemsetRequest { bytes: 101, ..fill }, InvalidValue),
        (MemsetRequest { address: address - 1, ..fill }, InvalidValue),
        (MemsetRequest { address: u64::MAX, ..fill }, InvalidValue),
        (MemsetRequest { rows: Some(u64::MAX), slices: Some(u64::MAX), ..fill }, InvalidValue),
        (MemsetRequest { rows: Some(2), pitch: pitch(91, 0), ..fill }, InvalidValue),
        (MemsetRequest { rows: Some(2), pitch: pitch(9, 0), ..fill }, InvalidPitchValue),
        (MemsetRequest { value_bytes: 4, ..fill }, InvalidValue),
        (MemsetRequest { value_bytes: 5, ..fill }, InvalidValue),
        (MemsetRequest { device: 1, ..fill }, InvalidDevice),
        (MemsetRequest { stream: 9, ..fill }, InvalidResourceHandle),
    ] {
        assert!(!assert_fails(client.call(request), code, &[]).sticky);
    }
    let read = MemcpyFromDeviceRequest { address: large, bytes: 4 * MIB, ..Default::default() };
    assert_fails(client.call(read), InvalidValue, &["in pieces"]);
    assert_fails(client.call(FreeRequest { address: address + 8 }), InvalidValue, &["8 bytes into the 100-byte"]);
    client.call(MemsetRequest { address: 0, bytes: 0, ..fill }).unwrap();
    client.call(MemsetRequest { rows: Some(2), pitch: pitch(90, 0), ..fill }).unwrap();

    client.call(FreeRequest { address }).unwrap();
    assert_fails(client.call(FreeRequest { address }), InvalidValue, &["has been freed"]);
    assert_fails(client.call(fill), InvalidValue, &["has been freed"]);
    assert_eq!(client.malloc(0), 0);
    client.call(FreeRequest { address: 0 }).unwrap();
}

#[test]
fn memory_costs_the_host_only_while_it_is_touched_and_allocated() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    let address = client.malloc(5 << 30);
    let mut small = Vec::new();
    for _ in 0..2 {
        small.extend((0..35_000).map(|_| client.send(MallocRequest { device: 0, bytes: 4096, kind: 0 })));
        client.flush();
    }
    let small: Vec<_> = small.into_iter().map(|pending| client.wait(pending).unwrap().address).collect();
    assert!(small.iter().all(|address| address % 512 == 0 && DEVICE_ADDRESSES.contains(address)));
    assert!(small.windows(2).all(|pair| pair[1] > pair[0] + 4096));

    let engine = daemon.children("engine")[0];
    let resident = || status(engine, "RssAnon").unwrap().trim_end_matches(" kB").parse::<u64>().unwrap() << 10;
    assert!(resident() < 64 * MIB, "{}", resident());
    assert_eq!(client.read(0, address + (4 << 30), 64), [0; 64]);
    client.post(MemsetRequest { address, bytes: 128 * MIB, value: 1, ..Default::default() });
    client.synchronize().unwrap();
    assert!(resident() > 128 * MIB);
    client.call(FreeRequest { address }).unwrap();
    assert!(resident() < 64 * MIB);
}

#[test]
fn freed_addresses_come_back_late_and_zero() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    let bytes = MIB - 1000;
    let mut seen = Vec::new();
    loop {
        let address = client.malloc(bytes);
        for address in [address, address + bytes - 8] {
            assert_eq!(client.read(0, address, 8), [0; 8]);
            client.post(MemsetRequest { address, bytes: 8, value: 255, ..Default::default() });
        }
        // A neighbour keeps the last page in use.
        client.malloc(1);
        client.post(FreeRequest { address });
        if seen.iter().any(|old: &u64| old.abs_diff(address) < bytes / 2) {
            break;
        }
        seen.push(address);
        assert!(seen.len() < 1000, "addresses are never used again");
    }
    assert!(seen.len() > 100);
}

#[test]
fn a_free_waits_for_queued_work_and_a_malloc_waits_for_the_free() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    let total = client.free_bytes();
    assert_fails(client.call(MallocRequest { device: 0, bytes: u64::MAX, kind: 0 }), MemoryAllocation, &["Tesla K20X"]);
    let address = client.malloc(4 << 30);
    let gate = client.gate(0);
    client.launch(0, "append", &[address, 7]);
    let read = client.send(MemcpyFromDeviceRequest { address, bytes: 1, ..Default::default() });
    let free = client.send(FreeRequest { address });
    let again = client.send(MallocRequest { device: 0, bytes: 4 << 30, kind: 0 });
    assert_fails(client.call(MemsetRequest { address, bytes: 1, ..Default::default() }), InvalidValue, &["freed"]);
    assert!(!client.is_answered(&free) && !client.is_answered(&again));

    client.open_gate(gate);
    assert_eq!(client.wait(read).unwrap().data, [7][..]);
    client.wait(free).unwrap();
    client.wait(again).unwrap();
    client.reset();
    assert_eq!(client.free_bytes(), total);
}
