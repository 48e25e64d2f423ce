//! The command line, and the environment variables that stand in for it.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, value_parser};
use simgpu_abi::{Effort, Isa, Tuning};
use simgpu_cards::Card;

/// A shared daemon must not lose its cores for good to one endless loop.
const SHARED_KERNEL_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_DEVICES_PER_FLAG: usize = 256;
const EXPERIMENTS: &str = "Experiments (these change speed, never results)";

/// Serves simulated CUDA GPUs over gRPC.
#[derive(Parser)]
#[command(name = "simgpud", version, after_help = "Example:\n  simgpud --listen 127.0.0.1:50051 --device k20x:2")]
pub struct Options {
    /// HOST:PORT on loopback, or unix:PATH. May be repeated
    #[arg(long, value_name = "ADDR", default_value = simgpu_proto::DEFAULT_ADDRESS)]
    pub listen: Vec<String>,

    /// A built-in card or a card file, and how many of it. May be repeated
    #[arg(long, value_name = "CARD[:COUNT]", default_value = simgpu_cards::DEFAULT, value_parser = devices)]
    pub device: Vec<Devices>,

    /// Stop a kernel that runs this long; 0 for no limit [default: 60, or 0 with --private]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    kernel_timeout: Option<Duration>,

    /// Whether a kernel faults one byte past an allocation, or may reach into its padding as on a real card
    #[arg(long = "bounds", value_name = "BOUNDS", env = "SIMGPU_BOUNDS", default_value = "exact")]
    #[arg(action = clap::ArgAction::Set, value_parser = one_of(&[("exact", false), ("hardware", true)]))]
    pub hardware_bounds: bool,

    /// End a session that has had no stream and no call for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = value_parser!(u32).range(1..))]
    pub session_lease: u32,

    /// Threads that run each session's kernels [default: one per core]
    #[arg(long, value_name = "N", env = "SIMGPU_WORKERS", value_parser = value_parser!(u32).range(1..=1024))]
    pub workers: Option<u32>,

    /// Where compiled code is kept [default: $XDG_CACHE_HOME/simgpu or ~/.cache/simgpu]
    #[arg(long, value_name = "DIR", env = "SIMGPU_CACHE_DIR")]
    cache_dir: Option<PathBuf>,

    /// The size of the cache; 0 turns it off
    #[arg(long, value_name = "MIB", env = "SIMGPU_CACHE_MIB", default_value_t = 1024)]
    pub cache_mib: u32,

    /// Serve one program: stay quiet, ignore SIGINT, and exit when stdin closes
    #[arg(long)]
    pub private: bool,

    /// error, warn, info or debug [default: info, or warn with --private]
    #[arg(long, value_name = "LEVEL", env = "SIMGPU_LOG")]
    pub log: Option<tracing::Level>,

    /// The vector instructions to use
    #[arg(long, env = "SIMGPU_ISA", default_value = "native", help_heading = EXPERIMENTS)]
    #[arg(value_parser = one_of(&[("native", Isa::Native), ("avx2", Isa::Avx2)]))]
    isa: Isa,

    /// Threads per vector [default: chosen for each kernel]
    #[arg(long, env = "SIMGPU_LANES", help_heading = EXPERIMENTS)]
    #[arg(value_parser = one_of(&[("32", 32_u32), ("64", 64)]))]
    lanes: Option<u32>,

    /// Whether to use the general form even where the fast one would do
    #[arg(long = "form", value_name = "FORM", env = "SIMGPU_FORM", default_value = "auto", help_heading = EXPERIMENTS)]
    #[arg(action = clap::ArgAction::Set, value_parser = one_of(&[("auto", false), ("general", true)]))]
    general: bool,

    /// How hard to optimise
    #[arg(long, env = "SIMGPU_EFFORT", default_value = "auto", help_heading = EXPERIMENTS)]
    #[arg(value_parser = one_of(&[("auto", Effort::Auto), ("quick", Effort::Quick), ("full", Effort::Full)]))]
    effort: Effort,
}

/// One `--device`.
#[derive(Clone)]
pub struct Devices {
    pub card: Card,
    pub count: usize,
}

impl Options {
    /// Zero means no limit.
    pub fn kernel_timeout(&self) -> Duration {
        self.kernel_timeout.unwrap_or(if self.private { Duration::ZERO } else { SHARED_KERNEL_TIMEOUT })
    }

    pub fn cache_dir(&self) -> Option<PathBuf> {
        let xdg = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let caches = xdg.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        self.cache_dir.clone().or_else(|| Some(caches?.join("simgpu")))
    }

    pub fn tuning(&self) -> Tuning {
        Tuning { effort: self.effort, isa: self.isa, lanes: self.lanes, general: self.general }
    }
}

fn devices(text: &str) -> Result<Devices, String> {
    // A card file's path may hold a colon too.
    let counted = text.rsplit_once(':').filter(|(_, count)| !count.contains(['/', '.']));
    let (card, count) = counted.unwrap_or((text, "1"));
    let count = count.parse().ok().filter(|count| (1..=MAX_DEVICES_PER_FLAG).contains(count));
    let count = count.ok_or(format!("the count must be from 1 to {MAX_DEVICES_PER_FLAG}"))?;
    Ok(Devices { card: Card::find(card).map_err(|error| error.to_string())?, count })
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or("expected a number of seconds, such as 30 or 0.5")
}

fn one_of<T: Copy + Send + Sync>(choices: &'static [(&'static str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|choice| choice.0))
        .try_map(|name| choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or("no such choice"))
}
