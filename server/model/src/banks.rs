//! How many passes through the banks a warp's access to shared memory takes.

use simgpu_abi::{AccessKind, Event, Stepped};

use crate::{Banks, LANES, Request};

const TURN_BYTES: u8 = 128;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Passes {
    pub all: u32,
    /// Those that the best layout would not have needed.
    pub conflicts: u32,
    /// For an atomic, the most lanes at one address.
    pub repeats: u32,
}

pub fn passes(banks: Banks, kind: AccessKind, request: Request) -> Passes {
    let (size, words) = (request.size, request.size.div_ceil(4));
    let each = |width: u32| request.groups(width).map(move |group| busiest(group, banks));
    let sum = |degrees: &mut dyn Iterator<Item = u32>| degrees.fold((0, 0), |(all, least), one| (all + one, least + 1));
    let (all, least) = match banks {
        // Wider accesses are split into words.
        Banks::Sixteen => {
            let (all, least) = sum(&mut request.groups(16).map(|half| broadcasting(half, kind)));
            (words * all, words * least)
        }
        Banks::Fermi if size == 16 => {
            let quarters = request.groups(8).count() as u32;
            let degree = each(8).max().unwrap_or(0);
            // The guide makes this one more pass. Benchmarks measure half as long again as without conflicts.
            (quarters * degree + quarters.div_ceil(2), quarters + quarters.div_ceil(2))
        }
        Banks::Fermi | Banks::Maxwell => sum(&mut each((32 / words).max(1))),
        Banks::Kepler { .. } => sum(&mut each((64 / words).clamp(1, 32))),
    };
    Passes { all, conflicts: all - least, repeats: if kind == AccessKind::Atomic { request.repeats().1 } else { 1 } }
}

/// Whether it is the usual request, which lies within one turn of the banks from its first lane.
#[inline(always)]
pub fn is_compact(mut event: Event) -> bool {
    match event.stepped() {
        Some(addresses) => steps_are_compact(addresses),
        None => lanes_are_compact(&event.take(), event.lanes),
    }
}

#[inline(always)]
fn lanes_are_compact(addresses: &[u32; LANES], lanes: u32) -> bool {
    let first = addresses[lanes.trailing_zeros() as usize % LANES] & !3;
    let distance = |lane: usize| if lanes & 1 << lane != 0 { addresses[lane].wrapping_sub(first) } else { 0 };
    (0..LANES).map(distance).fold(0, |any, distance| any | distance) < TURN_BYTES.into()
}

#[inline(always)]
fn steps_are_compact(Stepped { starts, step }: Stepped) -> bool {
    let travel = step.wrapping_mul(u64::from(Stepped::RUN_LANES - 1));
    let distances = starts.map(|start| start.wrapping_sub(starts[0] & !3));
    distances.into_iter().fold(step, |any, start| any | start | start.wrapping_add(travel)) < TURN_BYTES.into()
}

/// What [`passes`] gives for such a request, which has no conflict.
#[inline(always)]
pub fn passes_if_compact(banks: Banks, lanes: u32, size: u32) -> Option<Passes> {
    let groups =
        |width: u32| (0..32 / width).filter(|group| lanes >> (group * width) << (32 - width) != 0).count() as u32;
    let all = match (banks, size) {
        (Banks::Sixteen, _) => return None,
        (_, ..=4) | (Banks::Kepler { .. }, 8) => 1,
        (_, 8) | (Banks::Kepler { .. }, 16) => groups(16),
        (Banks::Fermi, 16) => groups(8) + groups(8).div_ceil(2),
        (_, 16) => groups(8),
        _ => return None,
    };
    Some(Passes { all, conflicts: 0, repeats: 1 })
}

/// The most rows that are wanted of one bank.
fn busiest(group: Request, banks: Banks) -> u32 {
    // An aligned access of several words conflicts in all its banks alike, so its first will do.
    let (word_shift, row_shift) = match banks {
        Banks::Kepler { wide } => (2 + u32::from(wide), 8),
        _ => (2, 7),
    };
    let bank = |address: u64| (address >> word_shift) % 32;
    let mut rows = [0u8; 32];
    // Rows that are within 64 of one another each have a bit. An array of 8 KB always fits.
    let (mut wanted, mut lowest, mut highest) = ([0u64; 32], u64::MAX, 0);
    for (_, address) in group.active() {
        let (bank, row) = (bank(address) as usize, address >> row_shift);
        rows[bank] += u8::from(wanted[bank] >> (row % 64) & 1 == 0);
        wanted[bank] |= 1 << (row % 64);
        (lowest, highest) = (lowest.min(row), highest.max(row));
    }
    if highest - lowest < 64 {
        return rows.into_iter().fold(0, u8::max).into();
    }
    rows.fill(0);
    let cells = group.distinct(|address| (address >> row_shift) << 5 | bank(address));
    cells.active().for_each(|(_, address)| rows[bank(address) as usize] += 1);
    rows.into_iter().max().unwrap_or(0).into()
}

