//! Programs that were built with no thought of simgpu.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::Compiler::{self, Nvcc12, Nvcc13};
use crate::support::{command, finish, run, source};

fn plain_nvcc(compiler: Compiler, flags: &[&str], program: &Path) -> Option<()> {
    let mut nvcc = command(compiler.path()?);
    finish(nvcc.arg(source("examples/saxpy.cu")).args(flags).arg("-o").arg(program)).expect_success();
    Some(())
}

/// The program fails, and simgpu says one thing, with these words in it.
#[track_caller]
fn is_explained(program: &Path, words: &[&str]) {
    let finished = finish(&mut run(&[], program));
    let ours: Vec<_> = finished.stderr.lines().filter(|line| line.starts_with("simgpu: ")).collect();
    assert!(!finished.status.success() && ours.len() == 1, "{finished:?}");
    assert!(words.iter().all(|word| ours[0].contains(word)), "{finished:?}");
}

fn runs_until_it_is_stripped(compiler: Compiler, flags: &[&str]) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = folder.path().join("a.out");
    let Some(()) = plain_nvcc(compiler, flags, &program) else { return };
    let printed = finish(run(&[], "sh").args(["-c", "./a.out && true"]).current_dir(&folder)).expect_quiet();
    assert_eq!(printed, "SAXPY on Tesla K20X: 1048576 of 1048576 results are right\n");

    finish(Command::new("strip").arg(&program)).expect_quiet();
    is_explained(&program, &["a.out", "stripped", "-cudart shared"]);
}

#[test]
fn nvcc12_without_pie() {
    runs_until_it_is_stripped(Nvcc12, &["-Xcompiler=-no-pie"]);
}

#[test]
fn nvcc13() {
    runs_until_it_is_stripped(Nvcc13, &[]);
}

#[test]
fn machine_code_alone_is_explained() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = folder.path().join("a.out");
    let Some(()) = plain_nvcc(Nvcc13, &["-gencode=arch=compute_75,code=sm_75"], &program) else { return };
    is_explained(&program, &["PTX", "-gencode"]);
}

#[test]
fn a_closed_library_is_explained_whether_or_not_it_is_installed() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    // The library stands in for cuBLAS, which starts by asking for a private table.
    let script = r#"
        echo 'int cuGetExportTable(void *, void *); int start(void) { void *t; return cuGetExportTable(&t, &t); }' |
            cc -shared -fPIC -Wl,-soname,libcublas.so.0 -xc - -lcuda -o libcublas.so.0 &&
        echo 'int start(void); int main(void) { return start() != 0; }' |
            cc -xc - -xnone libcublas.so.0 -Wl,-rpath,"$PWD""#;
    finish(run(&[], "sh").args(["-c", script]).current_dir(&folder)).expect_quiet();
    is_explained(&folder.path().join("a.out"), &["libcublas.so.0", "closed", "replace"]);
    fs::remove_file(folder.path().join("libcublas.so.0")).unwrap();
    is_explained(&folder.path().join("a.out"), &["libcublas.so.0", "closed", "replace"]);
}
