//! `cvt`.

use simgpu_ir::{Pure, Round, Sign, Type};

use super::float::{Limit, flush, sign_bit, widen};
use super::{is_data, is_word};
use crate::error::Result;
use crate::lower::{Expr, Site, join};
use crate::types::{Class, F16, F32, S32, Ty, U32};

const BF16: Ty = Ty::new(Class::Brain, Type::B16);

pub fn cvt(site: &Site) -> Result<()> {
    if site.has(".pack") {
        return pack(site);
    }
    let to = site.ty(is_data)?;
    let from = site.ty(|ty| ty.is_integer() || ty.class == Class::Float || ty == BF16)?;
    let element = match to.class {
        Class::HalfPair => F16,
        Class::BrainPair => BF16,
        _ => to,
    };
    let count = if element == to { 1 } else { 2 };
    if site.operands.len() != 1 + count || (element == BF16 && from != F32) {
        return Err(site.refuse("is not supported for these types and operands"));
    }
    let conversion = Conversion::of(site, from, element);
    // The first source of a pair goes to its upper half.
    let converted = (1..=count).rev().map(|index| Ok(conversion.apply(site.read(index, from)?)));
    site.write(to, join(&converted.collect::<Result<Vec<_>>>()?, to.width))
}

struct Conversion {
    from: Ty,
    to: Ty,
    round: Round,
    /// How to round to a whole number.
    whole: Option<Round>,
    flushes: bool,
    clamps: bool,
    limit: Limit,
}

impl Conversion {
    fn of(site: &Site, from: Ty, to: Ty) -> Self {
        let wholes = [(".rni", Round::Nearest), (".rzi", Round::Zero), (".rmi", Round::Down), (".rpi", Round::Up)];
        let round = if to == BF16 { site.choice(&[(".rn", Round::Nearest), (".rz", Round::Zero)]) } else { None };
        Conversion {
            from,
            to,
            round: if to == BF16 { round.unwrap_or(Round::Nearest) } else { site.rounding() },
            whole: site.choice(&wholes),
            flushes: site.flushes(F32),
            clamps: to.is_integer() && site.has(".sat"),
            limit: Limit::of(site),
        }
    }

    fn apply<'b>(&self, x: Expr<'b>) -> Expr<'b> {
        let Conversion { from, to, round, .. } = *self;
        if from.is_integer() {
            let sign = from.sign();
            if to.is_integer() {
                return if self.clamps { x.clamp(from, to) } else { x }.resize(to.width, sign);
            }
            // What a single cannot hold exactly is beyond a half's range, so rounding twice does no harm.
            let x = x.resize(x.ty.max(Type::B32), sign);
            return self.finish(x.convert(Pure::IntToFloat(sign, round), to.width.max(Type::B32)));
        }
        let x = if from == BF16 { x.placed(16, Type::B32) } else { x };
        let x = widen(flush(x, self.flushes && x.ty == Type::B32));
        match self.whole {
            None | Some(Round::Zero) if to.is_integer() => to_integer(x, to),
            Some(whole) if to.is_integer() => to_integer(x.unary(Pure::FRound(whole)), to),
            Some(whole) => self.finish(x.unary(Pure::FRound(whole))),
            None => self.finish(x),
        }
    }

    /// Limits a single or a double, and rounds it to the destination's format.
    fn finish<'b>(&self, x: Expr<'b>) -> Expr<'b> {
        let x = self.limit.apply(x);
        if self.to != BF16 {
            // Only a double narrows to a subnormal single.
            let flushes = self.flushes && self.to == F32 && x.ty == Type::B64;
            return flush(x.reformat(self.to.width, self.round), flushes);
        }
        let rounded = if self.round == Round::Nearest { x + 0x7fff + (x >> 16 & 1) } else { x };
        rounded.piece(16, Type::B16).unless(x.is_nan(), 0x7fff)
    }
}

/// Truncates and saturates.
fn to_integer(x: Expr, to: Ty) -> Expr {
    let wide = Ty::new(to.class, to.width.max(Type::B32));
    let value = x.convert(Pure::FloatToInt(to.sign()), wide.width).clamp(wide, to).to(to.width);
    // NaN gives zero only where neither type has 64 bits.
    if x.ty.max(to.width) == Type::B64 { value.unless(x.is_nan(), sign_bit(to.width)) } else { value }
}

/// `cvt.pack.sat`: two saturated integers, shifted in below a third operand.
fn pack(site: &Site) -> Result<()> {
    site.ignore(&[".sat"]);
    let (sign, bits) = site.one_of(&[
        (".u16", (Sign::Unsigned, 16)),
        (".s16", (Sign::Signed, 16)),
        (".u8", (Sign::Unsigned, 8)),
        (".s8", (Sign::Signed, 8)),
        (".u4", (Sign::Unsigned, 4)),
        (".s4", (Sign::Signed, 4)),
        (".u2", (Sign::Unsigned, 2)),
        (".s2", (Sign::Signed, 2u64)),
    ])?;
    let mask = (1 << bits) - 1;
    let (low, high) = if sign == Sign::Signed { (!(mask >> 1), mask >> 1) } else { (0, mask) };
    let sources = site.sources(site.ty(|ty| ty == S32)?)?;
    let [a, b] = sources.map(|x| x.binary(Pure::Max(Sign::Signed), low).binary(Pure::Min(Sign::Signed), high) & mask);
    let pair = a << bits | b;
    site.write(U32, if bits == 16 { pair } else { site.read(3, site.ty(is_word)?)? << (2 * bits) | pair })
}
