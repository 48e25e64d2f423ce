//! A warp: chooses which of its lanes run together, and takes them through a block of code.

use simgpu_abi::{Fault, FaultKind};

use super::block::Context;
use super::thread::{State, Thread};
use crate::{Op, Terminator};

/// Polling lanes go round this often before the rest of their warp may pass them, which ends lockstep.
const PATIENCE: u32 = 1000;

pub struct Warp {
    pub index: u32,
    pub threads: Vec<Thread>,
    /// Whether it has polled since it last went round a loop.
    polled: bool,
    /// Trips of polling loops during which other lanes could have run.
    trips: u32,
}

/// The set bits of a mask, from the lowest.
pub fn lanes(mask: u32) -> impl Iterator<Item = usize> + Clone {
    (0..32).filter(move |lane| mask >> lane & 1 != 0)
}

impl Warp {
    pub fn new(index: u32, threads: Vec<Thread>) -> Warp {
        Warp { index, threads, polled: false, trips: 0 }
    }

    pub fn live_threads(&self) -> impl Iterator<Item = &Thread> {
        self.threads.iter().filter(|thread| thread.state != State::Exited)
    }

    pub fn mask(&self, test: impl Fn(&Thread) -> bool) -> u32 {
        self.threads.iter().enumerate().map(|(lane, thread)| u32::from(test(thread)) << lane).sum()
    }

    fn in_state(&self, state: State) -> u32 {
        self.mask(|thread| thread.state == state)
    }

    fn put(&mut self, mask: u32, state: State) {
        lanes(mask).for_each(|lane| self.threads[lane].state = state);
    }

    /// Runs until no lane can, or until it has been round a polling loop, which it then tells.
    pub fn run(&mut self, context: &Context) -> Result<bool, Fault> {
        while let Some(active) = self.choose() {
            let frame = &self.threads[active.trailing_zeros() as usize].frame;
            let rank = context.launch.ranks[frame.function.index()].at(frame.block);
            let repeats = frame.rank > rank;
            lanes(active).for_each(|lane| self.threads[lane].frame.rank = rank);
            if repeats && std::mem::take(&mut self.polled) {
                self.trips = if self.in_state(State::Ready) | self.in_state(State::Yielded) == active {
                    0
                } else {
                    self.trips + 1
                };
                if self.trips == PATIENCE {
                    self.trips = 0;
                    self.put(active, State::Yielded);
                }
                return Ok(true);
            }
            self.advance(context, active)?;
        }
        Ok(false)
    }

    /// The lanes to run next.
    fn choose(&mut self) -> Option<u32> {
        let live = !self.in_state(State::Exited) & self.mask(|_| true);
        let met = self.mask(|thread| match thread.state {
            State::AtWarpSync(members) => members & live & !self.in_state(thread.state) == 0,
            _ => false,
        });
        self.put(met, State::Ready);
        if self.in_state(State::Ready) == 0 {
            self.put(self.in_state(State::Yielded), State::Ready);
        }
        // Lanes that wait for others that cannot come go on without them, as they did before Volta.
        let active = (self.furthest_behind(|state| state == State::Ready))
            .or_else(|| self.furthest_behind(|state| matches!(state, State::AtWarpSync(_))))?;
        self.put(active, State::Ready);
        Some(active)
    }

    fn furthest_behind(&self, among: impl Fn(State) -> bool) -> Option<u32> {
        let first = self.threads.iter().filter(|thread| among(thread.state)).min_by(|a, b| a.place().cmp(b.place()))?;
        Some(self.mask(|thread| among(thread.state) && thread.place().eq(first.place())))
    }

    /// Takes the `active` lanes to the end of their block, or to where they call or wait.
    fn advance(&mut self, context: &Context, active: u32) -> Result<(), Fault> {
        let (launch, leader) = (context.launch, active.trailing_zeros() as usize);
        let frame = &self.threads[leader].frame;
        let function = &launch.module[frame.function];
        let (block, start) = (&function[frame.block], frame.next);
        let step = |warp: &Warp| match launch.steps_left.get().checked_sub(1) {
            Some(left) => {
                launch.steps_left.set(left);
                Ok(())
            }
            None => Err(context.fault(&warp.threads[leader], FaultKind::Stopped)),
        };

        for inst in &block.insts[start..] {
            step(self)?;
            self.polled |= inst.op.may_poll();
            self.execute(context, function, inst, active)?;
            if matches!(inst.op, Op::Call(_) | Op::CallIndirect) {
                return Ok(());
            }
            lanes(active).for_each(|lane| self.threads[lane].frame.next += 1);
            if self.threads[leader].state != State::Ready {
                return Ok(());
            }
        }
        step(self)?;
        for lane in lanes(active) {
            let thread = &mut self.threads[lane];
            match &block.end {
                Terminator::Jump(edge) => thread.follow(launch, edge),
                Terminator::Branch(test, edges) => thread.follow(launch, &edges[usize::from(thread.get(*test) == 0)]),
                Terminator::Return(results) => thread.leave(launch, results),
                Terminator::Exit => thread.state = State::Exited,
            }
        }
        Ok(())
    }
}
