//! A kernel's source, with each line's share of the instructions that were issued.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use simgpu::Waste;
use simgpu::proto::v1::Counters;

use super::{Row, colour, percent};
use crate::profile::{Gpu, numbers};
use crate::source::{Sources, short};
use crate::text::plain;

/// The most lines with counts that are shown, and how many before each.
const MAX_LINES: usize = 120;
const CONTEXT: u32 = 2;
/// A line with this share is hot. Colder ones get no remarks.
const HOT: f64 = 0.2;
const COLD: f64 = 0.02;

type Place<'a> = (Option<&'a str>, u32);

pub fn draw(gpus: &[Gpu], row: &Row, sources: &Sources) -> Markup {
    let mut counted = BTreeMap::<Place, Vec<Counters>>::new();
    for (column, (_, kernel)) in row.runs.iter().enumerate() {
        for line in &kernel.lines {
            let columns =
                counted.entry((kernel.file(line), line.line)).or_insert(vec![Counters::default(); row.runs.len()]);
            columns[column] = line.counters.unwrap_or_default();
        }
    }
    let totals: Vec<f64> =
        row.runs.iter().map(|run| run.1.counters.unwrap_or_default().inst_issued().max(1) as f64).collect();
    let heat = |place: &Place| {
        let shares = counted.get(place).into_iter().flatten().zip(&totals);
        shares.map(|(counters, total)| counters.inst_issued() as f64 / total).fold(0.0, f64::max)
    };
    let mut hottest: Vec<Place> = counted.keys().copied().collect();
    hottest.sort_by(|a, b| heat(b).total_cmp(&heat(a)));
    let around = |(file, line): Place<'_>| {
        let near = line.saturating_sub(CONTEXT)..=line.saturating_add(1);
        near.filter(|&near| near == line || sources.line(file, near).is_some()).collect::<Vec<_>>()
    };
    let mut shown = BTreeMap::<Option<&str>, BTreeSet<u32>>::new();
    hottest.into_iter().take(MAX_LINES).for_each(|place| shown.entry(place.0).or_default().extend(around(place)));

    html! {
        .scroll { table.listing {
            @for (&file, lines) in &shown {
                tr {
                    th colspan="2" { (file.map_or("PTX (compile with -lineinfo to see the source)".into(), |file| plain(&short(file)))) }
                    @for &(gpu, _) in &row.runs { th.(colour(gpu)) { "Issued on " (plain(&gpus[gpu].title)) } }
                }
                @for (index, &line) in lines.iter().enumerate() {
                    tr.hot[heat(&(file, line)) >= HOT].gap[index > 0 && !lines.contains(&(line - 1))] {
                        td.quiet { (line) }
                        td { code { (plain(sources.line(file, line).unwrap_or_default())) } }
                        @for (column, &(gpu, _)) in row.runs.iter().enumerate() {
                            td.(colour(gpu)) {
                                @if let Some(columns) = counted.get(&(file, line)) {
                                    (cell(&gpus[gpu], &columns[column], totals[column]))
                                }
                            }
                        }
                    }
                }
            }
        } }
    }
}

fn cell(gpu: &Gpu, counters: &Counters, total: f64) -> Markup {
    let issued = counters.inst_issued() as f64;
    let lanes = counters.metric("warp_nonpred_execution_efficiency").filter(|&percent| percent < 70.0);
    let details = counters.metrics().map(|metric| format!("\n{}: {}", metric.name, numbers::metric(metric)));
    html! {
        .share title={ "inst_executed: " (counters.inst_executed) @for line in details { (line) } } {
            i style={ "width:" (percent(issued, total)) } {}
            span { (numbers::percent(issued, total)) }
        }
        @if issued / total >= COLD {
            @for waste in Waste::find(gpu.card, counters) {
                small { b { (waste.name()) } (waste.measure(gpu.card, counters)) }
            }
            @if let Some(percent) = lanes { small { b { "idle lanes" } (percent.round()) "% take part" } }
        }
    }
}
