//! Speeds up the loads and stores of a thread that runs by itself, where a full bounds check costs as much as its work.
//!
//! Most addresses are at some distance beyond a pointer that all the lanes share. The room beyond that pointer is found
//! once for the vector, and then one comparison shows most accesses to be good.

use super::Record;
use super::cfg::Cfg;
use super::dead::{incoming, remove_dead};
use super::edit::Builder;
use super::range::ranges;
use crate::{Compare, Function, Inst, Internal, Op, Pure, Sign, Type, Value};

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
    /// Whether `inst` is an access that is sure to be good.
    fn fits(&mut self, b: &mut Builder, inst: &Inst) -> Option<Value> {
        let (align, size) = inst.global_access(b.types, self.records)?;
        let address = inst.args[0];
        let root = self.roots[address.index()].filter(|root| root.zeros >= align.ilog2())?;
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

/// Rewrites `f`, which is in SSA form and has the arguments that `shared` lists. Returns those that it needs beyond
/// them, as the operation that makes each and the number of the argument to give that.
pub fn speed_up(f: &mut Function, shared: &[bool], records: &[Record]) -> Vec<(Op, usize)> {
    let old = f.clone();
    let (defs, constants, roots) = (old.definitions(), old.constants(), roots(&old, shared));
    let mut rewriter = Rewriter { defs, constants, roots, records, rooms: Vec::new() };
    f.rewrite(|b, mut inst| {
        if let Some(sure) = rewriter.fits(b, &inst) {
            let ahead = b.constant(Type::B64, 0);
            inst.args[0] = b.value(Op::Internal(Internal::Proved), Type::B64, &[inst.args[0], ahead, sure]);
        }
        b.insts.push(inst);
    });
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
