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

    pub fn any(self) -> bool {
        self.counts() || self.check
    }

    fn switches(&mut self) -> [(&'static str, &mut bool); 3] {
        [("profile", &mut self.profile), ("check", &mut self.check), ("timing", &mut self.simulated_timing)]
    }
}

/// Such as `profile,check`.
impl FromStr for Observe {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self, Error> {
        let mut observe = Observe::default();
        for word in list.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            let unknown =
                || CudaCode::InvalidValue.error(format!("cannot observe {word:?}: name profile, check or timing"));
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
