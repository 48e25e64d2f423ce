//! The scheduler of the general form: one block's warps, and its barriers.
//!
//! Of a warp's lanes, those deepest in calls go first, and then those at the earliest region. That brings lanes back
//! together as a card does. Lanes that only poll give way to the others in the end.

use simgpu_abi::{Control, Controls, Dim3, Entries, Fault, FaultKind, RegionFn, WARP, Wait};

use super::grid::Launch;
use super::runner::Runner;
use super::workspace::Workspace;

/// In [`Control::Next`], for a lane that ran and did not suspend.
const EXITED: u32 = u32::MAX;
/// Trips round a polling loop before the warp's other lanes may run ahead. Sooner would break lockstep.
const PATIENCE: u32 = 1000;
/// Rounds of polling before the block gives way to others. A warp's lanes can need 32 to get through a compare-and-swap.
const ROUNDS_PER_TURN: u32 = 48;
const BARRIERS: usize = 16;

/// The numbers of a mask's lanes.
pub fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Splits `lanes` into groups with equal `values`. Gives each group's first lane and its mask.
fn groups(values: &[u32; WARP as usize], mut lanes: u32) -> impl Iterator<Item = (usize, u32)> {
    std::iter::from_fn(move || {
        let first = (lanes != 0).then(|| lanes.trailing_zeros() as usize)?;
        let all_equal = values.iter().fold(0, |differences, value| differences | value ^ values[first]) == 0;
        let equal = || values.iter().rev().fold(0, |mask, &value| mask << 1 | u32::from(value == values[first]));
        let group = if all_equal { lanes } else { lanes & equal() };
        lanes &= !group;
        Some((first, group))
    })
}

/// Each field but the last is a mask of lanes.
#[derive(Clone, Default)]
struct Warp {
    alive: u32,
    at_barrier: u32,
    /// Those at a barrier that it has counted.
    counted: u32,
    syncing: u32,
    /// Polling lanes that let the others go first.
    giving_way: u32,
    /// Trips round polling loops with other lanes held up.
    trips: u32,
}

impl Warp {
    fn runnable(&self) -> u32 {
        self.alive & !self.at_barrier & !self.syncing
    }
}

#[derive(Clone, Copy, Default)]
struct Barrier {
    warps: u32,
    /// How many it waits for; zero for all that are alive.
    needed: u32,
    votes: u32,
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
    barriers: [Barrier; BARRIERS],
    /// The polling regions that have run out of patience once. They hold locks, or wait long, and get no more.
    impatient: Vec<u32>,
    has_run: bool,
}

