use rustix::process::Signal;
use simgpu_proto::CudaCode::*;
use simgpu_proto::v1::gpu_service_client::GpuServiceClient as Rpc;
use simgpu_proto::v1::*;
use simgpu_proto::wire::MAX_FIELDS;
use simgpu_server_tests::{Client, Daemon, KERNELS, eventually};

use crate::{assert_fails, assert_serves, is_running, signal};

/// A client with 4 GiB of memory, and a kernel that is running for ever.
fn busy_client(daemon: &Daemon) -> (Client, u64) {
    let mut client = daemon.client();
    let (started, other) = (client.malloc(4 << 30), client.stream(true));
    client.launch_grid(0, "endless", [8, 32], &[started]);
    eventually("the endless kernel runs", || client.read_u32(other, started) == 1);
    (client, other)
}

#[test]
fn sessions_get_the_least_used_devices_that_match() {
    let daemon = Daemon::start(&["--device", "k20x:2", "--device", "m2050"]);
    let places = |cards: &[(&str, u32)]| {
        let session = daemon.connect().open(cards)?.session;
        Ok(session.devices.iter().map(|device| device.pool_index).collect::<Vec<_>>())
    };
    assert_eq!(places(&[("K20X", 0)]), Ok(vec![0]));
    assert_eq!(places(&[("k20x", 1)]), Ok(vec![1]));
    assert_eq!(places(&[("", 1), ("m2050", 1)]), Ok(vec![0, 2]));
    assert_eq!(places(&[]), Ok(vec![0, 1, 2]));
    assert_fails(places(&[("k20x", 3)]), NoDevice, &["k20x, k20x, m2050"]);
    assert_fails(places(&[("", u32::MAX)]), InvalidValue, &["at most 16"]);

    let pool = daemon.connect().pool();
    assert_eq!(pool.iter().map(|device| device.sessions).collect::<Vec<_>>(), [3, 2, 2]);
    let fermi = pool[2].properties.as_ref().unwrap();
    assert_eq!((fermi.name.as_str(), fermi.compute_major, fermi.multiprocessors), ("Tesla M2050", 2, 14));
    assert!(daemon.children("engine").is_empty());
}

#[test]
fn two_sessions_share_a_cards_time_and_capacity_and_nothing_else() {
    let daemon = Daemon::start(&[]);
    let (mut busy, stream) = busy_client(&daemon);
    let secret = busy.malloc(1 << 20);
    let mut other = daemon.client();
    assert_fails(
        other.call(MallocRequest { device: 0, bytes: 4 << 30, kind: 0 }),
        MemoryAllocation,
        &["other sessions hold"],
    );
    assert_fails(other.call(QueryStreamRequest { device: 0, stream }), InvalidResourceHandle, &[]);
    assert!(other.read_into(0, secret, &mut [0]).is_err());
    assert_serves(&mut other);
    assert_eq!(other.free_bytes(), busy.free_bytes());
    assert!(!busy.call(QueryStreamRequest::default()).unwrap().done);
}

#[test]
fn a_client_that_dies_loses_its_kernels_and_its_memory() {
    for listen in [&[][..], &["--listen", "127.0.0.1:0"]] {
        let daemon = Daemon::start(listen);
        drop(busy_client(&daemon));
        let children = [daemon.children("engine"), daemon.children("compiler")].concat();
        eventually("its processes have gone", || !children.iter().any(|&child| is_running(child)));
        let device = &daemon.connect().pool()[0];
        assert_eq!((device.used_bytes, device.sessions), (0, 0));
        assert_serves(&mut daemon.client());
    }
}

#[test]
fn a_client_that_dies_in_the_middle_of_a_copy_leaves_nothing() {
    let daemon = Daemon::start(&["--listen", "127.0.0.1:0"]);
    let watcher = daemon.connect();
    for uploading in [true, false] {
        let mut client = daemon.client();
        let address = client.malloc(2 << 20);
        let data = simgpu_proto::Bytes::from(vec![7; 2 << 20]);
        for _ in 0..128 {
            match uploading {
                true => drop(client.send(MemcpyToDeviceRequest { address, data: data.clone(), ..Default::default() })),
                false => drop(client.send(MemcpyFromDeviceRequest { address, bytes: 2 << 20, ..Default::default() })),
            }
            client.flush();
        }
        client.read_until(|client| !client.replies.is_empty()).unwrap();
        assert!(client.replies.len() < 128);
        drop(client);
        eventually("its memory is back", || watcher.status().node.unwrap().host_used_bytes == 0);
        eventually("its engine has gone", || !daemon.children("engine").into_iter().any(is_running));
    }
    assert_serves(&mut daemon.client());
}

