//! The `simgpu` command.

mod admin;
mod check;
mod child;
mod compiler;
mod environment;
mod job;
mod layout;
mod loadtest;
mod needs;
mod profile;
mod progress;
mod run;
mod server;
mod smi;
mod source;
mod table;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use simgpu::Capability;
use simgpu::proto::files::Time;

use crate::server::Server;

/// The exit status when a command itself fails, as with `timeout`, but for `smi` and `admin`, which give 1.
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
  simgpu run --server https://gpus --token-file token --pool reserved -- ./program

The exit status is the program's; 125 if simgpu fails; 126 or 127 if the program cannot be started.")]
    Run(run::Run),

    /// Run a program, and report what the card's profiler would have: times, counters and the bottleneck
    #[command(after_help = "\
Examples:
  simgpu profile matmul.cu                             a summary, and the line to look at
  simgpu profile --lines --metrics all -- ./program    every counter, and the hottest lines
  simgpu profile --device m2050 --device k20c --html report.html transpose.cu

With several cards named, the program runs on each in turn, and they are compared. The report goes to stderr.
The exit status is as for `simgpu run`.")]
    Profile(profile::Profiler),

    /// Run a program, and explain its races, uninitialised reads, divergent barriers, deadlocks, leaks and ignored errors
    #[command(after_help = "\
Examples:
  simgpu check reduce.cu                         each bug once, with its threads and its lines
  simgpu check --json findings.json -- ./program build it with -lineinfo -g for its lines
  simgpu check --ignore leak -- python train.py

The report goes to stderr. The exit status is as for `simgpu run`, but 1 if an error is found in a program that succeeds.")]
    Check(check::Check),

    /// Print the shell settings with which programs and builds use a running simgpud
    #[command(after_help = "\
Example:
  simgpud &
  eval \"$(simgpu env)\"
  nvcc saxpy.cu && ./a.out")]
    Env(Target),

    /// Show a daemon's GPUs, sessions, queue and quotas
    #[command(after_help = "\
Examples:
  simgpu smi                               the daemon in $SIMGPU_SERVER, or on this machine
  simgpu smi --watch                       again each second
  simgpu smi --json | jq '.devices[].used_bytes'
  simgpu smi --topology --id 0             GPU 0's clusters, multiprocessors and cores
  simgpu smi --card gtx480                 the same for a built-in card, with no daemon")]
    Smi(smi::Smi),

    /// Submit batch jobs, and fetch their results later
    Job(job::Job),

    /// End a session, drain a GPU, or make one fail
    #[command(after_help = "\
Examples:
  simgpu admin end 17
  simgpu admin drain 1 --wait && simgpu admin undrain 1
  simgpu admin inject 0 device-lost && simgpu admin clear 0")]
    Admin(admin::Admin),

    /// Put a daemon under load, check every result, and report throughput and latency
    #[command(after_help = "\
Examples:
  simgpu loadtest                                  list the scenarios
  simgpu loadtest classroom --html report.html     against a private daemon
  simgpu loadtest launches --clients 50 --rate 100 --max-p99 20ms
  simgpu loadtest mine.toml --server https://gpus --tenant-tokens tokens.tsv

The exit status is 1 if a threshold fails, and 125 if the run cannot be made.")]
    Loadtest(loadtest::Loadtest),

    /// Print a script with which a shell completes simgpu's commands and options
    #[command(after_help = "\
Examples:
  simgpu completions bash > ~/.local/share/bash-completion/completions/simgpu
  simgpu completions fish > ~/.config/fish/completions/simgpu.fish
  simgpu completions zsh > \"${fpath[1]}/_simgpu\"")]
    Completions { shell: clap_complete::Shell },
}

/// Which GPUs to use.
#[derive(Args)]
struct Target {
    /// A card such as k20x, gtx480 or p100, or a card file; may be repeated [default: k20x, or what the server's pool gives]
    #[arg(long = "device", value_name = "CARD[:COUNT]")]
    devices: Vec<String>,

    /// The compute capability that programs are told [default: the card's, or 7.5 to a program that compiles its
    /// kernels as it runs]
    #[arg(long, value_name = "native|X.Y", value_parser = capability)]
    compute_capability: Option<Capability>,

    /// Refuse kernels that use what the real card lacked, such as doubles on a G80 or shuffles on a Fermi
    #[arg(long)]
    strict: bool,

    /// The server's pool to take them from [default: $SIMGPU_POOL, or the server's default]
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,

    /// What `simgpu smi` shows for the session [default: $SIMGPU_LABEL, or the program's name]
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,

    /// Give up after waiting this long for an exclusive pool [default: $SIMGPU_QUEUE_TIMEOUT, or never]
    #[arg(long, value_name = "SECONDS")]
    queue_timeout: Option<Time>,

    #[command(flatten)]
    server: Server,
}

fn capability(text: &str) -> Result<Capability, String> {
    text.parse().map_err(|error: simgpu::Error| error.message)
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let failure = if matches!(command, Command::Smi(_) | Command::Admin(_)) { 1 } else { OWN_FAILURE };
    let done = |()| ExitCode::SUCCESS;
    let outcome = match command {
        Command::Run(run) => run.run().map(child::end_like),
        Command::Profile(profiler) => profiler.run().map(child::end_like),
        Command::Check(check) => check.run().map(child::end_like),
        Command::Env(target) => environment::print(&target).map(done),
        Command::Smi(smi) => smi.run().map(done),
        Command::Job(job) => job.run(),
        Command::Loadtest(loadtest) => loadtest.run(),
        Command::Admin(admin) => admin.run().map(done),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "simgpu", &mut script);
            print(&String::from_utf8_lossy(&script)).map(done)
        }
    };
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` has had all that it wants.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            complain(&error);
        }
        ExitCode::from(error.downcast_ref().map_or(failure, child::CannotStart::exit_status))
    })
}

/// Unlike `print!`, this does not panic at a closed pipe.
fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(text.as_bytes())?;
    Ok(stdout.flush()?)
}

fn complain(error: &anyhow::Error) {
    // CUDA's name for an error means nothing here.
    let sentence = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref::<simgpu::Error>().map_or_else(|| cause.to_string(), |error| error.message.clone())
    };
    let message = error.chain().map(sentence).collect::<Vec<_>>().join(": ");
    eprintln!("simgpu: {}", message.lines().map(text::plain).collect::<Vec<_>>().join("\n"));
}
