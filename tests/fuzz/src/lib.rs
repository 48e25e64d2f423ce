//! Hostile input for each reader, and what must hold of it. `docs/fuzzing.md` describes the targets.
//!
//! Each module has a `check`, which panics on a finding, and `seeds`. Nothing here needs a fuzz engine.

pub mod image;
pub mod job;
pub mod ptx;
pub mod session;

use std::path::Path;

use rustix::time::{ClockId, clock_gettime};

/// Enough for the largest kernel that a few kilobytes can inline their way to, in an instrumented build.
const PATIENCE_SECONDS: i64 = 20;

/// The CPU time that this process has used. A busy machine does not add to it.
pub fn cpu_seconds() -> i64 {
    clock_gettime(ClockId::ProcessCPUTime).tv_sec
}

/// Runs `check` as a fuzz target does, to which a slow input is a finding too.
pub fn promptly<T>(check: impl FnOnce() -> T) {
    let start = cpu_seconds();
    check();
    assert!(cpu_seconds() - start <= PATIENCE_SECONDS, "the input took more than {PATIENCE_SECONDS} s");
}

/// The texts of the files with this extension in a folder of the repository.
fn texts(folder: &str, extension: &str) -> Vec<String> {
    let package = std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    let entries = Path::new(&package).join("../..").join(folder).read_dir().expect("the repository has the folder");
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|own| own == extension));
    paths.sort();
    paths.iter().map(|path| std::fs::read_to_string(path).expect("the file is text")).collect()
}
