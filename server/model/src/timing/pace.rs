//! Follows each warp's own time through a launch, to learn how long blocks wait at barriers and for their slowest
//! warp, and to answer `clock()`. What loads will cost is not yet known, so waits for them are counted apart.

use std::sync::{Arc, Mutex};

use simgpu_abi::{Event, ProbeKind, Probes, Work};
use simgpu_proto::launch::volume;
use simgpu_proto::lock;

use super::Machine;
use super::cost::{costs, ideal};
use super::probe::Prober;
use super::run::Scheduler;
use crate::Setting;

/// What a launch's blocks share while they are followed.
pub struct Pacing {
    pub(super) machine: Machine,
    pub(super) probes: Arc<Probes>,
    pub(super) setting: Setting,
    /// What the clock reads as a block starts.
    epoch: u64,
    /// By probe.
    steps: Vec<Step>,
    is_load: Vec<bool>,
    totals: Mutex<Totals>,
}

/// A run of instructions.
#[derive(Clone, Copy, Default)]
struct Step {
    path: Path,
    /// What it takes at the least when all the warps of the multiprocessor do it.
    crowded: f64,
    ends_at_barrier: bool,
}

/// A stretch of one warp's time: so many cycles, and so many waits for a load, one after another.
#[derive(Clone, Copy, Default)]
struct Path {
    cycles: f64,
    waits: f64,
}

/// Sums over blocks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    /// The cycles and the waits by which a block outlasts the mean of its warps. The waits are in [`Totals::PARTS`].
    pub extra_cycles: i64,
    pub extra_waits: i64,
    pub barriers: u64,
    /// The stretches between barriers in which it waits for a load.
    pub loading_phases: u64,
    /// Its length if all loads go to an idle DRAM, and the greatest of those.
    pub lengths: u64,
    pub longest: u64,
    /// The most cycles that `clock()` has shown to pass.
    pub clock: u64,
}

impl Totals {
    pub const PARTS: f64 = 256.0;

    fn add(&mut self, more: &Totals) {
        self.extra_cycles += more.extra_cycles;
        self.extra_waits += more.extra_waits;
        self.barriers += more.barriers;
        self.loading_phases += more.loading_phases;
        self.lengths += more.lengths;
        self.longest = self.longest.max(more.longest);
        self.clock = self.clock.max(more.clock);
    }
}

impl Pacing {
    pub fn new(machine: Machine, probes: Arc<Probes>, setting: Setting, epoch: u64) -> Pacing {
        let costs = costs(&machine, &setting.rules, &probes, &ideal(&machine, &probes));
        let scheduler = Scheduler::new(&machine, &probes, &costs);
        let blocks = volume(setting.grid).div_ceil(setting.multiprocessors.into()).min(setting.occupancy.blocks.into());
        let (crowd, latency) = (blocks as f64 * f64::from(setting.warps_per_block), machine.timing.dram_latency);
        let step = |kind: &ProbeKind| {
            let ProbeKind::Run(range) = kind else { return None };
            let run = scheduler.run(range, latency);
            let loads = costs[range.start as usize..range.end as usize].iter().any(|cost| cost.is_far);
            let waits = if loads { (scheduler.run(range, 2.0 * latency).cycles - run.cycles) / latency } else { 0.0 };
            Some(Step {
                path: Path { cycles: run.cycles - waits * latency, waits },
                crowded: crowd * run.demand.busy(&machine),
                ends_at_barrier: probes.instructions[range.end as usize - 1].class.work == Work::Barrier,
            })
        };
        let steps = probes.all.iter().map(|probe| step(&probe.kind).unwrap_or_default()).collect();
        let is_load = |kind: &ProbeKind| matches!(*kind, ProbeKind::Access { instruction, .. } if costs[instruction as usize].is_far);
        let is_load = probes.all.iter().map(|probe| is_load(&probe.kind)).collect();
        Pacing { machine, probes, setting, epoch, steps, is_load, totals: Mutex::default() }
    }

    /// Takes in what a pacer has found of all its blocks.
    pub fn add(&self, pacer: &Pacer) {
        self.totals().add(&pacer.totals);
    }

