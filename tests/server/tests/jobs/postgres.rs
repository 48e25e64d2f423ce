//! A PostgreSQL server of a test's own, on a Unix socket. `make test` installs Debian's.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use simgpu_server_tests::eventually;
use tempfile::TempDir;

pub const PASSWORD: &str = "w0rd-of-the-test";
/// The server refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    server: Child,
    folder: TempDir,
}

impl Postgres {
    /// Its default isolation level is one that the store must not inherit.
    pub fn start() -> Self {
        let settings = "listen_addresses = ''\ndefault_transaction_isolation = serializable";
        Self::start_with(&[("postgresql.auto.conf", settings)])
    }

    /// It listens on loopback too, and refuses plain text. Gives its port and its certificate.
    pub fn start_with_tls() -> (Self, u16, String) {
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self::start_with(&[
            ("postgresql.auto.conf", &format!("listen_addresses = '127.0.0.1'\nport = {port}\nssl = on")),
            ("pg_hba.conf", "hostssl all all 127.0.0.1/32 password"),
            ("server.crt", &identity.cert.pem()),
            ("server.key", &identity.signing_key.serialize_pem()),
        ]);
        (server, port, identity.cert.pem())
    }

    /// `files` go in its data folder.
    fn start_with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("password"), PASSWORD).unwrap();
        hand_over(folder.path());
        let mut create = command("initdb", &folder);
        let made =
            create.args(["data", "--no-sync", "--no-locale", "-U", "simgpu", "-A", "password", "--pwfile=password"]);
        assert!(made.status().unwrap().success());
        for (name, text) in files {
            let path = folder.path().join("data").join(name);
            fs::write(&path, text).unwrap();
            hand_over(&path);
        }
        Self { server: serve(&folder), folder }
    }

    pub fn url(&self, password: &str) -> String {
        format!("postgres://simgpu:{password}@localhost/postgres?host={}", self.folder.path().display())
    }

    /// Stops it as a crash would, and starts it again.
    pub fn restart(&mut self) {
        self.stop();
        self.server = serve(&self.folder);
    }

    fn stop(&mut self) {
        kill_process(Pid::from_child(&self.server), Signal::QUIT).unwrap();
        self.server.wait().unwrap();
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Makes a file the server's alone.
fn hand_over(path: &Path) {
    fs::set_permissions(path, fs::Permissions::from_mode(0o700)).unwrap();
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

fn command(name: &str, folder: &TempDir) -> Command {
    let versions = fs::read_dir("/usr/lib/postgresql").expect("this test needs PostgreSQL: run `make test`");
    let programs = versions.map(|version| version.unwrap().path().join("bin").join(name));
    let mut command = Command::new(programs.filter(|program| program.is_file()).max().unwrap());
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder).stdout(Stdio::null());
    command
}

fn serve(folder: &TempDir) -> Child {
    let mut server = command("postgres", folder);
    server.args(["-D", "data", "-c", "fsync=off", "-k"]).arg(folder.path());
    let server = server.stderr(Stdio::null()).spawn().unwrap();
    let status = || fs::read_to_string(folder.path().join("data/postmaster.pid")).unwrap_or_default();
    eventually("PostgreSQL is ready", || {
        status().starts_with(&format!("{}\n", server.id())) && status().contains("ready")
    });
    server
}
