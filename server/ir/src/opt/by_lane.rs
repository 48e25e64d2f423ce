//! Finds loops that run faster one lane at a time, and moves each into a function of its own.
//!
//! When each thread walks its own stretch of memory for its own number of trips, as over the rows of a sparse matrix,
//! a vector does nothing but gather, with most of its lanes idle. Such code has only plain accesses to global memory,
//! and its lanes are out of step anyway, so their order can show only in a race.

use rustc_hash::FxHashMap;
use simgpu_abi::WARP;

use super::dead::incoming;
use super::schedule::Step;
use super::{Record, Region, alone, records};
use crate::{BlockId, Edge, Function, Inst, Internal, Op, Order, Pure, Space, Terminator, Type, Value, Values};

/// Scalar code loses once there are more instructions than this for each gather.
const WORK_PER_GATHER: usize = 8;
/// Each body takes a pass over its whole region, so a kernel gets no more than this many.
const MOST_BODIES: usize = 64;

/// Moves what it should from `f`, a copy of `region`'s function, to `bodies`.
pub fn outline(region: &Region, f: &mut Function, bodies: &mut Vec<Function>, records: &mut Vec<Record>) {
    let (mut step, trips) = (0, Trips::new(&region.function));
    while step < region.schedule.steps.len() && bodies.len() < MOST_BODIES {
        match region.schedule.reunion[step].filter(|&end| pays(region, &trips, step, end)) {
            Some(end) => {
                let blocks = stretch(region, step, end);
                let [from, to] = [step, end].map(|step| region.schedule.steps[step].block());
                let (mut body, mut args) = extract(f, from, &blocks, to);
                records::join(&mut body, &[], records);
                let is_shared = |arg: &Value| region.shapes.get(arg.index()).is_some_and(|shape| shape.is_uniform());
                let shared: Vec<bool> = args.iter().map(is_shared).collect();
                for (op, arg) in alone::speed_up(&mut body, &shared, records) {
                    args.push(f.append(from).value(op, Type::B64, &[args[arg]]));
                }
                let results: Values = f[to].params.clone().into_iter().map(|param| f.new_value(f.ty(param))).collect();
                f.append(from).emit(Op::Internal(Internal::ByLane(bodies.len() as u32)), &args, &results);
                f[from].end = Terminator::Jump(Edge { to, args: results });
                bodies.push(body);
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

fn pays(region: &Region, trips: &Trips, start: usize, end: usize) -> bool {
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
    let gathers: Vec<_> = accesses().filter(|(_, inst)| address(inst).step().is_none()).collect();

    let leaves_unevenly = |steps: &std::ops::Range<usize>| {
        blocks.iter().any(|&id| match &f[id].end {
            Terminator::Branch(on, edges) if around(id) == Some(steps) => {
                !region.shapes[on.index()].is_uniform()
                    && edges.iter().any(|edge| schedule.step_of[edge.to.index()] > steps.end)
            }
            _ => false,
        })
    };
    // A thread that steps over a warp's worth of memory leaves it to its neighbours, as in a grid-stride loop. One
    // whose steps depend on what it loads is searching, and lanes of a vector wait for memory together.
    let walks = gathers.iter().any(|&(id, inst)| {
        let element = f.ty(*inst.results.first().unwrap_or(&inst.args[inst.args.len() - 1])).bytes();
        let inside = |block: BlockId| around(id).is_some_and(|steps| steps.contains(&schedule.step_of[block.index()]));
        let short = |step: i64| (1..u64::from(WARP * element)).contains(&step.unsigned_abs());
        trips.step(inst.args[0], &inside, 0).is_some_and(short) && around(id).is_some_and(leaves_unevenly)
    });
    walks && insts().count() <= gathers.len() * WORK_PER_GATHER
}

/// Finds how values change from one trip round a loop to the next.
pub struct Trips<'a> {
    f: &'a Function,
    defs: Vec<Option<&'a Inst>>,
    homes: Vec<BlockId>,
    incoming: Vec<Values>,
}

impl<'a> Trips<'a> {
    pub fn new(f: &'a Function) -> Self {
        Trips { f, defs: f.definitions(), homes: f.homes(), incoming: incoming(f) }
    }

    fn constant(&self, value: Value) -> Option<i64> {
        let Op::Const(bits) = self.defs[value.index()]?.op else { return None };
        Some(self.f.ty(value).signed(bits))
    }

    /// What each trip adds to `value`, if that is a constant, in the loop whose blocks are `inside`.
    pub fn step(&self, value: Value, inside: &impl Fn(BlockId) -> bool, depth: u32) -> Option<i64> {
        if !inside(self.homes[value.index()]) {
            return Some(0);
        }
        let Some(def) = self.defs[value.index()] else {
            let mut updates = self.incoming[value.index()].iter().filter_map(|arg| self.defs[arg.index()]);
            return self.constant(updates.find(|def| def.op == Op::Pure(Pure::Add) && def.args[0] == value)?.args[1]);
        };
        let of = |arg: usize| (depth < 8).then(|| self.step(def.args[arg], inside, depth + 1))?;
        match def.op {
            Op::Const(_) => Some(0),
            Op::Pure(Pure::Extend(_)) => of(0),
            Op::Pure(Pure::Add) => of(0)?.checked_add(of(1)?),
            Op::Pure(Pure::Mul) => of(0)?.checked_mul(self.constant(def.args[1])?),
            Op::Pure(Pure::Shl) => of(0)?.checked_mul(2i64.checked_pow(self.constant(def.args[1])?.try_into().ok()?)?),
            _ => None,
        }
    }
}

/// Copies `from`'s terminator and `blocks`, which all lead to `to`, into a function, and lists its arguments.
/// It restores them from slots of their numbers, and saves the parameters of `to` likewise.
fn extract(f: &Function, from: BlockId, blocks: &[BlockId], to: BlockId) -> (Function, Values) {
    let mut body = Function { types: f.types.clone(), ..Function::default() };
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
    (body, args)
}
