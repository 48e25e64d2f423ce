//! `simgpu check`, on the programs in `checked/`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::Compiler::{Nvcc12, Nvcc13};
use crate::support::{Finished, built, cached_build, command, finish, source, subcommand};

fn build(name: &str) -> Option<PathBuf> {
    build_with(name, &[])
}

fn build_with(name: &str, more: &[&str]) -> Option<PathBuf> {
    let flags = [&["-g", "-O1", "-std=c++17", "-Wno-deprecated-gpu-targets"], more].concat();
    Some(cached_build(&Nvcc13.path()?, &source(&format!("tests/cuda/checked/{name}.cu")), &flags))
}

/// What it printed, and its findings.
fn check(options: &[&str], program: &Path, arguments: &[&str]) -> (Finished, Vec<Value>) {
    let json = tempfile::NamedTempFile::new().unwrap();
    let options = [options, &["--json", json.path().to_str().unwrap()]].concat();
    let finished = finish(subcommand("check", &options, program).args(arguments));
    let report: Value = serde_json::from_reader(json).unwrap_or_else(|_| panic!("{finished:?}"));
    (finished, report["findings"].as_array().unwrap().clone())
}

/// What a case's comments say must be found.
#[derive(Default)]
struct Expected {
    kind: String,
    is_error: bool,
    lines: Vec<u64>,
}

fn cases() -> BTreeMap<String, Expected> {
    let text = fs::read_to_string(source("tests/cuda/checked/faulty.cu")).unwrap();
    let mut cases = BTreeMap::<String, Expected>::new();
    for (line, number) in text.lines().zip(1..) {
        let words: Vec<_> = line.split_whitespace().collect();
        for mark in words.windows(3).filter(|mark| ["bug:", "note:"].contains(&mark[0])) {
            let case = cases.entry(mark[1].to_owned()).or_default();
            (case.kind, case.is_error) = (mark[2].to_owned(), mark[0] == "bug:");
            case.lines.push(number);
        }
    }
    assert_eq!(cases.len(), text.matches("\nCASE(").count());
    cases
}

/// Says what is wrong with the checker's answers to a case and to its twin.
fn judge(program: &Path, name: &str, expected: &Expected) -> Option<String> {
    let (faulty, findings) = check(&[], program, &[name]);
    let names = |finding: &Value, line: &u64| {
        let sites = finding["sites"].as_array().unwrap();
        sites.iter().any(|site| site["line"] == *line && site["file"].as_str().unwrap().ends_with("faulty.cu"))
    };
    let found = |it: &Value| it["kind"] == *expected.kind && expected.lines.iter().all(|line| names(it, line));
    let stray = |it: &Value| it["kind"] != *expected.kind && it["severity"] == "error";
    let status = faulty.status.code() == Some(expected.is_error.into());
    if !findings.iter().any(found) || findings.iter().any(stray) || !status || faulty.stdout != "done\n" {
        return Some(format!("{name}: {}\n{}{}", faulty.status, faulty.stdout, faulty.stderr));
    }
    let (fixed, findings) = check(&[], program, &[name, "fixed"]);
    (!findings.is_empty() || !fixed.status.success()).then(|| format!("{name}, fixed:\n{}", fixed.stderr))
}

#[test]
fn each_bug_is_found_on_its_lines_and_its_twin_is_clean() {
    build("faulty").into_iter().for_each(judge_every_case);
}

#[test]
fn so_it_is_in_a_debug_build() {
    build_with("faulty", &["-G"]).into_iter().for_each(judge_every_case);
}

fn judge_every_case(program: PathBuf) {
    let cases = Vec::from_iter(cases());
    let wrong: Vec<String> = std::thread::scope(|scope| {
        let judge_all = |some: &[(String, Expected)]| -> Vec<String> {
            some.iter().filter_map(|(name, expected)| judge(&program, name, expected)).collect()
        };
        let threads: Vec<_> = cases.chunks(10).map(|some| scope.spawn(move || judge_all(some))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_finding_names_its_threads_its_address_and_its_lines() {
    let Some(program) = build("faulty") else { return };
    let (finished, findings) = check(&[], &program, &["reverse"]);
    let [race] = &findings[..] else { panic!("{}", finished.stderr) };
    assert_eq!(race["address"], "0x80");
    for part in [
        "========= Error: race in shared memory, in kernel reverse<false>\n",
        "byte 128 of `tile`",
        "read by thread (31,0,0) in block (0,0,0) at ",
        "write by thread (32,0,0) in block (0,0,0) at ",
        " | data[t] = tile[63 - t];",
        "========= ERROR SUMMARY: 1 error\n",
    ] {
        assert!(finished.stderr.contains(part), "{part} is not in\n{}", finished.stderr);
    }
    assert!(check(&["--ignore", "race,leak"], &program, &["reverse"]).0.status.success());
}

#[test]
fn a_source_file_is_compiled_with_the_lines_of_its_host_code() {
    let Some(nvcc) = Nvcc13.path() else { return };
    let mut check = command(built("simgpu"));
    check.env("NVCC", nvcc).current_dir(source("tests/cuda/checked")).args(["check", "careless.cu"]);
    let Finished { status, stdout, stderr } = finish(&mut check);
    assert_eq!((status.code(), &*stdout), (Some(1), "done\n"), "{stderr}");
    for part in ["allocation by the host at careless.cu:8\n", "by the host at careless.cu:10\n", "SUMMARY: 2 errors\n"]
    {
        assert!(stderr.contains(part), "{part} is not in\n{stderr}");
    }
}

#[track_caller]
fn is_clean(program: Option<PathBuf>, arguments: &[&str]) {
    let Some(program) = program else { return };
    let finished = check(&[], &program, arguments).0.expect_success();
    assert_eq!(finished.stderr, "========= ERROR SUMMARY: 0 errors\n");
}

#[test]
fn right_programs_are_clean() {
    is_clean(build("right"), &[]);
    is_clean(build_with("right", &["-G"]), &[]);
}

#[test]
fn a_long_wait_for_the_host_is_no_deadlock() {
    std::thread::scope(|scope| {
        scope.spawn(|| is_clean(build("right"), &["pinned"]));
        is_clean(build("right"), &["device"]);
    });
}

#[test]
fn thrust_is_clean_with_nvcc12() {
    is_clean(Nvcc12.build("thrust", &[]), &[]);
}

#[test]
fn thrust_is_clean_with_nvcc13() {
    is_clean(Nvcc13.build("thrust", &[]), &[]);
}
