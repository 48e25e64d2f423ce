//! Holds the random kernels to a card's results. A record's line is a seed, a digest of its launch, and one of its results.

use std::ops::Range;

use crate::answers::{digest, question};
use crate::generate::{Sample, sample};
use crate::{Result, Target};

pub const RECORDED: Range<u64> = 0..400;

/// The kernel for `seed`, with exact instructions in place of those whose bits are a card's own.
fn exact(seed: u64) -> Sample {
    let mut sample = sample(seed);
    for approximate in ["ex2.approx.ftz", "lg2.approx", "sin.approx"] {
        sample.ptx = sample.ptx.replace(approximate, "cvt.rmi.f32");
    }
    sample
}

fn asked(seed: u64, sample: &Sample) -> String {
    format!("{seed} {:08x} ", question(&[&sample.ptx], &sample.launch) as u32)
}

pub fn record(seed: u64, target: &dyn Target) -> Result<String> {
    let sample = exact(seed);
    let results = target.launch(&[&sample.ptx], &sample.launch)?.finished()?;
    Ok(format!("{}{:08x}", asked(seed, &sample), digest(&results.concat()) as u32))
}

/// The seed of a line, and whether the generator still makes the kernel that the card ran.
pub fn read(line: &str) -> Result<(u64, bool)> {
    let seed = line.split(' ').next().unwrap_or_default().parse()?;
    Ok((seed, line.starts_with(&asked(seed, &exact(seed)))))
}

pub fn check(seed: u64, line: &str, target: &dyn Target) -> Result<()> {
    let got = record(seed, target)?;
    if got == line { Ok(()) } else { Err(format!("{}\ngave `{got}`, not `{line}`", exact(seed).ptx).into()) }
}
