//! The limits on connections, and on what may be sent over one.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use simgpu_proto::CudaCode::*;
use simgpu_proto::v1::gpu_service_client::GpuServiceClient as Rpc;
use simgpu_proto::v1::*;
use simgpu_proto::wire::MAX_MESSAGE_BYTES;
use simgpu_proto::{Bytes, Error, raise_descriptor_limit};
use simgpu_server_tests::{Client, Connection, Daemon, PATIENCE, eventually, program};
use tonic::Code;
use tonic::transport::Endpoint;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::admin::metrics_address;
use crate::frames::{self, PREFACE};
use crate::{assert_fails, assert_serves};

const MIB: u64 = 1 << 20;

fn stranger(daemon: &Daemon, greeting: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(&daemon.address).unwrap();
    socket.write_all(greeting).unwrap();
    socket
}

fn is_closed_within(mut socket: &TcpStream, time: Duration) -> bool {
    socket.set_read_timeout(Some(time)).unwrap();
    !socket.read_to_end(&mut Vec::new()).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

pub fn endpoint(daemon: &Daemon) -> Endpoint {
    Endpoint::from_shared(format!("http://{}", daemon.address)).unwrap()
}

#[test]
fn a_connection_that_does_not_finish_its_handshake_is_closed() {
    let daemon = Daemon::service("metrics = '127.0.0.1:0'", &[]);
    let scraper = TcpStream::connect(metrics_address(&daemon)).unwrap();
    let [polite, silent, slow] = [PREFACE, b"", &PREFACE[..10]].map(|greeting| stranger(&daemon, greeting));
    assert!([silent, slow, scraper].iter().all(|socket| is_closed_within(socket, PATIENCE)));
    assert!(!is_closed_within(&polite, Duration::from_millis(100)));
}

#[test]
fn strangers_make_way_for_a_tenant_oldest_first() {
    raise_descriptor_limit();
    let daemon = Daemon::service("", &[]);
    let mut early = daemon.client_as("ci");
    let strangers: Vec<_> = (0..600).map(|_| stranger(&daemon, PREFACE)).collect();
    assert_serves(&mut daemon.client_as("class"));
    assert_serves(&mut early);
    // The late tenant took one of the 512 places as well.
    assert!(strangers[..89].iter().all(|socket| is_closed_within(socket, PATIENCE)));
    assert!(!is_closed_within(&strangers[89], Duration::from_millis(100)));
}

#[test]
fn strangers_make_way_when_descriptors_run_out() {
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -n 100 && exec \"$0\" \"$@\""]).arg(program("simgpud"));
    let daemon = Daemon::start_with(limited, &["--listen", "127.0.0.1:0"]);
    let _strangers: Vec<_> = (0..100).map(|_| stranger(&daemon, PREFACE)).collect();
    assert_eq!(daemon.connect().pool().len(), 1);
    assert!(daemon.log().contains("Too many open files"));
}

#[test]
fn a_stranger_is_moved_on_after_many_calls_and_cut_off_if_it_stays() {
    let daemon = Daemon::service("", &[]);
    let connection = daemon.connect();
    let mut health = HealthClient::new(connection.channel.clone());
    // A real client connects again, though it may lose the call that crosses the request to do so.
    let served = (0..300).filter(|_| connection.wait(health.check(HealthCheckRequest::default())).is_ok());
    assert!(served.count() >= 298);

    // Each is a whole request to POST to `/`.
    let call = |number| [frames::call(number, &[0x83, 0x86, 0x84]), frames::whole_body(number, &[])].concat();
    let calls: Vec<_> = (0..300).flat_map(call).collect();
    assert!(is_closed_within(&stranger(&daemon, &[PREFACE, &calls].concat()), PATIENCE));
    eventually("the log says why", || daemon.log().contains("a stranger made too many calls"));
}

#[test]
fn calls_that_need_no_token_are_small_and_few() {
    let daemon = Daemon::service("", &[]);
    let connection = daemon.connect();
    let mut health = HealthClient::new(connection.channel.clone());
    let refusal = connection.wait(health.check(HealthCheckRequest { service: "x".repeat(1 << 20) })).unwrap_err();
    assert!(refusal.code() == Code::ResourceExhausted && refusal.message().contains("at most 64"), "{refusal}");

    let mut watch = || connection.wait(health.watch(HealthCheckRequest::default()));
    let watches: Vec<_> = (0..16).map(|_| watch().unwrap()).collect();
    assert!(watch().unwrap_err().message().contains("16 health checks"));
    drop(watches);
    eventually("there is room again", || watch().is_ok());
}

