//! The traces that go through the caches: those of the longest run of blocks, from the first, that fits a budget.
//!
//! The first wave is always kept, with each warp's trace cut short at a limit.
//!
//! Which blocks those are does not depend on the order in which they end. A block is dropped only when some of those
//! up to it are over the budget already, and whatever is left at the end is within it.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use simgpu_proto::lock;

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

    fn new(probe: u32, local: bool, more: bool, line: u64) -> Touch {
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

/// The first requests of one warp.
#[derive(Clone, Default)]
pub struct WarpTrace {
    pub touches: Vec<Touch>,
    weight: usize,
}

impl WarpTrace {
    /// A scattered request weighs less than its lines, so that a warp of those is followed for long enough to see it
    /// come back to them.
    const LINES_PER_WEIGHT: usize = 8;

    /// `lines` have their sectors in their lowest bits.
    #[inline]
    pub fn push(&mut self, probe: u32, local: bool, lines: impl ExactSizeIterator<Item = u64>) {
        let count = lines.len();
        self.weight += count.div_ceil(WarpTrace::LINES_PER_WEIGHT);
        // Most warps make few requests.
        self.touches.reserve(if self.touches.is_empty() { 16.max(count) } else { count });
        self.touches.extend(lines.enumerate().map(|(index, line)| Touch::new(probe, local, index + 1 < count, line)));
    }
}

/// A block's, by warp.
pub type Trace = Vec<WarpTrace>;

pub struct Sample {
    /// The most weight that is kept.
    budget: usize,
    /// How many blocks are kept whatever they weigh.
    wave: u64,
    /// A warp's trace stops at this weight.
    warp_limit: usize,
    /// The first block that is known not to fit.
    cutoff: AtomicU64,
    /// With their weight.
    kept: Mutex<(BTreeMap<u64, Trace>, usize)>,
}

/// What a warp weighs even if it makes no request.
const WARP_OVERHEAD: usize = 1;

fn weight(trace: &Trace) -> usize {
    trace.iter().map(|warp| warp.weight + WARP_OVERHEAD).sum()
}

impl Sample {
    pub fn new(budget: usize, wave: u64, warp_limit: usize) -> Sample {
        Sample { budget, wave, warp_limit, cutoff: u64::MAX.into(), kept: Mutex::default() }
    }

    pub fn wants(&self, block: u64) -> bool {
        block < self.cutoff.load(Relaxed)
    }

    #[inline]
    pub fn wants_more(&self, trace: &WarpTrace) -> bool {
        trace.weight < self.warp_limit
    }

    pub fn add(&self, block: u64, trace: Trace) {
        let (kept, total) = &mut *lock(&self.kept);
        if self.wants(block) {
            *total += weight(&trace);
            kept.insert(block, trace);
        }
        while let Some(last) = kept.last_entry().filter(|last| *total > self.budget && *last.key() >= self.wave) {
            self.cutoff.store(*last.key(), Relaxed);
            *total -= weight(&last.remove());
        }
    }

    /// In the order of their blocks.
    pub fn take(&self) -> Vec<Trace> {
        std::mem::take(&mut lock(&self.kept).0).into_values().collect()
    }
}

#[test]
fn the_same_blocks_are_kept_in_any_order() {
    let kept = |step: u64| {
        let sample = Sample::new(1000, 4, 100);
        for block in (0..101).map(|i| i * step % 101) {
            let mut warp = WarpTrace::default();
            (0..=block * 7 % 50).for_each(|_| warp.push(0, false, [block << 4].into_iter()));
            sample.add(block, vec![warp]);
        }
        sample.take().iter().map(|trace| trace[0].touches[0].line()).collect::<Vec<_>>()
    };
    let in_order = kept(1);
    assert!((20..101).contains(&in_order.len()) && in_order.iter().copied().eq(0..in_order.len() as u64));
    (2..101).for_each(|step| assert_eq!(kept(step), in_order));
}
