//! Compilers, built programs, and simgpu's own processes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, fs};

use simgpu::proto::READY_PREFIX;

const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

/// A path from the repository's root.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// A binary or a library that cargo has built.
pub fn built(name: &str) -> PathBuf {
    let path = env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "{} is missing: run `cargo build` first, or `make test`", path.display());
    path
}

/// Where `scripts/setup` installs.
pub fn tools() -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME").map_or(env::home_dir().unwrap().join(".cache"), PathBuf::from);
    env::var_os("SIMGPU_TOOLS").map_or(cache.join("simgpu-tools"), PathBuf::from)
}

/// Outside CI, a test without its tool is skipped, loudly.
pub fn installed(tool: PathBuf, name: &str) -> Option<PathBuf> {
    if !tool.is_file() {
        assert!(env::var("CI").as_deref() != Ok("true"), "{name} is missing");
        // Unlike `eprintln!`, this is not captured.
        let _ = writeln!(io::stderr(), "SKIPPED for want of {name}: run `scripts/setup test`");
        return None;
    }
    Some(tool)
}

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub enum Compiler {
    Nvcc12,
    Nvcc13,
    Clang,
}

impl Compiler {
    /// Where its variable says, or where `scripts/setup` puts it.
    pub fn path(self) -> Option<PathBuf> {
        let tools = tools();
        let (variable, usual) = match self {
            Self::Nvcc12 => ("NVCC12", tools.join("cuda12/bin/nvcc")),
            Self::Nvcc13 => ("NVCC", tools.join("cuda13/nvidia/cu13/bin/nvcc")),
            Self::Clang => ("CLANG", "/usr/bin/clang++-22".into()),
        };
        installed(env::var_os(variable).map_or(usual, PathBuf::from), &format!("{self:?} (${variable})"))
    }

    /// Builds `programs/NAME.cu` under `simgpu run`, as a user's Makefile would.
    pub fn build(self, name: &str, flags: &[&str]) -> Option<PathBuf> {
        Some(cached_build(&self.path()?, &source(&format!("tests/cuda/programs/{name}.cu")), flags))
    }
}

/// Builds once for each version of the compiler, the flags, the source and the headers beside it.
pub fn cached_build(compiler: &Path, file: &Path, flags: &[&str]) -> PathBuf {
    static BUILDS: Mutex<BTreeMap<PathBuf, Arc<OnceLock<()>>>> = Mutex::new(BTreeMap::new());
    let mut hasher = DefaultHasher::new();
    (compiler, compiler.metadata().unwrap().modified().unwrap(), flags, fs::read(file).unwrap()).hash(&mut hasher);
    let siblings = fs::read_dir(file.parent().unwrap()).unwrap().map(|entry| entry.unwrap().path());
    let headers = siblings.filter(|path| path.extension() == Some("h".as_ref()));
    // The command's own flags for nvcc are among its sources, and one program includes the benchmark's kernels.
    for path in headers.chain(["client/cli/src/environment.rs", "bench/accuracy/counted.h"].map(source)) {
        fs::read(path).unwrap().hash(&mut hasher);
    }
    let executable =
        Path::new(SCRATCH).join(format!("{}-{:016x}", file.file_stem().unwrap().display(), hasher.finish()));

    let once = BUILDS.lock().unwrap().entry(executable.clone()).or_default().clone();
    once.get_or_init(|| {
        if !executable.exists() {
            let folder = tempfile::tempdir_in(SCRATCH).unwrap();
            let output = folder.path().join("program");
            finish(run(&[], compiler).arg(file).args(flags).arg("-o").arg(&output)).expect_success();
            fs::rename(output, &executable).unwrap();
        }
    });
    executable
}

/// One of simgpu's binaries, cut off from the settings, tokens, jobs and caches of whoever runs the tests.
pub fn command(binary: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(binary);
    for (name, _) in env::vars_os() {
        if ["SIMGPU_", "SIMGPUD_", "CUDA_", "NVCC_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.env("XDG_CACHE_HOME", SCRATCH).env("XDG_STATE_HOME", SCRATCH).stdin(Stdio::null());
    command
}

/// `simgpu run OPTIONS -- PROGRAM`, killed if it hangs.
pub fn run(options: &[&str], program: impl AsRef<OsStr>) -> Command {
    subcommand("run", options, program)
}

/// Likewise for another command that takes a program.
pub fn subcommand(name: &str, options: &[&str], program: impl AsRef<OsStr>) -> Command {
    let mut command = command("timeout");
    command.args(["--signal=KILL", "300"]).arg(built("simgpu")).arg(name).args(options).arg("--").arg(program);
    command
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

pub fn finish(command: &mut Command) -> Finished {
    command.output().unwrap().into()
}

impl From<std::process::Output> for Finished {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Finished {
    #[track_caller]
    pub fn expect_success(self) -> Self {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self
    }

    /// It succeeded, and neither the loader nor simgpu had anything to say. Gives its stdout.
    #[track_caller]
    pub fn expect_quiet(self) -> String {
        let finished = self.expect_success();
        assert_eq!(finished.stderr, "");
        finished.stdout
    }
}

/// Starts `command`, and returns once it has printed a line.
pub fn start(command: &mut Command) -> (Child, String) {
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    (child, line.trim_end().to_owned())
}

/// A shared simgpud on a loopback port, killed when this is dropped.
pub struct Daemon {
    pub child: Child,
    pub address: String,
}

impl Daemon {
    pub fn start(options: &[&str]) -> Self {
        let mut daemon = command(built("simgpud"));
        if !options.contains(&"--listen") {
            daemon.args(["--listen", "127.0.0.1:0"]);
        }
        let (child, line) = start(daemon.args(options).stderr(Stdio::null()));
        Self { child, address: line.strip_prefix(READY_PREFIX).expect("simgpud did not start").to_owned() }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
