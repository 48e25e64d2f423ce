//! The driver API. Each function converts its arguments and calls the runtime's, which hold the logic.
//!
//! One that has a runtime function's very arguments is only a row in [`same`]. The first versions of those that took
//! 32-bit addresses are refused.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and arguments are CUDA's")]

pub mod context;
mod copy;
mod device;
mod entry;
mod error;
pub mod function;
pub mod graph;
mod image;
pub mod launch;
mod legacy;
mod library;
mod link;
mod log;
mod memory;
pub mod module;
pub mod owner;
pub mod pointer;
mod same;
mod stream;
pub mod volume;

use simgpu::{CudaCode, Result};

pub use self::error::failed;
pub use self::same::same;
use crate::exports::Export;
use crate::state::Gpus;

const NOT_INITIALIZED: &str = "cuInit has not been called";

pub fn exports() -> impl Iterator<Item = &'static Export> {
    [
        context::EXPORTS,
        copy::EXPORTS,
        device::EXPORTS,
        entry::EXPORTS,
        error::EXPORTS,
        function::EXPORTS,
        graph::EXPORTS,
        launch::EXPORTS,
        legacy::EXPORTS,
        library::EXPORTS,
        link::EXPORTS,
        memory::EXPORTS,
        module::EXPORTS,
        pointer::EXPORTS,
        stream::EXPORTS,
        volume::EXPORTS,
    ]
    .into_iter()
    .flatten()
}

/// Refuses a function that must wait for `cuInit`, given the path of its implementation.
pub fn admit(function: &str) -> Result<()> {
    const ANY_TIME: [&str; 3] = ["::cudaDriverGetVersion", "::driver::entry::", "::driver::error::"];
    if Gpus::attempted() || ANY_TIME.iter().any(|part| function.contains(part)) {
        return Ok(());
    }
    Err(CudaCode::InitializationError.error(NOT_INITIALIZED))
}
