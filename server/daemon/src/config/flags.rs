//! The command line, and the environment variables that stand in for it.
//!
//! A private daemon inherits its program's environment. So what suits only a service has a `SIMGPUD_` variable.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, value_parser};
use simgpu_abi::{Effort, Isa, Tuning};
use simgpu_proto::files::{Size, Time};

use super::{Bounds, Devices, LogFormat, LogLevel, MAX_WORKERS, Name};
use crate::access::TokenCommand;

const ACCESS: &str = "Access";
const EXPERIMENTS: &str = "Experiments (these change speed, never results)";

/// Serves simulated CUDA GPUs over gRPC. Flags and variables take precedence over the configuration file.
#[derive(Parser)]
#[command(name = "simgpud", version)]
#[command(after_help = "\
Examples:
  simgpud --listen 127.0.0.1:50051 --device k20x:2
  simgpud example > simgpud.toml && simgpud --config simgpud.toml
  simgpud token create ci")]
pub struct Flags {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// A TOML file of settings, pools and tenants
    #[arg(long, value_name = "FILE", env = "SIMGPUD_CONFIG", global = true)]
    pub config: Option<PathBuf>,

    /// HOST:PORT or unix:PATH. May be repeated [default: 127.0.0.1:50051]
    #[arg(long, value_name = "ADDR", env = "SIMGPUD_LISTEN")]
    pub listen: Vec<String>,

    /// A built-in card or a card file, and how many of it. May be repeated. These form one shared pool, in place of
    /// the file's [default: k20x]
    #[arg(long, value_name = "CARD[:COUNT]", env = "SIMGPUD_DEVICE")]
    pub device: Vec<Devices>,

    /// Stop a kernel that runs this long; 0 for no limit [default: 60, or 0 with --private]
    #[arg(long, value_name = "SECONDS", env = "SIMGPUD_KERNEL_TIMEOUT")]
    pub kernel_timeout: Option<Time>,

    /// Whether a kernel faults one byte past an allocation, or may reach into its padding as on a real card
    /// [default: exact]
    #[arg(long, env = "SIMGPU_BOUNDS")]
    pub bounds: Option<Bounds>,

    /// End a session that has had no stream and no call for this long [default: 600]
    #[arg(long, value_name = "SECONDS", env = "SIMGPUD_SESSION_LEASE")]
    pub session_lease: Option<Time>,

    /// How long a session waits for a client whose connection was lost [default: 30]
    #[arg(long, value_name = "SECONDS", env = "SIMGPUD_RESUME_GRACE")]
    pub resume_grace: Option<Time>,

    /// How long sessions may go on after SIGTERM [default: 30, or 0 with --private]
    #[arg(long, value_name = "SECONDS", env = "SIMGPUD_DRAIN_DEADLINE")]
    pub drain_deadline: Option<Time>,

    /// The CPU time that loading a module or compiling a kernel may take; 0 for no limit [default: 300]
    #[arg(long, value_name = "SECONDS", env = "SIMGPUD_COMPILE_TIMEOUT")]
    pub compile_timeout: Option<Time>,

    /// Threads that run kernels at once [default: one per core]
    #[arg(long, value_name = "N", env = "SIMGPU_WORKERS")]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(MAX_WORKERS)))]
    pub workers: Option<u32>,

    /// The host memory that all sessions may take [default: three quarters of the machine's, or of its container's]
    #[arg(long, value_name = "SIZE", env = "SIMGPU_HOST_MEMORY")]
    pub host_memory: Option<Size>,

    /// Where jobs and tokens are kept [default: $XDG_STATE_HOME/simgpu or ~/.local/state/simgpu]
    #[arg(long, value_name = "DIR", env = "SIMGPUD_DATA_DIR", global = true)]
    pub data_dir: Option<PathBuf>,

    /// Where compiled code is kept [default: $XDG_CACHE_HOME/simgpu or ~/.cache/simgpu]
    #[arg(long, value_name = "DIR", env = "SIMGPU_CACHE_DIR")]
    pub cache_dir: Option<PathBuf>,

