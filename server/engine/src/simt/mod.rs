//! Runs compiled kernels. It owns no threads: workers lend theirs to [`Grid::work`].

#![allow(unsafe_code)]

mod access;
mod barriers;
mod blocks;
mod dealer;
mod grid;
mod helper;
mod kernel;
mod log;
mod pages;
mod runner;
mod tally;
mod warps;
mod workspace;

pub use grid::{Grid, Progress};
pub use kernel::Kernel;