#[test]
fn a_running_kernel_keeps_the_memory_and_the_module_that_its_client_has_let_go() {
    let ptx = ".version 7.0 .target sm_60 .address_size 64
        .global .u32 own = 40;
        .entry linger(.param .u64 words, .param .u64 doomed) {
            .reg .u64 %words, %doomed; .reg .u32 %x, %y; .reg .pred %wait;
            ld.param.u64 %words, [words]; ld.param.u64 %doomed, [doomed];
            st.global.u32 [%doomed], 2; st.volatile.global.u32 [%words], 1;
        again:
            ld.volatile.global.u32 %x, [%words + 4]; setp.eq.u32 %wait, %x, 0; @%wait bra again;
            ld.volatile.global.u32 %x, [%doomed]; ld.volatile.global.u32 %y, [own];
            add.u32 %x, %x, %y; st.global.u32 [%words + 8], %x;
        }";
    let daemon = Daemon::start(&[]);
    let mut client = daemon.client();
    let (words, doomed, other) = (client.malloc(12), client.malloc(4 << 20), client.stream(true));
    let module = client.call(LoadModuleRequest { ptx: ptx.into(), ..Default::default() }).unwrap().module;
    let launch = LaunchRequest { module, ..client.kernel("linger", &[words, doomed]) };
    client.post(launch);
    eventually("it runs", || client.read_u32(other, words) == 1);
    let (freed, unloaded) = (client.send(FreeRequest { address: doomed }), client.send(UnloadModuleRequest { module }));
    assert_ne!(client.malloc(4 << 20), doomed);
    client.write(other, words + 4, &vec![1; 4].into());
    client.wait(freed).unwrap();
    client.wait(unloaded).unwrap();
    assert_eq!(client.read_u32(0, words + 8), 42);
}

#[test]
fn an_engine_that_dies_ends_only_its_own_session() {
    let daemon = Daemon::start(&[]);
    let (mut victim, _) = busy_client(&daemon);
    let mut other = daemon.client();
    assert_serves(&mut other);
    signal(daemon.children("engine")[0], Signal::KILL);

    let words = ["engine process died", "SIGKILL", "open a new session"];
    assert_fails(victim.synchronize(), DevicesUnavailable, &words);
    assert_fails(victim.connection.rpc(Rpc::get_session, GetSessionRequest {}), DevicesUnavailable, &words);
    assert_serves(&mut other);
    other.malloc(4 << 30);
}

#[test]
fn plain_rpcs_do_everything_and_keep_output_until_it_is_read() {
    let daemon = Daemon::start(&[]);
    let mut connection = daemon.connect().open(&[]).unwrap();
    let load = LoadModuleRequest { images: vec![KERNELS.into()], ..Default::default() };
    let module = connection.rpc(Rpc::load_module, load).unwrap().module;
    let (grid, block, params) = (Some([1; 3].into()), Some([1; 3].into()), 9_u64.to_le_bytes().to_vec().into());
    let launch = LaunchRequest { module, kernel_name: "say".to_owned(), grid, block, params, ..Default::default() };
    connection.rpc(Rpc::launch, launch).unwrap();
    connection.rpc(Rpc::synchronize_device, SynchronizeDeviceRequest { device: 0 }).unwrap();
    let output = notice::Kind::Output(DeviceOutput { text: "n=9\n".into(), ..Default::default() });
    assert_eq!(
        connection.rpc(Rpc::read_notices, ReadNoticesRequest {}).unwrap().notices,
        [Notice { kind: Some(output) }]
    );

    let mut stranger = daemon.connect();
    stranger.session.id = "0".repeat(32);
    assert_fails(stranger.rpc(Rpc::malloc, MallocRequest::default()), ContextIsDestroyed, &["no such session"]);
    connection.rpc(Rpc::close_session, CloseSessionRequest {}).unwrap();
    assert_eq!(stranger.pool()[0].used_bytes, 0);
    assert_fails(connection.rpc(Rpc::malloc, MallocRequest::default()), ContextIsDestroyed, &[]);
}

#[test]
fn a_lease_ends_an_idle_session_unless_it_has_a_stream() {
    let daemon = Daemon::start(&["--session-lease", "1"]);
    let mut attached = daemon.client();
    let mut idle = daemon.connect().open(&[]).unwrap();
    eventually("the lease runs out", || idle.pool()[0].sessions == 1);
    assert_fails(idle.rpc(Rpc::get_session, GetSessionRequest {}), ContextIsDestroyed, &[]);
    assert_serves(&mut attached);
    let second = attached.connection.rpc(Rpc::attach, tokio_stream::empty());
    assert_fails(second, IllegalState, &["already"]);
}

#[test]
fn however_the_daemon_ends_its_children_go_and_its_clients_are_told() {
    for how in [Signal::TERM, Signal::KILL] {
        let daemon = Daemon::start(&[]);
        let (mut client, _) = busy_client(&daemon);
        signal(daemon.process.id() as i32, how);
        assert_fails(client.synchronize(), DevicesUnavailable, &[]);
        let children = [daemon.children("engine"), daemon.children("compiler")].concat();
        eventually("its processes have gone", || !children.iter().any(|&child| is_running(child)));
    }
}

#[test]
fn a_batch_of_too_many_fields_is_refused_before_it_is_decoded() {
    let daemon = Daemon::start(&[]);
    let (mut commands, mut arguments) = (daemon.client(), daemon.client());
    (0..MAX_FIELDS / 2).for_each(|_| commands.post(QueryStreamRequest::default()));
    arguments.post(LaunchRequest { arguments: vec![Argument::default(); MAX_FIELDS], ..Default::default() });
    for mut client in [commands, arguments] {
        assert_fails(client.synchronize(), InvalidValue, &["262144 fields"]);
    }
    daemon.client().synchronize().unwrap();
}
