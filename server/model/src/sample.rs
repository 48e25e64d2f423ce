//! The traces that go through the caches: those of the longest run of blocks, from the first, that fits a budget.
//!
//! Which blocks those are does not depend on the order in which they end. A block is dropped only when some of those
//! up to it are over the budget already, and whatever is left at the end is within it.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// One line of one request. From the top: the probe, whether the memory is local, whether more lines of the request
/// follow, the line's number, and a bit for each sector.
#[derive(Clone, Copy)]
pub struct Touch(u64);

impl Touch {
    /// Device addresses span 2^40 bytes.
    const LINE_BITS: u32 = 33;
    const MORE: u64 = 1 << (4 + Touch::LINE_BITS);
    const LOCAL: u64 = Touch::MORE << 1;
    const PROBE: u32 = Touch::LOCAL.ilog2() + 1;

    /// `line` has its sectors in its lowest bits.
    pub fn new(probe: u32, local: bool, more: bool, line: u64) -> Touch {
        let flags = u64::from(local) * Touch::LOCAL + u64::from(more) * Touch::MORE;
        Touch(u64::from(probe) << Touch::PROBE | flags | (line % Touch::MORE))
    }

    pub fn probe(self) -> usize {
        (self.0 >> Touch::PROBE) as usize
    }

    pub fn is_local(self) -> bool {
        self.0 & Touch::LOCAL != 0
    }

    pub fn ends_request(self) -> bool {
        self.0 & Touch::MORE == 0
    }

    /// Local lines follow all those of global memory.
    pub fn line(self) -> u64 {
        (self.0 % Touch::MORE) >> 4 | u64::from(self.is_local()) << Touch::LINE_BITS
    }

    pub fn sectors(self) -> u8 {
        self.0 as u8 & 0xf
    }
}

/// A block's touches, by warp.
pub type Trace = Vec<Vec<Touch>>;

pub struct Sample {
    /// How many touches are kept in all.
    budget: usize,
    /// A warp's trace stops once it has this many, so that the first wave of blocks always fits.
    pub warp_limit: usize,
    /// The first block that is known not to fit.
    cutoff: AtomicU64,
    /// With their weight.
    kept: Mutex<(BTreeMap<u64, Trace>, usize)>,
}

/// What a warp's trace counts for beyond its touches. It may pass its limit by one request.
const WARP_OVERHEAD: usize = 2;

fn weight(trace: &Trace, limit: usize) -> usize {
    trace.iter().map(|warp| warp.len().min(limit) + WARP_OVERHEAD).sum()
}

impl Sample {
    pub fn new(budget: usize, warps_in_wave: usize) -> Sample {
        let warp_limit = (budget / warps_in_wave.max(1)).saturating_sub(WARP_OVERHEAD);
        Sample { budget, warp_limit, cutoff: u64::MAX.into(), kept: Mutex::default() }
    }

    pub fn wants(&self, block: u64) -> bool {
        block < self.cutoff.load(Relaxed)
    }

    pub fn add(&self, block: u64, trace: Trace) {
        let (kept, total) = &mut *self.kept.lock().expect("a panic aborts the engine");
        if self.wants(block) {
            *total += weight(&trace, self.warp_limit);
            kept.insert(block, trace);
        }
        while let Some((last, dropped)) = (*total > self.budget).then(|| kept.pop_last()).flatten() {
            *total -= weight(&dropped, self.warp_limit);
            self.cutoff.store(last, Relaxed);
        }
    }

    /// In the order of their blocks.
    pub fn take(&self) -> Vec<Trace> {
        std::mem::take(&mut self.kept.lock().expect("a panic aborts the engine").0).into_values().collect()
    }
}

#[test]
fn the_same_blocks_are_kept_in_any_order() {
    let kept = |step: u64| {
        let sample = Sample::new(1000, 4);
        for block in (0..101).map(|i| i * step % 101) {
            sample.add(block, vec![vec![Touch::new(0, false, false, block << 4); 1 + (block * 7 % 50) as usize]]);
        }
        sample.take().iter().map(|trace| trace[0][0].line()).collect::<Vec<_>>()
    };
    let in_order = kept(1);
    assert!((20..101).contains(&in_order.len()) && in_order.iter().copied().eq(0..in_order.len() as u64));
    (2..101).for_each(|step| assert_eq!(kept(step), in_order));
}
