//! Small conveniences for the passes that read and rewrite functions.

use super::Record;
use crate::{BlockId, Function, Inst, Internal, Loc, Op, Order, Pure, Space, Terminator, Type, Value};

impl Inst {
    pub fn new(op: Op, args: &[Value], results: &[Value], loc: Loc) -> Inst {
        Inst { op, args: args.into(), results: results.into(), loc }
    }

    /// Whether it is a constant, as far as one thread can tell.
    pub(super) fn is_leaf(&self) -> bool {
        self.op.is_pure() && self.args.is_empty()
    }

    /// The alignment and the size of a load or a store in global memory.
    pub(super) fn global_access(&self, types: &[Type], records: &[Record]) -> Option<(u32, u32)> {
        let data = if self.results.is_empty() { self.args.get(1..)? } else { &self.results[..] };
        let element = types[data.first()?.index()].bytes();
        match self.op {
            Op::Load(Space::Global, _) | Op::Store(Space::Global, _) => Some([element * data.len() as u32; 2].into()),
            Op::Internal(Internal::Record(number)) => {
                let record = &records[number as usize];
                (record.space == Space::Global).then(|| (element, element * (record.fields.ilog2() + 1)))
            }
            _ => None,
        }
    }
}

impl Op {
    /// Whether it gives a thread the same result wherever it stands, and does nothing else.
    pub fn is_pure(self) -> bool {
        matches!(
            self,
            Op::Const(_)
                | Op::Pure(_)
                | Op::Special(_)
                | Op::VariableAddress(_)
                | Op::SharedAddress(_)
                | Op::FrameAddress
                | Op::ToGeneric(_)
                | Op::FromGeneric(_)
                | Op::Internal(Internal::Position | Internal::Argument(_) | Internal::LocalBytes)
                | Op::Internal(
                    Internal::Probe(_) | Internal::Peek | Internal::Interior | Internal::Proved | Internal::Drift
                )
        )
    }

    /// Whether it can go when nothing reads its results. A load cannot, since it may fault.
    pub(super) fn is_removable(self) -> bool {
        self.is_pure()
            || matches!(self, Op::Ballot | Op::Shuffle | Op::Collective(_) | Op::Internal(Internal::Restore(_)))
    }

    /// Whether a loop around it may be waiting for another thread, or for time to pass.
    pub(crate) fn may_poll(self) -> bool {
        matches!(self, Op::Load(_, Order::Volatile) | Op::Atomic(..) | Op::Fence | Op::Timer | Op::Clock | Op::Sleep)
    }
}

impl Terminator {
    pub fn uses(&self) -> impl Iterator<Item = Value> {
        let own = match self {
            Terminator::Branch(condition, _) => std::slice::from_ref(condition),
            Terminator::Return(values) => values,
            _ => &[],
        };
        own.iter().chain(self.edges().iter().flat_map(|edge| &edge.args)).copied()
    }

    pub(super) fn rewrite_uses(&mut self, mut rewrite: impl FnMut(Value) -> Value) {
        match self {
            Terminator::Branch(condition, _) => *condition = rewrite(*condition),
            Terminator::Return(values) => values.iter_mut().for_each(|value| *value = rewrite(*value)),
            _ => {}
        }
        self.edges_mut().iter_mut().flat_map(|edge| &mut edge.args).for_each(|value| *value = rewrite(*value));
    }
}

impl Function {
    pub fn inst_count(&self) -> usize {
        self.blocks.iter().map(|block| block.insts.len() + 1).sum()
    }

    /// Every operand, of instructions and of terminators.
    pub fn uses(&self) -> impl Iterator<Item = Value> {
        self.insts()
            .flat_map(|inst| inst.args.iter().copied())
            .chain(self.blocks.iter().flat_map(|block| block.end.uses()))
    }

    /// The instruction that defines each value of a function in SSA form; none for a parameter.
    pub fn definitions(&self) -> Vec<Option<&Inst>> {
        let mut defs = vec![None; self.types.len()];
        for inst in self.insts() {
            inst.results.iter().for_each(|result| defs[result.index()] = Some(inst));
        }
        defs
    }

