//! One kernel's section, with a column for each GPU.

use maud::{Markup, html};
use simgpu::proto::metrics::Metric;
use simgpu::proto::v1::{KernelProfile, Resource};

use super::{Row, bar, colour, launch_time, listing, occupancy};
use crate::profile::{Gpu, numbers};
use crate::source::Sources;
use crate::text::plain;

/// The rest are folded away.
const KEY_METRICS: [&str; 12] = [
    "achieved_occupancy",
    "warp_execution_efficiency",
    "gld_efficiency",
    "gst_efficiency",
    "gld_transactions_per_request",
    "gst_transactions_per_request",
    "shared_load_transactions_per_request",
    "shared_store_transactions_per_request",
    "l1_cache_global_hit_rate",
    "l2_l1_read_hit_rate",
    "dram_read_throughput",
    "dram_write_throughput",
];

pub fn draw(gpus: &[Gpu], row: &Row, sources: &Sources, open: bool) -> Markup {
    let first = row.runs[0].1;
    html! {
        details.kernel #{ "kernel" (row.number) } open[open] {
            summary {
                h2 { b.number { (row.number) } code { (row.name) } }
                span.quiet {
                    "grid " (numbers::shape(first.grid)) " · block " (numbers::shape(first.block)) " · "
                    (numbers::bytes(first.shared_bytes.into())) " shared · "
                    (first.launches) @if first.launches == 1 { " launch" } @else { " launches" }
                }
            }
            @for &(gpu, kernel) in &row.runs {
                p.finding.(colour(gpu)) {
                    b { (plain(&gpus[gpu].title)) } " " (plain(&gpus[gpu].profile.bottleneck(kernel).sentence))
                }
            }
            (listing::draw(gpus, row, sources))
            .pair {
                div { h3 { "Metrics" } (metrics(gpus, row)) }
                div { h3 { "The time if only one thing held it back" } (bounds(row)) }
            }
            h3 { "Occupancy, if one thing were different" }
            (occupancy::draw(gpus, row))
        }
    }
}

fn metrics(gpus: &[Gpu], row: &Row) -> Markup {
    let metrics: Vec<Vec<Metric>> = row.runs.iter().map(|&(gpu, kernel)| gpus[gpu].profile.metrics(kernel)).collect();
    let of_kernel = |name: &str, show: &dyn Fn(&KernelProfile) -> String| {
        html! { tr { td { (name) } @for run in &row.runs { td { (show(run.1)) } } } }
    };
    let of_metrics = |key: bool| {
        let applies = |name: &&str| metrics.iter().flatten().any(|metric| metric.name == *name);
        html! {
            @for name in simgpu::proto::metrics::names().filter(applies).filter(|name| KEY_METRICS.contains(name) == key) {
                tr { td { (name) } @for column in &metrics { td { (numbers::named(column, name)) } } }
            }
        }
    };
    let events: Vec<Vec<_>> =
        row.runs.iter().map(|run| run.1.counters.unwrap_or_default().events().collect()).collect();
    let heading = html! { tr { th {} @for &(gpu, _) in &row.runs { th.(colour(gpu)) { (plain(&gpus[gpu].title)) } } } };
    html! {
        table.metrics {
            (heading)
            (of_kernel("time of a launch", &|kernel| numbers::time(launch_time(kernel))))
            (of_kernel("registers, estimated", &|kernel| kernel.registers.to_string()))
            (of_kernel("occupancy (limit)", &numbers::occupancy))
            (of_metrics(true))
        }
        details {
            summary { "All other metrics and events" }
            table.metrics {
                (heading)
                (of_metrics(false))
                @for index in (0..events[0].len()).filter(|&index| events.iter().any(|column| column[index].1 > 0)) {
                    tr { td { (events[0][index].0) } @for column in &events { td { (column[index].1) } } }
                }
            }
        }
    }
}

fn bounds(row: &Row) -> Markup {
    let of = |kernel: &KernelProfile| -> Vec<(Resource, f64)> {
        let bounds = kernel.time.iter().flat_map(|time| &time.bounds);
        bounds.map(|bound| (bound.resource(), bound.nanoseconds / kernel.launches as f64)).collect()
    };
    let columns: Vec<_> = row.runs.iter().map(|&(gpu, kernel)| (gpu, of(kernel))).collect();
    let most = |bounds: &[(Resource, f64)]| bounds.iter().map(|bound| bound.1).fold(0.0, f64::max);
    let longest = columns.iter().map(|column| most(&column.1)).fold(0.0, f64::max);
    let notable = columns.iter().flat_map(|column| &column.1).filter(|bound| bound.1 > longest / 200.0);
    let resources: std::collections::BTreeSet<Resource> = notable.map(|bound| bound.0).collect();
    html! {
        .times {
            @for resource in resources {
                span { (title(resource)) }
                div {
                    @for (gpu, bounds) in &columns {
                        @let time = bounds.iter().find(|bound| bound.0 == resource).map_or(0.0, |bound| bound.1);
                        (bar(*gpu, time, longest, time < most(bounds)))
                    }
                }
            }
        }
    }
}

fn title(resource: Resource) -> &'static str {
    match resource {
        Resource::Issue => "Instruction issue",
        Resource::Arithmetic => "Cores",
        Resource::Double => "Double precision",
        Resource::SpecialFunctions => "Special functions",
        Resource::LoadStore => "Load/store units",
        Resource::Atomics => "Atomics",
        Resource::L2 => "L2 bandwidth",
        Resource::Dram => "DRAM bandwidth",
        Resource::Latency => "Latency",
        Resource::Launch => "Starting blocks",
        Resource::Unspecified => "Other",
    }
}
