//! IEEE 754 arithmetic on bits: the host's own when rounding to nearest, software for the directed modes.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert};

use crate::{FloatCompare, Round, Sign, Type};

fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

/// A single or a double as a double, which is exact.
fn widen(ty: Type, bits: u64) -> f64 {
    if ty == Type::B32 { single(bits).into() } else { f64::from_bits(bits) }
}

fn narrow(ty: Type, value: f64) -> u64 {
    if ty == Type::B32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

fn mode(round: Round) -> rustc_apfloat::Round {
    match round {
        Round::Nearest => rustc_apfloat::Round::NearestTiesToEven,
        Round::Zero => rustc_apfloat::Round::TowardZero,
        Round::Down => rustc_apfloat::Round::TowardNegative,
        Round::Up => rustc_apfloat::Round::TowardPositive,
    }
}

/// Defines an operation from its native expression and the software method that takes a rounding mode.
macro_rules! arithmetic {
    ($($name:ident($a:ident $(, $rest:ident)*) = $native:expr, $soft:ident;)*) => {$(
        pub fn $name(ty: Type, round: Round, $a: u64 $(, $rest: u64)*) -> u64 {
            fn soft<F: Float>(round: Round, $a: u64 $(, $rest: u64)*) -> u64 {
                F::from_bits($a.into()).$soft($(F::from_bits($rest.into()),)* mode(round)).value.to_bits() as u64
            }
            match (ty, round) {
                (Type::B32, Round::Nearest) => {
                    let ($a $(, $rest)*) = (single($a) $(, single($rest))*);
                    $native.to_bits().into()
                }
                (_, Round::Nearest) => {
                    let ($a $(, $rest)*) = (f64::from_bits($a) $(, f64::from_bits($rest))*);
                    $native.to_bits()
                }
                (Type::B32, _) => soft::<Single>(round, $a $(, $rest)*),
                _ => soft::<Double>(round, $a $(, $rest)*),
            }
        }
    )*};
}

arithmetic! {
    add(a, b) = a + b, add_r;
    sub(a, b) = a - b, sub_r;
    mul(a, b) = a * b, mul_r;
    div(a, b) = a / b, div_r;
    fma(a, b, c) = a.mul_add(b, c), mul_add_r;
}

/// Any format as a quad, which is exact.
fn quad(ty: Type, bits: u64) -> Quad {
    match ty {
        Type::B16 => Half::from_bits(bits.into()).convert(&mut false).value,
        Type::B32 => Single::from_bits(bits.into()).convert(&mut false).value,
        _ => Double::from_bits(bits.into()).convert(&mut false).value,
    }
}

fn round_quad(ty: Type, round: Round, value: Quad) -> u64 {
    fn to<F: Float>(round: Round, value: Quad) -> u64
    where
        Quad: FloatConvert<F>,
    {
        value.convert_r(mode(round), &mut false).value.to_bits() as u64
    }
    match ty {
        Type::B16 => to::<Half>(round, value),
        Type::B32 => to::<Single>(round, value),
        _ => to::<Double>(round, value),
    }
}

pub fn sqrt(ty: Type, round: Round, a: u64) -> u64 {
    let nearest = if ty == Type::B32 { single(a).sqrt().to_bits().into() } else { f64::from_bits(a).sqrt().to_bits() };
    if round == Round::Nearest {
        return nearest;
    }
    // A quad holds the square exactly, so it tells on which side of the true root the nearest one lies.
    let root = quad(ty, nearest);
    match ((root * root).value.partial_cmp(&quad(ty, a)), round) {
        (Some(Ordering::Less), Round::Up) => nearest + 1,
        (Some(Ordering::Greater), Round::Down | Round::Zero) => nearest - 1,
        _ => nearest,
    }
}

/// The minimum when `wanted` is `Less`, the maximum when it is `Greater`.
pub fn extreme(ty: Type, wanted: Ordering, a: u64, b: u64) -> u64 {
    let (x, y) = (widen(ty, a), widen(ty, b));
    if y.is_nan() || (!x.is_nan() && x.total_cmp(&y) == wanted) { a } else { b }
}

pub fn compare(ty: Type, compare: FloatCompare, a: u64, b: u64) -> bool {
    let order = widen(ty, a).partial_cmp(&widen(ty, b));
    match compare {
        FloatCompare::Eq => order.is_some_and(Ordering::is_eq),
        FloatCompare::Ne => order.is_some_and(Ordering::is_ne),
        FloatCompare::Lt => order.is_some_and(Ordering::is_lt),
        FloatCompare::Le => order.is_some_and(Ordering::is_le),
        FloatCompare::Unordered => order.is_none(),
    }
}

pub fn whole(ty: Type, round: Round, a: u64) -> u64 {
    let value = widen(ty, a);
    let whole = match round {
        Round::Nearest => value.round_ties_even(),
        Round::Zero => value.trunc(),
        Round::Down => value.floor(),
        Round::Up => value.ceil(),
    };
    narrow(ty, whole)
}

pub fn convert(from: Type, to: Type, round: Round, a: u64) -> u64 {
    match (from, to, round) {
        (Type::B32, Type::B64, _) | (Type::B64, Type::B32, Round::Nearest) => narrow(to, widen(from, a)),
        _ => round_quad(to, round, quad(from, a)),
    }
}

pub fn to_int(from: Type, to: Type, sign: Sign, a: u64) -> u64 {
    let value = widen(from, a);
    match (to, sign) {
        (Type::B32, Sign::Unsigned) => (value as u32).into(),
        (Type::B32, Sign::Signed) => value as i32 as u64,
        (_, Sign::Unsigned) => value as u64,
        (_, Sign::Signed) => value as i64 as u64,
    }
}

pub fn from_int(to: Type, round: Round, value: i128) -> u64 {
    match (to, round, i64::try_from(value)) {
        (Type::B32, Round::Nearest, Ok(value)) => (value as f32).to_bits().into(),
        (Type::B32, Round::Nearest, Err(_)) => (value as u64 as f32).to_bits().into(),
        (_, Round::Nearest, Ok(value)) => (value as f64).to_bits(),
        (_, Round::Nearest, Err(_)) => (value as u64 as f64).to_bits(),
        _ => round_quad(to, round, Quad::from_i128(value).value),
    }
}
