//! Literals and constant expressions, which are evaluated as they are read.

use simgpu_ir::{Compare, Pure, Sign, Type, eval};
use winnow::Parser;
use winnow::combinator::{cut_err, delimited, opt, terminated};
use winnow::token::any;

use super::{Complaint, Input, Parsed, deeper, eat, fail, need, next, of_kind};
use crate::lex::Kind;
use crate::types::{F64, Number};

/// Binary operators, from the loosest to the tightest.
const LEVELS: &[&[&str]] = &[
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// An integer with no operators around it.
pub fn literal(input: &mut Input) -> Parsed<u64> {
    let text = cut_err(of_kind(Kind::Integer)).context(Complaint::Expected("an integer")).parse_next(input)?;
    let text = text.trim_end_matches('U');
    let (digits, radix) = match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (digits, 16),
        Some(("0b" | "0B", digits)) => (digits, 2),
        _ => (text, if text.starts_with('0') { 8 } else { 10 }),
    };
    u64::from_str_radix(digits, radix).or_else(|_| fail(Complaint::Invalid("this is not a 64-bit integer")))
}

pub fn integer(input: &mut Input) -> Parsed<i64> {
    Ok(whole(expression(input)?)?.0 as i64)
}

pub fn expression(input: &mut Input) -> Parsed<Number> {
    conditional(input, 0)
}

fn whole(number: Number) -> Parsed<(u64, Sign)> {
    match number {
        Number::Integer(value, sign) => Ok((value, sign)),
        _ => fail(Complaint::Invalid("an integer is needed here")),
    }
}

fn truth(value: bool) -> Number {
    Number::Integer(value.into(), Sign::Signed)
}

fn conditional(input: &mut Input, depth: u32) -> Parsed<Number> {
    let condition = binary(input, 0, depth)?;
    if !eat(input, "?")? {
        return Ok(condition);
    }
    let then = conditional(input, deeper(depth)?)?;
    need(":").parse_next(input)?;
    let otherwise = conditional(input, deeper(depth)?)?;
    Ok(if whole(condition)?.0 != 0 { then } else { otherwise })
}

fn binary(input: &mut Input, loosest: usize, depth: u32) -> Parsed<Number> {
    let mut left = unary(input, depth)?;
    while let Some(level) = (loosest..LEVELS.len()).find(|&level| LEVELS[level].contains(&next(input))) {
        let operator = any.parse_next(input)?.text;
        left = match (left, binary(input, level + 1, deeper(depth)?)?) {
            (Number::Integer(a, a_sign), Number::Integer(b, b_sign)) => {
                on_integers(operator, (a, a_sign), (b, b_sign))?
            }
            (a, b) => on_floats(operator, f64::from_bits(a.encode(F64)), f64::from_bits(b.encode(F64)))?,
        };
    }
    Ok(left)
}

fn on_integers(operator: &str, (a, a_sign): (u64, Sign), (b, b_sign): (u64, Sign)) -> Parsed<Number> {
    let sign = if a_sign == b_sign { a_sign } else { Sign::Unsigned };
    let apply = |op, sign| Number::Integer(eval(op, Type::B64, Type::B64, [a, b, 0]), sign);
    let compare = |compare, a, b| truth(eval(Pure::Compare(compare), Type::B64, Type::B1, [a, b, 0]) != 0);
    Ok(match operator {
        "/" | "%" if b == 0 => return fail(Complaint::Invalid("division by zero in a constant expression")),
        "*" => apply(Pure::Mul, sign),
        "/" => apply(Pure::Div(sign), sign),
        "%" => apply(Pure::Rem(Sign::Unsigned), Sign::Signed),
        "+" => apply(Pure::Add, sign),
        "-" => apply(Pure::Sub, sign),
        "<<" => apply(Pure::Shl, a_sign),
        ">>" => apply(Pure::Shr(a_sign), a_sign),
        "&" => apply(Pure::And, Sign::Unsigned),
        "^" => apply(Pure::Xor, Sign::Unsigned),
        "|" => apply(Pure::Or, Sign::Unsigned),
        "<" => compare(Compare::Lt(sign), a, b),
        "<=" => compare(Compare::Le(sign), a, b),
        ">" => compare(Compare::Lt(sign), b, a),
        ">=" => compare(Compare::Le(sign), b, a),
        "==" => truth(a == b),
        "!=" => truth(a != b),
        "&&" => truth(a != 0 && b != 0),
        _ => truth(a != 0 || b != 0),
    })
}

