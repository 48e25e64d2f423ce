//! Tokens to a syntax tree. The grammar needs little lookahead, so an error is final and names what was expected.

mod body;
mod constant;
mod operand;
mod variable;

use winnow::combinator::{alt, cut_err, opt, peek, preceded, repeat, separated, terminated};
use winnow::error::{ContextError, ErrMode};
use winnow::stream::TokenSlice;
use winnow::token::{any, take_till};
use winnow::{ModalParser, Parser};

use crate::ast::{Alias, Function, Linkage, Signature, Unit, Variable};
use crate::error::{Error, Problem, Result, invalid, over_limit, unsupported};
use crate::lex::{self, Kind, Token};
use crate::limits;
use crate::source::Source;

type Input<'t, 'a> = TokenSlice<'t, Token<'a>>;
type Failure = ContextError<Complaint>;
type Parsed<T> = winnow::ModalResult<T, Failure>;

#[derive(Clone, Copy, Debug)]
enum Complaint {
    Missing(&'static str),
    Expected(&'static str),
    /// The rest are about the token just read.
    Invalid(&'static str),
    Unsupported(&'static str),
    OverLimit(&'static str, u64),
}

/// Every location holds its file's name, so only the end of a longer one is kept.
const PATH_BYTES: usize = 256;

pub fn units<'a>(sources: &'a [Source<'a>]) -> Result<Vec<Unit<'a>>, Error> {
    let mut room = limits::TOKENS;
    sources.iter().map(|source| unit(source, &mut room).map_err(|problem| source.explain(problem))).collect()
}

fn unit<'a>(source: &'a Source<'a>, room: &mut usize) -> Result<Unit<'a>> {
    let tokens = lex::tokens(source.text, room)?;
    let mut input = TokenSlice::new(&tokens);
    let (files, variables, functions, aliases) = Default::default();
    let mut unit = Unit { source, target: 0, files, variables, functions, aliases };
    match module(&mut input, &mut unit) {
        Ok(()) => Ok(unit),
        Err(failure) => Err(problem(failure, &tokens, tokens.len() - input.len())),
    }
}

fn problem(failure: ErrMode<Failure>, tokens: &[Token], next: usize) -> Problem {
    let complaint = failure.into_inner().ok().and_then(|failure| failure.context().next().copied());
    let previous = tokens.get(next.saturating_sub(1)).map_or(0, |token| token.at);
    let expected = |what: &str| match tokens.get(next) {
        Some(token) => invalid(format!("expected {what}, found `{}`", token.text)).at(token.at),
        None => invalid(format!("expected {what}, but the text ends")).at(previous),
    };
    match complaint.unwrap_or(Complaint::Expected("something else")) {
        Complaint::Missing(token) => expected(&format!("`{token}`")),
        Complaint::Expected(what) => expected(what),
        Complaint::Invalid(message) => invalid(message).at(previous),
        Complaint::Unsupported(message) => unsupported(message).at(previous),
        Complaint::OverLimit(what, limit) => over_limit(what, limit).at(previous),
    }
}

fn fail<T>(complaint: Complaint) -> Parsed<T> {
    let mut failure = ContextError::new();
    failure.push(complaint);
    Err(ErrMode::Cut(failure))
}

/// `depth`, one level further in.
fn deeper(depth: u32) -> Parsed<u32> {
    if depth < limits::NESTING { Ok(depth + 1) } else { fail(Complaint::OverLimit("nested too deeply", depth.into())) }
}

/// A token that must come next.
fn need<'t, 'a: 't>(token: &'static str) -> impl ModalParser<Input<'t, 'a>, (), Failure> {
    cut_err(token.void()).context(Complaint::Missing(token))
}

/// Takes the next token if it is `token`.
fn eat(input: &mut Input, token: &'static str) -> Parsed<bool> {
    Ok(opt(token).parse_next(input)?.is_some())
}

fn of_kind<'t, 'a: 't>(kind: Kind) -> impl ModalParser<Input<'t, 'a>, &'a str, Failure> {
    any.verify_map(move |token: &Token<'a>| (token.kind == kind).then_some(token.text))
}

fn name<'a>(input: &mut Input<'_, 'a>) -> Parsed<&'a str> {
    cut_err(of_kind(Kind::Name)).context(Complaint::Expected("a name")).parse_next(input)
}

/// The text of the next token, which stays unread. It is empty at the end.
fn next<'a>(input: &Input<'_, 'a>) -> &'a str {
    input.first().map_or("", |token| token.text)
}

fn position(input: &Input) -> u32 {
    input.first().map_or(0, |token| token.at)
}

/// Items between commas, up to and including `close`.
fn list<'t, 'a: 't, T>(
    item: impl ModalParser<Input<'t, 'a>, T, Failure>,
    close: &'static str,
) -> impl ModalParser<Input<'t, 'a>, Vec<T>, Failure> {
    alt((close.map(|_| Vec::new()), terminated(separated(1.., item, ","), need(close))))
}

/// Skips up to and including `close`.
fn skip_through(input: &mut Input, close: &'static str) -> Parsed<()> {
    preceded(take_till(0.., |token: &Token| token.text == close), need(close)).parse_next(input)
}

fn module<'a>(input: &mut Input<'_, 'a>, unit: &mut Unit<'a>) -> Parsed<()> {
    let version = cut_err((".version", of_kind(Kind::Decimal)));
    version.context(Complaint::Expected("PTX, which starts with `.version` and a number")).parse_next(input)?;
    cut_err(peek(".target")).context(Complaint::Missing(".target")).parse_next(input)?;
    while !input.is_empty() {
        directive(input, unit)?;
    }
    Ok(())
}

fn directive<'a>(input: &mut Input<'_, 'a>, unit: &mut Unit<'a>) -> Parsed<()> {
    if eat(input, ".target")? {
        let names: Vec<&str> = separated(1.., name, ",").parse_next(input)?;
        let number = |name: &str| name.split_once('_')?.1.trim_end_matches(char::is_alphabetic).parse().ok();
        unit.target = names.into_iter().find_map(number).unwrap_or(unit.target);
    } else if eat(input, ".address_size")? {
        if constant::literal(input)? != 64 {
            return fail(Complaint::Unsupported("only 64-bit addresses are supported: compile with `-m64`"));
        }
    } else if eat(input, ".file")? {
        let index = constant::literal(input)?;
        // clang may give a directory before the name, and nvcc a time and a size after it.
        let path = cut_err(repeat(1.., of_kind(Kind::Text)).fold(|| "", |_, last| last));
        let path = path.context(Complaint::Expected("a file name")).parse_next(input)?;
        let path = path.trim_matches('"');
        unit.files.insert(index, &path[path.ceil_char_boundary(path.len().saturating_sub(PATH_BYTES))..]);
        repeat::<_, _, (), _, _>(0.., preceded(",", constant::literal)).parse_next(input)?;
    } else if eat(input, ".section")? {
        skip_through(input, "}")?;
    } else if eat(input, ".pragma")? {
        skip_through(input, ";")?;
    } else if eat(input, ".alias")? {
        let at = position(input);
        let (name, _, target, _) = (name, need(","), name, need(";")).parse_next(input)?;
        unit.aliases.push(Alias { name, target, at });
    } else {
        let linkage = linkage(input)?;
        match next(input) {
            ".entry" | ".func" => unit.functions.push(function(input, linkage)?),
            _ => unit.variables.extend(variable::declaration(input, linkage)?),
        }
    }
    Ok(())
}

fn linkage(input: &mut Input) -> Parsed<Linkage> {
    let weak = alt((".weak", ".common")).value(Linkage::Weak);
    let linkage = opt(alt((".extern".value(Linkage::Extern), ".visible".value(Linkage::Visible), weak)));
    linkage.map(|linkage| linkage.unwrap_or(Linkage::Internal)).parse_next(input)
}

/// `(results) name (parameters)`, where either list may be absent.
fn signature<'a>(input: &mut Input<'_, 'a>) -> Parsed<(&'a str, Signature<'a>)> {
    let parameters = || opt(preceded("(", list(variable::parameter, ")"))).map(Option::unwrap_or_default);
    let (results, name, params) = (parameters(), name, parameters()).parse_next(input)?;
    if results.iter().any(|result| result.size() == 0) {
        return fail(Complaint::Invalid("a result needs a size"));
    }
    for list in [&results, &params] {
        if !fits(list) {
            return fail(Complaint::OverLimit("too many bytes of parameters", limits::PARAM_BYTES));
        }
    }
    Ok((name, Signature { results, params }))
}

fn fits(params: &[Variable]) -> bool {
    let place = |end: u64, param: &Variable| {
        let end = end.next_multiple_of(param.alignment().into()).saturating_add(param.size());
        (end <= limits::PARAM_BYTES).then_some(end)
    };
    params.iter().try_fold(0, place).is_some()
}

/// What may follow a signature. All but the first two guide code generation or clusters, and change no result.
const TUNING: &[&str] = &[
    ".maxntid",
    ".reqntid",
    ".maxnreg",
    ".minnctapersm",
    ".maxnctapersm",
    ".noreturn",
    ".pragma",
    ".abi_preserve",
    ".abi_preserve_control",
    ".explicitcluster",
    ".maxclusterrank",
    ".reqnctapercluster",
    ".blocksareclusters",
];

fn function<'a>(input: &mut Input<'_, 'a>, linkage: Linkage) -> Parsed<Function<'a>> {
    let at = position(input);
    let is_kernel = alt((".entry".value(true), ".func".value(false))).parse_next(input)?;
    variable::attributes(input)?;
    let (name, signature) = signature(input)?;
    let (mut max_threads, mut required_block) = (None, None);
    while let Some(directive) = opt(of_kind(Kind::Dotted).verify(|text| TUNING.contains(&text))).parse_next(input)? {
        if directive == ".pragma" {
            skip_through(input, ";")?;
            continue;
        }
        let sizes: Vec<u64> =
            separated(0..=3, preceded(peek(of_kind(Kind::Integer)), constant::literal), ",").parse_next(input)?;
        let shape = [0, 1, 2].map(|axis| sizes.get(axis).map_or(1, |&size| size.try_into().unwrap_or(u32::MAX)));
        match directive {
            ".maxntid" => max_threads = shape.into_iter().reduce(u32::saturating_mul),
            ".reqntid" => required_block = Some(shape),
            _ => {}
        }
    }
    // Early compilers end a declaration with no semicolon.
    let declared = eat(input, ";")? || next(input).starts_with('.');
    let body = if declared { None } else { Some(body::block(input, 0)?) };
    Ok(Function { name, at, linkage, is_kernel, signature, max_threads, required_block, body })
}
