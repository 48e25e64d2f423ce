//! The statements of a function.

use winnow::Parser;
use winnow::combinator::{alt, cut_err, opt, preceded, terminated};

use super::{Complaint, Input, Parsed, constant, deeper, eat, fail, linkage, list, name, need, next, of_kind};
use super::{operand, position, signature, skip_through, variable};
use crate::ast::{Instruction, Statement};
use crate::lex::Kind;
use crate::{limits, opcodes};

/// `{ statements }`
pub fn block<'a>(input: &mut Input<'_, 'a>, depth: u32) -> Parsed<Vec<Statement<'a>>> {
    need("{").parse_next(input)?;
    let depth = deeper(depth)?;
    let mut statements = Vec::new();
    while !eat(input, "}")? {
        if eat(input, ".pragma")? {
            skip_through(input, ";")?;
        } else if !eat(input, ";")? {
            statements.push(statement(input, depth)?);
        }
    }
    Ok(statements)
}

fn statement<'a>(input: &mut Input<'_, 'a>, depth: u32) -> Parsed<Statement<'a>> {
    let at = position(input);
    if let Some(label) = opt(terminated(of_kind(Kind::Name), ":")).parse_next(input)? {
        return labelled(input, label, at);
    }
    match next(input) {
        "" => fail(Complaint::Missing("}")),
        "{" => block(input, depth).map(Statement::Block),
        ".loc" => line(input),
        directive if directive.starts_with('.') => {
            let linkage = linkage(input)?;
            variable::declaration(input, linkage).map(Statement::Declare)
        }
        _ => instruction(input).map(Statement::Instruction),
    }
}

fn labelled<'a>(input: &mut Input<'_, 'a>, label: &'a str, at: u32) -> Parsed<Statement<'a>> {
    if eat(input, ".callprototype")? {
        let (_, signature) = signature(input)?;
        skip_through(input, ";")?;
        return Ok(Statement::Prototype(label, signature));
    }
    let targets = opt(preceded(alt((".branchtargets", ".calltargets")), list(name, ";"))).parse_next(input)?;
    Ok(targets.map_or(Statement::Label(label, at), |targets| Statement::Targets(label, targets)))
}

/// `.loc file line column, function_name label+offset, inlined_at file line column`
fn line<'a>(input: &mut Input<'_, 'a>) -> Parsed<Statement<'a>> {
    let place = || (constant::literal, constant::literal, constant::literal);
    let own = preceded(".loc", place()).parse_next(input)?;
    let label = alt((of_kind(Kind::Dotted), name));
    opt((",", "function_name", label, constant::offset)).parse_next(input)?;
    let inlined_at = opt(preceded((",", "inlined_at"), place())).parse_next(input)?;
    Ok(Statement::Line { place: own, inlined_at })
}

fn instruction<'a>(input: &mut Input<'_, 'a>) -> Parsed<Instruction<'a>> {
    let guard = opt(preceded("@", operand::guard)).parse_next(input)?.map(Box::new);
    let at = position(input);
    let name = cut_err(of_kind(Kind::Name)).context(Complaint::Expected("an instruction")).parse_next(input)?;
    let mut modifiers = Vec::new();
    while let Some(modifier) = opt(of_kind(Kind::Dotted)).parse_next(input)? {
        if modifiers.len() == limits::MODIFIERS {
            return fail(Complaint::OverLimit("too many modifiers", limits::MODIFIERS as u64));
        }
        modifiers.push(modifier);
    }
    let opcode = opcodes::find(name);
    let operands = match opcode {
        Some(_) if name == "call" => list(operand::of_call, ";").parse_next(input)?,
        Some(opcode) if opcode.refusal().is_none() => list(operand::operand, ";").parse_next(input)?,
        // These may have operands of any syntax, and must fail only the kernels that reach them.
        _ => skip_through(input, ";").map(|()| Vec::new())?,
    };
    Ok(Instruction { at, guard, name, opcode, modifiers, operands })
}