/// On 1.x each pass serves one address from each bank, and gives one word to all its readers.
fn broadcasting(mut half: Request, kind: AccessKind) -> u32 {
    let mut passes = 0;
    while let Some((_, first)) = { half }.active().next() {
        let mut busy = 0u16;
        for (lane, address) in half.active() {
            let bank = 1 << (address / 4 % 16);
            let shares = if kind == AccessKind::Read { address / 4 == first / 4 } else { address == first };
            if shares || busy & bank == 0 {
                half.lanes &= !(1 << lane);
            }
            busy |= bank;
        }
        passes += 1;
    }
    passes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strided(banks: Banks, size: u32, stride: u64) -> u32 {
        let address = |lane| lane * stride * u64::from(size);
        crate::warp_of(size, address, |request| passes(banks, AccessKind::Read, request).all)
    }

    #[test]
    fn strides_conflict_by_their_common_factor_with_the_banks() {
        let gcd = |stride: u64, banks: u32| (1 << stride.trailing_zeros()).min(banks);
        for stride in 1..=64 {
            assert_eq!(strided(Banks::Sixteen, 4, stride), 2 * gcd(stride, 16));
            assert_eq!(strided(Banks::Fermi, 4, stride), gcd(stride, 32));
        }
        assert_eq!([2048, 2049].map(|stride| strided(Banks::Fermi, 4, stride)), [32, 1]);
        let kepler = Banks::Kepler { wide: false };
        assert_eq!([1, 2, 32, 33].map(|stride| strided(kepler, 4, stride)), [1, 1, 16, 1]);
    }

    #[test]
    fn the_short_cut_agrees_with_the_rules() {
        let all = [Banks::Fermi, Banks::Kepler { wide: false }, Banks::Kepler { wide: true }, Banks::Maxwell];
        let mut compact = 0;
        for case in 0..20_000u32 {
            let random =
                |salt: u32, below: u32| ((case + 1).wrapping_mul(0x9e37_79b9 + 2 * salt * 0x0123_4567) >> 16) % below;
            let (banks, size) = (all[random(0, 4) as usize], 1 << random(1, 5));
            let lanes = [u32::MAX, 0xffff, 0x0ff0_0000, 0x8000_0101][random(2, 4) as usize];
            let addresses =
                std::array::from_fn(|lane| size * (random(3, 99) + lane as u32 * random(4, 3) / (1 + random(5, 8))));
            let request = Request { addresses: &addresses.map(u64::from), lanes, size };
            let starts = [0, 8, 16, 24].map(|lane| addresses[lane].into());
            let stepped = Stepped { starts, step: (size * random(6, 3)).into() };
            assert!(!steps_are_compact(stepped) || lanes_are_compact(&stepped.lanes(), u32::MAX), "{starts:?}");
            if let Some(quick) = passes_if_compact(banks, lanes, size).filter(|_| lanes_are_compact(&addresses, lanes))
            {
                assert_eq!(quick, passes(banks, AccessKind::Read, request), "{banks:?} {lanes:x} {addresses:?}");
                compact += 1;
            }
        }
        assert!((5000..20_000).contains(&compact), "{compact}");
    }

    #[test]
    fn one_word_is_broadcast() {
        assert_eq!([Banks::Sixteen, Banks::Fermi].map(|banks| strided(banks, 4, 0)), [2, 1]);
    }

    #[test]
    fn other_sizes_follow_their_generation() {
        let all = [Banks::Sixteen, Banks::Fermi, Banks::Kepler { wide: true }, Banks::Maxwell];
        assert_eq!(all.map(|banks| strided(banks, 1, 1)), [8, 1, 1, 1]);
        assert_eq!(all.map(|banks| strided(banks, 8, 1)), [8, 2, 1, 2]);
        assert_eq!(all.map(|banks| strided(banks, 16, 1)), [32, 6, 2, 4]);
    }
}
