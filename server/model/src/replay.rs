//! Passes a sample of a launch's traffic through the caches, in an order that stands for the card's: blocks go to
//! multiprocessors in turn and run in waves, and the warps of a wave take turns. A turn is one request, or a burst of
//! loads, which a warp issues together because none needs another's result. The caches start empty.

use std::ops::AddAssign;

use simgpu_abi::{AccessKind, ProbeKind, Probes, Route, Space, Work};

use crate::cache::Cache;
use crate::rules::FirstCache;
use crate::sample::{Touch, Trace};
use crate::{LINE_BYTES, Rules, Setting};

/// The lines in a row of DRAM, and how many rows the banks of a partition hold open.
const ROW_LINES: u64 = 8;
const OPEN_ROWS: u32 = 32;
/// A card without L2 deals its addresses to the partitions in turn, this many lines at a time. Later cards hash them.
const PARTITION_LINES: u64 = 2;
/// The loads that a warp, and the lines that a multiprocessor, can have on their way. Either ends a turn. Both are fitted.
const LOADS_IN_FLIGHT: usize = 6;
const LINES_IN_FLIGHT: usize = 64;

/// Where the sectors that some requests moved came from or went to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    pub sectors: u64,
    /// Those that reached L2, or would have if the card had one.
    pub l2: u64,
    pub dram_reads: u64,
    pub dram_writes: u64,
    /// The rows that DRAM had to open for those.
    pub dram_rows: u64,
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Traffic) {
        self.sectors += other.sectors;
        self.l2 += other.l2;
        self.dram_reads += other.dram_reads;
        self.dram_writes += other.dram_writes;
        self.dram_rows += other.dram_rows;
    }
}

impl Traffic {
    /// The traffic of `sectors` that fare as these did.
    fn scaled_to(self, sectors: u64) -> Traffic {
        let scale = |part: u64| (u128::from(part) * u128::from(sectors) / u128::from(self.sectors.max(1))) as u64;
        let [l2, dram_reads, dram_writes, dram_rows] =
            [self.l2, self.dram_reads, self.dram_writes, self.dram_rows].map(scale);
        Traffic { sectors, l2, dram_reads, dram_writes, dram_rows }
    }
}

/// How a probe's accesses to global memory go.
#[derive(Clone, Copy)]
pub struct Path {
    pub kind: AccessKind,
    pub first: Option<FirstCache>,
    /// The first instruction of its burst, if it is a load.
    pub burst: Option<u32>,
}

/// By instruction: for a load from beyond the multiprocessor, the first of those that are issued along with it.
pub fn bursts(probes: &Probes) -> Vec<Option<u32>> {
    let mut is_far = vec![false; probes.instructions.len()];
    for probe in &probes.all {
        if let ProbeKind::Access { instruction, space, .. } = probe.kind {
            let work = probes.instructions[instruction as usize].class.work;
            is_far[instruction as usize] =
                !matches!(space, Space::Shared | Space::Param) && work != Work::Load(Route::Constant);
        }
    }
    // The latest burst whose results each instruction needs, or to which it belongs.
    let (mut bursts, mut awaited) = (vec![None; is_far.len()], vec![None; is_far.len()]);
    for probe in &probes.all {
        let ProbeKind::Run(run) = &probe.kind else { continue };
        let mut open = None;
        for number in run.clone() {
            let (at, instruction) = (number as usize, &probes.instructions[number as usize]);
            let needs = instruction.needs.iter().filter(|need| (run.start..number).contains(need));
            awaited[at] = needs.map(|&need| awaited[need as usize]).max().flatten();
            match instruction.class.work {
                Work::Load(_) if is_far[at] => {
                    open = open.filter(|_| awaited[at] != open).or(Some(number));
                    (bursts[at], awaited[at]) = (open, open);
                }
                work if is_far[at] || work == Work::Fence => open = None,
                _ => {}
            }
        }
    }
    bursts
}

/// By probe, its global traffic and its local traffic.
pub struct Replayed {
    /// The first half of the sample, in which the caches fill.
    cold: Vec<[Traffic; 2]>,
    warm: Vec<[Traffic; 2]>,
    /// Of all loads.
    warm_loads: Traffic,
    /// The work of the busiest partition of each wave, over that of the average one.
    pub camping: f64,
}

