//! One client, on a thread of its own. It blocks as a CUDA program does.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use simgpu::Options;
use simgpu_proto::lock;

use crate::scenario::{Group, Work};
use crate::tally::Tally;
use crate::work::{Failure, TIMEOUT, Worker};

/// A closed loop that only fails would otherwise spin.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

pub type Connect = Arc<dyn Fn(usize) -> simgpu::Result<Options> + Send + Sync>;

#[derive(Clone, Copy)]
pub struct Schedule {
    pub start: Instant,
    /// The end of the warm-up.
    pub measure: Instant,
    pub end: Instant,
}

/// The schedule, once every client is ready. Its end moves up if the run is cut short.
#[derive(Default)]
pub struct Clock {
    schedule: Mutex<Option<Schedule>>,
    changed: Condvar,
}

impl Clock {
    pub fn set(&self, schedule: Schedule) {
        *lock(&self.schedule) = Some(schedule);
        self.changed.notify_all();
    }

    /// Sleeps until `offset` after the start, or until the end.
    fn sleep(&self, offset: Duration) -> Schedule {
        let mut guard = lock(&self.schedule);
        loop {
            let left = guard.map_or(Duration::MAX, |schedule| {
                (schedule.end - schedule.start).min(offset).saturating_sub(schedule.start.elapsed())
            });
            if let (Some(schedule), Duration::ZERO) = (*guard, left) {
                return schedule;
            }
            guard = self.changed.wait_timeout(guard, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

/// What the clients of a group share.
pub struct Team {
    pub group: Group,
    /// The number of its first tenant, among all the scenario's.
    pub first_tenant: usize,
    pub timeout: Duration,
    pub tally: Mutex<Tally>,
    pub clock: Arc<Clock>,
    pub connect: Connect,
}

impl Team {
    pub fn run_client(&self, index: u32) {
        let (group, tenant) = (&self.group, (index % self.group.tenants) as usize);
        let options = || (self.connect)(self.first_tenant + tenant);
        let first_seed = RandomState::new().hash_one(index) as u32;
        let fail = |count, failure| lock(&self.tally).failures(count, failure);
        let mut worker = Worker::new(group, &options, first_seed).map_err(|failure| fail(1, failure)).ok();
        lock(&self.tally).ready += 1;

        // After a failure the session may be lost, so the next operation opens another.
        let mut operate = |number: u64| {
            let seed = first_seed.wrapping_add(number as u32).wrapping_add(1);
            let mut present = worker.take().map_or_else(|| Worker::new(group, &options, seed), Ok)?;
            present.operate(group, &options, seed).map(|()| worker = Some(present))
        };
        if group.work == Work::Idle {
            self.clock.sleep(Duration::MAX);
            operate(0).unwrap_or_else(|failure| fail(1, failure));
        } else {
            self.repeat(index, tenant, operate);
        }
        drop(worker);
        lock(&self.tally).running -= 1;
    }

    fn repeat(&self, index: u32, tenant: usize, mut operate: impl FnMut(u64) -> Result<(), Failure>) {
        let group = &self.group;
        let interval = group.rate.map(|rate| Duration::from_secs_f64(rate.recip()));
        // Clients take turns through the ramp, or through one interval, so that they do not all strike at once.
        let first = group.ramp.0.max(interval.unwrap_or_default()) * index / group.clients;
        let late =
            |what| Failure { kind: TIMEOUT.to_owned(), message: format!("an operation {what} {:?}", self.timeout) };
        for number in 0..group.operations.unwrap_or(u64::MAX) {
            let offset = first + interval.unwrap_or_default().mul_f64(number as f64);
            let schedule = self.clock.sleep(offset);
            // In an open loop, the time that an operation spends behind its predecessors is part of its latency.
            let due = if interval.is_some() { schedule.start + offset } else { Instant::now() };
            if due >= schedule.end {
                return;
            }
            let outcome =
                if due.elapsed() > self.timeout { Err(late("could not start within")) } else { operate(number) };
            let latency = due.elapsed();
            match outcome.and_then(|()| if latency > self.timeout { Err(late("took longer than")) } else { Ok(()) }) {
                Ok(()) => lock(&self.tally).success(tenant, latency, due >= schedule.measure),
                Err(failure) => {
                    lock(&self.tally).failures(1, failure);
                    std::thread::sleep(if interval.is_none() { PAUSE_AFTER_FAILURE } else { Duration::ZERO });
                }
            }
        }
    }
}
