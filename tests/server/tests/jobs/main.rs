//! Jobs, through a real daemon, the SDK and the `simgpu` command, on SQLite and on a real PostgreSQL.

mod command;
mod durability;
mod postgres;
mod running;
mod store;
mod tenants;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use simgpu::{Client, Job, JobBuffer, JobSpec, JobState, Launch, Op, Options};
use simgpu_server_tests::{Daemon, KERNELS, eventually, program};
use tempfile::TempDir;

/// A daemon's configuration, data and socket, which outlast its process.
struct Site(TempDir);

impl Site {
    fn new(settings: &str) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        fs::write(site.path("simgpud.toml"), format!("format = 1\ndata_dir = '.'\n{settings}")).unwrap();
        site
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn address(&self) -> String {
        format!("unix:{}", self.path("socket").display())
    }

    fn start(&self) -> Daemon {
        Daemon::start(&["--config", self.path("simgpud.toml").to_str().unwrap(), "--listen", &self.address()])
    }

    fn options(&self) -> Options {
        Options::new(self.address().parse().unwrap())
    }

    /// As the daemon's own user, who is an admin.
    fn client(&self) -> Client {
        Client::connect(self.options()).wait().unwrap()
    }

    fn client_as(&self, tenant: &str) -> Client {
        let mut create = Command::new(program("simgpud"));
        let token = create.args(["token", "create", tenant, "--data-dir"]).arg(self.0.path()).output().unwrap().stdout;
        Client::connect(self.options().token(String::from_utf8(token).unwrap().trim())).wait().unwrap()
    }

    /// The size of its database's files.
    fn stored_bytes(&self) -> u64 {
        let files = fs::read_dir(self.0.path()).unwrap().map(Result::unwrap);
        let ours = files.filter(|file| file.file_name().to_string_lossy().contains(".sqlite"));
        ours.map(|file| file.metadata().map_or(0, |file| file.len())).sum()
    }
}

/// For a daemon that has no [`Site`].
fn client_of(daemon: &Daemon) -> Client {
    Client::connect(Options::new(daemon.address.parse().unwrap())).wait().unwrap()
}

fn signal(daemon: &mut Daemon, signal: Signal) {
    // Waiting would otherwise close its stdin, which stops it in another way.
    let _stdin = daemon.process.stdin.take();
    kill_process(Pid::from_child(&daemon.process), signal).unwrap();
    daemon.process.wait().unwrap();
}

/// Its output "n" is `number` with a 7 after it.
fn append(number: u32) -> JobSpec {
    let mut job = JobSpec::new(KERNELS);
    let n = job.input_output("n", &[number]);
    job.launch("append", Launch::new(1, 1), &[&n, &7_u64]);
    job
}

fn endless() -> JobSpec {
    let mut job = JobSpec::new(KERNELS);
    let flag = job.scratch::<u32>("flag", 1);
    job.launch("endless", Launch::new(1, 4), &[&flag]);
    job
}

fn submit(client: &Client, job: &JobSpec) -> String {
    client.submit_job(job).wait().unwrap().id
}

fn job(client: &Client, id: &str) -> Job {
    client.job(id).wait().unwrap().0
}

fn until(client: &Client, id: &str, state: JobState) -> Job {
    eventually(&format!("job {id} is {state:?}"), || job(client, id).state() == state);
    job(client, id)
}

/// Waits for a job made by [`append`], and checks its output.
fn check_appended(client: &Client, id: &str, number: u32) {
    client.wait_for_job(id).wait().unwrap();
    assert_eq!(client.job_output::<u32>(id, &JobBuffer::named("n")).wait().unwrap(), [number * 10 + 7]);
}
