//! Logic, shifts and bit fields. With constant positions and selectors, each formula folds to its simple form.

use simgpu_ir::Type::{B32, B64};
use simgpu_ir::{Pure, Sign};

use super::{is_wide, is_word};
use crate::ast::Operand;
use crate::error::{Result, invalid};
use crate::lower::{Arg, Expr, Site};
use crate::types::{PRED, Ty, U32};

/// `and`, `or` and `xor`.
pub fn logic(site: &Site) -> Result<()> {
    let ty = site.ty(|ty| ty.is_integer() || ty == PRED)?;
    let [a, b] = site.sources(ty)?;
    let value = match site.name {
        "and" => a & b,
        "or" => a | b,
        _ => a ^ b,
    };
    site.write(ty, value)
}

/// `not` and `cnot`.
pub fn not(site: &Site) -> Result<()> {
    let ty = site.ty(|ty| ty.is_integer() || (ty == PRED && site.name == "not"))?;
    let [a] = site.sources(ty)?;
    site.write(ty, if site.name == "not" { !a } else { a.equals(0).to(ty.width) })
}

pub fn lop3(site: &Site) -> Result<()> {
    let ty = site.ty(is_word)?;
    let Operand::Number(table) = site.operand(4)? else { return Err(invalid("`lop3` needs a constant table")) };
    let inputs = site.sources::<3>(ty)?;
    site.write(ty, truth_table(table.encode(U32) & 0xff, &inputs).value(inputs[0]))
}

#[derive(Clone, Copy)]
enum Bits<'b> {
    All(bool),
    Of(Expr<'b>),
}

impl<'b> Bits<'b> {
    fn value(self, like: Expr<'b>) -> Expr<'b> {
        match self {
            Bits::All(set) => like.with(if set { u64::MAX } else { 0 }),
            Bits::Of(value) => value,
        }
    }
}

/// The function of `inputs` that `table` lists. Its upper half is for the first input being set.
fn truth_table<'b>(table: u64, inputs: &[Expr<'b>]) -> Bits<'b> {
    let [x, ref rest @ ..] = *inputs else { return Bits::All(table != 0) };
    let half = 1 << rest.len();
    let (high, low) = (table >> half, table & ((1 << half) - 1));
    let clear = truth_table(low, rest);
    if high == low {
        return clear;
    }
    if high + low == (1 << half) - 1 {
        return Bits::Of(x ^ clear.value(x));
    }
    Bits::Of(match (truth_table(high, rest), clear) {
        (set, Bits::All(false)) => x & set.value(x),
        (Bits::All(true), clear) => x | clear.value(x),
        (set, clear) => x & set.value(x) | !x & clear.value(x),
    })
}

/// `shl` and `shr`.
pub fn shift(site: &Site) -> Result<()> {
    let ty = site.ty(Ty::is_integer)?;
    let amount = site.read(2, U32)?;
    let amount = if ty.width < B32 { amount.at_most(32) } else { amount };
    let op = if site.name == "shl" { Pure::Shl } else { Pure::Shr(ty.sign()) };
    site.write(ty, site.read(1, ty)?.binary(op, amount.to(ty.width)))
}

/// An amount of at most 32, as `.clamp` or `.wrap` makes it.
pub fn limited<'b>(site: &Site, amount: Expr<'b>) -> Result<Expr<'b>> {
    Ok(if site.one_of(&[(".clamp", true), (".wrap", false)])? { amount.at_most(32) } else { amount & 31 })
}

pub fn shf(site: &Site) -> Result<()> {
    let ty = site.ty(is_word)?;
    let [low, high, amount] = site.sources(ty)?;
    let amount = limited(site, amount)?;
    let rest = amount.with(32) - amount;
    let left = site.one_of(&[(".l", true), (".r", false)])?;
    site.write(ty, if left { high << amount | low >> rest } else { high << rest | low >> amount })
}

/// `popc` and `clz`.
pub fn count(site: &Site) -> Result<()> {
    let [a] = site.sources(site.ty(is_wide)?)?;
    site.write(U32, a.unary(if site.name == "popc" { Pure::CountOnes } else { Pure::LeadingZeros }).to(B32))
}

pub fn brev(site: &Site) -> Result<()> {
    let ty = site.ty(is_wide)?;
    site.write(ty, site.read(1, ty)?.unary(Pure::ReverseBits))
}

pub fn bfind(site: &Site) -> Result<()> {
    let ty = site.ty(is_wide)?;
    let top = u64::from(ty.width.bits() - 1);
    let [a] = site.sources(ty)?;
    let a = if ty.sign() == Sign::Signed { a ^ a.binary(Pure::Shr(Sign::Signed), top) } else { a };
    let zeros = a.unary(Pure::LeadingZeros).to(B32);
    site.write(U32, if site.has(".shiftamt") { zeros.unless(a.equals(0), u64::MAX) } else { zeros.with(top) - zeros })
}

