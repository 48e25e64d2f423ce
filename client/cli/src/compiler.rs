//! Finds a CUDA compiler, and builds one file with it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::layout::Layout;

const TOOLKIT_VARIABLES: [&str; 2] = ["CUDA_HOME", "CUDA_PATH"];
const USUAL_TOOLKITS: [&str; 2] = ["/usr/local/cuda", "/opt/cuda"];

pub fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

fn named_toolkits() -> impl Iterator<Item = PathBuf> {
    TOOLKIT_VARIABLES.into_iter().filter_map(env::var_os).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// An nvcc in a toolkit's folder: the user's before the one that `make` installed.
pub fn toolkit_nvcc(layout: &Layout) -> Option<PathBuf> {
    let toolkits = named_toolkits().chain(USUAL_TOOLKITS.map(PathBuf::from)).chain(layout.toolkits());
    toolkits.map(|toolkit| toolkit.join("bin/nvcc")).find(|nvcc| nvcc.is_file())
}

/// The command that builds `source` into `executable`, in a scratch folder. The environment has nvcc's other flags.
pub fn command(layout: &Layout, source: &Path, executable: &Path) -> Result<Command> {
    build(layout, source, executable, false)
}

/// Like [`command`], but makes PTX of the device code alone.
pub fn ptx_command(layout: &Layout, source: &Path, ptx: &Path) -> Result<Command> {
    build(layout, source, ptx, true)
}

fn build(layout: &Layout, source: &Path, output: &Path, ptx: bool) -> Result<Command> {
    let compiler = (env::var_os("NVCC").filter(|name| !name.is_empty()).map(PathBuf::from))
        .or_else(|| on_path("nvcc"))
        .or_else(|| toolkit_nvcc(layout))
        .or_else(|| on_path("clang++").or_else(|| on_path("clang++-22")))
        .context("found no CUDA compiler: set NVCC, or run `make` in simgpu's checkout, which installs nvcc")?;
    let mut command = Command::new(&compiler);
    if compiler.file_name().is_some_and(|name| name.to_string_lossy().contains("clang")) {
        command.args([
            "--offload-arch=sm_75",
            "--cuda-include-ptx=all",
            "-gline-tables-only",
            "-Wno-unknown-cuda-version",
        ]);
        // clang includes this header of cuRAND's for itself, and a toolkit from PyPI or conda comes without it.
        let scratch = output.parent().context("the output has no folder")?;
        fs::write(scratch.join("curand_mtgp32_kernel.h"), "")?;
        command.arg("-idirafter").arg(scratch);
        let toolkit = named_toolkits().next();
        command.args(toolkit.iter().map(|toolkit| format!("--cuda-path={}", toolkit.display())));
        let toolkit = toolkit.unwrap_or(USUAL_TOOLKITS[0].into());
        if ptx {
            command.args(["--cuda-device-only", "-S"]);
        } else {
            command.arg("-L").arg(toolkit.join("lib64")).arg("-L").arg(toolkit.join("lib")).arg("-lcudart");
        }
    } else {
        command.arg("-Wno-deprecated-gpu-targets").args(if ptx { &["-ptx", "-lineinfo"][..] } else { &[] });
    }
    // The program's stdout is the program's alone.
    command.arg("-O2").arg(source).arg("-o").arg(output).stdout(std::io::stderr());
    Ok(command)
}
