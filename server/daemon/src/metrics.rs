//! Prometheus metrics, and readiness, over plain HTTP.
//!
//! Events are counted in the default registry. What is so now is read from the daemon's status at each scrape.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use prometheus::{
    CounterVec, GaugeVec, Histogram, IntCounter, IntCounterVec, Opts, Registry, TEXT_FORMAT, TextEncoder,
};
use simgpu_proto::v1::command::Request;
use simgpu_proto::v1::{Command, GetStatusResponse};
use simgpu_proto::wire::MAX_COPY_BYTES;
use tokio::net::TcpListener;

use crate::access::Lobby;
use crate::admin::Admin;
use crate::drain::Phase;
use crate::transport::ACCEPT_PAUSE;

const READY_TIMEOUT: Duration = Duration::from_secs(5);
const SCRAPE_TIME: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 16 << 10;

pub fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    prometheus::register_int_counter_vec!(name, help, labels).expect("a metric is well formed, and made once")
}

pub static SESSIONS_OPENED: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("simgpu_sessions_opened_total", "Sessions opened", &["pool"]));
pub static SESSIONS_FAILED: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("simgpu_sessions_failed_total", "Sessions that the server ended with a lasting error", &["error"])
});
pub static REFUSALS: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("simgpu_refusals_total", "Requests refused for a token, quota or budget", &["reason"]));
pub static CACHE_LOOKUPS: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("simgpu_cache_lookups_total", "Looks in the code cache", &["result"]));
pub static COMPILE_SECONDS: LazyLock<Histogram> = LazyLock::new(|| {
    let buckets = vec![0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0];
    prometheus::register_histogram!("simgpu_compile_seconds", "The time of each parse or compilation", buckets)
        .expect("a metric is well formed, and made once")
});

/// Counts a batch with one look at each metric.
pub fn count(commands: &[Command]) {
    static COUNTERS: LazyLock<[IntCounter; 5]> = LazyLock::new(|| {
        let commands = counter("simgpu_commands_total", "Commands received", &["kind"]);
        let bytes = counter("simgpu_copied_bytes_total", "Bytes copied through the API", &["direction"]);
        let names = [(&commands, "launch"), (&commands, "copy"), (&commands, "other"), (&bytes, "in"), (&bytes, "out")];
        names.map(|(counter, label)| counter.with_label_values(&[label]))
    });
    let mut counts = [0; 5];
    let [launches, copies, others, bytes_in, bytes_out] = &mut counts;
    for command in commands {
        match &command.request {
            Some(Request::Launch(_)) => *launches += 1,
            Some(Request::MemcpyToDevice(copy)) => {
                (*copies, *bytes_in) = (*copies + 1, *bytes_in + copy.data.len() as u64)
            }
            Some(Request::MemcpyFromDevice(copy)) if copy.bytes <= MAX_COPY_BYTES as u64 => {
                (*copies, *bytes_out) = (*copies + 1, *bytes_out + copy.bytes);
            }
            _ => *others += 1,
        }
    }
    COUNTERS.iter().zip(counts).filter(|(_, count)| *count > 0).for_each(|(counter, count)| counter.inc_by(count));
}

pub async fn serve(listener: TcpListener, admin: Admin) {
    let metrics = |State(admin): State<Admin>| async move {
        let text = render(&admin.status(None)).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()));
        text.map(|text| ([(CONTENT_TYPE, TEXT_FORMAT)], text))
    };
    let ready = |State(admin): State<Admin>| async move {
        match admin.sessions.drain.phase() {
            Phase::Serving => (StatusCode::OK, "ready\n"),
            Phase::Leaving | Phase::Closed => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
        }
    };
    let routes = Router::new().route("/metrics", get(metrics)).route("/ready", get(ready)).with_state(admin);
    // Anybody may connect, so each has one request, a short time, and a place that it can lose.
    let lobby = Arc::<Lobby>::default();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            lobby.clear();
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let (place, dismissed) = lobby.enter().await;
        let serving = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(MAX_REQUEST_BYTES)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        tokio::spawn(async move {
            let _ = tokio::time::timeout(SCRAPE_TIME, futures_util::future::select(serving, dismissed)).await;
            drop(place);
        });
    }
}

