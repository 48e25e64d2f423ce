//! Finds loops that run faster one lane at a time, and moves each into a function of its own.
//!
//! When each thread walks its own stretch of memory for its own number of trips, as over the rows of a sparse matrix,
//! a vector does nothing but gather, with most of its lanes idle. Such code has only plain accesses to global memory,
//! and its lanes are out of step anyway, so their order can show only in a race.

use rustc_hash::FxHashMap;

use super::Region;
use super::dead::incoming;
use super::schedule::Step;
use crate::{BlockId, Edge, Function, Inst, Internal, Op, Order, Space, Terminator, Values};

/// Scalar code loses once there are more instructions than this for each gather.
const WORK_PER_GATHER: usize = 8;

/// Moves what it should from `f`, a copy of `region`'s function, to `bodies`.
pub fn outline(region: &Region, f: &mut Function, bodies: &mut Vec<Function>) {
    let mut step = 0;
    while step < region.schedule.steps.len() {
        match region.schedule.reunion[step].filter(|&end| pays(region, step, end)) {
            Some(end) => {
                let blocks = stretch(region, step, end);
                let [from, to] = [step, end].map(|step| region.schedule.steps[step].block());
                bodies.push(extract(f, from, &blocks, to, bodies.len() as u32));
                step = end;
            }
            None => step += 1,
        }
    }
}

/// The blocks that lanes can pass through between two steps.
fn stretch(region: &Region, start: usize, end: usize) -> Vec<BlockId> {
    let mut reached = std::collections::BTreeSet::from([start]);
    let mut blocks = Vec::new();
    while let Some(step) = reached.pop_first().filter(|&step| step < end) {
        if let Step::Block(id) = region.schedule.steps[step] {
            blocks.extend((step != start).then_some(id));
            reached.extend(region.function[id].end.edges().iter().map(|edge| region.schedule.target(step, edge.to)));
        }
    }
    blocks
}

fn pays(region: &Region, start: usize, end: usize) -> bool {
    let (f, schedule) = (&region.function, &region.schedule);
    let repeat = |step: usize| schedule.step_of[schedule.steps[step].block().index()]..step;
    let loops: Vec<_> =
        (start..end).filter(|&step| matches!(schedule.steps[step], Step::Repeat(_))).map(repeat).collect();
    if loops.is_empty() {
        return false;
    }
    let blocks = stretch(region, start, end);
    let around = |id: BlockId| loops.iter().find(move |steps| steps.contains(&schedule.step_of[id.index()]));
    let insts = || blocks.iter().flat_map(|&id| &f[id].insts);
    let accesses = || {
        blocks
            .iter()
            .flat_map(|&id| f[id].insts.iter().map(move |inst| (id, inst)))
            .filter(|(_, inst)| !inst.op.is_pure())
    };
    let plain = |op| match op {
        Op::Load(space, order) | Op::Store(space, order) => space == Space::Global && order != Order::Volatile,
        _ => false,
    };
    let address = |inst: &Inst| region.shapes[inst.args[0].index()];
    // An access in rows before or after the loops is better left to the vector.
    if !accesses()
        .all(|(id, inst)| plain(inst.op) && (around(id).is_some() || address(inst).step().is_none_or(|step| step == 0)))
    {
        return false;
    }
    let gathers: Vec<&Inst> = accesses().map(|(_, inst)| inst).filter(|inst| address(inst).step().is_none()).collect();

    // What the loads decide. A search is better off in a vector, whose lanes wait for memory together.
    let (incoming, mut loaded) = (incoming(f), vec![false; f.types.len()]);
    for block in blocks.iter().chain(&blocks).map(|&id| &f[id]) {
        for param in &block.params {
            loaded[param.index()] = incoming[param.index()].iter().any(|arg| loaded[arg.index()]);
        }
        for inst in &block.insts {
            let tainted = !inst.op.is_pure() || inst.args.iter().any(|arg| loaded[arg.index()]);
            inst.results.iter().for_each(|result| loaded[result.index()] = tainted);
        }
    }
    let walks = gathers.iter().any(|inst| !loaded[inst.args[0].index()]);
    let leaves_unevenly = |&id: &BlockId| match (&f[id].end, around(id)) {
        (Terminator::Branch(on, edges), Some(steps)) => {
            !region.shapes[on.index()].is_uniform()
                && edges.iter().any(|edge| schedule.step_of[edge.to.index()] > steps.end)
        }
        _ => false,
    };
    walks && blocks.iter().any(leaves_unevenly) && insts().count() <= gathers.len() * WORK_PER_GATHER
}

/// Replaces `from`'s terminator and `blocks`, which all lead to `to`, by one instruction. Returns what it runs:
/// a function that restores the instruction's arguments from slots of their numbers, and saves its results likewise.
fn extract(f: &mut Function, from: BlockId, blocks: &[BlockId], to: BlockId, number: u32) -> Function {
    let mut body = Function { name: f.name.clone(), types: f.types.clone(), ..Function::default() };
    let copies: FxHashMap<BlockId, BlockId> =
        [from].iter().chain(blocks).chain([&to]).map(|&id| (id, body.new_block())).collect();
    (body[Function::ENTRY].end, body[Function::ENTRY].end_loc) = (f[from].end.clone(), f[from].end_loc);
    blocks.iter().for_each(|&id| body[copies[&id]] = f[id].clone());
    body.blocks.iter_mut().flat_map(|block| block.end.edges_mut()).for_each(|edge| edge.to = copies[&edge.to]);
    body[copies[&to]].params = f[to].params.clone();
    (0..).zip(&f[to].params).for_each(|(slot, &param)| body.append(copies[&to]).save(slot, param));

    let constants = f.constants();
    let mut args = Values::new();
    for value in super::live::Liveness::new(&body, &super::cfg::Cfg::new(&body)).live_in.swap_remove(0) {
        let op = constants[value.index()].map_or(Op::Internal(Internal::Restore(args.len() as u32)), Op::Const);
        args.extend(constants[value.index()].is_none().then_some(value));
        body.append(Function::ENTRY).emit(op, &[], &[value]);
    }
    let results: Values = f[to].params.clone().into_iter().map(|param| f.new_value(f.ty(param))).collect();
    f.append(from).emit(Op::Internal(Internal::ByLane(number)), &args, &results);
    f[from].end = Terminator::Jump(Edge { to, args: results });
    body
}
