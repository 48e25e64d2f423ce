//! The `[jobs]` table of the configuration file.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, ensure};
use serde::Deserialize;
use simgpu_jobs::{Location, Rules};
use simgpu_proto::files::{Size, Time};

/// Stands over `database`. It is no flag, since any user can read a command line.
const DATABASE_VARIABLE: &str = "SIMGPU_JOBS_DATABASE";
const SCHEMES: [&str; 2] = ["postgres://", "postgresql://"];
const HOUR: u64 = 3600;
const WEEK: u64 = 7 * 24 * HOUR;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobTable {
    database: Option<String>,
    password_file: Option<PathBuf>,
    running: Option<NonZeroUsize>,
    running_per_tenant: Option<NonZeroUsize>,
    max_size: Option<Size>,
    timeout: Option<Time>,
    queue_timeout: Option<Time>,
    keep: Option<Time>,
    attempts: Option<NonZeroU32>,
    lease: Option<Time>,
}

#[derive(Clone)]
pub struct JobSettings {
    /// If the operator named one.
    pub database: Option<Location>,
    /// On this node.
    pub running: usize,
    pub running_per_tenant: usize,
    /// For one attempt.
    pub timeout: Duration,
    pub rules: Rules,
}

impl JobTable {
    /// `folder` holds the configuration file.
    pub fn settle(self, folder: &Path, workers: u32) -> anyhow::Result<JobSettings> {
        let time = |name, time: Option<Time>, default| {
            let time = time.map_or(Duration::from_secs(default), |time| time.0);
            ensure!(time >= Duration::from_secs(1), "jobs.{name} must be at least a second");
            Ok(time)
        };
        let password = self.password_file.map(|path| {
            let path = folder.join(path);
            let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
            anyhow::Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
        });
        let database = match (env::var(DATABASE_VARIABLE).ok().filter(|text| !text.is_empty()), self.database) {
            (Some(text), _) => Some(locate(text, Path::new(""), password.transpose()?)?),
            (None, Some(text)) => Some(locate(text, folder, password.transpose()?)?),
            (None, None) => None,
        };
        let running = self.running.map_or(4.max(2 * workers as usize), usize::from);
        Ok(JobSettings {
            database,
            running,
            running_per_tenant: self.running_per_tenant.map_or(running.div_ceil(2), usize::from),
            timeout: time("timeout", self.timeout, 24 * HOUR)?,
            rules: Rules {
                max_job_bytes: self.max_size.map_or(8 << 30, |size| size.0),
                max_attempts: self.attempts.map_or(3, u32::from),
                lease: time("lease", self.lease, 15)?,
                queue_timeout: time("queue_timeout", self.queue_timeout, WEEK)?,
                keep: time("keep", self.keep, WEEK)?,
            },
        })
    }
}

fn locate(text: String, folder: &Path, password: Option<String>) -> anyhow::Result<Location> {
    if SCHEMES.iter().any(|scheme| text.starts_with(scheme)) {
        return Ok(Location::Postgres { url: text, password });
    }
    // A mistyped URL may hold a password, so it is neither repeated nor made into a file's name.
    ensure!(!text.contains([':', '=']), "the job database must be a postgres:// URL, or a path with no `:` or `=`");
    Ok(Location::Sqlite(folder.join(text)))
}

/// Daemons that share a data folder differ in their addresses, and may in their cards, so each has a file of its own.
pub fn file_name(address: &str) -> String {
    // No two daemons can have these at once.
    if [simgpu_proto::DEFAULT_ADDRESS, "0.0.0.0:50051", "[::]:50051"].contains(&address) {
        return "jobs.sqlite".to_owned();
    }
    format!("jobs-{}.sqlite", address.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-"))
}
