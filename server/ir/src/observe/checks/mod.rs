//! The checker's probes. See [`Check`] for what each reports.

mod flow;
mod shuffles;
mod uses;

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use simgpu_abi::{AccessKind, Check, CheckedAccess, ProbeKind};

use self::shuffles::Origins;
use self::uses::Uses;
use super::{Table, waiting};
use crate::{AtomicOp, Barrier, Compare, Drain, FuncId, Function, Inst, Loc, Module, Op, Order, Pure, Service, Sign};
use crate::{SharedLayout, Space, Terminator, Type, Value};

/// The functions among `reachable` that may come to a barrier.
pub fn with_barriers(module: &Module, reachable: &[FuncId]) -> FxHashSet<FuncId> {
    let (mut callers, mut search) = (FxHashMap::<FuncId, Vec<FuncId>>::default(), Vec::new());
    for &id in reachable {
        for inst in module[id].insts() {
            match inst.op {
                Op::Call(callee) => callers.entry(callee).or_default().push(id),
                Op::Barrier(_) => search.push(id),
                _ => {}
            }
        }
    }
    let mut found = FxHashSet::default();
    while let Some(id) = search.pop() {
        found.insert(id);
        search.extend(callers.remove(&id).into_iter().flatten());
    }
    found
}

/// Where each shared variable that `f` names starts, and its name.
pub fn variables(f: &Function, module: &Module, layout: &SharedLayout) -> Vec<(u32, String)> {
    let named = f.insts().filter_map(|inst| if let Op::SharedAddress(index) = inst.op { Some(index) } else { None });
    let named = BTreeSet::from_iter(named).into_iter().map(|index| index as usize);
    named.map(|index| (layout.offsets[index], module.shared[index].name.clone())).collect()
}

pub fn insert(f: &mut Function, with_barriers: &FxHashSet<FuncId>, table: &mut Table) {
    let original = f.clone();
    let uses = Uses::new(&original);
    let (forks, waits) = (flow::forks(&original, with_barriers), waiting::waits(&original));
    let mut origins = Origins::new(f, &uses);
    for id in original.block_ids() {
        let (block, waiting) = (&original[id], waits.blocks.contains(&id));
        let mut out = Writer { f, table, insts: Vec::new(), loc: block.end_loc };
        if waits.headers.contains(&id) {
            out.probe(Check::Wait, &[], Drain::IfFull);
        }
        for (at, inst) in block.insts.iter().enumerate() {
            out.loc = inst.loc;
            out.before(&block.insts, at, &uses, waiting);
            origins.follow(&mut out, inst);
            out.insts.push(inst.clone());
            out.after(inst, waiting);
        }
        if let (Terminator::Branch(condition, _), true) = (&block.end, forks.contains(&id)) {
            out.loc = block.end_loc;
            out.probe(Check::Fork, &[*condition], Drain::IfFull);
        }
        f[id].insts = out.insts;
    }
}

/// Makes one block's instructions anew.
struct Writer<'a, 'b> {
    f: &'a mut Function,
    table: &'a mut Table<'b>,
    insts: Vec<Inst>,
    loc: Loc,
}

impl Writer<'_, '_> {
    fn value(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let result = self.f.new_value(ty);
        self.insts.push(Inst::new(op, args, &[result], self.loc));
        result
    }

    /// An operation whose result has the type of its last operand.
    fn pure(&mut self, op: Pure, args: &[Value]) -> Value {
        self.value(Op::Pure(op), self.f.ty(args[args.len() - 1]), args)
    }

    fn constant(&mut self, ty: Type, bits: u32) -> Value {
        self.value(Op::Const(bits.into()), ty, &[])
    }

    fn compare(&mut self, how: Compare, a: Value, b: Value) -> Value {
        self.value(Op::Pure(Pure::Compare(how)), Type::B1, &[a, b])
    }

    fn is_set(&mut self, value: Value) -> Value {
        let zero = self.constant(self.f.ty(value), 0);
        self.compare(Compare::Ne, value, zero)
    }

    fn probe(&mut self, check: Check, args: &[Value], drain: Drain) {
        self.insts.push(self.table.insert(ProbeKind::Check(check), args, self.loc, drain));
    }

    fn before(&mut self, block: &[Inst], at: usize, uses: &Uses, waiting: bool) {
        let inst = &block[at];
        match inst.op {
            Op::Load(..) | Op::Store(..) | Op::Atomic(..) => self.access(block, at, uses, waiting),
            Op::Barrier(kind) if kind != Barrier::Arrive && inst.args[..2].iter().all(|&arg| uses.is_zero(arg)) => {
                self.probe(Check::SyncThreads, &[], Drain::IfFull);
            }
            Op::Barrier(kind) => {
                self.probe(Check::Barrier { waits: kind != Barrier::Arrive }, &inst.args[..2], Drain::IfFull);
            }
            Op::WarpSync => {
                let mut rest = block[at + 1..].iter().take_while(|next| next.loc == inst.loc);
                let bare = !rest.any(|next| matches!(next.op, Op::Ballot | Op::Shuffle | Op::Collective(_)));
                self.probe(Check::WarpSync { bare }, &inst.args, Drain::IfFull);
            }
            // Other blocks must know what this one has written before they can read it.
            Op::Fence => self.probe(Check::Fence, &[], Drain::Now),
            Op::Service(Service::Free) => self.probe(Check::Drain, &[], Drain::Now),
            _ => {}
        }
    }

