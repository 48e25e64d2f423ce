//! What each access costs a warp that times itself. Its block has the caches to itself, and finds them empty.

use simgpu_abi::{AccessKind, Event, ProbeKind, Route, Space, Work};

use super::Pacing;
use crate::banks::passes;
use crate::cache::Cache;
use crate::coalesce::coalesce;
use crate::{FirstCache, Request};

pub struct Prober {
    l1: Cache,
    texture: Cache,
    l2: Cache,
    /// Whether the caches hold anything.
    used: bool,
    /// By warp, since its last run.
    pending: Vec<Pending>,
}

#[derive(Clone, Copy, Default)]
struct Pending {
    loads: f64,
    /// The sum of those loads' latencies.
    latency: f64,
    /// Passes that conflicts in the banks have added.
    conflicts: f64,
}

impl Prober {
    pub fn new(launch: &Pacing) -> Prober {
        let rules = &launch.setting.rules;
        let [l1, texture, l2] = [rules.l1_bytes, rules.texture_bytes, rules.l2_bytes].map(Cache::new);
        let pending = vec![Pending::default(); launch.setting.warps_per_block as usize];
        Prober { l1, texture, l2, used: false, pending }
    }

    pub fn begin(&mut self) {
        self.pending.fill(Pending::default());
        if std::mem::take(&mut self.used) {
            [&mut self.l1, &mut self.texture, &mut self.l2].into_iter().for_each(Cache::clear);
        }
    }

    pub fn access(&mut self, launch: &Pacing, mut event: Event) {
        let ProbeKind::Access { instruction, kind, space, size } = launch.probes.all[event.probe as usize].kind else {
            return;
        };
        let (rules, timing, lanes) = (&launch.setting.rules, &launch.machine.timing, event.lanes);
        let pending = &mut self.pending[event.warp as usize];
        let first = match (space, launch.probes.instructions[instruction as usize].class.work) {
            (Space::Shared, _) => {
                let addresses = &event.take::<u32>().map(u64::from);
                pending.conflicts += f64::from(passes(rules.banks, kind, Request { addresses, lanes, size }).conflicts);
                return;
            }
            (Space::Local | Space::Param, _) | (_, Work::Load(Route::Constant)) => return,
            (_, Work::Load(route)) => rules.first_cache(route),
            _ => None,
        };

        self.used = true;
        let found = coalesce(rules.coalescing, Request { addresses: &event.take(), lanes, size });
        let mut slowest = 0.0f64;
        for line in found.lines() {
            let whole = rules.fills_lines() && first == Some(FirstCache::L1);
            let (line, sectors) = (line >> 4, if whole { 0xf } else { *line as u8 & 0xf });
            let (onward, near) = match first {
                Some(FirstCache::Texture) if rules.texture_bytes > 0 => {
                    (self.texture.read(line, sectors), timing.texture_latency)
                }
                Some(_) => (self.l1.read(line, sectors), timing.l1_latency),
                None => {
                    self.l1.forget(line);
                    (sectors, 0.0)
                }
            };
            slowest = slowest.max(match onward {
                0 => near,
                _ if self.l2.read(line, onward) == 0 => timing.l2_latency,
                _ => timing.dram_latency,
            });
        }
        if kind != AccessKind::Write {
            let replays = (f64::from(found.transactions) - launch.machine.least_transactions()).max(0.0);
            pending.loads += 1.0;
            pending.latency += slowest + replays * timing.replay_latency;
        }
    }

    /// What the accesses of a warp's latest run add to it, if it waits for so many loads one after another.
    pub fn take(&mut self, launch: &Pacing, warp: u32, waits: f64) -> f64 {
        let Pending { loads, latency, conflicts } = std::mem::take(&mut self.pending[warp as usize]);
        waits * super::ratio(latency, loads) + conflicts * launch.machine.timing.replay_latency
    }
}
