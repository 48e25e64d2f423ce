//! Emits IR. Values carry their builder, so that an expansion reads like the formula in the manual.

use std::cell::{Cell, RefCell, RefMut};

use simgpu_ir::{BlockId, Compare, FloatCompare, Function, Inst, Loc, Op, Pure, Round, Sign, Terminator};
use simgpu_ir::{Type, Value, Values};
use smallvec::SmallVec;

use crate::types::{Number, Ty};

pub struct Builder {
    function: RefCell<Function>,
    /// `None` after a terminator.
    current: Cell<Option<BlockId>>,
    insts: Cell<usize>,
    pub loc: Cell<Loc>,
}

pub type Exprs<'b> = SmallVec<[Expr<'b>; 4]>;

impl Builder {
    pub fn new() -> Self {
        let mut function = Function::default();
        let current = Cell::new(Some(function.new_block()));
        Builder { function: function.into(), current, insts: Cell::new(0), loc: Cell::default() }
    }

    pub fn function(&self) -> RefMut<'_, Function> {
        self.function.borrow_mut()
    }

    /// So far, as [`crate::limits::IR_SIZE`] counts it.
    pub fn size(&self) -> usize {
        let function = self.function();
        self.insts.get() + function.blocks.len() + function.types.len()
    }

    /// A value that nothing has assigned yet.
    pub fn fresh(&self, ty: Type) -> Expr<'_> {
        Expr { builder: self, value: self.function().new_value(ty), ty }
    }

    pub fn new_block(&self) -> BlockId {
        self.function().new_block()
    }

    /// Code after a terminator and before any label gets a block that nothing reaches.
    fn block(&self) -> BlockId {
        let block = self.current.get().unwrap_or_else(|| self.new_block());
        self.current.set(Some(block));
        block
    }

    /// Whether the code so far may run on into whatever comes next.
    pub fn is_open(&self) -> bool {
        self.current.get().is_some()
    }

    pub fn end(&self, end: Terminator) {
        self.insts.update(|insts| insts + end.uses().count());
        let block = self.block();
        let block = &mut self.function()[block];
        (block.end, block.end_loc) = (end, self.loc.get());
        self.current.set(None);
    }

    pub fn branch(&self, condition: Expr, then: BlockId, otherwise: BlockId) {
        self.end(Terminator::Branch(condition.value, [then.into(), otherwise.into()]));
    }

    /// Continues in `block`, falling into it from the code so far.
    pub fn enter(&self, block: BlockId) {
        if self.is_open() {
            self.end(Terminator::Jump(block.into()));
        }
        self.current.set(Some(block));
    }

    /// Runs the code that `then` emits only where `condition` is set.
    pub fn when<T>(&self, condition: Expr, then: impl FnOnce() -> T) -> T {
        let (inside, after) = (self.new_block(), self.new_block());
        self.branch(condition, inside, after);
        self.enter(inside);
        let made = then();
        self.enter(after);
        made
    }

    /// Runs the code that `body` emits for each turn from zero to below `count`, and at least once.
    pub fn repeat<'b>(&'b self, count: Expr<'b>, body: impl FnOnce(Expr<'b>)) {
        let (turn, again, after) = (self.constant(count.ty, 0), self.new_block(), self.new_block());
        self.enter(again);
        body(turn);
        turn.set(turn + 1);
        self.branch(turn.below(count), again, after);
        self.enter(after);
    }

    /// Emits `op`, assigning to values that already exist.
    pub fn emit(&self, op: Op, args: &[Expr], results: &[Expr]) {
        let inst = Inst { op, args: values(args), results: values(results), loc: self.loc.get() };
        let block = self.block();
        self.function()[block].insts.push(inst);
        let passed = if matches!(op, Op::Call(_) | Op::CallIndirect) { args.len() } else { 0 };
        self.insts.update(|insts| insts + 1 + passed);
    }

    /// Emits an `op` that has one result.
    pub fn op(&self, op: Op, args: &[Expr], ty: Type) -> Expr<'_> {
        let result = self.fresh(ty);
        self.emit(op, args, &[result]);
        result
    }

    pub fn constant(&self, ty: Type, bits: u64) -> Expr<'_> {
        self.op(Op::Const(bits & ty.mask()), &[], ty)
    }
}

pub fn values(exprs: &[Expr]) -> Values {
    exprs.iter().map(|expr| expr.value).collect()
}

/// A value of the function being built.
#[derive(Clone, Copy)]
pub struct Expr<'b> {
    pub builder: &'b Builder,
    pub value: Value,
    pub ty: Type,
}

/// A value, or a constant that takes the type of the value that it is used with.
pub trait Arg<'b> {
    fn like(self, other: Expr<'b>) -> Expr<'b>;
}

impl<'b> Arg<'b> for Expr<'b> {
    fn like(self, _: Expr<'b>) -> Expr<'b> {
        self
    }
}

impl<'b> Arg<'b> for u64 {
    fn like(self, other: Expr<'b>) -> Expr<'b> {
        other.builder.constant(other.ty, self)
    }
}

impl<'b> Arg<'b> for f32 {
    fn like(self, other: Expr<'b>) -> Expr<'b> {
        Number::Single(self.to_bits()).encode(Ty::bits(other.ty)).like(other)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:expr;)*) => {$(
        impl<'b, A: Arg<'b>> std::ops::$trait<A> for Expr<'b> {
            type Output = Self;

            fn $method(self, other: A) -> Self {
                self.binary($op, other)
            }
        }
    )*};
}

