//! What load to make. `docs/loadtest.md` explains each setting.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use simgpu_proto::files::{Size, Spanned, Time, TomlFile, unknown};

use crate::kernels::BLOCK;

macro_rules! built_in {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../scenarios/", $name, ".toml")))),*] };
}

/// Each built-in scenario's name and text.
pub const BUILT_IN: &[(&str, &str)] = built_in! {
    "launches" "copies" "kernels" "churn" "jobs" "classroom" "neighbour" "weights" "idle" "steady" "soak"
};

const MAX_CLIENTS: u64 = 4096;
const MAX_TIME: Duration = Duration::from_secs(24 * 3600);
const MAX_BUFFER_BYTES: u64 = 4 << 30;
/// Each thread of a block has one word.
const BLOCK_BYTES: u64 = 4 * BLOCK as u64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(skip)]
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default = "seconds::<10>")]
    pub duration: Time,
    #[serde(default = "seconds::<1>")]
    pub warmup: Time,
    #[serde(default = "seconds::<30>")]
    pub timeout: Time,
    #[serde(default)]
    pub thresholds: Thresholds,
    #[serde(rename = "group")]
    pub groups: Vec<Spanned<Group>>,
}

fn seconds<const N: u64>() -> Time {
    Time(Duration::from_secs(N))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    pub max_errors: u64,
    pub min_fairness: Option<f64>,
    pub max_growth_percent: Option<f64>,
    pub max_memory_per_client: Option<Size>,
}

/// Clients that all do the same.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub name: String,
    pub work: Work,
    #[serde(default = "one")]
    pub clients: u32,
    #[serde(default = "one")]
    pub tenants: u32,
    #[serde(default = "one")]
    pub weight: u32,
    /// For each client and second. With none, the loop is closed.
    pub rate: Option<f64>,
    pub operations: Option<u64>,
    #[serde(default = "seconds::<0>")]
    pub ramp: Time,
    pub size: Option<Size>,
    #[serde(default = "one")]
    pub rounds: u32,
    pub pool: Option<String>,
    pub device: Option<String>,
    pub max_p99: Option<Time>,
    pub min_throughput: Option<f64>,
}

fn one() -> u32 {
    1
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    Launch,
    Copy,
    Kernels,
    Session,
    Compile,
    Job,
    Idle,
}

impl Group {
    pub(crate) fn words(&self) -> usize {
        let usual = match self.work {
            Work::Copy => 16 << 20,
            Work::Kernels => 1 << 20,
            _ => BLOCK_BYTES,
        };
        let bytes = self.size.map_or(usual, |size| size.0.clamp(1, MAX_BUFFER_BYTES));
        bytes.next_multiple_of(BLOCK_BYTES) as usize / 4
    }

    fn check(&self) -> Result<()> {
        ensure!(self.clients > 0, "clients must be at least 1");
        ensure!((1..=self.clients).contains(&self.tenants), "tenants must be from 1 to the number of clients");
        ensure!((1..=u16::MAX.into()).contains(&self.weight), "weight must be from 1 to {}", u16::MAX);
        ensure!(self.rate.is_none_or(|rate| (1e-4..=1e6).contains(&rate)), "rate must be from 0.0001 to 1000000");
        ensure!(self.operations != Some(0), "operations must be at least 1");
        Ok(())
    }
}

impl Scenario {
    /// A built-in one, or the one in a file if the argument holds a `/` or ends in `.toml`.
    pub fn find(name: &str) -> Result<Self> {
        let file = match BUILT_IN.iter().find(|(built_in, _)| *built_in == name) {
            Some((_, text)) => TomlFile { path: name.into(), text: (*text).to_owned() },
            None if name.contains('/') || name.ends_with(".toml") => TomlFile::read(name)?,
            None => bail!(unknown("scenario", name, BUILT_IN.iter().map(|(name, _)| *name))),
        };
        let scenario: Self = file.parse()?;
        for group in &scenario.groups {
            group.get_ref().check().map_err(|why| file.mistake(group.span(), why))?;
        }
        scenario.check().map_err(|why| file.mistake(None, why))?;
        Ok(Self { name: file.path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), ..scenario })
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> + Clone {
        self.groups.iter().map(Spanned::get_ref)
    }

    /// How many the groups have between them. No two groups share one.
    pub(crate) fn tenants(&self) -> usize {
        self.groups().map(|group| group.tenants as usize).sum()
    }

    pub(crate) fn clients(&self) -> u64 {
        self.groups().map(|group| u64::from(group.clients)).sum()
    }

    /// To be called again after any change.
    pub fn check(&self) -> Result<()> {
        self.groups().try_for_each(Group::check)?;
        ensure!((1..=MAX_CLIENTS).contains(&self.clients()), "a scenario has from 1 to {MAX_CLIENTS} clients");
        let bytes: u64 = self.groups().map(|group| u64::from(group.clients) * 4 * group.words() as u64).sum();
        ensure!(bytes < MAX_BUFFER_BYTES, "the clients' sizes must add up to less than {}", Size(MAX_BUFFER_BYTES));
        let [duration, warmup, timeout] = [self.duration, self.warmup, self.timeout].map(|time| time.0);
        ensure!(!duration.is_zero() && !timeout.is_zero(), "duration and timeout must be more than zero");
        ensure!(duration + warmup + timeout <= MAX_TIME, "a run may last at most 24 hours");
        Ok(())
    }
}

#[test]
fn every_built_in_scenario_is_valid() {
    for (name, _) in BUILT_IN {
        assert!(!Scenario::find(name).unwrap().description.is_empty());
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let path = std::env::temp_dir().join(format!("simgpu-scenario-{}.toml", std::process::id()));
    for (name, text) in BUILT_IN {
        std::fs::write(&path, format!("\u{feff}# größer\n{}", text.replace(" = ", "\t=\t")).replace('\n', "\r\n"))
            .unwrap();
        let [saved, clean] = [path.to_str().unwrap(), name].map(|name| Scenario::find(name).unwrap());
        assert_eq!((saved.clients(), saved.duration), (clean.clients(), clean.duration));
    }
    std::fs::remove_file(path).unwrap();
}
