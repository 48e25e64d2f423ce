//! Observes a launch. One pass over each block's events serves both its counts and its pace.

#![allow(unsafe_code)]

use std::sync::Arc;

use simgpu_abi::{Dim3, Events, Observer, Probes, Watcher};

use crate::counting::{Counting, Role};
use crate::polls::Polls;
use crate::tally::Tally;
use crate::timing::{Estimate, Machine, Pacer, Pacing};
use crate::{Counts, Setting};

pub struct Modelling {
    counting: Counting,
    pacing: Pacing,
}

impl Modelling {
    /// `epoch` is what the clock reads as a block starts.
    pub fn new(machine: Machine, probes: Arc<Probes>, setting: Setting, epoch: u64) -> Arc<Modelling> {
        let pacing = Pacing::new(machine, probes.clone(), setting, epoch);
        Arc::new(Modelling { counting: Counting::new(probes, setting), pacing })
    }

    /// Once the launch has succeeded, and only once.
    pub fn finish(&self) -> (Counts, Estimate) {
        let counts = self.counting.finish();
        let estimate = self.pacing.finish(&counts);
        (counts, estimate)
    }
}

impl Observer for Modelling {
    fn watcher(self: Arc<Self>, local_bytes: u32) -> Box<dyn Watcher> {
        let polls = Polls::new(&self.counting.probes, self.counting.setting.warps_per_block);
        let (tally, pacer) = (Tally::new(&self.counting, local_bytes), Pacer::new(&self.pacing));
        Box::new(BlockWatcher { launch: self, polls, tally, pacer })
    }
}

struct BlockWatcher {
    launch: Arc<Modelling>,
    polls: Option<Polls>,
    tally: Tally,
    pacer: Pacer,
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
fn see_all(launch: &Modelling, polls: &mut Option<Polls>, tally: &mut Tally, pacer: &mut Pacer, events: Events) {
    let Modelling { counting, pacing } = launch;
    for event in events {
        match counting.roles[event.probe as usize] {
            Role::None => {}
            _ if polls.as_mut().is_some_and(|polls| polls.is_repeat(&counting.probes, event.copied())) => {}
            Role::Run => {
                tally.issue(&event);
                pacer.run(pacing, &event);
            }
            Role::Enabled => tally.issue(&event),
            Role::Access(access) => {
                tally.access(counting, event, access);
                pacer.access(pacing, event);
            }
        }
    }
}

impl Watcher for BlockWatcher {
    fn begin(&mut self, block: Dim3) {
        self.polls.iter_mut().for_each(Polls::begin);
        self.tally.begin(&self.launch.counting, block);
        self.pacer.begin();
    }

    fn events(&mut self, events: Events) {
        // SAFETY: the code that made these events needs AVX2, and every CPU with that has the rest.
        unsafe { see_all(&self.launch, &mut self.polls, &mut self.tally, &mut self.pacer, events) }
    }

    fn clock(&mut self, warp: u32) -> Option<u64> {
        Some(self.pacer.clock(&self.launch.pacing, warp))
    }

    fn end(&mut self, complete: bool) {
        self.tally.end(&self.launch.counting, complete);
        self.pacer.end(&self.launch.pacing);
    }
}

impl Drop for BlockWatcher {
    fn drop(&mut self) {
        self.launch.counting.add(&self.tally.seen);
        self.launch.pacing.add(&self.pacer);
    }
}
