//! One unit's text, and diagnostics that point into it.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::error::{Error, Problem};

/// How much of a line a diagnostic shows on each side of the place, and how much of its message.
const CONTEXT_BYTES: usize = 100;
const MESSAGE_BYTES: usize = 2000;

#[derive(Debug)]
pub struct Source<'a> {
    pub text: &'a str,
    line_starts: Vec<u32>,
}

impl<'a> Source<'a> {
    pub fn new(text: &'a str) -> Self {
        let after_breaks = text.match_indices('\n').map(|(at, _)| at as u32 + 1);
        Source { text, line_starts: std::iter::once(0).chain(after_breaks).collect() }
    }

    /// The number of the line that holds a byte offset, from 1.
    pub fn line(&self, at: u32) -> u32 {
        self.line_starts.partition_point(|&start| start <= at) as u32
    }

    /// Renders `problem` with the line that it is on.
    pub fn explain(&self, problem: Problem) -> Error {
        let Some(at) = problem.at else { return problem.into() };
        let (line, at) = (self.line(at) as usize, at as usize);
        let start = self.text.ceil_char_boundary(at.saturating_sub(CONTEXT_BYTES));
        let start = start.max(self.line_starts[line - 1] as usize);
        let rest = &self.text[at..self.text.floor_char_boundary(at + CONTEXT_BYTES)];
        let rest = rest.lines().next().unwrap_or_default();
        let word = rest.find([' ', '\t', ',', ';']).filter(|&length| length > 0).unwrap_or(rest.len());

        let mark = AnnotationKind::Primary.span(at - start..at - start + word);
        let snippet = Snippet::source(&self.text[start..at + rest.len()]).line_start(line).annotation(mark);
        let message = &problem.message[..problem.message.floor_char_boundary(MESSAGE_BYTES)];
        let report = Level::ERROR.no_name().primary_title(format!("PTX line {line}: {message}")).element(snippet);
        Problem { message: Renderer::plain().render(&[report]), ..problem }.into()
    }
}
