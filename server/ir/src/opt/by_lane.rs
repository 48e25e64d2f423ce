//! Finds loops that run faster one lane at a time.
//!
//! When each thread walks its own stretch of memory for its own number of trips, as over the rows of a sparse matrix,
//! or works a stack of its own, a vector does nothing but gather, with most of its lanes idle. Such code has only plain
//! accesses and writes no shared memory, and its lanes are out of step anyway, so their order can show only in a race.

use simgpu_abi::WARP;

use super::dead::incoming;
use super::outliner::Outliner;
use super::schedule::Step;
use super::{Record, Region};
use crate::{BlockId, Function, Inst, Internal, Op, Order, Pure, Space, Terminator, Value, Values};

/// Scalar code loses once there are more instructions than this for each gather.
const WORK_PER_GATHER: usize = 8;
/// The same for a loop that scatters stores over local memory. A vector has to do those lane by lane in any case.
const WORK_PER_LOCAL_ACCESS: usize = 16;
/// Each body takes a pass over its whole region, so a kernel gets no more than about this many.
const MOST_BODIES: usize = 64;

/// Moves what it should from `f`, a copy of `region`'s function, to `bodies`.
pub fn outline(region: &Region, f: &mut Function, bodies: &mut Vec<Function>, records: &mut Vec<Record>) {
    let (schedule, mut step, trips) = (&region.schedule, 0, Trips::new(&region.function));
    let mut outliner = Outliner { region, f, bodies, records };
    while step < schedule.steps.len() && outliner.bodies.len() < MOST_BODIES {
        let Some(end) =
            schedule.reunion[step].filter(|&end| is_detour(region, step, end) || pays(region, &trips, step, end))
        else {
            step += 1;
            continue;
        };
        let blocks = stretch(region, step, end);
        let headers = blocks.iter().copied().filter(|id| schedule.repeat_of[id.index()].is_some());
        let straight = |id: BlockId| schedule.repeat_of[id.index()] == Some(schedule.step_of[id.index()] + 1);
        if !region.cold[schedule.steps[step].block().index()]
            && headers.clone().all(straight)
            && headers.clone().count() < MOST_BODIES
        {
            headers.for_each(|id| outliner.in_turns(id, &trips));
        } else {
            outliner.whole(schedule.steps[step].block(), &blocks, schedule.steps[end].block());
        }
        step = end;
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

fn may_run_alone(op: Op) -> bool {
    match op {
        Op::Load(_, Order::Volatile) | Op::Store(_, Order::Volatile) => false,
        Op::Load(Space::Global | Space::Local | Space::Shared, _) | Op::Store(Space::Global | Space::Local, _) => true,
        op => op.is_pure() || matches!(op, Op::Internal(Internal::CheckLocal(..))),
    }
}

/// Whether the stretch is cold, and works in local memory. As scalar code it is far smaller, and quicker to compile.
fn is_detour(region: &Region, start: usize, end: usize) -> bool {
    region.cold[region.schedule.steps[start].block().index()] && {
        let blocks = stretch(region, start, end);
        let mut ops = blocks.iter().flat_map(|&id| &region.function[id].insts).map(|inst| inst.op);
        ops.clone().all(may_run_alone) && ops.any(|op| matches!(op, Op::Load(Space::Local, _)))
    }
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
            .filter(|(_, inst)| !inst.op.is_pure() && !matches!(inst.op, Op::Internal(Internal::CheckLocal(..))))
    };
    let address = |inst: &Inst| region.shapes[inst.args[0].index()];
    // An access in rows before or after the loops is better left to the vector.
    if !accesses().all(|(id, inst)| {
        may_run_alone(inst.op) && (around(id).is_some() || address(inst).step().is_none_or(|step| step == 0))
    }) {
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
    let pushes = |&(id, inst): &(BlockId, &Inst)| {
        matches!(inst.op, Op::Store(Space::Local, _)) && around(id).is_some_and(leaves_unevenly)
    };
    let work = insts().count();
    walks && work <= gathers.len() * WORK_PER_GATHER
        || gathers.iter().any(pushes) && work <= gathers.len() * WORK_PER_LOCAL_ACCESS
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
