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
mod replay;
mod rules;
mod sample;
mod tally;

pub use counting::{Counting, Counts, Setting};
pub use replay::Traffic;
pub use rules::{Banks, Coalescing, FirstCache, Rules};
pub use tally::{Executed, Issued, Requests};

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
        simgpu_abi::lanes_of(self.lanes.into()).map(move |lane| (lane, self.addresses[lane]))
    }

    /// The active lanes' addresses in ascending order, in `room`.
    fn sorted(self, room: &mut [u64; LANES]) -> &[u64] {
        room.iter_mut().zip(self.active()).for_each(|(place, (_, address))| *place = address);
        let sorted = &mut room[..self.lanes.count_ones() as usize];
        sorted.sort_unstable();
        sorted
    }

    /// How many different addresses it names, and the most lanes that name one.
    fn repeats(self) -> (u32, u32) {
        let room = &mut [0; LANES];
        let same = self.sorted(room).chunk_by(|a, b| a == b);
        same.fold((0, 0), |(distinct, most), lanes| (distinct + 1, most.max(lanes.len() as u32)))
    }
}

/// A full warp of `size`-byte accesses, for tests.
#[cfg(test)]
fn warp_of<T>(size: u32, address: impl Fn(u64) -> u64, with: impl FnOnce(Request) -> T) -> T {
    with(Request { addresses: &std::array::from_fn(|lane| address(lane as u64)), lanes: u32::MAX, size })
}
