//! A profile as JSON, which is what `simgpu profile --json` writes and what Python is given.

use serde_json::{Map, Value, json};
use simgpu_proto::metrics::Metric;
use simgpu_proto::names::readable;
use simgpu_proto::v1::{Counters, KernelProfile, LineProfile, Span};

use super::Profile;

impl Profile {
    /// An object for each device, with its kernels, its transfers and its timeline. Times are in nanoseconds.
    pub fn to_json(&self) -> Vec<Value> {
        let device = |(card, index): (&crate::DeviceProperties, u32)| {
            let kernels = self.kernels.iter().filter(|kernel| kernel.device == index);
            let transfers = self.transfers.iter().filter(|((device, _), _)| *device == index).map(|((_, kind), sum)| {
                json!({"kind": kind.word(), "count": sum.count, "bytes": sum.bytes, "time_ns": sum.nanoseconds})
            });
            json!({
                "name": card.name,
                "card": card.card,
                "compute_capability": format!("{}.{}", card.compute_major, card.compute_minor),
                "peak_bytes_per_second": card.peak_bytes_per_second(),
                "peak_flops_sp": card.peak_flops().0,
                "peak_flops_dp": card.peak_flops().1,
                "kernels": kernels.map(|kernel| self.kernel_json(kernel)).collect::<Value>(),
                "transfers": transfers.collect::<Value>(),
                "timeline": self.spans.iter().filter(|span| span.device == index).map(span).collect::<Value>(),
                "timeline_is_complete": self.dropped_spans == 0,
            })
        };
        self.devices.iter().zip(0..).map(device).collect()
    }

    fn kernel_json(&self, kernel: &KernelProfile) -> Value {
        let (occupancy, time) = (kernel.occupancy.unwrap_or_default(), kernel.time.clone().unwrap_or_default());
        let place = |line: &LineProfile| json!({"file": kernel.file(line), "line": line.line});
        let line = |line: &LineProfile| {
            let counters = line.counters.unwrap_or_default();
            let (file, metrics) = (kernel.file(line), metrics(counters.metrics()));
            json!({"file": file, "line": line.line, "events": events(&counters), "metrics": metrics})
        };
        let bottleneck = self.bottleneck(kernel);
        json!({
            "name": readable(&kernel.name),
            "symbol": kernel.name,
            "launches": kernel.launches,
            "grid": kernel.grid.map(<[u32; 3]>::from),
            "block": kernel.block.map(<[u32; 3]>::from),
            "registers": kernel.registers,
            "shared_bytes": kernel.shared_bytes,
            "l1_bytes": kernel.l1_bytes,
            "time_ns": time.nanoseconds,
            "bounds_ns": object(time.bounds.iter().map(|bound| (bound.resource().word(), bound.nanoseconds))),
            "occupancy": {
                "theoretical": occupancy.fraction(),
                "blocks": occupancy.blocks,
                "warps": occupancy.warps,
                "limiter": occupancy.limiter(),
                "limits": object(occupancy.limits()),
            },
            "events": events(&kernel.counters.unwrap_or_default()),
            "metrics": metrics(self.metrics(kernel)),
            "cache_sample": kernel.cache_sample,
            "lines": kernel.lines.iter().map(line).collect::<Value>(),
            "bottleneck": {
                "resource": bottleneck.resource.word(),
                "sentence": bottleneck.sentence,
                "at": bottleneck.line.map(place),
            },
        })
    }
}

fn object<K: Into<String>, V: Into<Value>>(pairs: impl Iterator<Item = (K, V)>) -> Map<String, Value> {
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

fn events(counters: &Counters) -> Map<String, Value> {
    object(counters.events())
}

fn metrics(all: impl IntoIterator<Item = Metric>) -> Map<String, Value> {
    object(all.into_iter().map(|metric| (metric.name, metric.value)))
}

fn span(span: &Span) -> Value {
    json!({
        "kind": span.kind().word(),
        "name": span.title(),
        "stream": span.stream,
        "copy_engine": span.copy_engine,
        "start_ns": span.start_nanoseconds,
        "end_ns": span.end_nanoseconds,
        "bytes": span.bytes,
    })
}
