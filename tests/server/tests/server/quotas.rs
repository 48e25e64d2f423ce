use simgpu_proto::CudaCode::*;
use simgpu_proto::Error;
use simgpu_proto::v1::gpu_service_client::GpuServiceClient as Rpc;
use simgpu_proto::v1::*;
use simgpu_server_tests::{Client, Daemon, KERNELS, eventually};

use crate::connections::endpoint;
use crate::{assert_fails, assert_serves};

const MIB: u64 = 1 << 20;

fn allocate(client: &mut Client, kind: MemoryKind, bytes: u64) -> Result<u64, Error> {
    Ok(client.call(MallocRequest { device: 0, bytes, kind: kind.into() })?.address)
}

#[test]
fn a_tenant_has_only_so_many_sessions() {
    let daemon = Daemon::service("[quotas]\nsessions = 1\n[tenants.ci]\nsessions = 2", &[]);
    let (first, _second, _other) = (daemon.client_as("ci"), daemon.client_as("ci"), daemon.client_as("class"));
    let open = |tenant| daemon.connect_as(tenant).open(&[]).map(drop);
    let refusal = assert_fails(open("ci"), DevicesUnavailable, &["tenant ci", "sessions quota", "2 of 2"]);
    assert_eq!(refusal.grpc_code, tonic::Code::ResourceExhausted as i32);
    assert_fails(open("class"), DevicesUnavailable, &["1 of 1"]);
    drop(first);
    eventually("there is room again", || open("ci").is_ok());
}

#[test]
fn memory_of_every_kind_counts_against_one_quota_over_all_sessions() {
    let daemon = Daemon::service("[quotas]\ndevice_memory = '64 MiB'", &[]);
    let (mut first, mut second) = (daemon.client_as("ci"), daemon.client_as("ci"));
    let address = first.malloc(48 * MIB);
    assert_eq!(second.free_bytes(), 16 * MIB);
    for kind in [MemoryKind::Unspecified, MemoryKind::Managed, MemoryKind::Pinned] {
        assert_fails(allocate(&mut second, kind, 17 * MIB), MemoryAllocation, &["device_memory quota", "64.0 MiB"]);
    }
    let heap = SetLimitRequest { device: 0, limit: Limit::HeapBytes.into(), value: 17 * MIB };
    assert_fails(second.call(heap), MemoryAllocation, &["device_memory quota"]);
    daemon.client_as("class").malloc(64 * MIB);

    first.call(FreeRequest { address }).unwrap();
    let address = allocate(&mut second, MemoryKind::Pinned, 17 * MIB).unwrap();
    second.call(FreeRequest { address }).unwrap();
    second.malloc(64 * MIB);
}

#[test]
fn modules_and_their_code_count_against_a_quota() {
    let daemon = Daemon::service("[tenants.ci]\ncompiled_code = '200 KiB'", &[]);
    let mut client = daemon.client_as("ci");
    let used = |client: &Client| {
        let quotas = client.connection.status().tenants.remove(0).quotas;
        quotas.into_iter().find(|quota| quota.name == "compiled_code").unwrap().used
    };
    client.kernel("append", &[]);
    let loaded = used(&client);
    assert_serves(&mut client);
    assert!(0.0 < loaded && loaded < used(&client));

    let large = LoadModuleRequest { ptx: format!("{KERNELS}{}", " ".repeat(120 << 10)), ..Default::default() };
    let module = client.call(large.clone()).unwrap().module;
    assert_fails(client.call(large.clone()), MemoryAllocation, &["compiled_code quota"]);
    client.call(UnloadModuleRequest { module }).unwrap();
    client.call(large).unwrap();
}

#[test]
fn a_card_larger_than_the_host_gives_an_allocation_error() {
    let daemon = Daemon::start(&["--host-memory", "256 MiB", "--device", "p100"]);
    let (mut first, mut second) = (daemon.client(), daemon.client());
    assert!((200 * MIB..256 * MIB).contains(&first.free_bytes()));
    first.malloc(200 * MIB);
    for kind in [MemoryKind::Unspecified, MemoryKind::Managed, MemoryKind::Pinned] {
        assert_fails(
            allocate(&mut second, kind, 100 * MIB),
            MemoryAllocation,
            &["out of host memory", "--host-memory"],
        );
    }
    first.connection.rpc(Rpc::close_session, CloseSessionRequest {}).unwrap();
    second.malloc(100 * MIB);
}

#[test]
fn by_default_a_tenant_leaves_half_the_hosts_memory_to_the_others() {
    let daemon = Daemon::service("host_memory = '1 GiB'", &[]);
    assert_eq!(daemon.client_as("ci").free_bytes(), 512 * MIB);
}

#[test]
fn a_tenants_requests_take_only_so_much_of_the_daemon() {
    let daemon = Daemon::service("host_memory = '1 GiB'\n[pools.one]\ndevices = ['k20x']\nexclusive = true", &[]);
    let (_holder, flooder) = (daemon.client_as("class"), daemon.connect_as("ci"));
    // Each waits for the pool, and so stays in the daemon.
    let request = OpenSessionRequest { label: "x".repeat(60 << 20), ..Default::default() };
    let refusal = flooder.wait(async {
        let mut calls = tokio::task::JoinSet::new();
        for _ in 0..5 {
            let (mut rpc, request) = (Rpc::new(flooder.channel.clone()), flooder.request(request.clone()));
            calls.spawn(async move { rpc.open_session(request).await });
        }
        calls.join_next().await.unwrap().unwrap()
    });
    assert_fails(refusal.map_err(Error::from), DevicesUnavailable, &["request_bytes"]);
}

#[test]
fn answers_that_a_tenant_does_not_read_take_only_so_much_of_the_daemon() {
    let daemon = Daemon::service("host_memory = '1 GiB'", &[]);
    // A window of one byte leaves every answer with the daemon.
    let endpoint = endpoint(&daemon);
    let mut owner = daemon.connect_as("ci").open(&[]).unwrap();
    let address = owner.rpc(Rpc::malloc, MallocRequest { device: 0, bytes: 2 * MIB, kind: 0 }).unwrap().address;
    let read = MemcpyFromDeviceRequest { address, bytes: 2 * MIB, ..Default::default() };
    let refusal = owner.wait(async {
        let channel = endpoint.initial_stream_window_size(1).connect().await.unwrap();
        let mut calls = tokio::task::JoinSet::new();
        for _ in 0..140 {
            let (mut rpc, request) = (Rpc::new(channel.clone()), owner.request(read));
            calls.spawn(async move { rpc.memcpy_from_device(request).await.map(drop) });
        }
        calls.join_next().await.unwrap().unwrap()
    });
    assert_fails(refusal.map_err(Error::from), DevicesUnavailable, &["request_bytes"]);
    assert_serves(&mut daemon.client_as("class"));
}

#[test]
fn what_a_session_keeps_for_a_client_that_does_not_read_counts_against_the_budget() {
    let daemon = Daemon::start(&[]);
    let (mut client, watcher) = (daemon.client(), daemon.connect());
    let used = || watcher.status().node.unwrap().host_used_bytes;
    let address = client.malloc(64 * MIB);
    let read = |piece| MemcpyFromDeviceRequest { address: address + piece * MIB, bytes: MIB, ..Default::default() };
    let before = used();
    let last = (0..64).map(|piece| client.send(read(piece))).last().unwrap();
    client.read_until(|client| !client.replies.is_empty()).unwrap();
    eventually("the unread answers count", || used() >= before + MIB);
    client.wait(last).unwrap();
    eventually("they count no longer", || used() < before + MIB);
}
