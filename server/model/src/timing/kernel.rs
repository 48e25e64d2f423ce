//! A launch's time, from its counts.
//!
//! The blocks on a multiprocessor take turns at its units, and spend the rest of their time waiting. L2 and DRAM serve
//! the whole chip, and DRAM answers more slowly the busier it is. The time is that at which the two agree.

use simgpu_abi::{ProbeKind, Work};
use simgpu_proto::launch::volume;
use simgpu_proto::v1::{Bound, KernelTime, Resource};

use super::cost::{Demand, costs};
use super::pace::Totals;
use super::run::Scheduler;
use super::{Machine, Pacing, ratio};
use crate::{Counts, LINE_BYTES, SECTOR_BYTES};

/// Blocks that wait for memory come back to the units neither in perfect turn (0) nor wholly at random (1).
const DISORDER: f64 = 0.5;
/// The part of L2 that may still be dirty when a kernel ends.
const DIRTY_SHARE: f64 = 0.5;
/// With ECC, a write to a part of a sector first reads it, and turns the bus round: this many sectors' time.
const FILL_SECTORS: f64 = 2.0;
/// Each further visit to DRAM for the sectors of one line costs this many sectors' time.
const VISIT_SECTORS: f64 = 0.5;
/// Halvings of the interval in which the time lies.
const STEPS: usize = 30;

pub struct Estimate {
    pub time: KernelTime,
    /// How much of the card it takes from other kernels meanwhile, from 0 to 1.
    pub share: f64,
}

/// A length in cycles that grows with the latency of DRAM.
#[derive(Clone, Copy, Default)]
struct Length {
    idle: f64,
    /// For each cycle that DRAM takes beyond its idle latency.
    slope: f64,
}

impl Length {
    fn add(&mut self, more: Length, times: f64) {
        (self.idle, self.slope) = (self.idle + times * more.idle, self.slope + times * more.slope);
    }

    fn at(self, delay: f64) -> f64 {
        self.idle + self.slope * delay
    }
}

/// The average block.
struct Block {
    demand: Demand,
    busy: f64,
    /// From when its place falls free until it ends, if no unit is ever busy.
    path: Length,
    /// The part of that in which all its warps wait at once.
    stalled: Length,
    /// The part that is the wait for its start.
    start: f64,
    /// The share of the path that is spent waiting for DRAM.
    loading: f64,
}

impl Block {
    fn new(launch: &Pacing, counts: &Counts, totals: &Totals) -> Block {
        let (machine, probes, setting) = (&launch.machine, &*launch.probes, &launch.setting);
        let (timing, blocks, warps) =
            (&machine.timing, volume(setting.grid) as f64, f64::from(setting.warps_per_block));
        let costs = costs(machine, &setting.rules, probes, &counts.executed);
        let scheduler = Scheduler::new(machine, probes, &costs);
        let start = timing.block_latency + warps * timing.warp_start_latency;
        let (mut demand, mut path) = (Demand::default(), Length { idle: start, slope: 0.0 });
        for probe in &probes.all {
            let ProbeKind::Run(range) = &probe.kind else { continue };
            let times = counts.executed[range.start as usize].issued.warps as f64 / blocks;
            if times > 0.0 {
                let [idle, slow] = [1.0, 2.0].map(|factor| scheduler.run(range, factor * timing.dram_latency));
                let slope = (slow.cycles - idle.cycles) / timing.dram_latency;
                path.add(Length { idle: idle.cycles, slope }, times / warps);
                demand.add(&idle.demand, times);
            }
        }

        let far = || costs.iter().zip(&counts.executed).filter(|(cost, _)| cost.is_far);
        let (loads, mut load) = (far().map(|(_, executed)| executed.global.count as f64).sum(), Length::default());
        for (cost, executed) in far() {
            let one = Length { idle: cost.latency + cost.misses * timing.dram_latency, slope: cost.misses };
            load.add(one, ratio(executed.global.count.max(executed.issued.warps) as f64, loads));
        }
        path.idle += totals.extra_cycles as f64 / blocks;
        path.add(load, totals.extra_waits as f64 / Totals::PARTS / blocks);
        // The pipelines drain before a barrier, and fill again after it.
        let barrier = timing.barrier_latency + timing.shared_latency + timing.arithmetic_latency;
        let mut stalled = Length { idle: start + barrier * totals.barriers as f64 / blocks, slope: 0.0 };
        stalled.add(load, totals.loading_phases as f64 / blocks);
        let loading = ratio(path.slope * timing.dram_latency, path.idle).min(1.0);
        Block { demand, busy: demand.busy(machine), path, stalled, start, loading }
    }

    /// How long `count` of them take on one multiprocessor, if DRAM is `delay` cycles slower than when idle.
    fn wave(&self, count: u64, delay: f64) -> f64 {
        let path = self.path.at(delay);
        let stalled = self.stalled.at(delay).min(path);
        let (alone, all) = (path.max(stalled + self.busy), count as f64 * self.busy);
        // Erlang's formula gives the chance that all are waiting, if they come back at random.
        let waiting = (alone - self.busy) / self.busy.max(f64::MIN_POSITIVE);
        let idle = (1..=count).fold(1.0, |idle, blocks| waiting * idle / (blocks as f64 + waiting * idle));
        let (in_turn, at_random) = (alone.max(all), all / (1.0 - idle).max(f64::MIN_POSITIVE));
        // Chains of arithmetic keep perfect time.
        let irregular = ratio(stalled, path).max(self.loading);
        if count == 0 { 0.0 } else { in_turn + DISORDER * irregular * (at_random - in_turn).max(0.0) }
    }
}

/// The cycles for which what serves the whole chip is busy.
struct Chip {
    l2: f64,
    dram: f64,
    atomics: f64,
}

