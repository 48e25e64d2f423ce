//! What a session asks to observe, as a list of words.

use std::fmt;
use std::str::FromStr;

use crate::v1::Observe;
use crate::{CudaCode, Error};

impl Observe {
    /// Whether kernels are counted, and time is the card's.
    pub fn counts(self) -> bool {
        self.profile || self.simulated_timing
    }

    /// Whether work that is queued now goes into a profile.
    pub fn records(self) -> bool {
        self.profile && !self.paused
    }

    pub fn any(self) -> bool {
        self.counts() || self.check
    }

    fn switches(&mut self) -> [(&'static str, &mut bool); 4] {
        let Observe { profile, check, simulated_timing, paused } = self;
        [("profile", profile), ("check", check), ("timing", simulated_timing), ("paused", paused)]
    }
}

/// Such as `profile,check`.
impl FromStr for Observe {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self, Error> {
        let mut observe = Observe::default();
        for word in list.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            let unknown = || {
                CudaCode::InvalidValue.error(format!("cannot observe {word:?}: name profile, check, timing or paused"))
            };
            *observe.switches().into_iter().find(|switch| switch.0 == word).ok_or_else(unknown)?.1 = true;
        }
        Ok(observe)
    }
}

impl fmt::Display for Observe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<_> =
            { *self }.switches().into_iter().filter(|switch| *switch.1).map(|switch| switch.0).collect();
        f.write_str(&words.join(","))
    }
}
