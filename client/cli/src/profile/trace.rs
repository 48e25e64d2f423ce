//! The timeline in Chrome's trace event format, which Perfetto reads. Each GPU is a process, and each track a thread.

use serde_json::json;

use super::Gpu;
use crate::text;

pub fn events(gpus: &[Gpu]) -> String {
    let (mut events, mut thread) = (Vec::new(), gpus.len());
    for (gpu, process) in gpus.iter().zip(1..) {
        events.push(json!({"ph": "M", "name": "process_name", "pid": process, "args": {"name": gpu.title}}));
        for (name, spans) in gpu.tracks() {
            thread += 1;
            events
                .push(json!({"ph": "M", "name": "thread_name", "pid": process, "tid": thread, "args": {"name": name}}));
            events.extend(spans.into_iter().map(|span| {
                // In whole nanoseconds, or rounding could make neighbours overlap.
                let [start, end] = [span.start_nanoseconds, span.end_nanoseconds].map(f64::round);
                json!({
                    "ph": "X",
                    "name": span.title(),
                    "cat": span.kind().word(),
                    "pid": process,
                    "tid": thread,
                    "ts": start / 1e3,
                    "dur": (end - start) / 1e3,
                    "args": if span.bytes > 0 { json!({"bytes": span.bytes}) } else { json!({}) },
                })
            }));
        }
    }
    text::json(&json!({"displayTimeUnit": "ns", "traceEvents": events}), false) + "\n"
}
