//! Floating-point arithmetic. Halves are computed as singles, which hold every one of them exactly.

use simgpu_ir::{FloatCompare, Op, Pure, Round, Sign, Type};

use crate::error::Result;
use crate::lower::{Expr, Exprs, Site, join};
use crate::types::{Class, F16X2, F32, F64, Ty};

pub fn sign_bit(ty: Type) -> u64 {
    1 << (ty.bits() - 1)
}

/// The bits of the exponent, which are also those of infinity.
pub fn exponent_bits(ty: Type) -> u64 {
    match ty {
        Type::B16 => 0x7c00,
        Type::B32 => 0x7f80_0000,
        _ => 0x7ff << 52,
    }
}

/// Turns a subnormal into the zero of its sign, if `flushes`.
pub fn flush(x: Expr, flushes: bool) -> Expr {
    if flushes { x.unless((x & exponent_bits(x.ty)).equals(0), x & sign_bit(x.ty)) } else { x }
}

/// What `.sat` or `.relu` does to a result.
#[derive(Clone, Copy)]
pub struct Limit(Option<bool>);

impl Limit {
    pub fn of(site: &Site) -> Limit {
        Limit(site.choice(&[(".sat", true), (".relu", false)]))
    }

    pub fn apply(self, x: Expr) -> Expr {
        match self.0 {
            None => x,
            Some(false) => x.unless(x.binary(Pure::FCompare(FloatCompare::Le), 0), 0),
            // Each selection is one x86 maximum or minimum, and NaN becomes zero.
            Some(true) => {
                let positive = x.fgreater(0.0).select(x, 0);
                positive.fless(1.0).select(positive, 1.0)
            }
        }
    }
}

/// The numbers in a value of type `ty`: two for a pair of halves, else one.
pub fn unpack(x: Expr, ty: Ty) -> Exprs {
    if ty == F16X2 { [0, 16].map(|start| x.piece(start, Type::B16))[..].into() } else { [x][..].into() }
}

/// A number in a format that the IR computes in.
pub fn widen(x: Expr) -> Expr {
    x.reformat(x.ty.max(Type::B32), Round::Nearest)
}

