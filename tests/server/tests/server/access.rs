use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Uid, geteuid};
use simgpu_proto::CudaCode::*;
use simgpu_proto::Error;
use simgpu_proto::v1::gpu_service_client::GpuServiceClient as Rpc;
use simgpu_proto::v1::*;
use simgpu_server_tests::{Client, Connection, Daemon, eventually, not_tested};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};

use crate::{assert_fails, assert_serves, simgpud};

fn list(daemon: &Daemon, token: Option<&str>) -> Result<ListDevicesResponse, Error> {
    let mut connection = daemon.connect();
    connection.token = token.map(str::to_owned);
    connection.rpc(Rpc::list_devices, ListDevicesRequest {})
}

#[test]
fn tokens_are_made_and_revoked_without_a_restart_and_stored_hashed() {
    let daemon = Daemon::service("", &[]);
    let refusal = assert_fails(list(&daemon, None), NotPermitted, &["needs a token"]);
    assert_eq!(refusal.grpc_code, tonic::Code::Unauthenticated as i32);
    assert_fails(list(&daemon, Some("sgpu_0")), NotPermitted, &["wrong"]);

    let (mut ci, mut class) = (daemon.client_as("ci"), daemon.client_as("class"));
    let token = ci.connection.token.clone().unwrap();
    assert_serves(&mut ci);
    let path = daemon.folder.path().join("tokens.toml");
    let listed = daemon.manage_tokens(&["list"]);
    for text in [fs::read_to_string(path).unwrap(), listed.clone(), daemon.log()] {
        assert!(text.contains("class") && !text.contains(&token[5..21]), "{text}");
    }

    let id = listed.lines().nth(1).unwrap().split(' ').next().unwrap();
    assert_eq!(daemon.manage_tokens(&["revoke", id]), format!("revoked {id} of ci"));
    assert_fails(list(&daemon, Some(&token)), NotPermitted, &["revoked"]);
    assert_fails(ci.read_until(|_| false), NotPermitted, &["revoked"]);
    assert_serves(&mut class);

    let brief = daemon.manage_tokens(&["create", "guest", "--expires", "1s"]);
    eventually("the token expires", || list(&daemon, Some(&brief)).is_err());
}

#[test]
fn a_damaged_or_missing_token_file_lets_nobody_in() {
    let daemon = Daemon::service("", &[]);
    let (token, path) = (daemon.token("ci"), daemon.folder.path().join("tokens.toml"));
    let good = fs::read_to_string(&path).unwrap();
    fs::write(&path, good.replace("admin", "admn")).unwrap();
    assert_fails(list(&daemon, Some(&token)), DevicesUnavailable, &["cannot read its tokens"]);
    assert!(daemon.log().contains("did you mean \"admin\"?"));
    fs::remove_file(&path).unwrap();
    assert_fails(list(&daemon, None), NotPermitted, &["needs a token"]);
    fs::write(&path, good).unwrap();
    list(&daemon, Some(&token)).unwrap();
}

#[test]
fn tokens_made_at_once_are_all_kept_in_a_private_file() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("new");
    let token = |arguments: &[&str]| simgpud(&[&["token", "--data-dir", data.to_str().unwrap()], arguments].concat());
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert!(token(&["create", "a", "b"]).unwrap().starts_with("a\tsgpu_")));
        }
    });
    assert_eq!(token(&["list"]).unwrap().lines().count(), 17);
    assert_eq!(data.join("tokens.toml").metadata().unwrap().permissions().mode() & 0o077, 0);
    assert_eq!(token(&["revoke", "a"]).unwrap().lines().count(), 8);
    assert!(token(&["revoke", "bb"]).unwrap_err().contains("did you mean \"b\"?"));
    assert!(token(&["create", "a\"\nadmin = true"]).unwrap_err().contains("is not a name"));
}

#[test]
fn a_sessions_id_is_of_no_use_to_another_tenant_and_neither_is_its_code() {
    let daemon = Daemon::service("", &[]);
    let mut owner = daemon.client_as("ci");
    assert_serves(&mut owner);
    for tenant in ["class", "admin"] {
        let mut other = daemon.connect_as(tenant);
        other.session = owner.connection.session.clone();
        assert_fails(other.rpc(Rpc::close_session, CloseSessionRequest {}), ContextIsDestroyed, &["no such session"]);
    }
    assert_serves(&mut daemon.client_as("ci"));
    assert_eq!(daemon.children("compiler").len(), 1);
    assert_serves(&mut daemon.client_as("class"));
    assert_eq!(daemon.children("compiler").len(), 2);
}

#[test]
fn other_machines_are_served_only_with_tokens_and_tls() {
    let folder = tempfile::tempdir().unwrap();
    let data = ["--data-dir", folder.path().to_str().unwrap()];
    let exposed = |rest: &[&str]| simgpud(&[&["--listen", "0.0.0.0:0"], &data[..], rest].concat());
    assert!(exposed(&["--tls-proxy"]).unwrap_err().contains("without tokens"));
    simgpud(&[&data[..], &["token", "create", "ci"]].concat()).unwrap();
    assert!(exposed(&[]).unwrap_err().contains("without TLS"));
    assert_eq!(exposed(&["--tls-proxy", "check"]).unwrap(), "pool default (shared): k20x\n");
    let text = folder.path().join("tokens.toml");
    let not_pem = ["--tls-certificate", text.to_str().unwrap(), "--tls-key", text.to_str().unwrap()];
    assert!(exposed(&not_pem).unwrap_err().contains("not a certificate and its key"));
}

#[test]
fn tls_is_served_and_plain_text_is_not() {
    let (folder, identity) = (tempfile::tempdir().unwrap(), rcgen::generate_simple_self_signed(["127.0.0.1".into()]));
    let (identity, [certificate, key]) = (identity.unwrap(), ["pem", "key"].map(|name| folder.path().join(name)));
    fs::write(&certificate, identity.cert.pem()).unwrap();
    fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
    let daemon = Daemon::service(&format!("[tls]\ncertificate = {certificate:?}\nkey = {key:?}"), &[]);

    let trust = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(identity.cert.pem()));
    let endpoint = Endpoint::from_shared(format!("https://{}", daemon.address)).unwrap().tls_config(trust).unwrap();
    let mut connection = Connection::to(endpoint);
    connection.token = Some(daemon.token("ci"));
    let token = connection.token.clone();
    assert_serves(&mut Client::attach(connection.open(&[]).unwrap()));
    assert_fails(list(&daemon, token.as_deref()), DevicesUnavailable, &[]);
}

#[test]
fn without_tokens_each_user_of_the_machine_is_a_tenant() {
    let (shared, private) = (Daemon::unguarded(&[]), Daemon::start(&["--listen", "127.0.0.1:0"]));
    let own = shared.client();
    let status = own.connection.status();
    assert_eq!((status.tenant, status.admin), (format!("uid:{}", geteuid().as_raw()), true));
    if !geteuid().is_root() {
        return not_tested("another user's connection, which only root can make");
    }
    let as_another_user = || {
        rustix::thread::set_thread_uid(Uid::from_raw(4321)).unwrap();
        let status = shared.connect().status();
        assert_eq!((status.tenant.as_str(), status.admin, status.sessions.len()), ("uid:4321", false, 0));
        assert_fails(list(&private, None), NotPermitted, &["another user's"]);
    };
    std::thread::scope(|scope| scope.spawn(as_another_user).join().unwrap());
}
