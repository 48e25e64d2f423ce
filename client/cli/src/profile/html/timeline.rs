//! Each GPU's streams and copy engines, on one scale of time.

use maud::{Markup, html};
use simgpu::proto::v1::Span;

use super::{colour, percent};
use crate::profile::{Gpu, numbers};
use crate::text::plain;

/// A browser copes with no more. The trace has the rest.
const MAX_SPANS: usize = 4000;
const MAX_TRACKS: usize = 64;
/// The stylesheet knows these.
const ZOOMS: [u32; 3] = [1, 8, 64];

pub fn draw(gpus: &[Gpu]) -> Markup {
    let shown = || gpus.iter().flat_map(|gpu| gpu.spans().take(MAX_SPANS));
    let start = shown().map(|span| span.start_nanoseconds).fold(f64::INFINITY, f64::min);
    let length = shown().map(|span| span.end_nanoseconds - start).fold(1.0, f64::max);
    let tracks: Vec<_> = gpus.iter().map(|gpu| gpu.tracks()).collect();
    let cut = gpus.iter().any(|gpu| gpu.spans().count() > MAX_SPANS) || tracks.iter().any(|all| all.len() > MAX_TRACKS);
    let unit = 10_f64.powf((length / 8.0).log10().floor());
    let step = [1.0, 2.0, 5.0].map(|n| n * unit).into_iter().find(|step| length / step <= 8.0).unwrap_or(10.0 * unit);
    html! {
        h2 {
            "Timeline"
            span.zoom {
                @for zoom in ZOOMS { label { input #{ "zoom" (zoom) } type="radio" name="zoom" checked[zoom == 1]; "×" (zoom) } }
            }
        }
        .timeline {
            .names {
                div {}
                @for (index, (gpu, tracks)) in gpus.iter().zip(&tracks).enumerate() {
                    .owner.(colour(index)) { (plain(&gpu.title)) }
                    @for (name, _) in tracks.iter().take(MAX_TRACKS) { div { (name) } }
                }
            }
            .scroll { .tracks {
                .ruler {
                    // Finer marks appear as it is enlarged.
                    @for tenth in 0..(10.0 * length / step) as u32 {
                        @let at = f64::from(tenth) * step / 10.0;
                        span.fine[tenth % 10 != 0] style={ "left:" (percent(at, length)) } { (numbers::time(at)) }
                    }
                }
                @for (index, (gpu, tracks)) in gpus.iter().zip(&tracks).enumerate() {
                    @let last = gpu.spans().take(MAX_SPANS).map(|span| span.start_nanoseconds).fold(0.0, f64::max);
                    div {}
                    @for (_, spans) in tracks.iter().take(MAX_TRACKS) {
                        .track.(colour(index)) {
                            @for span in spans.iter().take(MAX_SPANS).filter(|span| span.start_nanoseconds <= last) {
                                (block(span, start, length))
                            }
                        }
                    }
                }
            } }
        }
        @if cut { p.quiet { "Only the first " (MAX_SPANS) " operations and " (MAX_TRACKS) " streams are drawn. --trace has more." } }
    }
}

fn block(span: &Span, start: f64, length: f64) -> Markup {
    let (name, time) = (plain(&span.title()), span.end_nanoseconds - span.start_nanoseconds);
    let size = (span.bytes > 0).then(|| {
        format!(", {} at {}", numbers::bytes(span.bytes as f64), numbers::rate(1e9 * span.bytes as f64 / time.max(1.0)))
    });
    html! {
        span class=(span.kind().word())
            style={ "left:" (percent(span.start_nanoseconds - start, length)) ";width:" (percent(time, length)) }
            title={ (name) ": " (numbers::time(time)) (size.unwrap_or_default()) } {
            (name.trim_start_matches("[CUDA ").trim_end_matches(']'))
        }
    }
}