fn on_floats(operator: &str, a: f64, b: f64) -> Parsed<Number> {
    Ok(match operator {
        "*" => Number::Double(a * b),
        "/" => Number::Double(a / b),
        "+" => Number::Double(a + b),
        "-" => Number::Double(a - b),
        "<" => truth(a < b),
        "<=" => truth(a <= b),
        ">" => truth(a > b),
        ">=" => truth(a >= b),
        "==" => truth(a == b),
        "!=" => truth(a != b),
        _ => return fail(Complaint::Invalid("this operator takes integers")),
    })
}

fn unary(input: &mut Input, depth: u32) -> Parsed<Number> {
    let operator = next(input);
    if !matches!(operator, "+" | "-" | "!" | "~" | "(") {
        return primary(input);
    }
    let depth = deeper(depth)?;
    if let Some(cast) = opt(delimited("(", of_kind(Kind::Dotted), need(")"))).parse_next(input)? {
        let sign = if cast == ".s64" { Sign::Signed } else { Sign::Unsigned };
        return Ok(Number::Integer(whole(unary(input, depth)?)?.0, sign));
    }
    any.parse_next(input)?;
    if operator == "(" {
        return terminated(|input: &mut Input| conditional(input, depth), need(")")).parse_next(input);
    }
    Ok(match (operator, unary(input, depth)?) {
        ("+", number) => number,
        ("-", Number::Integer(value, sign)) => Number::Integer(value.wrapping_neg(), sign),
        ("-", Number::Single(bits)) => Number::Single(bits ^ 1 << 31),
        ("-", Number::Double(value)) => Number::Double(-value),
        ("!", number) => truth(whole(number)?.0 == 0),
        (_, number) => Number::Integer(!whole(number)?.0, Sign::Unsigned),
    })
}

fn primary(input: &mut Input) -> Parsed<Number> {
    let text = next(input);
    let number = match input.first().map(|token| token.kind) {
        Some(Kind::Integer) => {
            let value = literal(input)?;
            let unsigned = text.ends_with('U') || i64::try_from(value).is_err();
            return Ok(Number::Integer(value, if unsigned { Sign::Unsigned } else { Sign::Signed }));
        }
        Some(Kind::FloatBits) if text.len() == 10 => u32::from_str_radix(&text[2..], 16).ok().map(Number::Single),
        Some(Kind::FloatBits) => u64::from_str_radix(&text[2..], 16).ok().map(f64::from_bits).map(Number::Double),
        Some(Kind::Decimal) => text.parse().ok().map(Number::Double),
        _ => (text == WARP_SIZE).then_some(Number::Integer(simgpu_abi::WARP.into(), Sign::Signed)),
    };
    let Some(number) = number else { return fail(Complaint::Expected("a value")) };
    any.value(number).parse_next(input)
}

/// The one name that is a constant.
const WARP_SIZE: &str = "WARP_SZ";

/// Any other name.
pub fn symbol<'a>(input: &mut Input<'_, 'a>) -> Parsed<&'a str> {
    of_kind(Kind::Name).verify(|name: &str| name != WARP_SIZE).parse_next(input)
}

/// The `+4` or `-4` that may follow a name.
pub fn offset(input: &mut Input) -> Parsed<Option<i64>> {
    matches!(next(input), "+" | "-").then(|| integer(input)).transpose()
}
