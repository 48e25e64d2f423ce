//! TLS, and where tokens may go.

use std::fs;
use std::net::TcpListener;

use simgpu::{Client, CudaCode, Op, Result, Session};
use tempfile::TempDir;

use crate::proxy::{Cut, Fate, Proxy};
use crate::support::{Daemon, finish};
use crate::{Service, failure, options, program};

/// A daemon with a certificate for `localhost`, which is `ca.pem` in the folder. `other.pem` is somebody else's.
fn start() -> (Service, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let [own, other] = ["localhost", "elsewhere"].map(|name| {
        let mut params = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        let key = rcgen::KeyPair::generate().unwrap();
        (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
    });
    for (name, text) in [("ca.pem", own.0), ("key.pem", own.1), ("other.pem", other.0)] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let settings = format!("[tls]\ncertificate = '{0}/ca.pem'\nkey = '{0}/key.pem'", folder.path().display());
    (Service::start(&settings), folder)
}

fn https(address: &str) -> String {
    format!("https://localhost:{}", address.rsplit(':').next().unwrap())
}

#[test]
fn a_session_works_and_resumes_over_tls() -> Result<()> {
    let (service, folder) = start();
    // As an editor on Windows would save them.
    for path in [folder.path().join("ca.pem"), service.token_file("ci")] {
        fs::write(&path, format!("\u{feff}{}", fs::read_to_string(&path).unwrap().replace('\n', "\r\n"))).unwrap();
    }
    let proxy = Proxy::start(&service.daemon.address, |number| match number {
        0 => Fate::CutDown(100, Cut::Close),
        1 => Fate::CutUp(1 << 20, Cut::Reset),
        2 => Fate::CutDown(1 << 20, Cut::Close),
        _ => Fate::Pass,
    });
    let options = service.options("ci").address(https(&proxy.address).parse()?).ca(folder.path().join("ca.pem"));
    let words: Vec<u32> = (0..3 << 20).collect();
    let buffer = Session::open(options).wait()?.device(0)?.upload(&words).wait()?;
    assert!(buffer.to_vec().wait()? == words);
    assert_eq!(proxy.connections(), 4);
    Ok(())
}

#[test]
fn a_server_that_cannot_be_trusted_or_speaks_otherwise_is_named() -> Result<()> {
    let ((service, folder), plain) = (start(), Daemon::start(&[]));
    let (address, file) = (&service.daemon.address, |name| folder.path().join(name));
    for (address, ca, words) in [
        (https(address), "other.pem", "unknown authority"),
        (format!("https://{address}"), "ca.pem", "not valid for name"),
        (https(address), "key.pem", "holds no PEM certificate"),
        (https(address), "missing.pem", "cannot read the CA file"),
        (address.clone(), "ca.pem", "expects TLS: write https://"),
        (https(&plain.address), "ca.pem", "does not speak TLS"),
    ] {
        let options = || service.options("ci").address(address.parse().unwrap()).ca(file(ca));
        let status = Client::connect(options()).wait().and_then(|client| client.status().wait());
        for message in [failure(Session::open(options()).wait()), failure(status)] {
            assert!(message.contains(words), "{address}: {message}");
        }
    }
    Ok(())
}

#[test]
fn a_token_leaves_loopback_in_clear_only_if_the_address_says_so() -> Result<()> {
    // This address reaches the test's own listener, and is not loopback's.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = format!("0.0.0.0:{}", listener.local_addr().unwrap().port());
    let error = Session::open(options(&address).token("secret")).wait().err().unwrap();
    assert!(error.code() == CudaCode::NotPermitted && error.message.contains("unencrypted"), "{error}");
    assert!(listener.accept().is_err());

    let service = Service::start("");
    service.open_at(&service.daemon.address.replace("127.0.0.1", "http://0.0.0.0")).map(drop)
}

#[test]
fn run_and_env_pass_on_all_that_a_program_needs_but_never_print_the_token() {
    let Some(program) = program() else { return };
    let (service, folder) = start();
    let (address, token) = (https(&service.daemon.address), service.token_file("ci"));
    // The flag beats the variable, and a relative path outlives a change of directory.
    let simgpu = |action| {
        let mut simgpu = service.simgpu("ops", &[action, "--server", &address, "--ca", "ca.pem", "--token-file"]);
        simgpu.arg(&token).current_dir(folder.path()).env("SIMGPU_TOKEN", "stale");
        simgpu
    };
    let ran = finish(simgpu("run").args(["sh", "-c", "cd / && $0 wait"]).arg(&program)).expect_quiet();

    let script = finish(&mut simgpu("env")).expect_quiet();
    assert!(!script.contains(fs::read_to_string(&token).unwrap().trim()) && !script.contains("stale"), "{script}");
    let mut shell = crate::support::command("sh");
    assert_eq!(finish(shell.arg("-c").arg(script + "$0 wait").arg(&program)).expect_quiet(), ran);

    // The system's own certificates, in the place that OpenSSL's variable names.
    let mut smi = service.simgpu("ci", &["smi", "-L", "--server", &address]);
    assert!(finish(smi.env("SSL_CERT_FILE", folder.path().join("ca.pem"))).expect_quiet().contains("Tesla K20X"));
}
