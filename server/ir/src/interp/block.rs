//! A block: its warps take turns, and meet at barriers.

use std::cell::RefCell;
use std::collections::BTreeMap;

use simgpu_abi::{Dim3, Fault, FaultKind, WARP};

use super::thread::{Arrival, State, Thread};
use super::warp::Warp;
use super::{Launch, coordinates, volume};
use crate::Barrier;

/// What the threads of a block share.
pub struct Context<'a> {
    pub launch: &'a Launch<'a>,
    pub linear_index: u64,
    pub index: Dim3,
    pub shared: RefCell<Vec<u8>>,
}

impl Context<'_> {
    /// A fault at the operation that `thread` is on. One that waits has stepped past its operation.
    pub fn fault(&self, thread: &Thread, kind: FaultKind) -> Fault {
        let (module, frame) = (self.launch.module, &thread.frame);
        let next = frame.next - usize::from(matches!(thread.state, State::AtBarrier(_) | State::Counted(_)));
        let block = module[frame.function].blocks.get(frame.block.index());
        let loc = block.map(|block| block.insts.get(next).map_or(block.end_loc, |inst| inst.loc));
        let location = loc.filter(|loc| loc.0 != 0).and_then(|loc| module.locations.get(loc.index())).cloned();
        Fault { kind, block: self.index, thread: thread.index, location }
    }
}

/// A barrier that some warps have come to.
#[derive(Default)]
struct Gathering {
    /// Each warp counts as 32, however many of its threads are left.
    arrived: u32,
    expected: u32,
    votes: u64,
}

pub struct Block<'a> {
    context: Context<'a>,
    warps: Vec<Warp>,
    barriers: BTreeMap<u32, Gathering>,
}

impl<'a> Block<'a> {
    pub fn new(launch: &'a Launch<'a>, linear_index: u64) -> Result<Self, Fault> {
        let config = launch.config;
        let shared = vec![0; launch.shared.static_bytes as usize + config.dynamic_shared_bytes as usize].into();
        let context = Context { launch, linear_index, index: coordinates(linear_index, config.grid), shared };
        let mut threads = (0..volume(config.block)).map(|index| Thread::new(launch, coordinates(index, config.block)));
        if launch.module[launch.kernel.function].unsupported.is_some() {
            return Err(context.fault(&Thread::new(launch, [0; 3]), FaultKind::BadCall));
        }
        let warps = (0..volume(config.block).div_ceil(WARP.into()) as u32)
            .map(|index| Warp::new(index, threads.by_ref().take(WARP as usize).collect()));
        Ok(Block { warps: warps.collect(), context, barriers: BTreeMap::new() })
    }

    fn live_threads(&self) -> impl Iterator<Item = &Thread> {
        self.warps.iter().flat_map(Warp::live_threads)
    }

    pub fn is_finished(&self) -> bool {
        self.live_threads().next().is_none()
    }

    /// Runs until it is finished, or until a warp has polled and every other has had a turn.
    pub fn run(&mut self) -> Result<(), Fault> {
        loop {
            let mut polled = false;
            for index in 0..self.warps.len() {
                polled |= self.warps[index].run(&self.context)?;
                self.arrive(index);
                self.release();
            }
            let Some(first) = self.live_threads().next().filter(|_| !polled) else { return Ok(()) };
            if self.live_threads().all(|thread| matches!(thread.state, State::AtBarrier(_) | State::Counted(_))) {
                return Err(self.context.fault(first, FaultKind::Deadlock));
            }
        }
    }

    /// Counts a warp in, if all of its threads that are left have come to one barrier.
    fn arrive(&mut self, warp: usize) {
        let warp = &mut self.warps[warp];
        let Some(State::AtBarrier(first)) = warp.live_threads().next().map(|thread| thread.state) else { return };
        if !warp.live_threads().all(|thread| matches!(thread.state, State::AtBarrier(other) if other.id == first.id)) {
            return;
        }
        let gathering = self.barriers.entry(first.id).or_default();
        gathering.arrived += WARP;
        gathering.expected = first.threads;
        for thread in &mut warp.threads {
            if let State::AtBarrier(arrival) = thread.state {
                gathering.votes += u64::from(arrival.vote.is_some_and(|(vote, _)| vote));
                thread.state = if arrival.kind == Barrier::Arrive { State::Ready } else { State::Counted(arrival) };
            }
        }
    }

    /// Opens each barrier that has as many threads as it expects, or all that have not exited.
    fn release(&mut self) {
        let live = WARP * self.warps.iter().filter(|warp| warp.live_threads().next().is_some()).count() as u32;
        let warps = &mut self.warps;
        self.barriers.retain(|&id, gathering| {
            let waits = |thread: &Thread| matches!(thread.state, State::Counted(arrival) if arrival.id == id);
            let expected = if gathering.expected == 0 { live } else { gathering.expected };
            if gathering.arrived < expected && !warps.iter().flat_map(Warp::live_threads).all(waits) {
                return true;
            }
            for thread in warps.iter_mut().flat_map(|warp| &mut warp.threads).filter(|thread| waits(thread)) {
                if let State::Counted(Arrival { vote: Some((_, result)), .. }) = thread.state {
                    thread.set(result, gathering.votes);
                }
                thread.state = State::Ready;
            }
            false
        });
    }
}
