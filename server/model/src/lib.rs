//! What a card would have done with a launch, worked out from the events of its probes.
//!
//! Nothing here depends on the host or on the order in which blocks ran.

mod banks;
mod cache;
mod coalesce;
mod counters;
mod counting;
pub mod machine;
mod memo;
mod polls;
mod replay;
mod rules;
mod sample;
mod tally;
pub mod timing;
mod watch;

pub use counting::{Counts, Setting};
pub use replay::Traffic;
pub use rules::{Banks, Coalescing, FirstCache, Rules};
pub use tally::{Executed, Issued, Requests};
pub use watch::Modelling;

/// The size of a cache line, which is filled by sectors.
pub const LINE_BYTES: u64 = 128;
pub use simgpu_proto::metrics::SECTOR_BYTES;

const LANES: usize = simgpu_abi::WARP as usize;

/// One warp's access to memory.
#[derive(Clone, Copy)]
struct Request<'a> {
    /// Only those of active lanes mean anything.
    addresses: &'a [u64; LANES],
    lanes: u32,
    size: u32,
}

impl Request<'_> {
    /// Cuts the warp into groups of `width` lanes, and leaves out those in which none is active.
    fn groups(self, width: u32) -> impl Iterator<Item = Self> {
        let Request { addresses, lanes, size } = self;
        let group = move |first| Request { addresses, lanes: lanes & (u32::MAX >> (32 - width)) << first, size };
        (0..32).step_by(width as usize).map(group).filter(|group| group.lanes != 0)
    }

    /// Each active lane, with its address.
    fn active(self) -> impl Iterator<Item = (usize, u64)> {
        simgpu_abi::lanes_of(self.lanes.into()).map(move |lane| (lane % LANES, self.addresses[lane % LANES]))
    }

    /// Sorts the active lanes into classes by a key of their addresses. Gives a bit for one lane of each class, its
    /// leader, and each lane's leader.
    #[inline(always)]
    fn classes(self, key: impl Fn(u64) -> u64) -> (u32, [u8; LANES]) {
        const PLACES: usize = 512;
        let place = |key: u64| (key ^ key >> 9 ^ key >> 18) as usize % PLACES;
        let (mut last, mut leader_of, mut leaders) = ([0; PLACES], [0; LANES], 0);
        self.active().for_each(|(lane, address)| last[place(key(address))] = lane as u8);
        for (lane, address) in self.active() {
            let mut leader = usize::from(last[place(key(address))]) % LANES;
            if key(self.addresses[leader]) != key(address) {
                leader = self.active().find(|&(_, other)| key(other) == key(address)).map_or(lane, |found| found.0);
            }
            leader_of[lane] = leader as u8;
            leaders |= 1 << leader;
        }
        (leaders, leader_of)
    }

    /// One lane for each value of `key`.
    #[inline(always)]
    fn distinct(self, key: impl Fn(u64) -> u64) -> Self {
        Request { addresses: self.addresses, lanes: self.classes(key).0, size: self.size }
    }

    /// How many different addresses it names, and the most lanes that name one.
    fn repeats(self) -> (u32, u32) {
        let (leaders, leader_of) = self.classes(|address| address);
        if leaders == self.lanes {
            return (leaders.count_ones(), 1);
        }
        let mut counts = [0u8; LANES];
        self.active().for_each(|(lane, _)| counts[usize::from(leader_of[lane]) % LANES] += 1);
        (leaders.count_ones(), counts.into_iter().max().unwrap_or(0).into())
    }
}

/// A full warp of `size`-byte accesses, for tests.
#[cfg(test)]
fn warp_of<T>(size: u32, address: impl Fn(u64) -> u64, with: impl FnOnce(Request) -> T) -> T {
    with(Request { addresses: &std::array::from_fn(|lane| address(lane as u64)), lanes: u32::MAX, size })
}
