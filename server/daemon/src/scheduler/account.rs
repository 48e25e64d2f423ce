//! What a tenant and each of its sessions have used.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::process::Pid;
use simgpu_ipc::slots::Slots;
use simgpu_proto::{CudaCode, Error};
use tokio::sync::{Notify, Semaphore, watch};

use super::allowance::Allowance;
use super::order::{Floor, Standing};
use super::{Member, Scheduler};
use crate::lock;

/// Utilization is measured over this long.
const WINDOW: Duration = Duration::from_secs(1);

/// A tenant's.
pub struct Account {
    /// Room for one compilation beyond the daemon's, which other tenants may have filled.
    pub compile_slot: Semaphore,
    pub(super) weight: u32,
    pub(super) standing: Standing,
    /// Of its sessions' standings.
    pub(super) floor: Floor,
    nanoseconds: AtomicU64,
    allowance: Option<Mutex<Allowance>>,
}

impl Account {
    /// `kernel_time` is a quota and the period in which it refills.
    pub fn new(weight: u32, kernel_time: Option<(Duration, Duration)>) -> Self {
        let allowance = kernel_time.map(|(quota, period)| Allowance::new(quota, period, Instant::now()).into());
        let (standing, floor, nanoseconds) = Default::default();
        Self { compile_slot: Semaphore::new(1), weight, standing, floor, nanoseconds, allowance }
    }

    /// Of all the engines and compile processes that it has had.
    pub fn cpu_time(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Relaxed))
    }

    /// The seconds of kernel time that have been used and have not yet come back, if there is a quota.
    pub fn kernel_time_used(&self) -> Option<f64> {
        self.allowance.as_ref().map(|allowance| lock(allowance).used(Instant::now()))
    }

    /// Fails while the tenant's kernel time is spent.
    pub fn check_kernel_time(&self) -> Result<(), Error> {
        let Some(mut allowance) = self.allowance.as_ref().map(lock) else { return Ok(()) };
        let Some(wait) = allowance.wait(Instant::now()) else { return Ok(()) };
        if allowance.quota.is_zero() {
            return Err(CudaCode::LaunchOutOfResources.error("the tenant's quota of kernel time is zero"));
        }
        Err(CudaCode::LaunchOutOfResources.error(format!(
            "the tenant has spent its quota of kernel time, {:?} of CPU time in each {:?}; try again in {} s",
            allowance.quota,
            allowance.period,
            wait.as_secs_f64().ceil()
        )))
    }

    /// Whether it has gone on so far past its kernel time that its processes may not run at all.
    pub(super) fn is_overdrawn(&self, now: Instant) -> bool {
        self.allowance.as_ref().is_some_and(|allowance| lock(allowance).is_overdrawn(now))
    }
}

/// The host memory that a session's processes really hold, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Resident {
    pub engine: u64,
    pub compilers: u64,
}

/// A session's.
pub struct Usage {
    pub account: Arc<Account>,
    scheduler: Scheduler,
    pub resident: watch::Sender<Resident>,
    /// Notified whenever its engine is seen at work though the tenant's kernel time is spent.
    pub out_of_time: Notify,
    pub(super) standing: Standing,
    nanoseconds: AtomicU64,
    /// The charges of the last [`WINDOW`].
    recent: Mutex<VecDeque<(Instant, Duration)>>,
}

impl Usage {
    pub fn new(scheduler: &Scheduler, account: Arc<Account>) -> Self {
        let (resident, out_of_time, standing, nanoseconds, recent) = Default::default();
        Self { account, scheduler: scheduler.clone(), resident, out_of_time, standing, nanoseconds, recent }
    }

    /// Puts a child that has not been reaped in the scheduler's charge. `words` are an engine's.
    pub fn enrol(self: &Arc<Self>, id: u32, words: Option<Slots>) -> io::Result<Member> {
        self.scheduler.enrol(Pid::from_raw(id as i32).ok_or(io::ErrorKind::NotFound)?, self.clone(), words)
    }

    /// Of its engine and its compile processes.
    pub fn cpu_time(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Relaxed))
    }

    /// How many cores it has kept busy over the last second.
    pub fn cores(&self) -> f64 {
        let recent = lock(&self.recent);
        let within = recent.iter().filter(|charge| charge.0.elapsed() < WINDOW);
        within.map(|charge| charge.1).sum::<Duration>().div_duration_f64(WINDOW)
    }

    /// `weight` is the session's among its tenant's.
    pub(super) fn charge(&self, time: Duration, weight: u32, kernel_time: bool, now: Instant) {
        let account = &self.account;
        self.standing.advance(time, weight);
        account.standing.advance(time, account.weight);
        for total in [&self.nanoseconds, &account.nanoseconds] {
            total.fetch_add(time.as_nanos() as u64, Relaxed);
        }
        if let Some(allowance) = account.allowance.as_ref().filter(|_| kernel_time) {
            lock(allowance).charge(time, now);
        }
        let mut recent = lock(&self.recent);
        while recent.pop_front_if(|charge| now - charge.0 >= WINDOW).is_some() {}
        recent.push_back((now, time));
    }
}