struct Caches {
    rules: Rules,
    /// By multiprocessor: L1, and the texture cache.
    near: Vec<[Cache; 2]>,
    l2: Cache,
    /// Its lines stand for the open rows of DRAM.
    rows: Cache,
}

pub fn replay(setting: &Setting, traces: &[Trace], paths: &[Option<Path>]) -> Replayed {
    let (rules, multiprocessors) = (setting.rules, setting.multiprocessors as usize);
    let near = || [rules.l1_bytes, rules.texture_bytes].map(Cache::new);
    let near = std::iter::repeat_with(near).take(multiprocessors.min(traces.len())).collect();
    let rows = Cache::new(rules.partitions * OPEN_ROWS * LINE_BYTES as u32);
    let mut caches = Caches { rules, near, l2: Cache::new(rules.l2_bytes), rows };
    let (mut busiest, mut all) = (0, 0);
    let mut halves = [(); 2].map(|()| vec![[Traffic::default(); 2]; paths.len()]);
    let mut warm_loads = Traffic::default();
    let (mut done, half) = (0, traces.iter().flatten().map(|warp| warp.touches.len()).sum::<usize>() / 2);

    for wave in traces.chunks(setting.resident_blocks() as usize) {
        let mut partitions = vec![0; rules.partitions as usize];
        let mut warps: Vec<(usize, &[Touch])> = (wave.iter().enumerate())
            .flat_map(|(block, trace)| trace.iter().map(move |warp| (block % multiprocessors, &warp.touches[..])))
            .collect();
        while !warps.is_empty() {
            warps.retain_mut(|(multiprocessor, touches)| {
                for &touch in take_turn(touches, paths) {
                    let path = path_of(touch, paths);
                    let traffic = caches.serve(*multiprocessor, touch, path);
                    halves[usize::from(done >= half)][touch.probe()][usize::from(touch.is_local())] += traffic;
                    if done >= half && path.kind == AccessKind::Read {
                        warm_loads += traffic;
                    }
                    if rules.l2_bytes == 0 {
                        partitions[(touch.line() / PARTITION_LINES % u64::from(rules.partitions)) as usize] +=
                            traffic.l2;
                    }
                    done += 1;
                }
                !touches.is_empty()
            });
        }
        busiest += partitions.iter().max().unwrap_or(&0) * u64::from(rules.partitions);
        all += partitions.iter().sum::<u64>();
    }
    let [cold, warm] = halves;
    Replayed { cold, warm, warm_loads, camping: busiest.max(1) as f64 / all.max(1) as f64 }
}

fn path_of(touch: Touch, paths: &[Option<Path>]) -> Path {
    paths[touch.probe()].expect("only accesses leave traces")
}

/// Takes what a warp does in one turn from the front of its trace.
fn take_turn<'a>(touches: &mut &'a [Touch], paths: &[Option<Path>]) -> &'a [Touch] {
    let mut loads = 0;
    let is_last = |(lines, pair): (usize, &[Touch])| {
        let burst = |at: usize| path_of(pair[at], paths).burst;
        pair[0].ends_request() && {
            loads += 1;
            let joins = pair[1].probe() > pair[0].probe() && burst(0).is_some() && burst(1) == burst(0);
            !joins || loads == LOADS_IN_FLIGHT || lines >= LINES_IN_FLIGHT
        }
    };
    let length = (1..).zip(touches.windows(2)).position(is_last).map_or(touches.len(), |last| last + 1);
    touches.split_off(..length).unwrap_or_default()
}

impl Caches {
    fn serve(&mut self, multiprocessor: usize, touch: Touch, Path { kind, first, .. }: Path) -> Traffic {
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
        let opened = if reads | writes != 0 { self.rows.read(line / ROW_LINES, 1) } else { 0 };
        let [sectors, l2, dram_reads, dram_writes, dram_rows] =
            [sectors, onward, reads, writes, opened].map(|set| set.count_ones().into());
        Traffic { sectors, l2, dram_reads, dram_writes, dram_rows }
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
        let misses = Traffic { sectors: 1, l2: 1, dram_reads: reads, dram_writes: writes, dram_rows: 0 };
        traffic += [warm, cold, loads].into_iter().find(|like| like.sectors > 0).unwrap_or(misses).scaled_to(rest);
        (traffic, sampled)
    }
}
