//! Runs each form of an instruction on a thousand operands, and holds the results to a card's.
//!
//! A record has a line for each form: a digest of all its results and then one row of them, or `refused`.
//! `NAME.differences` has, under their reasons, the lines that simgpu gives in place of the card's.

mod form;
mod operands;

use std::collections::BTreeSet;

pub use form::expand;
use form::{Columns, Form};
use operands::ROWS;

use crate::answers::{self, Kept, digest};
use crate::element::WORD;
use crate::{Result, Target, all_passed};

const REFUSED: &str = "refused";
/// Forms in one kernel.
const BATCH: usize = 48;

fn summary(form: &Form, columns: &Columns) -> String {
    // The rows at the end have random operands.
    let row = ROWS - 1 - digest(form.text.as_bytes()) as usize % (ROWS / 4);
    format!("{:08x} {}", digest(&WORD.encode(&columns.concat())) as u32, form.show(columns, row))
}

fn alone(form: &Form, target: &dyn Target) -> Result<Columns> {
    Ok(form.settle(form::run(std::slice::from_ref(form), target)?.remove(0)))
}

/// A form's line of the record.
pub fn record(text: &str, card: &dyn Target) -> Result<String> {
    let form = Form::parse(text)?;
    match alone(&form, card) {
        Ok(columns) => Ok(summary(&form, &columns)),
        Err(error) if error.to_string().contains("ptxas") => Ok(format!("{REFUSED} {text}")),
        Err(error) => Err(format!("{text}: {error}").into()),
    }
}

/// Holds `target` to the lines that were recorded for the sweep `text`, or to their known `differences`.
pub fn check(text: &str, recorded: &str, differences: &str, target: &dyn Target) -> Result<()> {
    let (texts, lines) = (expand(text), answers::lines(recorded).collect::<Vec<_>>());
    if texts.len() != lines.len() {
        return Err(format!("{} forms have {} answers: run `scripts/record`", texts.len(), lines.len()).into());
    }
    let (texts, lines): (Vec<_>, Vec<_>) = texts.iter().zip(lines).filter(|pair| !pair.1.starts_with(REFUSED)).unzip();
    let forms = texts.iter().map(|text| Form::parse(text)).collect::<Result<Vec<_>>>()?;
    let mut unused: BTreeSet<&str> = answers::lines(differences).collect();
    let mut failures = Vec::new();
    for (forms, lines) in forms.chunks(BATCH).zip(lines.chunks(BATCH)) {
        let mut together = form::run(forms, target).map(Vec::into_iter);
        for (form, &line) in forms.iter().zip(lines) {
            // If the batch failed, this finds the form at fault.
            let columns = together.as_mut().ok().and_then(Iterator::next);
            match columns.map_or_else(|| alone(form, target), |columns| Ok(form.settle(columns))) {
                Ok(columns) if summary(form, &columns) == line => {}
                Ok(columns) if unused.remove(summary(form, &columns).as_str()) => {}
                Ok(columns) => failures.push(explain(form, &columns, line)),
                Err(error) => failures.push(format!("{}\n    {error}", form.text)),
            }
        }
        if let (Err(error), true) = (together, failures.is_empty()) {
            return Err(error);
        }
    }
    failures.extend(unused.iter().map(|line| format!("no longer a difference: {line}")));
    all_passed(failures)
}

/// Names the rows that differ, on a machine that has kept the card's whole answers.
fn explain(form: &Form, got: &Columns, line: &str) -> String {
    let Ok(wanted) = alone(form, &Kept::new(None)) else {
        return format!("{}\n    gave {}\n    not  {line}", form.text, summary(form, got));
    };
    let differs = |row: &usize| got.iter().zip(&wanted).any(|(got, wanted)| got[*row] != wanted[*row]);
    let rows: Vec<usize> = (0..ROWS).filter(differs).collect();
    let shown = rows.iter().step_by(rows.len().div_ceil(4).max(1));
    shown.fold(format!("{} differs in {} rows", form.text, rows.len()), |text, &row| {
        let results = got.iter().map(|column| format!(" {:x}", column[row])).collect::<String>();
        format!("{text}\n    {} gave{results}", form.show(&wanted, row))
    })
}
