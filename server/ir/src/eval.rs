//! What each pure operation and each collective computes. Every back end is held to this.

mod float;

use crate::{Collective, Compare, Pure, Sign, Type};

/// Computes `op` for one thread. `operand` is the type of its last argument, and unused arguments are ignored.
/// Bits above a type are zero, in the arguments and in the answer.
pub fn eval(op: Pure, operand: Type, result: Type, args: [u64; 3]) -> u64 {
    let [a, b, c] = args;
    let bits = operand.bits();
    let number = |sign, value: u64| match sign {
        Sign::Unsigned => i128::from(value),
        Sign::Signed => i128::from(operand.signed(value)),
    };
    let value = match op {
        Pure::Copy | Pure::Truncate => a,
        Pure::Select if a != 0 => b,
        Pure::Select => c,
        Pure::And => a & b,
        Pure::Or => a | b,
        Pure::Xor => a ^ b,
        Pure::Add => a.wrapping_add(b),
        Pure::Sub => a.wrapping_sub(b),
        Pure::Mul => a.wrapping_mul(b),
        Pure::MulHi(sign) => (number(sign, a).wrapping_mul(number(sign, b)) >> bits) as u64,
        Pure::Div(sign) => number(sign, a).checked_div(number(sign, b)).unwrap_or(-1) as u64,
        Pure::Rem(sign) => number(sign, a).checked_rem(number(sign, b)).unwrap_or(-1) as u64,
        Pure::Min(sign) => number(sign, a).min(number(sign, b)) as u64,
        Pure::Max(sign) => number(sign, a).max(number(sign, b)) as u64,
        Pure::Shl => (u128::from(a) << b.min(64)) as u64,
        Pure::Shr(sign) => (number(sign, a) >> b.min(64)) as u64,
        Pure::CountOnes => a.count_ones().into(),
        Pure::LeadingZeros => (a.leading_zeros() - (64 - bits)).into(),
        Pure::ReverseBits => a.reverse_bits() >> (64 - bits),
        Pure::Compare(Compare::Eq) => (a == b).into(),
        Pure::Compare(Compare::Ne) => (a != b).into(),
        Pure::Compare(Compare::Lt(sign)) => (number(sign, a) < number(sign, b)).into(),
        Pure::Compare(Compare::Le(sign)) => (number(sign, a) <= number(sign, b)).into(),
        Pure::Extend(sign) => number(sign, a) as u64,

        Pure::FNeg => a ^ (1 << (bits - 1)),
        Pure::FAbs => a & (operand.mask() >> 1),
        Pure::FAdd(round) => float::add(operand, round, a, b),
        Pure::FSub(round) => float::sub(operand, round, a, b),
        Pure::FMul(round) => float::mul(operand, round, a, b),
        Pure::FDiv(round) => float::div(operand, round, a, b),
        Pure::Fma(round) => float::fma(operand, round, a, b, c),
        Pure::FSqrt(round) => float::sqrt(operand, round, a),
        Pure::FMin => float::extreme(operand, std::cmp::Ordering::Less, a, b),
        Pure::FMax => float::extreme(operand, std::cmp::Ordering::Greater, a, b),
        Pure::FCompare(compare) => float::compare(operand, compare, a, b).into(),
        Pure::FRound(round) => float::whole(operand, round, a),
        Pure::FConvert(round) => float::convert(operand, result, round, a),
        Pure::FloatToInt(sign) => float::to_int(operand, result, sign, a),
        Pure::IntToFloat(sign, round) => float::from_int(result, round, number(sign, a)),
    };
    value & result.mask()
}

/// Computes `op` for `lane`, over the `values` of the lanes in `members`, which are all active.
pub fn eval_collective(op: Collective, values: &[u64; 32], members: u32, lane: u32) -> u32 {
    let lanes = (0..32).filter(|&other| members >> other & 1 != 0);
    let own = values[lane as usize % 32];
    let combine = match op {
        Collective::Match => return lanes.filter(|&other| values[other] == own).map(|other| 1 << other).sum(),
        Collective::Add => Pure::Add,
        Collective::Min(sign) => Pure::Min(sign),
        Collective::Max(sign) => Pure::Max(sign),
        Collective::And => Pure::And,
        Collective::Or => Pure::Or,
        Collective::Xor => Pure::Xor,
    };
    let total = lanes.map(|other| values[other]).reduce(|a, b| eval(combine, Type::B32, Type::B32, [a, b, 0]));
    total.unwrap_or(own) as u32
}
