//! What a program has advised about its managed memory. It can read this back, and no result depends on it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::lock;

/// CUDA keeps advice for whole pages of this size.
const PAGE_BYTES: u64 = 4096;

/// A processor is a device's ordinal, or -1 for the host.
#[derive(Clone, Default, PartialEq)]
pub struct Hint {
    pub read_mostly: bool,
    pub preferred: Option<i32>,
    pub prefetched: Option<i32>,
    /// In ascending order.
    pub accessed_by: Vec<i32>,
}

/// Each hint holds from its address up to the next.
#[derive(Default)]
pub struct Hints(Mutex<BTreeMap<u64, Hint>>);

fn at(hints: &BTreeMap<u64, Hint>, address: u64) -> Hint {
    hints.range(..=address).next_back().map(|(_, hint)| hint.clone()).unwrap_or_default()
}

fn pages(addresses: &Range<u64>) -> Range<u64> {
    addresses.start - addresses.start % PAGE_BYTES..addresses.end.next_multiple_of(PAGE_BYTES)
}

impl Hints {
    pub fn change(&self, addresses: &Range<u64>, change: impl Fn(&mut Hint)) {
        let (mut hints, pages) = (lock(&self.0), pages(addresses));
        for edge in [pages.start, pages.end] {
            let hint = at(&hints, edge);
            hints.insert(edge, hint);
        }
        hints.range_mut(pages.clone()).for_each(|(_, hint)| change(hint));
        // Only changes are kept, so that the map does not grow with every call.
        let mut before = at(&hints, pages.start.saturating_sub(1));
        hints
            .extract_if(pages.start..=pages.end, |_, hint| std::mem::replace(&mut before, hint.clone()) == *hint)
            .count();
    }

    /// What holds for all of `addresses`.
    pub fn common(&self, addresses: &Range<u64>) -> Hint {
        let hints = lock(&self.0);
        hints.range(addresses.clone()).fold(at(&hints, addresses.start), |so_far, (_, hint)| Hint {
            read_mostly: so_far.read_mostly && hint.read_mostly,
            preferred: so_far.preferred.filter(|_| so_far.preferred == hint.preferred),
            prefetched: so_far.prefetched.filter(|_| so_far.prefetched == hint.prefetched),
            accessed_by: so_far
                .accessed_by
                .into_iter()
                .filter(|processor| hint.accessed_by.contains(processor))
                .collect(),
        })
    }

    pub(super) fn forget(&self, addresses: &Range<u64>) {
        self.change(addresses, |hint| *hint = Hint::default());
    }
}
