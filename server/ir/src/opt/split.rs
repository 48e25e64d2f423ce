//! Splits functions into regions: pieces that run from one cut to the next, and hand values on through slots.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use simgpu_abi::{Control, Wait};

use super::calls::{Calls, Crossing};
use super::cfg::Cfg;
use super::cuts::{Cuts, cut, is_call};
use super::edit::Builder;
use super::live::Liveness;
use super::loops::Loops;
use super::waits::Waits;
use crate::{Barrier, Block, BlockId, FuncId, Function, Inst, Internal, Op, Pure, Terminator, Type, Value};

/// A value is computed again after a cut, and not saved, if that takes no more than this. The arithmetic of indices,
/// which is mostly done in scalars, counts one an operation.
const RECOMPUTE_LIMIT: u32 = 24;
const VECTOR_COST: u32 = 3;

/// Per-thread storage that outlives a region. The first few are the [`Control`] slots.
pub struct Slots {
    pub types: Vec<Type>,
    of_value: FxHashMap<(FuncId, Value), u32>,
    /// For arguments and results, by their position and type.
    transfer: FxHashMap<(usize, Type), u32>,
}

impl Slots {
    fn add(types: &mut Vec<Type>, ty: Type) -> u32 {
        types.push(ty);
        types.len() as u32 - 1
    }

    fn of_value(&mut self, function: FuncId, value: Value, ty: Type) -> u32 {
        *self.of_value.entry((function, value)).or_insert_with(|| Slots::add(&mut self.types, ty))
    }

    pub fn transfer(&mut self, position: usize, ty: Type) -> u32 {
        *self.transfer.entry((position, ty)).or_insert_with(|| Slots::add(&mut self.types, ty))
    }
}

impl Builder<'_> {
    pub fn save(&mut self, slot: u32, value: Value) {
        self.emit(Op::Internal(Internal::Save(slot)), &[value], &[]);
    }

    pub fn restore(&mut self, slot: u32, value: Value) {
        self.emit(Op::Internal(Internal::Restore(slot)), &[], &[value]);
    }
}

/// A function that has been cut.
struct Source {
    id: FuncId,
    f: Function,
    cuts: Cuts,
    /// The blocks that start regions, in the order of the regions' numbers.
    entries: Vec<BlockId>,
    /// The place of each among them.
    numbers: FxHashMap<BlockId, u32>,
    first_region: u32,
    live: Liveness,
    preds: Vec<Vec<BlockId>>,
    /// For each value that is cheap to compute again, how.
    recipes: Vec<Option<Inst>>,
}

pub struct Regions {
    /// In register form. The first starts the kernel; those of one function are in the order of its blocks.
    pub all: Vec<(Function, Wait)>,
    pub slots: Vec<Type>,
}

/// `functions` are in SSA form, with the kernel first, and `waits` has an entry for each.
/// Threads tell a scheduler what they wait for only in the `general` form. Fails if the copies pass `size_limit`.
pub fn split(functions: &[(FuncId, Function)], waits: &[Waits], general: bool, size_limit: usize) -> Option<Regions> {
    let strays = functions.len() > 1 && waits.iter().any(|waits| !waits.polling.is_empty());
    let mut sources: Vec<Source> = Vec::new();
    for ((id, f), waits) in functions.iter().zip(waits) {
        let recipes = recipes(f);
        let mut f = f.clone();
        let cuts = cut(&mut f, waits, strays);
        let cfg = Cfg::new(&f);
        let mut entries = Loops::new(&cfg).order;
        entries.retain(|block| *block == Function::ENTRY || cuts.contains_key(block));
        let first_region = sources.last().map_or(0, |last| last.first_region + last.entries.len() as u32);
        let live = Liveness::new(&f, &cfg);
        let numbers = entries.iter().copied().zip(0..).collect();
        sources.push(Source { id: *id, f, cuts, entries, numbers, first_region, live, preds: cfg.preds, recipes });
    }

    let calls = Calls::new(sources.iter().map(|source| (source.id, &source.f, source.first_region)));
    let mut slots = Slots {
        types: vec![Type::B32; Control::COUNT],
        of_value: FxHashMap::default(),
        transfer: FxHashMap::default(),
    };
    let (mut all, mut size) = (Vec::new(), 0);
    for source in &sources {
        let mut types = source.f.types.clone();
        for &entry in &source.entries {
            let mut region = source.region(entry, types, &calls, &mut slots, general);
            types = region.renumber();
            size += region.inst_count();
            if size > size_limit {
                return None;
            }
            all.push((region, source.cuts.get(&entry).copied().unwrap_or(Wait::Nothing)));
        }
    }
    Some(Regions { all, slots: slots.types })
}

