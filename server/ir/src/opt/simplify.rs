//! Constant folding, algebra and value numbering, on SSA.
//!
//! LLVM does all this again, and better. Here it is done so that shape analysis sees through the front end's output.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cfg::{Cfg, Dominators, tidy};
use super::dead::{remove_dead, remove_trivial_params};
use super::range::Range;
use crate::{BlockId, Compare, Function, Inst, Loc, Op, Pure, Sign, Terminator, Type, Value, Values, eval};

/// `positions` is the number of lanes in a block.
pub fn simplify(f: &mut Function, positions: u32) {
    for _ in 0..8 {
        let size = |f: &Function| f.inst_count() + f.blocks.iter().map(|block| block.params.len()).sum::<usize>();
        let before = size(f);
        remove_trivial_params(f);
        super::selects::flatten(f);
        tidy(f);
        Simplifier::run(f, positions);
        remove_dead(f);
        if size(f) == before {
            break;
        }
    }
}

/// Rebuilds a function, making each pure value through [`Simplifier::make`].
struct Simplifier {
    positions: u32,
    dominators: Dominators,
    types: Vec<Type>,
    ranges: Vec<Range>,
    defs: Vec<Option<(Op, Values)>>,
    known: FxHashMap<(Op, Type, Values), (Value, BlockId)>,
    /// Pure values with no operands, which all go to the entry block so that no loop seems to define them.
    leaves: Vec<Inst>,
    block: BlockId,
    insts: Vec<Inst>,
    loc: Loc,
}

impl Simplifier {
    fn run(f: &mut Function, positions: u32) {
        let dominators = Dominators::new(&Cfg::new(f));
        let order = dominators.preorder.clone();
        let mut s = Simplifier {
            positions,
            dominators,
            types: Vec::new(),
            ranges: Vec::new(),
            defs: Vec::new(),
            known: FxHashMap::default(),
            leaves: Vec::new(),
            block: Function::ENTRY,
            insts: Vec::new(),
            loc: Loc(0),
        };
        let mut renamed = vec![Value(u32::MAX); f.types.len()];
        for id in order {
            s.block = id;
            let block = &mut f.blocks[id.index()];
            let opaque = |s: &mut Simplifier, renamed: &mut [Value], values: &mut Values| {
                for value in values {
                    let ty = f.types[value.index()];
                    renamed[value.index()] = s.new_value(ty, Range::any(ty), None);
                    *value = renamed[value.index()];
                }
            };
            opaque(&mut s, &mut renamed, &mut block.params);
            for mut inst in std::mem::take(&mut block.insts) {
                inst.args.iter_mut().for_each(|arg| *arg = renamed[arg.index()]);
                if inst.op.is_pure() {
                    s.loc = inst.loc;
                    let result = inst.results[0].index();
                    renamed[result] = s.make(inst.op, f.types[result], &inst.args);
                } else {
                    opaque(&mut s, &mut renamed, &mut inst.results);
                    s.insts.push(inst);
                }
            }
            block.insts = std::mem::take(&mut s.insts);
            block.end.rewrite_uses(|value| renamed[value.index()]);
            s.simplify_branch(&mut block.end);
        }
        f.types = s.types;
        f[Function::ENTRY].insts.splice(..0, s.leaves);
        super::cfg::compact(f);
    }

    fn simplify_branch(&self, end: &mut Terminator) {
        let Terminator::Branch(condition, edges) = end else { return };
        if let Some((positive, 1)) = self.with_constant(*condition, Pure::Xor) {
            *condition = positive;
            edges.swap(0, 1);
        }
        if let Some(taken) = self.constant(*condition).or((edges[0] == edges[1]).then_some(1)) {
            *end = Terminator::Jump(edges[usize::from(taken == 0)].clone());
        }
    }

    fn new_value(&mut self, ty: Type, range: Range, def: Option<(Op, Values)>) -> Value {
        self.types.push(ty);
        self.ranges.push(range);
        self.defs.push(def);
        Value(self.types.len() as u32 - 1)
    }

