//! What a tenant may use: its own table, over `[quotas]`, over the defaults.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::time::Duration;

use serde::Deserialize;
use simgpu_proto::files::{Size, Time};

/// A shared daemon must not lose its cores for good to one endless loop.
const SHARED_KERNEL_TIMEOUT: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QuotaTable {
    weight: Option<NonZeroU16>,
    sessions: Option<u64>,
    device_memory: Option<Size>,
    compiled_code: Option<Size>,
    queued_commands: Option<u64>,
    kernel_time: Option<Time>,
    kernel_time_period: Option<Time>,
    pub kernel_timeout: Option<Time>,
    queued_jobs: Option<u64>,
    job_storage: Option<Size>,
}

/// `u64::MAX` means no limit.
#[derive(Clone, Copy)]
pub struct Quotas {
    pub weight: u32,
    pub sessions: u64,
    /// Device, managed and pinned memory, in bytes.
    pub device_memory: u64,
    /// The modules loaded and their kernels' code, in bytes.
    pub compiled_code: u64,
    pub queued_commands: u64,
    /// Processor time in each `kernel_time_period`.
    pub kernel_time: Option<Duration>,
    pub kernel_time_period: Duration,
    /// For one launch. Zero means no limit.
    pub kernel_timeout: Duration,
    /// Those that have not ended.
    pub queued_jobs: u64,
    /// Their modules, inputs and results, in bytes.
    pub job_storage: u64,
}

#[derive(Clone)]
pub struct QuotaRules {
    pub common: QuotaTable,
    pub tenants: BTreeMap<String, QuotaTable>,
    pub host_memory: u64,
    pub private: bool,
}

impl QuotaRules {
    /// `owner` for the user who runs the daemon, who by default may take all of it.
    pub fn of(&self, tenant: &str, owner: bool) -> Quotas {
        let (own, common) = (self.tenants.get(tenant).copied().unwrap_or_default(), self.common);
        let unless_owner = |limit| if owner { u64::MAX } else { limit };
        let bytes = |size: Option<Size>, default| size.map_or(unless_owner(default), |size| size.0);
        let time = |time: Option<Time>| time.map(|time| time.0);
        let timeout = if self.private { Duration::ZERO } else { SHARED_KERNEL_TIMEOUT };
        Quotas {
            weight: own.weight.or(common.weight).map_or(1, |weight| weight.get().into()),
            sessions: own.sessions.or(common.sessions).unwrap_or(unless_owner(1024)),
            device_memory: bytes(own.device_memory.or(common.device_memory), self.host_memory / 2),
            compiled_code: bytes(own.compiled_code.or(common.compiled_code), (self.host_memory / 8).min(1 << 30)),
            queued_commands: own.queued_commands.or(common.queued_commands).unwrap_or(unless_owner(1 << 20)),
            kernel_time: time(own.kernel_time.or(common.kernel_time)),
            kernel_time_period: time(own.kernel_time_period.or(common.kernel_time_period))
                .map_or(HOUR, |period| period.max(Duration::from_secs(1))),
            kernel_timeout: time(own.kernel_timeout.or(common.kernel_timeout)).unwrap_or(timeout),
            queued_jobs: own.queued_jobs.or(common.queued_jobs).unwrap_or(unless_owner(10_000)),
            job_storage: bytes(own.job_storage.or(common.job_storage), 16 << 30),
        }
    }
}
