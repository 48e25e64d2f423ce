//! Declarations of variables and of parameters, and initial values.

use winnow::Parser;
use winnow::combinator::{alt, delimited, opt, preceded, separated, terminated};
use winnow::token::any;

use super::{Complaint, Input, Parsed, constant, deeper, eat, fail, list, name, need, next, of_kind, position};
use crate::ast::{Initial, Linkage, StateSpace, Variable};
use crate::lex::Kind;
use crate::limits;
use crate::types::{Number, PRED, Ty, U64};

pub fn state_space(directive: &str) -> Option<StateSpace> {
    Some(match directive {
        ".reg" => StateSpace::Reg,
        ".param" => StateSpace::Param,
        ".local" => StateSpace::Local,
        ".shared" => StateSpace::Shared,
        ".global" => StateSpace::Global,
        ".const" => StateSpace::Const,
        ".tex" => StateSpace::Opaque,
        _ => return None,
    })
}

/// `.space qualifiers name, name;`
pub fn declaration<'a>(input: &mut Input<'_, 'a>, linkage: Linkage) -> Parsed<Vec<Variable<'a>>> {
    let common = qualifiers(input, linkage)?;
    terminated(separated(1.., |input: &mut Input<'_, 'a>| declarator(input, &common), ","), need(";")).parse_next(input)
}

pub fn parameter<'a>(input: &mut Input<'_, 'a>) -> Parsed<Variable<'a>> {
    if !matches!(next(input), ".param" | ".reg") {
        return fail(Complaint::Expected("`.param` or `.reg`"));
    }
    let common = qualifiers(input, Linkage::Internal)?;
    declarator(input, &common)
}

/// Reads any `.attribute(...)`, and tells whether it has `.managed`.
pub fn attributes(input: &mut Input) -> Parsed<bool> {
    let attribute = terminated(of_kind(Kind::Dotted), opt(preceded("(", list(constant::literal, ")"))));
    let attributes = opt(preceded((".attribute", need("(")), list(attribute, ")"))).parse_next(input)?;
    Ok(attributes.is_some_and(|attributes| attributes.contains(&".managed")))
}

/// All that comes before the names, as a variable that has no name yet.
fn qualifiers<'a>(input: &mut Input<'_, 'a>, linkage: Linkage) -> Parsed<Variable<'a>> {
    let Some(mut space) = state_space(next(input)) else { return fail(Complaint::Expected("a declaration")) };
    any.parse_next(input)?;
    let (mut ty, mut lanes, mut align, mut managed) = (None, 1, None, false);
    // After `.ptr`, a space and an alignment describe what the parameter points to.
    let mut pointee = false;
    loop {
        managed |= attributes(input)?;
        match opt(of_kind(Kind::Dotted)).parse_next(input)? {
            None => break,
            Some(".align") if pointee => _ = alignment(input)?,
            Some(".align") => align = Some(alignment(input)?),
            Some(".ptr") => pointee = true,
            Some(".v2") => lanes = 2,
            Some(".v4") => lanes = 4,
            Some(".b128") if lanes > 1 => return fail(Complaint::Invalid("a vector has at most 128 bits")),
            Some(".b128") => (ty, lanes) = (Some(U64), 2),
            Some(".texref" | ".samplerref" | ".surfref") => (ty, space) = (Some(U64), StateSpace::Opaque),
            Some(word) if pointee && state_space(word).is_some() => {}
            Some(word) if ty.is_none() && Ty::named(word).is_some() => ty = Ty::named(word),
            Some(_) => return fail(Complaint::Invalid("this has no place in a declaration")),
        }
    }
    let Some(ty) = ty else { return fail(Complaint::Expected("a type")) };
    if ty == PRED && (space != StateSpace::Reg || lanes > 1) {
        return fail(Complaint::Invalid("only a scalar register can be a predicate"));
    }
    let (dimensions, count, initial) = Default::default();
    Ok(Variable { name: "", at: 0, linkage, space, managed, align, ty, lanes, dimensions, count, initial })
}

fn alignment(input: &mut Input) -> Parsed<u32> {
    match constant::literal(input)? {
        bytes if !bytes.is_power_of_two() => fail(Complaint::Invalid("an alignment must be a power of two")),
        bytes if bytes > limits::ALIGNMENT => fail(Complaint::OverLimit("too large an alignment", limits::ALIGNMENT)),
        bytes => Ok(bytes as u32),
    }
}

/// `name<count>` or `name[length]... = value`
fn declarator<'a>(input: &mut Input<'_, 'a>, common: &Variable<'a>) -> Parsed<Variable<'a>> {
    let mut variable = Variable { at: position(input), name: name(input)?, ..common.clone() };
    if let Some(count) = opt(delimited("<", constant::literal, need(">"))).parse_next(input)? {
        if count > limits::REGISTERS {
            return fail(Complaint::OverLimit("too many registers in one declaration", limits::REGISTERS));
        }
        variable.count = Some(count as u32);
    }
    while eat(input, "[")? {
        deeper(variable.dimensions.len() as u32)?;
        let length = alt(("]".value(0), terminated(constant::integer, need("]")))).parse_next(input)?;
        let Ok(length) = length.try_into() else { return fail(Complaint::Invalid("an array's length is negative")) };
        variable.dimensions.push(length);
    }
    if !eat(input, "=")? {
        return Ok(variable);
    }
    if variable.space == StateSpace::Opaque {
        super::skip_through(input, "}")?;
        variable.initial = Some(Initial::List(Vec::new()));
        return Ok(variable);
    }
    if !matches!(variable.space, StateSpace::Global | StateSpace::Const) {
        return fail(Complaint::Invalid("only `.global` and `.const` variables have initial values"));
    }
    variable.initial = Some(initial(input, 0)?);
    if let (Some(length @ 0), Some(Initial::List(items))) = (variable.dimensions.first_mut(), &variable.initial) {
        *length = items.len() as u64;
    }
    Ok(variable)
}

fn initial<'a>(input: &mut Input<'_, 'a>, depth: u32) -> Parsed<Initial<'a>> {
    if eat(input, "{")? {
        let depth = deeper(depth)?;
        return list(|input: &mut Input<'_, 'a>| initial(input, depth), "}").map(Initial::List).parse_next(input);
    }
    if input.get(1).is_none_or(|second| second.text != "(") || input[0].kind != Kind::Integer {
        return scalar(input, None);
    }
    // `0xFF00(value)` picks one byte.
    let mask = constant::literal(input)?;
    let Some(byte) = (0..8).find(|byte| mask == 0xff << (8 * byte)) else {
        return fail(Complaint::Invalid("a mask must select one whole byte"));
    };
    delimited("(", |input: &mut Input<'_, 'a>| scalar(input, Some(byte)), need(")")).parse_next(input)
}

fn scalar<'a>(input: &mut Input<'_, 'a>, byte: Option<u8>) -> Parsed<Initial<'a>> {
    // Global and constant addresses are generic already.
    let generic = delimited(("generic", "("), name, need(")"));
    if let Some((name, offset)) = opt((alt((generic, constant::symbol)), constant::offset)).parse_next(input)? {
        return Ok(Initial::Address { name, offset: offset.unwrap_or(0), byte });
    }
    Ok(Initial::Number(match (constant::expression(input)?, byte) {
        (Number::Integer(value, sign), Some(byte)) => Number::Integer(value >> (8 * byte) & 0xff, sign),
        (number, _) => number,
    }))
}
