//! The operands of instructions.

use winnow::Parser;
use winnow::combinator::{alt, delimited, opt, peek, preceded};

use super::constant::{self, symbol};
use super::{Input, Parsed, list, name, need, next, of_kind};
use crate::ast::Operand;
use crate::lex::Kind;

pub fn operand<'a>(input: &mut Input<'_, 'a>) -> Parsed<Operand<'a>> {
    if next(input) == "[" {
        let image = preceded(("[", peek((symbol, ","))), list(value, "]")).map(Operand::Image);
        return alt((image, delimited("[", address, need("]")))).parse_next(input);
    }
    let (first, second) = (value, opt(preceded("|", scalar))).parse_next(input)?;
    Ok(match second {
        Some(second) => Operand::Pair(Box::new([first, second])),
        None => first,
    })
}

fn value<'a>(input: &mut Input<'_, 'a>) -> Parsed<Operand<'a>> {
    match next(input) {
        "{" => preceded("{", list(scalar, "}")).map(Operand::Vector).parse_next(input),
        _ => scalar(input),
    }
}

/// In a call, parentheses hold a list and not an expression.
pub fn of_call<'a>(input: &mut Input<'_, 'a>) -> Parsed<Operand<'a>> {
    alt((preceded("(", list(scalar, ")")).map(Operand::List), scalar)).parse_next(input)
}

/// What follows `@`.
pub fn guard<'a>(input: &mut Input<'_, 'a>) -> Parsed<Operand<'a>> {
    let not = preceded("!", name).map(|name| Operand::Not(Box::new(Operand::Name(name))));
    alt((not, name.map(Operand::Name))).parse_next(input)
}

fn address<'a>(input: &mut Input<'_, 'a>) -> Parsed<Operand<'a>> {
    let based = (symbol, constant::offset).map(|(base, offset)| Operand::Address(Some(base), offset.unwrap_or(0)));
    alt((based, constant::integer.map(|address| Operand::Address(None, address)))).parse_next(input)
}

fn scalar<'a>(input: &mut Input<'_, 'a>) -> Parsed<Operand<'a>> {
    let not = preceded("!", named).map(|operand| Operand::Not(Box::new(operand)));
    let minus = preceded("-", named).map(|operand| Operand::Minus(Box::new(operand)));
    alt((named, not, minus, constant::expression.map(Operand::Number))).parse_next(input)
}

fn named<'a>(input: &mut Input<'_, 'a>) -> Parsed<Operand<'a>> {
    let name = symbol(input)?;
    if let Some(offset) = constant::offset(input)? {
        return Ok(Operand::Offset(name, offset));
    }
    let part = of_kind(Kind::Dotted).map(|part| Operand::Part(name, part));
    let element = delimited("[", constant::integer, need("]")).map(|index| Operand::Element(name, index));
    Ok(opt(alt((part, element))).parse_next(input)?.unwrap_or(Operand::Name(name)))
}
