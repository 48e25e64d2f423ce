//! Files that name a process's open sessions, so that whoever started it can close them if it is killed.
//!
//! The daemon cannot tell a killed client from a lost connection, and would hold the session for its grace period.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, process, thread};

use crate::link::Link;
use crate::{Address, Options, Result};

/// The environment variable that names a private folder for [`close_abandoned_sessions`].
pub const RECEIPTS_VARIABLE: &str = "SIMGPU_RECEIPTS";

/// The processes that one signal kills do not all end at once.
const STRAGGLERS: Duration = Duration::from_millis(300);
const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// The daemon's address and the session's id. It is locked while its process lives, and removed when dropped.
pub(crate) struct Receipt {
    _locked: File,
    path: PathBuf,
    owner: u32,
}

impl Receipt {
    /// Without one, a session is only freed later.
    pub fn write(address: &Address, id: &str) -> Option<Self> {
        let folder = env::var_os(RECEIPTS_VARIABLE).filter(|folder| !folder.is_empty())?;
        let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
        file.as_file().lock().ok()?;
        write!(file, "{address} {id}").ok()?;
        let (_locked, path) = file.keep().ok()?;
        Some(Self { _locked, path, owner: process::id() })
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if self.owner == process::id() {
            // The folder goes when its maker ends, which may be first.
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Closes the sessions that dead processes have left on the daemon of `options`, if `SIMGPU_RECEIPTS` gave them `folder`.
///
/// It takes about two seconds at most. What it cannot close is left to the daemon's grace period.
pub fn close_abandoned_sessions(folder: &Path, options: impl Fn() -> Result<Options>) {
    let started = Instant::now();
    let close = |path: PathBuf| {
        let file = File::open(&path).ok()?;
        while file.try_lock().is_err() {
            (started.elapsed() < STRAGGLERS).then(|| thread::sleep(LOOK_AGAIN))?;
        }
        let (text, options) = (fs::read_to_string(path).ok()?, options().ok()?);
        Link::close_session(&options, text.strip_prefix(&format!("{} ", options.address))?, started).ok()
    };
    fs::read_dir(folder).into_iter().flatten().flatten().for_each(|receipt| _ = close(receipt.path()));
}
