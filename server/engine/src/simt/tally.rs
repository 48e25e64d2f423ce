//! Private sums for atomic additions whose results nothing reads.
//!
//! Cores that add to a few counters spend their time passing cache lines. So a task adds into zeros of its own, and
//! adds those to the allocation when it pauses or ends, or before any other access of its own can see that allocation.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use simgpu_abi::{Bounds, Task};

use super::runner::Runner;
use super::workspace::Head;

/// Larger allocations see little contention, and would take long to go through.
const LARGEST_BYTES: u64 = 256 << 10;
const MOST_TALLIES: usize = 8;

pub struct Tally {
    addresses: Range<u64>,
    /// Of each sum.
    size: u32,
    sums: Vec<u64>,
}

impl Tally {
    fn shift(&mut self) -> u64 {
        (self.sums.as_mut_ptr() as u64).wrapping_sub(self.addresses.start)
    }

    fn pay(self) {
        for (address, sum) in self.addresses.step_by(8).zip(self.sums).filter(|&(_, sum)| sum != 0) {
            // SAFETY: a sum is not zero only where an access of this size passed its check during this launch, and
            // the host keeps that memory mapped until the launch has ended.
            unsafe {
                if self.size == 8 {
                    AtomicU64::from_ptr(address as *mut u64).fetch_add(sum, Relaxed);
                    continue;
                }
                for (address, sum) in [(address, sum as u32), (address + 4, (sum >> 32) as u32)] {
                    (sum != 0).then(|| AtomicU32::from_ptr(address as *mut u32).fetch_add(sum, Relaxed));
                }
            }
        }
    }
}

impl Runner {
    /// Each site's task, and the place of its bounds in the workspace that `head` starts.
    fn sites(&self, head: *mut Head) -> impl Iterator<Item = (Task, *mut Bounds)> {
        (0..).zip(&self.launch.kernel.interface.sites).map(move |(i, site)| (site.task, Head::bounds(head, i)))
    }

    /// The shift from `addresses` to this task's sums of `size` bytes for them, or zero if it should keep none.
    pub fn tally(&self, head: *mut Head, addresses: &Range<u64>, size: u32) -> u64 {
        let existing = self
            .tallies
            .borrow_mut()
            .iter_mut()
            .find(|tally| tally.addresses == *addresses)
            .map(|t| (t.size, t.shift()));
        match existing {
            Some((same, shift)) if same == size => return shift,
            Some(_) => {
                self.pay_tallies(head);
                return 0;
            }
            None => {}
        }
        let config = &self.launch.config;
        let threads =
            config.grid.iter().chain(&config.block).fold(1, |all: u64, &size| all.saturating_mul(size.into()));
        let bytes = addresses.end - addresses.start;
        // A site that remembers the allocation goes there without asking.
        let seen_directly = self.sites(head).any(|(_, bounds)| {
            // SAFETY: the workspace has bounds for each site, and its code waits for the helper.
            let Bounds { start, count, shift } = unsafe { *bounds };
            count > 0 && shift == 0 && addresses.contains(&start)
        });
        let mut tallies = self.tallies.borrow_mut();
        if seen_directly
            || !self.may_tally.get()
            || bytes > LARGEST_BYTES.min(threads.saturating_mul(16))
            || tallies.len() == MOST_TALLIES
            || !addresses.start.is_multiple_of(8)
        {
            return 0;
        }
        tallies
            .push_mut(Tally { addresses: addresses.clone(), size, sums: vec![0; bytes.div_ceil(8) as usize] })
            .shift()
    }

    /// Before a direct access to `addresses`.
    pub fn pay_tally_of(&self, head: *mut Head, addresses: &Range<u64>) {
        if self.tallies.borrow().iter().any(|tally| tally.addresses == *addresses) {
            self.pay_tallies(head);
        }
    }

    pub fn pay_tallies(&self, head: *mut Head) {
        if self.tallies.borrow().is_empty() {
            return;
        }
        self.tallies.take().into_iter().for_each(Tally::pay);
        for (_, bounds) in self.sites(head).filter(|(task, _)| matches!(task, Task::Tally(_))) {
            // SAFETY: as above.
            unsafe { *bounds = Bounds::default() };
        }
    }
}
