//! Gives a region a second version, for blocks in the *interior* of a problem.
//!
//! In most blocks no thread is at an edge: tests such as `x < width` agree, clamps do nothing, and every access is in
//! bounds. A guard shows that once for the block, by interval arithmetic on the values that it has at run time. The
//! interior version then needs no masks and no bounds checks, and any other block runs the region as it was.

mod guard;
mod likely;
mod trips;
mod values;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use simgpu_abi::Layout;

use self::guard::{Guard, Needs, Span};
use super::cfg::{Cfg, Dominators};
use super::induction::Cycle;
use super::loops::{EdgeId, Loops};
use super::{Record, Region, simplify, ssa};
use crate::{
    ALONG_LOOP, Block, BlockId, Compare, Function, Inst, Internal, Op, Order, Pure, Sign, Space, Terminator, Type,
    Value,
};

/// A second version has to save one check or test in this many instructions, to be worth compiling.
const WORK_PER_SAVING: usize = 30;
/// Each loop around an instruction counts for this many turns.
const TRIPS: usize = 16;
/// How many threads ahead to prefetch.
const PREFETCH_LANES: i64 = 1024;
/// A loop of fewer trips than this is over before prefetching along it can pay, so it prefetches for later blocks.
const SHORT_LOOP: i64 = 12;
const LARGEST_REGION: usize = 2000;

#[derive(Clone)]
enum Known {
    /// The guard has this very value, which is the same in all lanes and on all trips.
    Exact(Value),
    Within(Span),
}

/// What a value depends on, as bits. It guides only which guesses are made.
struct Source;

impl Source {
    const BLOCK: u8 = 1;
    const SLOT: u8 = 2;
    const LOOP: u8 = 4;
}

/// A loop that all of an interior block's lanes go round the same number of times.
struct Counted {
    header: BlockId,
    edges: [EdgeId; 2],
    /// Its test, and whether lanes stay in the loop where that holds.
    block: BlockId,
    stays: bool,
    repeats: Value,
}

/// Accesses at constant distances from one another: their spans' `low` and `width`, their alignment, and whether the
/// block may come to them.
type Neighbours = (Value, Value, u32, Value);

struct Analysis<'a> {
    region: &'a Region,
    /// Of the whole block, idle ones included.
    lanes: i64,
    /// Whether the region's ranges hold in every lane. They leave out those past the last position.
    all_ranged: bool,
    guard: Guard,
    /// By value.
    known: Vec<Option<Known>>,
    sources: Vec<u8>,
    /// The conditions on which lanes leave loops.
    exits: FxHashSet<Value>,
    /// By block: whether it may run.
    reached: Vec<Value>,
    needs: Needs,
    replacements: FxHashMap<Value, Inst>,
    /// What conditions are in most blocks, and the edge that each of some branches is held to.
    likely: FxHashMap<Value, bool>,
    assumed: Vec<(BlockId, usize)>,
    counted: Vec<Counted>,
    /// By header: the most times that a loop repeats.
    repeats: FxHashMap<BlockId, Value>,
    /// The offsets of each group's elements.
    touched: BTreeMap<Neighbours, Vec<i64>>,
    /// The accesses that need no check, by block and place, and how far ahead of each to prefetch.
    proved: FxHashMap<(BlockId, usize), Value>,
}

/// `region`'s function with both versions and the guard, if that is worth it.
pub fn version(region: &Region, layout: &Layout, records: &[Record]) -> Option<Function> {
    let f = &region.function;
    // A service may free what the guard has found, and lanes that run alone take all the time there is.
    if f.inst_count() > LARGEST_REGION || f.insts().any(|inst| matches!(inst.op, Op::Service(_))) || region.is_serial()
    {
        return None;
    }
    let mut guard = Guard::new(f.types.clone());
    let mut a = Analysis {
        region,
        lanes: (layout.vectors() * layout.lanes).into(),
        all_ranged: layout.positions().is_multiple_of(layout.lanes),
        reached: vec![guard.truth(true); f.blocks.len()],
        guard,
        known: vec![None; f.types.len()],
        sources: vec![0; f.types.len()],
        exits: FxHashSet::default(),
        needs: Needs::new(),
        replacements: FxHashMap::default(),
        likely: FxHashMap::default(),
        assumed: Vec::new(),
        counted: Vec::new(),
        repeats: FxHashMap::default(),
        touched: BTreeMap::new(),
        proved: FxHashMap::default(),
    };
    let (work, savings) = a.run(records);
    (savings * WORK_PER_SAVING >= work).then(|| a.finish(layout.positions()))
}

