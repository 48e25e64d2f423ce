//! What a warp's access to global memory costs.

use crate::{Coalescing, LANES, LINE_BYTES, Request, SECTOR_BYTES};

#[derive(Clone, Copy, Debug, Default)]
pub struct Coalesced {
    pub requested_bytes: u32,
    pub transactions: u32,
    /// What they move, unless a cache fetches whole lines.
    pub sectors: u32,
    /// The most lanes at one address.
    pub repeats: u32,
    line_count: u32,
    /// The number of each line that it touches, above four bits for the sectors.
    lines: [u64; LANES],
}

impl Coalesced {
    /// For a load from constant memory.
    pub fn of_constants(transactions: u32) -> Coalesced {
        Coalesced { transactions, ..Coalesced::default() }
    }

    pub fn lines(&self) -> &[u64] {
        &self.lines[..self.line_count as usize]
    }
}

pub fn coalesce(rule: Coalescing, request: Request) -> Coalesced {
    let mut found = Coalesced::default();
    let room = &mut [0; LANES];
    // Later cards make a request for each line's worth of lanes.
    let width = if rule == Coalescing::Lines { (LINE_BYTES as u32 / request.size).min(32) } else { 16 };
    for group in request.groups(width) {
        let sorted = group.sorted(room);
        for same in sorted.chunk_by(|a, b| a == b) {
            found.requested_bytes += request.size;
            found.repeats = found.repeats.max(same.len() as u32);
        }
        for line in sorted.chunk_by(|a, b| a / LINE_BYTES == b / LINE_BYTES) {
            found.lines[found.line_count as usize] = (line[0] / LINE_BYTES) << 4 | u64::from(sectors(line));
            found.line_count += 1;
            if rule == Coalescing::Lines {
                found.transactions += 1;
                found.sectors += sectors(line).count_ones();
            }
        }
        let (transactions, sectors) = match rule {
            Coalescing::InOrder => in_order(group),
            Coalescing::Segments => segments(sorted, request.size),
            Coalescing::Lines => continue,
        };
        found.transactions += transactions;
        found.sectors += sectors;
    }
    found
}

/// A bit for each sector of their line that some addresses are in.
fn sectors(addresses: &[u64]) -> u32 {
    addresses.iter().fold(0, |sectors, address| sectors | 1 << (address % LINE_BYTES / SECTOR_BYTES))
}

/// A half-warp's transactions and sectors.
fn in_order(half: Request) -> (u32, u32) {
    let (size, run) = (u64::from(half.size), 16 * u64::from(half.size));
    let mut starts = half.active().map(|(lane, address)| address.wrapping_sub(lane as u64 % 16 * size));
    let coalesced = size >= 4 && starts.next().is_some_and(|first| first % run == 0 && starts.all(|at| at == first));
    if coalesced { (run.div_ceil(LINE_BYTES) as u32, (run / SECTOR_BYTES) as u32) } else { (16, 16) }
}

fn segments(sorted: &[u64], size: u32) -> (u32, u32) {
    let segment = (u64::from(size) * SECTOR_BYTES).min(LINE_BYTES);
    // A transaction shrinks while only one half of it is used.
    let shrunk = |addresses: &[u64]| match sectors(addresses) {
        used if used.count_ones() == 1 => 1,
        0b0011 | 0b1100 => 2,
        _ => 4,
    };
    sorted
        .chunk_by(|a, b| a / segment == b / segment)
        .fold((0, 0), |(count, moved), one| (count + 1, moved + shrunk(one)))
}

/// The first three are figure 16 of the CUDA C Programming Guide 5.5.
#[test]
fn words_coalesce_by_each_generations_rule() {
    type Case = (fn(u64) -> u64, [(u32, u32); 3]);
    let cases: [Case; 6] = [
        (|lane| lane, [(2, 128), (2, 128), (1, 128)]),
        (|lane| lane ^ 1, [(32, 1024), (2, 128), (1, 128)]),
        (|lane| lane + 1, [(32, 1024), (3, 224), (2, 160)]),
        (|lane| 2 * lane, [(32, 1024), (2, 256), (2, 256)]),
        (|lane| 32 * lane, [(32, 1024), (32, 1024), (32, 1024)]),
        (|_| 5, [(32, 1024), (2, 64), (1, 32)]),
    ];
    for (word, expected) in cases {
        let found = [Coalescing::InOrder, Coalescing::Segments, Coalescing::Lines].map(|rule| {
            let found = crate::warp_of(4, |lane| 4096 + 4 * word(lane), |request| coalesce(rule, request));
            (found.transactions, found.sectors * 32)
        });
        assert_eq!(found, expected);
    }
}

#[test]
fn wide_words_make_several_requests() {
    for (size, expected) in [(1, [32, 2, 1]), (8, [2, 2, 2]), (16, [4, 4, 4])] {
        let found = [Coalescing::InOrder, Coalescing::Segments, Coalescing::Lines]
            .map(|rule| crate::warp_of(size, |lane| lane * u64::from(size), |r| coalesce(rule, r).transactions));
        assert_eq!(found, expected, "{size} bytes");
    }
}
