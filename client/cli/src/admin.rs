//! `simgpu admin`.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use simgpu::proto::v1::InjectedFault;
use simgpu::{Client, Op};

use crate::progress;
use crate::server::Server;
use crate::text::count;

const POLL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct Admin {
    #[command(subcommand)]
    action: Action,

    /// Behind a proxy, the daemon to steer. Each numbers its own sessions and devices
    #[arg(long, value_name = "NAME", global = true)]
    node: Option<String>,

    #[command(flatten)]
    server: Server,
}

#[derive(Subcommand)]
enum Action {
    /// End a session, and free all that it holds. Any tenant may end its own
    #[command(after_help = "Example:\n  simgpu admin end 17")]
    End {
        /// Its number in `simgpu smi`
        session: u64,
    },

    /// Place no more sessions on a device. Those that it has go on
    #[command(after_help = "Example:\n  simgpu admin drain 1 --wait")]
    Drain {
        /// Its number in `simgpu smi`
        gpu: u32,
        /// Return only when its last session has ended
        #[arg(long)]
        wait: bool,
    },

    /// Put a drained device back in service
    #[command(after_help = "Example:\n  simgpu admin undrain 1")]
    Undrain {
        /// Its number in `simgpu smi`
        gpu: u32,
    },

    /// Make a device fail, to test how its users recover
    #[command(after_help = "Example:\n  simgpu admin inject 0 out-of-memory")]
    Inject {
        /// Its number in `simgpu smi`
        gpu: u32,
        fault: Fault,
    },

    /// Clear a device's injected fault
    #[command(after_help = "Example:\n  simgpu admin clear 0")]
    Clear {
        /// Its number in `simgpu smi`
        gpu: u32,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Fault {
    /// Its sessions end, and it takes no new one until cleared
    DeviceLost,
    /// Its present sessions get cudaErrorECCUncorrectable until they reset it
    Ecc,
    /// Every allocation on it fails until cleared
    OutOfMemory,
}

impl Admin {
    pub fn run(self) -> Result<()> {
        let client = self.server.client(self.node.as_deref())?;
        let outcome = match self.action {
            Action::End { session } => {
                client.end_session(session).wait().map(|()| format!("Session {session} has ended."))
            }
            Action::Drain { gpu, wait } => drain(&client, gpu, wait),
            Action::Undrain { gpu } => {
                client.drain_device(gpu, false).wait().map(|_| format!("GPU {gpu} is in service."))
            }
            Action::Inject { gpu, fault } => {
                let fault = match fault {
                    Fault::DeviceLost => InjectedFault::DeviceLost,
                    Fault::Ecc => InjectedFault::Ecc,
                    Fault::OutOfMemory => InjectedFault::OutOfMemory,
                };
                let injected = client.inject_fault(gpu, fault).wait();
                injected.map(|hit| format!("GPU {gpu} has failed, with {} on it.", count(hit.sessions, "session")))
            }
            Action::Clear { gpu } => {
                client.inject_fault(gpu, InjectedFault::Unspecified).wait().map(|_| format!("GPU {gpu} has no fault."))
            }
        };
        crate::print(&format!("{}\n", outcome?))
    }
}

fn drain(client: &Client, gpu: u32, wait: bool) -> simgpu::Result<String> {
    let mut sessions = client.drain_device(gpu, true).wait()?.sessions;
    let spinner = progress::spinner("");
    while wait && sessions > 0 {
        spinner.set_message(format!("waiting for {} to leave GPU {gpu}", count(sessions, "session")));
        thread::sleep(POLL);
        let devices = client.list_devices().wait()?.into_iter();
        let drained = devices.filter(|device| device.properties.as_ref().is_some_and(|card| card.pool_index == gpu));
        sessions = drained.map(|device| device.sessions).sum();
    }
    Ok(format!("GPU {gpu} takes no new session, and has {}.", count(sessions, "session")))
}