impl Analysis<'_> {
    /// Returns estimates of the region's work, and of the checks and tests that the interior saves.
    fn run(&mut self, records: &[Record]) -> (usize, usize) {
        let f = &self.region.function;
        let cfg = Cfg::new(f);
        let (loops, dominators, defs, homes) = (Loops::new(&cfg), Dominators::new(&cfg), f.definitions(), f.homes());
        let (mut work, mut savings) = (0, 0);
        for (rank, &id) in loops.order.iter().enumerate() {
            let earlier = |pred: &&BlockId| loops.rank[pred.index()] < rank;
            let into = |&pred: &BlockId| (0..f[pred].end.edges().len()).map(move |index| (pred, index));
            let mut edges: Vec<EdgeId> = cfg.preds[id.index()].iter().filter(earlier).flat_map(into).collect();
            edges.retain(|&(from, index)| f[from].end.edges()[index].to == id);
            self.reach(id, &edges, dominators.parent[id.index()]);

            let around = || loops.all.iter().filter(|of| loops.contains(of, id));
            if let Some(of) = around().find(|of| of.header == id) {
                let leaves = |block: &&Block| block.end.edges().iter().any(|edge| !loops.contains(of, edge.to));
                let tests = loops.blocks(of).iter().map(|&id| &f[id]).filter(leaves);
                self.exits.extend(tests.filter_map(|block| block.end.uses().next()));
                self.enter_loop(&Cycle { f, defs: &defs, homes: &homes, loops: &loops, of }, &cfg, &dominators);
            } else {
                for (index, &param) in f[id].params.iter().enumerate() {
                    self.known[param.index()] = self.meet(param, index, &edges);
                }
            }

            let saved = |a: &Self| a.proved.len() + a.replacements.len();
            let (before, turns) = (saved(self), TRIPS.pow(around().count().min(3) as u32));
            let mut brief = self.guard.truth(true);
            for of in around() {
                let repeats = self.repeats.get(&of.header).copied().unwrap_or_else(|| self.guard.number(SHORT_LOOP));
                let short = self.guard.with(Pure::Compare(Compare::Lt(Sign::Unsigned)), repeats, SHORT_LOOP);
                brief = self.guard.binary(Pure::And, brief, short);
            }
            for (at, inst) in f[id].insts.iter().enumerate() {
                self.inst(inst);
                self.likely.extend(self.guess(inst).map(|holds| (inst.results[0], holds)));
                self.access(id, at, records, brief);
            }
            self.assume(id, &cfg);
            work += turns * (f[id].insts.len() + 1);
            savings += turns * (saved(self) - before);
        }
        (work, savings + 2 * TRIPS * self.counted.len())
    }

    fn reach(&mut self, id: BlockId, edges: &[EdgeId], dominator: BlockId) {
        // Where edges meet, it is enough to know what their sources have in common.
        self.reached[id.index()] =
            if let [only] = edges { self.may_take(*only) } else { self.reached[dominator.index()] };
    }

    /// It is `brief` unless it is in a long loop.
    fn access(&mut self, id: BlockId, at: usize, records: &[Record], brief: Value) -> Option<()> {
        let (f, inst) = (&self.region.function, &self.region.function[id].insts[at]);
        let (align, size) = inst.global_access(&f.types, records)?;
        let constant = inst.op == Op::Load(Space::Global, Order::ReadOnly) && inst.results.len() == 1;
        let span = self.span(inst.args[0]).filter(|span| span.zeros >= align.ilog2())?;
        (span.offset % i64::from(align) == 0 && span.offset.unsigned_abs() < 1 << 40).then_some(())?;
        self.needs.extend(span.needs);
        let offsets = self.touched.entry((span.low, span.width, align, self.reached[id.index()])).or_default();
        // Later blocks, or later turns of this region, will be as far apart as the last two were.
        let leads = offsets.iter().all(|other| other.abs_diff(span.offset) >= 64);
        let drift = self.guard.make(Op::Internal(Internal::Drift), Type::B64, &[span.low]);
        let ahead =
            self.guard.with(Pure::Mul, drift, if leads { (PREFETCH_LANES / self.lanes).clamp(2, 16) } else { 0 });
        let along = self.guard.number(if leads { ALONG_LOOP } else { 0 });
        self.proved.insert((id, at), self.guard.select(brief, ahead, along));
        offsets.extend([span.offset, span.offset + i64::from(size - align)]);

        // Sizes are often kept in constant memory. If a peek fails, so does the probe.
        let address = self.exact(inst.args[0]).filter(|_| constant)?;
        let value = self.guard.make(Op::Internal(Internal::Peek), f.ty(inst.results[0]), &[address]);
        self.known[inst.results[0].index()] = Some(Known::Exact(value));
        self.replace(inst, Pure::Copy, &[value], Needs::new());
        Some(())
    }

    fn finish(mut self, positions: u32) -> Function {
        let g = &mut self.guard;
        let mut inside = self.needs.iter().fold(g.truth(true), |all, &need| g.binary(Pure::And, all, need));
        for (&(low, width, align, reached), offsets) in &self.touched {
            let (least, most) = offsets.iter().fold((i64::MAX, i64::MIN), |all, &one| (all.0.min(one), all.1.max(one)));
            let (first, width) = (g.with(Pure::Add, low, least), g.with(Pure::Add, width, most - least));
            let wanted = g.binary(Pure::And, inside, reached);
            let found = g.make(Op::Internal(Internal::Probe(align)), Type::B1, &[first, width, wanted]);
            inside = g.binary(Pure::And, inside, found);
        }
        let inside = g.make(Op::Internal(Internal::Interior), Type::B1, &[inside]);

        // The two versions use the same names for their values, until they are put in SSA form again.
        let (old, guard) = (&self.region.function, self.guard);
        let mut f = Function { name: old.name.clone(), types: guard.types, ..Function::default() };
        let starts = [1, 1 + old.blocks.len() as u32].map(BlockId);
        let end = Terminator::Branch(inside, starts.map(Into::into));
        f.blocks.push(Block { insts: guard.insts, end, end_loc: old[Function::ENTRY].end_loc, ..Block::default() });
        for start in starts {
            for mut block in old.blocks.iter().cloned() {
                block.end.edges_mut().iter_mut().for_each(|edge| edge.to.0 += start.0);
                f.blocks.push(block);
            }
        }
        let copy = |id: BlockId| BlockId(id.0 + starts[0].0);
        for id in old.block_ids() {
            for (at, mut inst) in std::mem::take(&mut f[copy(id)].insts).into_iter().enumerate() {
                if let Some(&ahead) = self.proved.get(&(id, at)) {
                    let always = f.append(copy(id)).constant(Type::B1, 1);
                    inst.args[0] = f.append(copy(id)).value(
                        Op::Internal(Internal::Proved),
                        Type::B64,
                        &[inst.args[0], ahead, always],
                    );
                }
                let simpler = inst.results.first().and_then(|result| self.replacements.remove(result));
                f[copy(id)].insts.push(simpler.unwrap_or(inst));
            }
        }
        for Counted { header, edges, block, stays, repeats } in self.counted {
            let trip = f.new_value(Type::B64);
            f[copy(header)].params.push(trip);
            let args = [
                f.append(copy(edges[0].0)).constant(Type::B64, 0),
                f.append(copy(edges[1].0)).with(Pure::Add, trip, 1u32),
            ];
            edges
                .into_iter()
                .zip(args)
                .for_each(|((from, edge), arg)| f[copy(from)].end.edges_mut()[edge].args.push(arg));
            let more = f.append(copy(block)).binary(Pure::Compare(Compare::Lt(Sign::Unsigned)), trip, repeats);
            let test = f.append(copy(block)).with(Pure::Xor, more, !stays);
            if let Terminator::Branch(condition, _) = &mut f[copy(block)].end {
                *condition = test;
            }
        }
        for (id, edge) in self.assumed {
            f[copy(id)].end = Terminator::Jump(f[copy(id)].end.edges()[edge].clone());
        }
        ssa::construct(&mut f);
        simplify::simplify(&mut f, positions);
        ssa::close_loops(&mut f);
        f
    }
}