    /// The block that defines each value of a function in SSA form.
    pub(super) fn homes(&self) -> Vec<BlockId> {
        let mut homes = vec![Function::ENTRY; self.types.len()];
        for id in self.block_ids() {
            let assigned = self[id].params.iter().chain(self[id].insts.iter().flat_map(|inst| &inst.results));
            assigned.for_each(|value| homes[value.index()] = id);
        }
        homes
    }

    /// The bits of each value of a function in SSA form that is a constant.
    pub fn constants(&self) -> Vec<Option<u64>> {
        let constant = |def: Option<&Inst>| if let Op::Const(bits) = def?.op { Some(bits) } else { None };
        self.definitions().into_iter().map(constant).collect()
    }

    /// Drops the values that it does not name, and keeps the order of the rest. Returns the types as they were.
    pub(super) fn renumber(&mut self) -> Vec<Type> {
        let assigned = self.blocks.iter().flat_map(|block| &block.params).chain(self.insts().flat_map(|i| &i.results));
        let mut named: Vec<Value> = assigned.copied().chain(self.uses()).collect();
        named.sort_unstable();
        named.dedup();
        let renamed = |value: Value| Value(named.partition_point(|&other| other < value) as u32);
        for block in &mut self.blocks {
            let of_insts = block.insts.iter_mut().flat_map(|inst| inst.args.iter_mut().chain(&mut inst.results));
            block.params.iter_mut().chain(of_insts).for_each(|value| *value = renamed(*value));
            block.end.rewrite_uses(renamed);
        }
        let types = named.iter().map(|&value| self.ty(value)).collect();
        std::mem::replace(&mut self.types, types)
    }

    /// Passes every instruction to `rewrite`, which adds what is to stand in its place.
    pub(super) fn rewrite(&mut self, mut rewrite: impl FnMut(&mut Builder, Inst)) {
        for block in &mut self.blocks {
            for inst in std::mem::take(&mut block.insts) {
                rewrite(&mut Builder { types: &mut self.types, insts: &mut block.insts, loc: inst.loc }, inst);
            }
        }
    }

    /// Adds instructions at the end of a block.
    pub(super) fn append(&mut self, block: BlockId) -> Builder<'_> {
        let block = &mut self.blocks[block.index()];
        Builder { types: &mut self.types, insts: &mut block.insts, loc: block.end_loc }
    }
}

pub(super) struct Builder<'a> {
    pub types: &'a mut Vec<Type>,
    pub insts: &'a mut Vec<Inst>,
    pub loc: Loc,
}

impl Builder<'_> {
    pub fn ty(&self, value: Value) -> Type {
        self.types[value.index()]
    }

    pub fn emit(&mut self, op: Op, args: &[Value], results: &[Value]) {
        self.insts.push(Inst::new(op, args, results, self.loc));
    }

    pub fn fresh(&mut self, ty: Type) -> Value {
        self.types.push(ty);
        Value(self.types.len() as u32 - 1)
    }

    pub fn value(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let result = self.fresh(ty);
        self.emit(op, args, &[result]);
        result
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.value(Op::Const(bits & ty.mask()), ty, &[])
    }

    pub fn binary(&mut self, op: Pure, a: Value, b: Value) -> Value {
        let ty = if matches!(op, Pure::Compare(_)) { Type::B1 } else { self.ty(a) };
        self.value(Op::Pure(op), ty, &[a, b])
    }

    /// A binary operation whose second operand is a constant.
    pub fn with(&mut self, op: Pure, a: Value, bits: impl Into<u64>) -> Value {
        let b = self.constant(self.ty(a), bits.into());
        self.binary(op, a, b)
    }

    /// Truncates or zero-extends.
    pub fn resize(&mut self, value: Value, to: Type) -> Value {
        match self.ty(value).cmp(&to) {
            std::cmp::Ordering::Less => self.value(Op::Pure(Pure::Extend(crate::Sign::Unsigned)), to, &[value]),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.value(Op::Pure(Pure::Truncate), to, &[value]),
        }
    }

    pub fn copy(&mut self, from: Value, to: Value) {
        self.emit(Op::Pure(Pure::Copy), &[from], &[to]);
    }
}
