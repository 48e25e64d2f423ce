//! One attempt at a job: keeping its lease while it runs, and recording how it ended.

use std::sync::Arc;
use std::time::Duration;

use simgpu_jobs::{Lease, Outcome, Store, in_time};
use simgpu_proto::files::Time;
use simgpu_proto::{CudaCode, Error};
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior};

use super::run::{Run, Seat};
use super::{Jobs, RETRY_PAUSE, metrics};

/// How often progress is recorded, if there is any.
const PROGRESS_PERIOD: Duration = Duration::from_secs(1);

pub struct Attempt {
    jobs: Arc<Jobs>,
    pub store: Arc<Store>,
    pub lease: Lease,
    pub seat: Seat,
    pub launches_done: watch::Sender<usize>,
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.jobs.running.send_modify(|running| _ = running.remove(&self.lease.job.id));
    }
}

impl Attempt {
    pub fn new(jobs: Arc<Jobs>, store: Arc<Store>, lease: Lease, seat: Seat) -> Self {
        jobs.running.send_modify(|running| _ = running.insert(lease.job.id.clone()));
        Self { jobs, store, lease, seat, launches_done: watch::Sender::new(0) }
    }

    /// Says whether it put the job back.
    pub async fn run(self) -> bool {
        let (job, timeout) = (&self.lease.job, self.jobs.settings.timeout);
        let session = self.seat.session.description.number;
        tracing::info!(job = job.id, tenant = job.tenant, attempts = job.attempts, session, "job started");
        let mut run = Run::new(&self);
        let outcome = tokio::select! {
            biased;
            () = self.jobs.stopped() => Outcome::Postponed(CudaCode::DevicesUnavailable.error("its node was stopped")),
            ran = run.all() => ran.map_or_else(|error| self.judge(error), |()| Outcome::Succeeded),
            () = self.keep_lease() => return false,
            () = tokio::time::sleep(timeout) => {
                Outcome::Failed(CudaCode::LaunchTimeout.error(format!("a job may run for at most {}", Time(timeout))))
            }
        };
        let (result, outputs) = run.end(matches!(outcome, Outcome::Succeeded));
        let finished = patiently(|| self.store.finish(&self.lease, outcome.clone(), &result, &outputs)).await;
        finished.inspect(metrics::note).is_ok_and(|job| !job.state().has_ended())
    }

    fn judge(&self, error: Error) -> Outcome {
        match error.code() {
            // The engine died, or the device failed.
            CudaCode::DevicesUnavailable | CudaCode::ECCUncorrectable => Outcome::Interrupted(error),
            CudaCode::MemoryAllocation if error.sticky => Outcome::Failed(error),
            CudaCode::MemoryAllocation if self.seat.has_company() => Outcome::Postponed(error),
            // Whoever held the memory may have left only now.
            CudaCode::MemoryAllocation => Outcome::Interrupted(error),
            _ => Outcome::Failed(error),
        }
    }

    /// Returns when the lease is lost.
    async fn keep_lease(&self) {
        let period = self.jobs.settings.rules.lease / 3;
        let mut news = self.store.subscribe(&self.lease.job.id);
        let mut ticks = tokio::time::interval(PROGRESS_PERIOD.min(period));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks.reset();
        let (mut renewed, mut recorded) = (Instant::now(), 0);
        loop {
            let done = *self.launches_done.borrow();
            let due = renewed.elapsed() >= period || (done != recorded && renewed.elapsed() >= PROGRESS_PERIOD);
            let held = if due {
                (renewed, recorded) = (Instant::now(), done);
                in_time(self.store.renew(&self.lease, done, &[])).await
            } else {
                in_time(self.store.check(&self.lease)).await
            };
            match held {
                Err(simgpu_jobs::Error::LeaseLost) => return,
                Err(error) => metrics::note_failure(&error),
                Ok(()) => {}
            }
            tokio::select! {
                () = news.changed() => {}
                _ = ticks.tick() => {}
            }
        }
    }
}

/// Outlasts a database that is full or out of reach, so that the work done is not lost.
pub async fn patiently<T, F: Future<Output = simgpu_jobs::Result<T>>>(
    mut use_it: impl FnMut() -> F,
) -> Result<T, Error> {
    loop {
        match in_time(use_it()).await {
            Err(error) if error.may_pass() => metrics::note_failure(&error),
            result => return Ok(result?),
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
