//! The compute capability that CUDA's C interfaces report.

use std::fmt;
use std::str::FromStr;

use crate::{CudaCode, Error};

/// The environment variable that holds a [`Capability`]. [`Device::properties`](crate::Device::properties) ignores it.
pub const CAPABILITY_VARIABLE: &str = "SIMGPU_COMPUTE_CAPABILITY";

/// A compute capability to report, written `native` or `X.Y`. It changes nothing about what a card can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capability {
    /// Each card's own.
    Native,
    /// This major and minor number, for every card.
    Fixed(u32, u32),
}

impl FromStr for Capability {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.split_once('.').map(|(major, minor)| (major.parse(), minor.parse())) {
            Some((Ok(major @ 1..100), Ok(minor @ 0..10))) => Ok(Self::Fixed(major, minor)),
            None if text == "native" => Ok(Self::Native),
            _ => Err(CudaCode::InvalidValue.error(format!("{text:?} is neither `native` nor X.Y, such as 7.5"))),
        }
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Native => f.write_str("native"),
            Self::Fixed(major, minor) => write!(f, "{major}.{minor}"),
        }
    }
}
