//! The barriers of a block in the general form. They count whole warps.

use simgpu_abi::lanes_of;
use smallvec::SmallVec;

pub const BARRIERS: usize = 16;

#[derive(Default)]
struct Barrier {
    arrived: u32,
    /// How many warps it waits for; zero for all that are alive.
    needed: u32,
    /// The predicates that were set, if it counts them.
    votes: Option<u32>,
    /// Each warp that has arrived and waits, with its lanes.
    waiting: SmallVec<[(u32, u32); 8]>,
}

#[derive(Default)]
pub struct Barriers {
    all: [Barrier; BARRIERS],
    /// A bit for each that some warp has arrived at.
    in_use: u64,
}

/// Some lanes' visit to a barrier.
#[derive(Clone, Copy)]
pub struct Visit {
    pub id: usize,
    pub needed: u32,
    /// Those that wait there.
    pub lanes: u32,
    pub votes: Option<u32>,
}

impl Barriers {
    pub fn clear(&mut self) {
        lanes_of(std::mem::take(&mut self.in_use)).for_each(|id| self.all[id] = Barrier::default());
    }

    pub fn arrive(&mut self, warp: usize, visit: Visit) {
        let barrier = &mut self.all[visit.id];
        (barrier.arrived, barrier.needed) = (barrier.arrived + 1, visit.needed);
        barrier.votes = visit.votes.map(|votes| votes + barrier.votes.unwrap_or(0)).or(barrier.votes);
        barrier.waiting.push((warp as u32, visit.lanes));
        self.in_use |= 1 << visit.id;
    }

    /// Opens those that are complete, given that `alive` warps are and that `excused` ones count as having arrived.
    /// Gives `release` each warp, its lanes and the votes. Returns whether any opened.
    pub fn open(&mut self, alive: u32, excused: u32, mut release: impl FnMut(usize, u32, Option<u32>)) -> bool {
        let before = self.in_use;
        for id in lanes_of(before) {
            let barrier = &mut self.all[id];
            if if barrier.needed == 0 { barrier.arrived >= alive } else { barrier.arrived + excused >= barrier.needed }
            {
                barrier.waiting.drain(..).for_each(|(warp, lanes)| release(warp as usize, lanes, barrier.votes));
                (barrier.arrived, barrier.votes) = (0, None);
                self.in_use &= !(1 << id);
            }
        }
        self.in_use != before
    }
}
