//! `simgpu run`.

use std::ffi::OsString;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Args;
use simgpu::PrivateDaemon;

use crate::child::Signals;
use crate::environment::Daemon;
use crate::layout::Layout;
use crate::{Target, compiler, environment, needs};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    target: Target,

    /// Stop a kernel that runs this long, with cudaErrorLaunchTimeout [default: no limit]
    #[arg(long, value_name = "SECONDS")]
    kernel_timeout: Option<f64>,

    /// Whether a kernel faults one byte past an allocation, or may reach into its padding as on a real card [default: exact]
    #[arg(long, value_parser = ["exact", "hardware"])]
    bounds: Option<String>,

    /// A program, or a .cu file to compile first, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Run {
    /// Returns once the program has ended and all that was made for it is gone.
    pub fn run(self) -> Result<ExitStatus> {
        let layout = Layout::find()?;
        let (program, arguments) = self.command.split_first().context("no program was given")?;
        let mut program = PathBuf::from(program);

        // These are dropped in the reverse order: the folder goes, the daemon ends, and only then can a signal kill us.
        let signals = Signals::hold();
        let timeout = self.kernel_timeout.map(|seconds| format!("--kernel-timeout={seconds}"));
        let settings: Vec<String> =
            timeout.into_iter().chain(self.bounds.iter().map(|kind| format!("--bounds={kind}"))).collect();
        let (daemon, folder);
        let variables = if let Some(server) = self.target.server.address()? {
            ensure!(settings.is_empty(), "{server} has its own settings: give {} to simgpud", settings.join(" "));
            environment::variables(&layout, &self.target, Daemon::Shared(&server))?
        } else {
            ensure!(self.target.pool.is_none(), "only a server has pools: name one with --server");
            let mut simgpud = Command::new(layout.daemon()?);
            simgpud.args(self.target.devices.iter().map(|device| format!("--device={device}"))).args(settings);
            daemon = PrivateDaemon::start(signals.unblocked(&mut simgpud))?;
            environment::variables(&layout, &self.target, Daemon::Private(daemon.address()))?
        };

        if program.extension().is_some_and(|extension| extension == "cu") {
            program.metadata().with_context(|| format!("cannot read {}", program.display()))?;
            folder = tempfile::Builder::new().prefix("simgpu-").permissions(Permissions::from_mode(0o700)).tempdir()?;
            let executable =
                folder.path().join(Path::new(program.file_name().unwrap_or_default()).with_extension("out"));
            let mut compile = compiler::command(&layout, &program, &executable)?;
            // A compiler that is interrupted leaves its temporary files.
            compile.envs(variables.clone()).env("TMPDIR", folder.path()).stdin(Stdio::null());
            let status = signals.run(&mut compile)?;
            if !status.success() {
                return Ok(status);
            }
            program = executable;
        }
        let status = signals.run(Command::new(&program).args(arguments).envs(variables))?;
        needs::explain(&program, status);
        Ok(status)
    }
}
