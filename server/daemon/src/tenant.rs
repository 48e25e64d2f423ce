//! Tenants, and what each has in use against its quotas.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use simgpu_proto::files::Size;
use simgpu_proto::v1::{self, QuotaUnit};
use simgpu_proto::{CudaCode, Error};
use tonic::Code;

use crate::config::{QuotaRules, Quotas};
use crate::meter::{Meter, Shortage};
use crate::scheduler::{Account, Backlogs};
use crate::{lock, metrics};

/// The most of one tenant's calls in progress, and the most bytes of their requests in the daemon's memory.
const MAX_CALLS: u64 = 16384;
const MAX_REQUEST_BYTES: u64 = 1 << 30;
/// A tenant may have a connection for each session of its quota, this many more, and at most half of the server's.
const SPARE_CONNECTIONS: u64 = 256;

/// What one tenant's requests and unread answers may take.
pub fn most_request_bytes(host_memory: u64) -> u64 {
    (host_memory / 16).clamp(256 << 20, MAX_REQUEST_BYTES)
}

/// Of all tenants together. Each can hold a frame of 1 MiB.
pub fn most_connections(host_memory: u64) -> u64 {
    (host_memory >> 20).clamp(1024, 16384)
}

pub struct Tenant {
    pub name: String,
    pub quotas: Quotas,
    pub account: Arc<Account>,
    /// If its queued commands have a quota.
    pub backlogs: Option<Arc<Backlogs>>,
    /// Those that are open, and those that wait for a pool.
    pub sessions: Arc<Meter>,
    pub device_memory: Arc<Meter>,
    pub compiled_code: Arc<Meter>,
    pub connections: Arc<Meter>,
    pub calls: Arc<Meter>,
    pub request_bytes: Arc<Meter>,
}

impl Tenant {
    fn new(name: &str, quotas: Quotas, host_memory: u64) -> Self {
        let meter = |quota: &'static str, limit, code: CudaCode, unit, remedy: &'static str| {
            let name = name.to_owned();
            let show =
                move |amount| if unit == QuotaUnit::Bytes { Size(amount).to_string() } else { format!("{amount}") };
            Meter::new(limit, move |Shortage { wanted, used, limit, .. }| {
                metrics::REFUSALS.with_label_values(&[quota]).inc();
                let [wanted, used, limit] = [wanted, used, limit].map(show);
                let message = format!(
                    "tenant {name} needs {wanted} more of its {quota} quota, and has used {used} of {limit}; {remedy}"
                );
                Error { grpc_code: Code::ResourceExhausted.into(), ..code.error(message) }
            })
        };
        let (busy, memory) = (CudaCode::DevicesUnavailable, CudaCode::MemoryAllocation);
        let (count, bytes) = (QuotaUnit::Unspecified, QuotaUnit::Bytes);
        let request_bytes = most_request_bytes(host_memory);
        let connections = quotas.sessions.saturating_add(SPARE_CONNECTIONS).min(most_connections(host_memory) / 2);
        Self {
            name: name.to_owned(),
            quotas,
            account: Arc::new(Account::new(quotas.weight, quotas.kernel_time.zip(Some(quotas.kernel_time_period)))),
            backlogs: (quotas.queued_commands != u64::MAX).then(|| Arc::new(Backlogs::new(quotas.queued_commands))),
            sessions: meter("sessions", quotas.sessions, busy, count, "close one, or ask for a larger quota"),
            device_memory: meter("device_memory", quotas.device_memory, memory, bytes, "free some, or ask for more"),
            compiled_code: meter("compiled_code", quotas.compiled_code, memory, bytes, "unload a module"),
            connections: meter("connections", connections, busy, count, "close some, or share one"),
            calls: meter("calls", MAX_CALLS, busy, count, "make fewer at once"),
            request_bytes: meter("request_bytes", request_bytes, busy, bytes, "send less at once"),
        }
    }

    pub fn status(&self) -> v1::TenantStatus {
        let quota = |name: &str, meter: &Meter, unit: QuotaUnit| v1::Quota {
            name: name.to_owned(),
            used: meter.used() as f64,
            limit: (meter.limit != u64::MAX).then_some(meter.limit as f64),
            unit: unit.into(),
        };
        let mut quotas = vec![
            quota("sessions", &self.sessions, QuotaUnit::Unspecified),
            quota("device_memory", &self.device_memory, QuotaUnit::Bytes),
            quota("compiled_code", &self.compiled_code, QuotaUnit::Bytes),
        ];
        quotas.extend(self.backlogs.as_ref().map(|backlogs| v1::Quota {
            name: "queued_commands".to_owned(),
            used: backlogs.used() as f64,
            limit: Some(self.quotas.queued_commands as f64),
            unit: QuotaUnit::Unspecified.into(),
        }));
        quotas.extend(self.account.kernel_time_used().map(|used| v1::Quota {
            name: "kernel_time".to_owned(),
            used,
            limit: self.quotas.kernel_time.map(|time| time.as_secs_f64()),
            unit: QuotaUnit::Seconds.into(),
        }));
        let cpu_seconds = self.account.cpu_time().as_secs_f64();
        v1::TenantStatus { name: self.name.clone(), weight: self.quotas.weight, cpu_seconds, quotas }
    }
}

/// Every tenant that has called since the daemon started.
pub struct Tenants {
    rules: QuotaRules,
    known: Mutex<BTreeMap<String, Arc<Tenant>>>,
}

impl Tenants {
    pub fn new(rules: QuotaRules) -> Self {
        Self { rules, known: Mutex::default() }
    }

    pub fn get(&self, name: &str) -> Arc<Tenant> {
        let mut known = lock(&self.known);
        if let Some(tenant) = known.get(name) {
            return tenant.clone();
        }
        let quotas = self.rules.of(name, name == local_name(rustix::process::geteuid().as_raw()));
        let tenant = Arc::new(Tenant::new(name, quotas, self.rules.host_memory));
        known.entry(name.to_owned()).or_insert(tenant).clone()
    }

    pub fn all(&self) -> Vec<Arc<Tenant>> {
        lock(&self.known).values().cloned().collect()
    }
}

/// The tenant that a user of this machine is, where no token is needed. No token's tenant can have such a name.
pub fn local_name(user: u32) -> String {
    format!("uid:{user}")
}