/// Applies `compute` to each number of the `N` sources, with flushing and saturation around it.
pub fn map<'b, const N: usize>(
    site: &Site<'_, 'b>,
    ty: Ty,
    flushes: bool,
    compute: impl Fn([Expr<'b>; N]) -> Expr<'b>,
) -> Result<()> {
    let limit = Limit::of(site);
    let sources = site.sources::<N>(ty)?.map(|source| unpack(source, ty));
    let results = (0..sources[0].len()).map(|index| {
        let inputs = sources.each_ref().map(|numbers| widen(flush(numbers[index], flushes)));
        flush(limit.apply(compute(inputs)).reformat(sources[0][0].ty, Round::Nearest), flushes)
    });
    site.write(ty, join(&results.collect::<Exprs>(), ty.width))
}

fn is_half(ty: Ty) -> bool {
    ty.class == Class::HalfPair || ty.width == Type::B16
}

fn is_full(ty: Ty) -> bool {
    ty == F32 || ty == F64
}

/// [`map`] for `a * b`, `a / b` and `a * b + c`. With `.ftz`, a card also flushes a result that becomes normal only by
/// being rounded to a subnormal's precision. Twice the result keeps every digit, so that decides.
fn map_product<'b, const N: usize>(
    site: &Site<'_, 'b>,
    ty: Ty,
    compute: impl Fn([Expr<'b>; N]) -> Expr<'b>,
) -> Result<()> {
    if !site.flushes(ty) {
        return map(site, ty, false, compute);
    }
    let width = if is_half(ty) { Type::B16 } else { ty.width };
    let least_normal: u64 = 1 << exponent_bits(width).trailing_zeros();
    map(site, ty, true, |inputs: [Expr<'b>; N]| {
        let result = compute(inputs);
        let twice = compute(std::array::from_fn(|at| if at == 1 { inputs[at] } else { inputs[at].fadd(inputs[at]) }));
        let tiny = (twice.reformat(width, Round::Nearest) & exponent_bits(width)).below(2 * least_normal);
        result.unless(tiny, result & sign_bit(result.ty))
    })
}

/// Halves only round to nearest. A single has more than twice their digits, so rounding twice does no harm.
fn rounding(site: &Site, ty: Ty) -> Round {
    site.ignore(&[".rn"]);
    if is_half(ty) { Round::Nearest } else { site.rounding() }
}

/// `add` and `sub`.
pub fn add(site: &Site) -> Result<()> {
    let ty = site.ty(Ty::is_float)?;
    let round = rounding(site, ty);
    let op = if site.name == "add" { Pure::FAdd(round) } else { Pure::FSub(round) };
    map(site, ty, site.flushes(ty), |[a, b]| a.binary(op, b))
}

pub fn mul(site: &Site) -> Result<()> {
    let ty = site.ty(Ty::is_float)?;
    let op = Pure::FMul(rounding(site, ty));
    map_product(site, ty, |[a, b]| a.binary(op, b))
}

pub fn div(site: &Site) -> Result<()> {
    const TWO_TO_126: f32 = (1u128 << 126) as f32;
    let ty = site.ty(is_full)?;
    let op = Pure::FDiv(rounding(site, ty));
    let (approximate, full) = (site.has(".approx"), site.has(".full"));
    if approximate && ty == F32 {
        // It multiplies by a reciprocal, which is zero where it would be subnormal.
        map(site, ty, site.flushes(ty), |[a, b]| {
            a.binary(op, b.unless(b.unary(Pure::FAbs).fgreater(TWO_TO_126), b.fmul(f32::INFINITY)))
        })
    } else if full {
        map(site, ty, site.flushes(ty), |[a, b]| a.binary(op, b))
    } else {
        map_product(site, ty, |[a, b]| a.binary(op, b))
    }
}

/// `fma` and `mad`.
pub fn fma(site: &Site) -> Result<()> {
    let ty = site.ty(Ty::is_float)?;
    let op = Op::Pure(Pure::Fma(rounding(site, ty)));
    map_product(
        site,
        ty,
        |[a, b, c]| {
            if is_half(ty) { odd_sum(a.fmul(b), c) } else { site.builder.op(op, &[a, b, c], ty.width) }
        },
    )
}

/// `a + b` rounded to odd, so that rounding it again, to a half, is as rounding once.
fn odd_sum<'b>(a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    let sum = a.fadd(b);
    let b_part = sum.fsub(a);
    let error = a.fsub(sum.fsub(b_part)).fadd(b.fsub(b_part));
    let towards_zero = sum + (error ^ sum).binary(Pure::Shr(Sign::Signed), 31);
    sum.unless(error.binary(Pure::FCompare(FloatCompare::Ne), 0), towards_zero | 1)
}

/// `abs` and `neg`.
pub fn sign(site: &Site) -> Result<()> {
    let ty = site.ty(Ty::is_float)?;
    map(site, ty, site.flushes(ty), |[a]| a.unary(if site.name == "abs" { Pure::FAbs } else { Pure::FNeg }))
}

/// `min` and `max`.
pub fn extreme<'b>(site: &Site<'_, 'b>) -> Result<()> {
    let ty = site.ty(Ty::is_float)?;
    let keeps_nan = site.has(".NaN");
    let (of_sizes, mixes_signs) = (site.has(".abs"), site.has(".xorsign"));
    let pick = |a: Expr<'b>, b: Expr<'b>| {
        let [x, y] = [a, b].map(|x| if of_sizes { x.unary(Pure::FAbs) } else { x });
        let extreme = x.binary(if site.name == "min" { Pure::FMin } else { Pure::FMax }, y);
        let extreme = if mixes_signs { with_sign_of(a ^ b, extreme) } else { extreme };
        let unordered = keeps_nan.then(|| a.binary(Pure::FCompare(FloatCompare::Unordered), b));
        unordered.map_or(extreme, |unordered| extreme.unless(unordered, a.ty.mask() >> 1))
    };
    match site.operands.len() {
        3 => map(site, ty, site.flushes(ty), |[a, b]| pick(a, b)),
        _ => map(site, ty, site.flushes(ty), |[a, b, c]| pick(pick(a, b), c)),
    }
}

pub fn reciprocal(x: Expr, round: Round) -> Expr {
    x.with(1.0).binary(Pure::FDiv(round), x)
}

/// `rcp`, `sqrt` and `rsqrt`. The approximate forms are as exact as the others, but that with `.ftz` they read
/// only a double's upper word.
pub fn root(site: &Site) -> Result<()> {
    let ty = site.ty(is_full)?;
    site.ignore(&[".approx"]);
    let round = site.rounding();
    let flushes = site.flushes(ty);
    map(site, ty, flushes, |[a]| {
        let a = if flushes && ty == F64 { a & (u64::MAX << 32) } else { a };
        let root = if site.name == "rcp" { a } else { a.unary(Pure::FSqrt(round)) };
        if site.name == "sqrt" { root } else { reciprocal(root, round) }
    })
}

pub fn with_sign_of<'b>(sign: Expr<'b>, magnitude: Expr<'b>) -> Expr<'b> {
    sign & sign_bit(sign.ty) | magnitude & !sign_bit(sign.ty)
}

pub fn copysign(site: &Site) -> Result<()> {
    let ty = site.ty(is_full)?;
    let [sign, magnitude] = site.sources(ty)?;
    site.write(ty, with_sign_of(sign, magnitude))
}