    fn constant(&self, value: Value) -> Option<u64> {
        self.ranges[value.index()].constant()
    }

    /// The operands of `value`, if `op` made it.
    fn made_by(&self, value: Value, op: Op) -> Option<&[Value]> {
        self.defs[value.index()].as_ref().filter(|def| def.0 == op).map(|def| &def.1[..])
    }

    /// `(x, c)` if `value` is `x op c`.
    fn with_constant(&self, value: Value, op: Pure) -> Option<(Value, u64)> {
        let args = self.made_by(value, Op::Pure(op))?;
        Some((args[0], self.constant(args[1])?))
    }

    fn extended(&self, value: Value) -> Option<(Sign, Value)> {
        match &self.defs[value.index()] {
            Some((Op::Pure(Pure::Extend(sign)), args)) => Some((*sign, args[0])),
            _ => None,
        }
    }

    fn number(&mut self, ty: Type, bits: u64) -> Value {
        self.make(Op::Const(bits & ty.mask()), ty, &[])
    }

    fn apply(&mut self, op: Pure, a: Value, bits: u64) -> Value {
        let ty = self.types[a.index()];
        let b = self.number(ty, bits);
        self.make(Op::Pure(op), ty, &[a, b])
    }

    /// A value equal to `op(args)`: a simpler one, an existing one, or a new one.
    fn make(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let mut args = Values::from(args);
        let operand = args.last().map_or(ty, |arg| self.types[arg.index()]);
        match op {
            Op::Pure(pure) => {
                if args.iter().all(|&arg| self.constant(arg).is_some()) {
                    let bits = std::array::from_fn(|i| args.get(i).and_then(|&arg| self.constant(arg)).unwrap_or(0));
                    return self.number(ty, eval(pure, operand, ty, bits));
                }
                if commutes(pure) {
                    args.sort_by_key(|&arg| (self.constant(arg).is_some(), arg));
                }
                if let Some(simpler) = self.algebra(pure, ty, &args) {
                    return simpler;
                }
            }
            Op::FromGeneric(space) => {
                if let Some(inner) = self.made_by(args[0], Op::ToGeneric(space)) {
                    return inner[0];
                }
            }
            _ => {}
        }

        let ranges: SmallVec<[Range; 3]> = args.iter().map(|arg| self.ranges[arg.index()]).collect();
        let range = Range::of(op, operand, ty, &ranges, self.positions);
        if let Some(bits) = range.constant().filter(|_| !matches!(op, Op::Const(_))) {
            return self.number(ty, bits);
        }
        // Blocks come in the dominator tree's preorder, so an entry that does not dominate this block is stale.
        let key = (op, ty, args.clone());
        if let Some(&(value, home)) = self.known.get(&key)
            && self.dominators.dominates(home, self.block)
        {
            return value;
        }
        let value = self.new_value(ty, range, Some((op, args.clone())));
        let (home, list) =
            if args.is_empty() { (Function::ENTRY, &mut self.leaves) } else { (self.block, &mut self.insts) };
        list.push(Inst::new(op, &args, &[value], self.loc));
        self.known.insert(key, (value, home));
        value
    }

    fn algebra(&mut self, op: Pure, ty: Type, args: &[Value]) -> Option<Value> {
        let a = args[0];
        match (op, args) {
            (Pure::Copy, _) => Some(a),
            (Pure::Select, &[_, yes, no]) if yes == no => Some(yes),
            (Pure::Select, &[_, yes, no]) => self.constant(a).map(|bit| if bit == 1 { yes } else { no }),
            (Pure::Truncate, _) => self.truncated(a, ty),
            (Pure::Extend(outer), _) => {
                let (sign, inner) = self.extended(a).filter(|inner| inner.0 == outer || inner.0 == Sign::Unsigned)?;
                Some(self.make(Op::Pure(Pure::Extend(sign)), ty, &[inner]))
            }
            (Pure::And | Pure::Or, &[_, b]) if a == b => Some(a),
            (Pure::Sub | Pure::Xor, &[_, b]) if a == b => Some(self.number(ty, 0)),
            (_, &[_, b]) => self.against_constant(op, a, self.constant(b)?),
            _ => None,
        }
    }

