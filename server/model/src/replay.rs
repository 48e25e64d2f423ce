//! Passes a sample of a launch's traffic through the caches, in an order that stands for the card's: blocks go to
//! multiprocessors in turn and run in waves, and the warps of a wave take turns to make a request. The caches start empty.

use std::ops::AddAssign;

use simgpu_abi::AccessKind;

use crate::cache::Cache;
use crate::rules::FirstCache;
use crate::sample::{Touch, Trace};
use crate::{Rules, Setting};

/// Where the sectors that some requests moved came from or went to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    pub sectors: u64,
    /// Those that reached L2, or would have if the card had one.
    pub l2: u64,
    pub dram_reads: u64,
    pub dram_writes: u64,
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Traffic) {
        self.sectors += other.sectors;
        self.l2 += other.l2;
        self.dram_reads += other.dram_reads;
        self.dram_writes += other.dram_writes;
    }
}

impl Traffic {
    /// The traffic of `sectors` that fare as these did.
    fn scaled_to(self, sectors: u64) -> Traffic {
        let scale = |part: u64| (u128::from(part) * u128::from(sectors) / u128::from(self.sectors.max(1))) as u64;
        let [l2, dram_reads, dram_writes] = [self.l2, self.dram_reads, self.dram_writes].map(scale);
        Traffic { sectors, l2, dram_reads, dram_writes }
    }
}

/// How a probe's accesses to global memory go.
#[derive(Clone, Copy)]
pub struct Path {
    pub kind: AccessKind,
    pub first: Option<FirstCache>,
}

/// By probe, its global traffic and its local traffic.
pub struct Replayed {
    /// The first half of the sample, in which the caches fill.
    cold: Vec<[Traffic; 2]>,
    warm: Vec<[Traffic; 2]>,
    /// Of all loads.
    warm_loads: Traffic,
}

struct Caches {
    rules: Rules,
    /// By multiprocessor: L1, and the texture cache.
    near: Vec<[Cache; 2]>,
    l2: Cache,
}

pub fn replay(setting: &Setting, traces: &[Trace], paths: &[Option<Path>]) -> Replayed {
    let (rules, multiprocessors) = (setting.rules, setting.multiprocessors as usize);
    let near = || [rules.l1_bytes, rules.texture_bytes].map(Cache::new);
    let near = std::iter::repeat_with(near).take(multiprocessors.min(traces.len())).collect();
    let mut caches = Caches { rules, near, l2: Cache::new(rules.l2_bytes) };
    let mut halves = [(); 2].map(|()| vec![[Traffic::default(); 2]; paths.len()]);
    let mut warm_loads = Traffic::default();
    let (mut done, half) = (0, traces.iter().flatten().map(|warp| warp.touches.len()).sum::<usize>() / 2);

    for wave in traces.chunks(setting.resident_blocks() as usize) {
        let mut warps: Vec<(usize, &[Touch])> = (wave.iter().enumerate())
            .flat_map(|(block, trace)| trace.iter().map(move |warp| (block % multiprocessors, &warp.touches[..])))
            .collect();
        while !warps.is_empty() {
            warps.retain_mut(|(multiprocessor, touches)| {
                while let Some(&touch) = touches.split_off_first() {
                    let path = paths[touch.probe()].expect("only accesses leave traces");
                    let traffic = caches.serve(*multiprocessor, touch, path);
                    halves[usize::from(done >= half)][touch.probe()][usize::from(touch.is_local())] += traffic;
                    if done >= half && path.kind == AccessKind::Read {
                        warm_loads += traffic;
                    }
                    done += 1;
                    if touch.ends_request() {
                        break;
                    }
                }
                !touches.is_empty()
            });
        }
    }
    let [cold, warm] = halves;
    Replayed { cold, warm, warm_loads }
}

impl Caches {
    fn serve(&mut self, multiprocessor: usize, touch: Touch, Path { kind, first }: Path) -> Traffic {
        let (line, sectors, [l1, texture]) = (touch.line(), touch.sectors(), &mut self.near[multiprocessor]);
        let onward = match (kind, first) {
            // L1 holds on to local stores, and gives up a line that a global one passes.
            (AccessKind::Write, _) if touch.is_local() => l1.write(line, sectors),
            (AccessKind::Read, _) if touch.is_local() => l1.read(line, sectors),
            (AccessKind::Read, Some(FirstCache::Texture)) if self.rules.texture_bytes > 0 => {
                texture.read(line, sectors)
            }
            (AccessKind::Read, Some(_)) => l1.read(line, sectors),
            (AccessKind::Read, None) => sectors,
            _ => {
                l1.forget(line);
                sectors
            }
        };
        let reads = if onward != 0 && kind != AccessKind::Write { self.l2.read(line, onward) } else { 0 };
        let writes = if onward != 0 && kind != AccessKind::Read { self.l2.write(line, onward) } else { 0 };
        let [sectors, l2, dram_reads, dram_writes] =
            [sectors, onward, reads, writes].map(|set| set.count_ones().into());
        Traffic { sectors, l2, dram_reads, dram_writes }
    }
}

impl Replayed {
    /// The traffic of a probe that moved `sectors` in the whole launch, and how many of those were in the sample.
    pub fn traffic(&self, probe: usize, local: bool, path: Path, sectors: u64) -> (Traffic, u64) {
        let [cold, warm] = [&self.cold, &self.warm].map(|half| half[probe][usize::from(local)]);
        let mut traffic = cold;
        traffic += warm;
        let sampled = traffic.sectors;
        let rest = sectors.saturating_sub(sampled);
        let [reads, writes] = [AccessKind::Write, AccessKind::Read].map(|other| u64::from(path.kind != other));
        // A probe that the sample never reached fares as other loads did, or else goes all the way to DRAM.
        let loads = if path.kind == AccessKind::Read { self.warm_loads } else { Traffic::default() };
        let loads = if path.first.is_some() || local { loads } else { Traffic { sectors: loads.l2, ..loads } };
        let misses = Traffic { sectors: 1, l2: 1, dram_reads: reads, dram_writes: writes };
        traffic += [warm, cold, loads].into_iter().find(|like| like.sectors > 0).unwrap_or(misses).scaled_to(rest);
        (traffic, sampled)
    }
}