impl Chip {
    fn new(machine: &Machine, counts: &Counts) -> Chip {
        let (timing, sector) = (&machine.timing, SECTOR_BYTES as f64);
        let [mut l2, mut reads, mut writes, mut rows, mut atomics] = [0.0f64; 5];
        for (instruction, executed) in counts.probes.instructions.iter().zip(&counts.executed) {
            for requests in [&executed.global, &executed.local] {
                let (traffic, sectors) = (requests.traffic, requests.traffic.sectors as f64);
                l2 += traffic.l2 as f64 * sector / timing.l2_bytes;
                reads += traffic.dram_reads as f64;
                writes += traffic.dram_writes as f64;
                rows += traffic.dram_rows as f64;
                match instruction.class.work {
                    Work::Store => {
                        // A sector that is not written whole is taken to be half written, if so many can be.
                        let partial = ratio(2.0 * (sectors - requests.requested_bytes as f64 / sector), sectors);
                        let partial = partial.clamp(0.0, 1.0);
                        l2 += partial * traffic.l2 as f64 * timing.partial_write_cycles;
                        reads += if machine.ecc { FILL_SECTORS * partial * traffic.dram_writes as f64 } else { 0.0 };
                    }
                    Work::Load(_) if counts.setting.rules.l2_bytes > 0 => {
                        let visits = ratio(requests.transactions as f64, sectors) - sector / LINE_BYTES as f64;
                        reads += VISIT_SECTORS * visits.max(0.0) * traffic.dram_reads as f64;
                    }
                    Work::Atomic => {
                        // Each partition takes one at a time, and they fall on no more than they have sectors.
                        let touched = if traffic.dram_reads > 0 { traffic.dram_reads as f64 } else { sectors };
                        let turns = sectors + requests.repeats as f64;
                        atomics += timing.atomic_cycles * ratio(turns, touched.min(4.0 * machine.partitions));
                    }
                    _ => {}
                }
            }
        }
        let unwritten = writes.min(DIRTY_SHARE * f64::from(counts.setting.rules.l2_bytes) / sector);
        let moving = (reads + writes - unwritten) * sector / machine.dram_bandwidth;
        let opening = rows * timing.row_nanoseconds / (2.0 * machine.partitions);
        Chip { l2: l2 / machine.partitions, dram: moving.max(opening) * counts.camping * machine.gigahertz, atomics }
    }
}

impl Pacing {
    /// Once the launch has succeeded.
    pub fn finish(&self, counts: &Counts) -> Estimate {
        let (machine, setting, totals) = (&self.machine, &self.setting, *self.totals());
        let (timing, block, chip) = (&machine.timing, Block::new(self, counts, &totals), Chip::new(machine, counts));
        let (blocks, room) = (volume(setting.grid), u64::from(setting.occupancy.blocks.max(1)));
        // On the multiprocessor that gets the most.
        let most = blocks.div_ceil(setting.multiprocessors.into());
        let unevenness = ratio(totals.longest as f64 * blocks as f64, totals.lengths as f64);
        let waves = |delay: f64| {
            let all = (most / room) as f64 * block.wave(room, delay) + block.wave(most % room, delay);
            all.max(unevenness * (block.wave(1, delay) - block.start))
        };
        let delay = |cycles: f64| {
            let load = ratio(chip.dram, cycles).min(1.0);
            timing.dram_queue_latency * load / (1.0 - timing.dram_queue_fill * load)
        };

        // Nothing comes back until the first request has been all the way.
        let least = chip.l2.max(chip.dram).max(chip.atomics) + block.stalled.idle.min(timing.dram_latency);
        let (mut low, mut high) = (least, least.max(waves(delay(least))));
        for _ in 0..STEPS {
            let middle = (low + high) / 2.0;
            *(if waves(delay(middle)) > middle { &mut low } else { &mut high }) = middle;
        }
        let cycles = high.max(totals.clock as f64);

        let (demand, each, rounds) = (block.demand, most as f64, most.div_ceil(room) as f64);
        let bounds = [
            (Resource::Issue, each * demand.issue),
            (Resource::Arithmetic, each * demand.cores.max(demand.slow_cores)),
            (Resource::Double, each * demand.double),
            (Resource::SpecialFunctions, each * demand.special),
            (Resource::LoadStore, each * demand.load_store.max(demand.texture)),
            (Resource::Atomics, chip.atomics),
            (Resource::L2, chip.l2.max(each * demand.port_in.max(demand.port_out))),
            (Resource::Dram, chip.dram),
            (Resource::Latency, rounds.max(unevenness) * (block.path.idle - block.start)),
            (Resource::Launch, rounds * block.start + timing.start_nanoseconds * machine.gigahertz),
        ];
        let bound = |(resource, cycles): (Resource, f64)| Bound {
            resource: resource.into(),
            nanoseconds: cycles / machine.gigahertz,
        };
        // A place is empty while its block starts, and in the last wave perhaps throughout.
        let resident = blocks as f64 / blocks.min(setting.multiprocessors.into()) as f64 / rounds;
        let running = 1.0 - ratio((rounds - 1.0) * block.start, cycles).min(1.0);
        let warps = resident * running * f64::from(setting.warps_per_block);
        let time = KernelTime {
            nanoseconds: (timing.start_nanoseconds + cycles / machine.gigahertz).round(),
            achieved_occupancy: ratio(warps, setting.occupancy.max_warps.into()),
            bounds: bounds.into_iter().map(bound).collect(),
        };
        let units = blocks as f64 * block.busy / f64::from(setting.multiprocessors);
        let places = blocks as f64 / setting.resident_blocks() as f64;
        Estimate { time, share: places.max(units.max(chip.l2).max(chip.dram) / cycles).min(1.0) }
    }
}
