//! Quantities, to about as many digits as the model can vouch for.

use simgpu::proto::metrics::{Metric, Unit};
use simgpu::proto::v1::{Dim3, KernelProfile};

/// In the largest of `units`, each `step` times the one before, of which there is at least one.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= step - 0.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    let digits = format!("{value:.decimals$}");
    let digits = if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits}{}", units[unit])
}

pub fn time(nanoseconds: f64) -> String {
    scaled(nanoseconds, 1e3, &[" ns", " µs", " ms", " s"])
}

pub fn bytes(count: f64) -> String {
    scaled(count, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB"])
}

pub fn rate(bytes_per_second: f64) -> String {
    scaled(bytes_per_second, 1e3, &[" B/s", " kB/s", " MB/s", " GB/s", " TB/s"])
}

pub fn flops(per_second: f64) -> String {
    scaled(per_second / 1e9, 1e3, &[" GFLOP/s", " TFLOP/s"])
}

pub fn count(number: f64) -> String {
    scaled(number, 1e3, &["", "k", "M", "G", "T", "P"])
}

pub fn percent(part: f64, whole: f64) -> String {
    format!("{:.1}%", 100.0 * part / whole.max(f64::MIN_POSITIVE))
}

pub fn metric(Metric { value, unit, .. }: Metric) -> String {
    match unit {
        Unit::Ratio => format!("{value:.2}"),
        Unit::Percent => percent(value, 100.0),
        Unit::BytesPerSecond => rate(value),
    }
}

/// One of `metrics`, or a dash if it does not apply.
pub fn named(metrics: &[Metric], name: &str) -> String {
    metrics.iter().find(|metric| metric.name == name).copied().map_or("-".to_owned(), metric)
}

/// Such as `32×8`.
pub fn shape(size: Option<Dim3>) -> String {
    let Some(size) = size.map(<[u32; 3]>::from) else { return "various".to_owned() };
    let used = size.iter().rposition(|&n| n != 1).unwrap_or(0);
    size[..=used].iter().map(u32::to_string).collect::<Vec<_>>().join("×")
}

/// Such as `100% (warps)`, with what limits it.
pub fn occupancy(kernel: &KernelProfile) -> String {
    let occupancy = kernel.occupancy.unwrap_or_default();
    let limiter =
        if occupancy.warps < occupancy.max_warps { format!(" ({})", occupancy.limiter()) } else { String::new() };
    format!("{:.0}%{limiter}", 100.0 * occupancy.fraction())
}
