//! The daemon under test, and the tenants' ways to it.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use simgpu::{Client, Op, Options, PrivateDaemon};
use tempfile::TempDir;

use crate::client::Connect;
use crate::scenario::Scenario;

pub struct Target {
    pub(crate) description: String,
    pub(crate) connect: Connect,
    /// Whether each of the scenario's tenants is one to the server too.
    pub(crate) tenants_differ: bool,
    private: Option<(PrivateDaemon, TempDir)>,
}

impl Target {
    /// A daemon of the run's own, set up as a service is: on TCP, with a token for each tenant and a store for jobs.
    /// Its cache starts empty.
    pub fn private(scenario: &Scenario, simgpud: &mut Command) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("simgpu-loadtest-").tempdir()?;
        let mut config = "format = 1\ndata_dir = '.'\ncache.dir = 'cache'\nquotas.sessions = 4096\n".to_owned();
        let weights = scenario.groups().flat_map(|group| std::iter::repeat_n(group.weight, group.tenants as usize));
        for (tenant, weight) in weights.enumerate() {
            writeln!(config, "tenants.load-{tenant}.weight = {weight}")?;
        }
        let path = folder.path().join("simgpud.toml");
        fs::write(&path, config)?;
        // The operator's own settings would lead to the real daemon's tokens and jobs.
        let foreign: Vec<_> = std::env::vars_os().map(|(name, _)| name).collect();
        let isolate = |command: &mut Command| {
            let own = foreign.iter().filter(|name| name.as_encoded_bytes().starts_with(b"SIMGPUD_"));
            own.fold(command.env_remove("SIMGPU_CACHE_DIR"), Command::env_remove).arg("--config").arg(&path);
        };

        let mut create = Command::new(simgpud.get_program());
        isolate(&mut create);
        create.args(["token", "create"]).args((0..scenario.tenants()).map(|tenant| format!("load-{tenant}")));
        let made = create.output().context("cannot start simgpud")?;
        ensure!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr).trim());
        isolate(simgpud);
        let daemon = PrivateDaemon::start(simgpud.args(["--listen", "127.0.0.1:0"]))?;

        let (address, tokens) = (daemon.address().clone(), tokens(&String::from_utf8(made.stdout)?));
        let target = Self::new("a private daemon", Arc::new(move |_| Ok(Options::new(address.clone()))), tokens)?;
        Ok(Self { private: Some((daemon, folder)), ..target })
    }

    /// A running server. `token_file` is what `simgpud token create` printed for as many tenants as the scenario has.
    pub fn server(
        scenario: &Scenario,
        name: &str,
        options: impl Fn() -> simgpu::Result<Options> + Send + Sync + 'static,
        token_file: Option<&Path>,
    ) -> Result<Self> {
        let read = |path: &Path| fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()));
        let tokens = tokens(&token_file.map(read).transpose()?.unwrap_or_default());
        let (have, need) = (tokens.len(), scenario.tenants());
        ensure!(token_file.is_none() || have >= need, "the scenario has {need} tenants, and the file {have} tokens");
        Self::new(name, Arc::new(move |_| options()), tokens)
    }

    fn new(name: &str, common: Connect, tokens: Vec<String>) -> Result<Self> {
        let tenants_differ = !tokens.is_empty();
        let connect: Connect =
            Arc::new(move |tenant| Ok(tokens.get(tenant).into_iter().fold(common(tenant)?, Options::token)));
        let node = Client::connect(connect(0)?).wait()?.status().wait()?.node.unwrap_or_default();
        let description = format!("{name}: simgpud {} with {} workers", node.version, node.workers);
        Ok(Self { description, connect, tenants_differ, private: None })
    }

    /// The daemon's process, if it is the run's own.
    pub(crate) fn process(&self) -> Option<u32> {
        self.private.as_ref().map(|(daemon, _)| daemon.process_id())
    }
}

/// The last word of each line.
fn tokens(text: &str) -> Vec<String> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    lines.filter_map(|line| line.split_whitespace().last()).map(str::to_owned).collect()
}
