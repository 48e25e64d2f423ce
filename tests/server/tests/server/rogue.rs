//! Engines that a kernel has subverted: `examples/rogue_engine.rs`.

use std::fs;
use std::process::Command;

use simgpu_proto::CudaCode::*;
use simgpu_proto::v1::gpu_service_client::GpuServiceClient as Rpc;
use simgpu_proto::v1::*;
use simgpu_server_tests::{Client, Daemon, Load, Shape, eventually, program};
use tempfile::TempDir;

use crate::{assert_fails, assert_serves, is_running, status};

/// A daemon whose next engine does `deed`, and a client that it has given a sound one.
fn start(deed: &str, arguments: &[&str]) -> (Daemon, Client, TempDir) {
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let folder = root.path().join(deed);
    fs::create_dir(&folder).unwrap();
    for name in ["simgpud", "simgpu-compile", "simgpu-engine"] {
        fs::hard_link(program(name), folder.join(name)).unwrap();
    }
    let daemon = Daemon::start_with(Command::new(folder.join("simgpud")), arguments);
    let mut bystander = daemon.client();
    bystander.malloc(4);
    fs::remove_file(folder.join("simgpu-engine")).unwrap();
    fs::hard_link(program("examples/rogue_engine"), folder.join("simgpu-engine")).unwrap();
    (daemon, bystander, root)
}

fn assert_stopped(deed: &str, why: &str) {
    let (daemon, mut bystander, _root) = start(deed, &[]);
    let mut client = daemon.client();
    client.post(MallocRequest { device: 0, bytes: 1 << 30, kind: 0 });
    assert_fails(client.read_until(|_| false), DevicesUnavailable, &[why, "open a new session"]);
    eventually("it has gone", || !is_running(daemon.children("engine")[1]));
    assert_eq!(daemon.connect().pool()[0].used_bytes, 512);
    assert_serves(&mut bystander);
}

#[test]
fn an_engine_that_reaches_for_a_file_a_socket_or_a_program_is_killed() {
    for deed in ["file", "socket", "program"] {
        assert_stopped(deed, "the sandbox stopped it");
    }
}

#[test]
fn an_engine_that_sends_nonsense_is_killed() {
    for (deed, why) in [
        ("noise", "failed to decode"),
        ("giant", "too large"),
        ("lists", "lists would take"),
        ("silence", "empty report"),
        ("span", "outside its ring"),
    ] {
        assert_stopped(deed, why);
    }
}

#[test]
fn what_an_engine_makes_the_daemon_hold_counts_against_the_budget() {
    for deed in ["reports", "unfinished"] {
        let (daemon, mut bystander, _root) = start(deed, &["--host-memory", "100 MiB"]);
        // With no stream, its notices are kept.
        let mut owner = daemon.connect().open(&[]).unwrap();
        let answer = owner.rpc(Rpc::malloc, MallocRequest { device: 0, bytes: 4, kind: 0 });
        assert_fails(answer, MemoryAllocation, &["beyond its allocations"]);
        eventually("it is given back", || bystander.connection.status().node.unwrap().host_used_bytes < 50 << 20);
        assert_serves(&mut bystander);
    }
}

#[test]
fn an_engine_can_give_back_only_its_own_sessions_memory() {
    let (daemon, _bystander, _root) = start("release", &[]);
    let mut client = daemon.client();
    client.malloc(1 << 30);
    eventually("it has disowned its memory", || daemon.connect().pool()[0].used_bytes < 1 << 30);
    assert_eq!(daemon.connect().pool()[0].used_bytes, 512);
}

#[test]
fn an_engine_that_will_not_yield_is_held_and_dies_with_its_session() {
    let (daemon, mut bystander, _root) = start("spin", &["--workers", "1"]);
    let mut client = daemon.client();
    client.malloc(4);
    assert_serves(&mut bystander);
    let (_load, rogue) = (Load::start(bystander, Shape::WIDE), daemon.children("engine")[1]);
    eventually("it is held", || status(rogue, "State").unwrap().starts_with('T'));
    client.connection.rpc(Rpc::close_session, CloseSessionRequest {}).unwrap();
    eventually("it has gone", || !is_running(rogue));
}
