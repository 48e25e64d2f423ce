//! Oracles for the front end, the interpreter and the JIT. `docs/ptx.md` describes the test files.

pub mod accuracy;
mod backend;
mod element;
pub mod generate;
mod host;
pub mod program;
pub mod table;

pub use backend::{Argument, Backend, Launch, Outcome};

/// A test's failure, as the text to show.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;
pub type Result<T> = std::result::Result<T, Failure>;

fn all_passed(failures: Vec<String>) -> Result<()> {
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}
