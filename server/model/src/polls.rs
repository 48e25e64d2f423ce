//! Tells a warp's repeated polls from its work. How many it makes here depends on the host, and says nothing of a card.

use simgpu_abi::{Event, Probes};

pub struct Polls {
    /// By warp: the idle probes that it has passed since it last did anything else, with the lanes that have.
    passed: Vec<Vec<(u32, u32)>>,
}

impl Polls {
    /// `None` for a kernel that cannot repeat a poll.
    pub fn new(probes: &Probes, warps: u32) -> Option<Polls> {
        probes.all.iter().any(|probe| probe.idle).then(|| Polls { passed: vec![Vec::new(); warps as usize] })
    }

    pub fn begin(&mut self) {
        self.passed.iter_mut().for_each(Vec::clear);
    }

    /// Is shown every event that counts.
    pub fn is_repeat(&mut self, probes: &Probes, event: Event) -> bool {
        let passed = &mut self.passed[event.warp as usize];
        if !probes.all[event.probe as usize].idle {
            passed.clear();
        } else if let Some((_, lanes)) = passed.iter_mut().find(|(probe, _)| *probe == event.probe) {
            return event.lanes & !std::mem::replace(lanes, *lanes | event.lanes) == 0;
        } else {
            passed.push((event.probe, event.lanes));
        }
        false
    }
}
