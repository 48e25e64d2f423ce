//! The report as one page. It has no script and loads nothing.

mod kernel;
mod listing;
mod occupancy;
mod plot;
mod roofline;
mod timeline;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use simgpu::proto::names::readable;
use simgpu::proto::v1::KernelProfile;

use super::{Gpu, launch_time, numbers, side_by_side};
use crate::source::{Sources, place};
use crate::text::plain;

/// How many kernels get a section, and how many of those start open.
const MAX_KERNELS: usize = 100;
const OPEN_KERNELS: usize = 4;
/// The stylesheet has this many colours for GPUs.
const COLOURS: usize = 6;

/// One kernel, as each GPU ran it.
struct Row<'a> {
    /// From 1.
    number: usize,
    name: String,
    /// Each with its GPU's place. There is at least one.
    runs: Vec<(usize, &'a KernelProfile)>,
}

/// The class that colours what belongs to a GPU.
fn colour(gpu: usize) -> String {
    format!("gpu{}", gpu % COLOURS)
}

/// For a style's width or position.
fn percent(part: f64, whole: f64) -> String {
    format!("{:.3}%", 100.0 * part / whole.max(f64::MIN_POSITIVE))
}

pub fn page(command: &str, gpus: &[Gpu], sources: &Sources) -> String {
    let all = side_by_side(gpus);
    let rows = all.iter().take(MAX_KERNELS).zip(1..).map(|(kernels, number)| {
        let runs: Vec<_> = kernels.iter().enumerate().filter_map(|(gpu, kernel)| Some((gpu, (*kernel)?))).collect();
        Row { number, name: plain(&readable(&runs[0].1.name)), runs }
    });
    let rows: Vec<Row> = rows.collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Profile of " (plain(command)) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    h1 { "Profile of " code { (plain(command)) } }
                    p { "Simulated by simgpu. Times are the cards' modelled ones." }
                }
                @if gpus.is_empty() { p { "The program ran no kernel and made no copy." } }
                .cards { @for (index, gpu) in gpus.iter().enumerate() { (card(index, gpu, sources)) } }
                @if !rows.is_empty() {
                    .pair {
                        section { h2 { "Time of a launch" } (times(&rows, all.len())) }
                        section { h2 { "Roofline" } (roofline::draw(gpus, &rows)) }
                    }
                }
                @if !gpus.is_empty() { section { (timeline::draw(gpus)) } }
                @for row in &rows { (kernel::draw(gpus, row, sources, row.number <= OPEN_KERNELS)) }
            }
        }
    };
    page.into_string()
}

/// A GPU, and what held its longest kernel back.
fn card(index: usize, gpu: &Gpu, sources: &Sources) -> Markup {
    let card = gpu.card;
    let total: f64 = gpu.kernels.iter().map(|kernel| 1e9 * kernel.seconds()).sum();
    html! {
        section.card.(colour(index)) {
            h2 { (plain(&gpu.title)) span.total { (numbers::time(total)) small { " in kernels" } } }
            p.quiet {
                "Compute capability " (card.compute_major) "." (card.compute_minor) " · "
                (card.multiprocessors) " × " (card.cores_per_multiprocessor) " cores · "
                (numbers::flops(card.peak_flops().0)) " · " (numbers::rate(card.peak_bytes_per_second()))
            }
            @if let Some(kernel) = gpu.kernels.first() {
                @let bottleneck = gpu.profile.bottleneck(kernel);
                p.verdict { (plain(&bottleneck.sentence)) }
                @if let Some(line) = bottleneck.line {
                    p.culprit {
                        span.quiet { (plain(&place(kernel, line))) }
                        code { (plain(sources.line(kernel.file(line), line.line).unwrap_or_default().trim_start())) }
                    }
                }
            }
        }
    }
}

fn times(rows: &[Row], kernels: usize) -> Markup {
    let longest = rows.iter().flat_map(|row| &row.runs).map(|run| launch_time(run.1)).fold(0.0, f64::max);
    html! {
        .times.large {
            @for row in rows {
                a href={ "#kernel" (row.number) } title=(row.name) { b.number { (row.number) } (row.name) }
                div {
                    @for &(gpu, kernel) in &row.runs { (bar(gpu, launch_time(kernel), longest, false)) }
                }
            }
        }
        @if kernels > rows.len() { p.quiet { "And " (kernels - rows.len()) " shorter kernels, which --json lists." } }
    }
}

fn bar(gpu: usize, nanoseconds: f64, longest: f64, faint: bool) -> Markup {
    html! {
        .bar.(colour(gpu)).faint[faint] {
            i style={ "width:" (percent(0.8 * nanoseconds, longest)) } {}
            (numbers::time(nanoseconds))
        }
    }
}
