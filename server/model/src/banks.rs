//! How many passes through the banks a warp's access to shared memory takes.

use simgpu_abi::AccessKind;

use crate::{Banks, LANES, Request};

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
    let narrow = |word: u64| (word % 32, word / 32);
    let each = |width: u32, place: fn(u64) -> (u64, u64)| request.groups(width).map(move |group| busiest(group, place));
    let sum = |degrees: &mut dyn Iterator<Item = u32>| degrees.fold((0, 0), |(all, least), one| (all + one, least + 1));
    let (all, least) = match banks {
        // Wider accesses are split into words.
        Banks::Sixteen => {
            let (all, least) = sum(&mut request.groups(16).map(|half| broadcasting(half, kind)));
            (words * all, words * least)
        }
        Banks::Fermi if size == 16 => {
            let quarters = request.groups(8).count() as u32;
            let degree = each(8, narrow).max().unwrap_or(0);
            // The guide makes this one more pass. Benchmarks measure half as long again as without conflicts.
            (quarters * degree + quarters.div_ceil(2), quarters + quarters.div_ceil(2))
        }
        Banks::Fermi | Banks::Maxwell => sum(&mut each((32 / words).max(1), narrow)),
        Banks::Kepler { wide } => {
            let place = if wide { |word| (word / 2 % 32, word / 64) } else { |word| (word % 32, word / 64) };
            sum(&mut each((64 / words).min(32), place))
        }
    };
    Passes { all, conflicts: all - least, repeats: if kind == AccessKind::Atomic { request.repeats().1 } else { 1 } }
}

/// The most rows that are wanted of one bank, given each word's bank and row.
fn busiest(group: Request, place: fn(u64) -> (u64, u64)) -> u32 {
    let (mut counts, mut last_rows) = ([0; 32], [u64::MAX; 32]);
    // An aligned access of several words conflicts in all its banks alike, so its first will do.
    for address in group.sorted(&mut [0; LANES]) {
        let (bank, row) = place(address / 4);
        counts[bank as usize] += u32::from(std::mem::replace(&mut last_rows[bank as usize], row) != row);
    }
    counts.into_iter().max().unwrap_or(0)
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
        let kepler = Banks::Kepler { wide: false };
        assert_eq!([1, 2, 32, 33].map(|stride| strided(kepler, 4, stride)), [1, 1, 16, 1]);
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
