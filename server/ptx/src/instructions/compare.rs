//! Comparison and selection.

use simgpu_ir::{Compare, FloatCompare, Pure, Sign, Type};

use super::float::{exponent_bits, flush, sign_bit, unpack, widen};
use super::is_data;
use crate::error::Result;
use crate::lower::{Expr, Exprs, Site, join};
use crate::types::{F32, F64, Number, PRED, S32, Ty};

/// A comparison operator, as a primitive whose operands may be swapped and whose answer may be negated.
#[derive(Clone, Copy)]
pub struct Relation {
    op: Pure,
    swapped: bool,
    negated: bool,
}

impl Relation {
    pub fn of_integers(site: &Site, sign: Sign) -> Result<Relation> {
        let relation = |compare, swapped| Relation { op: Pure::Compare(compare), swapped, negated: false };
        site.one_of(&[
            (".eq", relation(Compare::Eq, false)),
            (".ne", relation(Compare::Ne, false)),
            (".lt", relation(Compare::Lt(sign), false)),
            (".le", relation(Compare::Le(sign), false)),
            (".gt", relation(Compare::Lt(sign), true)),
            (".ge", relation(Compare::Le(sign), true)),
            (".lo", relation(Compare::Lt(Sign::Unsigned), false)),
            (".ls", relation(Compare::Le(Sign::Unsigned), false)),
            (".hi", relation(Compare::Lt(Sign::Unsigned), true)),
            (".hs", relation(Compare::Le(Sign::Unsigned), true)),
        ])
    }

    fn of_floats(site: &Site) -> Result<Relation> {
        let is = |compare, swapped| Relation { op: Pure::FCompare(compare), swapped, negated: false };
        let not = |compare, swapped| Relation { negated: true, ..is(compare, swapped) };
        site.one_of(&[
            (".eq", is(FloatCompare::Eq, false)),
            (".ne", is(FloatCompare::Ne, false)),
            (".lt", is(FloatCompare::Lt, false)),
            (".le", is(FloatCompare::Le, false)),
            (".gt", is(FloatCompare::Lt, true)),
            (".ge", is(FloatCompare::Le, true)),
            (".nan", is(FloatCompare::Unordered, false)),
            (".equ", not(FloatCompare::Ne, false)),
            (".neu", not(FloatCompare::Eq, false)),
            (".ltu", not(FloatCompare::Le, true)),
            (".leu", not(FloatCompare::Lt, true)),
            (".gtu", not(FloatCompare::Le, false)),
            (".geu", not(FloatCompare::Lt, false)),
            (".num", not(FloatCompare::Unordered, false)),
        ])
    }

    pub fn holds<'b>(self, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
        let answer = if self.swapped { b.binary(self.op, a) } else { a.binary(self.op, b) };
        if self.negated { !answer } else { answer }
    }
}

/// Compares the first two sources: one answer, or two for pairs of halves.
fn answers<'b>(site: &Site<'_, 'b>) -> Result<Exprs<'b>> {
    let ty = site.ty(|ty| ty.is_integer() || ty.is_float())?;
    let [a, b] = site.sources(ty)?;
    let flushes = site.flushes(ty);
    if ty.is_integer() {
        return Ok([Relation::of_integers(site, ty.sign())?.holds(a, b)][..].into());
    }
    let relation = Relation::of_floats(site)?;
    let number = |x| widen(flush(x, flushes));
    Ok(unpack(a, ty).into_iter().zip(unpack(b, ty)).map(|(a, b)| relation.holds(number(a), number(b))).collect())
}

/// What combines an answer with the fourth operand, if there is one.
fn combiner<'b>(site: &Site<'_, 'b>) -> Result<impl Fn(Expr<'b>) -> Expr<'b>> {
    let mut with = None;
    if site.operands.len() == 4 {
        with =
            Some((site.one_of(&[(".and", Pure::And), (".or", Pure::Or), (".xor", Pure::Xor)])?, site.read(3, PRED)?));
    }
    Ok(move |answer: Expr<'b>| with.map_or(answer, |(op, other)| answer.binary(op, other)))
}

pub fn setp(site: &Site) -> Result<()> {
    let (answers, combine) = (answers(site)?, combiner(site)?);
    site.write_pair(PRED, combine(answers[0]), || combine(answers.get(1).copied().unwrap_or_else(|| !answers[0])))
}

pub fn set(site: &Site) -> Result<()> {
    let ty = site.ty(|ty| (ty.is_integer() || ty.is_float()) && matches!(ty.width, Type::B16 | Type::B32))?;
    let (answers, combine) = (answers(site)?, combiner(site)?);
    let width = if answers.len() == 2 { Type::B16 } else { ty.width };
    let yes =
        site.builder.constant(width, if ty.is_float() { Number::Double(1.0).encode(Ty::bits(width)) } else { !0 });
    site.write(ty, join(&answers.iter().map(|&answer| combine(answer).select(yes, 0)).collect::<Exprs>(), ty.width))
}

pub fn selp(site: &Site) -> Result<()> {
    let ty = site.ty(is_data)?;
    let [a, b] = site.sources(ty)?;
    site.write(ty, site.read(3, PRED)?.select(a, b))
}

pub fn slct(site: &Site) -> Result<()> {
    let (ty, test) = (site.ty(is_data)?, site.ty(|ty| ty == S32 || ty == F32)?);
    let ([a, b], c) = (site.sources(ty)?, site.read(3, test)?);
    let (op, c) = match test {
        S32 => (Pure::Compare(Compare::Le(Sign::Signed)), c),
        _ => (Pure::FCompare(FloatCompare::Le), flush(c, site.flushes(F32))),
    };
    site.write(ty, c.with(0).binary(op, c).select(a, b))
}

pub fn testp(site: &Site) -> Result<()> {
    let ty = site.ty(|ty| ty == F32 || ty == F64)?;
    let size = site.read(1, ty)? & !sign_bit(ty.width);
    let infinity = exponent_bits(ty.width);
    let least_normal = infinity & infinity.wrapping_neg();
    // The range of magnitudes in each class. The manual counts zero as normal.
    let (start, end, or_zero) = site.one_of(&[
        (".finite", (0, infinity, false)),
        (".infinite", (infinity, infinity + 1, false)),
        (".number", (0, infinity + 1, false)),
        (".notanumber", (infinity + 1, sign_bit(ty.width), false)),
        (".normal", (least_normal, infinity, true)),
        (".subnormal", (1, least_normal, false)),
    ])?;
    let within = (size - start).below(end - start);
    site.write(PRED, if or_zero { within | size.equals(0) } else { within })
}