    /// The size of the cache; 0 turns it off [default: 1024]
    #[arg(long, value_name = "MIB", env = "SIMGPU_CACHE_MIB")]
    pub cache_mib: Option<u32>,

    /// This daemon's name, which starts each session's id [default: the host's]
    #[arg(long, value_name = "NAME", env = "SIMGPUD_NODE")]
    pub node: Option<Name>,

    /// Serve /metrics and /ready here, over plain HTTP and to anybody
    #[arg(long, value_name = "IP:PORT", env = "SIMGPUD_METRICS", global = true)]
    pub metrics: Option<SocketAddr>,

    /// Serve one program of this user's: stay quiet, ignore SIGINT, and exit when stdin closes
    #[arg(long)]
    pub private: bool,

    /// [default: info, or warn with --private]
    #[arg(long, value_name = "LEVEL", env = "SIMGPU_LOG", ignore_case = true)]
    pub log: Option<LogLevel>,

    /// [default: text on a terminal or with --private, and otherwise json]
    #[arg(long, value_name = "FORMAT", env = "SIMGPUD_LOG_FORMAT")]
    pub log_format: Option<LogFormat>,

    /// The file of hashed tokens. Once it exists, clients need one [default: tokens.toml in the data folder]
    #[arg(long, value_name = "FILE", env = "SIMGPUD_TOKENS", global = true, help_heading = ACCESS)]
    pub tokens: Option<PathBuf>,

    /// Serve TLS on TCP, with this PEM chain
    #[arg(long, value_name = "FILE", env = "SIMGPUD_TLS_CERTIFICATE", help_heading = ACCESS)]
    pub tls_certificate: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", env = "SIMGPUD_TLS_KEY", help_heading = ACCESS)]
    pub tls_key: Option<PathBuf>,

    /// A proxy provides TLS, and nothing else can reach the daemon
    #[arg(long, env = "SIMGPUD_TLS_PROXY", help_heading = ACCESS)]
    pub tls_proxy: bool,

    #[command(flatten, next_help_heading = EXPERIMENTS)]
    pub experiments: Experiments,
}

#[derive(Subcommand)]
pub enum Command {
    /// Create, list and revoke tenants' tokens. A running daemon follows at once
    #[command(subcommand)]
    Token(TokenCommand),
    /// Check the settings, and list the pools
    Check,
    /// Succeed if the daemon with these settings is serving and not draining, as a container's health check
    Ready,
    /// Print a configuration file that explains every setting
    Example,
}

#[derive(Args)]
pub struct Experiments {
    /// The vector instructions to use
    #[arg(long, env = "SIMGPU_ISA", default_value = "native")]
    #[arg(value_parser = one_of(&[("native", Isa::Native), ("avx2", Isa::Avx2)]))]
    isa: Isa,

    /// Threads per vector [default: chosen for each kernel]
    #[arg(long, env = "SIMGPU_LANES", value_parser = one_of(&[("32", 32_u32), ("64", 64)]))]
    lanes: Option<u32>,

    /// Whether to use the general form even where the fast one would do
    #[arg(long = "form", value_name = "FORM", env = "SIMGPU_FORM", default_value = "auto")]
    #[arg(action = clap::ArgAction::Set, value_parser = one_of(&[("auto", false), ("general", true)]))]
    general: bool,

    /// How hard to optimise
    #[arg(long, env = "SIMGPU_EFFORT", default_value = "auto")]
    #[arg(value_parser = one_of(&[("auto", Effort::Auto), ("quick", Effort::Quick), ("full", Effort::Full)]))]
    effort: Effort,
}

impl Experiments {
    pub fn tuning(&self) -> Tuning {
        Tuning { effort: self.effort, isa: self.isa, lanes: self.lanes, general: self.general, ..Tuning::default() }
    }
}

fn one_of<T: Copy + Send + Sync>(choices: &'static [(&'static str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|choice| choice.0))
        .try_map(|name| choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or("no such choice"))
}
