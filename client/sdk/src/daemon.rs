//! A simgpud that serves one program.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::{self, BufRead, BufReader};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Child, Command, Stdio};
use std::{env, path, thread};

use simgpu_proto::READY_PREFIX;
use tempfile::TempDir;

use crate::{Address, CudaCode, Result};

/// A socket's whole path must fit in 107 bytes.
const MAX_TEMP_PATH_BYTES: usize = 80;

/// A daemon that only this user can reach. It ends when this is dropped, or when this process dies.
///
/// ```no_run
/// use std::process::Command;
/// use simgpu::{Op, Options, PrivateDaemon, Session};
///
/// let daemon = PrivateDaemon::start(Command::new("simgpud").arg("--device=gtx480:2"))?;
/// let session = Session::open(Options::new(daemon.address().clone())).wait()?;
/// assert_eq!(session.devices().len(), 2);
/// # Ok::<(), simgpu::Error>(())
/// ```
pub struct PrivateDaemon {
    child: Child,
    /// The other end of its stdin. Unlike a pipe, a socket can be ended while the child of a `fork` holds a copy.
    lifeline: UnixStream,
    folder: TempDir,
    address: Address,
    owner: u32,
}

impl PrivateDaemon {
    /// Runs `simgpud`, a command with any of the daemon's options, and returns once it accepts connections.
    ///
    /// It listens on a Unix socket, unless the command has a `--listen`. If the command's stderr is piped, the error holds
    /// what the daemon said there.
    pub fn start(simgpud: &mut Command) -> Result<Self> {
        let program = simgpud.get_program().display().to_string();
        Self::spawn(simgpud)
            .map_err(|cause| CudaCode::DevicesUnavailable.error(format!("cannot start {program}: {cause}")))
    }

    /// Where it listens.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The id of its process.
    pub fn process_id(&self) -> u32 {
        self.child.id()
    }

    fn spawn(simgpud: &mut Command) -> io::Result<Self> {
        let usual = path::absolute(env::temp_dir()).ok().filter(|path| path.as_os_str().len() <= MAX_TEMP_PATH_BYTES);
        let folder = tempfile::Builder::new()
            .prefix("simgpu-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(usual.unwrap_or("/tmp".into()))?;
        let address = Address::Unix(folder.path().join("socket"));
        let (lifeline, stdin) = UnixStream::pair()?;
        let listens =
            |argument: &OsStr| argument == "--listen" || argument.as_encoded_bytes().starts_with(b"--listen=");
        if !simgpud.arg("--private").get_args().any(listens) {
            simgpud.args(["--listen", &address.to_string()]);
        }
        // In a group of its own, it serves on while the program handles a signal from the terminal.
        let mut child = simgpud.stdin(OwnedFd::from(stdin)).stdout(Stdio::piped()).process_group(0).spawn()?;
        let (stdout, stderr) = (child.stdout.take().expect("it was piped"), child.stderr.take());
        let mut daemon = Self { child, lifeline, folder, address, owner: process::id() };

        let mut line = String::new();
        BufReader::new(stdout).read_line(&mut line)?;
        let Some(address) = line.trim_end().strip_prefix(READY_PREFIX) else {
            daemon.lifeline.shutdown(Shutdown::Both)?;
            let said = stderr.map(io::read_to_string).transpose()?.filter(|said| !said.is_empty());
            return Err(io::Error::other(said.as_deref().map_or("it ended at once", str::trim)));
        };
        daemon.address = address.parse().map_err(io::Error::other)?;
        if let Some(mut stderr) = stderr {
            thread::Builder::new().spawn(move || io::copy(&mut stderr, &mut io::stderr()))?;
        }
        Ok(daemon)
    }
}

impl Drop for PrivateDaemon {
    fn drop(&mut self) {
        if process::id() != self.owner {
            return self.folder.disable_cleanup(true);
        }
        // These fail only if it has gone already.
        let _ = self.lifeline.shutdown(Shutdown::Both);
        let _ = self.child.wait();
    }
}
