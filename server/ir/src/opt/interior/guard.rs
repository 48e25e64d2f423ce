//! The scalar code that decides whether a block is in the interior, and the spans that it computes.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::{Compare, Inst, Loc, Op, Pure, Sign, Type, Value, Values, eval};

/// Conditions that the guard computes, all of which have to hold.
pub type Needs = BTreeSet<Value>;

/// Over all of a block's lanes and all trips round loops, a value is `low + offset + d`, modulo its type's size,
/// for some `d` from 0 to `width`, as long as `needs` hold. `low` and `width` are 64-bit values of the guard.
#[derive(Clone)]
pub struct Span {
    pub low: Value,
    pub offset: i64,
    pub width: Value,
    /// The width is below two to this power, which is at most [`MAX_WIDTH_BITS`].
    pub width_bits: u32,
    /// Each `d` is a multiple of two to this power.
    pub zeros: u32,
    pub needs: Needs,
}

const MAX_WIDTH_BITS: u32 = 62;
/// Whatever is compared or multiplied as a whole number is first checked to be less than two to this power.
const WIDE_BITS: u32 = 48;

#[derive(Default)]
pub struct Guard {
    pub types: Vec<Type>,
    pub insts: Vec<Inst>,
    known: FxHashMap<(Op, Type, Values), Value>,
    constants: FxHashMap<Value, u64>,
    /// The types that values were extended from, with their signs.
    extended: FxHashMap<Value, Type>,
}

impl Guard {
    /// Its values follow those of `types`.
    pub fn new(types: Vec<Type>) -> Guard {
        Guard { types, ..Guard::default() }
    }

    pub fn ty(&self, value: Value) -> Type {
        self.types[value.index()]
    }

    pub fn constant(&self, value: Value) -> Option<i64> {
        self.constants.get(&value).map(|&bits| self.ty(value).signed(bits))
    }

    /// Equal operations give the same value, which is how accesses are found to be neighbours.
    pub fn make(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        if let Op::Pure(pure) = op {
            let bits: [Option<u64>; 3] = std::array::from_fn(|i| self.constants.get(args.get(i)?).copied());
            let operand = self.ty(args[args.len() - 1]);
            match (pure, bits) {
                _ if bits[..args.len()].iter().all(Option::is_some) => {
                    return self.make(Op::Const(eval(pure, operand, ty, bits.map(Option::unwrap_or_default))), ty, &[]);
                }
                (Pure::Add | Pure::Or, [Some(0), ..]) | (Pure::Select, [Some(1), ..]) => return args[1],
                (Pure::Mul, [_, Some(0), _]) => return args[1],
                (Pure::Add | Pure::Or, [_, Some(0), _]) | (Pure::Mul, [Some(0), ..]) => return args[0],
                (Pure::And, [_, Some(bits), _]) if bits == ty.mask() => return args[0],
                (Pure::And, [Some(bits), ..]) if bits == ty.mask() => return args[1],
                _ => {}
            }
        }
        *self.known.entry((op, ty, args.into())).or_insert_with(|| {
            let value = Value(self.types.len() as u32);
            self.types.push(ty);
            self.insts.push(Inst::new(op, args, &[value], Loc(0)));
            if op == Op::Pure(Pure::Extend(Sign::Signed)) {
                self.extended.insert(value, self.types[args[0].index()]);
            }
            self.constants.extend(if let Op::Const(bits) = op { Some((value, bits)) } else { None });
            value
        })
    }

    pub fn number(&mut self, number: i64) -> Value {
        self.make(Op::Const(number as u64), Type::B64, &[])
    }

    pub fn truth(&mut self, truth: bool) -> Value {
        self.make(Op::Const(truth.into()), Type::B1, &[])
    }

    pub fn binary(&mut self, op: Pure, a: Value, b: Value) -> Value {
        let ty = if matches!(op, Pure::Compare(_)) { Type::B1 } else { self.ty(a) };
        self.make(Op::Pure(op), ty, &[a, b])
    }

    pub fn with(&mut self, op: Pure, a: Value, number: i64) -> Value {
        let b = self.make(Op::Const(number as u64 & self.ty(a).mask()), self.ty(a), &[]);
        self.binary(op, a, b)
    }

    pub fn not(&mut self, condition: Value) -> Value {
        self.with(Pure::Xor, condition, 1)
    }

    pub fn same(&mut self, a: Value, b: Value) -> Value {
        let differ = self.binary(Pure::Xor, a, b);
        self.not(differ)
    }

    pub fn less(&mut self, a: Value, b: Value) -> Value {
        self.binary(Pure::Compare(Compare::Lt(Sign::Signed)), a, b)
    }

    pub fn select(&mut self, condition: Value, yes: Value, no: Value) -> Value {
        if yes == no { yes } else { self.make(Op::Pure(Pure::Select), self.ty(no), &[condition, yes, no]) }
    }