    fn against_constant(&mut self, op: Pure, a: Value, c: u64) -> Option<Value> {
        let ty = self.types[a.index()];
        let high = self.ranges[a.index()].high;
        let positive = high.max(c) <= ty.mask() >> 1;
        match op {
            Pure::Add | Pure::Or | Pure::Xor | Pure::Shl | Pure::Shr(_) if c == 0 => Some(a),
            Pure::Mul | Pure::Div(_) if c == 1 => Some(a),
            Pure::Or if c == ty.mask() => Some(self.number(ty, c)),
            Pure::And if c & c.wrapping_add(1) == 0 && high <= c => Some(a),
            Pure::Min(Sign::Unsigned) if high <= c => Some(a),
            Pure::Rem(Sign::Unsigned) if high < c => Some(a),
            Pure::Sub => Some(self.apply(Pure::Add, a, c.wrapping_neg())),
            Pure::Div(Sign::Signed) if positive => Some(self.apply(Pure::Div(Sign::Unsigned), a, c)),
            Pure::Rem(Sign::Signed) if positive => Some(self.apply(Pure::Rem(Sign::Unsigned), a, c)),
            Pure::Shr(Sign::Signed) if positive => Some(self.apply(Pure::Shr(Sign::Unsigned), a, c)),
            Pure::Mul if c.is_power_of_two() => Some(self.apply(Pure::Shl, a, c.ilog2().into())),
            Pure::Div(Sign::Unsigned) if c.is_power_of_two() => {
                Some(self.apply(Pure::Shr(Sign::Unsigned), a, c.ilog2().into()))
            }
            Pure::Rem(Sign::Unsigned) if c.is_power_of_two() => Some(self.apply(Pure::And, a, c - 1)),
            Pure::Add | Pure::And | Pure::Or | Pure::Xor | Pure::Mul if self.with_constant(a, op).is_some() => {
                let (inner, earlier) = self.with_constant(a, op)?;
                Some(self.apply(op, inner, eval(op, ty, ty, [earlier, c, 0])))
            }
            // The upper half of a pair that was packed.
            Pure::Shr(Sign::Unsigned) if c == 32 && ty == Type::B64 => {
                let (_, upper) = self.halves(a)?;
                Some(self.apply(Pure::And, upper, u32::MAX.into()))
            }
            _ => None,
        }
    }

    /// `(low, high)` if `value` is `low | high << 32`, and `low` fits in 32 bits.
    fn halves(&self, value: Value) -> Option<(Value, Value)> {
        let args = self.made_by(value, Op::Pure(Pure::Or))?;
        [(args[0], args[1]), (args[1], args[0])].into_iter().find_map(|(low, shifted)| {
            let (high, 32) = self.with_constant(shifted, Pure::Shl)? else { return None };
            (self.ranges[low.index()].high <= u32::MAX.into()).then_some((low, high))
        })
    }

    fn truncated(&mut self, wide: Value, to: Type) -> Option<Value> {
        let (sign, inner) = match (self.extended(wide), self.halves(wide)) {
            (Some(extension), _) => extension,
            (_, Some((low, _))) => (Sign::Unsigned, low),
            _ => (Sign::Unsigned, self.made_by(wide, Op::Pure(Pure::Truncate))?[0]),
        };
        Some(match self.types[inner.index()].cmp(&to) {
            std::cmp::Ordering::Less => self.make(Op::Pure(Pure::Extend(sign)), to, &[inner]),
            std::cmp::Ordering::Equal => inner,
            std::cmp::Ordering::Greater => self.make(Op::Pure(Pure::Truncate), to, &[inner]),
        })
    }
}

fn commutes(op: Pure) -> bool {
    use Pure::{Add, And, Max, Min, Mul, Or, Xor};
    matches!(op, Add | Mul | And | Or | Xor | Min(_) | Max(_) | Pure::Compare(Compare::Eq | Compare::Ne))
}
