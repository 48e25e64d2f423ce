//! Jobs as text and as JSON.

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use simgpu::proto::files::Size;
use simgpu::{Job, JobResult, JobState};

use crate::table;
use crate::text::{self, count, duration, plain};

/// How many launches' times the text lists.
const SHOWN_LAUNCHES: usize = 8;

#[derive(Clone, Copy)]
pub struct Format {
    pub json: bool,
}

impl Format {
    pub fn submitted(self, job: &Job) -> String {
        if self.json { text::json(&object(job), true) + "\n" } else { plain(&job.id) + "\n" }
    }

    /// One line, and a failure's report under it.
    pub fn change(self, job: &Job) -> String {
        if self.json {
            return text::json(&object(job), false) + "\n";
        }
        format!("{} {}\n{}", plain(&job.id), standing(job), error(job))
    }

    /// `more` if there are older jobs than these.
    pub fn list(self, jobs: &[Job], more: bool) -> String {
        if self.json {
            return text::json(&json!({ "jobs": Vec::from_iter(jobs.iter().map(object)), "more": more }), true) + "\n";
        }
        let row = |job: &Job| {
            let launches = format!("{}/{}", job.launches_done, job.launches);
            let (age, stored) = (duration(now() - job.submit_time), Size(job.stored_bytes).to_string());
            let Job { id, tenant, label, node, .. } = job.clone();
            [id, tenant, label, job.state().name(), launches, age, stored, node]
        };
        let headings = ["ID", "Tenant", "Label", "State", ">Launches", ">Age", ">Stored", "Node"];
        table::draw(headings, jobs.iter().map(row)) + if more { "There are more: raise --limit.\n" } else { "" }
    }

    /// `files` are where the outputs were saved, if they were.
    pub fn whole(self, job: &Job, result: &JobResult, files: &[PathBuf]) -> String {
        let printed = String::from_utf8_lossy(&result.printed);
        let outputs = result.outputs.iter().enumerate().map(|(index, output)| (output, files.get(index)));
        if self.json {
            let mut whole = object(job);
            whole["device"] = json!(result.device);
            whole["printed"] = json!(printed);
            whole["dropped_printed_bytes"] = json!(result.dropped_printed_bytes);
            whole["launch_milliseconds"] = json!(result.launch_milliseconds);
            whole["outputs"] = Value::from_iter(outputs.map(|(output, file)| {
                let file = file.map(|file| file.to_string_lossy());
                json!({ "name": output.name, "bytes": output.bytes, "dtype": output.dtype, "shape": output.shape, "file": file })
            }));
            return text::json(&whole, true) + "\n";
        }

        let mut lines =
            vec![("Job", format!("{} ({}) of {}", job.id, job.label, job.tenant)), ("State", standing(job))];
        lines.extend((!result.device.is_empty()).then(|| ("Device", result.device.clone())));
        lines.push(("Time", times(job)));
        let launches = &result.launch_milliseconds;
        if !launches.is_empty() {
            let some = Vec::from_iter(launches.iter().take(SHOWN_LAUNCHES).map(|time| format!("{time:.3}")));
            let (rest, all) = (if launches.len() > some.len() { ", ..." } else { "" }, launches.iter().sum::<f64>());
            lines.push(("Launches", format!("{all:.3} ms in all: {}{rest}", some.join(", "))));
        }
        lines.extend(outputs.map(|(output, file)| {
            let place = file.map(|file| format!(", saved as {}", file.display())).unwrap_or_default();
            ("Output", format!("{}, {}{place}", output.name, Size(output.bytes)))
        }));
        if result.dropped_printed_bytes > 0 {
            lines.push((
                "Dropped",
                format!("{} of printf output, before what follows", Size(result.dropped_printed_bytes)),
            ));
        }
        let facts: String = lines.iter().map(|(name, value)| format!("{name:9}{}\n", plain(value))).collect();
        facts + if printed.is_empty() && job.error.is_none() { "" } else { "\n" } + &paragraph(&printed) + &error(job)
    }
}

/// Such as `running launch 2 of 5 on node1`.
pub fn standing(job: &Job) -> String {
    let node = plain(&job.node);
    let standing = match job.state() {
        JobState::Running => {
            format!("running launch {} of {} on {node}", job.launches.min(job.launches_done + 1), job.launches)
        }
        state => state.name(),
    };
    if job.attempts > 1 { format!("{standing} ({})", count(job.attempts, "attempt")) } else { standing }
}

fn times(job: &Job) -> String {
    let or = |time: f64, otherwise| if time > 0.0 { time } else { otherwise };
    let end = or(job.end_time, now());
    let mut times = format!("waited {}", duration(or(job.start_time, end) - job.submit_time));
    if job.start_time > 0.0 {
        times += &format!(", ran {} on {}", duration(end - job.start_time), job.node);
    }
    if job.expire_time > 0.0 {
        times += &format!(", expires in {}", duration(job.expire_time - now()));
    }
    times
}

fn error(job: &Job) -> String {
    job.error.as_ref().map(|error| paragraph(&error.to_string())).unwrap_or_default()
}

/// Keeps lines and tabs, and escapes what else could steer a terminal.
fn paragraph(text: &str) -> String {
    text.lines().map(|line| Vec::from_iter(line.split('\t').map(plain)).join("\t") + "\n").collect()
}

fn object(job: &Job) -> Value {
    let time = |time: f64| (time > 0.0).then_some(time);
    let error = job
        .error
        .as_ref()
        .map(|error| json!({ "cuda_code": error.cuda_code, "cuda_name": error.cuda_name, "message": error.message }));
    json!({
        "id": job.id, "tenant": job.tenant, "label": job.label, "state": job.state().name(), "error": error,
        "launches": job.launches, "launches_done": job.launches_done, "attempts": job.attempts, "node": job.node,
        "submit_time": job.submit_time, "start_time": time(job.start_time), "end_time": time(job.end_time),
        "expire_time": time(job.expire_time), "stored_bytes": job.stored_bytes,
    })
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or(Duration::ZERO).as_secs_f64()
}
