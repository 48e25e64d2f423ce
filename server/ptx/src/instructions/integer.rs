//! Integer arithmetic.

use simgpu_ir::{Pure, Sign, Type};

use super::is_word;
use crate::error::Result;
use crate::lower::{Expr, Site};
use crate::types::{Class, S32, Ty};

/// `add`, `sub`, `addc` and `subc`.
pub fn add(site: &Site) -> Result<()> {
    let ty = site.ty(Ty::is_integer)?;
    let [a, b] = site.sources(ty)?;
    site.write(ty, accumulate(site, ty, if site.name.starts_with("add") { Pure::Add } else { Pure::Sub }, a, b))
}

/// Adds or subtracts, with the saturation or the carries that the instruction asks for.
fn accumulate<'b>(site: &Site<'_, 'b>, ty: Ty, op: Pure, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    let plain = a.binary(op, b);
    if ty == S32 && site.has(".sat") {
        let overflow = (a ^ plain) & if op == Pure::Add { b ^ plain } else { a ^ b };
        let limit = a.binary(Pure::Shr(Sign::Signed), 31) ^ i32::MAX as u64;
        return plain.unless(overflow.less(Sign::Signed, 0), limit);
    }
    // Cards subtract by adding the complement, so the flag is set when there is no borrow. The manual does not
    // say so, but nvcc's 128-bit division reads the flag of a `subc.cc` with `addc`.
    let flag = |carry: Expr<'b>| if op == Pure::Add { carry } else { !carry };
    let carried = site.name.ends_with('c').then(|| plain.binary(op, flag(site.body.carry).to(a.ty)));
    if site.has(".cc") {
        let wrapped = |from: Expr<'b>, to: Expr<'b>| if op == Pure::Add { to.below(from) } else { from.below(to) };
        let carry = wrapped(a, plain);
        site.update(site.body.carry, flag(carried.map_or(carry, |carried| carry | wrapped(plain, carried))));
    }
    carried.unwrap_or(plain)
}

/// The part of the product of the first two sources that `.lo`, `.hi` or `.wide` selects, and its type.
fn product<'b>(site: &Site<'_, 'b>) -> Result<(Ty, Expr<'b>)> {
    let short = site.name.ends_with("24");
    let ty = site.ty(if short { is_word } else { Ty::is_integer })?;
    let sign = ty.sign();
    let [a, b] = site.sources(ty)?.map(|x| if short { (x << 8).binary(Pure::Shr(sign), 8) } else { x });
    let double = if ty.width == Type::B16 { Type::B32 } else { Type::B64 };
    let whole = || a.resize(double, sign) * b.resize(double, sign);
    Ok(if matches!(ty.width, Type::B16 | Type::B32) && !short && site.has(".wide") {
        (Ty::new(ty.class, double), whole())
    } else if !site.has(".hi") {
        site.ignore(&[".lo"]);
        (ty, a * b)
    } else if short {
        (ty, whole().piece(16, Type::B32))
    } else {
        (ty, a.binary(Pure::MulHi(sign), b))
    })
}

/// `mul` and `mul24`.
pub fn mul(site: &Site) -> Result<()> {
    let (ty, product) = product(site)?;
    site.write(ty, product)
}

/// `mad`, `madc` and `mad24`.
pub fn mad(site: &Site) -> Result<()> {
    let (ty, product) = product(site)?;
    site.write(ty, accumulate(site, ty, Pure::Add, product, site.read(3, ty)?))
}

/// `div` and `rem`.
pub fn div(site: &Site) -> Result<()> {
    let ty = site.ty(Ty::is_integer)?;
    let [a, b] = site.sources(ty)?;
    site.write(ty, a.binary(if site.name == "div" { Pure::Div(ty.sign()) } else { Pure::Rem(ty.sign()) }, b))
}

/// `abs` and `neg`.
pub fn sign(site: &Site) -> Result<()> {
    let ty = site.ty(|ty| ty.class == Class::Signed)?;
    let [a] = site.sources(ty)?;
    site.write(ty, if site.name == "neg" { -a } else { magnitude(a) })
}

pub fn magnitude(a: Expr) -> Expr {
    a.binary(Pure::Max(Sign::Signed), -a)
}

/// `min` and `max`.
pub fn extreme(site: &Site) -> Result<()> {
    let ty = site.ty(|ty| ty.is_integer() && site.operands.len() == 3)?;
    let [a, b] = site.sources(ty)?;
    let extreme = a.binary(if site.name == "min" { Pure::Min(ty.sign()) } else { Pure::Max(ty.sign()) }, b);
    site.write(ty, if site.has(".relu") { extreme.binary(Pure::Max(ty.sign()), 0) } else { extreme })
}

pub fn sad(site: &Site) -> Result<()> {
    let ty = site.ty(Ty::is_integer)?;
    let [a, b, c] = site.sources(ty)?;
    site.write(ty, c + (a.binary(Pure::Max(ty.sign()), b) - a.binary(Pure::Min(ty.sign()), b)))
}

/// `dp4a` and `dp2a`.
pub fn dot(site: &Site) -> Result<()> {
    let (a_type, b_type) = (site.ty(is_word)?, site.ty(is_word)?);
    let [a, b, c] = site.sources(a_type)?;
    let (count, first) = if site.name == "dp4a" { (4, 0) } else { (2, site.one_of(&[(".lo", 0), (".hi", 2)])?) };
    let term = |index| field(a, 32 / count, index, a_type.sign()) * field(b, 8, first + index, b_type.sign());
    site.write(a_type, (0..count).fold(c, |sum, index| sum + term(index)))
}

/// Field number `index` of a word that is cut into fields of `bits`, extended to a word.
pub fn field(word: Expr, bits: u32, index: u32, sign: Sign) -> Expr {
    (word << u64::from(32 - bits * (index + 1))).binary(Pure::Shr(sign), u64::from(32 - bits))
}
