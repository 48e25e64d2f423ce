//! The scheduler of the general form: one block's warps, and its barriers.
//!
//! Of a warp's lanes, those deepest in calls go first, and then those at the earliest region. That brings lanes back
//! together as a card does. Lanes that only poll give way to the others in the end.

use simgpu_abi::{
    Control, Controls, Dim3, EXITED, Entries, Fault, FaultKind, RegionFn, SCATTERED, WARP, Wait, lanes_of,
};
use smallvec::SmallVec;

use super::barriers::{BARRIERS, Barriers, Visit};
use super::grid::Launch;
use super::runner::Runner;
use super::workspace::Workspace;

/// Trips round a polling loop before the warp's other lanes may run ahead. Sooner would break lockstep.
const PATIENCE: u32 = 1000;
/// Rounds of polling before the block gives way to others. A warp's lanes can need 32 to get through a compare-and-swap.
const ROUNDS_PER_TURN: u32 = 48;

/// Splits `lanes` into groups with equal `values`. Gives each group's first lane and its mask.
fn groups(values: &[u32; WARP as usize], mut lanes: u32) -> impl Iterator<Item = (usize, u32)> {
    std::iter::from_fn(move || {
        let first = (lanes != 0).then(|| lanes.trailing_zeros() as usize)?;
        let bit = |(lane, &value): (usize, &u32)| if value == values[first] { 1 << lane } else { 0 };
        let group = lanes & values.iter().enumerate().map(bit).fold(0, |mask, bit| mask | bit);
        lanes &= !group;
        Some((first, group))
    })
}

/// The region that some of `lanes` should run next, and those lanes.
fn earliest(controls: &Controls, lanes: u32) -> (u32, u32) {
    let [next, stack] = [Control::Next, Control::Stack].map(|slot| &controls[slot as usize]);
    let best = groups(next, lanes).min_by_key(|&(first, _)| (!stack[first], next[first]));
    best.map(|(first, group)| (next[first], group)).expect("some lane can run")
}

#[derive(Default)]
struct Warp {
    /// These four are masks of lanes.
    alive: u32,
    at_barrier: u32,
    syncing: u32,
    /// Polling lanes that let the others go first.
    giving_way: u32,
    /// The region at which all the live lanes are, if they are known to be at one.
    together: Option<u32>,
    /// Lanes that wait at barriers for the rest of the warp, which arrives as a whole.
    visits: SmallVec<[Visit; 1]>,
    /// Trips round polling loops with other lanes held up.
    trips: u32,
}

impl Warp {
    fn runnable(&self) -> u32 {
        self.alive & !self.at_barrier & !self.syncing
    }
}

/// What a warp did with its turn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Nothing,
    Ran,
    Polled,
    /// It polled, and has other lanes that may be what it waits for.
    PolledAhead,
}

pub struct Block {
    workspace: Workspace,
    state_bytes: usize,
    index: Dim3,
    warps: Vec<Warp>,
    live_warps: u32,
    barriers: Barriers,
    /// The polling regions that have run out of patience once. They hold locks, or wait long, and get no more.
    impatient: Vec<u32>,
    has_run: bool,
}

impl Block {
    pub fn new(launch: &Launch, workspace: Workspace) -> Box<Block> {
        let Entries::General { state_bytes, .. } = launch.kernel.interface.entries else {
            unreachable!("only the general form has warps")
        };
        let (warps, barriers, impatient) = Default::default();
        let state_bytes = state_bytes as usize;
        Box::new(Block {
            workspace,
            state_bytes,
            index: [0; 3],
            warps,
            live_warps: 0,
            barriers,
            impatient,
            has_run: false,
        })
    }

    /// Makes it the block at `index`, which has yet to run.
    pub fn start(&mut self, launch: &Launch, index: Dim3) {
        self.warps.clear();
        self.warps.extend(launch.kernel.threads.iter().map(|&alive| Warp {
            alive,
            together: Some(0),
            ..Warp::default()
        }));
        (self.index, self.live_warps, self.has_run) = (index, self.warps.len() as u32, false);
        self.workspace.begin_block(index);
        self.barriers.clear();
        self.impatient.clear();
        if launch.kernel.interface.calls {
            (0..self.warps.len()).for_each(|warp| self.parts(warp).1[Control::Stack as usize].fill(0));
        }
    }

    pub fn has_run(&self) -> bool {
        self.has_run
    }

    pub fn into_workspace(self) -> Workspace {
        self.workspace
    }

    fn state(&self, warp: usize) -> *mut u8 {
        self.workspace.state().wrapping_add(warp * self.state_bytes)
    }

    fn parts(&mut self, warp: usize) -> (&mut Warp, &mut Controls, &mut Barriers) {
        // SAFETY: each warp's state starts with its controls, and generated code cannot run while `self` is borrowed.
        let controls = unsafe { &mut *self.state(warp).cast() };
        (&mut self.warps[warp], controls, &mut self.barriers)
    }

    fn thread(&self, runner: &Runner, warp: usize, lanes: u32) -> Dim3 {
        runner.launch.kernel.interface.layout.thread(warp as u32 * WARP + lanes.trailing_zeros())
    }

    fn fail(&self, runner: &Runner, kind: FaultKind, warp: usize, lanes: u32) -> ! {
        runner.fail(Fault { kind, block: self.index, thread: self.thread(runner, warp, lanes), location: None })
    }

