//! The `simgpu` command.

mod child;
mod compiler;
mod environment;
mod layout;
mod needs;
mod run;

use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use simgpu::{Address, Capability, SERVER_VARIABLE};

/// The exit status when simgpu itself fails, as with `env` and `timeout`. Any other is the program's.
const OWN_FAILURE: u8 = 125;

/// Runs CUDA programs on simulated GPUs.
#[derive(Parser)]
#[command(name = "simgpu", version, after_help = "Start with:\n  simgpu run examples/saxpy.cu")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program, a build or a .cu file on simulated GPUs
    #[command(after_help = "\
Examples:
  simgpu run saxpy.cu                          compile and run, on one Tesla K20X
  simgpu run --device gtx480:2 -- ./program    run on two GeForce GTX 480
  simgpu run -- make test                      nvcc links dynamically under it, and what it builds can run
  simgpu run --server gpus:50051 -- ./program  use a shared simgpud

The exit status is the program's; 125 if simgpu fails; 126 or 127 if the program cannot be started.")]
    Run(run::Run),

    /// Print the shell settings with which programs and builds use a running simgpud
    #[command(after_help = "\
Example:
  simgpud &
  eval \"$(simgpu env)\"
  nvcc saxpy.cu && ./a.out")]
    Env(Target),
}

/// Which GPUs to use.
#[derive(Args)]
struct Target {
    /// A card such as k20x, gtx480 or p100, or a card file; may be repeated [default: k20x, or all that the server has]
    #[arg(long = "device", value_name = "CARD[:COUNT]")]
    devices: Vec<String>,

    /// A running simgpud: HOST:PORT, http://HOST:PORT or unix:PATH. SIMGPU_TOKEN holds its token, if it needs one
    #[arg(long, value_name = "ADDR", env = SERVER_VARIABLE)]
    server: Option<String>,

    /// The compute capability that programs are told [default: the card's, or 7.5 to a program that compiles its
    /// kernels as it runs]
    #[arg(long, value_name = "native|X.Y", value_parser = capability)]
    compute_capability: Option<Capability>,
}

fn capability(text: &str) -> Result<Capability, String> {
    text.parse().map_err(|error: simgpu::Error| error.message)
}

impl Target {
    /// An empty `SIMGPU_SERVER` counts as none.
    fn server(&self) -> anyhow::Result<Option<Address>> {
        let address = self.server.as_deref().filter(|text| !text.is_empty()).map(str::parse::<Address>);
        Ok(match address.transpose().map_err(|error| anyhow::anyhow!(error.message))? {
            // The program may change its directory.
            Some(Address::Unix(path)) => Some(Address::Unix(std::path::absolute(path)?)),
            other => other,
        })
    }
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(run) => run.run().map(child::end_like),
        Command::Env(target) => environment::print(&target).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("simgpu: {error:#}");
        ExitCode::from(error.downcast_ref().map_or(OWN_FAILURE, child::CannotStart::exit_status))
    })
}
