//! The order in which a vector of threads runs a function's blocks, and which of them may have lanes waiting.
//!
//! Lanes that take an edge wait at its target. The vector always goes on to the earliest step that may have waiting
//! lanes, so lanes meet again at the first place they have in common. This is the method of thread frontiers.

use std::collections::BTreeSet;

use super::cfg::{Cfg, Dominators};
use super::loops::Loops;
use crate::{BlockId, Function, Internal, Op, Terminator, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Block(BlockId),
    /// Follows the last block of the loop with this header. Lanes that take the back edge wait here.
    Repeat(BlockId),
}

impl Step {
    /// The block whose parameters the lanes waiting here have given values to.
    pub fn block(self) -> BlockId {
        let (Step::Block(block) | Step::Repeat(block)) = self;
        block
    }
}

pub struct Schedule {
    pub steps: Vec<Step>,
    /// Each block's step.
    pub step_of: Vec<usize>,
    /// For a loop's header, its [`Step::Repeat`].
    pub repeat_of: Vec<Option<usize>>,
    /// By step: the first later one that all its lanes come to, if no others can join them on the way.
    pub reunion: Vec<Option<usize>>,
    /// Those of the reunions that no other lanes come to.
    pub same_lanes: Vec<Option<usize>>,
    /// The steps before this one are those that can lead to a suspension.
    pub suspending_steps: usize,
}

/// What follows from knowing which branches split a vector.
pub struct Frontiers {
    /// By step: the later steps at which lanes may be waiting when it starts.
    pub waiting: Vec<BTreeSet<usize>>,
    /// By block: whether lanes may give its parameters their values at different times.
    pub merges: Vec<bool>,
}

impl Schedule {
    /// Each loop of `f` has one entry.
    pub fn new(f: &Function) -> Schedule {
        let cfg = Cfg::new(f);
        let loops = Loops::new(&cfg);
        let mut suspends = vec![false; f.blocks.len()];
        let mut search: Vec<BlockId> = cfg.order.iter().copied().filter(|&id| suspension(f, id).is_some()).collect();
        while let Some(block) = search.pop() {
            if !std::mem::replace(&mut suspends[block.index()], true) {
                search.extend(&cfg.preds[block.index()]);
            }
        }

        let mut ending = vec![Vec::new(); loops.order.len()];
        loops.all.iter().rev().for_each(|of| ending[of.span.end - 1].push(Step::Repeat(of.header)));
        let with_ends = |(&block, ends): (&BlockId, Vec<Step>)| [Step::Block(block)].into_iter().chain(ends);
        let mut steps: Vec<Step> = loops.order.iter().zip(ending).flat_map(with_ends).collect();
        // Lanes on their way out go last, and so never stand between the others and a barrier.
        steps.sort_by_key(|step| !suspends[step.block().index()]);

        let mut schedule = Schedule {
            step_of: vec![0; f.blocks.len()],
            repeat_of: vec![None; f.blocks.len()],
            reunion: Vec::new(),
            same_lanes: Vec::new(),
            suspending_steps: steps.iter().filter(|step| suspends[step.block().index()]).count(),
            steps,
        };
        for (i, step) in schedule.steps.iter().enumerate() {
            match step {
                Step::Block(block) => schedule.step_of[block.index()] = i,
                Step::Repeat(header) => schedule.repeat_of[header.index()] = Some(i),
            }
        }
        let dominators = Dominators::new(&cfg);
        let mut claimed = vec![false; schedule.steps.len()];
        schedule.reunion = vec![None; schedule.steps.len()];
        for step in (0..schedule.steps.len()).rev() {
            schedule.reunion[step] = schedule.find_reunion(f, &loops, &dominators, step);
        }
        for (step, &reunion) in schedule.reunion.iter().enumerate() {
            let alone =
                |&later: &usize| dominators.dominates(schedule.steps[step].block(), schedule.steps[later].block());
            let same = reunion.filter(alone).filter(|&later| !std::mem::replace(&mut claimed[later], true));
            schedule.same_lanes.push(same);
        }
        schedule
    }

    /// Where lanes wait that go from step `from` to block `to`.
    pub fn target(&self, from: usize, to: BlockId) -> usize {
        let step = self.step_of[to.index()];
        if step > from { step } else { self.repeat_of[to.index()].expect("only a back edge goes to an earlier block") }
    }

    /// The first block of the same loop that all the lanes of `start` must come to. Later steps have theirs already.
    fn find_reunion(&self, f: &Function, loops: &Loops, dominators: &Dominators, start: usize) -> Option<usize> {
        let Step::Block(first) = self.steps[start] else { return None };
        let home = loops.innermost[first.index()];
        let end = home.and_then(|id| self.repeat_of[loops.all[id].header.index()]).unwrap_or(usize::MAX);
        let mut ahead = BTreeSet::from([start]);
        while let Some(step) = ahead.pop_first() {
            let Step::Block(block) = self.steps[step] else { continue };
            if step != start && ahead.is_empty() && loops.innermost[block.index()] == home {
                return Some(step);
            }
            if !dominators.dominates(first, block) {
                return None;
            }
            // A stretch that is known to close again need not be followed again.
            match self.reunion[step].filter(|&later| ahead.first().is_none_or(|&next| later <= next)) {
                Some(later) => _ = ahead.insert(later),
                None => ahead.extend(f[block].end.edges().iter().map(|edge| self.target(step, edge.to))),
            }
            if f[block].end.edges().is_empty() || ahead.last().is_some_and(|&last| last >= end) {
                return None;
            }
        }
        None
    }

    /// Follows the vector through the steps, given which conditions may differ between its lanes.
    pub fn frontiers(&self, f: &Function, splits: impl Fn(Value) -> bool) -> Frontiers {
        let mut waiting = vec![BTreeSet::new(); self.steps.len()];
        // For a loop's header: what waits when lanes first come to it, before any has left the loop.
        let mut entering = waiting.clone();
        let mut merges = vec![false; f.blocks.len()];
        let mut again = true;
        while std::mem::take(&mut again) {
            for (step, &kind) in self.steps.iter().enumerate() {
                let before = entering[step].clone();
                waiting[step].extend(&before);
                let mut go_on = |mut pending: BTreeSet<usize>| {
                    if let Some(next) = pending.pop_first() {
                        entering[next].extend(pending);
                    }
                };
                // No lane may be here after all.
                go_on(before);

                let others = waiting[step].clone();
                let mut take = |edges: &[crate::Edge]| {
                    let mut pending = others.clone();
                    for edge in edges {
                        merges[edge.to.index()] |= !pending.insert(self.target(step, edge.to));
                    }
                    go_on(pending);
                };
                match (kind, &f[kind.block()].end) {
                    (Step::Repeat(header), _) => {
                        let at_header = &mut waiting[self.step_of[header.index()]];
                        again |= !others.is_subset(at_header);
                        at_header.extend(&others);
                    }
                    (_, Terminator::Branch(condition, edges)) if !splits(*condition) => edges.chunks(1).for_each(take),
                    (_, end) => take(end.edges()),
                }
            }
        }
        Frontiers { waiting, merges }
    }
}

/// The number of the region at which `block` leaves its lanes to go on later, if it does.
pub fn suspension(f: &Function, block: BlockId) -> Option<Value> {
    f[block].insts.last().filter(|inst| inst.op == Op::Internal(Internal::Suspend)).map(|inst| inst.args[0])
}
