//! Finds the bugs that do not fault, from the events of [`simgpu_abi::Check`] probes.
//!
//! A session has one [`Checker`], a launch one [`Checking`], and each running block a `BlockWatcher`.

mod barriers;
mod block;
mod explain;
mod global;
mod launch;
mod masks;
mod order;
mod races;
mod shadow;
mod waiting;

use std::sync::Mutex;

use rustc_hash::FxHashSet;
use simgpu_proto::lock;

pub use crate::launch::{Checking, Subject};
pub use crate::shadow::Shadows;
pub use crate::waiting::Host;

/// The most warps in a block, and the lanes of each.
const WARPS: usize = 32;
const LANES: usize = simgpu_abi::WARP as usize;

/// A mask of lanes for each of a block's warps.
type Threads = [u32; WARPS];

#[derive(Default)]
pub struct Checker {
    /// The engine tells this of allocations, copies and fills.
    pub shadows: Shadows,
    stall: waiting::Stall,
    told: Mutex<FxHashSet<launch::Key>>,
}

impl Checker {
    /// The engine tells this of commands, their answers, and pinned memory.
    pub fn host(&self) -> &Host {
        &self.stall.host
    }
}

/// One of a block's threads at one probe.
#[derive(Clone, Copy, Default, PartialEq)]
struct Actor(u32);

impl Actor {
    /// The first of `lanes`.
    fn new(probe: u32, warp: u32, lanes: u32) -> Actor {
        Actor((probe << 10) | (warp << 5) | lanes.trailing_zeros())
    }

    fn of(event: &simgpu_abi::Event) -> Actor {
        Actor::new(event.probe, event.warp, event.lanes)
    }

    /// The first of `lanes` in the same warp.
    fn among(self, lanes: u32) -> Actor {
        Actor::new(self.probe(), self.warp(), lanes)
    }

    fn probe(self) -> u32 {
        self.0 >> 10
    }

    fn thread(self) -> u32 {
        self.0 & 1023
    }

    fn warp(self) -> u32 {
        self.thread() >> 5
    }

    fn lane(self) -> usize {
        self.0 as usize % LANES
    }
}
