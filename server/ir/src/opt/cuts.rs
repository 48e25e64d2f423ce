//! Chooses the places at which a function's threads stop, to go on later.

use std::collections::BTreeMap;

use simgpu_abi::Wait;

use super::cfg::{Cfg, split_block, split_edge};
use super::loops::{Loops, normalise};
use super::schedule::{Schedule, Step};
use super::ssa::destruct;
use super::waits::Waits;
use crate::{Barrier, BlockId, Compare, Function, Op, Pure, Sign, Terminator, Type, Value};

/// Enough for each lane of a warp to get through a compare-and-swap.
const HOPEFUL_TRIPS: u32 = 40;

/// The blocks that start regions, and what threads wait for there. Every edge to one of them suspends.
/// The instruction that causes the wait, if there is one, ends the block before.
pub type Cuts = BTreeMap<BlockId, Wait>;

pub fn is_call(op: Op) -> bool {
    matches!(op, Op::Call(_) | Op::CallIndirect)
}

/// Takes `f` out of SSA form, and cuts it after each barrier and call, and on the back edge of each polling loop.
/// `strays` says that lanes of a warp may have been parted, for a while, by polling in some other function.
pub fn cut(f: &mut Function, waits: &Waits, strays: bool) -> Cuts {
    destruct(f);
    let mut cuts = Cuts::new();
    let cfg = Cfg::new(f);
    let loops = Loops::new(&cfg);
    for of in loops.all.iter().filter(|of| waits.polling.contains(&of.header)) {
        let back: Vec<BlockId> = loops.blocks(of).to_vec();
        let Some(mut entry) = intercept(f, &back, of.header) else { continue };
        if waits.hopeful.contains(&of.header) {
            entry = put_off(f, entry, &cfg.preds[of.header.index()], &back);
        }
        cuts.insert(entry, Wait::Poll);
    }

    let parted = parted_blocks(f, &cuts, strays);
    let whole_warp = whole_warp_masks(f);
    for id in f.block_ids() {
        let mut apart = parted[id.index()];
        let mut stops = Vec::new();
        for (at, inst) in f[id].insts.iter().enumerate() {
            let wait = match inst.op {
                Op::Barrier(Barrier::Arrive) => Some(Wait::Arrive),
                Op::Barrier(Barrier::Sync) => Some(Wait::Barrier),
                Op::Barrier(Barrier::Count) => Some(Wait::Vote),
                Op::WarpSync if apart || waits.rendezvous => Some(Wait::Warp),
                op => is_call(op).then_some(Wait::Nothing),
            };
            stops.extend(wait.map(|wait| (at, wait)));
            apart = still_apart(apart, inst, strays, &whole_warp);
        }
        for (at, wait) in stops.into_iter().rev() {
            split_block(f, id, at + 1);
            f[id].end_loc = f[id].insts[at].loc;
            cuts.insert(split_edge(f, id, 0), wait);
        }
    }
    keep_lockstep(f, &mut cuts);
    cuts
}

/// Lets lanes go round a loop a few times for each time that they come to the block that this returns.
/// `latch` is empty, and on the way from the loop's `blocks` to its header, which has `preds`.
fn put_off(f: &mut Function, latch: BlockId, preds: &[BlockId], blocks: &[BlockId]) -> BlockId {
    let (trips, entry) = (f.new_value(Type::B32), split_edge(f, latch, 0));
    for &block in preds.iter().filter(|pred| !blocks.contains(pred)).chain([&entry]) {
        f.append(block).emit(Op::Const(0), &[], &[trips]);
    }
    let mut b = f.append(latch);
    let more = b.with(Pure::Add, trips, 1u32);
    b.copy(more, trips);
    let patient = b.with(Pure::Compare(Compare::Lt(Sign::Unsigned)), trips, HOPEFUL_TRIPS);
    f[latch].end = Terminator::Branch(patient, [f[entry].end.edges()[0].clone(), entry.into()]);
    entry
}

/// Sends the edges from `sources` to `target` through one new block.
fn intercept(f: &mut Function, sources: &[BlockId], target: BlockId) -> Option<BlockId> {
    let mut middle = None;
    for &from in sources {
        for i in 0..f[from].end.edges().len() {
            if f[from].end.edges()[i].to == target {
                let block = *middle.get_or_insert_with(|| split_edge(f, from, i));
                f[from].end.edges_mut()[i].to = block;
            }
        }
    }
    middle
}

fn whole_warp_masks(f: &Function) -> Vec<Value> {
    f.insts().filter(|inst| inst.op == Op::Const(u32::MAX.into())).map(|inst| inst.results[0]).collect()
}

fn still_apart(apart: bool, inst: &crate::Inst, strays: bool, whole_warp: &[Value]) -> bool {
    match inst.op {
        Op::Barrier(_) => false,
        Op::WarpSync => apart && !whole_warp.contains(&inst.args[0]),
        op => apart || strays && is_call(op),
    }
}

/// The blocks that lanes may come to ahead of others that still poll. There, `WarpSync` has to wait.
fn parted_blocks(f: &Function, polls: &Cuts, strays: bool) -> Vec<bool> {
    let whole_warp = whole_warp_masks(f);
    let mut parted: Vec<bool> = f.block_ids().map(|id| polls.contains_key(&id)).collect();
    parted[0] |= strays;
    let mut search: Vec<BlockId> = f.block_ids().collect();
    while let Some(id) = search.pop() {
        if f[id].insts.iter().fold(parted[id.index()], |apart, inst| still_apart(apart, inst, strays, &whole_warp)) {
            let onward = f[id].end.edges().iter().map(|edge| edge.to);
            search.extend(onward.filter(|to| !std::mem::replace(&mut parted[to.index()], true)));
        }
    }
    parted
}

/// While some lanes of a warp poll or are in a call, the others must not run ahead of the place where they will
/// meet again. So each block at which lanes may wait meanwhile starts a region too.
fn keep_lockstep(f: &mut Function, cuts: &mut Cuts) {
    let mut search: Vec<BlockId> =
        cuts.iter().filter(|cut| !matches!(cut.1, Wait::Barrier | Wait::Vote)).map(|cut| *cut.0).collect();
    if search.is_empty() {
        return;
    }
    normalise(f);
    let schedule = Schedule::new(f);
    let waiting = schedule.frontiers(f, |_| true).waiting;
    let mut meetings = std::collections::BTreeSet::new();
    while let Some(block) = search.pop() {
        for &step in &waiting[schedule.step_of[block.index()]] {
            if let Step::Block(later) = schedule.steps[step]
                && !(f[later].insts.is_empty() && f[later].end == Terminator::Exit)
                && meetings.insert(later)
            {
                search.push(later);
            }
        }
    }
    let preds = Cfg::new(f).preds;
    for block in meetings {
        let earlier = |pred: &&BlockId| schedule.step_of[pred.index()] < schedule.step_of[block.index()];
        let sources: Vec<BlockId> = preds[block.index()].iter().filter(earlier).copied().collect();
        if !cuts.contains_key(&block) {
            cuts.extend(intercept(f, &sources, block).map(|entry| (entry, Wait::Nothing)));
        }
    }
}
