//! Remembers what patterns of addresses cost. Most kernels have only a few, which they repeat at different places.

use std::ops::{BitOr, BitXor};

use simgpu_abi::{Event, Stepped, Word};

use crate::{LANES, Request};

const SETS: usize = 128;
/// Moving a request by a multiple of this changes nothing in its banks, lines or segments.
const PERIOD: u64 = 256;
/// Added to offsets, so that those which fit in 32 bits are positive.
const BIAS: u64 = 1 << 31;

/// A request's lanes, its size, and a number for whatever else its cost depends on.
type Kind = (u32, u32, u8);

/// Never zero for a real request.
fn pack((lanes, size, variant): Kind) -> u64 {
    u64::from(lanes) << 32 | u64::from(size) << 8 | u64::from(variant)
}

#[derive(Clone, Copy)]
struct Slot<W, const N: usize, T> {
    kind: u64,
    pattern: [W; N],
    cost: T,
}

/// Its sets are made at the first use.
#[derive(Default)]
struct Table<W, const N: usize, T>(Vec<[Slot<W, N, T>; 2]>);

impl<W, const N: usize, T> Table<W, N, T>
where
    W: Copy + Default + PartialEq + BitOr<Output = W> + BitXor<Output = W>,
    T: Copy + Default,
{
    #[inline(always)]
    fn get(&mut self, mixed: u64, kind: u64, pattern: [W; N], cost: impl FnOnce() -> T) -> &T {
        if self.0.is_empty() {
            self.0 = vec![[Slot { kind: 0, pattern, cost: T::default() }; 2]; SETS];
        }
        let [newer, older] = &mut self.0[(mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SETS.ilog2())) as usize];
        let holds = |slot: &Slot<W, N, T>| {
            let differences = slot.pattern.iter().zip(&pattern).fold(W::default(), |any, (&a, &b)| any | a ^ b);
            slot.kind == kind && differences == W::default()
        };
        if !holds(newer) {
            if holds(older) {
                return &older.cost;
            }
            *older = std::mem::replace(newer, Slot { kind, pattern, cost: cost() });
        }
        &newer.cost
    }
}

#[derive(Default)]
pub struct Memo<T> {
    by_lane: Table<i32, LANES, T>,
    by_step: Table<u64, 5, T>,
    /// For a request whose addresses are too far apart to remember.
    scattered: T,
}

impl<T: Copy + Default> Memo<T> {
    /// What `cost` gives for the event's request once that has been moved down by the address returned.
    #[inline(always)]
    pub fn get<A: Word>(
        &mut self,
        mut event: Event,
        size: u32,
        variant: u8,
        cost: impl FnOnce(Request) -> T,
    ) -> (u64, &T) {
        let kind = (event.lanes, size, variant);
        match event.stepped() {
            Some(addresses) => self.of_steps::<A>(addresses, kind, cost),
            None => self.of_lanes::<A>(&event.take(), kind, cost),
        }
    }

    #[inline(always)]
    fn of_steps<A: Word>(&mut self, addresses: Stepped, kind: Kind, cost: impl FnOnce(Request) -> T) -> (u64, &T) {
        let origin = (addresses.starts[0] & !(PERIOD - 1)).wrapping_sub(BIAS);
        let (starts @ [a, b, c, d], step) = (addresses.starts.map(|start| start.wrapping_sub(origin)), addresses.step);
        let fresh = || {
            let addresses = &Stepped { starts, step }.lanes::<A>().map(Into::into);
            cost(Request { addresses, lanes: kind.0, size: kind.1 })
        };
        (origin, self.by_step.get(pack(kind) ^ a << 16 ^ d << 28 ^ step << 44, pack(kind), [a, b, c, d, step], fresh))
    }

    #[inline(always)]
    pub fn of_lanes<A: Word>(
        &mut self,
        addresses: &[A; LANES],
        kind: Kind,
        cost: impl FnOnce(Request) -> T,
    ) -> (u64, &T) {
        let (lanes, size, _) = kind;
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

        let kind = pack(kind);
        let sample = |lane: usize| if lanes & 1 << lane != 0 { addresses[lane].into().wrapping_sub(origin) } else { 0 };
        let mixed =
            [1, 16, 31].into_iter().fold(kind ^ (first % PERIOD) << 16, |sum, lane| sum.rotate_left(13) ^ sample(lane));
        let fresh = || cost(Request { addresses: &offsets.map(|offset| u64::from(offset as u32)), lanes, size });
        (origin, self.by_lane.get(mixed, kind, offsets, fresh))
    }
}

#[test]
fn remembered_costs_are_those_worked_out_afresh() {
    use std::collections::BTreeSet;

    use crate::Coalescing::Lines;
    use crate::coalesce::coalesce;

    let mut memo = Memo::default();
    for round in 0..5000u64 {
        let (base, stride) =
            ((1 << 45) + round % 97 * 36, [4, 8, 132, 1 << 28, 4u64.wrapping_neg()][round as usize % 5]);
        let addresses = std::array::from_fn(|lane| base.wrapping_add(stride.wrapping_mul(lane as u64)));
        let lanes = [u32::MAX, 0xffff_0000, 0x5555_5554][round as usize % 3];
        let fresh = coalesce(Lines, Request { addresses: &addresses, lanes, size: 4 });
        let stepped = Stepped { starts: [0, 8, 16, 24].map(|lane| addresses[lane]), step: stride };
        assert_eq!(stepped.lanes::<u64>(), addresses);
        let (kind, cost) = ((lanes, 4, 0), |request: Request| coalesce(Lines, request));
        let (origin, known) = match round % 2 {
            0 => memo.of_lanes(&addresses, kind, cost),
            _ => memo.of_steps::<u64>(stepped, kind, cost),
        };
        // Only so many bits of a line's number are kept.
        let kept = |line: u64| line % (1 << 60);
        let moved: BTreeSet<u64> = known.lines().iter().map(|line| kept(line + ((origin / 128) << 4))).collect();
        assert_eq!((moved, known.requested_bytes), (fresh.lines().iter().copied().collect(), fresh.requested_bytes));
    }
}
