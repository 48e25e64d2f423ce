//! Speeds up the loads and stores of a thread that runs by itself, where a full bounds check costs as much as its work.
//!
//! Most addresses are at some distance beyond a pointer that all the lanes share. The room beyond that pointer is found
//! once for the vector, and then one comparison shows most accesses to be good.
//!
//! Where the thread walks a list of indices, the CPU foresees the list but not what the indices lead to. So it also
//! peeks some way down the list, and prefetches what it finds.

use rustc_hash::FxHashMap;

use super::Record;
use super::by_lane::Trips;
use super::cfg::Cfg;
use super::dead::{incoming, remove_dead};
use super::edit::Builder;
use super::loops::Loops;
use super::range::ranges;
use crate::{Compare, Function, Inst, Internal, Op, Pure, Sign, Type, Value};

/// How many elements down a list to peek.
const DISTANCE: i64 = 80;

/// A pointer among the arguments, and a number of low bits in which an address is the same as it.
#[derive(Clone, Copy, PartialEq)]
struct Root {
    slot: u32,
    pointer: Value,
    zeros: u32,
}

/// For each value, the one of the `shared` arguments that it is likely to point beyond.
fn roots(f: &Function, shared: &[bool]) -> Vec<Option<Root>> {
    let (incoming, ranges) = (incoming(f), ranges(f, 1));
    let order = Cfg::new(f).order;
    // A parameter is first taken to be like its first argument, and then held against them all.
    let (mut roots, mut refuted) = (vec![None::<Root>; f.types.len()], vec![false; f.types.len()]);
    let mut most = vec![4; f.types.len()];
    loop {
        roots.fill(None);
        for block in order.iter().map(|&id| &f[id]) {
            for param in block.params.iter().map(|param| param.index()).filter(|&param| !refuted[param]) {
                let first = incoming[param].iter().find_map(|arg| roots[arg.index()]);
                roots[param] = first.map(|root| Root { zeros: root.zeros.min(most[param]), ..root });
            }
            for inst in block.insts.iter().filter(|inst| inst.results.first().is_some_and(|&v| f.ty(v) == Type::B64)) {
                let moved = |from: usize| {
                    let root = roots[inst.args[from].index()]?;
                    Some(Root { zeros: root.zeros.min(ranges[inst.args[1 - from].index()].zeros), ..root })
                };
                roots[inst.results[0].index()] = match inst.op {
                    Op::Internal(Internal::Restore(slot)) if shared[slot as usize] => {
                        Some(Root { slot, pointer: inst.results[0], zeros: 4 })
                    }
                    Op::Pure(Pure::Add) => moved(0).or(moved(1)),
                    _ => None,
                };
            }
        }
        let mut changed = false;
        for (param, root) in roots.iter().enumerate().filter_map(|(param, root)| Some((param, (*root)?))) {
            for arg in incoming[param].iter().map(|arg| roots[arg.index()]) {
                match arg.filter(|arg| arg.slot == root.slot) {
                    Some(arg) if arg.zeros >= root.zeros => continue,
                    Some(arg) => most[param] = most[param].min(arg.zeros),
                    None => refuted[param] = true,
                }
                changed = true;
            }
        }
        if !changed {
            return roots;
        }
    }
}

struct Rewriter<'a> {
    defs: Vec<Option<&'a Inst>>,
    constants: Vec<Option<u64>>,
    roots: Vec<Option<Root>>,
    records: &'a [Record],
    /// The slot of a pointer, an access's alignment and its size, and the value for the room that it has.
    rooms: Vec<(u32, u32, u32, Value)>,
}

impl Rewriter<'_> {
    /// Whether an access like `inst` is sure to be good at `address`, which is aligned as its own is.
    fn fits(&mut self, b: &mut Builder, inst: &Inst, address: Value) -> Option<Value> {
        let (align, size) = inst.global_access(b.types, self.records)?;
        let root = self.roots[inst.args[0].index()].filter(|root| root.zeros >= align.ilog2())?;
        let known = self.rooms.iter().find(|room| (room.0, room.1, room.2) == (root.slot, align, size));
        let room = known.map(|room| room.3).unwrap_or_else(|| {
            self.rooms.push((root.slot, align, size, b.fresh(Type::B64)));
            self.rooms[self.rooms.len() - 1].3
        });
        let operands =
            |value: Value, op| self.defs.get(value.index())?.filter(|def| def.op == Op::Pure(op)).map(|def| &def.args);
        let index = || {
            let sum = operands(address, Pure::Add)?;
            let shift = operands(sum[1 - sum.iter().position(|&arg| arg == root.pointer)?], Pure::Shl)?;
            (self.constants[shift[1].index()] == Some(align.ilog2().into())).then_some(shift[0])
        };
        let (offset, room) = match index() {
            Some(index) => (index, b.with(Pure::Shr(Sign::Unsigned), room, align.ilog2())),
            None => (b.binary(Pure::Sub, address, root.pointer), room),
        };
        Some(b.binary(Pure::Compare(Compare::Lt(Sign::Unsigned)), offset, room))
    }
}

