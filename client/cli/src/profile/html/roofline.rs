//! How near each kernel comes to the most that its card could do for the bytes that it moves.

use maud::{Markup, html};
use simgpu::proto::v1::{Counters, KernelProfile};

use super::plot::{Axis, Plot};
use super::{Row, colour};
use crate::profile::{Gpu, numbers};
use crate::text::plain;

/// More would hide one another.
const MAX_POINTS: usize = 16;

fn flops(c: Counters) -> f64 {
    c.flop_count_sp as f64 + c.flop_count_dp as f64
}

/// Kernels that do no arithmetic on floats have a roofline too, in instructions.
pub fn draw(gpus: &[Gpu], rows: &[Row]) -> Markup {
    let rows = &rows[..rows.len().min(MAX_POINTS)];
    let counters = |kernel: &KernelProfile| kernel.counters.unwrap_or_default();
    let all = || rows.iter().flat_map(|row| &row.runs).map(|run| counters(run.1));
    let (any_flops, doubles) = (all().any(|c| flops(c) > 0.0), all().any(|c| c.flop_count_dp > 0));
    html! {
        @if any_flops {
            (chart(gpus, rows, ["FLOP/s", "FLOP per byte of DRAM traffic"], flops, |gpu| {
                let (single, double) = gpu.card.peak_flops();
                [single].into_iter().chain((doubles && double > 0.0).then_some(double)).collect()
            }))
            @if doubles { p.quiet { "Dashed roofs are those of double precision." } }
        }
        @if all().any(|c| flops(c) == 0.0) {
            (chart(
                gpus,
                rows,
                ["Thread instructions/s", "Thread instructions per byte of DRAM traffic"],
                |c| c.not_predicated_off_thread_inst_executed as f64,
                |gpu| vec![gpu.card.peak_flops().0 / 2.0],
            ))
        }
    }
}

fn chart(
    gpus: &[Gpu],
    rows: &[Row],
    [y_title, x_title]: [&'static str; 2],
    work: fn(Counters) -> f64,
    peaks: impl Fn(&Gpu) -> Vec<f64>,
) -> Markup {
    let mut points = Vec::new();
    for (row, &(gpu, kernel)) in rows.iter().flat_map(|row| row.runs.iter().map(move |run| (row, run))) {
        let c = kernel.counters.unwrap_or_default();
        if work(c) > 0.0 && kernel.seconds() > 0.0 {
            points.push((row, gpu, [work(c) / c.dram_bytes().max(1) as f64, work(c) / kernel.seconds()]));
        }
    }
    let ridge = |gpu: &Gpu, peak: f64| [peak / gpu.card.peak_bytes_per_second(), peak];
    let ridges: Vec<_> = gpus.iter().flat_map(|gpu| peaks(gpu).into_iter().map(move |peak| ridge(gpu, peak))).collect();
    let values = |axis: usize| points.iter().map(|point| point.2).chain(ridges.iter().copied()).map(move |at| at[axis]);
    let x = Axis::decades(x_title, values(0), |tick| {
        if tick < 1.0 { format!("{tick:.9}").trim_end_matches('0').into() } else { numbers::count(tick) }
    });
    let plot = Plot { size: [560.0, 270.0], x, y: Axis::decades(y_title, values(1), numbers::count) };
    let ([left, right], [floor, _]) = (plot.x.ends(), plot.y.ends());

    plot.draw(html! {
        @for (index, gpu) in gpus.iter().enumerate() {
            @let bandwidth = gpu.card.peak_bytes_per_second();
            @let start = left.max(floor / bandwidth);
            @for (lower, peak) in peaks(gpu).into_iter().enumerate() {
                @let class = format!("{} {}", colour(index), if lower > 0 { "dashed" } else { "" });
                (plot.line(&class, [[start, start * bandwidth], ridge(gpu, peak), [right, peak]]))
            }
        }
        // The longest kernels go on top.
        @for &(row, gpu, at) in points.iter().rev() {
            @let [x, y] = plot.place(at);
            g.point.(colour(gpu)) {
                title { (row.name) " on " (plain(&gpus[gpu].title)) ": " (numbers::count(at[1])) " " (y_title) }
                circle cx=(x) cy=(y) r="7" {}
                text x=(x) y=(y + 3.5) text-anchor="middle" { (row.number) }
            }
        }
    })
}
