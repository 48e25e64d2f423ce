//! Findings as text, and as JSON.

use std::ffi::OsString;

use serde_json::{Value, json};
use simgpu::{Finding, FindingKind, FindingSite};

use crate::source::{Sources, short};
use crate::text;

/// The version of what `--json` writes.
const JSON_FORMAT: u32 = 1;
const MARGIN: &str = "=========";
const WIDTH: usize = 100;

/// Each kind, its name in JSON and in `--ignore`, and its title.
pub const KINDS: [(FindingKind, &str, &str); 10] = [
    (FindingKind::Fault, "fault", "fault"),
    (FindingKind::Race, "race", "race in shared memory"),
    (FindingKind::Lockstep, "lockstep", "reliance on lockstep"),
    (FindingKind::UninitialisedGlobal, "uninitialised_global", "read of uninitialised global memory"),
    (FindingKind::UninitialisedShared, "uninitialised_shared", "read of uninitialised shared memory"),
    (FindingKind::DivergentBarrier, "divergent_barrier", "barrier in divergent code"),
    (FindingKind::Deadlock, "deadlock", "deadlock"),
    (FindingKind::WarpMask, "warp_mask", "wrong warp mask"),
    (FindingKind::Leak, "leak", "memory leak"),
    (FindingKind::ApiError, "api_error", "ignored API error"),
];

pub fn names(finding: &Finding) -> (&'static str, &'static str) {
    let known = KINDS.iter().find(|kind| kind.0 == finding.kind());
    known.map_or(("other", "finding of a newer server"), |kind| (kind.1, kind.2))
}

fn source<'a>(site: &FindingSite, sources: &'a Sources) -> Option<&'a str> {
    sources.line(Some(&site.file), site.line).map(str::trim)
}

fn who_and_where(site: &FindingSite) -> String {
    let tuple = |index: &[u32]| index.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    let who = match site.thread[..] {
        [] => "the host".to_owned(),
        _ => format!("thread ({}) in block ({})", tuple(&site.thread), tuple(&site.block)),
    };
    let place = match site.frames.first() {
        _ if site.line != 0 => format!(" at {}:{}", short(&site.file), site.line),
        Some(frame) => format!(" at {}+{:#x} (compile with -g for the line)", short(&frame.object), frame.address),
        None if site.ptx_line != 0 => format!(" at PTX line {} (compile with -lineinfo for the line)", site.ptx_line),
        None => String::new(),
    };
    format!("{} by {who}{place}", site.action)
}

fn wrapped(paragraph: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in paragraph.split_whitespace() {
        match lines.last_mut().filter(|line| line.len() + word.len() < WIDTH) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(format!("  {word}")),
        }
    }
    lines
}

fn counts(findings: &[Finding]) -> [u32; 2] {
    [false, true].map(|note| findings.iter().filter(|finding| finding.note == note).count() as u32)
}

pub fn report(findings: &[Finding], sources: &Sources, sessions: u32) -> String {
    let mut lines = Vec::new();
    for finding in findings {
        let kernel = if finding.kernel.is_empty() { String::new() } else { format!(", in kernel {}", finding.kernel) };
        lines.push(format!("{}: {}{kernel}", if finding.note { "Note" } else { "Error" }, names(finding).1));
        lines.extend(wrapped(&finding.message));
        for site in &finding.sites {
            lines.push(format!("    {}", who_and_where(site)));
            lines.extend(source(site, sources).map(|text| format!("    {:>6} | {text}", site.line)));
        }
        lines.extend(wrapped(&finding.advice));
        lines.push(String::new());
    }
    lines.extend((sessions == 0).then(|| "The program used no GPU, so nothing was checked.".to_owned()));
    let [errors, notes] = counts(findings);
    let notes = if notes == 0 { String::new() } else { format!(", {}", text::count(notes, "note")) };
    lines.push(format!("ERROR SUMMARY: {}{notes}", text::count(errors, "error")));
    lines.iter().map(|line| format!("{MARGIN} {}", text::plain(line)).trim_end().to_owned() + "\n").collect()
}

pub fn json(command: &[OsString], findings: &[Finding], sources: &Sources) -> String {
    let unless_empty =
        |value: Value| if [json!(""), json!(0), json!([])].contains(&value) { Value::Null } else { value };
    let site = |site: &FindingSite| {
        json!({
            "action": site.action,
            "block": unless_empty(json!(site.block)),
            "thread": unless_empty(json!(site.thread)),
            "file": unless_empty(json!(site.file)),
            "line": unless_empty(json!(site.line)),
            "ptx_line": unless_empty(json!(site.ptx_line)),
            "source": source(site, sources),
        })
    };
    let finding = |finding: &Finding| {
        json!({
            "kind": names(finding).0,
            "severity": if finding.note { "note" } else { "error" },
            "kernel": unless_empty(json!(finding.kernel)),
            "address": finding.address.map(|address| format!("{address:#x}")),
            "message": finding.message,
            "advice": finding.advice,
            "sites": finding.sites.iter().map(site).collect::<Vec<_>>(),
        })
    };
    let command: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
    let ([errors, notes], findings) = (counts(findings), findings.iter().map(finding).collect::<Vec<_>>());
    let all =
        json!({"format": JSON_FORMAT, "command": command, "errors": errors, "notes": notes, "findings": findings});
    text::json(&all, true) + "\n"
}
