use simgpu_proto::CudaCode::*;
use simgpu_proto::v1::*;
use simgpu_server_tests::{Client, Daemon, eventually};

use crate::assert_fails;

fn is_done(client: &mut Client, stream: u64) -> bool {
    client.call(QueryStreamRequest { device: 0, stream }).unwrap().done
}

#[test]
fn the_default_stream_orders_blocking_streams_and_no_others() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    let number = client.malloc(4);
    let [first, second, apart] = [false, false, true].map(|non_blocking| client.stream(non_blocking));

    let gate = client.gate(first);
    client.launch(first, "append", &[number, 3]);
    client.launch(second, "append", &[number, 1]);
    assert_eq!(client.read_u32(second, number), 1);
    assert!(!is_done(&mut client, 0));
    client.launch(0, "append", &[number, 4]);
    client.launch(second, "append", &[number, 5]);
    client.launch(apart, "append", &[number, 2]);
    assert_eq!(client.read_u32(apart, number), 12);
    assert!(!is_done(&mut client, second));

    client.post(DestroyStreamRequest { stream: first });
    client.open_gate(gate);
    assert_eq!(client.read_u32(second, number), 12345);

    client.gate(apart);
    client.call(SynchronizeStreamRequest::default()).unwrap();
}

#[test]
fn a_wait_is_for_the_record_that_was_the_latest() {
    let daemon = Daemon::start(&["--device", "k20x:2"]);
    let mut client = daemon.client();
    let number = client.malloc(4);
    let (producer, consumer, event) = (1, 2, 1);
    client.post(CreateStreamRequest { stream: producer, non_blocking: true, ..Default::default() });
    client.post(CreateStreamRequest { device: 1, stream: consumer, priority: -1, ..Default::default() });
    client.post(CreateEventRequest { event, ..Default::default() });
    client.post(WaitEventRequest { device: 0, stream: consumer, event });
    assert!(is_done(&mut client, consumer) && client.call(QueryEventRequest { event }).unwrap().done);

    let gate = client.gate(producer);
    client.launch(producer, "append", &[number, 6]);
    client.post(RecordEventRequest { device: 0, stream: producer, event });
    client.post(WaitEventRequest { device: 0, stream: consumer, event });
    let read =
        client.send(MemcpyFromDeviceRequest { stream: consumer, address: number, bytes: 1, ..Default::default() });
    let happened = client.send(SynchronizeEventRequest { event });
    assert!(!client.call(QueryEventRequest { event }).unwrap().done);

    client.post(RecordEventRequest { device: 0, stream: 0, event });
    assert!(client.call(QueryEventRequest { event }).unwrap().done);
    assert_fails(client.call(RecordEventRequest { device: 1, stream: 0, event }), InvalidResourceHandle, &["device 1"]);
    client.call(DestroyEventRequest { event }).unwrap();
    assert!(!client.is_answered(&read) && !client.is_answered(&happened));
    client.open_gate(gate);
    assert_eq!(client.wait(read).unwrap().data, [6][..]);
    client.wait(happened).unwrap();
    client.synchronize().unwrap();
}

#[test]
fn events_tell_the_time_once_they_have_happened() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    for event in 1..=3 {
        client.post(CreateEventRequest { device: 0, event, disable_timing: event == 3 });
    }
    assert_fails(client.call(CreateEventRequest { event: 1, ..Default::default() }), InvalidValue, &["in use"]);
    let between = |start_event, end_event| GetElapsedTimeRequest { start_event, end_event };
    let record = |event| RecordEventRequest { event, ..Default::default() };
    client.post(record(1));
    client.post(record(3));
    assert_fails(client.call(between(1, 2)), InvalidResourceHandle, &["never recorded"]);
    assert_fails(client.call(between(1, 3)), InvalidResourceHandle, &["timing"]);

    let gate = client.gate(0);
    client.post(record(2));
    assert_fails(client.call(between(1, 2)), NotReady, &[]);
    client.open_gate(gate);
    client.call(SynchronizeEventRequest { event: 2 }).unwrap();
    let forwards = client.call(between(1, 2)).unwrap().milliseconds;
    assert!(forwards > 0.0);
    assert_eq!(client.call(between(2, 1)).unwrap().milliseconds, -forwards);
}

#[test]
fn endless_kernels_starve_neither_a_kernel_nor_a_copy() {
    for workers in ["1", "3"] {
        let daemon = Daemon::start(&["--workers", workers]);
        let mut client = daemon.client();
        let [started, flag, number] = [4; 3].map(|bytes| client.malloc(bytes));
        let urgent = client.call(CreateStreamRequest { priority: -1, ..Default::default() }).unwrap().stream;
        let [waiter, other] = [true; 2].map(|non_blocking| client.stream(non_blocking));
        client.launch_grid(urgent, "endless", [8, 32], &[started]);
        eventually("the endless kernel runs", || client.read_u32(other, started) == 1);

        client.launch_grid(waiter, "await", [4, 32], &[flag]);
        client.launch(waiter, "append", &[number, 2]);
        client.launch(other, "append", &[number, 1]);
        client.post(MemsetRequest { stream: other, address: flag, bytes: 4, value: 1, ..Default::default() });
        assert_eq!(client.read_u32(waiter, number), 12);

        let never = client.send(SynchronizeDeviceRequest { device: 0 });
        client.call(ResetDeviceRequest { device: 0 }).unwrap();
        assert_fails(client.wait(never), ContextIsDestroyed, &["reset"]);
        client.synchronize().unwrap();
    }
}

#[test]
fn many_streams_each_run_all_their_launches() {
    let daemon = Daemon::start(&["--workers", "4"]);
    let mut client = daemon.client();
    let total = client.malloc(4);
    for stream in 1..=300 {
        client.post(CreateStreamRequest {
            device: 0,
            stream,
            non_blocking: stream % 2 == 0,
            priority: -(stream as i32 % 3),
        });
    }
    for round in 0..30 {
        for stream in 0..=300 {
            client.launch_grid(stream, "count", [1 + round % 5, 32], &[total]);
        }
        client.flush();
    }
    client.synchronize().unwrap();
    assert_eq!(client.read_u32(0, total), 301 * 90 * 32);
}

#[test]
fn full_queues_hold_the_stream_back_and_still_hear_a_host_function_end() {
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    let address = client.malloc(1 << 20);
    let gate = client.gate(0);
    let data = vec![5; 1 << 20].into();
    for _ in 0..60 {
        client.write(0, address, &data);
    }
    assert!(!is_done(&mut client, 0));
    for _ in 0..40 {
        client.write(0, address, &data);
    }
    let query = client.send(QueryStreamRequest::default());
    client.flush();

    // Each round trip moves more of the stream, were the daemon reading it.
    for _ in 0..200 {
        client.connection.pool();
    }
    let engine = daemon.children("engine")[0];
    let resident: u64 = crate::status(engine, "RssAnon").unwrap().trim_end_matches(" kB").parse().unwrap();
    assert!(resident < 90 << 10, "the engine holds {resident} KiB");
    client.open_gate(gate);
    client.wait(query).unwrap();
    assert_eq!(client.read(0, address, 4), [5; 4]);
}