    /// Truncates or extends.
    pub fn resize(&mut self, value: Value, to: Type, sign: Sign) -> Value {
        let op = if to < self.ty(value) { Pure::Truncate } else { Pure::Extend(sign) };
        if to == self.ty(value) { value } else { self.make(Op::Pure(op), to, &[value]) }
    }

    /// Whether `value` is from zero to below two to the power `bits`.
    fn below(&mut self, value: Value, bits: u32) -> Value {
        self.with(Pure::Compare(Compare::Lt(Sign::Unsigned)), value, 1 << bits)
    }

    pub fn point(&mut self, value: Value) -> Span {
        let (zero, wide) = (self.number(0), self.resize(value, Type::B64, Sign::Signed));
        let (low, offset) = self.constant(wide).map_or((wide, 0), |number| (zero, number));
        Span { low, offset, width: zero, width_bits: 0, zeros: 64, needs: Needs::new() }
    }

    /// From `low` to `high`, which are at most two to the power [`WIDE_BITS`] apart.
    pub fn between(&mut self, low: Value, high: Value, needs: Needs) -> Span {
        let width = self.binary(Pure::Sub, high, low);
        let width_bits = self.constant(width).map_or(WIDE_BITS + 1, |width| 64 - width.leading_zeros());
        Span { low, offset: 0, width, width_bits, zeros: 0, needs }
    }

    pub fn lowest(&mut self, span: &Span) -> Value {
        self.with(Pure::Add, span.low, span.offset)
    }

    /// Makes room for the width to grow by `bits`, which is at most 32.
    fn leave_room(&mut self, span: &mut Span, bits: u32) {
        if span.width_bits + bits > MAX_WIDTH_BITS {
            span.width_bits = MAX_WIDTH_BITS - bits;
            span.needs.insert(self.below(span.width, span.width_bits));
        }
    }

    pub fn add(&mut self, mut a: Span, mut b: Span) -> Span {
        [&mut a, &mut b].into_iter().for_each(|span| self.leave_room(span, 1));
        Span {
            low: self.binary(Pure::Add, a.low, b.low),
            offset: a.offset.wrapping_add(b.offset),
            width: self.binary(Pure::Add, a.width, b.width),
            width_bits: a.width_bits.max(b.width_bits) + u32::from(a.width_bits.min(b.width_bits) > 0),
            zeros: a.zeros.min(b.zeros),
            needs: &a.needs | &b.needs,
        }
    }

    pub fn scale(&mut self, mut a: Span, by: i32) -> Span {
        let bits = 32 - by.unsigned_abs().leading_zeros();
        self.leave_room(&mut a, bits);
        let end = if by < 0 { self.binary(Pure::Add, a.low, a.width) } else { a.low };
        Span {
            low: self.with(Pure::Mul, end, by.into()),
            offset: a.offset.wrapping_mul(by.into()),
            width: self.with(Pure::Mul, a.width, by.unsigned_abs().into()),
            width_bits: a.width_bits + bits,
            zeros: (a.zeros + by.trailing_zeros()).min(64),
            needs: a.needs,
        }
    }

    /// `by` is the same for the whole block, and has `zeros` low bits that are zero.
    pub fn multiply(&mut self, mut a: Span, by: Value, zeros: u32) -> Span {
        if let Some(by) = self.constant(by).and_then(|by| by.try_into().ok()) {
            return self.scale(a, by);
        }
        self.leave_room(&mut a, 31);
        let (low, by) = (self.lowest(&a), self.resize(by, Type::B64, Sign::Signed));
        a.needs.insert(self.below(by, 31));
        let [low, width] = [low, a.width].map(|part| self.binary(Pure::Mul, part, by));
        Span { low, offset: 0, width, width_bits: a.width_bits + 31, zeros: (a.zeros + zeros).min(64), needs: a.needs }
    }

    /// The least and the most that a value of type `ty` can be as a number. Adds to `needs` that it does not wrap.
    pub fn ends(&mut self, span: &Span, ty: Type, sign: Sign, needs: &mut Needs) -> [Value; 2] {
        let bits = ty.bits().min(WIDE_BITS);
        let bias = if sign == Sign::Signed { 1 << (bits - 1) } else { 0 };
        let (low, high) = (span.low, self.binary(Pure::Add, span.low, span.width));
        if (low, span.offset, sign) == (high, 0, Sign::Signed)
            && self.extended.get(&low).is_some_and(|&from| from <= ty)
        {
            needs.extend(&span.needs);
            return [low, high];
        }
        let [first, last] = [low, high].map(|end| self.with(Pure::Add, end, span.offset.wrapping_add(bias)));
        let both = self.binary(Pure::Or, first, last);
        needs.extend(&span.needs);
        needs.insert(self.below(both, bits));
        [low, high].map(|end| self.with(Pure::Add, end, span.offset))
    }
}
