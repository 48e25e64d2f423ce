//! The report as one page, which needs no script and fetches nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::chart::{Axis, Line, draw};
use crate::report::{GroupReport, Point, Report, latency_text};
use crate::resources::MEASURES;

fn plain(value: f64) -> String {
    ((value * 1e4).round() / 1e4).to_string()
}

const TIME: Axis = Axis { logarithmic: false, show: |seconds| format!("{} s", plain(seconds)) };
const COUNT: Axis = Axis { logarithmic: false, show: plain };
const MEGABYTES: Axis = Axis { logarithmic: false, show: |bytes| format!("{} MB", plain(bytes / 1e6)) };
const LATENCY: Axis = Axis { logarithmic: true, show: latency_text };
/// By how rare a latency is: one in 10, in 100, and so on.
const PERCENTILE: Axis = Axis { logarithmic: true, show: |rarity| format!("{}%", plain(100.0 - 100.0 / rarity)) };

impl Report {
    pub fn html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { "simgpu loadtest: " (self.scenario) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    h1 { "simgpu loadtest: " (self.scenario) }
                    p { (self.description) }
                    p.summary.failed[!self.passed] { (self.summary()) }
                    @for (headings, rows) in self.tables() { (table(&headings, &rows)) }
                    div.charts { (self.charts()) }
                }
            }
        };
        page.into_string()
    }

    fn charts(&self) -> Markup {
        let lines = |suffix: &str, dashed, points: &dyn Fn(&GroupReport) -> Vec<[f64; 2]>| {
            let active = self.groups.iter().enumerate().filter(|(_, group)| group.operations + group.error_count() > 0);
            let line = |(colour, group): (_, &GroupReport)| Line {
                name: format!("{}{suffix}", group.name),
                colour,
                dashed,
                points: points(group),
            };
            active.map(line).collect::<Vec<_>>()
        };
        let over_time = |suffix, dashed, value: fn(&Point) -> Option<f64>| {
            lines(suffix, dashed, &|group| group.timeline.iter().filter_map(|p| Some([p.seconds, value(p)?])).collect())
        };
        let mut latencies = over_time(" p50", false, |point| point.p50_ms);
        latencies.extend(over_time(" p99", true, |point| point.p99_ms));
        let percentiles = lines("", false, &|group| {
            let point = |percent: f64, ms| [(100.0 / (100.0 - percent)).min(1e4), ms];
            group.latency.iter().filter(|p| p.percent < 100.0).map(|p| point(p.percent, p.ms)).collect()
        });
        let held = |wanted: bool| {
            let measures = MEASURES.into_iter().filter(|(.., bytes)| *bytes == wanted).enumerate();
            let points =
                |measure: fn(&_) -> u64| self.resources.iter().map(|s| [s.seconds, measure(s) as f64]).collect();
            let line = |(colour, (name, measure, _)): (_, (&str, _, _))| Line {
                name: name.to_owned(),
                colour,
                dashed: false,
                points: points(measure),
            };
            measures.map(line).collect()
        };
        html! {
            (draw("Operations each second", &TIME, &COUNT, over_time("", false, |point| Some(point.throughput))))
            (draw("Latency", &TIME, &LATENCY, latencies))
            (draw("Latency by percentile", &PERCENTILE, &LATENCY, percentiles))
            @if self.groups.iter().any(|group| group.error_count() > 0) {
                (draw("Errors", &TIME, &COUNT, over_time("", false, |point| Some(point.errors as f64))))
            }
            (draw("The daemon's memory (PSS)", &TIME, &MEGABYTES, held(true)))
            (draw("The daemon's processes, threads and files", &TIME, &COUNT, held(false)))
        }
    }
}

fn table(headings: &[&str], rows: &[Vec<String>]) -> Markup {
    html! {
        table {
            tr { @for heading in headings { th.number[heading.starts_with('>')] { (heading.trim_start_matches('>')) } } }
            @for row in rows {
                tr { @for (cell, heading) in row.iter().zip(headings) { td.number[heading.starts_with('>')] { (cell) } } }
            }
        }
    }
}
