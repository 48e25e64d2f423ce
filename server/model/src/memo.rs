//! Remembers what patterns of addresses cost. Most kernels have only a few, which they repeat at different places.

use crate::{LANES, Request};

const SETS: usize = 128;
/// Moving a request by a multiple of this changes nothing in its banks, lines or segments.
pub const PERIOD: u64 = 256;

#[derive(Clone, Copy, Default)]
struct Slot<T> {
    /// The lanes, the size and whatever else the cost depends on. Never zero for a real request.
    kind: u64,
    offsets: [i32; LANES],
    cost: T,
}

pub struct Memo<T> {
    /// Made at the first use.
    sets: Vec<[Slot<T>; 2]>,
    /// For a request whose addresses are too far apart to remember.
    scattered: T,
}

impl<T: Copy + Default> Memo<T> {
    pub fn new() -> Self {
        Memo { sets: Vec::new(), scattered: T::default() }
    }

    /// What `cost` gives for the request once that has been moved down by the address returned.
    #[inline(always)]
    pub fn get<A: Copy + Into<u64>>(
        &mut self,
        addresses: &[A; LANES],
        (lanes, size, variant): (u32, u32, u8),
        cost: impl FnOnce(Request) -> T,
    ) -> (u64, &T) {
        /// Added to offsets, so that those which fit in 32 bits are positive.
        const BIAS: u64 = 1 << 31;
        let first: u64 = addresses[lanes.trailing_zeros() as usize % LANES].into();
        let origin = (first & !(PERIOD - 1)).wrapping_sub(BIAS);
        let (mut offsets, mut beyond) = ([0; LANES], 0);
        for lane in 0..LANES {
            let offset = if lanes & 1 << lane != 0 { addresses[lane].into().wrapping_sub(origin) } else { 0 };
            offsets[lane] = offset as i32;
            beyond |= if size_of::<A>() > 4 { offset } else { 0 };
        }
        if beyond >> 32 != 0 {
            self.scattered = cost(Request { addresses: &addresses.map(Into::into), lanes, size });
            return (0, &self.scattered);
        }

        let kind = u64::from(lanes) << 32 | u64::from(size) << 8 | u64::from(variant);
        let sample = |lane: usize| if lanes & 1 << lane != 0 { addresses[lane].into().wrapping_sub(origin) } else { 0 };
        let mixed =
            [1, 16, 31].into_iter().fold(kind ^ (first % PERIOD) << 16, |sum, lane| sum.rotate_left(13) ^ sample(lane));
        if self.sets.is_empty() {
            self.sets = vec![[Slot::default(); 2]; SETS];
        }
        let [newer, older] =
            &mut self.sets[(mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SETS.ilog2())) as usize];
        let holds = |slot: &Slot<T>| {
            slot.kind == kind && slot.offsets.iter().zip(&offsets).fold(0, |any, (a, b)| any | a ^ b) == 0
        };
        if !holds(newer) {
            if holds(older) {
                return (origin, &older.cost);
            }
            let addresses = &offsets.map(|offset| u64::from(offset as u32));
            *older = std::mem::replace(newer, Slot { kind, offsets, cost: cost(Request { addresses, lanes, size }) });
        }
        (origin, &newer.cost)
    }
}

#[test]
fn remembered_costs_are_those_worked_out_afresh() {
    use std::collections::BTreeSet;

    use crate::Coalescing::Lines;
    use crate::coalesce::coalesce;

    let mut memo = Memo::new();
    for round in 0..5000u64 {
        let (base, stride) =
            ((1 << 45) + round % 97 * 36, [4, 8, 132, 1 << 28, 4u64.wrapping_neg()][round as usize % 5]);
        let addresses = std::array::from_fn(|lane| base.wrapping_add(stride.wrapping_mul(lane as u64)));
        let lanes = [u32::MAX, 0xffff_0000, 0x5555_5554][round as usize % 3];
        let fresh = coalesce(Lines, Request { addresses: &addresses, lanes, size: 4 });
        let (origin, known) = memo.get(&addresses, (lanes, 4, 0), |request| coalesce(Lines, request));
        let moved: BTreeSet<u64> = known.lines().iter().map(|line| line + ((origin / 128) << 4)).collect();
        assert_eq!((moved, known.requested_bytes), (fresh.lines().iter().copied().collect(), fresh.requested_bytes));
    }
}
