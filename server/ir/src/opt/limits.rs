//! Refuses the shapes of control flow whose compiling takes time out of all proportion to their size.

use super::Error;
use super::cfg::Cfg;
use super::loops::Loops;
use crate::Function;

/// The most instructions in a kernel's regions, after inlining.
pub const MAX_INSTRUCTIONS: usize = 1_000_000;
/// How deeply loops may nest, after inlining.
pub const MAX_LOOP_DEPTH: usize = 256;
/// Summed over a function's blocks: the later blocks at which lanes may be waiting meanwhile.
pub const MAX_OPEN_BRANCHES: usize = 4 << 20;

pub fn check(f: &Function) -> Result<(), Error> {
    let cfg = Cfg::new(f);
    let loops = Loops::within(&cfg, MAX_LOOP_DEPTH).ok_or(Error::LoopsTooDeep)?;
    let open_for = |(rank, block): (usize, &crate::BlockId)| {
        cfg.preds[block.index()].iter().map(|pred| rank.saturating_sub(loops.rank[pred.index()])).max().unwrap_or(0)
    };
    let open: usize = loops.order.iter().enumerate().map(open_for).sum();
    if open > MAX_OPEN_BRANCHES { Err(Error::BranchesTooDeep) } else { Ok(()) }
}
