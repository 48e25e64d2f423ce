//! Finds where threads wait for one another, other than at barriers.

use std::collections::BTreeSet;

use super::cfg::{Cfg, Dominators};
use super::cuts::is_call;
use super::dead::incoming;
use super::divergence::Divergence;
use super::induction::Cycle;
use super::loops::{Loop, Loops, normalise};
use super::schedule::{Schedule, Step};
use super::shape::Rules;
use super::ssa;
use crate::{AtomicOp, Block, BlockId, Compare, Function, Inst, Op, Order, Pure, Space, Terminator, Value};

pub struct Waits {
    /// The headers of the polling loops.
    pub polling: Vec<BlockId>,
    /// Those of them that try something new on each trip, as a probe of a hash table does, and so will probably end unaided.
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
/// A loop that only counts cannot be, whatever it holds: it ends by itself. Nor can a lock-free update.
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
    let updates = |of| is_lock_free(&Cycle { f, defs: &defs, homes: &home, loops: &loops, of }, &cfg, &dominators);
    let polls = |of| loops.blocks(of).iter().any(may_poll) && !counts(of) && !updates(of);
    loops.all.iter().filter(|&of| polls(of)).map(|of| of.header).collect()
}

/// Whether every trip swaps against the value that it last saw at one address, and leaves if that worked. A trip then
/// fails only because another thread's has succeeded.
fn is_lock_free(cycle: &Cycle, cfg: &Cfg, dominators: &Dominators) -> bool {
    let (f, Some([_, back])) = (cycle.f, cycle.edges(cfg)) else { return false };
    let blocks = cycle.loops.blocks(cycle.of).iter().filter(|&&id| dominators.dominates(id, back.0)).map(|&id| &f[id]);
    let mut swaps = blocks.clone().flat_map(|block| &block.insts).filter(|inst| matches!(inst.op, Op::Atomic(..)));
    let (Some(swap @ Inst { op: Op::Atomic(space, AtomicOp::CompareSwap), .. }), None) = (swaps.next(), swaps.next())
    else {
        return false;
    };
    let (address, expected, found) = (swap.args[0], swap.args[1], swap.results[0]);
    let fresh = match cycle.defs[expected.index()] {
        Some(load) => {
            matches!(load.op, Op::Load(from, Order::Plain | Order::Volatile) if from == *space)
                && (&load.args[..], &load.results[..]) == (&[address][..], &[expected][..])
                && !cycle.is_invariant(expected)
        }
        None => f[cycle.of.header].params.iter().zip(cycle.args(back)).any(|pair| pair == (&expected, &found)),
    };
    // Nothing else in the loop may change what is there.
    let writes = |inst: &&Inst| !inst.op.is_pure() && !matches!(inst.op, Op::Load(..));
    let alone = cycle.loops.blocks(cycle.of).iter().flat_map(|&id| &f[id].insts).filter(writes).count() == 1;
    let leaves = |block: &Block| match &block.end {
        Terminator::Branch(on, edges) => outcome(cycle, *on, [expected, found], 0)
            .is_some_and(|holds| !cycle.contains(edges[usize::from(!holds)].to)),
        _ => false,
    };
    fresh && alone && cycle.is_invariant(address) && blocks.clone().any(leaves)
}

/// What `condition` is sure to be when the two values of `pair` are equal.
fn outcome(cycle: &Cycle, condition: Value, pair: [Value; 2], depth: u32) -> Option<bool> {
    let def = cycle.defs[condition.index()].filter(|_| depth < 4)?;
    let either_is =
        |truth| def.args.iter().any(|&arg| outcome(cycle, arg, pair, depth + 1) == Some(truth)).then_some(truth);
    match def.op {
        Op::Pure(Pure::Compare(compare @ (Compare::Eq | Compare::Ne))) => {
            pair.iter().all(|value| def.args.contains(value)).then_some(compare == Compare::Eq)
        }
        Op::Pure(Pure::And) => either_is(false),
        Op::Pure(Pure::Or) => either_is(true),
        _ => None,
    }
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
