//! The runtime API, through the programs in `programs/`.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};

use simgpu::CudaCode;

use crate::support::Compiler::{self, Clang, Nvcc12, Nvcc13};
use crate::support::{Daemon, Finished, built, finish, run, start};

/// Declares tests that each run twice, with the program built by nvcc 12 and by nvcc 13.
macro_rules! with_each_nvcc {
    ($($test:ident: $program:literal $flags:expr => $check:expr;)*) => {$(
        mod $test {
            use super::*;

            fn test(compiler: Compiler) {
                compiler.build($program, &$flags).as_deref().map($check);
            }

            #[test]
            fn nvcc12() {
                test(Nvcc12);
            }

            #[test]
            fn nvcc13() {
                test(Nvcc13);
            }
        }
    )*};
}

with_each_nvcc! {
    abi: "abi" [&errors()] => passes;
    memory: "memory" [] => passes;
    streams: "streams" [] => passes;
    per_thread_streams: "streams" ["--default-stream=per-thread"] => passes;
    launch: "launch" [] => launches;
    machine_code_only: "memory" ["-gencode=arch=compute_75,code=sm_75"] => passes;
    devices: "devices" [] => several_devices;
    faults: "faults" [] => faults_are_named_once_and_the_daemon_serves_on;
    process: "process" [] => survives_exit_and_fork;
    lost_daemon: "process" [] => a_dead_daemon_is_an_error;
}

fn errors() -> String {
    CudaCode::ALL.iter().fold("-DERRORS=".to_owned(), |flag, code| format!("{flag}NAMED({})", code.name()))
}

fn passes(program: &Path) {
    assert_eq!(finish(&mut run(&[], program)).expect_quiet(), "");
}

fn launches(program: &Path) {
    assert_eq!(finish(&mut run(&[], program)).expect_quiet(), "before\n1 2.500000 1099511627776 x\nafter\n");
}

fn several_devices(program: &Path) {
    let three = || run(&["--device", "gtx480", "--device", "k20x:2"], program);
    finish(&mut three()).expect_quiet();
    for (visible, multiprocessors) in
        [("2,0", "cudaSuccess: 14 15"), ("0,7,1", "cudaSuccess: 15"), ("", "cudaErrorNoDevice:")]
    {
        assert_eq!(finish(three().arg("list").env("CUDA_VISIBLE_DEVICES", visible)).expect_quiet(), multiprocessors);
    }
}

fn faults_are_named_once_and_the_daemon_serves_on(program: &Path) {
    let daemon = Daemon::start(&["--kernel-timeout", "2"]);
    for (fault, words) in [
        ("overrun", &["store", "37", "faults.cu:8"][..]),
        ("misaligned", &["store", "37"]),
        ("wild", &["store", "37", "0xdead0000"]),
        ("endless", &["endless", "thread"]),
        ("assert", &["doubt", "threadIdx.x != 37"]),
        ("blocking", &["store", "37"]),
    ] {
        let mut command = run(&["--server", &daemon.address], program);
        command.arg(fault).env("CUDA_LAUNCH_BLOCKING", if fault == "blocking" { "1" } else { "0" });
        let Finished { stdout, stderr, .. } = finish(&mut command).expect_success();
        assert!(stdout.is_empty() && stderr.matches("simgpu: ").count() == 1, "{fault}: {stdout}{stderr}");
        assert!(words.iter().all(|word| stderr.contains(word)), "{fault}: {stderr}");
    }
}

fn survives_exit_and_fork(program: &Path) {
    let at = |moment| finish(run(&[], program).arg(moment)).expect_success();
    assert_eq!(at("exit").expect_quiet(), "destroyed\n");
    assert_eq!(at("reset").expect_quiet(), "unsynchronized\n");
    assert!(at("fork").stderr.contains("forked"));
    assert_eq!(at("unsupported").stderr, "simgpu: cudaIpcGetMemHandle is not supported\n");
}

fn a_dead_daemon_is_an_error(program: &Path) {
    let daemon = Daemon::start(&[]);
    let (waiting, line) = start(run(&["--server", &daemon.address], program).arg("wait").stderr(Stdio::piped()));
    assert_eq!(line, "waiting");
    drop(daemon);
    let stderr = Finished::from(waiting.wait_with_output().unwrap()).expect_success().stderr;
    assert!(stderr.contains("connection to simgpud"), "{stderr}");
}

#[test]
fn clang_launches_without_a_toolkit() {
    let Some(nvcc) = Nvcc13.path() else { return };
    // It still needs ptxas and fatbinary, which it looks for here.
    let tools = format!("-B{}", nvcc.parent().unwrap().display());
    let library = built("libcudart.so.13");
    let flags =
        ["--cuda-path=/nonexistent", "-nocudainc", "-nocudalib", "--offload-arch=sm_75", "--cuda-include-ptx=all"];
    let flags = [&flags[..], &["--cuda-feature=+ptx63", "-O2", &tools, library.to_str().unwrap()]].concat();
    Clang.build("no_toolkit", &flags).as_deref().map(passes);
}

#[test]
fn every_function_of_nvidias_runtime_is_exported() {
    let functions = |library: &Path| -> BTreeSet<String> {
        let symbols = finish(Command::new("nm").args(["-D", "--defined-only"]).arg(library)).expect_quiet();
        symbols.lines().filter_map(|line| Some(line.split_once(" T ")?.1.to_owned())).collect()
    };
    for (compiler, name) in [(Nvcc12, "libcudart.so.12"), (Nvcc13, "libcudart.so.13")] {
        let Some(nvcc) = compiler.path() else { continue };
        // The names include their symbol versions.
        let (theirs, ours) = (functions(&nvcc.with_file_name("../lib").join(name)), functions(&built(name)));
        assert!(theirs.len() > 400);
        assert_eq!(theirs.difference(&ours).collect::<Vec<_>>(), [""; 0], "missing from faces/runtime.txt");
    }
}