#[test]
fn a_tenant_has_only_so_many_connections() {
    raise_descriptor_limit();
    let daemon = Daemon::service("[quotas]\nsessions = 1", &[]);
    let first = daemon.connect_as("ci");
    let connect = || {
        let mut rpc = Rpc::new(first.wait(endpoint(&daemon).connect()).unwrap());
        first.wait(rpc.list_devices(first.request(ListDevicesRequest {}))).map(|_| rpc).map_err(Error::from)
    };
    let mut connections: Vec<_> = (0..257).map(|_| connect().unwrap()).collect();
    assert_fails(connect().map(drop), DevicesUnavailable, &["connections quota", "257 of 257"]);
    assert_serves(&mut daemon.client_as("class"));
    connections.pop();
    eventually("there is room again", || connect().is_ok());
}

#[test]
fn a_server_has_only_so_many_connections_and_no_tenant_more_than_half() {
    raise_descriptor_limit();
    let daemon = Daemon::service("host_memory = '1 GiB'\n[quotas]\nsessions = 1000", &[]);
    let connect = |tenant: &Connection| {
        let mut rpc = Rpc::new(tenant.wait(endpoint(&daemon).connect()).unwrap());
        tenant.wait(rpc.list_devices(tenant.request(ListDevicesRequest {}))).map(|_| rpc).map_err(Error::from)
    };
    let tenants = ["a", "b", "c"].map(|name| daemon.connect_as(name));
    let _halves: Vec<_> = (0..1024).map(|number| connect(&tenants[number % 2]).unwrap()).collect();
    assert_fails(connect(&tenants[0]).map(drop), DevicesUnavailable, &["512 of 512"]);
    assert_fails(connect(&tenants[2]).map(drop), DevicesUnavailable, &["the server has 1024 connections"]);
}

/// Opens `count` calls that send no request, and so stay. Returns once the daemon has seen them all.
fn hold_calls(daemon: &Daemon, head: &[u8], count: u32) -> TcpStream {
    let calls: Vec<_> = (0..count).flat_map(|number| frames::call(number, head)).collect();
    let socket = stranger(daemon, &[PREFACE, &calls].concat());
    frames::ping(&socket);
    socket
}

#[test]
fn reflection_calls_are_few_over_all_connections() {
    let daemon = Daemon::service("", &[]);
    let head = frames::head("grpc.reflection.v1.ServerReflection/ServerReflectionInfo", "none", &[]);
    let _held = [100, 100, 56].map(|count| hold_calls(&daemon, &head, count));
    // One that is let in would stay open like the others.
    frames::next_refusal(&stranger(&daemon, &[PREFACE, &frames::call(0, &head)].concat()));
}

#[test]
fn calls_in_progress_are_limited_on_a_connection_and_for_a_tenant() {
    let daemon = Daemon::service("", &[]);
    let mut tenant = daemon.connect_as("ci");
    let head = frames::head("simgpu.v1.GpuService/ListDevices", tenant.token.as_ref().unwrap(), &[]);
    let held = [4096; 4].map(|count| hold_calls(&daemon, &head, count));
    (&held[0]).write_all(&frames::call(4096, &head)).unwrap();
    frames::next_reset(&held[0]);
    let mut list = || tenant.rpc(Rpc::list_devices, ListDevicesRequest {});
    assert_fails(list(), DevicesUnavailable, &["calls quota", "16384 of 16384"]);
    assert_serves(&mut daemon.client_as("class"));
    drop(held);
    eventually("there is room again", || list().is_ok());
}

#[test]
fn all_tenants_requests_have_a_total_that_spares_small_calls_and_streams() {
    let daemon = Daemon::service("host_memory = '1 GiB'", &[]);
    let mut late = daemon.connect_as("late");
    // A message counts from when its length is known, so these send no more than that.
    let announce = |tenant: &str| {
        let head = frames::head("simgpu.v1.GpuService/OpenSession", &daemon.token(tenant), &[]);
        let prefix = [&[0][..], &((64_u32 << 20) - (16 << 10)).to_be_bytes()].concat();
        let calls = (0..4).flat_map(|number| [frames::call(number, &head), frames::body(number, &prefix)].concat());
        stranger(&daemon, &[PREFACE, &calls.collect::<Vec<_>>()].concat())
    };
    // With their headers, these fill it to the byte.
    let held = ["a", "b", "c", "d"].map(announce);
    let mut open =
        |bytes| late.rpc(Rpc::open_session, OpenSessionRequest { label: "x".repeat(bytes), ..Default::default() });
    held.iter().for_each(frames::ping);
    assert_fails(open(9 << 20), DevicesUnavailable, &["bytes of requests"]);
    open(7 << 20).unwrap();
    let mut bystander = daemon.client_as("class");
    let large = LoadModuleRequest { device: 99, images: vec![vec![0; 20 << 20].into()], ..Default::default() };
    assert_fails(bystander.call(large), InvalidDevice, &[]);
    drop(held);
    eventually("there is room again", || open(9 << 20).is_ok());
}

