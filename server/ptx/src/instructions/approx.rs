//! The transcendental instructions, as minimax polynomials in fused multiply-adds: the same bits on every CPU.

use std::f32::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E};

use simgpu_ir::{Pure, Round, Sign};

use super::float::{flush, map, reciprocal, with_sign_of};
use crate::error::Result;
use crate::lower::{Expr, Site};
use crate::types::{F32, F64, Ty};

/// Adding this rounds a small number to a whole one, and leaves that in the low bits of the sum.
const ROUNDER: f32 = 12_582_912.0;
const TWO_TO_24: f32 = 16_777_216.0;

/// 2^x on [-1/2, 1/2].
const EXP2: [f32; 7] = [1.0, LN_2, 0.240_226_48, 0.055_503_325, 0.009_618_437, 0.001_339_887_5, 0.000_153_533_59];
/// log2(1 + x) / x, for 1 + x within a factor of √2 of 1.
const LOG2: [f32; 8] =
    [1.442_694_8, -0.721_357_15, 0.480_939_44, -0.360_087_2, 0.286_707_66, -0.250_069_64, 0.236_889_03, -0.145_741_04];
/// sin(x) / x and cos(x) on [-π/2, π/2], in powers of x².
const SIN: [f32; 5] = [1.0, -0.166_666_57, 0.008_333_016, -0.000_198_065_43, 2.599_893_6e-6];
const COS: [f32; 5] = [1.0, -0.499_999_3, 0.041_663_98, -0.001_385_585_9, 2.319_273_6e-5];
/// tanh(x) / x near zero, in powers of x².
const TANH: [f32; 3] = [1.0, -1.0 / 3.0, 2.0 / 15.0];
/// Their sum is π. Both are positive, which keeps the sign of a zero.
const PI_PARTS: [f32; 2] = [3.141_592_5, 1.509_958e-7];

/// The coefficients go from the lowest power up.
pub(super) fn polynomial<'b, const N: usize>(x: Expr<'b>, coefficients: [f32; N]) -> Expr<'b> {
    coefficients[..N - 1].iter().rfold(x.with(coefficients[N - 1]), |sum, &coefficient| sum.fma(x, coefficient))
}

fn approximate(site: &Site, fits: fn(Ty) -> bool) -> Result<(Ty, bool)> {
    site.ignore(&[".approx"]);
    let ty = site.ty(fits)?;
    Ok((ty, site.flushes(ty)))
}

fn is_narrow(ty: Ty) -> bool {
    ty.is_float() && ty != F64
}

/// 2^x, but zero where that is subnormal.
fn exp2(x: Expr) -> Expr {
    let rounded = x.fadd(ROUNDER);
    let power = polynomial(x.fsub(rounded.fsub(ROUNDER)), EXP2) + (rounded << 23);
    // Adding infinity keeps a NaN.
    x.fless(128.0).select(power.unless(x.fless(-126.0), 0), x.fadd(f32::INFINITY))
}

pub fn ex2(site: &Site) -> Result<()> {
    let (ty, flushes) = approximate(site, is_narrow)?;
    if ty != F32 || flushes {
        return map(site, ty, flushes && ty != F32, |[x]| exp2(x));
    }
    map(site, ty, false, |[x]| {
        let tiny = x.fless(-126.0);
        let power = exp2(x.unless(tiny, x.fadd(24.0)));
        power.unless(tiny, power.fmul(1.0 / TWO_TO_24))
    })
}

/// log2(x), where a subnormal counts as zero.
pub(super) fn log2(x: Expr) -> Expr {
    let exponent = (x - u64::from(FRAC_1_SQRT_2.to_bits())).binary(Pure::Shr(Sign::Signed), 23);
    let fraction = (x - (exponent << 23)).fsub(1.0);
    let log = fraction.fma(polynomial(fraction, LOG2), exponent.unary(Pure::IntToFloat(Sign::Signed, Round::Nearest)));
    let not_positive = x.fgreater(-f32::MIN_POSITIVE).select(x.with(f32::NEG_INFINITY), f32::NAN);
    x.fless(f32::INFINITY).select(log.unless(x.fless(f32::MIN_POSITIVE), not_positive), x)
}

pub fn lg2(site: &Site) -> Result<()> {
    let (ty, flushes) = approximate(site, |ty| ty == F32)?;
    map(site, ty, false, |[x]| {
        if flushes {
            return log2(x);
        }
        let tiny = x.fless(f32::MIN_POSITIVE);
        let log = log2(x.unless(tiny, x.fmul(TWO_TO_24)));
        log.unless(tiny, log.fsub(24.0))
    })
}

/// `sin` and `cos`.
pub fn sin_cos(site: &Site) -> Result<()> {
    let (ty, flushes) = approximate(site, |ty| ty == F32)?;
    map(site, ty, false, |[x]| {
        let rounded = x.fma(FRAC_1_PI, ROUNDER);
        let half_turns = rounded.fsub(ROUNDER);
        let rest = PI_PARTS.iter().fold(x, |rest, part| half_turns.fma(-part, rest));
        // Far from zero the reduction fails. No accuracy is promised there, but the result stays a sine of something.
        let rest = rest.unless(rest.unary(Pure::FAbs).fgreater(1.75), 0);
        let square = rest.fmul(rest);
        let value = match site.name {
            "sin" => flush(rest.fmul(polynomial(square, SIN)), flushes),
            _ => polynomial(square, COS),
        };
        value ^ rounded << 31
    })
}

pub fn tanh(site: &Site) -> Result<()> {
    let (ty, _) = approximate(site, is_narrow)?;
    map(site, ty, false, |[x]| {
        let size = x.unary(Pure::FAbs);
        let far = reciprocal(exp2(size.fmul(2.0 * LOG2_E)).fadd(1.0), Round::Nearest).fma(-2.0, 1.0);
        size.fless(0.25).select(x.fmul(polynomial(x.fmul(x), TANH)), with_sign_of(x, far))
    })
}
