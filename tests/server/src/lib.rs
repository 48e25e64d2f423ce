//! Starts a real `simgpud`, and speaks its protocol with no SDK between.
//!
//! It runs the programs that `cargo build --workspace` left in the target folder.

mod client;
mod daemon;
mod load;

use std::fmt::Debug;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use simgpu_proto::{CudaCode, Error};

pub use client::{Client, Connection, KEY, Pending};
pub use daemon::{Daemon, fill_disk, program};
pub use load::{Load, Shape, cpu_time, race};

/// Only a test that has already failed waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The kernels that the tests launch.
pub const KERNELS: &str = include_str!("kernels.ptx");

/// Checks an error's code, and that its message has each of `words`.
#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T, Error>, code: CudaCode, words: &[&str]) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.code(), code, "{error}");
    assert!(words.iter().all(|word| error.message.contains(word)), "{error} lacks one of {words:?}");
    error
}

/// Says what a test leaves out. Unlike `eprintln!`, this is not captured.
pub fn not_tested(what: &str) {
    let _ = writeln!(io::stderr(), "NOT TESTED: {what}");
}

/// Waits for something that another process does.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
