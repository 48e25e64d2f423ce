//! `simgpu check`.

mod host;
mod show;

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::PossibleValuesParser;
use simgpu::proto::v1::notice;
use simgpu::{Finding, FindingKind, Observe, Report};

use crate::run::Run;
use crate::source::Sources;

const HEADING: &str = "Report";
/// What it ends with if it finds an error in a program that succeeds.
const FOUND_ERRORS: i32 = 1;

#[derive(Args)]
pub struct Check {
    /// Also write the findings as JSON
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    json: Option<PathBuf>,

    /// Leave out these kinds of finding
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', help_heading = HEADING)]
    #[arg(value_parser = PossibleValuesParser::new(show::KINDS.map(|kind| kind.1)))]
    ignore: Vec<String>,

    #[command(flatten)]
    run: Run,
}

impl Check {
    pub fn run(self) -> Result<ExitStatus> {
        self.json.iter().try_for_each(|path| self.run.can_write(path))?;
        let mut program = self.run.program()?.with_host_lines();
        let (mut findings, mut sessions) = (Vec::<Finding>::new(), 0);
        let observe = Observe { check: true, ..Observe::default() };
        let status = self.run.observed(&mut program, observe, |report| match report {
            Report::Session(_) => sessions += 1,
            Report::Notice(notice::Kind::Finding(it)) if it.withdrawn => findings.retain(|old| old.sites != it.sites),
            Report::Notice(notice::Kind::Finding(finding)) => findings.push(*finding),
            Report::Notice(_) => {}
        })?;
        // The executable has the lines of the host's calls.
        let findings = host::resolve(findings);
        drop(program);

        let sources = Sources::of(findings.iter().flat_map(|it| &it.sites).map(|site| site.file.as_str()));
        let wanted = |finding: &Finding| !self.ignore.iter().any(|kind| kind == show::names(finding).0);
        let mut shown = Vec::new();
        findings.iter().filter_map(|it| judge(it, &sources)).filter(wanted).for_each(|it| add(&mut shown, it));

        if let Some(path) = &self.json {
            let json = show::json(&self.run.command, &shown, &sources);
            std::fs::write(path, json).with_context(|| format!("cannot write {}", path.display()))?;
        }
        // The program's stdout is the program's alone.
        if status.success() || sessions > 0 {
            io::stderr().write_all(show::report(&shown, &sources, sessions).as_bytes())?;
        }
        let failed = status.success() && shown.iter().any(|finding| !finding.note);
        Ok(if failed { ExitStatus::from_raw(FOUND_ERRORS << 8) } else { status })
    }
}

/// Several processes, or several stacks, may come to one site.
fn add(shown: &mut Vec<Finding>, new: Finding) {
    let lines = |it: &Finding| {
        let sites = it.sites.iter().filter(|site| site.action != "branch");
        sites.map(|site| (site.line != 0).then(|| (site.file.clone(), site.line))).collect::<Option<Vec<_>>>()
    };
    let own = lines(&new);
    match shown.iter_mut().find(|old| old.kind == new.kind && (**old == new || own.is_some() && lines(old) == own)) {
        Some(old) if new.kind() == FindingKind::Leak => old.message += &format!(", and {}", new.message),
        Some(_) => {}
        None => shown.push(new),
    }
}

/// `if (i >= n) return;` before a barrier is right, and `if (i < n) { ... }` around one is not, but the two compile to
/// the same code. Threads that end early in a kernel with no `return` have done the second.
fn judge(finding: &Finding, sources: &Sources) -> Option<Finding> {
    if finding.kind() != FindingKind::EarlyExit {
        return Some(finding.clone());
    }
    let site = finding.sites.first()?;
    let line = |number| sources.line(Some(&site.file), number).map(|text| text.split("//").next().unwrap_or(text));
    let starts_function = |text: &str| text.contains("__global__") || text.contains("__device__");
    let first = (1..=site.line).rev().find(|&number| line(number).is_some_and(starts_function))?;
    let (mut depth, mut body) = (0, String::new());
    for c in (first..).map_while(line).flat_map(|text| text.chars().chain(['\n'])) {
        depth += i32::from(c == '{') - i32::from(c == '}');
        body.push(c);
        if c == '}' && depth == 0 {
            break;
        }
    }
    let holds_barrier = first as usize + body.lines().count() > site.line as usize;
    // A macro that stands as a statement may hide a `return`.
    let is_macro = |text: &str| text.trim_start().chars().take(3).filter(char::is_ascii_uppercase).count() == 3;
    let may_leave = ["return", "exit", "goto"].iter().any(|word| body.contains(word)) || body.lines().any(is_macro);
    (line(first)?.contains("__global__") && holds_barrier && !may_leave).then(|| Finding {
        kind: FindingKind::DivergentBarrier.into(),
        note: false,
        ..finding.clone()
    })
}
