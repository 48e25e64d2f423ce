//! The video instructions. Fields are extended to a width that holds every intermediate result.

use simgpu_ir::Type::{B8, B16, B32, B64};
use simgpu_ir::{Pure, Sign, Type};

use super::bits::limited;
use super::compare::Relation;
use super::integer::{field, magnitude};
use super::is_word;
use crate::ast::Operand;
use crate::error::{Problem, Result, invalid};
use crate::lower::{Expr, Site};
use crate::types::{Class, S32, Ty, U32, U64};

const S64: Ty = Ty::new(Class::Signed, B64);

/// An operand without its minus sign and its selector, and those two.
fn split<'b>(operand: &Operand<'b>) -> (Operand<'b>, bool, Option<&'b str>) {
    let (operand, negated) = if let Operand::Minus(inner) = operand { (&**inner, true) } else { (operand, false) };
    match *operand {
        Operand::Part(name, selector) => (Operand::Name(name), negated, Some(selector)),
        _ => (operand.clone(), negated, None),
    }
}

fn bad_selector(selector: &str) -> Problem {
    invalid(format!("`{selector}` selects nothing here"))
}

/// The width and the number of the field that a scalar instruction's selector names.
fn one_field(selector: Option<&str>) -> Result<(Type, u32)> {
    match selector.map(str::as_bytes) {
        None => Ok((B32, 0)),
        Some(&[_, b'b', digit @ b'0'..=b'3']) => Ok((B8, (digit - b'0').into())),
        Some(&[_, b'h', digit @ b'0'..=b'1']) => Ok((B16, (digit - b'0').into())),
        Some(_) => Err(bad_selector(selector.unwrap_or_default())),
    }
}

/// A scalar instruction's source in 64 bits, and whether it has a minus sign.
fn source<'b>(site: &Site<'_, 'b>, index: usize, ty: Ty) -> Result<(Expr<'b>, bool)> {
    let (operand, negated, selector) = split(site.operand(index)?);
    let (width, number) = one_field(selector)?;
    Ok((site.value(&operand, ty)?.piece(number * width.bits(), width).resize(B64, ty.sign()), negated))
}

/// The types of the destination and of the two sources. A comparison names none for its destination.
fn types(site: &Site) -> Result<[Ty; 3]> {
    let to = if site.name.starts_with("vset") { U32 } else { site.ty(is_word)? };
    Ok([to, site.ty(is_word)?, site.ty(is_word)?])
}

/// The main operation, on fields that have been extended to signed numbers.
fn operation<'b>(site: &Site<'_, 'b>) -> Result<impl Fn(Expr<'b>, Expr<'b>) -> Expr<'b>> {
    let name = site.name.trim_end_matches(['2', '4']);
    let relation = (name == "vset").then(|| Relation::of_integers(site, Sign::Signed)).transpose()?;
    Ok(move |a: Expr<'b>, b: Expr<'b>| match (name, relation) {
        (_, Some(relation)) => relation.holds(a, b).to(a.ty),
        ("vadd", _) => a + b,
        ("vsub", _) => a - b,
        ("vabsdiff", _) => magnitude(a - b),
        ("vmin", _) => a.binary(Pure::Min(Sign::Signed), b),
        ("vmax", _) => a.binary(Pure::Max(Sign::Signed), b),
        ("vshl", _) => a << b,
        ("vshr", _) => a.binary(Pure::Shr(Sign::Signed), b),
        // The average rounds away from zero.
        _ => {
            let sum = a + b;
            (sum + 1).unless(sum.less(Sign::Signed, 0), sum).binary(Pure::Shr(Sign::Signed), 1)
        }
    })
}

/// `into`, with `value` as its field of that `width` and `number`.
fn merge<'b>(into: Expr<'b>, value: Expr<'b>, width: Type, number: u32) -> Expr<'b> {
    let start = u64::from(number * width.bits());
    into & !(width.mask() << start) | (value & width.mask()) << start
}