fn recipes(f: &Function) -> Vec<Option<Inst>> {
    let mut recipes = vec![None; f.types.len()];
    // What does not depend on the thread costs nothing: it is computed once for the block.
    let mut cost: Vec<Option<u32>> = vec![None; f.types.len()];
    let mut depth = vec![0u32; f.types.len()];
    for inst in Cfg::new(f).order.iter().flat_map(|&id| &f[id].insts).filter(|inst| inst.op.is_pure()) {
        let Some(inputs) = inst.args.iter().map(|arg| cost[arg.index()]).sum::<Option<u32>>() else { continue };
        let own = match inst.op {
            Op::Internal(Internal::Position) => 1,
            Op::Pure(Pure::FDiv(_) | Pure::FSqrt(_)) if inputs > 0 => RECOMPUTE_LIMIT,
            Op::Pure(Pure::Div(_) | Pure::Rem(_)) if inputs > 0 && depth[inst.args[1].index()] > 1 => RECOMPUTE_LIMIT,
            Op::Pure(Pure::Add | Pure::Sub | Pure::Mul | Pure::Shl | Pure::Shr(_) | Pure::And | Pure::Extend(_)) => {
                u32::from(inputs > 0)
            }
            _ => VECTOR_COST * u32::from(inputs > 0),
        };
        let result = inst.results[0].index();
        let leaf = if matches!(inst.op, Op::Const(_)) { 0 } else { 1 };
        depth[result] = 1 + inst.args.iter().map(|arg| depth[arg.index()]).max().unwrap_or(leaf);
        if inputs + own <= RECOMPUTE_LIMIT && depth[result] <= RECOMPUTE_LIMIT {
            cost[result] = Some(inputs + own);
            recipes[result] = Some(inst.clone());
        }
    }
    recipes
}

impl Source {
    fn recipe(&self, value: Value) -> Option<&Inst> {
        self.recipes.get(value.index())?.as_ref()
    }

    /// Each region makes those that it uses in its own entry block.
    fn constant(&self, value: Value) -> Option<&Inst> {
        self.recipe(value).filter(|inst| inst.is_leaf())
    }

    /// The instruction that makes threads wait at `entry`.
    fn cause(&self, entry: BlockId) -> Option<&Inst> {
        let &[before] = &self.preds[entry.index()][..] else { return None };
        self.f[before].insts.last().filter(|inst| match self.cuts[&entry] {
            Wait::Barrier | Wait::Vote | Wait::Arrive | Wait::Warp => true,
            Wait::Nothing => is_call(inst.op),
            Wait::Poll => false,
        })
    }

    /// The values that have to be kept across the cut at `entry`.
    fn kept(&self, entry: BlockId) -> Vec<Value> {
        let made_there = |value: &Value| self.cause(entry).is_some_and(|inst| inst.results.contains(value));
        let live = self.live.live_in[entry.index()].iter().copied();
        live.filter(|value| self.recipe(*value).is_none() && !made_there(value)).collect()
    }

