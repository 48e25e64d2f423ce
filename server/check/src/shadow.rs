//! Which bytes of device memory have been written: a bit for each.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, PoisonError, RwLock};

/// Of one allocation.
pub(crate) struct Shadow {
    pub addresses: Range<u64>,
    bits: Box<[AtomicU64]>,
    /// How many of the first words are known to be all ones.
    full_words: AtomicUsize,
    touched: AtomicBool,
}

impl Shadow {
    fn new(addresses: Range<u64>) -> Shadow {
        let bytes = addresses.end - addresses.start;
        // SAFETY: zero is a valid integer. Pages that come zeroed cost nothing until they are used.
        let bits = unsafe { Box::<[AtomicU64]>::new_zeroed_slice(bytes as usize / 64 + 1).assume_init() };
        bits[bits.len() - 1].store(u64::MAX << (bytes % 64), Relaxed);
        Shadow { addresses, bits, full_words: 0.into(), touched: false.into() }
    }

    /// The words that stand for `range`, as far as it lies in the allocation, and its bits of each.
    #[inline]
    fn words(&self, range: Range<u64>) -> impl Iterator<Item = (&AtomicU64, u64)> {
        let Range { start, end } = self.addresses;
        let (mut at, end) = (range.start.max(start) - start, range.end.clamp(start, end) - start);
        std::iter::from_fn(move || {
            let count = end.checked_sub(at).filter(|&rest| rest > 0)?.min(64 - at % 64);
            let word = (&self.bits[at as usize / 64], u64::MAX >> (64 - count) << (at % 64));
            at += count;
            Some(word)
        })
    }

    #[inline]
    pub fn write(&self, range: Range<u64>) {
        for (word, mask) in self.words(range).filter(|(word, mask)| word.load(Relaxed) & mask != *mask) {
            if mask == u64::MAX {
                word.store(mask, Relaxed);
            } else {
                word.fetch_or(mask, Relaxed);
            }
        }
        if self.is_untouched() {
            self.touched.store(true, Relaxed);
        }
    }

    #[inline]
    pub fn has_all(&self, range: Range<u64>) -> bool {
        self.words(range).all(|(word, mask)| word.load(Relaxed) & mask == mask)
    }

    pub fn has_none(&self, range: Range<u64>) -> bool {
        self.words(range).all(|(word, mask)| word.load(Relaxed) & mask == 0)
    }

    pub fn is_untouched(&self) -> bool {
        !self.touched.load(Relaxed)
    }

    /// Once this is true it stays so.
    fn is_full(&self) -> bool {
        let known = self.full_words.load(Relaxed);
        let more = self.bits[known..].iter().take_while(|word| word.load(Relaxed) == u64::MAX).count();
        self.full_words.fetch_max(known + more, Relaxed);
        known + more == self.bits.len()
    }
}

/// Addresses that have one shadow, or that all count as written.
#[derive(Clone, Default)]
pub(crate) struct Stretch {
    pub addresses: Range<u64>,
    pub shadow: Option<Arc<Shadow>>,
}

/// Memory that it has not been told of counts as written.
#[derive(Default)]
pub struct Shadows {
    all: RwLock<BTreeMap<u64, Arc<Shadow>>>,
    changes: AtomicU64,
}

impl Shadows {
    fn change(&self, change: impl FnOnce(&mut BTreeMap<u64, Arc<Shadow>>)) {
        change(&mut self.all.write().unwrap_or_else(PoisonError::into_inner));
        self.changes.fetch_add(1, AcqRel);
    }

    pub fn allocate(&self, addresses: Range<u64>) {
        self.change(|all| drop(all.insert(addresses.start, Arc::new(Shadow::new(addresses)))));
    }

    pub fn free(&self, address: u64) {
        self.change(|all| drop(all.remove(&address)));
    }

    /// `range` lies in one allocation.
    pub fn write(&self, range: Range<u64>) {
        self.find(range.start).shadow.inspect(|shadow| shadow.write(range));
    }

    /// A copy writes only the bytes whose sources had been written.
    pub fn copy(&self, from: u64, to: u64, bytes: u64) {
        let Some(target) = self.find(to).shadow else { return };
        let Some(source) = self.find(from).shadow else { return target.write(to..to + bytes) };
        let mut search = vec![(0, bytes)];
        while let Some((start, end)) = search.pop() {
            if source.has_all(from + start..from + end) {
                target.write(to + start..to + end);
            } else if !source.has_none(from + start..from + end) {
                search.extend([(start.midpoint(end), end), (start, start.midpoint(end))]);
            }
        }
    }

    /// What [`Shadows::find`] gives holds for as long as this stays the same.
    pub(crate) fn changes(&self) -> u64 {
        self.changes.load(Acquire)
    }

    pub(crate) fn find(&self, address: u64) -> Stretch {
        let all = self.all.read().unwrap_or_else(PoisonError::into_inner);
        let before = all.range(..=address).next_back().map(|(_, shadow)| shadow);
        if let Some(shadow) = before.filter(|shadow| address < shadow.addresses.end) {
            return Stretch {
                addresses: shadow.addresses.clone(),
                shadow: (!shadow.is_full()).then(|| shadow.clone()),
            };
        }
        // No valid address has the top bit set.
        let end = all.range(address..).next().map_or(1 << 63, |(&start, _)| start);
        Stretch { addresses: before.map_or(0, |shadow| shadow.addresses.end)..end, shadow: None }
    }
}

#[test]
fn a_copy_carries_the_holes_of_its_source() {
    let shadows = Shadows::default();
    [1024..1224, 2048..2248].into_iter().for_each(|addresses| shadows.allocate(addresses));
    [1024..1094, 1097..1224].into_iter().for_each(|range| shadows.write(range));
    shadows.copy(1029, 2048, 195);
    let copy = shadows.find(2100).shadow.unwrap();
    let holes: Vec<u64> = (0..200).filter(|at| copy.has_none(2048 + at..2049 + at)).collect();
    assert_eq!(holes, [65, 66, 67, 195, 196, 197, 198, 199]);

    shadows.write(1094..1097);
    assert!(shadows.find(1024).shadow.is_none());
    assert_eq!(shadows.find(1224).addresses, 1224..2048);
}