    pub(super) fn totals(&self) -> std::sync::MutexGuard<'_, Totals> {
        lock(&self.totals)
    }

    fn length(&self, path: Path) -> f64 {
        path.cycles + path.waits * self.machine.timing.dram_latency
    }
}

#[derive(Clone, Copy, Default)]
struct Warp {
    path: Path,
    clock: f64,
    at_barrier: bool,
}

/// Follows one block after another.
pub struct Pacer {
    warps: Vec<Warp>,
    /// A bit for each that has loaded something in its present run. A predicate may have turned the loads off.
    loading: u32,
    /// The sum of what the block's warps have done themselves.
    own: Path,
    /// Where they were at the last barrier.
    released: Path,
    /// Only a kernel that reads the clock needs to know what each access costs.
    prober: Option<Prober>,
    totals: Totals,
}

impl Pacer {
    pub fn new(launch: &Pacing) -> Pacer {
        let warps = vec![Warp::default(); launch.setting.warps_per_block as usize];
        let prober = launch.probes.reads_clock.then(|| Prober::new(launch));
        let (own, released, totals) = Default::default();
        Pacer { warps, loading: 0, own, released, prober, totals }
    }

    /// Brings the warps that are at a barrier up to the last of them.
    fn release(&mut self, launch: &Pacing) {
        let (mut last, mut longest, mut clock) = (Path::default(), f64::NEG_INFINITY, 0.0);
        for warp in self.warps.iter().filter(|warp| warp.at_barrier) {
            if launch.length(warp.path) >= longest {
                (last, longest) = (warp.path, launch.length(warp.path));
            }
            clock = warp.clock.max(clock);
        }
        for warp in self.warps.iter_mut().filter(|warp| warp.at_barrier) {
            *warp = Warp { path: last, clock, at_barrier: false };
        }
        self.totals.loading_phases += u64::from(last.waits > self.released.waits + 0.5);
        self.released = last;
    }

    /// A warp that goes on shows that its barrier is complete.
    #[inline(always)]
    fn resume(&mut self, launch: &Pacing, warp: u32) {
        if self.warps[warp as usize].at_barrier {
            self.totals.barriers += 1;
            self.release(launch);
        }
    }

    pub fn begin(&mut self) {
        self.warps.fill(Warp::default());
        (self.loading, self.own, self.released) = Default::default();
        self.prober.iter_mut().for_each(Prober::begin);
    }

    #[inline(always)]
    pub fn access(&mut self, launch: &Pacing, event: Event) {
        self.loading |= u32::from(launch.is_load[event.probe as usize]) << event.warp;
        if let Some(prober) = &mut self.prober {
            prober.access(launch, event.copied());
        }
    }

    #[inline(always)]
    pub fn run(&mut self, launch: &Pacing, event: &Event) {
        let Step { mut path, crowded, ends_at_barrier } = launch.steps[event.probe as usize];
        self.resume(launch, event.warp);
        path.waits *= f64::from(self.loading >> event.warp & 1);
        self.loading &= !(1 << event.warp);
        let warp = &mut self.warps[event.warp as usize];
        for sum in [&mut warp.path, &mut self.own] {
            (sum.cycles, sum.waits) = (sum.cycles + path.cycles, sum.waits + path.waits);
        }
        warp.at_barrier = ends_at_barrier;
        if let Some(prober) = &mut self.prober {
            warp.clock += crowded.max(path.cycles + prober.take(launch, event.warp, path.waits));
        }
    }

    pub fn clock(&mut self, launch: &Pacing, warp: u32) -> u64 {
        self.resume(launch, warp);
        let cycles = self.warps[warp as usize].clock as u64;
        self.totals.clock = self.totals.clock.max(cycles);
        launch.epoch.wrapping_add(cycles)
    }

    pub fn end(&mut self, launch: &Pacing) {
        // A block's place is free only when all its warps have ended.
        self.warps.iter_mut().for_each(|warp| warp.at_barrier = true);
        self.release(launch);
        let (warps, length) = (self.warps.len() as f64, launch.length(self.released) as u64);
        self.totals.add(&Totals {
            extra_cycles: (self.released.cycles - self.own.cycles / warps).round() as i64,
            extra_waits: (Totals::PARTS * (self.released.waits - self.own.waits / warps)).round() as i64,
            lengths: length,
            longest: length,
            ..Totals::default()
        });
    }
}
