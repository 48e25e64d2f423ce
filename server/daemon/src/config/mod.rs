//! The daemon's settings: flags and variables, over the file, over the defaults.

mod file;
mod flags;
mod machine;
mod quotas;
mod values;

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use simgpu_abi::Tuning;
use simgpu_proto::files::{Spanned, Time, TomlFile};

use self::file::File;
pub use self::flags::{Command, Flags};
pub use self::machine::cores;
pub use self::quotas::{QuotaRules, Quotas};
pub use self::values::{Bounds, Devices, LogFormat, LogLevel, MAX_WORKERS, Name};
use crate::jobs::JobSettings;

pub const EXAMPLE: &str = include_str!("../../../../examples/config/simgpud.toml");

pub struct Settings {
    pub listen: Vec<String>,
    pub node: Name,
    pub private: bool,
    /// A private daemon has none unless it is given one, and neither has a user with no home.
    pub data_dir: Option<PathBuf>,
    pub tokens: Option<PathBuf>,
    /// The files of the certificate and of its key.
    pub tls: Option<[PathBuf; 2]>,
    pub tls_proxy: bool,
    pub metrics: Option<SocketAddr>,
    pub workers: u32,
    pub host_memory: u64,
    pub hardware_bounds: bool,
    pub session_lease: Duration,
    pub resume_grace: Duration,
    pub drain_notice: Duration,
    pub drain_deadline: Duration,
    pub compile_timeout: Duration,
    pub log_level: LogLevel,
    pub log_format: LogFormat,
    pub cache_dir: Option<PathBuf>,
    pub cache_bytes: u64,
    pub tuning: Tuning,
    /// The default is first.
    pub pools: Vec<PoolSettings>,
    pub quotas: QuotaRules,
    pub jobs: JobSettings,
}

pub struct PoolSettings {
    pub name: Name,
    pub devices: Vec<Devices>,
    pub exclusive: bool,
    pub devices_per_session: Option<usize>,
    /// Who may use it, if not everybody.
    pub tenants: Option<Vec<String>>,
    pub session_limit: Option<Duration>,
}

impl Settings {
    pub fn new(flags: Flags) -> anyhow::Result<Self> {
        let (mut file, pools) = match &flags.config {
            Some(path) => File::read(&TomlFile::read(path)?)?,
            None => Default::default(),
        };
        let private = flags.private;
        let time = |time: Option<Time>, default| time.map_or(Duration::from_secs(default), |time| time.0);
        let session_lease = time(flags.session_lease.or(file.session_lease), 600);
        ensure!(session_lease >= Duration::from_secs(1), "the session lease must be at least a second");
        let tls = match (flags.tls_certificate.or(file.tls.certificate), flags.tls_key.or(file.tls.key)) {
            (Some(certificate), Some(key)) => Some([certificate, key]),
            (None, None) => None,
            _ => bail!("TLS needs both a certificate and its key"),
        };
        let state = || machine::user_folder("XDG_STATE_HOME", ".local/state").filter(|_| !private);
        let data_dir = flags.data_dir.or(file.data_dir).or_else(state);
        let host_memory = flags.host_memory.or(file.host_memory);
        let host_memory = host_memory.map_or_else(|| machine::memory_bytes() / 4 * 3, |size| size.0);
        file.quotas.kernel_timeout = flags.kernel_timeout.or(file.quotas.kernel_timeout);
        let tenants = file.tenants.into_iter().map(|(name, table)| (name, table.into_inner())).collect();
        let workers = flags.workers.or(file.workers.map(Spanned::into_inner)).unwrap_or(cores() as u32);
        let jobs =
            file.jobs.settle(flags.config.as_deref().and_then(Path::parent).unwrap_or(Path::new("")), workers)?;
        let readable = private || io::stderr().is_terminal();

        Ok(Self {
            listen: [flags.listen, file.listen]
                .into_iter()
                .find(|addresses| !addresses.is_empty())
                .unwrap_or_else(|| vec![simgpu_proto::DEFAULT_ADDRESS.to_owned()]),
            node: flags.node.or(file.node).unwrap_or_else(machine::name),
            private,
            tokens: flags.tokens.or(file.tokens).or_else(|| Some(data_dir.as_ref()?.join("tokens.toml"))),
            data_dir,
            tls,
            tls_proxy: flags.tls_proxy || file.tls.proxy,
            metrics: flags.metrics.or(file.metrics),
            workers,
            host_memory,
            hardware_bounds: flags.bounds.or(file.bounds) == Some(Bounds::Hardware),
            session_lease,
            resume_grace: time(flags.resume_grace.or(file.resume_grace), 30),
            drain_notice: time(file.drain_notice, 0),
            drain_deadline: time(flags.drain_deadline.or(file.drain_deadline), if private { 0 } else { 30 }),
            compile_timeout: time(flags.compile_timeout.or(file.compile_timeout), 300),
            log_level: flags.log.or(file.log.level).unwrap_or(if private { LogLevel::Warn } else { LogLevel::Info }),
            log_format: flags.log_format.or(file.log.format).unwrap_or(if readable {
                LogFormat::Text
            } else {
                LogFormat::Json
            }),
            cache_dir: flags.cache_dir.or(file.cache.dir).or_else(|| machine::user_folder("XDG_CACHE_HOME", ".cache")),
            cache_bytes: (flags.cache_mib.map(|mib| u64::from(mib) << 20))
                .or(file.cache.size.map(|size| size.0))
                .unwrap_or(1 << 30),
            tuning: flags.experiments.tuning(),
            pools: if flags.device.is_empty() && !pools.is_empty() { pools } else { vec![one_pool(flags.device)?] },
            quotas: QuotaRules { common: file.quotas, tenants, host_memory, private },
            jobs,
        })
    }
}

fn one_pool(mut devices: Vec<Devices>) -> anyhow::Result<PoolSettings> {
    if devices.is_empty() {
        devices.push(simgpu_cards::DEFAULT.parse().map_err(|why: String| anyhow!(why))?);
    }
    let name = "default".parse().expect("a name");
    Ok(PoolSettings { name, devices, exclusive: false, devices_per_session: None, tenants: None, session_limit: None })
}
