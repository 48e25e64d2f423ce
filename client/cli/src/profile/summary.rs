//! The report in a terminal.

use console::truncate_str;
use simgpu::proto::names::readable;
use simgpu::proto::v1::KernelProfile;

use super::{Gpu, launch_time, numbers, side_by_side};
use crate::source::{Sources, place};
use crate::table::columns;
use crate::text::plain;

/// How many kernels get a sentence, and how many lines `--lines` shows of each.
const EXPLAINED: usize = 5;
const HOT_LINES: usize = 10;
const NAME_COLUMNS: usize = 48;

const KEY_METRICS: [(&str, &str); 6] = [
    (">Warp eff", "warp_execution_efficiency"),
    (">Load eff", "gld_efficiency"),
    (">Store eff", "gst_efficiency"),
    (">Shared ld", "shared_load_transactions_per_request"),
    (">Shared st", "shared_store_transactions_per_request"),
    (">L2 hits", "l2_l1_read_hit_rate"),
];

pub fn draw(gpus: &[Gpu], sources: &Sources, metrics: &[String], lines: bool) -> String {
    if gpus.is_empty() {
        return "simgpu: there is nothing to report: the program ran no kernel and made no copy\n".to_owned();
    }
    let mut parts = Vec::from_iter((gpus.len() > 1).then(|| comparison(gpus)));
    for gpu in gpus {
        parts.push(format!("== {}, in modelled time\n{}", plain(&gpu.title), activities(gpu)));
        parts.extend((!gpu.kernels.is_empty()).then(|| kernels(gpu)));
        for kernel in &gpu.kernels {
            parts.extend((!metrics.is_empty()).then(|| chosen_metrics(gpu, kernel, metrics)));
            parts.extend(lines.then(|| hot_lines(kernel, sources)));
        }
        // The one that matters most comes last, where the eye is.
        let explained: String = gpu.kernels.iter().take(EXPLAINED).rev().map(|k| verdict(gpu, k, sources)).collect();
        parts.extend((!explained.is_empty()).then_some(explained));
    }
    parts.iter().map(|part| format!("\n{part}")).collect()
}

fn name(kernel: &KernelProfile) -> String {
    truncate_str(&plain(&readable(&kernel.name)), NAME_COLUMNS, "…").into_owned()
}

fn comparison(gpus: &[Gpu]) -> String {
    let titles: Vec<String> = gpus.iter().map(|gpu| format!(">{}", plain(&gpu.title))).collect();
    let headings: Vec<&str> = ["Kernel"].into_iter().chain(titles.iter().map(String::as_str)).collect();
    let row = |kernels: Vec<Option<&KernelProfile>>| {
        let each = |kernel: &KernelProfile| numbers::time(launch_time(kernel));
        let times = kernels.iter().map(|kernel| kernel.map_or("-".to_owned(), each));
        kernels.iter().flatten().take(1).map(|kernel| name(kernel)).chain(times).collect()
    };
    format!("== Modelled time of a launch\n{}", columns(&headings, side_by_side(gpus).into_iter().map(row)))
}

/// nvprof's own summary.
fn activities(gpu: &Gpu) -> String {
    let kernels = gpu.kernels.iter().map(|kernel| (1e9 * kernel.seconds(), kernel.launches, name(kernel)));
    let transfers = gpu.profile.transfers.iter().filter(|((device, _), _)| *device == gpu.index);
    let transfers = transfers.map(|((_, kind), sum)| (sum.nanoseconds, sum.count, kind.title().to_owned()));
    let mut all: Vec<_> = kernels.chain(transfers).collect();
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    let total: f64 = all.iter().map(|activity| activity.0).sum();
    let row = |(time, calls, name): (f64, u64, String)| {
        let mean = numbers::time(time / calls as f64);
        vec![numbers::percent(time, total), numbers::time(time), calls.to_string(), mean, name]
    };
    columns(&[">Time(%)", ">Time", ">Calls", ">Avg", "Name"], all.into_iter().map(row))
}