#[test]
fn headers_past_the_limit_are_refused() {
    let daemon = Daemon::start(&["--listen", "127.0.0.1:0"]);
    let connection = daemon.connect();
    let list = |bytes| {
        let mut request = connection.request(ListDevicesRequest {});
        request.metadata_mut().insert("padding", "x".repeat(bytes).parse().unwrap());
        connection.wait(Rpc::new(connection.channel.clone()).list_devices(request))
    };
    let refusal = list(17 << 10).unwrap_err();
    assert!(format!("{refusal:?}").contains("431"), "{refusal:?}");
    list(15 << 10).unwrap();
}

#[test]
fn a_server_has_only_so_many_sessions() {
    let daemon = Daemon::start(&["--host-memory", "16 GiB"]);
    let mut connection = daemon.connect();
    let mut open = || connection.rpc(Rpc::open_session, OpenSessionRequest::default());
    let last = (0..4096).fold(None, |_, _| open().unwrap().session);
    assert_fails(open(), DevicesUnavailable, &["4096 sessions"]);
    connection.session = last.unwrap();
    connection.rpc(Rpc::close_session, CloseSessionRequest {}).unwrap();
    eventually("there is room again", || connection.rpc(Rpc::open_session, OpenSessionRequest::default()).is_ok());
}

#[test]
fn a_message_past_the_limit_is_refused_by_its_length() {
    let daemon = Daemon::start(&[]);
    let module = LoadModuleRequest { images: vec![vec![0; MAX_MESSAGE_BYTES].into()], ..Default::default() };
    let mut client = daemon.client();
    let refusal = client.connection.rpc(Rpc::load_module, module.clone()).unwrap_err();
    assert!(refusal.message.contains("the limit is: 67108864 bytes"), "{refusal}");
    let read = MemcpyFromDeviceRequest { address: client.malloc(4 * MIB), bytes: 2 * MIB + 1, ..Default::default() };
    assert_fails(client.call(read), InvalidValue, &["at most"]);
    assert_serves(&mut client);
    assert_fails(client.call(module), InvalidValue, &["the limit is: 67108864 bytes"]);
}

#[test]
fn a_call_ends_at_its_deadline() {
    let daemon = Daemon::service("[pools.one]\ndevices = ['k20x']\nexclusive = true", &[]);
    let _holder = daemon.client_as("class");
    // By hand, since tonic's client would keep the deadline itself.
    let head = frames::head("simgpu.v1.GpuService/OpenSession", &daemon.token("ci"), &[("grpc-timeout", "50m")]);
    let socket = stranger(&daemon, &[PREFACE, &frames::call(0, &head), &frames::whole_body(0, &[0; 5])].concat());
    frames::next_refusal(&socket);
    assert!(daemon.connect_as("admin").status().queue.is_empty());
}

#[test]
fn commands_that_wait_count_against_the_budget_and_arrive_whole() {
    let daemon = Daemon::start(&["--listen", "127.0.0.1:0"]);
    let mut client = daemon.client();
    let data = Bytes::from((0..251).collect::<Vec<u8>>().repeat(160 * MIB as usize / 251));
    let address = client.malloc(data.len() as u64);
    let used = |client: &Client| client.connection.status().node.unwrap().host_used_bytes;
    let (before, gate) = (used(&client), client.gate(0));
    client.write(0, address, &data);
    // The engine's queue fits within the allocation that is still untouched, so this is the window's worth.
    eventually("they count", || used(&client) >= before + 16 * MIB);
    client.connection.wait(async { tokio::time::sleep(Duration::from_millis(200)).await });
    assert!(used(&client) <= before + 34 * MIB);
    client.open_gate(gate);
    assert!(client.read(0, address, data.len()) == data);
}

#[test]
fn a_client_that_fills_its_windows_past_the_budget_loses_its_own_session() {
    let daemon = Daemon::start(&["--listen", "127.0.0.1:0", "--host-memory", "100 MiB"]);
    let (mut bystander, mut client) = (daemon.client(), daemon.client());
    let address = client.malloc(90 * MIB);
    client.gate(0);
    let data = Bytes::from(vec![1; 64 * MIB as usize]);
    (0..2).for_each(|_| client.write(0, address, &data));
    assert_fails(client.read_until(|_| false), MemoryAllocation, &["unread commands"]);
    assert_serves(&mut bystander);
}