    /// Runs until every thread has exited, and returns true, or until the block has polled for a while.
    pub fn run(&mut self, runner: &Runner, regions: &[(RegionFn, Wait)]) -> bool {
        self.has_run = true;
        self.workspace.enter(runner, self.index);
        let mut polling_rounds = 0;
        while let Some(first) = self.warps.iter().position(|warp| warp.alive != 0) {
            match (first..self.warps.len()).map(|warp| self.turn(runner, regions, warp)).max() {
                // As a last resort, a barrier that waits for a number of warps takes those that have exited.
                Some(Turn::Nothing) if !self.release(self.warps.len() as u32 - self.live_warps) => {
                    self.fail(runner, FaultKind::Deadlock, first, self.warps[first].alive)
                }
                Some(Turn::Polled) if polling_rounds == ROUNDS_PER_TURN => return false,
                Some(Turn::Polled) => polling_rounds += 1,
                _ => {}
            }
        }
        self.workspace.end_block();
        true
    }

    /// Runs a warp until it has to wait, or has been round a polling loop.
    fn turn(&mut self, runner: &Runner, regions: &[(RegionFn, Wait)], index: usize) -> Turn {
        let mut turn = Turn::Nothing;
        while turn < Turn::Polled {
            let (warp, controls, _) = self.parts(index);
            if warp.runnable() == 0 {
                break;
            }
            if warp.runnable() & !warp.giving_way == 0 {
                warp.giving_way = 0;
            }
            let (region, lanes) = warp
                .together
                .map_or_else(|| earliest(controls, warp.runnable() & !warp.giving_way), |at| (at, warp.runnable()));
            let (run, wait) = regions[region as usize];
            if runner.is_wanted() {
                runner.check_in(self.index, self.thread(runner, index, lanes), None);
                self.workspace.enter(runner, self.index);
            }
            let (context, shared, local) = self.workspace.arguments();
            // SAFETY: the workspace was laid out for this kernel and this launch.
            let onward = unsafe { run(context, shared, local, self.state(index), index as u32, lanes) };

            if let Err(lost) = self.settle(regions, index, lanes, onward) {
                self.fail(runner, FaultKind::BadCall, index, lost);
            }
            turn = self.account(index, lanes, region, wait);
        }
        turn
    }

    /// Keeps count of a warp's polling, and makes lanes give way when it has gone on too long.
    fn account(&mut self, index: usize, lanes: u32, region: u32, wait: Wait) -> Turn {
        let warp = &mut self.warps[index];
        if wait != Wait::Poll {
            (warp.trips, warp.giving_way) = (0, 0);
            return Turn::Ran;
        }
        if warp.runnable() & !lanes & !warp.giving_way == 0 {
            warp.giving_way = 0;
            return Turn::Polled;
        }
        warp.trips += 1;
        if warp.trips == PATIENCE && !self.impatient.contains(&region) {
            self.impatient.push(region);
        }
        if self.impatient.contains(&region) {
            (warp.trips, warp.giving_way) = (0, warp.giving_way | lanes);
        }
        Turn::PolledAhead
    }

    /// Notes what `lanes`, which have just run, now wait for. Fails with those that have lost their return address.
    fn settle(&mut self, regions: &[(RegionFn, Wait)], index: usize, lanes: u32, onward: u32) -> Result<(), u32> {
        let (warp, controls, barriers) = self.parts(index);
        let [next, operand, threads, vote, _] = &*controls;
        warp.together = (onward != SCATTERED && lanes == warp.alive).then_some(onward);
        let mut arrived = false;
        let mut note = |region: u32, group: u32| {
            let first = group.trailing_zeros() as usize;
            let mut visit = Visit {
                id: operand[first] as usize % BARRIERS,
                needed: threads[first].div_ceil(WARP),
                lanes: group,
                votes: None,
            };
            match regions.get(region as usize).map(|region| region.1) {
                Some(Wait::Nothing | Wait::Poll) => {}
                Some(Wait::Warp) => warp.syncing |= group,
                Some(Wait::Arrive) => {
                    barriers.arrive(index, Visit { lanes: 0, ..visit });
                    arrived = true;
                }
                Some(wait) => {
                    visit.votes = (wait == Wait::Vote).then(|| lanes_of(group.into()).map(|lane| vote[lane] & 1).sum());
                    warp.at_barrier |= group;
                    match warp.visits.iter_mut().find(|earlier| earlier.id == visit.id) {
                        Some(earlier) => {
                            earlier.lanes |= group;
                            earlier.votes = visit.votes.map(|votes| votes + earlier.votes.unwrap_or(0));
                        }
                        None => warp.visits.push(visit),
                    }
                }
                None if region == EXITED => warp.alive &= !group,
                None => return Err(group),
            }
            Ok(())
        };
        match onward {
            SCATTERED => groups(next, lanes).try_for_each(|(first, group)| note(next[first], group))?,
            _ => note(onward, lanes)?,
        }

        let running = warp.runnable();
        let met = lanes_of(warp.syncing.into()).filter(|&lane| operand[lane] & running == 0);
        warp.syncing &= !met.fold(0, |mask, lane| mask | 1 << lane);
        if warp.at_barrier == warp.alive {
            warp.visits.drain(..).for_each(|visit| barriers.arrive(index, visit));
            arrived = true;
        }
        self.live_warps -= u32::from(self.warps[index].alive == 0);
        if arrived {
            self.release(0);
        }
        Ok(())
    }

    /// Opens the barriers that are complete with `excused` warps more, and says whether there were any.
    fn release(&mut self, excused: u32) -> bool {
        let (state, state_bytes) = (self.workspace.state(), self.state_bytes);
        self.barriers.open(self.live_warps, excused, |index, lanes, votes| {
            self.warps[index].at_barrier &= !lanes;
            if let Some(votes) = votes {
                // SAFETY: as in `parts`.
                let controls: &mut Controls = unsafe { &mut *state.add(index * state_bytes).cast() };
                lanes_of(lanes.into()).for_each(|lane| controls[Control::Vote as usize][lane] = votes);
            }
        })
    }
}
