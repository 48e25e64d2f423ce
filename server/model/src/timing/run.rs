//! How long a warp that has its multiprocessor to itself takes over a straight run of instructions.
//!
//! A card's compiler moves each instruction up as far as its operands allow, but no load past a store that might be to
//! the same place. The warp then issues them in that order.

use std::ops::Range;

use simgpu_abi::{Probes, Route, Work};

use super::Machine;
use super::cost::{Cost, Demand};

pub struct Scheduler<'a> {
    machine: &'a Machine,
    probes: &'a Probes,
    costs: &'a [Cost],
    /// By instruction, the next that needs its result, and otherwise the first that does on a later trip.
    users: Vec<Option<usize>>,
}

/// One warp's execution of a run.
pub struct Run {
    pub cycles: f64,
    pub demand: Demand,
}

impl<'a> Scheduler<'a> {
    pub fn new(machine: &'a Machine, probes: &'a Probes, costs: &'a [Cost]) -> Self {
        let mut users = vec![None; costs.len()];
        for (user, instruction) in probes.instructions.iter().enumerate() {
            for &need in &instruction.needs {
                let (need, known) = (need as usize, &mut users[need as usize]);
                if known.is_none_or(|known| known <= need && user > need) {
                    *known = Some(user);
                }
            }
        }
        Scheduler { machine, probes, costs, users }
    }

    pub fn run(&self, range: &Range<u32>, dram_latency: f64) -> Run {
        let (timing, first, end) = (&self.machine.timing, range.start as usize, range.end as usize);
        let (instructions, costs) = (&self.probes.instructions[first..end], &self.costs[first..end]);
        let latency = |at: usize| costs[at].latency + costs[at].misses * dram_latency;
        let work = |at: usize| instructions[at].class.work;
        let needs = |at: usize| {
            let all = instructions[at].needs.iter().map(|&need| need as usize);
            all.filter(move |need| (first..first + at).contains(need)).map(move |need| need - first)
        };
        let ready = |at: usize, starts: &[f64]| needs(at).map(|need| starts[need] + latency(need)).fold(0.0, f64::max);
        let holds_up = |at: usize| matches!(work(at), Work::Branch | Work::Barrier | Work::Call | Work::Fence);
        let is_last = |at: usize| at + 1 == costs.len();

        let mut starts = vec![0.0; costs.len()];
        // When the latest store to each of global and shared memory starts, and when anything last did.
        let (mut stores, mut latest) = ([0.0f64; 2], 0.0f64);
        for at in 0..costs.len() {
            let store = &mut stores[usize::from(costs[at].is_shared)];
            starts[at] = match work(at) {
                _ if holds_up(at) || is_last(at) => ready(at, &starts).max(latest),
                Work::Load(Route::Default | Route::PastL1) | Work::Store | Work::Atomic => {
                    ready(at, &starts).max(*store)
                }
                _ => ready(at, &starts),
            };
            match work(at) {
                Work::Store | Work::Atomic => *store = starts[at],
                Work::Fence => stores = [starts[at]; 2],
                _ => {}
            }
            latest = latest.max(starts[at]);
        }

        let mut order: Vec<usize> = (0..costs.len()).collect();
        order.sort_by(|&a, &b| starts[a].total_cmp(&starts[b]));
        let (mut now, mut demand, mut unpaired) = (0.0f64, Demand::default(), false);
        for at in order {
            let ready = ready(at, &starts);
            let pairs = unpaired && ready < now && !holds_up(at);
            unpaired = !pairs;
            demand.add(&costs[at].demand, 1.0);
            demand.issue -= if pairs { timing.dual_issue * timing.issue_cycles } else { 0.0 };
            starts[at] = now.max(ready);
            let issuing = costs[at].length * timing.warp_issue_cycles;
            now = starts[at] + if holds_up(at) { issuing.max(latency(at)) } else { issuing };
        }

        // A result that is still on its way holds up the instruction that needs it, and so do a store's replays.
        let needed = |at: usize| {
            let slack = match self.users[first + at] {
                _ if work(at) == Work::Store => 0.0,
                Some(user) if user >= end => (user - end) as f64 * timing.warp_issue_cycles,
                Some(user) if (first..=first + at).contains(&user) => starts[user - first],
                Some(_) => 0.0,
                None => return 0.0,
            };
            starts[at] + latency(at) - slack
        };
        Run { cycles: (0..costs.len()).map(needed).fold(now, f64::max), demand }
    }
}
