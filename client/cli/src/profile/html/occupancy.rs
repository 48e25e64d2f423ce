//! What a kernel's occupancy would be with another block, other registers or other shared memory.

use maud::{Markup, html};
use simgpu::DeviceProperties;
use simgpu::proto::launch::volume;
use simgpu::proto::v1::{CachePreference, Kernel, KernelProfile};

use super::plot::{Axis, Plot};
use super::{Row, colour};
use crate::profile::{Gpu, numbers};

/// Threads, registers and shared bytes.
type Needs = [u32; 3];

fn needs(kernel: &KernelProfile) -> Needs {
    [volume(simgpu::proto::dims(kernel.block)) as u32, kernel.registers, kernel.shared_bytes]
}

fn percent(card: &DeviceProperties, [threads, registers, shared]: Needs) -> f64 {
    let kernel = Kernel { registers, ..Kernel::default() };
    100.0 * simgpu::proto::occupancy(card, &kernel, threads, shared, CachePreference::Unspecified).fraction()
}

pub fn draw(gpus: &[Gpu], row: &Row) -> Markup {
    type Show = fn(f64) -> String;
    let axes: [(&str, u32, usize, Show); 3] = [
        ("Threads in a block", 1024, 32, |threads| threads.to_string()),
        ("Registers of a thread", 128, 1, |registers| registers.to_string()),
        ("Shared memory of a block", 48 << 10, 256, numbers::bytes),
    ];
    html! {
        .occupancy {
            @for (varied, (title, end, step, show)) in axes.into_iter().enumerate() {
                @let y = Axis::linear("Occupancy", 100.0, |percent| format!("{percent}%"));
                @let plot = Plot { size: [360.0, 190.0], x: Axis::linear(title, end.into(), show), y };
                (plot.draw(html! {
                    @for &(gpu, kernel) in &row.runs {
                        (curve(&plot, gpu, gpus[gpu].card, kernel, varied, (step as u32..=end).step_by(step)))
                    }
                }))
            }
        }
    }
}

fn curve(
    plot: &Plot,
    gpu: usize,
    card: &DeviceProperties,
    kernel: &KernelProfile,
    varied: usize,
    values: impl Iterator<Item = u32>,
) -> Markup {
    let occupancy = kernel.occupancy.unwrap_or_default();
    let card =
        DeviceProperties { shared_bytes_per_multiprocessor: occupancy.shared_bytes_per_multiprocessor, ..card.clone() };
    let mut corners: Vec<[f64; 2]> = Vec::new();
    for value in values {
        let mut needs = needs(kernel);
        needs[varied] = value;
        let point = [value.into(), percent(&card, needs)];
        // Along a level stretch only the ends matter.
        if matches!(corners[..], [.., a, b] if a[1] == point[1] && b[1] == point[1]) {
            corners.pop();
        }
        corners.push(point);
    }
    let [x, y] = plot.place([needs(kernel)[varied].into(), 100.0 * occupancy.fraction()]);
    html! {
        (plot.line(&colour(gpu), corners))
        g.point.(colour(gpu)) { title { (numbers::occupancy(kernel)) } circle cx=(x) cy=(y) r="5" {} }
    }
}
