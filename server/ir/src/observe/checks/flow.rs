//! The branches that can take threads round a barrier.

use rustc_hash::FxHashSet;

use crate::opt::cfg::{Cfg, Dominators};
use crate::{BlockId, FuncId, Function, Inst, Op};

/// Whether it is a barrier, or calls one of the functions that may come to one.
fn syncs(op: Op, with_barriers: &FxHashSet<FuncId>) -> bool {
    match op {
        Op::Call(callee) => with_barriers.contains(&callee),
        op => matches!(op, Op::Barrier(_)),
    }
}

/// For each block, the first that all its paths to the function's end share.
fn meetings(f: &Function) -> Vec<Option<BlockId>> {
    // In the reversed graph the end comes first, and each block is one further on.
    let node = |id: BlockId| BlockId(id.0 + 1);
    let mut preds = vec![Vec::new(); f.blocks.len() + 1];
    let mut onward = preds.clone();
    for id in f.block_ids() {
        let edges = f[id].end.edges();
        for to in edges.iter().map(|edge| node(edge.to)).chain(edges.is_empty().then_some(BlockId(0))) {
            preds[node(id).index()].push(to);
            onward[to.index()].push(node(id));
        }
    }
    let (mut order, mut path, mut seen) = (Vec::new(), vec![BlockId(0)], FxHashSet::default());
    while let Some(&last) = path.last() {
        match onward[last.index()].pop() {
            Some(next) => path.extend(seen.insert(next).then_some(next)),
            None => order.extend(path.pop()),
        }
    }
    order.reverse();
    let parents = Dominators::new(&Cfg { order, preds }).parent;
    parents[1..].iter().map(|parent| parent.0.checked_sub(1).map(BlockId)).collect()
}

/// Whether a thread has nothing left to do from the start of a block.
fn only_ends(f: &Function, id: BlockId) -> bool {
    let next = |&id: &BlockId| f[id].end.edges().first().map(|edge| edge.to);
    std::iter::successors(Some(id), next).take(f.blocks.len()).all(|id| {
        let idle = |inst: &Inst| inst.op.is_pure() || matches!(inst.op, Op::Observe(..));
        f[id].end.edges().len() < 2 && f[id].insts.iter().all(idle)
    })
}

/// The blocks that end with a [`simgpu_abi::Check::Fork`].
pub fn forks(f: &Function, with_barriers: &FxHashSet<FuncId>) -> FxHashSet<BlockId> {
    let has_barrier: Vec<bool> =
        f.blocks.iter().map(|block| block.insts.iter().any(|inst| syncs(inst.op, with_barriers))).collect();
    if !has_barrier.contains(&true) {
        return FxHashSet::default();
    }
    let meetings = meetings(f);
    // For a branch with no barrier before its paths meet, where they do. Later searches skip to there.
    let mut skips = vec![None; f.blocks.len()];
    let mut enclosing = FxHashSet::default();
    for fork in Cfg::new(f).order.into_iter().rev().filter(|&id| f[id].end.edges().len() == 2) {
        let Some(meeting) = meetings[fork.index()] else { continue };
        let (mut search, mut seen, mut found) = (vec![fork], FxHashSet::from_iter([meeting]), false);
        while !found && let Some(id) = search.pop() {
            let skip = skips[id.index()];
            let onward = f[id].end.edges().iter().map(|edge| skip.unwrap_or(edge.to));
            for to in onward.filter(|&to| seen.insert(to)) {
                found |= has_barrier[to.index()] || enclosing.contains(&to);
                search.push(to);
            }
        }
        if found {
            enclosing.insert(fork);
        } else {
            skips[fork.index()] = Some(meeting);
        }
    }
    enclosing.retain(|fork| meetings[fork.index()].is_some_and(|at| !only_ends(f, at)));
    enclosing
}
