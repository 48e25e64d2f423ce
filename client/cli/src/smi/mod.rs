//! `simgpu smi`.

mod json;
mod summary;
mod topology;

use std::io::{self, IsTerminal};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use simgpu::proto::files::Time;
use simgpu::proto::v1::{GetStatusResponse, InjectedFault, PoolDevice};
use simgpu::{Client, DeviceProperties, Op, Options, PrivateDaemon};

use crate::layout::Layout;
use crate::server::Server;
use crate::{print, progress, text};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";
const SHORTEST_WATCH: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct Smi {
    /// Show it again and again, until Ctrl-C
    #[arg(long, short = 'l', value_name = "SECONDS", num_args = 0..=1, default_missing_value = "1")]
    watch: Option<Time>,

    /// Print JSON; with --watch, one line each time
    #[arg(long, conflicts_with_all = ["list_gpus", "topology"])]
    json: bool,

    /// Show only these GPUs, and their sessions
    #[arg(long, short = 'i', value_name = "N", value_delimiter = ',')]
    id: Vec<u32>,

    /// Give each GPU's name and UUID
    #[arg(long, short = 'L', conflicts_with = "topology")]
    list_gpus: bool,

    /// Draw each card's clusters, multiprocessors and cores
    #[arg(long, short)]
    topology: bool,

    /// Draw this built-in card or card file, with no server; may be repeated
    #[arg(long, value_name = "CARD", conflicts_with_all = ["watch", "node"])]
    card: Vec<String>,

    /// Behind a proxy, the daemon to show
    #[arg(long, value_name = "NAME")]
    node: Option<String>,

    #[command(flatten)]
    server: Server,
}

impl Smi {
    pub fn run(self) -> Result<()> {
        if !self.card.is_empty() {
            // Only a daemon knows the cards.
            let cards = self.card.iter().map(|card| format!("--device={card}"));
            let daemon = PrivateDaemon::start(Command::new(Layout::find()?.daemon()?).args(cards))?;
            return print(&self.view(&Client::connect(Options::new(daemon.address().clone())).wait()?)?);
        }
        let client = self.server.client(self.node.as_deref())?;
        let mut view = {
            let _waiting = progress::spinner("waiting for the daemon");
            self.view(&client)?
        };
        let Some(Time(interval)) = self.watch else { return print(&view) };
        let clear = if io::stdout().is_terminal() && !self.json { CLEAR_SCREEN } else { "" };
        loop {
            print(&format!("{clear}{view}"))?;
            view = loop {
                thread::sleep(interval.max(SHORTEST_WATCH));
                // The daemon may be restarting.
                match self.view(&client) {
                    Ok(view) => break view,
                    Err(error) => {
                        print(clear)?;
                        crate::complain(&error);
                    }
                }
            };
        }
    }

    fn view(&self, client: &Client) -> Result<String> {
        let mut status = client.status().wait()?;
        self.select(&mut status)?;
        Ok(if self.json {
            text::json(&json::of(&status), self.watch.is_none()) + "\n"
        } else if self.list_gpus {
            let line = |card: &DeviceProperties| {
                format!("GPU {}: {} (UUID: {})\n", card.pool_index, text::plain(&card.name), uuid(card))
            };
            cards(&status).map(|(_, card)| line(card)).collect()
        } else if self.topology || !self.card.is_empty() {
            topology::draw(&status)
        } else {
            summary::draw(&status)
        })
    }

    fn select(&self, status: &mut GetStatusResponse) -> Result<()> {
        for id in &self.id {
            ensure!(cards(status).any(|(_, card)| card.pool_index == *id), "there is no GPU {id} that you can see");
        }
        if !self.id.is_empty() {
            status.devices.retain(|device| device.properties.iter().any(|card| self.id.contains(&card.pool_index)));
            status.sessions.retain(|session| session.devices.iter().any(|device| self.id.contains(device)));
            status.queue.retain(|waiter| status.devices.iter().any(|device| device.pool == waiter.pool));
        }
        Ok(())
    }
}

fn cards(status: &GetStatusResponse) -> impl Iterator<Item = (&PoolDevice, &DeviceProperties)> {
    status.devices.iter().filter_map(|device| Some((device, device.properties.as_ref()?)))
}

/// As `CUDA_VISIBLE_DEVICES` takes it.
fn uuid(card: &DeviceProperties) -> String {
    let dash = |index| if matches!(index, 0 | 4 | 6 | 8 | 10) { "-" } else { "" };
    card.uuid
        .iter()
        .enumerate()
        .fold("GPU".to_owned(), |text, (index, byte)| format!("{text}{}{byte:02x}", dash(index)))
}

/// As `simgpu admin inject` takes it.
fn fault(device: &PoolDevice) -> Option<&'static str> {
    match device.fault() {
        InjectedFault::Unspecified => None,
        InjectedFault::DeviceLost => Some("device-lost"),
        InjectedFault::Ecc => Some("ecc"),
        InjectedFault::OutOfMemory => Some("out-of-memory"),
    }
}
