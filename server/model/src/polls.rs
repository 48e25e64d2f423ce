//! Hides a warp's repeated polls from a watcher. How many it makes here depends on the host, and says nothing of a card.

use std::sync::Arc;

use simgpu_abi::{Dim3, Events, ProbeKind, Probes, WARP, Watcher};

pub fn counting_polls_once(probes: Arc<Probes>, watcher: impl Watcher + 'static) -> Box<dyn Watcher> {
    if probes.all.iter().any(|probe| probe.idle) {
        Box::new(Once { probes, watcher, passed: Default::default() })
    } else {
        Box::new(watcher)
    }
}

struct Once<W> {
    probes: Arc<Probes>,
    watcher: W,
    /// By warp: the idle probes that it has passed since it last did anything else, with the lanes that have.
    passed: [Vec<(u32, u32)>; 1024 / WARP as usize],
}

impl<W: Watcher> Watcher for Once<W> {
    fn begin(&mut self, block: Dim3) {
        self.passed.iter_mut().for_each(Vec::clear);
        self.watcher.begin(block);
    }

    fn events(&mut self, mut rest: Events) {
        let (mut unseen, mut before) = (rest, rest);
        while let Some(event) = rest.next() {
            let (probe, passed) = (&self.probes.all[event.probe as usize], &mut self.passed[event.warp as usize]);
            if probe.idle {
                match passed.iter_mut().find(|(known, _)| *known == event.probe) {
                    Some((_, lanes)) if event.lanes & !*lanes == 0 => {
                        self.watcher.events(unseen.until(before));
                        unseen = rest;
                    }
                    Some((_, lanes)) => *lanes |= event.lanes,
                    None => passed.push((event.probe, event.lanes)),
                }
            } else if !matches!(probe.kind, ProbeKind::Check(_)) {
                passed.clear();
            }
            before = rest;
        }
        self.watcher.events(unseen);
    }

    fn clock(&mut self, warp: u32) -> Option<u64> {
        self.watcher.clock(warp)
    }

    fn end(&mut self, complete: bool) {
        self.watcher.end(complete);
    }
}