// The operators are those on integers, and `>>` is unsigned.
operators! {
    Add add Pure::Add;
    Sub sub Pure::Sub;
    Mul mul Pure::Mul;
    BitAnd bitand Pure::And;
    BitOr bitor Pure::Or;
    BitXor bitxor Pure::Xor;
    Shl shl Pure::Shl;
    Shr shr Pure::Shr(Sign::Unsigned);
}

impl std::ops::Not for Expr<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ u64::MAX
    }
}

impl std::ops::Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.with(0) - self
    }
}

impl<'b> Expr<'b> {
    /// `arg`, of this value's type.
    pub fn with(self, arg: impl Arg<'b>) -> Self {
        arg.like(self)
    }

    /// Assigns `value` to this one.
    pub fn set(self, value: Self) {
        self.builder.emit(Op::Pure(Pure::Copy), &[value], &[self]);
    }

    pub fn convert(self, op: Pure, to: Type) -> Self {
        self.builder.op(Op::Pure(op), &[self], to)
    }

    pub fn unary(self, op: Pure) -> Self {
        self.convert(op, self.ty)
    }

    pub fn binary(self, op: Pure, other: impl Arg<'b>) -> Self {
        let ty = if matches!(op, Pure::Compare(_) | Pure::FCompare(_)) { Type::B1 } else { self.ty };
        self.builder.op(Op::Pure(op), &[self, other.like(self)], ty)
    }

    /// `then` where this predicate is set.
    pub fn select(self, then: Self, otherwise: impl Arg<'b>) -> Self {
        self.builder.op(Op::Pure(Pure::Select), &[self, then, otherwise.like(then)], then.ty)
    }

    /// This value, but `other` where `condition` is set.
    pub fn unless(self, condition: Self, other: impl Arg<'b>) -> Self {
        condition.select(other.like(self), self)
    }

    pub fn resize(self, to: Type, sign: Sign) -> Self {
        match to.cmp(&self.ty) {
            std::cmp::Ordering::Less => self.convert(Pure::Truncate, to),
            std::cmp::Ordering::Equal => self,
            std::cmp::Ordering::Greater => self.convert(Pure::Extend(sign), to),
        }
    }

    /// Truncated, or extended with zeros.
    pub fn to(self, ty: Type) -> Self {
        self.resize(ty, Sign::Unsigned)
    }

    /// The piece of type `ty` that starts at a bit.
    pub fn piece(self, start: u32, ty: Type) -> Self {
        if start == 0 { self.to(ty) } else { (self >> u64::from(start)).to(ty) }
    }

    /// As the piece of a `ty` that starts at a bit, with zeros around it.
    pub fn placed(self, start: u32, ty: Type) -> Self {
        if start == 0 { self.to(ty) } else { self.to(ty) << u64::from(start) }
    }

    pub fn offset(self, bytes: i64) -> Self {
        if bytes == 0 { self } else { self + bytes as u64 }
    }

    pub fn equals(self, other: impl Arg<'b>) -> Self {
        self.binary(Pure::Compare(Compare::Eq), other)
    }

    pub fn differs(self, other: impl Arg<'b>) -> Self {
        self.binary(Pure::Compare(Compare::Ne), other)
    }

    pub fn less(self, sign: Sign, other: impl Arg<'b>) -> Self {
        self.binary(Pure::Compare(Compare::Lt(sign)), other)
    }

    /// Unsigned less-than.
    pub fn below(self, other: impl Arg<'b>) -> Self {
        self.less(Sign::Unsigned, other)
    }

    /// The unsigned minimum.
    pub fn at_most(self, other: impl Arg<'b>) -> Self {
        self.binary(Pure::Min(Sign::Unsigned), other)
    }

    /// Limits an integer of type `from` to the range of `to`.
    pub fn clamp(mut self, from: Ty, to: Ty) -> Self {
        let ((least, most), (low, high)) = (from.range(), to.range());
        if least < low {
            self = self.binary(Pure::Max(from.sign()), low as u64);
        }
        if most > high { self.binary(Pure::Min(from.sign()), high as u64) } else { self }
    }

    pub fn fadd(self, other: impl Arg<'b>) -> Self {
        self.binary(Pure::FAdd(Round::Nearest), other)
    }

    pub fn fsub(self, other: impl Arg<'b>) -> Self {
        self.binary(Pure::FSub(Round::Nearest), other)
    }

    pub fn fmul(self, other: impl Arg<'b>) -> Self {
        self.binary(Pure::FMul(Round::Nearest), other)
    }

    pub fn fma(self, factor: impl Arg<'b>, addend: impl Arg<'b>) -> Self {
        self.builder.op(Op::Pure(Pure::Fma(Round::Nearest)), &[self, factor.like(self), addend.like(self)], self.ty)
    }

    pub fn fless(self, other: impl Arg<'b>) -> Self {
        self.binary(Pure::FCompare(FloatCompare::Lt), other)
    }

    pub fn fgreater(self, other: impl Arg<'b>) -> Self {
        other.like(self).fless(self)
    }

    pub fn is_nan(self) -> Self {
        self.binary(Pure::FCompare(FloatCompare::Unordered), self)
    }

    /// To another floating-point format.
    pub fn reformat(self, to: Type, round: Round) -> Self {
        if to == self.ty { self } else { self.convert(Pure::FConvert(round), to) }
    }
}

/// `pieces` side by side in a `ty`, the first lowest. There is at least one.
pub fn join<'b>(pieces: &[Expr<'b>], ty: Type) -> Expr<'b> {
    let rest = pieces.iter().zip(0..).skip(1);
    rest.fold(pieces[0].to(ty), |whole, (piece, index)| whole | piece.placed(index * piece.ty.bits(), ty))
}
