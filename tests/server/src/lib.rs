//! Starts a real `simgpud`, and speaks its protocol with no SDK between.
//!
//! It runs the programs that `cargo build --workspace` left in the target folder.

mod client;
mod daemon;

use std::time::{Duration, Instant};

pub use client::{Client, Connection, KEY, Pending};
pub use daemon::{Daemon, program};

/// Only a test that has already failed waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The kernels that the tests launch.
pub const KERNELS: &str = include_str!("kernels.ptx");

/// Waits for something that another process does.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
