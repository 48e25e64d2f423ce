//! Clients of a shared daemon: TLS, queues, connections that break, and the commands that see and steer it.

mod commands;
mod proxy;
mod queue;
mod resume;
#[allow(dead_code, reason = "the other suite uses the rest")]
#[path = "../suite/support.rs"]
mod support;
mod tls;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use simgpu::proto::v1::GetStatusResponse;
use simgpu::{Client, Op, Options, Session};
use simgpu_server_tests::eventually;
use tempfile::TempDir;

use crate::support::{Daemon, built, command, finish};

const EXCLUSIVE: &str = "[pools.reserved]\ndevices = ['k20x']\nexclusive = true\n";

/// A daemon with tokens: one for the admin `ops`, and one for each of `ci` and `class-a`.
struct Service {
    daemon: Daemon,
    folder: TempDir,
}

impl Service {
    /// `settings` are the lines of its configuration file.
    fn start(settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = folder.path().join("simgpud.toml");
        fs::write(&config, format!("format = 1\ndata_dir = '.'\n{settings}")).unwrap();
        for tenant in [&["ops", "--admin"][..], &["ci"], &["class-a"]] {
            let mut create = command(built("simgpud"));
            let token = finish(create.args(["token", "create"]).args(tenant).arg("--config").arg(&config));
            fs::write(folder.path().join(tenant[0]), token.expect_success().stdout).unwrap();
        }
        Self { daemon: Daemon::start(&["--config", config.to_str().unwrap()]), folder }
    }

    fn token_file(&self, tenant: &str) -> PathBuf {
        self.folder.path().join(tenant)
    }

    fn options(&self, tenant: &str) -> Options {
        options(&self.daemon.address).token_file(self.token_file(tenant)).unwrap()
    }

    /// A session of `ci`'s, through a proxy.
    fn open_at(&self, address: &str) -> simgpu::Result<Session> {
        Session::open(self.options("ci").address(address.parse().unwrap())).wait()
    }

    /// `simgpu ARGUMENTS`, as this tenant.
    fn simgpu(&self, tenant: &str, arguments: &[&str]) -> Command {
        let mut simgpu = command(built("simgpu"));
        simgpu.args(arguments).env("SIMGPU_SERVER", &self.daemon.address);
        simgpu.env("SIMGPU_TOKEN_FILE", self.token_file(tenant));
        simgpu
    }

    fn status(&self) -> GetStatusResponse {
        Client::connect(self.options("ops")).wait().unwrap().status().wait().unwrap()
    }

    #[track_caller]
    fn until(&self, condition: impl Fn(&GetStatusResponse) -> bool) {
        eventually("the status shows it", || condition(&self.status()));
    }
}

fn options(address: &str) -> Options {
    Options::new(address.parse().unwrap())
}

/// The message of what should have failed.
#[track_caller]
fn failure<T>(outcome: simgpu::Result<T>) -> String {
    outcome.err().expect("it should have failed").message
}

/// `programs/remote.cu`.
fn program() -> Option<PathBuf> {
    support::Compiler::Nvcc13.build("remote", &[])
}