fn kernels(gpu: &Gpu) -> String {
    let headings = ["Kernel", ">Block", ">Regs", ">Occupancy"].into_iter().chain(KEY_METRICS.map(|metric| metric.0));
    let row = |&kernel: &&KernelProfile| {
        let metrics = gpu.profile.metrics(kernel);
        let dram = kernel.counters.unwrap_or_default().dram_bytes() as f64 / kernel.seconds().max(f64::MIN_POSITIVE);
        [name(kernel), numbers::shape(kernel.block), kernel.registers.to_string(), numbers::occupancy(kernel)]
            .into_iter()
            .chain(KEY_METRICS.map(|metric| numbers::named(&metrics, metric.1)))
            .chain([numbers::rate(dram)])
            .collect()
    };
    columns(&headings.chain([">DRAM"]).collect::<Vec<_>>(), gpu.kernels.iter().map(row))
}

fn chosen_metrics(gpu: &Gpu, kernel: &KernelProfile, chosen: &[String]) -> String {
    let metrics = gpu.profile.metrics(kernel).into_iter().map(|metric| (metric.name, numbers::metric(metric)));
    let events = kernel.counters.unwrap_or_default().events().map(|(name, count)| (name, count.to_string()));
    let known: Vec<(&str, String)> = metrics.chain(events).collect();
    let row = |name: &String| {
        let value = known.iter().find(|known| known.0 == name).map_or("-", |known| &known.1);
        vec![name.clone(), value.to_owned()]
    };
    let rows: Vec<Vec<String>> = match chosen.iter().any(|name| name == "all") {
        true => known.iter().map(|(name, value)| vec![(*name).to_owned(), value.clone()]).collect(),
        false => chosen.iter().map(row).collect(),
    };
    columns(&[&format!("Metric of {}", name(kernel)), ">Value"], rows)
}

fn hot_lines(kernel: &KernelProfile, sources: &Sources) -> String {
    let mut lines: Vec<_> = kernel.lines.iter().map(|line| (line, line.counters.unwrap_or_default())).collect();
    lines.sort_by_key(|(_, counters)| std::cmp::Reverse(counters.inst_issued()));
    let total = kernel.counters.unwrap_or_default().inst_issued() as f64;
    let rows = lines.into_iter().take(HOT_LINES).map(|(line, c)| {
        let metrics: Vec<_> = c.metrics().collect();
        let text = sources.line(kernel.file(line), line.line).unwrap_or_default().trim_start();
        [place(kernel, line), numbers::percent(c.inst_issued() as f64, total), numbers::count(c.inst_executed as f64)]
            .into_iter()
            .chain(KEY_METRICS[..5].iter().map(|metric| numbers::named(&metrics, metric.1)))
            .chain([text.to_owned()])
            .collect()
    });
    let title = format!("Line of {}", name(kernel));
    let headings =
        [&title[..], ">Issued", ">Executed"].into_iter().chain(KEY_METRICS[..5].iter().map(|metric| metric.0));
    columns(&headings.chain(["Source"]).collect::<Vec<_>>(), rows)
}

fn verdict(gpu: &Gpu, kernel: &KernelProfile, sources: &Sources) -> String {
    let bottleneck = gpu.profile.bottleneck(kernel);
    let sentence = bottleneck.sentence.replacen(&readable(&kernel.name), &name(kernel), 1);
    let line = bottleneck.line.map(|line| {
        let text = match kernel.file(line) {
            None => " (compile with -lineinfo to see the source)".to_owned(),
            file => sources.line(file, line.line).map(|text| format!(": {}", text.trim_start())).unwrap_or_default(),
        };
        format!("  Look at {}\n", plain(&(place(kernel, line) + &text)))
    });
    format!("{}\n{}", plain(&sentence), line.unwrap_or_default())
}