/// Asks another process, so that an image needs no HTTP client.
pub fn ask_if_ready(address: Option<SocketAddr>) -> anyhow::Result<()> {
    let address = address.context("readiness is served with the metrics; give the daemon's --metrics or --config")?;
    let ask = || {
        let mut socket = TcpStream::connect_timeout(&address, READY_TIMEOUT)?;
        socket.set_read_timeout(Some(READY_TIMEOUT))?;
        socket.write_all(b"GET /ready HTTP/1.0\r\n\r\n")?;
        io::read_to_string(socket)
    };
    let answer = ask().with_context(|| format!("no daemon answers on {address}"))?;
    let status = answer.lines().next().unwrap_or_default();
    ensure!(status.ends_with(" 200 OK"), "the daemon is not ready: {}", status.escape_debug());
    Ok(())
}

fn render(status: &GetStatusResponse) -> prometheus::Result<String> {
    let registry = Registry::new();
    let gauge = |name: &str, help: &str, labels: &[&str]| {
        let gauge = GaugeVec::new(Opts::new(format!("simgpu_{name}"), help), labels)?;
        registry.register(Box::new(gauge.clone())).map(|()| gauge)
    };
    let node = status.node.clone().unwrap_or_default();
    gauge("build_info", "The version", &["version"])?.with_label_values(&[&node.version]).set(1.0);
    for (name, help, value) in [
        ("uptime_seconds", "Time since the daemon started", node.uptime_seconds),
        ("workers", "Threads that run kernels at once", node.workers.into()),
        ("draining", "1 once the daemon has been told to stop", node.draining.into()),
        ("sessions", "Open sessions", node.sessions.into()),
        ("waiting_sessions", "Requests that wait for an exclusive pool", node.waiting.into()),
        ("host_memory_used_bytes", "What is set aside of the budget", node.host_used_bytes as f64),
        ("host_memory_budget_bytes", "The budget of host memory", node.host_budget_bytes as f64),
        (
            "longest_wait_seconds",
            "Of those that wait",
            status.queue.iter().fold(0.0, |most, w| w.waited_seconds.max(most)),
        ),
    ] {
        gauge(name, help, &[])?.with_label_values::<&str>(&[]).set(value);
    }

    let device_gauges = [
        ("device_memory_used_bytes", "Memory allocated on the device"),
        ("device_memory_total_bytes", "The card's memory"),
        ("device_sessions", "Sessions on the device"),
        ("device_utilization", "The part of the workers that its sessions keep busy"),
        ("device_draining", "1 if it takes no new session"),
        ("device_fault", "The injected fault: 0 for none, 1 for lost, 3 for out of memory"),
    ];
    for (place, (name, help)) in device_gauges.into_iter().enumerate() {
        let gauge = gauge(name, help, &["device", "card", "pool"])?;
        for (device, card) in status.devices.iter().filter_map(|device| Some((device, device.properties.as_ref()?))) {
            let (used, total) = (device.used_bytes as f64, card.total_memory_bytes as f64);
            let values =
                [used, total, device.sessions.into(), device.utilization, device.draining.into(), device.fault.into()];
            gauge.with_label_values(&[&card.pool_index.to_string(), &card.card, &device.pool]).set(values[place]);
        }
    }

    let used = gauge("tenant_quota_used", "What a tenant has used of a quota", &["tenant", "quota"])?;
    let limit = gauge("tenant_quota_limit", "The quota, if there is one", &["tenant", "quota"])?;
    let cpu = Opts::new("simgpu_tenant_cpu_seconds_total", "Processor time of kernels and compiling");
    let cpu = CounterVec::new(cpu, &["tenant"])?;
    registry.register(Box::new(cpu.clone()))?;
    for tenant in &status.tenants {
        cpu.with_label_values(&[&tenant.name]).inc_by(tenant.cpu_seconds);
        for quota in &tenant.quotas {
            used.with_label_values(&[&tenant.name, &quota.name]).set(quota.used);
            quota.limit.inspect(|&most| limit.with_label_values(&[&tenant.name, &quota.name]).set(most));
        }
    }
    TextEncoder::new().encode_to_string(&[registry.gather(), prometheus::gather()].concat())
}