    fn after(&mut self, inst: &Inst, waiting: bool) {
        let progress = match inst.op {
            Op::Barrier(Barrier::Sync | Barrier::Count) => return self.probe(Check::Released, &[], Drain::IfFull),
            Op::Clock | Op::Timer => self.constant(Type::B1, 1),
            Op::Atomic(_, op) if waiting => self.changes(op, inst.results[0], &inst.args[1..]),
            _ => return,
        };
        self.probe(Check::Progress, &[progress], Drain::IfFull);
    }

    /// Whether an atomic that found `old` has left something else.
    fn changes(&mut self, op: AtomicOp, old: Value, operands: &[Value]) -> Value {
        let new = match op {
            AtomicOp::Exchange => operands[0],
            AtomicOp::CompareSwap => {
                let swaps = self.compare(Compare::Eq, old, operands[0]);
                self.pure(Pure::Select, &[swaps, operands[1], old])
            }
            AtomicOp::And => self.pure(Pure::And, &[old, operands[0]]),
            AtomicOp::Or => self.pure(Pure::Or, &[old, operands[0]]),
            AtomicOp::Min(sign) => self.pure(Pure::Min(sign), &[old, operands[0]]),
            AtomicOp::Max(sign) => self.pure(Pure::Max(sign), &[old, operands[0]]),
            _ => return self.is_set(operands[0]),
        };
        self.compare(Compare::Ne, old, new)
    }

    fn access(&mut self, block: &[Inst], at: usize, uses: &Uses, waiting: bool) {
        let inst = &block[at];
        let (kind, space, data) = match inst.op {
            Op::Load(space, _) => (AccessKind::Read, space, &inst.results[..]),
            Op::Store(space, _) => (AccessKind::Write, space, &inst.args[1..]),
            Op::Atomic(space, _) => (AccessKind::Atomic, space, &inst.results[..]),
            _ => return,
        };
        if matches!(space, Space::Local | Space::Param) {
            return;
        }
        let those = |test: &dyn Fn(Value) -> bool| data.iter().rev().fold(0, |bits, &v| bits << 1 | u8::from(test(v)));
        let (needed, maybe_padding) = match inst.op {
            Op::Load(..) => {
                let among_fields = data.len() > 1 || self.has_sibling(block, at);
                (those(&|value| uses.is_used(value)), those(&|value| among_fields && uses.is_only_copied(value)))
            }
            Op::Store(..) | Op::Atomic(_, AtomicOp::Exchange) => (0, 0),
            _ => (1, 0),
        };
        let volatile = matches!(inst.op, Op::Load(_, Order::Volatile) | Op::Store(_, Order::Volatile));
        let access = CheckedAccess {
            kind,
            space,
            element_bytes: self.f.ty(data[0]).bytes(),
            elements: data.len() as u32,
            needed,
            maybe_padding,
            volatile,
            guess: kind == AccessKind::Read && uses.is_guess(data[0]),
            waiting,
        };
        let mut args = vec![inst.args[0]];
        if kind == AccessKind::Write && space != Space::Global {
            args.push(self.hash(data));
        }
        let publishes = match inst.op {
            Op::Atomic(_, op) => op == AtomicOp::Exchange || uses.is_used(data[0]),
            _ => volatile && kind == AccessKind::Write,
        };
        let drain = if publishes && space != Space::Shared { Drain::Now } else { Drain::IfFull };
        self.probe(Check::Access(access), &args, drain);
    }

    /// Whether a load has another of its source line and its space close by, as when a struct is copied.
    fn has_sibling(&self, block: &[Inst], at: usize) -> bool {
        const NEAR: usize = 32;
        let line = |at: usize| &self.table.locations[block[at].loc.index()].source;
        let mut near = at.saturating_sub(NEAR)..block.len().min(at + NEAR);
        near.any(|other| other != at && block[other].op == block[at].op && line(other) == line(at))
    }

    fn hash(&mut self, data: &[Value]) -> Value {
        let mut words = Vec::new();
        for &value in data {
            match self.f.ty(value) {
                Type::B32 => words.push(value),
                Type::B64 => {
                    let half = self.constant(Type::B64, 32);
                    let high = self.pure(Pure::Shr(Sign::Unsigned), &[value, half]);
                    words.extend([value, high].map(|part| self.value(Op::Pure(Pure::Truncate), Type::B32, &[part])));
                }
                _ => words.push(self.value(Op::Pure(Pure::Extend(Sign::Unsigned)), Type::B32, &[value])),
            }
        }
        words[1..].iter().fold(words[0], |hash, &word| {
            let factor = self.constant(Type::B32, 0x9e37_79b1);
            let mixed = self.pure(Pure::Mul, &[hash, factor]);
            self.pure(Pure::Add, &[mixed, word])
        })
    }
}
