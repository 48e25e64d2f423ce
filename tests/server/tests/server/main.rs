//! `simgpud` as its clients see it.

mod cache;
mod faults;
mod grpcurl;
mod host_memory;
mod kernels;
mod memory;
mod process;
mod sessions;
mod streams;

use std::fmt::Debug;

use simgpu_proto::{CudaCode, Error};

const STORE: &str = "_Z5storePj";

/// Checks an error's code, and that its message has each of `words`.
#[track_caller]
fn assert_fails<T: Debug>(result: Result<T, Error>, code: CudaCode, words: &[&str]) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.code(), code, "{error}");
    assert!(words.iter().all(|word| error.message.contains(word)), "{error} lacks one of {words:?}");
    error
}

/// A field of a process's status, or `None` once it has been reaped.
fn status(process: i32, field: &str) -> Option<String> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned()))
}

fn is_running(process: i32) -> bool {
    status(process, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

fn signal(process: i32, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(process).unwrap(), signal).unwrap();
}