/// Finds the n-th set bit by bisection. A search downwards is one upwards in the reversed mask.
pub fn fns(site: &Site) -> Result<()> {
    let ty = site.ty(is_word)?;
    let [mask, base, offset] = site.sources(ty)?;
    let down = offset.less(Sign::Signed, 0);
    let mirror = |bit| (down.select(mask.with(31), 0)) ^ bit;
    let reach = offset.equals(0).select(mask.with(1), u64::MAX) << mirror(base);
    let mask = mask.unless(down, mask.unary(Pure::ReverseBits)) & reach;

    let wanted = super::integer::magnitude(offset).binary(Pure::Max(Sign::Unsigned), 1);
    let found = [16, 8, 4, 2, 1].into_iter().fold(mask.with(0), |bit, step| {
        let further = bit + step;
        bit.unless((mask & low_bits(mask, further)).unary(Pure::CountOnes).below(wanted), further)
    });
    site.write(ty, mirror(found).unless(mask.unary(Pure::CountOnes).below(wanted), u64::MAX))
}

/// `count` ones, in a value of the type of `like`.
fn low_bits<'b>(like: Expr<'b>, count: impl Arg<'b>) -> Expr<'b> {
    !(like.with(u64::MAX) << count)
}

/// The low `count` bits of `value`, extended.
fn extend<'b>(value: Expr<'b>, count: Expr<'b>, sign: Sign) -> Expr<'b> {
    if sign == Sign::Unsigned {
        return value & low_bits(value, count);
    }
    let width = u64::from(value.ty.bits());
    let spare = value.with(width) - count.at_most(width);
    (value << spare).binary(Pure::Shr(sign), spare)
}

/// The position and the length of a field, which are the operands from `first`.
fn field<'b>(site: &Site<'_, 'b>, first: usize, ty: Ty) -> Result<[Expr<'b>; 2]> {
    Ok([site.read(first, U32)?, site.read(first + 1, U32)?].map(|operand| (operand & 0xff).to(ty.width)))
}

pub fn bfe(site: &Site) -> Result<()> {
    let ty = site.ty(is_wide)?;
    let [position, length] = field(site, 2, ty)?;
    site.write(ty, extend(site.read(1, ty)?.binary(Pure::Shr(ty.sign()), position), length, ty.sign()))
}

pub fn bfi(site: &Site) -> Result<()> {
    let ty = site.ty(is_wide)?;
    let ([insert, into], [position, length]) = (site.sources(ty)?, field(site, 3, ty)?);
    let mask = low_bits(into, length) << position;
    site.write(ty, into & !mask | insert << position & mask)
}

pub fn bmsk(site: &Site) -> Result<()> {
    let ty = site.ty(is_word)?;
    let [position, length] = site.sources(ty)?;
    let wraps = site.one_of(&[(".clamp", false), (".wrap", true)])?;
    let [position, length] = [position, length].map(|operand| if wraps { operand & 31 } else { operand });
    site.write(ty, low_bits(length, length) << position)
}

pub fn szext(site: &Site) -> Result<()> {
    let ty = site.ty(is_word)?;
    let [a, count] = site.sources(ty)?;
    site.write(ty, extend(a, limited(site, count)?, ty.sign()))
}

/// The selectors that each mode of `prmt` means by 3, 2, 1 and 0.
const PERMUTATIONS: [(&str, u64); 6] = [
    (".f4e", 0x6543_5432_4321_3210),
    (".b4e", 0x0123_7012_6701_5670),
    (".rc8", 0x3333_2222_1111_0000),
    (".ecl", 0x3333_3222_3211_3210),
    (".ecr", 0x3210_2210_1110_0000),
    (".rc16", 0x3232_1010_3232_1010),
];

pub fn prmt(site: &Site) -> Result<()> {
    let ty = site.ty(is_word)?;
    let [a, b, c] = site.sources(ty)?;
    let from_table = |table| (site.builder.constant(B64, table) >> ((c & 3) << 4).to(B64)).to(B32);
    let selectors = site.choice(&PERMUTATIONS).map_or(c, from_table);
    let byte = |index: u64| {
        let selector = selectors >> (4 * index);
        let byte = (selector & 4).equals(0).select(a, b) >> ((selector & 3) << 3);
        let sign = (byte << 24).binary(Pure::Shr(Sign::Signed), 31);
        ((selector & 8).equals(0).select(byte, sign) & 0xff) << (8 * index)
    };
    site.write(ty, byte(0) | byte(1) | byte(2) | byte(3))
}
