//! `simgpud` as its clients see it.

mod access;
mod admin;
mod cache;
mod config;
mod connections;
mod faults;
mod frames;
mod grpcurl;
mod host_memory;
mod kernels;
mod loadtest;
mod memory;
mod pools;
mod process;
mod promises;
mod quotas;
mod rogue;
mod sessions;
mod streams;

use std::process::{Command, Stdio};

use simgpu_server_tests::{Client, assert_fails, program};

const STORE: &str = "_Z5storePj";

fn assert_serves(client: &mut Client) {
    let number = client.malloc(4);
    client.launch(0, "append", &[number, 5]);
    assert_eq!(client.read_u32(0, number), 5);
}

/// Runs `simgpud` to its end. Gives what it printed or, if it failed, what it said.
fn simgpud(arguments: &[&str]) -> Result<String, String> {
    let mut daemon = Command::new(program("simgpud"));
    let output = daemon.args(["--private", "--cache-mib", "0"]).args(arguments).stdin(Stdio::null()).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() || stdout.is_empty());
    if output.status.success() { Ok(stdout) } else { Err(stderr) }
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
