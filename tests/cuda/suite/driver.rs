//! The driver API, through `programs/driver.cu`.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::support::Compiler::{self, Nvcc12, Nvcc13};
use crate::support::{Daemon, Finished, built, finish, run, source, start};

/// The names that start with `prefix` in some C or Rust.
fn names<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(move |word| word.starts_with(prefix))
}

fn program(compiler: Compiler, flags: &[&str]) -> Option<PathBuf> {
    let table = fs::read_to_string(source("client/cuda/src/driver/error.rs")).unwrap();
    let errors: String = names(&table, "CUDA_ERROR_").map(|name| format!("NAMED({name})")).collect();
    compiler.build("driver", &[&["-lcuda", &format!("-DERRORS={errors}")], flags].concat())
}

fn passes(compiler: Compiler, flags: &[&str]) {
    let Some(program) = program(compiler, flags) else { return };
    let finished = finish(&mut run(&["--device", "k20x:2"], program)).expect_success();
    let said: Vec<_> = finished.stderr.lines().filter(|line| line.starts_with("simgpu: ")).collect();
    assert!(said.len() == 3 && said[2] == "simgpu: cuIpcGetMemHandle is not supported", "{finished:?}");
}

#[test]
fn nvcc13() {
    passes(Nvcc13, &[]);
}

#[test]
fn nvcc12_with_per_thread_streams() {
    passes(Nvcc12, &["--default-stream=per-thread", "-DCUDA_API_PER_THREAD_DEFAULT_STREAM"]);
}

#[test]
fn an_archive_of_relocatable_code_links() {
    let (Some(program), Some(nvcc)) = (program(Nvcc13, &[]), Nvcc13.path()) else { return };
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    fs::write(folder.path().join("twice.cu"), r#"extern "C" __device__ int twice(int x) { return 2 * x; }"#).unwrap();
    let script = r#""$0" -lib -rdc=true twice.cu -o libtwice.a && "$1" link libtwice.a"#;
    let mut shell = run(&["--device", "k20x:2"], "sh");
    finish(shell.args(["-c", script]).args([nvcc, program]).current_dir(&folder)).expect_success();
}

#[test]
fn questions_need_no_round_trip() {
    let Some(program) = program(Nvcc13, &[]) else { return };
    let daemon = Daemon::start(&[]);
    let mut asking = run(&["--server", &daemon.address], program);
    let (asking, line) = start(asking.arg("questions").stdin(Stdio::piped()).stderr(Stdio::piped()));
    assert_eq!(line, "loaded");
    drop(daemon);
    Finished::from(asking.wait_with_output().unwrap()).expect_success();
}

#[test]
fn a_program_that_will_compile_its_kernels_is_told_a_capability_that_compilers_know() {
    let Some(with_kernels) = program(Nvcc13, &[]) else { return };
    let told = |options: &[&str], program: &str, arguments: &[&str]| {
        finish(run(options, program).args(arguments)).expect_quiet()
    };
    let compiled = |options| told(options, with_kernels.to_str().unwrap(), &["capability"]);
    let script = "import ctypes as c; d, x, y = c.CDLL('libcuda.so'), c.c_int(), c.c_int(); d.cuInit(0); \
                  d.cuDeviceComputeCapability(c.byref(x), c.byref(y), 0); print(x.value, y.value)";
    let compiling = |options| told(options, "python3", &["-c", script]);
    assert_eq!([compiled(&[]), compiling(&[])], ["3 5\n", "7 5\n"]);
    assert_eq!(compiled(&["--compute-capability", "6.1"]), "6 1\n");
    assert_eq!(compiling(&["--compute-capability", "native"]), "3 5\n");
    assert!(finish(&mut run(&["--compute-capability", "75"], "true")).stderr.contains("such as 7.5"));
}

#[test]
fn every_function_in_nvidias_header_is_exported() {
    let symbols = finish(Command::new("nm").args(["-D", "--defined-only"]).arg(built("libcuda.so.1"))).expect_quiet();
    let ours: BTreeSet<_> = names(&symbols, "cu").collect();
    for nvcc in [Nvcc12, Nvcc13].into_iter().filter_map(Compiler::path) {
        // This shows every version of each function.
        let mut preprocess = Command::new(nvcc);
        preprocess.args(["-E", "-x", "c", "-D__CUDA_API_VERSION_INTERNAL", "-include", "cuda.h", "/dev/null"]);
        let header = finish(&mut preprocess).expect_success().stdout;
        let declared = header.split("CUresult").skip(1).filter_map(|rest| rest.split_once('('));
        let theirs: BTreeSet<_> = declared.map(|(name, _)| name.trim()).filter(|name| name.starts_with("cu")).collect();
        assert!(theirs.len() > 400);
        assert_eq!(theirs.difference(&ours).collect::<Vec<_>>(), [&""; 0], "missing from faces/driver.txt");
    }
}
