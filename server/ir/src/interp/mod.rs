//! The reference interpreter: slow, small, and the standard that the JIT is tested against.
//!
//! It runs register form or SSA on one host thread, and the same launch always takes the same course.

mod block;
mod execute;
mod memory;
mod order;
mod thread;
mod warp;

use std::cell::Cell;

use simgpu_abi::{Dim3, Fault, Host, LaunchConfig};

use crate::{Kernel, Module, SharedLayout};
use block::Block;
use order::Ranks;

/// What the blocks of a launch share.
struct Launch<'a> {
    module: &'a Module,
    kernel: &'a Kernel,
    config: &'a LaunchConfig,
    host: &'a dyn Host,
    shared: SharedLayout,
    /// By function. Empty for those that the kernel cannot reach.
    ranks: Vec<Ranks>,
    steps_left: Cell<u64>,
}

/// Runs a launch to its end. `config` has passed the card's limits.
pub fn run(module: &Module, kernel: &Kernel, config: &LaunchConfig, host: &dyn Host) -> Result<(), Fault> {
    run_bounded(module, kernel, config, host, u64::MAX)
}

/// As [`run`], but it fails with [`simgpu_abi::FaultKind::Stopped`] once warps have run `steps` operations in all.
pub fn run_bounded(
    module: &Module,
    kernel: &Kernel,
    config: &LaunchConfig,
    host: &dyn Host,
    steps: u64,
) -> Result<(), Fault> {
    let mut ranks = vec![Ranks::default(); module.functions.len()];
    for id in module.reachable(kernel.function) {
        ranks[id.index()] = Ranks::of(&module[id]);
    }
    let shared = module.shared_layout(kernel);
    let launch = Launch { module, kernel, config, host, shared, ranks, steps_left: steps.into() };

    // A block runs alone unless it polls. Then the next one joins it, while the card has room.
    let mut waiting = 0..volume(config.grid);
    let mut resident: Vec<Block> = Vec::new();
    loop {
        if resident.len() < config.resident_blocks.max(1) as usize {
            resident.extend(waiting.next().map(|index| Block::new(&launch, index)).transpose()?);
        }
        if resident.is_empty() {
            return Ok(());
        }
        resident.iter_mut().try_for_each(Block::run)?;
        resident.retain(|block| !block.is_finished());
    }
}

fn volume(shape: Dim3) -> u64 {
    shape.iter().map(|&size| u64::from(size)).product()
}

/// The place in `shape` that has a linear `index`.
fn coordinates(index: u64, shape: Dim3) -> Dim3 {
    let [x, y, _] = shape.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}
