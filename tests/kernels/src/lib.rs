//! Oracles for the front end, the interpreter and the JIT. `docs/ptx.md` describes the test files.

pub mod accuracy;
pub mod answers;
mod backend;
pub mod card;
mod element;
pub mod generate;
mod host;
pub mod program;
pub mod seeds;
pub mod sweep;
pub mod table;

use std::path::{Path, PathBuf};

pub use backend::{Argument, Backend, Launch, Outcome, Target};

/// A test's failure, as the text to show.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;
pub type Result<T> = std::result::Result<T, Failure>;

/// A path from this package's folder, which cargo names to the programs that it runs.
pub fn folder(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into())).join(name)
}

/// The name and the text of each file in a folder.
pub fn files(name: &str) -> Result<Vec<(String, String)>> {
    let mut files = Vec::new();
    for entry in folder(name).read_dir()? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        files.push((name, std::fs::read_to_string(path)?));
    }
    files.sort();
    Ok(files)
}

fn all_passed(failures: Vec<String>) -> Result<()> {
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}
