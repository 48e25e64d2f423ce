//! The profiler, through `simgpu profile` and the SDK.

mod counters;
mod published;
mod reports;
mod sdk;

use std::ffi::OsStr;
use std::process::Command;

use serde_json::Value;

use crate::support::{finish, subcommand};

fn profile(options: &[&str], program: impl AsRef<OsStr>) -> Command {
    subcommand("profile", options, program)
}

/// The `devices` that `--json` writes.
fn profiled(options: &[&str], program: impl AsRef<OsStr>, arguments: &[&str]) -> Vec<Value> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let options = [options, &["--json", file.path().to_str().unwrap()]].concat();
    finish(profile(&options, program).args(arguments)).expect_success();
    let report: Value = serde_json::from_reader(file.reopen().unwrap()).unwrap();
    report["devices"].as_array().unwrap().clone()
}

/// Each of a device's kernels with this name, in the order of their launches.
fn kernels<'a>(device: &'a Value, name: &'a str) -> impl Iterator<Item = &'a Value> {
    device["kernels"].as_array().unwrap().iter().filter(move |kernel| kernel["name"] == name)
}

#[track_caller]
fn kernel<'a>(device: &'a Value, name: &'a str) -> &'a Value {
    kernels(device, name).next().unwrap_or_else(|| panic!("{name} is not in the profile"))
}

/// A metric or an event of a kernel or a line.
#[track_caller]
fn value(of: &Value, name: &str) -> f64 {
    of["metrics"][name].as_f64().or(of["events"][name].as_f64()).unwrap_or_else(|| panic!("there is no {name} in {of}"))
}

#[track_caller]
fn assert_values(of: &Value, expected: &[(&str, f64)], tolerance: f64) {
    for &(name, expected) in expected {
        let found = value(of, name);
        assert!(
            (found - expected).abs() <= tolerance * expected,
            "{name} of {} is {found}, not {expected}",
            of["name"]
        );
    }
}
