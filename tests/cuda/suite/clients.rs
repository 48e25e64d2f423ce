//! Libraries that others wrote over the driver API. `make conformance` runs those that take longer to install.

use crate::support::{finish, installed, run, source, tools};

/// Runs a program from `tests/clients/` with the Python that has its library, and gives what it prints.
fn python(library: &str) -> Option<String> {
    let python = installed(tools().join(library).join("bin/python"), library)?;
    let mut command = run(&[], python);
    command.arg(source(&format!("tests/clients/with_{library}.py"))).env("CUDA_HOME", tools().join("toolkit12"));
    // tinygrad compiles with an nvcc on the path, which `run` finds here.
    Some(finish(command.env("SIMGPU_TOOLS", tools())).expect_quiet())
}

#[test]
fn numba() {
    python("numba").inspect(|target| assert_eq!(target, "Built-in\n"));
}

#[test]
fn tinygrad() {
    python("tinygrad").inspect(|device| assert_eq!(device, "CUDA\n"));
}

#[test]
fn nvrtc_keeps_the_ptx_in_its_cubins() {
    let toolkit = tools().join("toolkit12");
    let Some(nvrtc) = installed(toolkit.join("lib/libnvrtc.so.12"), "NVRTC") else { return };
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let script = r#"cc "$0" -I "$1/include" "$2" -Wl,-rpath,"$1/lib" -lcuda -ldl && ./a.out"#;
    let mut shell = run(&[], "sh");
    shell.args(["-c", script]).args([source("tests/cuda/programs/nvrtc.c"), toolkit, nvrtc]);
    finish(shell.current_dir(&folder)).expect_quiet();
}