fn proved(b: &mut Builder, address: Value, sure: Value) -> Value {
    let ahead = b.constant(Type::B64, 0);
    b.value(Op::Internal(Internal::Proved), Type::B64, &[address, ahead, sure])
}

/// Rewrites `f`, which is in SSA form and has the arguments that `shared` lists. Returns those that it needs beyond
/// them, as the operation that makes each and the number of the argument to give that.
pub fn speed_up(f: &mut Function, shared: &[bool], records: &[Record]) -> Vec<(Op, usize)> {
    let old = f.clone();
    let (loops, trips) = (Loops::new(&Cfg::new(&old)), Trips::new(&old));
    let (defs, constants, roots) = (old.definitions(), old.constants(), roots(&old, shared));
    let mut rewriter = Rewriter { defs, constants, roots, records, rooms: Vec::new() };
    for id in old.block_ids() {
        let around = loops.innermost[id.index()].map(|index| &loops.all[index]);
        // By value: what it will be further down the list that it comes from.
        let mut later: FxHashMap<Value, Value> = FxHashMap::default();
        f[id].insts.clear();
        for inst in &old[id].insts {
            let b = &mut f.append(id);
            b.loc = inst.loc;
            let args: Vec<Value> = inst.args.iter().map(|arg| *later.get(arg).unwrap_or(arg)).collect();
            if inst.op.is_pure() && args[..] != inst.args[..] {
                later.insert(inst.results[0], b.value(inst.op, old.ty(inst.results[0]), &args));
            } else if inst.global_access(&old.types, records).is_some() && args[0] != inst.args[0] {
                b.emit(Op::Internal(Internal::Prefetch), &args[..1], &[]);
            }
            let Some(sure) = inst.args.first().and_then(|&address| rewriter.fits(b, inst, address)) else {
                b.insts.push(inst.clone());
                continue;
            };
            let mut checked = inst.clone();
            checked.args[0] = proved(b, inst.args[0], sure);
            b.insts.push(checked);

            let step = around.and_then(|of| trips.step(inst.args[0], &|block| loops.contains(of, block), 0));
            let leads = |other: &Inst| other.args.iter().any(|arg| inst.results.contains(arg)) && is_index(other.op);
            if let Some(step) = step.filter(|step| (1..=64).contains(&step.unsigned_abs()))
                && let Some((align, _)) = inst.global_access(&old.types, records)
                && old[id].insts.iter().any(leads)
            {
                let distance = DISTANCE * step / inst.results.len() as i64 / i64::from(align) * i64::from(align);
                let further = b.with(Pure::Add, inst.args[0], distance as u64);
                let fits = rewriter.fits(b, inst, further).expect("the same access had a root");
                let safe = b.value(Op::Pure(Pure::Select), Type::B64, &[fits, further, inst.args[0]]);
                let always = b.constant(Type::B1, 1);
                let address = proved(b, safe, always);
                let results: Vec<Value> = inst.results.iter().map(|&result| b.fresh(old.ty(result))).collect();
                b.emit(inst.op, &[address], &results);
                later.extend(inst.results.iter().copied().zip(results));
            }
        }
    }
    let restore = |(i, room): (usize, &(u32, u32, u32, Value))| {
        Inst::new(
            Op::Internal(Internal::Restore((shared.len() + i) as u32)),
            &[],
            &[room.3],
            old[Function::ENTRY].end_loc,
        )
    };
    f[Function::ENTRY].insts.splice(..0, rewriter.rooms.iter().enumerate().map(restore));
    remove_dead(f);
    let room = |&(slot, align, size, _): &(u32, u32, u32, Value)| {
        (Op::Internal(Internal::Room { align, size }), slot as usize)
    };
    rewriter.rooms.iter().map(room).collect()
}

fn is_index(op: Op) -> bool {
    matches!(op, Op::Pure(Pure::Extend(_) | Pure::Shl | Pure::Mul))
}
