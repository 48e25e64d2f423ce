//! The tables of devices, sessions, queue and quotas.

use simgpu::proto::v1::{GetStatusResponse, Quota, QuotaUnit};

use super::{cards, fault};
use crate::table;
use crate::text::{count, duration, plain};

pub fn draw(status: &GetStatusResponse) -> String {
    let mut parts = vec![heading(status) + &devices(status)];
    parts.push(if status.sessions.is_empty() { "No sessions\n".to_owned() } else { sessions(status) });
    parts.extend((!status.queue.is_empty()).then(|| queue(status)));
    parts.extend(status.tenants.iter().any(|tenant| !tenant.quotas.is_empty()).then(|| quotas(status)));
    parts.join("\n")
}

fn heading(status: &GetStatusResponse) -> String {
    let node = status.node.clone().unwrap_or_default();
    format!(
        "simgpud {} on {}{}, up {}, with {} and {} / {} of host memory\n{} and {} waiting in all. You are {}{}.\n",
        plain(&node.version),
        plain(&node.name),
        if node.draining { " (shutting down)" } else { "" },
        duration(node.uptime_seconds),
        count(node.workers, "worker"),
        mib(node.host_used_bytes),
        mib(node.host_budget_bytes),
        count(node.sessions, "session"),
        node.waiting,
        plain(&status.tenant),
        if status.admin { ", an admin" } else { "" },
    )
}

fn devices(status: &GetStatusResponse) -> String {
    let rows = cards(status).map(|(device, card)| {
        let troubles: Vec<_> = device.draining.then_some("draining").into_iter().chain(fault(device)).collect();
        [
            card.pool_index.to_string(),
            card.name.clone(),
            format!("{}.{}", card.compute_major, card.compute_minor),
            device.pool.clone(),
            if device.exclusive { "Exclusive" } else { "Shared" }.to_owned(),
            format!("{} / {}", mib(device.used_bytes), mib(card.total_memory_bytes)),
            percent(device.utilization),
            device.sessions.to_string(),
            if troubles.is_empty() { "ok".to_owned() } else { troubles.join(", ") },
        ]
    });
    table::draw([">GPU", "Name", "CC", "Pool", "Mode", ">Memory-Usage", ">GPU-Util", ">Sessions", "State"], rows)
}

fn sessions(status: &GetStatusResponse) -> String {
    let rows = status.sessions.iter().map(|session| {
        [
            session.number.to_string(),
            session.devices.iter().map(u32::to_string).collect::<Vec<_>>().join(","),
            session.tenant.clone(),
            mib(session.used_bytes.iter().sum()),
            percent(session.utilization),
            duration(session.cpu_seconds),
            duration(session.age_seconds),
            session.label.clone(),
        ]
    });
    table::draw([">Session", "GPUs", "Tenant", ">GPU Memory", ">GPU-Util", ">Time", ">Age", "Label"], rows)
}

fn queue(status: &GetStatusResponse) -> String {
    let rows = status.queue.iter().map(|waiter| {
        let (place, devices, waited) = (waiter.place, waiter.devices, duration(waiter.waited_seconds));
        [
            place.to_string(),
            waiter.pool.clone(),
            devices.to_string(),
            waiter.tenant.clone(),
            waited,
            waiter.label.clone(),
        ]
    });
    table::draw([">Place", "Pool", ">GPUs", "Tenant", ">Waited", "Label"], rows)
}

fn quotas(status: &GetStatusResponse) -> String {
    // An admin of a class would otherwise get a page of tenants that hold nothing.
    let busy = |name: &String| *name == status.tenant || status.sessions.iter().any(|session| session.tenant == *name);
    let rows = status.tenants.iter().filter(|tenant| busy(&tenant.name)).flat_map(|tenant| {
        tenant.quotas.iter().enumerate().map(|(index, quota)| {
            let once = |text: String| if index == 0 { text } else { String::new() };
            let limit = quota.limit.map_or("none".to_owned(), |limit| amount(quota, limit));
            [
                once(tenant.name.clone()),
                once(tenant.weight.to_string()),
                quota.name.clone(),
                amount(quota, quota.used),
                limit,
            ]
        })
    });
    table::draw(["Tenant", ">Weight", "Quota", ">Used", ">Limit"], rows)
}

fn amount(quota: &Quota, value: f64) -> String {
    match quota.unit() {
        QuotaUnit::Unspecified => value.to_string(),
        QuotaUnit::Bytes => mib(value as u64),
        QuotaUnit::Seconds => duration(value),
    }
}

/// Rounded up, so that a little is not nothing.
pub fn mib(bytes: u64) -> String {
    format!("{}MiB", bytes.div_ceil(1 << 20))
}

fn percent(part: f64) -> String {
    format!("{:.0}%", part * 100.0)
}
