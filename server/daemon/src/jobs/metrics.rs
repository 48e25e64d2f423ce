//! What the log and Prometheus are told about jobs.

use std::fmt::Display;
use std::sync::LazyLock;

use prometheus::{IntCounterVec, IntGaugeVec};
use simgpu_proto::v1::{Job, JobState};

use crate::metrics::counter;

static EVENTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("simgpu_job_events_total", "Jobs that this node submitted, put back or ended", &["tenant", "event"])
});
static FAILURES: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("simgpu_job_database_failures_total", "Uses of the job database that failed", &[]));
static JOBS: LazyLock<IntGaugeVec> = LazyLock::new(|| gauge("simgpu_jobs", "Jobs in the database, of all nodes"));
static BYTES: LazyLock<IntGaugeVec> =
    LazyLock::new(|| gauge("simgpu_job_stored_bytes", "What those jobs count against their tenants' quotas"));

fn gauge(name: &str, help: &str) -> IntGaugeVec {
    prometheus::register_int_gauge_vec!(name, help, &["tenant", "state"])
        .expect("a metric is well formed, and made once")
}

pub fn note_submitted(job: &Job) {
    record(job, "submitted");
}

/// The job has ended, or has been put back.
pub fn note(job: &Job) {
    record(job, &if job.state().has_ended() { job.state().name() } else { "requeued".into() });
}

fn record(job: &Job, event: &str) {
    EVENTS.with_label_values(&[&job.tenant, event]).inc();
    let error = job.error.as_ref().map(|error| error.cuda_name.escape_debug().to_string());
    tracing::info!(job = job.id, tenant = job.tenant, attempts = job.attempts, error, "job {event}");
}

pub fn note_failure(error: &impl Display) {
    FAILURES.with_label_values::<&str>(&[]).inc();
    tracing::warn!("{}", error.to_string().escape_debug());
}

pub fn set_census(census: Vec<(String, JobState, i64, i64)>) {
    FAILURES.with_label_values::<&str>(&[]).inc_by(0);
    JOBS.reset();
    BYTES.reset();
    for (tenant, state, jobs, bytes) in census {
        let labels = [tenant, state.name()];
        JOBS.with_label_values(&labels).set(jobs);
        BYTES.with_label_values(&labels).set(bytes);
    }
}