impl Block {
    pub fn new(launch: &Launch, workspace: Workspace, index: Dim3) -> Block {
        let interface = &launch.kernel.interface;
        let Entries::General { state_bytes, .. } = interface.entries else {
            unreachable!("only the general form has warps")
        };
        let warps = launch.kernel.threads.iter().map(|&alive| Warp { alive, ..Warp::default() }).collect();
        let (barriers, state_bytes) = (Default::default(), state_bytes as usize);
        let mut block = Block { workspace, state_bytes, index, warps, barriers, impatient: Vec::new(), has_run: false };
        (0..block.warps.len()).for_each(|warp| *block.parts(warp).1 = Default::default());
        block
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

    fn parts(&mut self, warp: usize) -> (&mut Warp, &mut Controls, &mut [Barrier; BARRIERS]) {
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
        let mut polling_rounds = 0;
        while let Some(first) = self.warps.iter().position(|warp| warp.alive != 0) {
            match (first..self.warps.len()).map(|warp| self.turn(runner, regions, warp)).max() {
                Some(Turn::Nothing) if !self.release(true) => {
                    self.fail(runner, FaultKind::Deadlock, first, self.warps[first].alive)
                }
                Some(Turn::Polled) if polling_rounds == ROUNDS_PER_TURN => return false,
                Some(Turn::Polled) => polling_rounds += 1,
                _ => {}
            }
        }
        true
    }

    /// Runs a warp until it has to wait, or has been round a polling loop.
    fn turn(&mut self, runner: &Runner, regions: &[(RegionFn, Wait)], index: usize) -> Turn {
        let mut turn = Turn::Nothing;
        while turn < Turn::Polled {
            let (warp, controls, _) = self.parts(index);
            if warp.runnable() & !warp.giving_way == 0 {
                warp.giving_way = 0;
            }
            let [next, stack] = [Control::Next, Control::Stack].map(|slot| &controls[slot as usize]);
            let ready = groups(next, warp.runnable() & !warp.giving_way);
            let Some((first, lanes)) = ready.min_by_key(|&(first, _)| (!stack[first], next[first])) else { break };
            let region = next[first];
            let (run, wait) = regions[region as usize];
            match lanes {
                u32::MAX => controls[Control::Next as usize].fill(EXITED),
                _ => lanes_of(lanes.into()).for_each(|lane| controls[Control::Next as usize][lane] = EXITED),
            }

            if runner.is_wanted() {
                runner.check_in(self.index, self.thread(runner, index, lanes), None);
            }
            let (context, shared, local) = self.workspace.enter(runner, self.index);
            // SAFETY: the workspace was laid out for this kernel and this launch.
            unsafe { run(context, shared, local, self.state(index), index as u32, lanes) };

            if let Err(lost) = self.settle(regions, index, lanes) {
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
    fn settle(&mut self, regions: &[(RegionFn, Wait)], index: usize, lanes: u32) -> Result<(), u32> {
        let (warp, controls, barriers) = self.parts(index);
        let [next, operand, threads, vote, _] = &*controls;
        let mut arrive = |first: usize, lanes: u32| {
            let barrier = &mut barriers[operand[first] as usize % BARRIERS];
            barrier.warps += 1;
            barrier.needed = threads[first].div_ceil(WARP);
            barrier.votes += lanes_of(lanes.into()).map(|lane| vote[lane] & 1).sum::<u32>();
        };
        let mut news = false;
        for (first, group) in groups(next, lanes) {
            match regions.get(next[first] as usize) {
                Some((_, Wait::Nothing | Wait::Poll)) => {}
                Some((_, Wait::Warp)) => warp.syncing |= group,
                Some((_, Wait::Barrier)) => warp.at_barrier |= group,
                Some((_, Wait::Arrive)) => {
                    arrive(first, 0);
                    news = true;
                }
                None if next[first] == EXITED => warp.alive &= !group,
                None => return Err(group),
            }
        }

        let running = warp.runnable();
        let complete = lanes_of(warp.syncing.into()).filter(|&lane| operand[lane] & running == 0);
        warp.syncing &= !complete.fold(0, |mask, lane| mask | 1 << lane);
        // A warp arrives as a whole.
        if warp.at_barrier == warp.alive {
            groups(operand, warp.at_barrier & !warp.counted).for_each(|(first, group)| arrive(first, group));
            (warp.counted, news) = (warp.at_barrier, true);
        }
        if news {
            self.release(false);
        }
        Ok(())
    }

    /// Opens the barriers that are complete, and says whether there were any.
    /// If the block is `stuck`, one that waits for a number of warps takes those that have exited as arrived.
    fn release(&mut self, stuck: bool) -> bool {
        let alive = self.warps.iter().filter(|warp| warp.alive != 0).count() as u32;
        let exited = if stuck { self.warps.len() as u32 - alive } else { 0 };
        let mut any = false;
        for id in 0..BARRIERS {
            let Barrier { warps, needed, votes } = self.barriers[id];
            if warps == 0 || if needed == 0 { warps < alive } else { warps + exited < needed } {
                continue;
            }
            (self.barriers[id], any) = (Barrier::default(), true);
            for index in 0..self.warps.len() {
                let (warp, [_, operand, _, vote, _], _) = self.parts(index);
                let waiting =
                    groups(operand, warp.counted).filter(|&(first, _)| operand[first] as usize % BARRIERS == id);
                match waiting.fold(0, |mask, (_, group)| mask | group) {
                    lanes if lanes == warp.alive => {
                        vote.fill(votes);
                        (warp.at_barrier, warp.counted) = (0, 0);
                    }
                    lanes => {
                        lanes_of(lanes.into()).for_each(|lane| vote[lane] = votes);
                        (warp.at_barrier, warp.counted) = (warp.at_barrier & !lanes, warp.counted & !lanes);
                    }
                }
            }
        }
        any
    }
}
