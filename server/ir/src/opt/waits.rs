//! Finds where threads wait for one another, other than at barriers.

use std::collections::BTreeSet;

use super::cfg::{Cfg, Dominators};
use super::cuts::is_call;
use super::dead::incoming;
use super::divergence::Divergence;
use super::loops::{Loop, Loops, normalise};
use super::schedule::{Schedule, Step};
use super::shape::Rules;
use super::ssa;
use crate::{AtomicOp, Block, BlockId, Function, Inst, Op, Order, Space, Terminator, Value};

pub struct Waits {
    /// The headers of the polling loops.
    pub polling: Vec<BlockId>,
    /// Those of them that try something new on each trip, as lock-free updates do, and so will probably end unaided.
    pub hopeful: Vec<BlockId>,
    /// Whether lanes may synchronise with one another from the two sides of a branch.
    pub rendezvous: bool,
}

impl Waits {
    /// `f` is in SSA form. `calls_poll` says that what it calls may hold the polling part of a loop.
    pub fn of(f: &Function, calls_poll: bool, rules: Rules) -> Waits {
        let polling = polling_loops(f, calls_poll);
        Waits { hopeful: hopeful_loops(f, &polling), polling, rendezvous: has_rendezvous(f, rules) }
    }
}

fn hopeful_loops(f: &Function, polling: &[BlockId]) -> Vec<BlockId> {
    let (loops, homes) = (Loops::new(&Cfg::new(f)), f.homes());
    let hopeful = |of: &&Loop| {
        let ops = || loops.blocks(of).iter().flat_map(|&id| &f[id].insts).filter(|inst| !inst.op.is_pure());
        let retries = |inst: &Inst| {
            matches!(inst.op, Op::Atomic(_, AtomicOp::CompareSwap))
                && inst.args[..2].iter().any(|arg| loops.contains(of, homes[arg.index()]))
        };
        let straight = |inst: &Inst| matches!(inst.op, Op::Load(..) | Op::Store(..) | Op::Atomic(..));
        polling.contains(&of.header) && ops().any(retries) && ops().all(straight)
    };
    loops.all.iter().filter(hopeful).map(|of| of.header).collect()
}

/// The headers of the loops that may be waiting for another thread.
/// A loop that only counts cannot be, whatever it holds: it ends by itself.
fn polling_loops(f: &Function, calls_poll: bool) -> Vec<BlockId> {
    let cfg = Cfg::new(f);
    let (loops, dominators) = (Loops::new(&cfg), Dominators::new(&cfg));
    let (defs, incoming) = (f.definitions(), incoming(f));
    let home = f.homes();

    let counts = |of: &Loop| {
        let inside = |block: BlockId| loops.contains(of, block);
        let mut search: Vec<Value> = Vec::new();
        for &id in loops.blocks(of) {
            if let Terminator::Branch(condition, edges) = &f[id].end
                && edges.iter().any(|edge| !inside(edge.to))
            {
                let every_trip = |&pred: &BlockId| !inside(pred) || dominators.dominates(id, pred);
                if !cfg.preds[of.header.index()].iter().all(every_trip) {
                    return false;
                }
                search.push(*condition);
            }
        }
        let ends = !search.is_empty();
        let mut seen = rustc_hash::FxHashSet::default();
        while let Some(value) = search.pop() {
            match defs[value.index()] {
                _ if !inside(home[value.index()]) || !seen.insert(value) => {}
                Some(inst) if inst.op.is_pure() => search.extend(&inst.args),
                None if home[value.index()] == of.header && incoming[value.index()].len() == 2 => {
                    search.extend(&incoming[value.index()]);
                }
                _ => return false,
            }
        }
        ends
    };
    let may_poll = |&id: &BlockId| f[id].insts.iter().any(|inst| inst.op.may_poll() || calls_poll && is_call(inst.op));
    loops.all.iter().filter(|of| loops.blocks(of).iter().any(may_poll) && !counts(of)).map(|of| of.header).collect()
}

/// Whether a block has a `WarpSync` that is there to order memory, and not for a vote or a shuffle after it.
fn syncs_memory(block: &Block) -> bool {
    let ops: Vec<Op> = block.insts.iter().map(|inst| inst.op).filter(|op| !op.is_pure()).collect();
    let collective = |op: Option<&Op>| matches!(op, Some(Op::Ballot | Op::Shuffle | Op::Collective(_)));
    (0..ops.len()).any(|i| ops[i] == Op::WarpSync && !collective(ops.get(i + 1)))
}

/// Whether lanes can come to such a block while others are on their way to one that the first will never reach.
fn has_rendezvous(f: &Function, rules: Rules) -> bool {
    if f.blocks.iter().filter(|block| syncs_memory(block)).count() < 2 {
        return false;
    }
    let mut f = f.clone();
    ssa::destruct(&mut f);
    normalise(&mut f);
    ssa::construct(&mut f);
    let schedule = Schedule::new(&f);
    let mut analysis = [Divergence::new(&f, &schedule, rules)];
    Divergence::solve(&mut analysis, &mut [], &[]);
    let waiting = analysis[0].vector_frontiers().waiting;

    let mut ahead = vec![BTreeSet::new(); schedule.steps.len()];
    for (step, &kind) in schedule.steps.iter().enumerate().rev() {
        let Step::Block(id) = kind else { continue };
        let onward = f[id].end.edges().iter().flat_map(|edge| &ahead[schedule.target(step, edge.to)]).copied();
        ahead[step] = onward.chain(syncs_memory(&f[id]).then_some(step)).collect();
    }
    let meets_elsewhere = |step: usize| waiting[step].iter().any(|&other| !ahead[other].is_subset(&ahead[step]));
    (0..ahead.len()).any(|step| ahead[step].contains(&step) && meets_elsewhere(step))
}

/// Whether `f` has any of the operations by which one block can publish its writes, or learn of another's.
pub fn orders_blocks(f: &Function) -> bool {
    let used: BTreeSet<Value> = f.uses().collect();
    f.insts().any(|inst| match inst.op {
        Op::Load(Space::Shared, _) | Op::Store(Space::Shared, _) | Op::Atomic(Space::Shared, _) => false,
        Op::Load(_, order) | Op::Store(_, order) => order == Order::Volatile,
        Op::Atomic(..) => used.contains(&inst.results[0]),
        op => matches!(op, Op::Fence | Op::Service(_)),
    })
}
