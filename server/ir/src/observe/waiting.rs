//! The loops in which threads can wait for ever.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::opt::cfg::Cfg;
use crate::opt::loops::Loops;
use crate::{AtomicOp, BlockId, Function, Inst, Op, Order, Pure, Space, Terminator, Value};

/// A longer loop is taken to be at work.
const LONGEST_WAIT: usize = 1000;

/// The loops that get a [`simgpu_abi::Check::Wait`].
#[derive(Default)]
pub struct Waits {
    pub headers: FxHashSet<BlockId>,
    pub blocks: FxHashSet<BlockId>,
}

pub fn waits(f: &Function) -> Waits {
    let loops = Loops::new(&Cfg::new(f));
    let mut waits = Waits::default();
    for of in loops.all.iter().filter(|of| only_waits(f, loops.blocks(of))) {
        waits.headers.insert(of.header);
        waits.blocks.extend(loops.blocks(of));
    }
    waits
}

/// The blocks through which a thread can go round such a loop, polling, and leave memory as it was.
pub fn idle_blocks(f: &Function) -> FxHashSet<BlockId> {
    let (cfg, constants) = (Cfg::new(f), super::merge::constants(f));
    let loops = Loops::new(&cfg);
    let is_idle = |inst: &Inst| match inst.op {
        Op::Atomic(_, AtomicOp::Add | AtomicOp::Xor) => constants[inst.args[1].index()] == Some(0),
        Op::Atomic(_, op) => !matches!(op, AtomicOp::FAdd | AtomicOp::Increment | AtomicOp::Decrement),
        Op::Load(..) | Op::Fence | Op::Sleep | Op::WarpSync | Op::Ballot | Op::Shuffle | Op::Mark(_) => true,
        op => op.is_pure(),
    };
    let polls = |inst: &Inst| matches!(inst.op, Op::Load(_, Order::Volatile) | Op::Atomic(..));
    let mut idle = FxHashSet::default();
    for of in loops.all.iter().filter(|of| only_waits(f, loops.blocks(of))) {
        let reached = |next: &dyn Fn(BlockId) -> Vec<BlockId>| {
            let (mut search, mut found) = (next(of.header), FxHashSet::default());
            while let Some(id) = search.pop() {
                if loops.contains(of, id) && f[id].insts.iter().all(is_idle) && found.insert(id) && id != of.header {
                    search.extend(next(id));
                }
            }
            found
        };
        let onward = reached(&|id| f[id].end.edges().iter().map(|edge| edge.to).collect());
        let round = &onward & &reached(&|id| cfg.preds[id.index()].clone());
        if round.contains(&of.header) && round.iter().any(|&id| f[id].insts.iter().any(polls)) {
            idle.extend(round);
        }
    }
    idle
}

/// Whether a loop's branches go the same way at every trip for as long as memory stays the same.
fn only_waits(f: &Function, blocks: &[BlockId]) -> bool {
    let insts = || blocks.iter().flat_map(|&id| &f[id].insts);
    let has_state = |op| matches!(op, Op::Call(_) | Op::CallIndirect | Op::Service(_) | Op::Store(Space::Local, _));
    if insts().nth(LONGEST_WAIT).is_some() || insts().any(|inst| has_state(inst.op)) {
        return false;
    }
    let mut makers = FxHashMap::<Value, Vec<&Inst>>::default();
    for inst in insts() {
        inst.results.iter().for_each(|&result| makers.entry(result).or_default().push(inst));
    }
    let sources = |mut search: Vec<Value>| {
        let mut found = FxHashSet::default();
        while let Some(value) = search.pop() {
            if found.insert(value) {
                search.extend(makers.get(&value).into_iter().flatten().flat_map(|inst| &inst.args));
            }
        }
        found
    };
    let condition = |&id: &BlockId| if let Terminator::Branch(on, _) = f[id].end { Some(on) } else { None };
    // A counter, or a pointer that is chased, is made from its own earlier value.
    let evolves = |value: &Value| {
        let computed = makers.get(value).into_iter().flatten().filter(|inst| !keeps(inst.op));
        sources(computed.flat_map(|inst| inst.args.iter().copied()).collect()).contains(value)
    };
    !sources(blocks.iter().filter_map(condition).collect()).iter().any(evolves)
}

fn keeps(op: Op) -> bool {
    matches!(op, Op::Pure(Pure::Copy | Pure::Select))
}
