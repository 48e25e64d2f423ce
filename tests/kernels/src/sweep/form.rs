//! A `.sweep` file's forms, and the kernel that runs some of them.

use std::collections::HashMap;
use std::fmt::Write;

use super::operands::{Kind, ROWS};
use crate::answers::lines;
use crate::element::WORD;
use crate::{Argument, Launch, Result, Target};

const BLOCK: usize = 128;

/// Every form that a file's lines stand for. `<a|b>` is either, and the same choice wherever the line repeats it.
pub fn expand(text: &str) -> Vec<String> {
    let mut sets = HashMap::new();
    let mut forms = Vec::new();
    for line in lines(text) {
        match line.strip_prefix("let ").and_then(|rest| rest.split_once(" = ")) {
            Some((name, choices)) => drop(sets.insert(name, choices)),
            None => choose(line, &sets, &mut forms),
        }
    }
    forms
}

fn choose(line: &str, sets: &HashMap<&str, &str>, forms: &mut Vec<String>) {
    let Some((name, _)) = line.split_once('<').and_then(|(_, rest)| rest.split_once('>')) else {
        return forms.push(line.into());
    };
    for choice in sets.get(name).unwrap_or(&name).split('|') {
        choose(&line.replace(&format!("<{name}>"), choice), sets, forms);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Source,
    Exact,
    Approximate,
}

/// PTX with `$type` for each source, `=type` for each result, and `~type` for an approximate one.
pub struct Form<'t> {
    pub text: &'t str,
    start: &'t str,
    /// Each with the text after it.
    operands: Vec<(Role, Kind, &'t str)>,
}

/// For each of a form's results, its value in every row.
pub type Columns = Vec<Vec<u64>>;

impl<'t> Form<'t> {
    pub fn parse(text: &'t str) -> Result<Self> {
        const SIGILS: [char; 3] = ['$', '=', '~'];
        let mut pieces = text.split(SIGILS);
        let start = pieces.next().unwrap_or_default();
        let operand = |(sigil, piece): (&str, &'t str)| {
            let (name, rest) = piece.split_at(piece.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(piece.len()));
            let role = match sigil {
                "$" => Role::Source,
                "=" => Role::Exact,
                _ => Role::Approximate,
            };
            Ok((role, Kind::named(name)?, rest))
        };
        Ok(Form { text, start, operands: text.matches(SIGILS).zip(pieces).map(operand).collect::<Result<_>>()? })
    }

    fn results(&self) -> impl Iterator<Item = (Role, Kind)> {
        self.operands.iter().filter(|operand| operand.0 != Role::Source).map(|&(role, kind, _)| (role, kind))
    }

    /// Leaves of the results what every correct implementation agrees on.
    pub fn settle(&self, mut columns: Columns) -> Columns {
        for (column, (role, kind)) in columns.iter_mut().zip(self.results()) {
            for value in column {
                *value = if role == Role::Exact { kind.canonical(*value) } else { kind.class(*value) };
            }
        }
        columns
    }

    /// The form with one row's values in hexadecimal, in place of its operands.
    pub fn show(&self, columns: &Columns, row: usize) -> String {
        let (mut sources, mut results) = (0.., columns.iter());
        self.operands.iter().fold(self.start.to_owned(), |text, &(role, kind, rest)| match role {
            Role::Source => format!("{text}{:x}{rest}", kind.column(sources.next().unwrap_or_default())[row]),
            _ => format!("{text}={:x}{rest}", results.next().map_or(0, |column| column[row])),
        })
    }
}

/// Runs `forms` in one kernel, whose threads each have 8 bytes at `%global`, `%shared` and `%generic`.
pub fn run(forms: &[Form], target: &dyn Target) -> Result<Vec<Columns>> {
    let (mut body, mut sources, mut results) = (String::new(), Vec::new(), 0);
    let place = |column: usize| column * ROWS * WORD.bytes;
    for form in forms {
        let (mut before, mut code, mut after) = (String::new(), form.start.to_owned(), String::new());
        let mut position = 0;
        for (index, &(role, kind, rest)) in form.operands.iter().enumerate() {
            let (bits, is_predicate) = (kind.bits(), kind == Kind::Predicate);
            writeln!(before, ".reg .b{bits} %v{index};\n.reg .pred %p{index};")?;
            write!(code, "%{}{index}{rest}", if is_predicate { 'p' } else { 'v' })?;
            if role == Role::Source {
                let column = sources.iter().position(|&known| known == (kind, position)).unwrap_or_else(|| {
                    sources.push((kind, position));
                    sources.len() - 1
                });
                position += 1;
                writeln!(before, "ld.global.b{bits} %v{index}, [%in+{}];", place(column))?;
                if is_predicate {
                    writeln!(before, "setp.ne.b32 %p{index}, %v{index}, 0;")?;
                }
            } else {
                if is_predicate {
                    writeln!(after, "selp.b32 %v{index}, 1, 0, %p{index};")?;
                }
                // The first column is the threads' own bytes.
                results += 1;
                writeln!(after, "st.global.b{bits} [%global+{}], %v{index};", place(results))?;
            }
        }
        writeln!(body, "{{\n{before}{code}\n{after}}}")?;
    }
    let ptx = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.entry sweep(.param .u64 in, .param .u64 out) {{\n\
         .shared .align 8 .b64 cells[{BLOCK}];\n.reg .b32 %thread, %row, %shared;\n.reg .b64 %in, %global, %generic;\n\
         mov.u32 %thread, %tid.x;\nmov.u32 %row, %ctaid.x;\nmad.lo.u32 %row, %row, {BLOCK}, %thread;\n\
         mov.u32 %shared, cells;\nmad.lo.u32 %shared, %thread, 8, %shared;\n\
         cvt.u64.u32 %generic, %shared;\ncvta.shared.u64 %generic, %generic;\n\
         ld.param.u64 %in, [in];\nmad.wide.u32 %in, %row, 8, %in;\n\
         ld.param.u64 %global, [out];\nmad.wide.u32 %global, %row, 8, %global;\n{body}}}\n"
    );
    let inputs: Vec<u64> = sources.iter().flat_map(|&(kind, position)| kind.column(position)).collect();
    let arguments = vec![Argument::Buffer(WORD.encode(&inputs)), Argument::Buffer(vec![0; place(results + 1)])];
    let launch = Launch::new("sweep", [(ROWS / BLOCK) as u32, 1, 1], [BLOCK as u32, 1, 1], arguments);
    let after = target.launch(&[&ptx], &launch)?.finished()?;
    let mut columns = after[1].chunks(place(1)).skip(1).map(|column| WORD.decode(column));
    Ok(forms.iter().map(|form| columns.by_ref().take(form.results().count()).collect()).collect())
}
