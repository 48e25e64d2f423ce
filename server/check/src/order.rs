//! Which of a block's accesses are known to come before which.
//!
//! Time moves on at each synchronisation. It is never set back, so what an earlier block left needs no clearing.

use crate::WARPS;

/// For each warp, the time before which its accesses are known to be over.
pub type Known = [u64; WARPS];

/// The most partial syncs that a warp remembers. One more counts as a sync of the whole warp.
const MOST_GROUPS: usize = 64;

#[derive(Default)]
struct Warp {
    known: Known,
    /// The times of its last sync of all lanes, and of its last fence.
    synced: u64,
    fenced: u64,
    /// The syncs of some lanes since then.
    groups: Vec<(u64, u32)>,
}

#[derive(Default)]
pub struct Order {
    pub now: u64,
    /// When the block began, and when it last passed a barrier as a whole.
    pub start: u64,
    pub floor: u64,
    warps: [Warp; WARPS],
    /// What atomics and flags have made known. Which address they used is not kept.
    published: (u64, Known),
}

fn merge(into: &mut Known, other: &Known) {
    into.iter_mut().zip(other).for_each(|(time, other)| *time = (*time).max(*other));
}

impl Order {
    fn tick(&mut self) -> u64 {
        self.now += 1;
        self.now
    }

    pub fn begin(&mut self) {
        self.start = self.tick();
        self.sync_block();
    }

    pub fn sync_block(&mut self) {
        self.floor = self.tick();
    }

    pub fn sync_lanes(&mut self, warp: u32, lanes: u32) {
        let (now, warp) = (self.tick(), &mut self.warps[warp as usize]);
        if lanes == u32::MAX || warp.groups.len() == MOST_GROUPS {
            warp.synced = now;
            warp.groups.clear();
        } else {
            warp.groups.push((now, lanes));
        }
    }

    /// Adds all that `warp` has done and learnt to `known`.
    pub fn tell(&mut self, warp: u32, known: &mut Known) {
        merge(known, &self.warps[warp as usize].known);
        known[warp as usize] = self.tick();
    }

    pub fn learn(&mut self, warp: u32, known: &Known) {
        merge(&mut self.warps[warp as usize].known, known);
        self.sync_lanes(warp, u32::MAX);
    }

    pub fn fence(&mut self, warp: u32) {
        self.warps[warp as usize].fenced = self.tick();
    }

    /// An atomic, or an access to a flag. It publishes the warp's work if it `releases` or follows a fence.
    pub fn signal(&mut self, warp: u32, releases: bool) {
        let (mut when, mut known) = self.published;
        if releases || self.warps[warp as usize].fenced > self.floor {
            self.tell(warp, &mut known);
            when = self.now;
            self.published = (when, known);
        }
        if when > self.floor {
            self.learn(warp, &known);
        }
    }

    /// Whether a signal now could do anything, unless it releases.
    pub fn has_signals(&self, warp: u32) -> bool {
        self.published.0.max(self.warps[warp as usize].fenced) > self.floor
    }

    /// Whether `warp` comes after what `other` did at `time`.
    pub fn follows(&self, warp: u32, other: u32, time: u64) -> bool {
        time < self.warps[warp as usize].known[other as usize]
    }

    /// The lanes that have synchronised since `time` with any of `lanes`, and those themselves.
    pub fn in_step(&self, warp: u32, lanes: u32, time: u64) -> u32 {
        let warp = &self.warps[warp as usize];
        let later = warp.groups.iter().filter(|group| time < group.0);
        let start = if time < warp.synced { u32::MAX } else { lanes };
        later.fold(start, |reached, &(_, group)| if reached & group != 0 { reached | group } else { reached })
    }
}
