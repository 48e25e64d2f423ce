//! Bounds on the values that threads compute, read as unsigned.

use super::cfg::Cfg;
use crate::{Compare, Function, Internal, Op, Pure, Sign, Type};

/// From `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub low: u64,
    pub high: u64,
    /// How many of the lowest bits are sure to be zero.
    pub zeros: u32,
}

impl Range {
    pub(super) fn any(ty: Type) -> Range {
        Range { low: 0, high: ty.mask(), zeros: 0 }
    }

    pub(super) fn exactly(bits: u64) -> Range {
        Range { low: bits, high: bits, zeros: bits.trailing_zeros() }
    }

    pub(super) fn constant(self) -> Option<u64> {
        (self.low == self.high).then_some(self.low)
    }

    /// The range of an operation's result. `operand` is the type of its last argument.
    pub(super) fn of(op: Op, operand: Type, result: Type, args: &[Range], positions: u32) -> Range {
        let known = match op {
            Op::Const(bits) => Some(Range::exactly(bits)),
            Op::Internal(Internal::Position) => Some(Range { low: 0, high: u64::from(positions) - 1, zeros: 0 }),
            Op::Pure(op) => Range::of_pure(op, operand, result, args),
            _ => None,
        };
        let range = known.filter(|range| range.high <= result.mask()).unwrap_or(Range::any(result));
        if let Op::Pure(op) = op { Range { zeros: Range::zeros_of(op, args), ..range } } else { range }
    }

    fn zeros_of(op: Pure, args: &[Range]) -> u32 {
        let (a, b) = (args[0], args[args.len() - 1]);
        let zeros = match op {
            Pure::Copy | Pure::Truncate | Pure::Extend(_) => a.zeros,
            Pure::Select => args[1].zeros.min(b.zeros),
            Pure::Add | Pure::Sub | Pure::Or | Pure::Xor => a.zeros.min(b.zeros),
            Pure::And => a.zeros.max(b.zeros),
            Pure::Mul => a.zeros + b.zeros,
            Pure::Shl => a.zeros + b.low.min(64) as u32,
            _ => 0,
        };
        zeros.min(64)
    }

    fn of_pure(op: Pure, operand: Type, result: Type, args: &[Range]) -> Option<Range> {
        let (a, b) = (args[0], args[args.len() - 1]);
        // On values whose top bit is clear, signed operations agree with unsigned ones.
        let plain = |sign| sign == Sign::Unsigned || a.high.max(b.high) <= operand.mask() >> 1;
        // Both ends may wrap, as long as they wrap alike.
        let wrapped = |low: i128, high: i128| {
            (low >> result.bits() == high >> result.bits())
                .then_some((low as u64 & result.mask(), high as u64 & result.mask()))
        };
        let amount = b.constant().filter(|&amount| amount < operand.bits().into());
        let truth = |always: bool, never: bool| Some((u64::from(always), u64::from(!never)));
        let disjoint = a.high < b.low || b.high < a.low;
        let (low, high) = match op {
            Pure::Copy | Pure::Truncate => Some((a.low, a.high)),
            Pure::Extend(sign) if plain(sign) => Some((a.low, a.high)),
            Pure::Select => Some((args[1].low.min(b.low), args[1].high.max(b.high))),
            Pure::Add => wrapped(a.low as i128 + b.low as i128, a.high as i128 + b.high as i128),
            Pure::Sub => wrapped(a.low as i128 - b.high as i128, a.high as i128 - b.low as i128),
            Pure::Mul => a.high.checked_mul(b.high).map(|high| (a.low * b.low, high)),
            Pure::Shl => amount.and_then(|by| a.high.checked_mul(1 << by).map(|high| (a.low << by, high))),
            Pure::Shr(sign) if plain(sign) => amount.map(|by| (a.low >> by, a.high >> by)),
            Pure::Div(sign) if plain(sign) && b.low > 0 => Some((a.low / b.high, a.high / b.low)),
            Pure::Rem(sign) if plain(sign) && b.low > 0 => Some((0, a.high.min(b.high - 1))),
            Pure::Min(sign) if plain(sign) => Some((a.low.min(b.low), a.high.min(b.high))),
            Pure::Max(sign) if plain(sign) => Some((a.low.max(b.low), a.high.max(b.high))),
            Pure::And => Some((0, a.high.min(b.high))),
            Pure::Or | Pure::Xor => Some((0, u64::MAX.unbounded_shr((a.high | b.high).leading_zeros()))),
            Pure::CountOnes | Pure::LeadingZeros => Some((0, operand.bits().into())),
            Pure::Compare(Compare::Eq) => truth(false, disjoint),
            Pure::Compare(Compare::Ne) => truth(disjoint, false),
            Pure::Compare(Compare::Lt(sign)) if plain(sign) => truth(a.high < b.low, a.low >= b.high),
            Pure::Compare(Compare::Le(sign)) if plain(sign) => truth(a.high <= b.low, a.low > b.high),
            _ => None,
        }?;
        Some(Range { low, high, zeros: 0 })
    }
}

/// The range of each value of `f`, which is in SSA form, in a block of `positions` lanes.
pub(super) fn ranges(f: &Function, positions: u32) -> Vec<Range> {
    let mut ranges: Vec<Range> = f.types.iter().map(|&ty| Range::any(ty)).collect();
    for inst in Cfg::new(f).order.iter().flat_map(|&id| &f[id].insts).filter(|inst| inst.op.is_pure()) {
        let args: smallvec::SmallVec<[Range; 3]> = inst.args.iter().map(|arg| ranges[arg.index()]).collect();
        let result = f.ty(inst.results[0]);
        let operand = inst.args.last().map_or(result, |&arg| f.ty(arg));
        ranges[inst.results[0].index()] = Range::of(inst.op, operand, result, &args, positions);
    }
    ranges
}
