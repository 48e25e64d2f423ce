//! What a warp's access to global memory costs.

use simgpu_abi::lanes_of;

use crate::{Coalescing, LANES, LINE_BYTES, Request, SECTOR_BYTES};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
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
    if rule == Coalescing::Lines
        && request.size <= 4
        && let Some(found) = ascending(request)
    {
        return found;
    }
    in_any_order(rule, request)
}

/// The short cut for words at rising addresses, as when each thread walks along a row of its own.
fn ascending(request: Request) -> Option<Coalesced> {
    let mut found = Coalesced { repeats: 1, ..Coalesced::default() };
    let (mut before, mut used) = (0, 0);
    for (_, address) in request.active() {
        if address <= before {
            return None;
        }
        let (line, sector) = (address / LINE_BYTES, address / SECTOR_BYTES);
        let is_new = found.line_count == 0 || line != before / LINE_BYTES;
        found.sectors += u32::from(is_new || sector != before / SECTOR_BYTES);
        found.line_count += u32::from(is_new);
        used = if is_new { 0 } else { used } | 1 << (sector % 4);
        found.lines[(found.line_count as usize - 1) % LANES] = line << 4 | used;
        before = address;
    }
    (found.transactions, found.requested_bytes) = (found.line_count, request.size * request.lanes.count_ones());
    Some(found)
}

fn in_any_order(rule: Coalescing, request: Request) -> Coalesced {
    let mut found = Coalesced::default();
    // Later cards make a request for each line's worth of lanes.
    let width = if rule == Coalescing::Lines { (LINE_BYTES as u32 / request.size).min(32) } else { 16 };
    for group in request.groups(width) {
        let (mut transactions, mut sectors) = (0, 0);
        for (address, used) in pieces(group, LINE_BYTES) {
            found.lines[found.line_count as usize] = (address / LINE_BYTES) << 4 | u64::from(used);
            found.line_count += 1;
            (transactions, sectors) = (transactions + 1, sectors + used.count_ones());
        }
        // Lanes in different sectors have different addresses.
        let (distinct, repeats) = if sectors == group.lanes.count_ones() { (sectors, 1) } else { group.repeats() };
        found.requested_bytes += distinct * request.size;
        found.repeats = found.repeats.max(repeats);
        let (transactions, sectors) = match rule {
            Coalescing::InOrder => in_order(group),
            Coalescing::Segments => segments(group),
            Coalescing::Lines => (transactions, sectors),
        };
        found.transactions += transactions;
        found.sectors += sectors;
    }
    found
}

/// For each aligned piece of `bytes` that a request touches: an address in it, and a bit for each sector of its line
/// that is used.
#[inline(always)]
fn pieces(request: Request, bytes: u64) -> impl Iterator<Item = (u64, u8)> {
    let (leaders, leader_of) = request.classes(|address| address >> bytes.ilog2());
    let mut used = [0; LANES];
    for (lane, address) in request.active() {
        used[usize::from(leader_of[lane]) % LANES] |= 1 << (address % LINE_BYTES / SECTOR_BYTES);
    }
    let addresses = request.addresses;
    lanes_of(leaders.into()).map(move |lane| (addresses[lane % LANES], used[lane % LANES]))
}

/// A half-warp's transactions and sectors.
fn in_order(half: Request) -> (u32, u32) {
    let (size, run) = (u64::from(half.size), 16 * u64::from(half.size));
    let mut starts = half.active().map(|(lane, address)| address.wrapping_sub(lane as u64 % 16 * size));
    let coalesced = size >= 4 && starts.next().is_some_and(|first| first % run == 0 && starts.all(|at| at == first));
    if coalesced { (run.div_ceil(LINE_BYTES) as u32, (run / SECTOR_BYTES) as u32) } else { (16, 16) }
}

fn segments(half: Request) -> (u32, u32) {
    // A transaction shrinks while only one half of it is used.
    let shrunk = |used: u8| match used {
        _ if used.count_ones() == 1 => 1,
        0b0011 | 0b1100 => 2,
        _ => 4,
    };
    let segments = pieces(half, (u64::from(half.size) * SECTOR_BYTES).min(LINE_BYTES));
    segments.fold((0, 0), |(count, moved), (_, used)| (count + 1, moved + shrunk(used)))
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
fn the_short_cut_agrees_with_the_rule() {
    for (stride, lanes) in (1..200).flat_map(|stride| [u32::MAX, 0x0ff0_1234, 0x80].map(|lanes| (stride, lanes))) {
        let addresses = &std::array::from_fn(|lane| 4000 + 4 * (lane as u64 * stride + lane as u64 / 3));
        let request = Request { addresses, lanes, size: 4 };
        assert_eq!(ascending(request), Some(in_any_order(Coalescing::Lines, request)), "{stride} {lanes:x}");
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
