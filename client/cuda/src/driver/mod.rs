//! The driver API.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and arguments are CUDA's")]

mod error;

pub use self::error::failed;
use crate::exports::Export;

pub fn exports() -> impl Iterator<Item = &'static Export> {
    [error::EXPORTS].into_iter().flatten()
}

/// Functions that differ from one of the runtime's in name alone.
const SAME: &[(&str, &str)] = &[("cuDriverGetVersion", "cudaDriverGetVersion")];

pub fn same_as(name: &str) -> Option<&'static str> {
    SAME.iter().find(|(driver, _)| *driver == name).map(|(_, runtime)| *runtime)
}
