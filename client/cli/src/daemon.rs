//! A simgpud that serves one `simgpu run`.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use simgpu::Address;
use simgpu::proto::READY_PREFIX;

use crate::child::Signals;

/// Ends when this is dropped or this process dies, since either closes its stdin.
pub struct PrivateDaemon {
    child: Child,
    pub address: Address,
}

impl PrivateDaemon {
    /// Returns once the daemon accepts connections. Only its own user can enter `folder`.
    pub fn start(
        simgpud: &Path,
        folder: &Path,
        devices: &[String],
        settings: &[String],
        signals: &Signals,
    ) -> Result<Self> {
        let address = Address::Unix(folder.join("socket"));
        let mut command = Command::new(simgpud);
        command.args(["--private", "--listen", &address.to_string()]);
        command.args(devices.iter().map(|device| format!("--device={device}")));
        command.args(settings);
        // In a group of its own, it serves on while the program handles a signal from the terminal.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut child =
            signals.unblocked(&mut command).spawn().with_context(|| format!("cannot start {}", simgpud.display()))?;

        let stdout = child.stdout.take().context("simgpud has no stdout")?;
        let daemon = Self { child, address };
        let mut line = String::new();
        BufReader::new(stdout).read_line(&mut line)?;
        ensure!(line.starts_with(READY_PREFIX), "the daemon did not start");
        Ok(daemon)
    }
}

impl Drop for PrivateDaemon {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        let _ = self.child.wait();
    }
}
