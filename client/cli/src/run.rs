//! `simgpu run`.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Args;
use simgpu::{OBSERVE_VARIABLE, Observe, PrivateDaemon, RECEIPTS_VARIABLE, REPORTS_VARIABLE, Report};
use tempfile::TempDir;

use crate::child::Signals;
use crate::environment::{Daemon, Variables};
use crate::layout::Layout;
use crate::{Target, compiler, environment, needs, server};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub target: Target,

    /// Stop a kernel that runs this long, with cudaErrorLaunchTimeout [default: no limit]
    #[arg(long, value_name = "SECONDS")]
    kernel_timeout: Option<f64>,

    /// Whether a kernel faults one byte past an allocation, or may reach into its padding as on a real card [default: exact]
    #[arg(long, value_parser = ["exact", "hardware"])]
    bounds: Option<String>,

    /// Whether events and clock() give the time that passes, or the time that the card would take [default: wall]
    #[arg(long, value_parser = ["wall", "simulated"])]
    timing: Option<String>,

    /// A program, or a .cu file to compile first, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,
}

/// A program that is ready to be run, perhaps several times.
pub struct Program {
    layout: Layout,
    path: PathBuf,
    /// Where its executable is, if it has been compiled.
    folder: Option<TempDir>,
    host_lines: bool,
    /// Dropped last: only once the folder has gone can a signal kill us.
    signals: Signals,
}

impl Program {
    /// If it has to be compiled, its host code gets line information too.
    pub fn with_host_lines(self) -> Program {
        Program { host_lines: true, ..self }
    }
}

impl Run {
    /// Returns once the program has ended and all that was made for it is gone.
    pub fn run(self) -> Result<ExitStatus> {
        let observe = self.timing.is_some().then(|| self.with_timing(Observe::default()).to_string());
        let variables = observe.map(|list| (OBSERVE_VARIABLE, list.into())).into_iter().collect();
        self.run_with(&mut self.program()?, variables)
    }

    fn with_timing(&self, observe: Observe) -> Observe {
        Observe { simulated_timing: self.timing.as_deref() == Some("simulated"), ..observe }
    }

    pub fn program(&self) -> Result<Program> {
        let path = self.command.first().context("no program was given")?.into();
        Ok(Program { layout: Layout::find()?, path, folder: None, host_lines: false, signals: Signals::hold() })
    }

    /// A report's file that cannot be written is better found before the program has run. What it holds stays until then.
    pub fn can_write(&self, path: &Path) -> Result<()> {
        let program = Path::new(&self.command[0]);
        let same_file = matches!((path.canonicalize(), program.canonicalize()), (Ok(a), Ok(b)) if a == b);
        ensure!(path != program && !same_file, "{} is the program itself", path.display());
        let opened = File::options().append(true).create(true).open(path);
        opened.map(drop).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Runs it so that its sessions observe, and then shows `visit` all that they were told.
    pub fn observed(&self, program: &mut Program, observe: Observe, visit: impl FnMut(Report)) -> Result<ExitStatus> {
        ensure!(!observe.profile || self.timing.as_deref() != Some("wall"), "a profile's times are always simulated");
        let (reports, observe) = (private_folder()?, self.with_timing(observe));
        let variables = vec![(OBSERVE_VARIABLE, observe.to_string().into()), (REPORTS_VARIABLE, reports.path().into())];
        let status = self.run_with(program, variables)?;
        simgpu::read_reports(reports.path(), visit)?;
        Ok(status)
    }

    fn run_with(&self, program: &mut Program, extra: Variables) -> Result<ExitStatus> {
        let Program { layout, path, folder, host_lines, signals } = program;
        let timeout = self.kernel_timeout.map(|seconds| format!("--kernel-timeout={seconds}"));
        let settings: Vec<String> =
            timeout.into_iter().chain(self.bounds.iter().map(|kind| format!("--bounds={kind}"))).collect();
        let daemon;
        let mut receipts = None;
        let mut variables = if let Some(server) = self.target.server.address()? {
            ensure!(settings.is_empty(), "{server} has its own settings: give {} to simgpud", settings.join(" "));
            receipts = Some(private_folder()?);
            environment::variables(layout, &self.target, Daemon::Shared(&server))?
        } else {
            ensure!(self.target.pool.is_none(), "only a server has pools: name one with --server");
            let mut simgpud = Command::new(layout.daemon()?);
            simgpud.args(self.target.devices.iter().map(|device| format!("--device={device}"))).args(settings);
            daemon = PrivateDaemon::start(signals.unblocked(&mut simgpud))?;
            environment::variables(layout, &self.target, Daemon::Private(daemon.address()))?
        };
        variables.extend(extra);
        variables.extend(receipts.iter().map(|folder| (RECEIPTS_VARIABLE, folder.path().into())));

        if path.extension().is_some_and(|extension| extension == "cu") {
            path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
            let folder = folder.insert(private_folder()?).path();
            let executable = folder.join(Path::new(path.file_name().unwrap_or_default()).with_extension("out"));
            let mut compile = compiler::command(layout, path, &executable)?;
            compile.args(host_lines.then_some("-g"));
            // A compiler that is interrupted leaves its temporary files.
            compile.envs(variables.clone()).env("TMPDIR", folder).stdin(Stdio::null());
            let status = signals.run(&mut compile)?;
            if !status.success() {
                return Ok(status);
            }
            *path = executable;
        }
        let status = signals.run(Command::new(&path).args(&self.command[1..]).envs(variables.clone()))?;
        if let Some(folder) = receipts {
            simgpu::close_abandoned_sessions(folder.path(), || server::options(&variables));
        }
        needs::explain(path, status);
        Ok(status)
    }
}

fn private_folder() -> Result<TempDir> {
    Ok(tempfile::Builder::new().prefix("simgpu-").permissions(Permissions::from_mode(0o700)).tempdir()?)
}
