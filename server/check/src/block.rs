//! Hands each of a block's events to the checks that want it.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use simgpu_abi::{AccessKind, Check, CheckedAccess, Dim3, Event, Events, Probe, ProbeKind, Space, Watcher};
use simgpu_abi::{SHARED_WINDOW, WINDOW_SIZE, lanes_of};

use crate::barriers::Barriers;
use crate::explain::Bug;
use crate::global::Global;
use crate::launch::{Checking, Reporter};
use crate::masks::Masks;
use crate::order::Order;
use crate::races::Shared;
use crate::waiting::Waits;
use crate::{Actor, LANES};

pub struct BlockWatcher {
    launch: Arc<Checking>,
    checks: Checks,
}

struct Checks {
    out: Reporter,
    order: Order,
    shared: Shared,
    global: Global,
    barriers: Barriers,
    masks: Masks,
    waits: Waits,
}

impl BlockWatcher {
    pub fn new(launch: Arc<Checking>) -> BlockWatcher {
        launch.checker.stall.watchers.fetch_add(1, Relaxed);
        let (order, global, barriers, masks, waits) = Default::default();
        let (out, shared) = (Reporter::new(launch.clone()), Shared::new(&launch));
        BlockWatcher { launch, checks: Checks { out, order, shared, global, barriers, masks, waits } }
    }
}

impl Drop for BlockWatcher {
    fn drop(&mut self) {
        self.launch.checker.stall.progress();
        self.launch.checker.stall.watchers.fetch_sub(1, Relaxed);
    }
}

impl Watcher for BlockWatcher {
    fn begin(&mut self, block: Dim3) {
        let checks = &mut self.checks;
        checks.out.block = block;
        checks.order.begin();
        checks.barriers.begin(&self.launch.threads);
        checks.masks.begin();
        checks.waits.begin();
    }

    fn events(&mut self, events: Events) {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn see_all(checks: &mut Checks, probes: &[Probe], events: Events) {
            for event in events {
                if let ProbeKind::Check(check) = &probes[event.probe as usize].kind {
                    checks.see(check, event);
                }
            }
        }
        let (launch, checks) = (&*self.launch, &mut self.checks);
        checks.global.refresh(&launch.checker.shadows);
        // SAFETY: the code that made these events needs AVX2, and every CPU with that has the rest.
        unsafe { see_all(checks, &launch.subject.probes.all, events) };
        checks.waits.settle(&launch.checker.stall);
    }

    fn is_stuck(&self) -> bool {
        self.checks.waits.stuck
    }

    fn end(&mut self, complete: bool) {
        if !complete {
            let Checks { out, barriers, waits, .. } = &self.checks;
            let address = waits.spins().find_map(|spin| spin.address);
            let spinning = waits.spins().filter(|_| waits.stuck).map(|spin| spin.actor);
            self.launch.cut_short(out.block, spinning.chain(barriers.waiting()).collect(), address);
        }
    }
}

impl Checks {
    #[inline(always)]
    fn see(&mut self, check: &Check, mut event: Event) {
        let Checks { out, order, barriers, masks, waits, .. } = self;
        let first = event.lanes.trailing_zeros() as usize;
        if !matches!(check, Check::WarpSync { .. }) {
            masks.pass(&event, out);
        }
        match *check {
            Check::Access(ref access) => self.access(access, event),
            Check::SyncThreads => {
                waits.leave(&event);
                barriers.arrive(&event.copied(), None, 0, true, order);
            }
            Check::Barrier { waits: stays } => {
                let [id, threads] = [event.take::<u32>()[first], event.take::<u32>()[first]];
                waits.leave(&event);
                barriers.arrive(&event.copied(), Some(id), threads, stays, order);
            }
            Check::Released => barriers.release(&event.copied(), order, out),
            Check::Fork => barriers.fork(&event.copied()),
            Check::WarpSync { bare } => {
                waits.leave(&event);
                masks.sync(event.copied(), bare, order, out);
            }
            Check::Undefined if event.flags != 0 && !out.launch.is_library(event.probe) => {
                let origin = event.take::<u32>()[event.flags.trailing_zeros() as usize];
                out.report(Bug::UndefinedShuffle { origin }, &[Actor::of(&event).among(event.flags)]);
            }
            Check::Fence => order.fence(event.warp),
            Check::Wait => waits.trip(&event),
            Check::Progress => waits.progressed |= event.flags != 0,
            Check::Undefined | Check::Drain => {}
        }
    }

    #[inline(always)]
    fn access(&mut self, access: &CheckedAccess, mut event: Event) {
        let Checks { out, order, shared, global, waits, .. } = self;
        let first = event.lanes.trailing_zeros() as usize;
        let mut in_shared = 0;
        if access.space == Space::Shared {
            let addresses: &[u32; LANES] = &event.take();
            in_shared = event.lanes;
            waits.access(access, &event, SHARED_WINDOW + u64::from(addresses[first]), out);
            shared.access(access, event, addresses, order, out);
        } else {
            let addresses: &[u64; LANES] = &event.take();
            waits.access(access, &event, addresses[first], out);
            if access.space == Space::Generic {
                let is_shared = |&lane: &usize| addresses[lane].wrapping_sub(SHARED_WINDOW) < WINDOW_SIZE;
                in_shared = lanes_of(event.lanes.into()).filter(is_shared).fold(0, |mask, lane| mask | 1 << lane);
            }
            if in_shared != 0 {
                shared.access(access, event.among(in_shared), &addresses.map(|address| address as u32), order, out);
            }
            if in_shared != event.lanes {
                global.access(access, &event.among(!in_shared), addresses, out);
            }
        }
        // Threads order one another with atomics and a fence or, in a kernel that polls, with locks and flags.
        let polls = out.launch.subject.polls;
        if access.kind == AccessKind::Atomic || access.volatile && polls && (in_shared != 0 || access.waiting) {
            let releases = polls && access.kind != AccessKind::Read;
            if releases || order.has_signals(event.warp) {
                order.signal(event.warp, releases);
            }
        }
    }
}