    /// Copies the blocks that threads can reach from `entry` without crossing a cut.
    /// `types` start with those of the whole function.
    fn region(&self, entry: BlockId, types: Vec<Type>, calls: &Calls, slots: &mut Slots, general: bool) -> Function {
        let mut region = Function { types, ..Function::default() };
        let (prologue, body) = (region.new_block(), region.new_block());
        region[prologue].end = Terminator::Jump(body.into());

        let mut copies = FxHashMap::default();
        let mut suspensions = Vec::new();
        let mut search = vec![(entry, body)];
        while let Some((from, to)) = search.pop() {
            let mut block = Block { params: Default::default(), ..self.f[from].clone() };
            block.insts.retain(|inst| !is_call(inst.op) && !matches!(inst.op, Op::Barrier(_) | Op::WarpSync));
            block.insts.retain(|inst| inst.results.first().is_none_or(|&result| self.constant(result).is_none()));
            for edge in block.end.edges_mut() {
                edge.to = *copies.entry(edge.to).or_insert_with(|| {
                    let copy = region.new_block();
                    region[copy].end_loc = block.end_loc;
                    (if self.cuts.contains_key(&edge.to) { &mut suspensions } else { &mut search })
                        .push((edge.to, copy));
                    copy
                });
            }
            region[to] = block;
        }

        let restored = self.resume(&mut region.append(prologue), entry, calls, slots);
        // What was restored and not assigned since is still in its slot.
        let assigned: FxHashSet<Value> =
            region.blocks[1..].iter().flat_map(|b| &b.insts).flat_map(|i| i.results.clone()).collect();
        let unsaved = |value: &Value| assigned.contains(value) || !restored.contains(value);
        for (target, block) in suspensions {
            let mut b = region.append(block);
            let number = self.first_region + self.numbers[&target];
            let cause = self.cause(target);
            if let Some(call) = cause.filter(|inst| is_call(inst.op)) {
                calls.call(&mut b, slots, &Crossing { caller: &self.f, call, kept: &self.kept(target) }, number);
                continue;
            }
            for value in self.kept(target).into_iter().filter(unsaved) {
                b.save(slots.of_value(self.id, value, self.f.ty(value)), value);
            }
            let operands = (Control::Operand as u32..).zip(cause.iter().flat_map(|inst| &inst.args));
            for (slot, &arg) in operands.filter(|&(slot, _)| general || slot == Control::Vote as u32) {
                let word = b.resize(arg, Type::B32);
                b.save(slot, word);
            }
            let next = b.constant(Type::B32, number.into());
            b.emit(Op::Internal(Internal::Suspend), &[next], &[]);
        }
        let constants = region.uses().filter(|&value| self.constant(value).is_some());
        let recomputed = self.recompute(constants.chain(self.live.live_in[entry.index()].iter().copied()).collect());
        region[prologue].insts.extend(recomputed);
        Calls::finish(&mut region, slots);
        region
    }

    /// Brings back what was kept at `entry`. Returns the values that came from their own slots.
    fn resume(&self, b: &mut Builder, entry: BlockId, calls: &Calls, slots: &mut Slots) -> FxHashSet<Value> {
        if entry == Function::ENTRY {
            if self.first_region > 0 {
                Calls::enter(b, slots, &self.f);
            }
            return FxHashSet::default();
        }
        let kept = self.kept(entry);
        let mut restored = FxHashSet::default();
        match self.cause(entry) {
            Some(call) if is_call(call.op) => {
                calls.come_back(b, slots, &Crossing { caller: &self.f, call, kept: &kept })
            }
            cause => {
                if let Some(barrier) = cause.filter(|inst| inst.op == Op::Barrier(Barrier::Count)) {
                    b.restore(Control::Vote as u32, barrier.results[0]);
                }
                kept.iter().for_each(|&value| b.restore(slots.of_value(self.id, value, self.f.ty(value)), value));
                restored.extend(kept);
            }
        }
        restored
    }

    /// The recipes of those of `search` that have one, and of their operands.
    fn recompute(&self, mut search: Vec<Value>) -> impl Iterator<Item = Inst> + use<> {
        // Values are numbered in the order of their definitions, so operands come first.
        let mut needed = BTreeMap::new();
        while let Some(value) = search.pop() {
            if let Some(inst) = self.recipe(value).filter(|_| !needed.contains_key(&value)) {
                search.extend(&inst.args);
                needed.insert(value, inst.clone());
            }
        }
        needed.into_values()
    }
}