pub fn scalar(site: &Site) -> Result<()> {
    let [ty, a_type, b_type] = types(site)?;
    let ((a, _), (b, _)) = (source(site, 1, a_type)?, source(site, 2, b_type)?);
    let value = operation(site)?(a, if site.name.starts_with("vsh") { limited(site, b)? } else { b });

    let (destination, _, selector) = split(site.operand(0)?);
    let (width, number) = one_field(selector)?;
    let value = if site.has(".sat") { value.clamp(S64, Ty::new(ty.class, width)) } else { value };
    let second =
        site.choice(&[(".add", Pure::Add), (".min", Pure::Min(Sign::Signed)), (".max", Pure::Max(Sign::Signed))]);
    let value = match second {
        Some(op) => value.binary(op, site.read(3, ty)?.resize(B64, ty.sign())).to(B32),
        None if selector.is_some() => merge(site.read(3, ty)?, value.to(B32), width, number),
        None => value.to(B32),
    };
    site.assign(&destination, ty, value)
}

pub fn vmad(site: &Site) -> Result<()> {
    let [_, a_type, b_type] = types(site)?;
    let ((a, a_negated), (b, b_negated)) = (source(site, 1, a_type)?, source(site, 2, b_type)?);
    let (c, c_negated, _) = split(site.operand(3)?);
    let negated = a_negated != b_negated;
    let signed = a_type == S32 || b_type == S32 || negated || c_negated;
    let (ty, wide) = if signed { (S32, S64) } else { (U32, U64) };

    let c = site.value(&c, ty)?.resize(B64, ty.sign());
    let sum = match (negated, c_negated) {
        (true, _) => c - a * b,
        (_, true) => a * b - c,
        _ => (a * b + c).offset(site.has(".po").into()),
    };
    let scaled = sum.binary(Pure::Shr(ty.sign()), site.choice(&[(".shr7", 7), (".shr15", 15)]).unwrap_or(0));
    site.write(ty, if site.has(".sat") { scaled.clamp(wide, ty) } else { scaled }.to(B32))
}

/// The digits of a selector such as `.b3210`, from the last. Each is below `limit`.
fn digits(selector: &str, limit: u32) -> Result<Vec<u32>> {
    let digits = selector.chars().skip(2).map(|digit| digit.to_digit(limit)).collect::<Option<Vec<_>>>();
    Ok(digits.ok_or_else(|| bad_selector(selector))?.into_iter().rev().collect())
}

/// The instructions on two halves or four bytes at once.
pub fn packed(site: &Site) -> Result<()> {
    let [ty, a_type, b_type] = types(site)?;
    let (count, width) = if site.name.ends_with('2') { (2, B16) } else { (4, B8) };
    let [(destination, _, mask), (a, _, a_selector), (b, _, b_selector)] =
        [0, 1, 2].map(|at| split(&site.operands[at]));
    let words = [site.value(&a, a_type)?, site.value(&b, b_type)?];
    // A selector picks among the fields of both words.
    let fields = |selector: Option<&str>, first: u32, ty: Ty| {
        let picks = selector.map_or(Ok((first..first + count).collect()), |selector| digits(selector, 2 * count))?;
        let pick = |number: u32| field(words[(number / count) as usize], width.bits(), number % count, ty.sign());
        let whole = picks.len() == count as usize;
        whole
            .then(|| picks.into_iter().map(pick).collect::<Vec<_>>())
            .ok_or_else(|| bad_selector(selector.unwrap_or("")))
    };
    let (a, b) = (fields(a_selector, 0, a_type)?, fields(b_selector, count, b_type)?);
    let written = mask.map_or(Ok((0..count).collect()), |mask| digits(mask, count))?;

    let (operation, saturates, adds) = (operation(site)?, site.has(".sat"), site.has(".add"));
    let result = (0..count).filter(|number| written.contains(number)).fold(site.read(3, ty)?, |result, number| {
        let value = operation(a[number as usize], b[number as usize]);
        let value = if saturates { value.clamp(S32, Ty::new(ty.class, width)) } else { value };
        if adds { result + value } else { merge(result, value, width, number) }
    });
    site.assign(&destination, ty, result)
}
