use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use rustix::process::Signal;
use simgpu_proto::CudaCode::*;
use simgpu_proto::v1::admin_service_client::AdminServiceClient as Admin;
use simgpu_proto::v1::gpu_service_client::GpuServiceClient as Rpc;
use simgpu_proto::v1::queue_session_response::News;
use simgpu_proto::v1::*;
use simgpu_server_tests::{Connection, Daemon, eventually, program};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::pools::Waiting;
use crate::{assert_fails, assert_serves, signal};

fn inject(admin: &Connection, fault: InjectedFault) -> u32 {
    admin.admin(Admin::inject_fault, InjectFaultRequest { device: 0, fault: fault.into() }).unwrap().sessions
}

pub fn metrics_address(daemon: &Daemon) -> String {
    daemon.log().split_once("serving metrics address=").unwrap().1.lines().next().unwrap().to_owned()
}

/// What `simgpud ready` complains of.
fn unready(daemon: &Daemon) -> Option<String> {
    let asked = Command::new(program("simgpud")).args(["--metrics", &metrics_address(daemon), "ready"]).output();
    asked.map(|asked| (!asked.status.success()).then(|| String::from_utf8(asked.stderr).unwrap())).unwrap()
}

/// The whole response of the daemon's metrics port.
fn get(daemon: &Daemon, path: &str) -> String {
    let (mut socket, mut response) = (TcpStream::connect(metrics_address(daemon)).unwrap(), String::new());
    write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    socket.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn a_tenant_sees_and_ends_only_its_own_sessions() {
    let daemon = Daemon::service("", &[]);
    let (mut ci, mut class, admin) = (daemon.client_as("ci"), daemon.client_as("class"), daemon.connect_as("admin"));
    ci.malloc(1 << 20);
    let seen = ci.connection.status();
    assert_eq!((seen.sessions.len(), seen.tenants.len(), seen.devices[0].sessions), (1, 1, 2));
    assert_eq!((seen.sessions[0].tenant.as_str(), &seen.sessions[0].used_bytes[..]), ("ci", &[1 << 20][..]));
    assert_eq!(admin.status().sessions.len(), 2);

    let [of_ci, of_class] = [&ci, &class].map(|client| EndSessionRequest { number: client.connection.session.number });
    assert_fails(ci.connection.admin(Admin::end_session, of_class), ContextIsDestroyed, &["no session"]);
    assert_fails(ci.connection.admin(Admin::drain_device, Default::default()), NotPermitted, &["admin"]);
    assert_fails(ci.connection.admin(Admin::inject_fault, Default::default()), NotPermitted, &["admin"]);
    ci.connection.admin(Admin::end_session, of_ci).unwrap();
    assert_fails(ci.synchronize(), DevicesUnavailable, &["ended by its own tenant"]);
    assert_serves(&mut class);
    admin.admin(Admin::end_session, of_class).unwrap();
    assert_fails(class.synchronize(), DevicesUnavailable, &["ended by an admin"]);
    assert_eq!(admin.status().devices[0].used_bytes, 0);
}

#[test]
fn a_drained_device_keeps_its_sessions_and_takes_no_new_one() {
    let daemon = Daemon::start(&["--device", "k20x", "--device", "k40"]);
    let (mut present, admin) = (daemon.client(), daemon.connect());
    let drain = |device, drain| admin.admin(Admin::drain_device, DrainDeviceRequest { device, drain });
    assert_eq!(drain(0, true).unwrap().sessions, 1);
    assert_serves(&mut present);
    assert_eq!(daemon.client().connection.session.devices[0].card, "k40");
    assert_fails(daemon.connect().open(&[("k20x", 1)]).map(drop), DevicesUnavailable, &["drained"]);
    assert_fails(drain(2, true), InvalidDevice, &["has 2"]);
    drain(0, false).unwrap();
    assert_eq!(daemon.client().connection.session.devices.len(), 2);
}

#[test]
fn injected_faults_strike_until_they_are_cleared() {
    let daemon = Daemon::start(&[]);
    let (mut client, admin) = (daemon.client(), daemon.connect());
    assert_eq!(inject(&admin, InjectedFault::OutOfMemory), 1);
    assert_fails(client.call(MallocRequest { device: 0, bytes: 4, kind: 0 }), MemoryAllocation, &["injected"]);
    inject(&admin, InjectedFault::Unspecified);
    assert_serves(&mut client);

    inject(&admin, InjectedFault::DeviceLost);
    assert!(assert_fails(client.synchronize(), DevicesUnavailable, &["lost", "injected"]).sticky);
    assert_fails(daemon.connect().open(&[]).map(drop), DevicesUnavailable, &["lost"]);
    assert_eq!(admin.status().devices[0].fault(), InjectedFault::DeviceLost);
    inject(&admin, InjectedFault::Unspecified);
    assert_serves(&mut daemon.client());
}

#[test]
fn sigterm_lets_sessions_finish_and_takes_no_new_one() {
    let settings = "drain_deadline = '1h'\nmetrics = '127.0.0.1:0'\n[pools.one]\ndevices = ['k20x']\nexclusive = true";
    let mut daemon = Daemon::service(settings, &[]);
    let mut client = daemon.client_as("ci");
    let mut waiting = Waiting::new(daemon.connect_as("class"), "one", 1);
    assert_eq!(waiting.next(), Ok(News::Place(1)));
    assert_eq!(unready(&daemon), None);

    signal(daemon.process.id() as i32, Signal::TERM);
    assert_fails(waiting.next(), DevicesUnavailable, &["shutting down"]);
    assert_fails(daemon.connect_as("ci").open(&[]).map(drop), DevicesUnavailable, &["shutting down"]);
    assert!(unready(&daemon).unwrap().contains("503"));
    let stranger = daemon.connect();
    let health =
        stranger.wait(HealthClient::new(stranger.channel.clone()).check(tonic::Request::new(Default::default())));
    assert_eq!(health.unwrap().into_inner().status(), ServingStatus::NotServing);
    assert_serves(&mut client);

    drop((client, waiting, stranger));
    eventually("the daemon exits", || daemon.process.try_wait().unwrap().is_some_and(|status| status.success()));
    assert!(unready(&daemon).unwrap().contains("no daemon answers"));
}

#[test]
fn a_call_in_another_nodes_session_is_told_which_node_is_missing() {
    let daemon = Daemon::service("node = 'here'", &[]);
    let mut connection = daemon.connect_as("ci").open(&[]).unwrap();
    connection.session.id = connection.session.id.replace("here:", "there:");
    assert_fails(connection.rpc(Rpc::get_session, GetSessionRequest {}), DevicesUnavailable, &["was on there"]);
}

#[test]
fn a_drain_takes_sessions_during_its_notice_and_ends_at_its_deadline() {
    let noticing = Daemon::service("drain_notice = '1h'", &[]);
    let watcher = noticing.connect_as("ci");
    signal(noticing.process.id() as i32, Signal::TERM);
    eventually("it drains", || watcher.status().node.unwrap().draining);
    let mut late = noticing.client_as("ci");
    signal(noticing.process.id() as i32, Signal::TERM);
    assert_fails(late.read_until(|_| false), DevicesUnavailable, &["shutting down"]);

    let daemon = Daemon::start(&["--drain-deadline", "0.2"]);
    let mut client = daemon.client();
    signal(daemon.process.id() as i32, Signal::TERM);
    assert_fails(client.read_until(|_| false), DevicesUnavailable, &["shutting down"]);
}

#[test]
fn metrics_tell_of_devices_tenants_and_events() {
    let daemon = Daemon::service("metrics = '127.0.0.1:0'\n[quotas]\nsessions = 1", &[]);
    let mut client = daemon.client_as("ci");
    assert_serves(&mut client);
    assert!(daemon.connect_as("ci").open(&[]).is_err() && daemon.connect().open(&[]).is_err());
    let used = client.connection.session.devices[0].total_memory_bytes - client.free_bytes();
    let metrics = get(&daemon, "/metrics");
    for line in [
        "simgpu_sessions 1",
        &format!("simgpu_device_memory_used_bytes{{card=\"k20x\",device=\"0\",pool=\"default\"}} {used}"),
        "simgpu_tenant_quota_limit{quota=\"sessions\",tenant=\"ci\"} 1",
        "simgpu_commands_total{kind=\"launch\"} 1",
        "simgpu_copied_bytes_total{direction=\"out\"} 4",
        "simgpu_refusals_total{reason=\"sessions\"} 1",
        "simgpu_refusals_total{reason=\"unauthenticated\"} 1",
        "simgpu_compile_seconds_count 2",
    ] {
        assert!(metrics.lines().any(|found| found == line), "no {line} in {metrics}");
    }
}

#[test]
fn the_log_has_a_span_for_each_session_and_users_text_stays_text() {
    let label = "a\"}\n{\"b\u{1b}[2J";
    let open = |format| {
        let daemon = Daemon::service("", &["--log-format", format]);
        let request = OpenSessionRequest { label: label.into(), ..Default::default() };
        let mut connection = daemon.connect_as("ci");
        let session = connection.rpc(Rpc::open_session, request).unwrap().session.unwrap();
        assert!(!daemon.log().contains(&connection.token.unwrap()));
        assert!(!daemon.log().contains(session.id.split_once(':').unwrap().1));
        daemon.log()
    };
    let log = open("json");
    let mut lines = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let opened = lines.find(|line| line["message"] == "opened").unwrap();
    assert_eq!(opened["span"], serde_json::json!({"name": "session", "number": 1, "tenant": "ci"}));
    assert_eq!(opened["label"], label);
    assert!(open("text").contains(&format!("{label:?}")));
}
