//! The budget of host memory. Allocations are set aside in full, touched or not, so that one is refused long before the
//! kernel's out-of-memory killer would come. What processes take beyond that is counted once it is seen.

use std::sync::Arc;

use simgpu_proto::CudaCode;
use simgpu_proto::files::Size;
use tokio::sync::Notify;

use crate::meter::{Charge, Meter, Shortage};
use crate::metrics;

pub struct Host {
    pub memory: Arc<Meter>,
    overrun: Notify,
}

impl Host {
    pub fn new(budget: u64) -> Self {
        let memory = Meter::new(budget, |Shortage { wanted, used, limit, .. }| {
            metrics::REFUSALS.with_label_values(&["host_memory"]).inc();
            let [wanted, free, limit] = [wanted, limit.saturating_sub(used), limit].map(Size);
            CudaCode::MemoryAllocation.error(format!(
                "out of host memory: {wanted} is needed, and the server has {free} free of its budget of {limit}; free \
                 some, or give simgpud a larger --host-memory"
            ))
        });
        Self { memory, overrun: Notify::new() }
    }

    /// Beyond the budget, so that nobody's session ends only because others have allocated all of that.
    pub fn spare_bytes(&self) -> u64 {
        self.memory.limit / 8
    }

    pub fn is_overrun(&self) -> bool {
        self.memory.used() > self.memory.limit.saturating_add(self.spare_bytes())
    }

    pub async fn overrun(&self) {
        self.overrun.notified().await;
    }
}

/// Memory that a session has taken without asking. It counts whether or not there is room.
pub struct Excess(Charge, Arc<Host>);

impl Excess {
    pub fn new(host: &Arc<Host>) -> Self {
        Self(Charge::on([&host.memory]), host.clone())
    }

    pub fn bytes(&self) -> u64 {
        self.0.amount()
    }

    pub fn set(&mut self, bytes: u64) {
        let grew = bytes > self.bytes();
        self.0.set(bytes);
        if grew && self.1.is_overrun() {
            self.1.overrun.notify_one();
        }
    }
}
