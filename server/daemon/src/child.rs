//! Starts the daemon's own programs, and makes sure that each is ended and reaped.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use anyhow::Context;
use simgpu_ipc::slots::Slots;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::process::{ChildStderr, Command};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use crate::scheduler::{Member, Usage};

/// How much of the end of a child's stderr is kept, to explain its death.
const LAST_WORDS_BYTES: usize = 1024;

pub struct Program {
    pub path: PathBuf,
    /// Each child holds a receiver until it has been reaped.
    children: watch::Sender<()>,
}

impl Program {
    /// Looks beside the daemon, as in a build folder, and then where `make install` puts it.
    pub fn find(name: &str) -> anyhow::Result<Self> {
        let daemon = std::env::current_exe().context("cannot find simgpud's own file")?;
        let places = [daemon.with_file_name(name), daemon.with_file_name("../libexec/simgpu").join(name)];
        let path = places.iter().find(|path| path.is_file()).with_context(|| {
            let [beside, installed] = places.each_ref().map(|path| path.display());
            format!("{name} is neither at {beside} nor at {installed}; build or install all of simgpu")
        })?;
        Ok(Self { path: path.clone(), children: watch::Sender::new(()) })
    }

    /// Returns the child and the socket that is its stdin. What it uses is charged to `usage`, and `words` are an engine's.
    ///
    /// The child is killed when the calling thread ends, so this must not be called from a blocking task.
    pub fn spawn(&self, stdout: Stdio, usage: &Arc<Usage>, words: Option<Slots>) -> io::Result<(Child, UnixStream)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let socket = UnixStream::from_std(ours)?;
        // An LLVM outside the system's folders may be found through this.
        let libraries = std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path));
        let mut process = Command::new(&self.path)
            .env_clear()
            .envs(libraries)
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(stdout)
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;

        let (id, stderr, alive) = (process.id().unwrap_or_default(), process.stderr.take(), self.children.subscribe());
        let member = usage.enrol(id, words)?;
        let (wanted, unwanted) = oneshot::channel::<()>();
        let end = async move {
            tokio::select! {
                status = process.wait() => status,
                _ = unwanted => process.kill().await.and(process.wait().await),
            }
        };
        let ended = tokio::spawn(async move {
            let (status, words) = tokio::join!(end, last_words(stderr));
            drop(alive);
            let status = status.map_or_else(|error| error.to_string(), describe);
            if words.is_empty() { status } else { format!("{status}, after saying {words:?}") }
        });
        Ok((Child { id, member, wanted, ended }, socket))
    }

    /// Resolves once every child has been reaped.
    pub async fn all_ended(&self) {
        self.children.closed().await;
    }
}

/// Dropping it kills the process.
pub struct Child {
    pub id: u32,
    pub member: Member,
    wanted: oneshot::Sender<()>,
    ended: JoinHandle<String>,
}

impl Child {
    /// Kills the process if it still runs, and says how it ended.
    pub async fn end(self) -> String {
        drop((self.member, self.wanted));
        self.ended.await.unwrap_or_default()
    }
}

fn describe(status: ExitStatus) -> String {
    match status.signal() {
        Some(libc::SIGSYS) => "the sandbox stopped it, for trying to reach a file, a socket or a process".to_owned(),
        _ => status.to_string(),
    }
}

async fn last_words(stderr: Option<ChildStderr>) -> String {
    let mut words = Vec::new();
    if let Some(mut stderr) = stderr {
        while stderr.read_buf(&mut words).await.is_ok_and(|count| count > 0) {
            words.drain(..words.len().saturating_sub(LAST_WORDS_BYTES));
        }
    }
    String::from_utf8_lossy(&words).trim().to_owned()
}
