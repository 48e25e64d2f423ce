//! A daemon of a test's own.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use simgpu_proto::READY_PREFIX;
use tempfile::TempDir;

use crate::{Client, Connection, not_tested};

/// A program in the target folder, of which tests and examples are one level down.
pub fn program(name: &str) -> PathBuf {
    let path = std::env::current_exe().unwrap().parent().unwrap().with_file_name(name);
    assert!(path.is_file(), "{path:?} is missing: run `cargo build --workspace` first");
    path
}

/// Cut off from the settings of whoever runs the tests, which could name a real database.
fn simgpud() -> Command {
    let mut command = Command::new(program("simgpud"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SIMGPUD_")) {
        command.env_remove(name);
    }
    command
}

/// Stops when dropped, or when the test's process ends.
pub struct Daemon {
    pub address: String,
    pub process: Child,
    pub folder: TempDir,
    private: bool,
}

impl Daemon {
    /// It has a socket and a cache of its own, unless `arguments` say otherwise.
    pub fn start(arguments: &[&str]) -> Self {
        Self::start_with(simgpud(), arguments)
    }

    /// `command` runs a `simgpud` with the arguments that are added to it.
    pub fn start_with(command: Command, arguments: &[&str]) -> Self {
        Self::start_in(command, tempfile::tempdir().unwrap(), &[&["--private"], arguments].concat())
    }

    /// With a disk of its own for its cache, its jobs and its log, and the path of that. `None` where the kernel will
    /// not let this user mount one.
    pub fn on_small_disk(mebibytes: u32) -> Option<(Self, PathBuf)> {
        let folder = tempfile::tempdir().unwrap();
        let disk = folder.path().join("disk");
        fs::create_dir(&disk).unwrap();
        let mounting = |then: &str| {
            let mut command = Command::new("unshare");
            let script = format!("mount -t tmpfs -o size={mebibytes}m none \"$0\" && {then}");
            command.args(["--user", "--map-root-user", "--mount", "sh", "-c", &script]).arg(&disk);
            command
        };
        if !mounting("true").status().unwrap().success() {
            assert!(std::env::var_os("CI").is_none_or(|ci| ci != "true"), "CI must allow user namespaces");
            not_tested("a full disk, which needs user namespaces");
            return None;
        }
        let (mut command, path) = (mounting("exec \"$@\" 2>\"$0/log\""), disk.to_str().unwrap());
        command.arg(program("simgpud"));
        let daemon = Self::start_in(command, folder, &["--private", "--cache-dir", path, "--data-dir", path]);
        let from_outside = format!("/proc/{}/root{path}", daemon.process.id());
        Some((daemon, from_outside.into()))
    }

    /// As `simgpud` is by default: on loopback, with no tokens, for every user of the machine.
    pub fn unguarded(arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let data = folder.path().to_str().unwrap().to_owned();
        let own = ["--listen", "127.0.0.1:0", "--data-dir", &data, "--log-format", "text"];
        Self::start_in(simgpud(), folder, &[&own, arguments].concat())
    }

    /// It listens on loopback, needs [tokens](Self::token), and keeps its data in its folder.
    /// `settings` is the rest of its configuration file.
    pub fn service(settings: &str, arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = folder.path().join("simgpud.toml");
        fs::write(&config, format!("format = 1\ndata_dir = '.'\n{settings}")).unwrap();
        fs::write(folder.path().join("tokens.toml"), "format = 1").unwrap();
        let own = ["--private", "--config", config.to_str().unwrap(), "--listen", "127.0.0.1:0"];
        Self::start_in(simgpud(), folder, &[&own, arguments].concat())
    }

    fn start_in(mut command: Command, folder: TempDir, arguments: &[&str]) -> Self {
        command.args(["--log", "debug"]).args(arguments).env("SIMGPU_CACHE_DIR", folder.path());
        if !arguments.contains(&"--listen") {
            command.arg("--listen").arg(format!("unix:{}/socket", folder.path().display()));
        }
        let log = File::create(folder.path().join("log")).unwrap();
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let address = line.strip_prefix(READY_PREFIX).unwrap_or_else(|| panic!("{}", read_log(folder.path())));
        Self { address: address.trim_end().to_owned(), process, folder, private: arguments.contains(&"--private") }
    }

    pub fn connect(&self) -> Connection {
        Connection::new(&self.address)
    }

    /// A session on every device, with its stream attached.
    pub fn client(&self) -> Client {
        Client::attach(self.connect().open(&[]).unwrap())
    }

    /// What `simgpud token ARGUMENTS` prints.
    pub fn manage_tokens(&self, arguments: &[&str]) -> String {
        let mut command = simgpud();
        let output = command.arg("token").args(arguments).arg("--data-dir").arg(self.folder.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }

    /// A new token. The tenant called `admin` is one.
    pub fn token(&self, tenant: &str) -> String {
        self.manage_tokens(&[&["create", tenant][..], if tenant == "admin" { &["--admin"] } else { &[] }].concat())
    }

    pub fn connect_as(&self, tenant: &str) -> Connection {
        let mut connection = self.connect();
        connection.token = Some(self.token(tenant));
        connection
    }

    /// Like [`Daemon::client`], for a tenant.
    pub fn client_as(&self, tenant: &str) -> Client {
        Client::attach(self.connect_as(tenant).open(&[]).unwrap())
    }

    pub fn log(&self) -> String {
        read_log(self.folder.path())
    }

    /// The ids of the processes that it has started, in order: each an "engine" or a "compiler".
    pub fn children(&self, kind: &str) -> Vec<i32> {
        let marker = format!("{kind} started process=");
        self.log().lines().filter_map(|line| line.split_once(&marker)?.1.parse().ok()).collect()
    }
}

/// Writes a file until its disk is full, and gives its path.
pub fn fill_disk(folder: &Path) -> PathBuf {
    let path = folder.join("ballast");
    let error = io::copy(&mut io::repeat(0), &mut File::create(&path).unwrap()).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    path
}

fn read_log(folder: &Path) -> String {
    fs::read_to_string(folder.join("log")).unwrap()
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if !self.private {
            let _ = self.process.kill();
        }
        // This closes its stdin first.
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("the daemon's log:\n{}", self.log());
        }
    }
}
