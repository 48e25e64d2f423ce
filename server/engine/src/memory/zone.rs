//! Hands out ranges of addresses, and holds freed ones back so that a stale pointer faults.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

/// The most freed ranges that are held back.
const QUARANTINE_RANGES: usize = 1 << 16;

pub struct Zone {
    /// Addresses that have never been handed out.
    fresh: Range<u64>,
    quarantine: VecDeque<Range<u64>>,
    quarantined_bytes: u64,
    quarantine_limit: u64,
    /// The ranges that may be used again, none adjacent to another: end by start, and (length, start).
    free: BTreeMap<u64, u64>,
    free_by_length: BTreeSet<(u64, u64)>,
}

impl Zone {
    pub fn new(addresses: Range<u64>, quarantine_limit: u64) -> Self {
        Self {
            fresh: addresses,
            quarantine: VecDeque::new(),
            quarantined_bytes: 0,
            quarantine_limit,
            free: BTreeMap::new(),
            free_by_length: BTreeSet::new(),
        }
    }

    /// The end of all that has ever been handed out.
    pub fn high_water(&self) -> u64 {
        self.fresh.start
    }

    /// The free range that fits best, or else a fresh one.
    pub fn take(&mut self, bytes: u64) -> Option<Range<u64>> {
        if let Some(&(length, start)) = self.free_by_length.range((bytes, 0)..).next() {
            self.unlist(start..start + length);
            self.list(start + bytes..start + length);
            return Some(start..start + bytes);
        }
        let start = self.fresh.start;
        self.fresh.start = start.checked_add(bytes).filter(|&end| end <= self.fresh.end)?;
        Some(start..self.fresh.start)
    }

    pub fn give_back(&mut self, range: Range<u64>) {
        // The newest range always stays, however large it is.
        while self.quarantined_bytes > self.quarantine_limit || self.quarantine.len() >= QUARANTINE_RANGES {
            let Some(mut oldest) = self.quarantine.pop_front() else { break };
            self.quarantined_bytes -= oldest.end - oldest.start;
            if let Some((&start, &end)) = self.free.range(..oldest.start).next_back()
                && end == oldest.start
            {
                self.unlist(start..end);
                oldest.start = start;
            }
            if let Some(&end) = self.free.get(&oldest.end) {
                self.unlist(oldest.end..end);
                oldest.end = end;
            }
            self.list(oldest);
        }
        self.quarantined_bytes += range.end - range.start;
        self.quarantine.push_back(range);
    }

    fn list(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.free.insert(range.start, range.end);
            self.free_by_length.insert((range.end - range.start, range.start));
        }
    }

    fn unlist(&mut self, range: Range<u64>) {
        self.free.remove(&range.start);
        self.free_by_length.remove(&(range.end - range.start, range.start));
    }
}

#[test]
fn freed_ranges_wait_then_merge_and_are_used_again() {
    let mut zone = Zone::new(0..100, 15);
    let ranges: Vec<_> = (0..5).map(|_| zone.take(10).unwrap()).collect();
    zone.give_back(ranges[0].clone());
    assert_eq!(zone.take(10), Some(50..60));
    for index in [2, 1, 4, 3] {
        zone.give_back(ranges[index].clone());
    }
    assert_eq!(zone.take(25), Some(0..25));
    assert_eq!(zone.take(5), Some(25..30));
    assert_eq!(zone.take(41), None);
    assert_eq!(zone.take(40), Some(60..100));
}
