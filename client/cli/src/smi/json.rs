//! The status for programs to read.

use serde_json::{Value, json};
use simgpu::DeviceProperties;
use simgpu::proto::v1::{GetStatusResponse, PoolDevice, Quota, QuotaUnit, SessionStatus, TenantStatus, Waiter};

use super::{cards, fault, uuid};

pub fn of(status: &GetStatusResponse) -> Value {
    let node = status.node.clone().unwrap_or_default();
    json!({
        "node": {
            "name": node.name,
            "version": node.version,
            "uptime_seconds": node.uptime_seconds,
            "workers": node.workers,
            "host_used_bytes": node.host_used_bytes,
            "host_budget_bytes": node.host_budget_bytes,
            "draining": node.draining,
            "sessions": node.sessions,
            "waiting": node.waiting,
        },
        "tenant": status.tenant,
        "admin": status.admin,
        "devices": Value::from_iter(cards(status).map(device)),
        "sessions": Value::from_iter(status.sessions.iter().map(session)),
        "queue": Value::from_iter(status.queue.iter().map(waiter)),
        "tenants": Value::from_iter(status.tenants.iter().map(tenant)),
    })
}

fn device((device, card): (&PoolDevice, &DeviceProperties)) -> Value {
    json!({
        "index": card.pool_index,
        "name": card.name,
        "card": card.card,
        "uuid": uuid(card),
        "compute_capability": format!("{}.{}", card.compute_major, card.compute_minor),
        "clusters": device.clusters,
        "multiprocessors": card.multiprocessors,
        "cores_per_multiprocessor": card.cores_per_multiprocessor,
        "pool": device.pool,
        "exclusive": device.exclusive,
        "used_bytes": device.used_bytes,
        "total_bytes": card.total_memory_bytes,
        "utilization": device.utilization,
        "sessions": device.sessions,
        "draining": device.draining,
        "fault": fault(device),
    })
}

fn session(session: &SessionStatus) -> Value {
    json!({
        "number": session.number,
        "tenant": session.tenant,
        "label": session.label,
        "pool": session.pool,
        "devices": session.devices,
        "used_bytes": session.used_bytes,
        "age_seconds": session.age_seconds,
        "cpu_seconds": session.cpu_seconds,
        "utilization": session.utilization,
    })
}

fn waiter(waiter: &Waiter) -> Value {
    json!({
        "place": waiter.place,
        "tenant": waiter.tenant,
        "label": waiter.label,
        "pool": waiter.pool,
        "devices": waiter.devices,
        "waited_seconds": waiter.waited_seconds,
    })
}

fn tenant(tenant: &TenantStatus) -> Value {
    let quota = |quota: &Quota| {
        let number = |value: f64| if quota.unit() == QuotaUnit::Seconds { json!(value) } else { json!(value as u64) };
        (quota.name.clone(), json!({ "used": number(quota.used), "limit": quota.limit.map(number) }))
    };
    json!({
        "name": tenant.name,
        "weight": tenant.weight,
        "cpu_seconds": tenant.cpu_seconds,
        "quotas": Value::from_iter(tenant.quotas.iter().map(quota)),
    })
}
