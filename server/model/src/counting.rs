//! Counting one launch.

use std::sync::{Arc, Mutex};

use simgpu_abi::{AccessKind, Dim3, ProbeKind, Probes, Route, Space, Work};
use simgpu_proto::launch::volume;
use simgpu_proto::lock;
use simgpu_proto::v1::{DeviceProperties, Occupancy};

use crate::replay::{Path, bursts, replay};
use crate::sample::Sample;
use crate::{Executed, FirstCache, LINE_BYTES, Rules};

/// The sample is long enough to fill L2 this many times, and has at least this many requests for each place for a warp.
const L2_FILLS: usize = 4;
const LEAST_PER_WARP: usize = 32;
/// A full card's warps are followed for this many requests, and fewer warps for longer.
const MOST_PER_WARP: usize = 128;

/// How a launch lies on its card.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub rules: Rules,
    pub multiprocessors: u32,
    pub occupancy: Occupancy,
    pub grid: Dim3,
    pub warps_per_block: u32,
}

impl Setting {
    pub fn new(card: &DeviceProperties, occupancy: Occupancy, wide_banks: bool, grid: Dim3, block: Dim3) -> Setting {
        let rules = Rules::new(card, occupancy.shared_bytes_per_multiprocessor, wide_banks);
        let warps_per_block = (volume(block) as u32).div_ceil(simgpu_abi::WARP);
        Setting { rules, multiprocessors: card.multiprocessors.max(1), occupancy, grid, warps_per_block }
    }

    /// How many blocks make a wave.
    pub fn resident_blocks(&self) -> u64 {
        u64::from(self.occupancy.blocks.max(1)) * u64::from(self.multiprocessors)
    }
}

/// What a probe's events mean for the counts.
#[derive(Clone, Copy)]
pub enum Role {
    /// It is the checker's.
    None,
    Run,
    Enabled,
    Access(Access),
}

#[derive(Clone, Copy)]
pub struct Access {
    pub kind: AccessKind,
    pub space: Space,
    pub size: u32,
    pub is_constant: bool,
    /// In global memory it goes through an L1 that fetches whole lines.
    pub whole_lines: bool,
}

/// What a launch's blocks share while they are counted.
pub struct Counting {
    pub(crate) probes: Arc<Probes>,
    pub(crate) setting: Setting,
    pub(crate) sample: Sample,
    /// By probe.
    pub(crate) roles: Vec<Role>,
    /// By probe, for those of accesses.
    paths: Vec<Option<Path>>,
    seen: Mutex<Vec<Executed>>,
}

/// What a launch did.
pub struct Counts {
    pub probes: Arc<Probes>,
    pub setting: Setting,
    /// By instruction.
    pub executed: Vec<Executed>,
    /// The part of the traffic that went through the caches.
    pub cache_sample: f64,
    /// How many times longer DRAM takes than if its partitions had equal work.
    pub camping: f64,
}

impl Counting {
    pub fn new(probes: Arc<Probes>, setting: Setting) -> Counting {
        let bursts = bursts(&probes);
        let path = |kind: &ProbeKind| {
            let &ProbeKind::Access { instruction, kind, .. } = kind else { return None };
            let work = probes.instructions[instruction as usize].class.work;
            Some(Path {
                kind,
                first: if let Work::Load(route) = work { setting.rules.first_cache(route) } else { None },
                burst: bursts[instruction as usize],
            })
        };
        let role = |kind: &ProbeKind| match *kind {
            ProbeKind::Run(_) => Role::Run,
            ProbeKind::Enabled(_) => Role::Enabled,
            ProbeKind::Check(_) => Role::None,
            ProbeKind::Access { instruction, kind: access, space, size } => Role::Access(Access {
                kind: access,
                space,
                size,
                is_constant: probes.instructions[instruction as usize].class.work == Work::Load(Route::Constant),
                whole_lines: setting.rules.fills_lines()
                    && path(kind).is_some_and(|path| path.first == Some(FirstCache::L1)),
            }),
        };
        let most_warps = (setting.occupancy.max_warps * setting.multiprocessors) as usize;
        let budget =
            (L2_FILLS * setting.rules.l2_bytes as usize / LINE_BYTES as usize).max(LEAST_PER_WARP * most_warps);
        let wave = setting.resident_blocks().min(volume(setting.grid)) * u64::from(setting.warps_per_block);
        Counting {
            roles: probes.all.iter().map(|probe| role(&probe.kind)).collect(),
            paths: probes.all.iter().map(|probe| path(&probe.kind)).collect(),
            seen: Mutex::new(vec![Executed::default(); probes.all.len()]),
            sample: Sample::new(
                budget,
                setting.resident_blocks(),
                (MOST_PER_WARP * most_warps).max(budget) / wave as usize,
            ),
            probes,
            setting,
        }
    }

    fn path(&self, probe: u32) -> Path {
        self.paths[probe as usize].expect("the probe is of an access")
    }

    pub(crate) fn add(&self, more: &[Executed]) {
        let mut seen = lock(&self.seen);
        seen.iter_mut().zip(more).for_each(|(sum, more)| sum.add(more));
    }

    /// Once the launch has succeeded, and only once.
    pub fn finish(&self) -> Counts {
        let traces = self.sample.take();
        let replayed = replay(&self.setting, &traces, &self.paths);
        let mut executed = vec![Executed::default(); self.probes.instructions.len()];
        let (mut sectors, mut sampled) = (0, 0);
        let mut all_seen = lock(&self.seen);
        for (index, (probe, seen)) in self.probes.all.iter().zip(all_seen.iter_mut()).enumerate() {
            match probe.kind {
                ProbeKind::Run(ref run) => {
                    for number in run.clone() {
                        let issued = &mut executed[number as usize].issued;
                        (issued.warps, issued.threads) = (seen.issued.warps, seen.issued.threads);
                        if !self.probes.instructions[number as usize].predicated {
                            issued.enabled = seen.issued.threads;
                        }
                    }
                    executed[run.end as usize - 1].issued.divergent = seen.issued.divergent;
                }
                ProbeKind::Enabled(ref run) => {
                    run.clone().for_each(|number| executed[number as usize].issued.enabled = seen.issued.threads);
                }
                ProbeKind::Check(_) => {}
                ProbeKind::Access { instruction, .. } => {
                    for (local, requests) in [(false, &mut seen.global), (true, &mut seen.local)] {
                        let (path, moved) = (self.path(index as u32), requests.traffic.sectors);
                        let (traffic, in_sample) = replayed.traffic(index, local, path, moved);
                        requests.traffic = traffic;
                        (sectors, sampled) = (sectors + moved, sampled + in_sample);
                    }
                    // A texture fetch has a probe for each texel.
                    executed[instruction as usize].add(seen);
                }
            }
        }
        let cache_sample = if sectors == 0 { 1.0 } else { sampled as f64 / sectors as f64 };
        // Warps that outlive their traces drift apart.
        let traced = (cache_sample * volume(self.setting.grid) as f64 / traces.len().max(1) as f64).min(1.0);
        let camping = 1.0 + traced * (replayed.camping - 1.0);
        Counts { probes: self.probes.clone(), setting: self.setting, executed, cache_sample, camping }
    }
}
