//! Deals a grid's blocks to its workers.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Aligned so that workers do not share a cache line.
#[repr(align(128))]
struct Pile {
    next: AtomicU64,
    end: u64,
}

/// Each worker has the same stretch of blocks in every launch, and so finds their data in its own cache.
/// One that has finished takes from the others.
pub struct Dealer(Box<[Pile]>);

impl Dealer {
    /// With one pile, blocks start in ascending order.
    pub fn new(blocks: u64, piles: usize) -> Dealer {
        let edge = |pile: usize| (u128::from(blocks) * pile as u128).div_ceil(piles as u128) as u64;
        Dealer((0..piles).map(|pile| Pile { next: edge(pile).into(), end: edge(pile + 1) }).collect())
    }

    /// Takes up to `most` blocks. Hands get smaller as a pile does, so that workers finish together.
    pub fn deal(&self, worker: usize, most: u64) -> Option<Range<u64>> {
        let (earlier, rest) = self.0.split_at(worker % self.0.len());
        rest.iter().chain(earlier).find_map(|pile| {
            let hand = |next: u64| ((pile.end - next) / 4).clamp(1, most);
            let first =
                pile.next.fetch_update(Relaxed, Relaxed, |next| (next < pile.end).then(|| next + hand(next))).ok()?;
            Some(first..first + hand(first))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|pile| pile.next.load(Relaxed) == pile.end)
    }
}
